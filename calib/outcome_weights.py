"""The weight of each outcome of tagging a jet at fixed working points.

The points split the score into intervals. With the simulation's efficiencies e_k and the data's d_k = SF_k e_k, both 1
before the loosest point and 0 after the tightest, a jet that passes k points has the weight

    w_k = (d_k - d_k+1) / (e_k - e_k+1).

Its mean over simulated jets is 1. Measured factors can put d_k above 1, or above a looser point's, so each d_k is
capped where w_k-1 would fall below `MIN_WEIGHT`. The assumption: the map of e_k describes the jets that are weighted.
"""

from typing import NamedTuple

import numpy as np

from tagbed.calib.method import in_intervals, share
from tagbed.core.tables import Array
from tagbed.formats.scale_factors import MIN_WEIGHT


class CappedCell(NamedTuple):
    """A region in which a scale factor asks for an efficiency that data cannot have."""

    flavour: str
    working_point: str
    systematic: str
    abs_eta: tuple[float, float]
    pt: tuple[float, float]
    efficiency: float  # in simulation
    factor: float  # in the file
    applied: float  # after the cap

    def __str__(self) -> str:
        return (
            f"{self.flavour} jets at {self.working_point} ({self.systematic}), |eta| {self.abs_eta[0]:.3g} to "
            f"{self.abs_eta[1]:.3g}, pT {self.pt[0]:.4g} to {self.pt[1]:.4g} GeV, efficiency {self.efficiency:.3f}: "
            f"{self.applied:.3f} in place of {self.factor:.3f}"
        )


class Outcomes(NamedTuple):
    weights: Array  # [..., number of points passed]
    applied: Array  # [..., working point], the factors after the cap
    capped: Array  # [..., working point], where the cap has lowered them


def outcome_weights(efficiency: Array, factors: Array) -> Outcomes:
    """The weights, from the simulation's efficiencies and their scale factors as [..., working point], loosest first.

    A map that was counted from few jets may leave an interval empty. A jet in it gets the factor of the tightest point
    that it passes, or 1, and the other intervals keep the yield among themselves.
    """
    efficiency = np.minimum.accumulate(efficiency.clip(0.0, 1.0), axis=-1)
    factors, simulated = np.maximum(factors, MIN_WEIGHT), in_intervals(efficiency)
    # Every jet has the least weight for certain. The efficiency that is left to share out must not rise with the cut.
    wanted = (factors - MIN_WEIGHT) * efficiency / (1 - MIN_WEIGHT)
    possible = np.minimum.accumulate(np.minimum(wanted, 1.0), axis=-1)
    in_data = np.where(simulated > 0, in_intervals(possible), 0.0)
    spare = share(share(in_data, in_data.sum(axis=-1, keepdims=True), np.nan), simulated)
    weights = MIN_WEIGHT + (1 - MIN_WEIGHT) * np.nan_to_num(spare, nan=1.0)
    return Outcomes(
        np.where(simulated > 0, weights, np.insert(factors, 0, 1.0, axis=-1)),
        factors - (1 - MIN_WEIGHT) * share(wanted - possible, efficiency),
        possible < wanted,
    )
