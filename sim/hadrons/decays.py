"""Decays of hadrons and taus, with their flight paths.

Products fill flat phase space, but for three cases. Semileptonic and leptonic decays follow the V-A matrix element
(p.p1)(p2.p3). Dalitz pairs follow the Kroll-Wada mass spectrum. A tau from a W is fully polarised.
"""

import math

from tagbed.core.compile import inline, int64, step
from tagbed.core.kinematics import Momentum, boost_from_rest, dot, momentum_of, pt, set_momentum, subtract
from tagbed.core.phase_space import breakup_momentum, isotropic, two_body
from tagbed.core.random import Stream, exponential, poisson, uniform
from tagbed.core.schema.collision import DECAYED
from tagbed.core.tables import Row
from tagbed.sim.hadrons.draws import draw_break, draw_hadron, draw_mass
from tagbed.sim.record import CHARM_SPECIES, K0S, MAX_PRODUCTS, add_particle

FLAT, V_MINUS_A, DALITZ = range(3)

_W_BOSON = 24
_CHANNEL_TRIES = 30
# The K0S weight follows the kaons from strings that can give a jet a track.
_K0S_VARIED_ABOVE, _K0S_VARIED_SINH_ETA = 2.0, math.sinh(2.5)


@inline
def _draw_products(event: Row, model: Row, rng: Stream, channel: Row, mass: float) -> int:
    """Draw the species and masses of a channel's products, and count them; 0 if they do not fit."""
    count: int = channel.count
    for i in range(count):
        event.products[i].species = channel.products[i]
    if channel.pair[0] >= 0:
        flavour = channel.pair[0]
        for _ in range(min(poisson(rng, channel.extra_hadrons) + (count == 0), MAX_PRODUCTS - 1 - count)):
            event.products[count].species, flavour = draw_break(model, rng, flavour)
            count += 1
        event.products[count].species = draw_hadron(model, rng, flavour, channel.pair[1])
        if event.products[count].species < 0:
            return 0
        count += 1
    for i in range(count):
        product = event.products[i]
        product.mass = draw_mass(model, rng, product.species)
        mass -= product.mass
    return count if mass > 0.0 or count == 1 else 0


@step
def _flat_phase_space(event: Row, rng: Stream, count: int, mass: float) -> None:
    """Momenta in the parent's rest frame, by a chain of two-body decays (James, CERN 68-15).

    Step i frees a share t_i of the kinetic energy, and its momentum is below sqrt(t_i (t_i + 2 m_i)). The inequality
    of the means then bounds the product of the momenta, which is the weight.
    """
    products, steps = event.products, count - 1
    kinetic = mass
    for i in range(count):
        kinetic -= products[i].mass
    bound = (kinetic * (2.0 * (mass - products[0].mass) - kinetic) / steps**2) ** (0.5 * steps)
    products[0].subsystem_mass = products[0].mass
    while True:
        total, weight = 0.0, 1.0
        for i in range(1, count):
            products[i].subsystem_mass = exponential(rng)
            total += products[i].subsystem_mass
        for i in range(1, count):
            inner = products[i - 1].subsystem_mass
            products[i].subsystem_mass = inner + products[i].mass + kinetic * products[i].subsystem_mass / total
            weight *= breakup_momentum(products[i].subsystem_mass, inner, products[i].mass)
        if count == 2 or uniform(rng) * bound < weight:
            break
    rest = (mass, 0.0, 0.0, 0.0)
    for i in range(steps, 0, -1):
        rest, p = two_body(rng, rest, products[i].subsystem_mass, products[i - 1].subsystem_mass, products[i].mass)
        set_momentum(products[i], p)
    set_momentum(products[0], rest)


@step
def _decay_at_rest(event: Row, rng: Stream, shape: int, count: int, mass: float) -> None:
    first, second, third = event.products[0], event.products[1], event.products[2]
    if shape == DALITZ:
        lightest = 2.0 * second.mass
        while True:
            pair = lightest * (mass / lightest) ** uniform(rng)
            r = (lightest / pair) ** 2
            if uniform(rng) < (1.0 + 0.5 * r) * math.sqrt(1.0 - r) * (1.0 - (pair / mass) ** 2) ** 3:
                break
        photon, virtual = two_body(rng, (mass, 0.0, 0.0, 0.0), mass, first.mass, pair)
        electron, positron = two_body(rng, virtual, pair, second.mass, third.mass)
        set_momentum(first, photon)
        set_momentum(second, electron)
        set_momentum(third, positron)
        return
    while True:
        _flat_phase_space(event, rng, count, mass)
        if shape == FLAT:
            return
        bound = (mass**2 + first.mass**2 - second.mass**2 - third.mass**2) ** 2 / 16.0
        if uniform(rng) * bound < mass * first.energy * dot(momentum_of(second), momentum_of(third)):
            return


@inline
def _spin_flip(event: Row, rng: Stream, p: Momentum, analysing_power: float) -> float:
    """+1, or -1 to mirror a decay so that its first product follows 1 + power cos(theta) about the flight direction."""
    q = momentum_of(event.products[0])
    cosine = (p[1] * q[1] + p[2] * q[2] + p[3] * q[3]) / (math.sqrt(p[1] ** 2 + p[2] ** 2 + p[3] ** 2) * q[0])
    return 1.0 if 2.0 * uniform(rng) < 1.0 + analysing_power * cosine else -1.0


@inline
def _decay(event: Row, model: Row, rng: Stream, index: int) -> None:
    row, kind, mass = event.rows[index], model.species[event.species[index]], event.masses[index]
    p, flight = momentum_of(row), 0.0
    if kind.ctau > 0.0:
        lifetimes = exponential(rng)
        flight = lifetimes * kind.ctau / mass
        if kind.mixing > 0.0 and uniform(rng) < math.sin(0.5 * kind.mixing * lifetimes) ** 2:
            kind = model.species[kind.conjugate]
        event.weights[CHARM_SPECIES, 0] *= 1.0 + kind.prompt_shift * (row.x == 0.0)
        event.weights[CHARM_SPECIES, 1] *= 1.0 - kind.prompt_shift * (row.x == 0.0)

    count = 0
    while count == 0:
        pick, chosen = uniform(rng), kind.first_channel
        while model.channels[chosen].running_sum < pick:
            chosen += 1
        channel = model.channels[chosen]
        for _ in range(_CHANNEL_TRIES):
            count = _draw_products(event, model, rng, channel, mass)
            if count > 0:
                break
    if channel.variation >= 0 and (
        channel.variation != K0S or (row.x == 0.0 and pt(p) > max(_K0S_VARIED_ABOVE, abs(p[3]) / _K0S_VARIED_SINH_ETA))
    ):
        event.weights[channel.variation, 0] *= 1.0 + channel.shift
        event.weights[channel.variation, 1] *= 1.0 - channel.shift

    first, second = event.products[0], event.products[1]
    if count == 2 and channel.analysing_power == 0.0:
        k = breakup_momentum(mass, first.mass, second.mass)
        x, y, z = isotropic(rng)
        set_momentum(first, (math.sqrt(k * k + first.mass**2), k * x, k * y, k * z))
    elif count > 1:
        _decay_at_rest(event, rng, channel.shape, count, mass)
    mirror = 1.0
    if channel.analysing_power != 0.0 and row.parent >= 0 and abs(event.rows[row.parent].pdg_id) == _W_BOSON:
        mirror = _spin_flip(event, rng, p, channel.analysing_power)

    row.status, rest = DECAYED, p
    for i in range(count):
        product, q = event.products[i], rest
        if i < count - 1:
            q = boost_from_rest(
                (product.energy, mirror * product.px, mirror * product.py, mirror * product.pz), p, mass
            )
            rest = subtract(rest, q)
        child = event.rows[add_particle(event, model, product.species, index, q, product.mass)]
        child.x, child.y, child.z = row.x + flight * p[1], row.y + flight * p[2], row.z + flight * p[3]


@step
def decay_particles(event: Row, model: Row, rng: Stream, primaries: int, heavy: bool) -> None:
    """Decay either the heavy-flavour hadrons and taus among the first `primaries` rows or the others, to the end."""
    index, start = 0, event.n_rows
    while index < event.n_rows and event.error == 0:
        species = event.species[index]
        if species >= 0:
            kind = model.species[species]
            if kind.first_channel >= 0 and (index >= primaries or kind.heavy == heavy):
                _decay(event, model, rng, int64(index))
        index = start if index == primaries - 1 else index + 1
