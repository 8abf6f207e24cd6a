"""Random flavours and masses of hadrons, for strings and decays alike."""

import math

from tagbed.core.compile import inline, int64, step
from tagbed.core.random import Stream, uniform
from tagbed.core.tables import Row


@inline
def draw_break(model: Row, rng: Stream, flavour: int) -> tuple[int, int]:
    """The hadron that a new pair splits off a string end of this flavour, and the flavour of the new end."""
    pick, i = uniform(rng), 0
    while model.breaks[flavour, i].running_sum < pick:
        i += 1
    outcome = model.breaks[flavour, i]
    return int64(outcome.species), int64(outcome.flavour)


@step
def draw_hadron(model: Row, rng: Stream, first: int, second: int) -> int:
    """The hadron that two flavours make, or -1 if there is none."""
    pick, i = uniform(rng), 0
    while model.hadrons[first, second, i].running_sum < pick:
        i += 1
    return int64(model.hadrons[first, second, i].species)


@inline
def draw_mass(model: Row, rng: Stream, species: int) -> float:
    """The pole mass, or for a broad resonance a draw from its truncated Breit-Wigner."""
    kind = model.species[species]
    if kind.width == 0.0:
        return float(kind.mass)
    return float(kind.mass + 0.5 * kind.width * math.tan(kind.lowest_phase + kind.phase_range * uniform(rng)))
