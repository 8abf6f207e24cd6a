"""The likelihood of the eight categories, with the nuisance parameters of table 2, as a pyhf workspace."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tagbed.analysis.categories import CATEGORIES
from tagbed.analysis.samples import SIGNAL, TOP_PAIRS
from tagbed.analysis.templates import SHAPE, Filled
from tagbed.calib.fit.minimise import minimise
from tagbed.calib.fit.model import Model
from tagbed.calib.fit.workspace import Template, write_workspace
from tagbed.core.executor import Executor
from tagbed.core.random import named_key
from tagbed.core.tables import Array

_MU_RANGE = (-60.0, 100.0)  # far beyond any fit, so that a deficit gives a negative mu, as in the paper
_LEAST_BACKGROUND = 0.05  # events; a bin that the simulation left empty is not known to be
_LEAST_EVENTS = 11  # effective simulated ones in a bin: the 30% that table 2 gives at most
_LEPTON = 0.02  # for each

# Sizes from table 2. Where it gives a range, they are the usual ones for that process.
_RATES: Mapping[str, Mapping[str, float]] = {
    "luminosity": dict.fromkeys((SIGNAL, *TOP_PAIRS, "tt+W/Z", "single t", "W/Z+jets"), 0.026),
    **{f"norm_{name}": {name: 0.5} for name in ("tt+bb", "tt+b", "tt+cc")},
    "cross_section_ttH": {SIGNAL: 0.07},
    "cross_section_tt": dict.fromkeys(TOP_PAIRS, 0.03),
    "cross_section_ttV": {"tt+W/Z": 0.15},
    "cross_section_single_t": {"single t": 0.02},
    "cross_section_V": {"W/Z+jets": 0.2},
    "pdf_gg": {SIGNAL: 0.09, **dict.fromkeys(TOP_PAIRS, 0.03)},
    "pdf_qg": {"single t": 0.05},
    "pdf_qq": {"tt+W/Z": 0.07, "W/Z+jets": 0.04},
}


def _merged(counts: Array, variances: Array) -> list[int]:
    """Where the fit's bins of P_s/b start. From the highest down, each takes as many as make its background known."""
    starts = [len(counts)]
    for start in reversed(range(len(counts))):
        if counts[start : starts[0]].sum() ** 2 > _LEAST_EVENTS * variances[start : starts[0]].sum():
            starts.insert(0, start)
    return [0, *starts[1:-1]]


def _background(filled: Mapping[str, Filled]) -> tuple[Array, Array]:
    """Its counts, and their variances from the number of simulated events."""
    parts = [part for name, part in filled.items() if name != SIGNAL]
    return np.sum([part.counts for part in parts], axis=0), np.sum([part.errors**2 for part in parts], axis=0)


def workspace(
    filled: Mapping[str, Filled],
    observed: Array | None = None,
    *,
    finite_templates: bool = True,
    with_weights: bool = True,
    categories: Sequence[str] = CATEGORIES,
    binned_like: Mapping[str, Filled] | None = None,
    for_pyhf: bool = False,
) -> dict[str, Any]:
    """Without `observed`, the data are the expected background. Without `with_weights`, P_s/b has a single bin.

    Bins are merged as the backgrounds of `binned_like` ask, by default those of `filled`. With `for_pyhf`, mu is
    bounded at 0 and the starts are set, as pyhf needs them for the same limits.
    """
    background = _background(filled)[0]
    floor = np.maximum(_LEAST_BACKGROUND - background.sum(axis=-1, keepdims=True), 0.0) * (np.arange(SHAPE[2]) == 0)
    groups = [
        [_merged(*own) if with_weights else [0] for own in zip(*both, strict=True)]
        for both in zip(*_background(binned_like or filled), strict=True)
    ]

    def bins(counts: Array, category: str) -> Array:
        k = CATEGORIES.index(category)
        return np.concatenate([np.add.reduceat(own, starts) for own, starts in zip(counts[k], groups[k], strict=True)])

    def template(process: str, category: str) -> Template:
        own, added = filled[process], floor * (process == TOP_PAIRS[0])
        rates = {name: sizes[process] for name, sizes in _RATES.items() if process in sizes}
        rates["leptons"] = _LEPTON * (2 if category.startswith("DL") else 1)
        return Template(
            bins(own.counts + added, category),
            np.sqrt(bins(own.errors**2 + added**2, category)) if finite_templates and process != SIGNAL else None,
            ["mu"] * (process == SIGNAL),
            {name: (1 / (1 + size), 1 + size) for name, size in rates.items()},
            {
                name: (bins(down + added, category), bins(up + added, category))
                for name, (down, up) in own.varied.items()
            },
        )

    channels = {category: {process: template(process, category) for process in filled} for category in categories}
    seen = background + floor if observed is None else observed
    counts = {category: bins(seen, category) for category in categories}
    return write_workspace(channels, counts, bounds=None if for_pyhf else _MU_RANGE)


def _experiments(model: Model, mu: float, seed: int, numbers: range) -> Array:
    truth = model.likelihood.parameters["start"].copy()
    truth[model.poi] = mu
    found = []
    for number in numbers:
        drawn = model.likelihood.fluctuated(truth, np.random.default_rng(named_key(seed, f"{mu}", number)))
        held = minimise(drawn.fixing(model.poi, mu, truth))
        best = minimise(drawn.starting(held.values))
        found.append(
            (best.values[model.poi], 2 * (held.nll - best.nll)) if best.converged and held.converged else (np.nan,) * 2
        )
    return np.array(found)


def injected(model: Model, mu: float, experiments: int, seed: int, executor: Executor) -> tuple[Array, Array]:
    """Over pseudo-experiments that draw the counts and the constraint terms: each fitted mu, and q of the true one.

    The 68% interval holds the true mu if q < 1. Both are NaN for a fit that failed.
    """
    tasks = (range(first, min(first + 50, experiments)) for first in range(0, experiments, 50))
    fitted, q = np.concatenate(list(executor.map(partial(_experiments, model, mu, seed), tasks))).T
    return fitted, q
