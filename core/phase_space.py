"""Isotropic two-body decays, for the generator and for decays in the detector."""

import math

from tagbed.core.compile import inline, step
from tagbed.core.kinematics import Momentum, boost_from_rest
from tagbed.core.random import Stream, uniform


@inline
def breakup_momentum(parent: float, first: float, second: float) -> float:
    """The momentum of either product in the parent's rest frame, from the three masses; 0 below threshold."""
    above = max(parent - first - second, 0.0) * (parent + first + second)
    return math.sqrt(above * abs(parent * parent - (first - second) ** 2)) / (2.0 * parent)


@inline
def isotropic(rng: Stream) -> tuple[float, float, float]:
    """A unit vector, without trigonometry (Marsaglia, Ann. Math. Stat. 43 (1972) 645)."""
    while True:
        u, v = 2.0 * uniform(rng) - 1.0, 2.0 * uniform(rng) - 1.0
        r2 = u * u + v * v
        if r2 < 1.0:
            factor = 2.0 * math.sqrt(1.0 - r2)
            return u * factor, v * factor, 1.0 - 2.0 * r2


@step
def two_body(rng: Stream, p: Momentum, parent: float, first: float, second: float) -> tuple[Momentum, Momentum]:
    """The products, of masses `first` and `second`, of a particle of momentum p and mass `parent`."""
    k = breakup_momentum(parent, first, second)
    x, y, z = isotropic(rng)
    return (
        boost_from_rest((math.sqrt(k * k + first * first), k * x, k * y, k * z), p, parent),
        boost_from_rest((math.sqrt(k * k + second * second), -k * x, -k * y, -k * z), p, parent),
    )
