"""What the two showers share: the evolution variable, and the veto step with its scale variation.

Both are ordered in t = pT^2 as defined by Sjostrand and Skands, Eur. Phys. J. C 39 (2005) 129. The coupling runs at one
loop with five flavours, alpha_s / 2 pi = (6 / 23) / L with L = ln(t / Lambda^2). Trials are then a Poisson process of
constant rate in the *level* ln L, which is what the shower counts down.
"""

import math

from tagbed.core.compile import inline, step
from tagbed.core.random import Stream, exponential, uniform
from tagbed.core.tables import Row
from tagbed.sim.record import reweight

COUPLING = 6.0 / 23.0
CF, CA, TR = 4.0 / 3.0, 3.0, 0.5

# Values of a dipole end's trial.
NEVER, STALE = -1e30, 1e30

# Branchings above this pT carry the scale variations. Softer ones would add noise to the weights and little else.
VARIED_ABOVE = 5.0
# Trials there are this much denser than needed, so that none is certain and a rejected one has a finite weight.
_HEADROOM = 2.0
_LOG_FOUR = math.log(4.0)


@inline
def level_of(model: Row, t: float) -> float:
    return math.log(math.log(max(t / model.lambda2, 1.001)))


@step
def next_trial(model: Row, rng: Stream, level: float, integral: float) -> float:
    """The level of the next trial below `level`, for splitting kernels whose overestimate has this integral over z."""
    drop = exponential(rng) / (COUPLING * integral)
    dense = max(level - model.varied_level, 0.0)
    return float(level - max(drop / _HEADROOM, drop - dense * (_HEADROOM - 1.0)))


@step
def accept(event: Row, model: Row, rng: Stream, level: float, probability: float, variation: int) -> tuple[bool, float]:
    """Whether a trial is kept, and with what probability it was.

    Unless `variation` is negative, its weights become those of a shower with alpha_s at twice and half the scale
    (Mrenna and Skands, Phys. Rev. D 94 (2016) 074005).
    """
    varied = level > model.varied_level
    probability = min(probability, 1.0) / (_HEADROOM if varied else 1.0)
    kept = uniform(rng) < probability
    if varied and variation >= 0:
        log = math.exp(level)
        reweight(event, variation, kept, probability, log / (log + _LOG_FOUR), log / (log - _LOG_FOUR))
    return kept, probability


@step
def refresh(event: Row, index: int) -> None:
    """Ask for new trials of a parton and of the dipole ends that face it."""
    for side in range(2):
        event.trials[2 * index + side] = STALE
        neighbour = event.partons[index].link[side]
        if neighbour >= 0:
            event.trials[2 * neighbour + 1 - side] = STALE
