"""The two-dimensional histograms of P_h/l and P_s/b (equations 4 and 5), and the choice of their k factors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from tagbed.analysis.categories import CATEGORIES
from tagbed.analysis.discriminants import Discriminated
from tagbed.analysis.samples import LUMINOSITY, SIGNAL, TOP_PAIRS
from tagbed.analysis.selection import VARIATIONS
from tagbed.core.rounding import ROUNDING, first_least, quantiles
from tagbed.core.tables import Array
from tagbed.formats.scale_factors import Shapes

SHAPE = (len(CATEGORIES), 2, 6)  # the category, P_h/l and P_s/b, in equal bins

Samples = Mapping[str, Sequence[Discriminated]]  # by process, one for each channel

_TAG_SOURCES = ("hf", "lf", "hfstats1", "hfstats2", "lfstats1", "lfstats2", "cferr1", "cferr2")
_SIGNAL_LEVELS = np.linspace(0.3, 0.86, 8)  # the shares of the signal below the values of ln k that are tried


class Balance(NamedTuple):
    """ln k of each category."""

    signal: Array
    heavy: Array


@dataclass(frozen=True)
class Filled:
    """One process's expected events, shaped as SHAPE."""

    counts: Array
    errors: Array  # from the number of simulated events
    varied: dict[str, tuple[Array, Array]]  # down and up


def _cells(part: Discriminated, k: Balance) -> tuple[Array, ...]:
    category = part.entries["category"]
    signal = np.minimum(SHAPE[2] * expit(part.log_ratio - k.signal[category]), SHAPE[2] - 1).astype(np.int64)
    return category, 1 * (np.log(part.entries["heavy_over_light"]) > k.heavy[category]), signal


def _theory(part: Discriminated, process: str) -> dict[str, tuple[Array, Array]]:
    """Factors on each event. The hard scales change only shapes, since the cross section has its own parameter."""
    if process not in TOP_PAIRS:
        return {}
    factors, weight = part.selected.factors, part.selected.weight

    def scale(side: str) -> Array:
        hard = factors[f"mu_r_{side}"] * factors[f"mu_f_{side}"]
        return np.asarray(hard * weight.sum() / (hard @ weight) * factors[f"isr_{side}"])

    return {f"scale_{process}": (scale("down"), scale("up")), "top_pt": (factors["top_pt_down"], factors["top_pt_up"])}


def _filled(
    part: Discriminated, process: str, k: Balance, shapes: Shapes | None, with_tags: bool, varies: bool
) -> Filled:
    event = part.entries["event"]
    variation = part.entries["variation"]
    cell = np.ravel_multi_index(_cells(part, k), SHAPE)
    tags = part.tag_weights(shapes) if shapes else {}
    weight = LUMINOSITY * part.weight * (tags["central"] if tags and with_tags else 1.0)

    def counts(factor: Array | float = 1.0, name: str = "nominal") -> Array:
        own = variation == VARIATIONS.index(name)
        return np.bincount(cell, weight * factor * own, np.prod(SHAPE)).reshape(SHAPE)

    nominal = counts()
    by_event = csr_array((weight * (variation == 0), (cell, event)), (nominal.size, len(part.selected.weight)))
    errors = np.sqrt(by_event.power(2).sum(axis=1)).reshape(SHAPE)
    if not varies or not len(event):
        return Filled(nominal, errors, {})
    stretched = counts(name="jer_up")
    varied = {"jes": (counts(name="jes_down"), counts(name="jes_up")), "jer": (2 * nominal - stretched, stretched)}
    varied |= {name: (counts(down[event]), counts(up[event])) for name, (down, up) in _theory(part, process).items()}
    for name in _TAG_SOURCES if tags else ():
        down, up = (
            np.divide(tags[f"{side}_{name}"], tags["central"], out=np.ones(len(event)), where=tags["central"] > 0)
            for side in ("down", "up")
        )
        varied[f"btag_{name}"] = counts(down), counts(up)
    return Filled(nominal, errors, varied)


def fill(
    samples: Samples, k: Balance, shapes: Shapes | None = None, with_tags: bool = True, varies: bool = True
) -> dict[str, Filled]:
    """Each process's histograms. Without `with_tags`, the scale factors give only their uncertainties."""
    filled = {}
    for process, channels in samples.items():
        parts = [_filled(part, process, k, shapes, with_tags, varies) for part in channels]
        varied = {
            name: tuple(np.sum([part.varied.get(name, (part.counts,) * 2) for part in parts], axis=0))
            for part in parts
            for name in part.varied
        }
        filled[process] = Filled(
            np.sum([p.counts for p in parts], axis=0), np.linalg.norm([p.errors for p in parts], axis=0), varied
        )
    return filled


def _signal_error(filled: Mapping[str, Filled]) -> float:
    """Of mu without a signal, given the templates' own errors and 50% on each ttbar background.

    The expected limit is about twice that, and it needs no fit: 1 / error^2 = s' C^-1 s.
    """
    backgrounds = {name: own for name, own in filled.items() if name != SIGNAL}
    variance = sum(own.counts + own.errors**2 for own in backgrounds.values()) + np.ones(
        SHAPE
    )  # no bin is sure to be empty
    shifts = 0.5 * np.array([backgrounds[name].counts.ravel() for name in TOP_PAIRS])
    signal = filled[SIGNAL].counts.ravel()
    return float((signal @ np.linalg.solve(np.diag(variance.ravel()) + shifts.T @ shifts, signal)) ** -0.5)


def optimised(samples: Samples) -> Balance:
    """The k factors with the least expected limit, each in turn, from those that halve the signal."""
    entries, weight, log_ratio = (
        np.concatenate([getattr(p, name) for p in samples[SIGNAL]]) for name in ("entries", "weight", "log_ratio")
    )
    inside = [entries["category"] == category for category in range(len(CATEGORIES))]
    tried = np.array(
        [
            [quantiles(own[rows], weight[rows], _SIGNAL_LEVELS) for rows in inside]
            for own in (log_ratio, np.log(entries["heavy_over_light"]))
        ]
    )
    tried = np.nan_to_num(tried, neginf=0.0)
    best = tried[..., len(_SIGNAL_LEVELS) // 2].copy()
    for which in range(2):
        scan = [
            fill(samples, Balance(*np.where(np.arange(2)[:, None] == which, own, best)), varies=False)
            for own in tried[which].T
        ]
        current = fill(samples, Balance(*best), varies=False)
        for category in range(len(CATEGORIES)):
            mixed = [_with_category(current, other, category) for other in scan]
            errors = np.array([_signal_error(filled) for filled in mixed])
            choice = first_least(errors, ROUNDING * errors.min())
            best[which, category], current = tried[which, category, choice], mixed[choice]
    return Balance(*best)


def _with_category(filled: Mapping[str, Filled], other: Mapping[str, Filled], category: int) -> dict[str, Filled]:
    own = (np.arange(len(CATEGORIES)) == category)[:, None, None]
    return {
        name: Filled(np.where(own, other[name].counts, part.counts), np.where(own, other[name].errors, part.errors), {})
        for name, part in filled.items()
    }


def separation(samples: Samples, category: int) -> float:
    """The area under the ROC curve of P_s/b, for the signal against tt+bb."""
    from sklearn.metrics import roc_auc_score  # slow to import

    parts = [(name == SIGNAL, part) for name in (SIGNAL, "tt+bb") for part in samples[name]]
    masks = [(part.entries["category"] == category) & (part.entries["variation"] == 0) for _, part in parts]
    is_signal = np.repeat([own for own, _ in parts], [mask.sum() for mask in masks])
    if len(np.unique(is_signal)) < 2:
        return np.nan
    score, weight = (
        np.concatenate([getattr(p, name)[m] for (_, p), m in zip(parts, masks, strict=True)])
        for name in ("log_ratio", "weight")
    )
    return float(roc_auc_score(is_signal, score, sample_weight=weight))
