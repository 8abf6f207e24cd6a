"""The jet probability taggers JP and JBP (CMS section 5.1, equations 1 and 2).

A track's probability to come from the primary vertex is the share of tracks in its quality class whose impact
parameter significance is below minus its own. That assumes that negative significances are resolution alone. For N
tracks whose probabilities have the product Pi,

    P_j = Pi sum_{k < N} (-ln Pi)^k / k!

is uniform if they all do. JP = -ln(P_j) / 4, and JBP adds the same term for the four most displaced tracks.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import gammaincc

from tagbed.core.tables import Array, Batch, Table
from tagbed.taggers.base import UNTAGGABLE
from tagbed.taggers.inputs.columns import jet_of

_LEAST_PROBABILITY = 0.005
_JP_CONE, _JBP_CONE, _JBP_TRACKS = 0.3, 0.4, 4

# Quality classes: one pixel hit; poor chi-square; else by two or more pixel hits, |eta| and momentum.
_ETA_EDGES, _MOMENTUM_EDGE, _POOR_CHI2 = (0.8, 1.6), 8.0, 2.5
N_CLASSES = 2 + 2 * 3 * 2
_LEAST_TRACKS = 500  # a class with fewer takes the resolution function of all tracks

# The probabilities at which a resolution function is stored.
_LEVELS = np.geomspace(1.0, _LEAST_PROBABILITY, 24)


def quality_class(tracks: Table) -> Array:
    eta_bin = np.searchsorted(_ETA_EDGES, np.abs(tracks["eta"]))
    fast = tracks["pt"] * np.cosh(tracks["eta"]) > _MOMENTUM_EDGE
    good = 2 + ((tracks["n_pixel_hits"] > 2) * 3 + eta_bin) * 2 + fast
    return np.where(tracks["n_pixel_hits"] < 2, 0, np.where(tracks["chi2"] > _POOR_CHI2, 1, good))


def _log_jet_probability(log_probability: Array, jet: Array, n_jets: int) -> Array:
    """Equation 2 is the upper tail of a gamma distribution of shape N at -ln Pi."""
    count, total = np.bincount(jet, minlength=n_jets), np.bincount(jet, -log_probability, n_jets)
    return np.log(np.maximum(gammaincc(np.maximum(count, 1), total), 1e-300))  # type: ignore[no-any-return]


@dataclass(frozen=True)
class ResolutionFunctions:
    """For each quality class, the significances above which fall the shares `_LEVELS` of the negative side."""

    significances: list[list[float]]

    @classmethod
    def calibrated(cls, batch: Batch) -> Self:
        """From the negative tracks of all jets. It needs no labels, and so works on data."""
        tracks = batch["jet_tracks"]
        negative = tracks.where(tracks["selected"] & (tracks["ip3d"] < 0) & (tracks["delta_r"] < _JP_CONE))
        size, classes = -negative["ip3d_significance"], quality_class(negative)
        samples = (size[classes == k] if np.sum(classes == k) >= _LEAST_TRACKS else size for k in range(N_CLASSES))
        return cls([np.quantile(sample.astype(np.float64), 1 - _LEVELS).round(4).tolist() for sample in samples])

    def log_probability(self, tracks: Table) -> Array:
        """Equation 1, with the probability kept above 0.5%."""
        size, classes, result = np.abs(tracks["ip3d_significance"]), quality_class(tracks), np.empty(len(tracks))
        for k, significances in enumerate(self.significances):
            result[classes == k] = np.interp(size[classes == k], significances, np.log(_LEVELS))
        return result

    def scores(self, batch: Batch, widening: float = 0.0) -> dict[str, Array]:
        """JP and JBP, with both cones wider by that much."""
        tracks, n_jets = batch["jet_tracks"], len(batch["jets"])
        used = tracks["selected"] & (tracks["ip3d"] > 0) & (tracks["delta_r"] < _JBP_CONE + widening)
        jet, tracks = jet_of(batch, "jet_tracks")[used], tracks.where(used)
        log_probability, narrow = self.log_probability(tracks), tracks["delta_r"] < _JP_CONE + widening
        order = np.lexsort((log_probability, jet))
        leading = order[np.arange(len(jet)) - np.searchsorted(jet, jet) < _JBP_TRACKS]

        def term(chosen: Array | slice) -> Array:
            return -_log_jet_probability(log_probability[chosen], jet[chosen], n_jets) / 4

        scores = {"jp": term(narrow), "jbp": term(slice(None)) + term(leading)}
        return {
            name: np.where(batch["jets"]["taggable"], s, UNTAGGABLE).astype(np.float32) for name, s in scores.items()
        }
