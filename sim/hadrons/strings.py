"""Lund string fragmentation.

Hadrons are split off either end, each taking a fraction z of the light-cone momentum that is left, from

    f(z) = (1 - z)^a / z^(1 + r b mQ^2) exp(-b mT^2 / z)

where r is Bowler's correction for an end with a heavy quark. Gluons are kinks. An end holds a four-vector y, the
partons that it has passed less the hadrons that it has made. For each hadron it moves on along the partons until y^2
has grown by 2 mT^2 / z, and the direction k of the parton that it has reached defines the light cone: p.k = z y.k.
On a straight string this is the usual Lund recursion, and soft or collinear gluons leave it unchanged. The idea of
walking along the partons is from Andersson, Mohanty and Soderberg, Eur. Phys. J. C 21 (2001) 631.
The last two hadrons share what remains, so each string conserves four-momentum.
"""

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
    pt,
    scale,
    set_momentum,
    subtract,
)
from tagbed.core.phase_space import breakup_momentum
from tagbed.core.random import Stream, normal, uniform
from tagbed.core.tables import Row
from tagbed.sim.geometry import around, azimuth, on_shell, spatial_part
from tagbed.sim.hadrons.draws import draw_break, draw_hadron, draw_mass
from tagbed.sim.record import (
    B_FRAGMENTATION,
    GLUON,
    LAMBDA,
    STRING,
    add_particle,
    add_parton,
    connect,
    give_row,
    reweight,
)

# z is tabulated against mT^2 / (mT^2 + a pivot) and its own quantile.
MASS_NODES, QUANTILE_NODES = 48, 257

_STEP_TRIES, _JOIN_TRIES = 8, 10
# The weights 1 +- tilt (2 u - 1) in the quantile u of z move a b hadron's mean z by 5% (CMS-BTV-16-002, section 8.4).
_B_TILT = 0.7
# The rate of Lambda and Sigma0 changes by 50% (CMS-BTV-16-002, section 8.2) at string ends above this pT.
_LAMBDA_VARIATION, _LAMBDA_VARIED_ABOVE = 0.5, 3.0


@inline
def _draw_z(model: Row, table: int, mt2: float, quantile: float) -> float:
    across, along = (MASS_NODES - 1) * mt2 / (mt2 + model.z_pivots[table]), (QUANTILE_NODES - 1) * quantile
    i, j = int(across), int(along)
    across, along = across - i, along - j
    z = model.z_quantiles
    light = z[table, i, j] + along * (z[table, i, j + 1] - z[table, i, j])
    heavy = z[table, i + 1, j] + along * (z[table, i + 1, j + 1] - z[table, i + 1, j])
    return float(light + across * (heavy - light))


@inline
def _try_step(event: Row, model: Row, rng: Stream, side: int, length: int) -> tuple[int, float, Momentum]:
    """The next hadron of one end, with its mass and momentum; species -1 if the string is too short for it.

    The end's state after it is left in `event.ends[2]`.
    """
    end, after = event.ends[side], event.ends[2]
    flavour, y = model.flavours[end.flavour], momentum_of(end)
    species, after.flavour = draw_break(model, rng, end.flavour)
    if pt(y) > _LAMBDA_VARIED_ABOVE and flavour.lambda_share > 0.0:
        up, down = 1.0 + _LAMBDA_VARIATION, 1.0 - _LAMBDA_VARIATION
        reweight(event, LAMBDA, model.species[species].is_lambda, flavour.lambda_share, up, down)
    hadron_mass = draw_mass(model, rng, species)
    after.kick[0], after.kick[1] = model.kick * normal(rng), model.kick * normal(rng)
    mt2 = hadron_mass**2 + (after.kick[0] - end.kick[0]) ** 2 + (after.kick[1] - end.kick[1]) ** 2
    quantile = uniform(rng)
    z = _draw_z(model, flavour.z_table + model.flavours[after.flavour].is_diquark, mt2, quantile)
    if flavour.heavy == 5:
        event.weights[B_FRAGMENTATION, 0] *= 1.0 + _B_TILT * (2.0 * quantile - 1.0)
        event.weights[B_FRAGMENTATION, 1] *= 1.0 - _B_TILT * (2.0 * quantile - 1.0)

    need, place, left = mt2 / z - 0.5 * end.mass**2, end.place, end.left
    while True:
        parton = event.partons[event.chain[place]]
        k, last = momentum_of(parton), place == (0 if side else length - 1)
        overlap = dot(y, k)
        if last:
            if overlap <= 0.0:
                return -1, 0.0, y
            if parton.mass > 0.0:
                root = math.sqrt(max(overlap**2 - parton.mass**2 * dot(y, y), 0.0))
                k, overlap = subtract(k, scale(y, parton.mass**2 / (overlap + root))), root
            break
        if overlap * left > need:
            break
        need, y = need - overlap * left, add(y, scale(k, left))
        place, left = place + 1 - 2 * side, 1.0
    y = add(y, scale(k, need / overlap))
    kick = around(k, 0.0, after.kick[0] - (1.0 - z) * end.kick[0], after.kick[1] - (1.0 - z) * end.kick[1], 0.0)
    p = add(scale(y, z), kick)
    p = add(p, scale(k, (hadron_mass**2 - dot(p, p)) / (2.0 * z * overlap)))
    set_momentum(after, subtract(y, p))
    after.mass, after.place, after.left = 0.0, place, left - need / overlap
    after.row = event.partons[event.chain[place - 1 + 2 * side]].row
    return species, hadron_mass, p


@step
def _join(event: Row, model: Row, rng: Stream, rest: Momentum) -> None:
    """Make two hadrons of what is left. Too light a string gives one, as yet off its mass shell."""
    first, second, total_mass = event.ends[0], event.ends[1], mass(rest)
    tries = 0
    while True:
        tries += 1
        single = draw_hadron(model, rng, first.flavour, second.flavour) if tries > _JOIN_TRIES else -1
        if single >= 0:
            heavier = model.flavours[second.flavour].heavy > model.flavours[first.flavour].heavy
            add_particle(event, model, single, second.row if heavier else first.row, rest, -1.0)
            return
        one, flavour = draw_break(model, rng, first.flavour)
        other = draw_hadron(model, rng, flavour, second.flavour)
        if other >= 0:
            one_mass, other_mass = draw_mass(model, rng, one), draw_mass(model, rng, other)
            if one_mass + other_mass < total_mass:
                break
    k = breakup_momentum(total_mass, one_mass, other_mass)
    spread = 4.0 * model.kick**2
    across2 = -spread * math.log1p(uniform(rng) * math.expm1(-k * k / spread))
    cos, sin = azimuth(rng)
    axis = boost_to_rest(subtract(momentum_of(first), momentum_of(second)), rest, total_mass)
    across, along = math.sqrt(across2), math.sqrt(max(k * k - across2, 0.0))
    p = around(axis, math.sqrt(k * k + one_mass**2), across * cos, across * sin, along)
    p = boost_from_rest(p, rest, total_mass)
    add_particle(event, model, one, first.row, p, one_mass)
    add_particle(event, model, other, second.row, subtract(rest, p), other_mass)


@step
def _fragment(event: Row, model: Row, rng: Stream, quark: int) -> None:
    """Fragment the string that starts at this parton."""
    length, rest, index = 0, (0.0, 0.0, 0.0, 0.0), quark
    while index >= 0:
        parton = event.partons[index]
        event.chain[length], parton.active = index, False
        length, rest, index = length + 1, add(rest, momentum_of(parton)), parton.link[0]
    for side in range(2):
        end, parton = event.ends[side], event.partons[event.chain[side * (length - 1)]]
        set_momentum(end, momentum_of(parton))
        end.flavour = 0
        while model.flavours[end.flavour].pdg_id != parton.pdg_id:
            end.flavour += 1
        end.mass, end.row, end.place, end.left = parton.mass, parton.row, length - 2 if side else 1, 1.0
        end.kick[0] = end.kick[1] = 0.0

    failures, stop = 0, model.stop_mass * (0.8 + 0.4 * uniform(rng))
    while failures < _STEP_TRIES:
        first, second = model.flavours[event.ends[0].flavour], model.flavours[event.ends[1].flavour]
        if dot(rest, rest) < (first.lightest + second.lightest + stop) ** 2:
            break
        side = int64(uniform(rng) < 0.5 if first.heavy == second.heavy else second.heavy > first.heavy)
        species, hadron_mass, p = _try_step(event, model, rng, side, length)
        after, remaining = event.ends[2], subtract(rest, p)
        least = (
            model.flavours[after.flavour].lightest + (first.lightest if side else second.lightest) + model.join_margin
        )
        if species < 0 or not (remaining[0] > 0.0 and dot(remaining, remaining) > least**2):
            failures += 1
            continue
        heavy = (second.heavy if side else first.heavy) > 0
        add_particle(event, model, species, event.ends[side].row if heavy else after.row, p, hadron_mass)
        event.ends[side], rest, failures = after, remaining, 0
    _join(event, model, rng, rest)


@step
def _restore_mass(event: Row, model: Row, index: int) -> None:
    """Put a string's single hadron on its mass shell, against the hadron with which that takes the least momentum."""
    p, partner, largest = momentum_of(event.rows[index]), index, 0.0
    for i in range(event.n_rows):
        overlap = dot(p, momentum_of(event.rows[i]))
        if event.species[i] >= 0 and event.masses[i] > 0.0 and overlap > largest:
            partner, largest = i, overlap
    total = add(p, momentum_of(event.rows[partner]))
    event.masses[index] = model.species[event.species[index]].mass
    spatial = spatial_part(p, total)
    k = breakup_momentum(mass(total), event.masses[index], event.masses[partner])
    p = on_shell(scale(spatial, k / math.sqrt(-dot(spatial, spatial))), total, event.masses[index])
    set_momentum(event.rows[index], p)
    set_momentum(event.rows[partner], subtract(total, p))


@step
def hadronise(event: Row, model: Row, rng: Stream) -> None:
    """Turn every string into hadrons. A closed loop is opened by splitting one of its gluons into a light pair."""
    partons = event.n_partons
    for i in range(partons):
        if event.partons[i].active and not event.partons[i].incoming:
            give_row(event, event.partons[i], STRING)
    for loops in range(2):
        for i in range(partons):
            parton = event.partons[i]
            if not parton.active or (parton.pdg_id == GLUON) != loops:
                continue
            if loops:
                half = scale(momentum_of(parton), 0.5)
                set_momentum(parton, half)
                parton.pdg_id = 1 + (uniform(rng) < 0.5)
                antiquark = add_parton(event, -parton.pdg_id, half, 0.0, parton.row, parton.system)
                connect(event, antiquark, int64(1), parton.link[1])
                parton.link[1] = -1
            if parton.link[1] < 0:
                _fragment(event, model, rng, i)
    for i in range(event.n_rows):
        if event.species[i] >= 0 and event.masses[i] < 0.0:
            _restore_mass(event, model, i)
