"""Particle-level observables of our generator against Pythia 8: minimum bias, ttbar, and jets from 20 GeV to 2 TeV.

A tolerance is the larger of its percentage and three combined standard errors. References that are themselves
uncertain by more than 20% are skipped. docs/generator.md has the rules and what is known to differ.
"""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tagbed import plots
from tagbed.production.progress import progress
from tagbed.result import Check, Result
from tagbed.scenarios.validation.particle_level.observables import Entries
from tagbed.scenarios.validation.particle_level.samples import (
    CORE,
    SAMPLES,
    WIDE,
    Estimate,
    Sample,
    estimates,
    observe,
    references,
)
from tagbed.sim.generator import generate
from tagbed.sim.settings import GeneratorSettings
from tagbed.study import Study

TAGGER = DISTORTION = DETECTOR = None
FIXED_SETTINGS = ("detector.*", "pileup.*", "conditions.*", "reco.*", "trigger.*", "generator.pt_hat_*")
EVENTS = {"quick": 10_000, "standard": 100_000, "full": 400_000}
_BATCH = 250

CLOSE, FAR, SHARE_CLOSE, AUC_TOLERANCE, MOST_UNCERTAIN = 0.10, 0.30, 0.90, 0.03, 0.20
# The decays and muons of b and c hadrons and jets, each of which must be close.
DECAYS_AND_MUONS = re.compile(r"[bc]_hadron_(?!pt)|/[bc]/(muon_|hadron_lxy|n_charged_pt1_from_heavy)")

_OURS, _PYTHIA = plots.COLOURS["b"], "black"
_COLUMNS, _PANELS = 4, 16

Reference = Mapping[str, Any]
_IN_GEV = "(?<!over_jet)_pt$|_mass$|_ttbar$|ptrel$|sum_et|ptsum"  # a pattern of observables' names


def _batch(sample: Sample, seed: int, settings: GeneratorSettings, first: int) -> dict[str, Entries]:
    batch = generate(sample.process, first + np.arange(_BATCH), seed, "mc", settings)
    events = batch["events"]
    cross_section = Entries(events["weight"] / events["trials"].mean(), events["number"])
    return observe(sample, batch["particles"], first) | {"cross_section": cross_section}


def _measure(study: Study, name: str) -> dict[str, Estimate]:
    sample, events, batches = SAMPLES[name], EVENTS[study.size], []
    settings = study.settings("mc", {"generator": {"k_factor": 1.0, **sample.settings}}).generator
    with progress(name, events) as advance:
        for batch in study.executor.map(partial(_batch, sample, study.seed, settings), range(0, events, _BATCH)):
            batches.append(batch)
            advance(_BATCH)
    return estimates(batches)


def _check(name: str, ours: Estimate, reference: Reference, share: float) -> Check:
    allowed = AUC_TOLERANCE if "/auc_" in name else share * reference["value"]
    error = float(np.hypot(ours.error, reference["stat_error"]))
    return Check(name, ours.value, error, reference["value"], max(allowed, 3.0 * error))


def _draw_histogram(axes: Axes, name: str, entries: Any, histogram: Reference) -> None:
    edges, contents = np.array(histogram["edges"]), np.array(histogram["contents"])
    widths = np.diff(edges)
    ours = np.histogram(entries, edges)[0] / max(len(entries), 1)
    axes.stairs(ours / widths, edges, color=_OURS, linewidth=1.5, label="tagbed")
    centres, errors = edges[:-1] + 0.5 * widths, np.array(histogram["errors"]) / widths
    axes.errorbar(centres, contents / widths, errors, fmt="o", markersize=2.5, color=_PYTHIA, label="Pythia 8")
    unit = " [GeV]" if re.search(_IN_GEV, name) else " [mm]" if name.endswith("lxy") else ""
    axes.set_xlabel(name + unit, fontsize=10, loc="center")
    axes.set(xlim=edges[[0, -1]], yscale="log" if widths.max() > 3.0 * widths.min() else "linear")
    axes.tick_params(labelsize=9, length=4)
    axes.tick_params(which="minor", length=2)


def _distributions(sample: str, ours: Mapping[str, Estimate], theirs: Mapping[str, Reference]) -> list[plots.Plot]:
    """Pages of small panels. The two halves of ttbar's 20-100 GeV jets are left to the checks."""
    names = [name for name in theirs if "histogram" in theirs[name] and not re.match("jets_(20_50|50_100)", name)]
    pages = []
    for page, first in enumerate(range(0, len(names), _PANELS), 1):
        shown = names[first : first + _PANELS]
        rows = -(-len(shown) // _COLUMNS)
        figure = Figure(figsize=(12.0, 0.4 + 2.3 * rows), layout="constrained")
        figure.suptitle(sample, fontsize=13)
        figure.supylabel("Probability density", fontsize=13)
        for place, name in enumerate(shown, 1):
            axes = figure.add_subplot(rows, _COLUMNS, place)
            _draw_histogram(axes, name, ours[name].entries, theirs[name]["histogram"])
        figure.axes[0].legend(fontsize=9)
        pages.append(plots.Plot(f"{sample}_{page}", f"Probability densities in {sample}, beside Pythia's.", figure))
    return pages


def _overview(checks: Mapping[str, list[Check]]) -> plots.Plot:
    caption = "Each mean, fraction and cross section over Pythia's. Open markers are uncertain by more than 5%."
    plot, axes = plots.new("overview", caption, xlabel="tagbed / Pythia 8", ylabel="")
    axes.axvspan(1.0 - CLOSE, 1.0 + CLOSE, color="#d5e3fe")
    for place, own in enumerate(checks.values()):
        ratio, error = np.array([(check.value / check.reference, check.error / check.reference) for check in own]).T
        height = place + np.linspace(-0.3, 0.3, len(own))
        axes.scatter(ratio, height, 12, facecolors=np.where(error > 0.05, "none", _OURS), edgecolors=_OURS)
    axes.set(xlim=(0.55, 1.45), ylim=(len(checks) - 0.4, -0.6))
    axes.set_yticks(range(len(checks)), list(checks), fontsize="small")
    return plot


def run(study: Study) -> Result:
    checks: dict[str, list[Check]] = {}
    figures: dict[str, float] = {}
    shares, pages = [], []
    for label, file in (("core", CORE), ("wide", WIDE)):
        close = []
        for sample, theirs in references(file).items():
            ours, checks[sample] = _measure(study, sample), []
            pages += _distributions(sample, ours, theirs)
            for name, reference in theirs.items():
                if reference["stat_error"] < MOST_UNCERTAIN * reference["value"]:
                    compare = partial(_check, f"{sample}/{name}", ours[name], reference)
                    checks[sample].append(compare(CLOSE if DECAYS_AND_MUONS.search(name) else FAR))
                    close.append(compare(CLOSE).ok)
        share = float(np.mean(close))
        shares.append(Check(f"share of the {label} values within 10%", share, 0.0, 1.0, 1.0 - SHARE_CLOSE))
        figures |= {f"{label}_values": float(len(close)), f"{label}_values_within_10_percent": float(sum(close))}
    every = [*shares, *(check for own in checks.values() for check in own)]
    return Result(checks=every, figures=figures, plots=[_overview(checks), *pages])
