"""The b-tag likelihood ratio F of equations 1 and 2, and tag-probability weights.

With r = f_b / f_light of each jet's score, the sums of equation 1 over all assignments of n jets are elementary
symmetric polynomials e_k(r). Four heavy jets against two give

    F = 1 / (1 + (e_2 / C(n, 2)) / (e_4 / C(n, 4))).

Few events pass, so each is tried many times, with scores drawn from simulated jets of the same flavour, pT and eta.
That assumes that an event's jets are tagged independently.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import comb

from tagbed.analysis.selection import Selected
from tagbed.calib.samples import BOTTOM, LIGHT
from tagbed.core.errors import InputError
from tagbed.core.tables import Array, offsets_of

_SCORE_BINS = 24
_PT_EDGES, _ETA_EDGES = (45.0, 70.0, 120.0), (0.9, 1.7)
_CELLS = (3, len(_PT_EDGES) + 1, len(_ETA_EDGES) + 1)
_DRAWS_AT_A_TIME = 200_000
_THIRD_RATIO = 0.9  # with a lower third-highest r, F is below 0.85


def _pooled(samples: Sequence[Selected], column: str) -> Array:
    return np.concatenate([getattr(own, column)[own.present] for own in samples])


@dataclass(frozen=True)
class ScoreRatio:
    """ln r against the score, from simulated jets. It never falls."""

    scores: Array
    log_ratio: Array

    @classmethod
    def of(cls, samples: Sequence[Selected]) -> Self:
        score, flavour = _pooled(samples, "score"), _pooled(samples, "flavour")
        edges = np.unique(np.quantile(score, np.arange(1, _SCORE_BINS) / _SCORE_BINS))
        bins = np.searchsorted(edges, score)
        b, light = (np.bincount(bins[flavour == own], minlength=len(edges) + 1) + 0.5 for own in (BOTTOM, LIGHT))
        filled = np.unique(bins)
        centres = np.array([np.median(score[bins == own]) for own in filled])
        return cls(centres, np.maximum.accumulate(np.log(b / b.sum() * light.sum() / light))[filled])

    def __call__(self, score: Array) -> Array:
        return np.exp(np.interp(score, self.scores, self.log_ratio))


def heavy_over_light(ratios: Array, jets: Array | int) -> Array:
    """f(tt + hf) / f(tt + lf) of so many jets, whose r are padded with 0 along the last axis."""
    sums = np.zeros((5, *ratios.shape[:-1]))
    sums[0] = 1.0
    for r in np.moveaxis(ratios, -1, 0):
        sums[1:] = sums[1:] + r * sums[:-1]
    return np.asarray(sums[4] * comb(jets, 2) / np.maximum(sums[2] * comb(jets, 4), np.finfo(float).tiny))


class Draws(NamedTuple):
    """Sets of scores that may pass, each with its event and its share of that event's weight."""

    event: Array
    score: Array  # [draw, jet]
    share: float

    @classmethod
    def direct(cls, selected: Selected) -> "Draws":
        """Each event once, with its own scores."""
        return cls(np.arange(len(selected.weight)), selected.score, 1.0)


def _cell(selected: Selected) -> Array:
    kinematics = (
        np.searchsorted(_PT_EDGES, selected.jets["pt"]),
        np.searchsorted(_ETA_EDGES, np.abs(selected.jets["eta"])),
    )
    return np.asarray(np.ravel_multi_index((selected.flavour, *kinematics), _CELLS))


@dataclass(frozen=True)
class ScorePool:
    """The scores of one side's jets, sorted by cell."""

    scores: Array
    offsets: Array

    @classmethod
    def of(cls, samples: Sequence[Selected]) -> Self:
        cells = np.concatenate([_cell(own)[own.present] for own in samples])
        if not len(cells):
            raise InputError("no simulated event has the leptons and jets of the search")
        return cls(
            _pooled(samples, "score")[np.argsort(cells, kind="stable")],
            offsets_of(np.bincount(cells, minlength=np.prod(_CELLS))),
        )

    def draws(self, selected: Selected, count: int, ratio: ScoreRatio, rng: np.random.Generator) -> Draws:
        """`count` for each of the pool's own events, without those that cannot pass."""
        cells, present, b_like = _cell(selected), selected.present, ratio(self.scores) > _THIRD_RATIO
        events, kept = np.repeat(np.arange(len(cells)), count), []
        for own in np.array_split(events, 1 + len(events) // _DRAWS_AT_A_TIME):
            picks = self.offsets[cells[own]] + rng.integers(np.maximum(np.diff(self.offsets), 1)[cells[own]])
            picks = np.minimum(picks, len(self.scores) - 1)
            promising = np.sum(b_like[picks] & present[own], axis=1) >= 3
            kept.append((own[promising], self.scores[picks[promising]]))
        event, score = map(np.concatenate, zip(*kept, strict=True))
        return Draws(event, score, 1 / count)
