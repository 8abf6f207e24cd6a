"""One falling sequence of initial- and final-state branchings, for one scattering or one decay."""

from tagbed.core.compile import step
from tagbed.core.random import Stream
from tagbed.core.tables import Array, Row
from tagbed.sim.shower.final import final_branching, final_trial
from tagbed.sim.shower.initial import initial_branching, initial_trial
from tagbed.sim.shower.trials import NEVER, STALE, level_of


@step
def shower(
    event: Row,
    model: Row,
    densities: Array,
    rng: Stream,
    system: int,
    spectator: int,
    scale: float,
    initial_scale: float,
) -> None:
    """Shower the partons from `system` on, downwards from pT = `scale`.

    Incoming partons radiate from `initial_scale`, damped above `scale` if that is lower, and not at all if it is 0.
    `spectator` takes the recoil of a dipole whose other end is outside the system.
    """
    level = level_of(model, max(scale, initial_scale) ** 2)
    damping = 1.0 / scale**2 if initial_scale > scale else 0.0
    for end in range(2 * system, 2 * event.n_partons):
        event.trials[end] = STALE
    while event.error == 0:
        winner, highest = -1, NEVER
        for end in range(2 * system, 2 * event.n_partons):
            if event.trials[end] > highest:
                if event.trials[end] == STALE:
                    index, side = end >> 1, end & 1
                    if not event.partons[index].incoming:
                        event.trials[end] = final_trial(event, model, rng, index, side, spectator, level)
                    elif side == 0 and initial_scale > 0.0:
                        event.trials[end] = initial_trial(event, model, densities, rng, index, level)
                    else:
                        event.trials[end] = NEVER
                if event.trials[end] > highest:
                    winner, highest = end, event.trials[end]
        if winner < 0:
            return
        level, event.trials[winner] = highest, STALE
        if not event.partons[winner >> 1].incoming:
            final_branching(event, model, densities, rng, winner >> 1, winner & 1, spectator, level)
        elif not initial_branching(event, model, densities, rng, winner >> 1, level, damping):
            event.trials[winner] = NEVER
