"""The samples that are compared, how one is measured, and the stored references."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from tagbed.core.tables import Array, Table
from tagbed.scenarios.validation.particle_level import observables
from tagbed.scenarios.validation.particle_level.event import Particles
from tagbed.scenarios.validation.particle_level.observables import QUARK_GLUON_VARIABLES, Entries, Observables

CORE, WIDE = (Path(__file__).with_name(f"pythia_{version}.json") for version in (8312, 8317))


@dataclass(frozen=True)
class Sample:
    process: str
    observe: Callable[[Particles], Observables]
    settings: Mapping[str, Any] = field(default_factory=dict)


def _dijet(low: int, high: int) -> Sample:
    return Sample("dijet", partial(observables.dijet, window=(low, high)), {"pt_hat_min": low})


def _heavy(low: int, high: int) -> Sample:
    """Dijets rich in b and c quarks. Their weights are ignored, so the references need the same hard events."""
    settings = {"pt_hat_min": low, "bottom_bias": 60.0, "charm_bias": 30.0}
    return Sample("dijet", lambda particles: observables.jets_by_flavour(particles, (low // 2, high)), settings)


SAMPLES = {
    "minbias": Sample("minbias", observables.minimum_bias),
    "ttbar": Sample("ttbar", observables.ttbar, {"top_mass": 173.0}),
    "ttbar_dilepton": Sample("ttbar_dilepton", observables.ttbar_dilepton, {"top_mass": 173.0, "forced_taus": False}),
    "dijet_20": _dijet(20, 30),
    "dijet_80": _dijet(80, 120),
    "dijet_200": _dijet(200, 260),
    "dijet_500": _dijet(500, 600),
    "dijet_1000": _dijet(1000, 1200),
    "dijet_2000": _dijet(2000, 2400),
    "heavy_300": _heavy(300, 500),
    "heavy_1500": _heavy(1500, 2000),
}


class Estimate(NamedTuple):
    value: float
    error: float
    entries: Array | None = None


def observe(sample: Sample, particles: Table, first_event: int) -> dict[str, Entries]:
    """The entries of one batch."""
    return {
        name: Entries(values, first_event + event) for name, (values, event) in sample.observe(Particles(particles))
    }


def _mean(values: Array, event: Array) -> Estimate:
    """The error is that of a ratio of two sums over independent events."""
    if len(values) == 0:
        return Estimate(np.nan, np.nan, values)
    mean = float(values.mean())
    return Estimate(mean, float(np.linalg.norm(np.bincount(event, values - mean))) / len(values), values)


def area_under_roc(low: Array, high: Array) -> Estimate:
    """P(high > low) + P(high = low) / 2, with the error of DeLong, DeLong and Clarke-Pearson, Biometrics 44, 837."""
    ranks = rankdata(np.concatenate([low, high]))
    below, above = (ranks[: len(low)] - rankdata(low)) / len(high), (ranks[len(low) :] - rankdata(high)) / len(low)
    return Estimate(float(above.mean()), float(np.sqrt(below.var() / len(low) + above.var() / len(high))))


def estimates(batches: Iterable[Mapping[str, Entries]]) -> dict[str, Estimate]:
    parts = list(batches)
    joined = {
        name: Entries(*map(np.concatenate, zip(*(part[name] for part in parts), strict=True))) for name in parts[0]
    }
    found = {name: _mean(*entries) for name, entries in joined.items()}
    for name in QUARK_GLUON_VARIABLES:
        if f"quark/{name}" in joined:
            found[f"auc_{name}"] = area_under_roc(joined[f"quark/{name}"].values, joined[f"gluon/{name}"].values)
    return found


def _flat(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, inner in tree.items():
        yield from [(prefix + name, inner)] if "value" in inner else _flat(inner, f"{prefix}{name}/")


def references(file: Path) -> dict[str, dict[str, Any]]:
    """By sample and observable: the "value", its "stat_error" and, for some, a "histogram"."""
    samples = json.loads(file.read_text(encoding="utf-8"))["samples"]
    return {name: dict(_flat(sample["observables"])) for name, sample in samples.items()}
