"""The hard process and the decays of its resonances, from rows of the "partons" table to showered partons."""

import math

from tagbed.core.compile import inline, int64, step
from tagbed.core.kinematics import (
    Momentum,
    add,
    boost_from_rest,
    boost_to_rest,
    dot,
    mass,
    momentum_of,
    scale,
    set_momentum,
)
from tagbed.core.random import Stream
from tagbed.core.schema.collision import RESONANCE
from tagbed.core.tables import Array, Row
from tagbed.sim.couplings import light_mass
from tagbed.sim.geometry import on_shell, spatial_part
from tagbed.sim.record import (
    BAD_COLOUR,
    BAD_KINEMATICS,
    DECAYING,
    GLUON,
    HARD_INCOMING,
    HARD_OUTGOING,
    HARD_RESONANCE,
    UNKNOWN_PARTICLE,
    add_particle,
    add_parton,
    connect,
    give_row,
)
from tagbed.sim.shower.evolution import shower


@inline
def _is_light_parton(pdg_id: int) -> bool:
    return pdg_id == GLUON or 1 <= abs(pdg_id) <= 5


@step
def put_on_shell(event: Row, first: int, total: Momentum) -> bool:
    """Give the partons from `first` on their masses, by one factor on their momenta in the frame of their sum."""
    last, available = event.n_partons, mass(total)
    if last - first == 1:
        event.partons[first].mass = available
        return True
    for i in range(first, last):
        available -= event.partons[i].mass
        set_momentum(event.partons[i], spatial_part(momentum_of(event.partons[i]), total))
    if not available > 0.0:
        return False
    factor = 1.0
    for _ in range(50):
        excess, slope = -mass(total), 0.0
        for i in range(first, last):
            p2 = -dot(momentum_of(event.partons[i]), momentum_of(event.partons[i]))
            energy = math.sqrt(event.partons[i].mass ** 2 + factor**2 * p2)
            excess += energy
            slope += factor * p2 / energy
        if abs(excess) < 1e-11 * available or not slope > 0.0:
            break
        factor -= excess / slope
    for i in range(first, last):
        parton = event.partons[i]
        set_momentum(parton, on_shell(scale(momentum_of(parton), factor), total, parton.mass))
    return True


@inline
def _colour(source: Row, side: int) -> int:
    """The colour (side 0) or anticolour line of a parton, seen as outgoing."""
    return int64(source.colour if (side == 0) == (source.status > 0) else source.anticolour)


@step
def _connect_colours(event: Row, hard: Array, system: int, mother: int) -> None:
    for i in range(system, event.n_partons):
        parton = event.partons[i]
        for side in range(2):
            line = _colour(hard[parton.source], side)
            for j in range(system, event.n_partons):
                if line != 0 and j != i and _colour(hard[event.partons[j].source], 1 - side) == line:
                    connect(event, i, side, j)
            if line != 0 and mother >= 0 and _colour(hard[event.partons[mother].source], side) == line:
                connect(event, i, side, event.partons[mother].link[side])
                event.partons[mother].link[side] = -1
    for i in range(system, event.n_partons):
        parton = event.partons[i]
        outgoing = -parton.pdg_id if parton.incoming else parton.pdg_id
        for side in range(2):
            partner = parton.link[side]
            coloured = parton.pdg_id == GLUON or 1 <= outgoing * (1 - 2 * side) <= 6
            if coloured != (partner >= 0) or (partner >= 0 and event.partons[partner].link[1 - side] != i):
                event.error = BAD_COLOUR
    if mother >= 0 and max(event.partons[mother].link[0], event.partons[mother].link[1]) >= 0:
        event.error = BAD_COLOUR


@step
def _load(event: Row, model: Row, hard: Array, mother: int) -> None:
    """Append the products of the parton `mother` where the shower has left it, or for -1 the scattering itself."""
    system, parent = event.n_partons, event.partons[mother].source if mother >= 0 else -1
    given = (0.0, 0.0, 0.0, 0.0)
    for k in range(2, len(hard)):
        if hard[k].parent == parent:
            given = add(given, momentum_of(hard[k]))
    if mother >= 0:
        total, row = momentum_of(event.partons[mother]), event.partons[mother].row
    else:
        total, row = (math.sqrt(max(dot(given, given), 0.0) + given[3] ** 2), 0.0, 0.0, given[3]), event.n_rows
        for k in range(2):
            energy = 0.5 * (total[0] + (1 - 2 * k) * total[3])
            p = (energy, 0.0, 0.0, (1 - 2 * k) * energy)
            parton = event.partons[add_parton(event, int64(hard[k].pdg_id), p, 0.0, int64(-1), system)]
            parton.incoming, parton.source = True, k
            give_row(event, parton, HARD_INCOMING)
            if not energy < model.beam_energy:
                event.error = BAD_KINEMATICS
            if not _is_light_parton(parton.pdg_id):
                event.error = UNKNOWN_PARTICLE
    first = event.n_partons
    for k in range(2, len(hard)):
        if hard[k].parent == parent:
            pdg_id = int64(hard[k].pdg_id)
            p = scale(boost_to_rest(momentum_of(hard[k]), given, mass(given)), mass(total) / mass(given))
            p = boost_from_rest(p, total, mass(total))
            rest_mass = mass(p) if hard[k].status == RESONANCE else light_mass(pdg_id)
            parton = event.partons[add_parton(event, pdg_id, p, rest_mass, row, system)]
            parton.source, parton.from_decay = k, mother >= 0
    if not (mass(given) > 0.0 and put_on_shell(event, first, total)):
        event.error = BAD_KINEMATICS
    _connect_colours(event, hard, system, mother)
    for i in range(first, event.n_partons):
        parton = event.partons[i]
        if hard[parton.source].status == RESONANCE:
            give_row(event, parton, HARD_RESONANCE)
        elif _is_light_parton(parton.pdg_id):
            give_row(event, parton, HARD_OUTGOING)
        elif not (11 <= abs(parton.pdg_id) <= 16 or parton.pdg_id == 22):
            event.error = UNKNOWN_PARTICLE


@step
def shower_hard_system(event: Row, model: Row, densities: Array, rng: Stream, hard: Array, power: bool) -> None:
    """Shower a hard process, then each resonance's decay at fixed mass, and give the leptons and photons their rows.

    With `power`, a process without an outgoing light quark or gluon also gets initial-state radiation above its scale:
    nothing else would fill that part of phase space.
    """
    mother = -1
    while mother < event.n_partons:
        system = event.n_partons
        _load(event, model, hard, mother)
        if event.error != 0:
            return
        spectator, start = system, hard[0].scale if mother < 0 else 0.5 * event.partons[mother].mass
        initial_start = model.beam_energy if power else start
        for i in range(system, event.n_partons):
            parton = event.partons[i]
            if max(parton.link[0], parton.link[1]) < 0:
                spectator = i
            elif not parton.incoming and _is_light_parton(parton.pdg_id):
                initial_start = start
        shower(event, model, densities, rng, system, spectator, start, initial_start)
        for mother in range(mother + 1, event.n_partons + 1):  # noqa: B020
            if mother == event.n_partons:
                break
            parton = event.partons[mother]
            if parton.source >= 0 and hard[parton.source].status == RESONANCE:
                give_row(event, parton, DECAYING)
                parton.active = False
                break
    for i in range(event.n_partons):
        parton = event.partons[i]
        if parton.incoming:
            event.beam_used[i] = parton.energy
        elif parton.active and not _is_light_parton(parton.pdg_id):
            species = int64(model.elementary[parton.pdg_id + 22])
            add_particle(event, model, species, parton.row, momentum_of(parton), parton.mass)
            parton.active = False
