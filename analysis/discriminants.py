"""A sample's entries with their matrix element weights, of which only so many can be afforded.

Draws that name the same jets share one integration. Those sets of jets are thinned at random, each kept with a
probability in proportion to the yield that it carries, and weighted by its inverse.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import brentq

from tagbed.analysis.categories import CATEGORIES, THRESHOLDS, WHOLE_W, categorised, members
from tagbed.analysis.mem.blocks import N_B_JETS, N_JETS
from tagbed.analysis.mem.weights import Weights
from tagbed.analysis.selection import MOST_JETS, VARIATIONS, Selected
from tagbed.analysis.tagging import Draws, ScoreRatio
from tagbed.core.tables import Array
from tagbed.formats.scale_factors import Shapes

_HIGH_PURITY = 4.0  # how much more such an entry counts in the thinning
_LARGEST_LOG = 60.0  # stands for the ratio of two weights of which one is 0


def _inclusion(importance: Array, budget: float) -> Array:
    """min(1, importance / level), with the level at which they sum to the budget."""
    if np.count_nonzero(importance) <= budget:
        return np.asarray(1.0 * (importance > 0))
    least, total = importance[importance > 0].min(), importance.sum()
    level = brentq(lambda own: np.minimum(importance / own, 1).sum() - budget, least, 2 * total, xtol=1e-6 * least)
    return np.asarray(np.minimum(importance / level, 1.0))


def integrated(selected: Selected, sets: Array, integrate: Callable[..., Weights]) -> Weights:
    """The weights [set, variation] of one entry for each set of jets."""
    event, masks = sets["event"], (members(sets["tagged"]), members(sets["light"]))
    rows = np.hstack([np.argsort(~mask, axis=1, kind="stable")[:, :N_B_JETS] for mask in masks])
    used = np.arange(N_JETS) < N_B_JETS + masks[1].sum(axis=1, keepdims=True)
    jets = np.take_along_axis(selected.jets[event], rows, axis=1)
    objects = np.stack([jets["pt"] * used, jets["eta"], jets["phi"]], axis=-1)
    return integrate(
        objects[:, :N_B_JETS],
        objects[:, N_B_JETS:],
        selected.leptons[event],
        selected.met[event, 0],
        lost_quark=sets["category"] % len(THRESHOLDS) != WHOLE_W,
        variations=(np.take_along_axis(selected.pt[event, 1:], rows[:, None], axis=2), selected.met[event, 1:]),
    )


def _log_ratio(weights: Weights) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(
            np.nan_to_num(np.log(weights.tth / weights.ttbb), nan=-np.inf).clip(-_LARGEST_LOG, _LARGEST_LOG)
        )


def yields(entries: Array, weight: Array) -> Array:
    """[variation, category]"""
    cell = entries["variation"] * len(CATEGORIES) + entries["category"]
    return np.bincount(cell, weight, len(VARIATIONS) * len(CATEGORIES)).reshape(len(VARIATIONS), -1)


@dataclass(frozen=True)
class Discriminated:
    """One process in one channel."""

    selected: Selected
    entries: Array  # records of ENTRY
    weight: Array  # pb
    score: Array  # [entry, jet]
    log_ratio: Array  # ln(w_ttH / w_ttbb)

    @classmethod
    def of(
        cls,
        selected: Selected,
        draws: Draws,
        ratio: ScoreRatio,
        integrate: Callable[..., Weights],
        budget: float,
        rng: np.random.Generator,
    ) -> Self:
        """With about `budget` integrations. Each category keeps the yield that it had before the thinning."""
        entries = categorised(selected, draws, ratio)
        weight = selected.weight[entries["event"]] * draws.share
        whole_w = entries["category"] % len(THRESHOLDS) == WHOLE_W
        tagged = (entries["event"] << MOST_JETS) + entries["tagged"]
        _, first, set_of = np.unique(2 * ((tagged << MOST_JETS) + entries["light"]) + whole_w, True, True)
        importance = np.zeros((len(first), len(VARIATIONS)))
        np.add.at(
            importance,
            (set_of, entries["variation"]),
            np.abs(weight) * np.where(entries["category"] < len(THRESHOLDS), _HIGH_PURITY, 1),
        )
        chance = _inclusion(importance.max(axis=1), budget)
        # Sets that differ only in their light jets, as under another energy scale, share their luck.
        family = np.unique(tagged[first], return_inverse=True)[1]
        kept = rng.random(len(first))[family] < chance
        log_ratio = np.zeros(importance.shape)
        log_ratio[kept] = _log_ratio(integrated(selected, entries[first[kept]], integrate))

        before, alive = yields(entries, weight), kept[set_of]
        entries, set_of = entries[alive], set_of[alive]
        weight = weight[alive] / chance[set_of]
        cell = entries["variation"], entries["category"]
        weight *= before[cell] / yields(entries, weight)[cell]
        return cls(selected, entries, weight, draws.score[entries["draw"]], log_ratio[set_of, entries["variation"]])

    def tag_weights(self, shapes: Shapes) -> Mapping[str, Array]:
        """By systematic, each entry's product of its jets' scale factors."""
        event, variation = self.entries["event"], self.entries["variation"]
        pt_bin = np.searchsorted(shapes.pt_edges[1:-1], self.selected.jets["pt"][event], side="right")
        interval = np.searchsorted(np.array(shapes.cuts, self.score.dtype), self.score)
        cell = np.ravel_multi_index((self.selected.flavour[event], interval, pt_bin), shapes.value.shape)
        cell = np.where(self.selected.counted[event, variation], cell, -1)
        return {name: np.append(values, 1.0)[cell].prod(axis=1) for name, values in shapes.variations().items()}
