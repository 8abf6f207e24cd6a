"""Gaussians with power-law tails, for scattering angles and hit errors."""

import math

from tagbed.core.compile import inline
from tagbed.core.random import Stream, uniform


@inline
def stretch(rng: Stream, share: float) -> float:
    """A factor on a Gaussian width: 1, or for `share` of the draws x with P(s > x) = share / x^2, up to 50."""
    draw = uniform(rng)
    return 1.0 if draw > share else min(math.sqrt(share / draw), 50.0)


@inline
def core_width(share: float) -> float:
    """The factor that gives a Gaussian with that share stretched about its central 68% interval back."""
    return 1.0 - 0.75 * share
