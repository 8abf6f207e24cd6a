"""The share of a flavour's simulated jets in each score interval, estimated so that no interval of any cell is empty.

Event weights divide by these shares, so each must be positive however few jets were simulated. Of a cell's n effective
jets, k lie in an interval in which a wider region has the share p. A gamma prior of shape a on the ratio to p gives

    share = p (k + a) / (n p + a),

which is the cell's own k / n where n p is far above a, and the region's p where it is far below. The region of a cell
is its pT bin, and that of a pT bin is the whole sample.
"""

import numpy as np

from tagbed.calib.axes import Axis
from tagbed.calib.method import Scorer, score_interval, share
from tagbed.calib.samples import FLAVOURS, Simulation
from tagbed.calib.selections import JET_PT, TRACKER_ETA
from tagbed.core.tables import Array

WHOLE_TRACKER = Axis("abseta", (0.0, TRACKER_ETA))

_PRIOR_JETS = 3.0  # a, chosen so that a cell may differ from its region by 1 / sqrt(a), or about 60%
_JEFFREYS = 0.5  # the jets that Jeffreys's prior adds to each interval of the whole sample


def is_corrected(pt: Array, eta: Array) -> Array:
    """A mask of the jets to which scale factors apply: from 20 GeV, inside the tracker."""
    return np.asarray((pt >= JET_PT) & (np.abs(eta) < TRACKER_ETA))


def corrected_jets(simulation: Simulation, flavour: str) -> Array:
    """A mask of those of one flavour. Pileup jets are among them, since they are weighted like any other."""
    jets, labels = simulation.tables["jets"], simulation.tables["jet_labels"]
    return np.asarray(is_corrected(jets["pt"], jets["eta"]) & (labels["flavour"] == FLAVOURS[flavour]))


def _effective_counts(sums: Array, squares: Array) -> Array:
    """From sums of weights and of their squares [..., interval], the unweighted counts of the same precision."""
    total, positive = np.maximum(sums.sum(axis=-1, keepdims=True), 0.0), np.maximum(sums, 0.0)
    jets = share(total**2, squares.sum(axis=-1, keepdims=True))
    return np.asarray(jets * share(positive, positive.sum(axis=-1, keepdims=True)))


def _normalised(values: Array) -> Array:
    return np.asarray(values / values.sum(axis=-1, keepdims=True))


def _drawn_towards(region: Array, counts: Array) -> Array:
    expected = counts.sum(axis=-1, keepdims=True) * region
    return _normalised(region * (counts + _PRIOR_JETS) / (expected + _PRIOR_JETS))


def score_shares(simulation: Simulation, tagger: Scorer, flavour: str, eta: Axis, pt: Axis) -> Array:
    """The shares as [|eta| bin, pT bin, score interval]. A jet beyond the pT edges counts in the nearest bin."""
    chosen, jets = corrected_jets(simulation, flavour), simulation.tables["jets"]
    cell = (
        eta.nearest(np.abs(jets["eta"][chosen])),
        pt.nearest(jets["pt"][chosen]),
        score_interval(simulation.tables["scores"][tagger.name][chosen], tagger),
    )
    sums, squares = np.zeros((2, len(eta), len(pt), len(tagger.working_points) + 1))
    weight = simulation.jet_weight[chosen].astype(float)
    np.add.at(sums, cell, weight)
    np.add.at(squares, cell, weight**2)
    overall = _normalised(_effective_counts(sums.sum(axis=(0, 1)), squares.sum(axis=(0, 1))) + _JEFFREYS)
    by_pt = _drawn_towards(overall, _effective_counts(sums.sum(axis=0), squares.sum(axis=0)))
    return _drawn_towards(by_pt, _effective_counts(sums, squares)) if len(eta) > 1 else by_pt[np.newaxis]
