"""Initial-state radiation, by backward evolution.

An incoming parton b at x is resolved into a mother a at x / z and an emitted sister, at the virtuality t / (1 - z):

    dP = alpha_s(t + t0) / 2 pi  dt / (t + t0)  P_ab(z) dz  (x / z) f_a(x / z, t) / (x f_b(x, t))

The scale t0 stands for colour screening. Successive branchings are also ordered in angle. The whole final state takes
the recoil, by a Lorentz transformation that leaves the other beam's direction alone.
"""

import math

from tagbed.core.compile import inline, int64, step
from tagbed.core.kinematics import set_momentum
from tagbed.core.random import Stream, uniform
from tagbed.core.tables import Array, Row
from tagbed.sim.couplings import light_mass
from tagbed.sim.geometry import azimuth
from tagbed.sim.pdf import conjugated, locate, xf, xf_at
from tagbed.sim.record import GLUON, INITIAL_STATE, ISR, add_parton, connect, give_row, insert
from tagbed.sim.shower.trials import CA, CF, NEVER, TR, accept, level_of, next_trial, refresh

# A c or b quark that is still there at t = _THRESHOLD m^2 is made to come from a gluon; a toy value.
_THRESHOLD = 1.6
_FORCED_TRIES = 40
# The ratio of densities in a flavour-changing step may exceed that at the daughter's x and the last scale by this.
_HEADROOM = 2.0


@step
def _quark_sum(densities: Array, rng: Stream, x: float, t: float) -> tuple[float, int]:
    """The sum of x f over the quarks and antiquarks that a gluon can come from, and one of them drawn by its share."""
    cell = locate(x, t)
    heaviest = 3 + (t > 2.0 * _THRESHOLD * light_mass(4) ** 2) + (t > 2.0 * _THRESHOLD * light_mass(5) ** 2)
    total, chosen = 0.0, 1
    for flavour in range(-heaviest, heaviest + 1):
        if flavour != 0:
            density = xf_at(densities, flavour, cell)
            total += density
            if uniform(rng) * total < density:
                chosen = flavour
    return total, chosen


@inline
def _threshold_level(model: Row, pdg_id: int) -> float:
    mass = light_mass(pdg_id)
    return level_of(model, _THRESHOLD * mass * mass) if mass > 0.0 else NEVER


@step
def initial_trial(event: Row, model: Row, densities: Array, rng: Stream, index: int, level: float) -> float:
    """The level of an incoming parton's next trial. Rate 0 is for gluon emission, rate 1 for a change of flavour."""
    parton = event.partons[index]
    x, t = parton.energy / model.beam_energy, model.lambda2 * math.exp(math.exp(level))
    s = 4.0 * event.partons[parton.system].energy * event.partons[parton.system + 1].energy
    low, high = x / model.max_x, 1.0 / (1.0 + model.initial_cutoff / math.sqrt(s))
    if low >= high or (parton.link[0] < 0 and parton.link[1] < 0):
        return NEVER
    parton.reach[0], parton.reach[1] = low, high
    parton.rate[0] = 2.0 * (CA if parton.pdg_id == GLUON else CF) * math.log(high * (1.0 - low) / (low * (1.0 - high)))
    charge = model.beam_charge[int64(parton.pz < 0.0)]
    own = max(xf(densities, conjugated(parton.pdg_id, charge), x, t), 1e-12)
    if parton.pdg_id == GLUON:
        ratio, integral = _quark_sum(densities, rng, x, t)[0] / own, 2.0 * CF * math.log(high / low)
    else:
        ratio, integral = xf(densities, int64(GLUON), x, t) / own, TR * (high - low)
    parton.rate[1] = _HEADROOM * min(ratio, 1e3) * integral
    trial = next_trial(model, rng, level, parton.rate[0] + parton.rate[1])
    threshold = _threshold_level(model, parton.pdg_id)
    if threshold > max(trial, NEVER):
        return min(threshold, level)
    return trial if trial > model.initial_level else NEVER


@inline
def _sister(s: float, t: float, z: float, mass: float) -> tuple[float, float, float]:
    """The sister's light-cone fractions of the mother and of the other incoming parton, and its pT^2."""
    backward = (t / (1.0 - z) + mass * mass) * z / s
    forward = 1.0 - z - backward + mass * mass * z / s
    return forward, backward, forward * backward * s / z - mass * mass


@step
def _emit(event: Row, rng: Stream, index: int, mother: int, sister: int, t: float, z: float) -> None:
    parton = event.partons[index]
    other = event.partons[2 * parton.system + 1 - index]
    direction, mass = math.copysign(1.0, parton.pz), light_mass(sister)
    forward, backward, pt2 = _sister(4.0 * parton.energy * other.energy, t, z, mass)
    cos, sin = azimuth(rng)
    kx, ky = math.sqrt(pt2) * cos, math.sqrt(pt2) * sin
    for i in range(parton.system + 2, event.n_partons):
        final = event.partons[i]
        plus, minus = final.energy + direction * final.pz, final.energy - direction * final.pz
        share, stretch = plus / (2.0 * parton.energy), (1.0 - forward) / z
        minus += (share * pt2 - 2.0 * (kx * final.px + ky * final.py)) / (2.0 * parton.energy)
        plus, minus = plus * stretch, minus / stretch
        px, py = final.px - share * kx, final.py - share * ky
        set_momentum(final, (0.5 * (plus + minus), px, py, 0.5 * direction * (plus - minus)))
    parton.energy /= z
    parton.pz /= z
    ahead, behind = forward * parton.energy, backward * other.energy
    p = (ahead + behind, kx, ky, direction * (ahead - behind))
    new = add_parton(event, sister, p, mass, parton.row, parton.system)
    give_row(event, event.partons[new], INITIAL_STATE)

    if sister == GLUON:
        either = parton.pdg_id == GLUON
        insert(event, new, index, int64(uniform(rng) < 0.5 if either else parton.pdg_id > 0))
    else:
        side = int64(sister < 0)
        connect(event, new, side, index if mother == GLUON else parton.link[side])
        if mother != GLUON:
            parton.link[side] = -1
    parton.pdg_id, parton.last_t, parton.last_z = mother, t, z
    refresh(event, index)
    refresh(event, 2 * parton.system + 1 - index)
    refresh(event, new)


@step
def initial_branching(
    event: Row, model: Row, densities: Array, rng: Stream, index: int, level: float, damping: float
) -> bool:
    """Keep or veto an incoming parton's trial, and make the branching. False if it can have no further trial.

    Branchings are damped by 1 / (1 + damping * t).
    """
    parton = event.partons[index]
    daughter, low, high = parton.pdg_id, parton.reach[0], parton.reach[1]
    x, log = parton.energy / model.beam_energy, math.exp(level)
    s = 4.0 * event.partons[parton.system].energy * event.partons[parton.system + 1].energy
    t = model.lambda2 * math.exp(log)
    charge = model.beam_charge[int64(parton.pz < 0.0)]
    forced = level <= _threshold_level(model, daughter)
    for _ in range(_FORCED_TRIES if forced else 1):
        own = max(xf(densities, GLUON if forced else conjugated(daughter, charge), x, t), 1e-12)
        if not forced and uniform(rng) * (parton.rate[0] + parton.rate[1]) < parton.rate[0]:
            odds = low / (1.0 - low) * (high * (1.0 - low) / (low * (1.0 - high))) ** uniform(rng)
            mother, sister, z = daughter, GLUON, odds / (1.0 + odds)
            kernel = (1.0 - z * (1.0 - z)) ** 2 if daughter == GLUON else 0.5 * z * (1.0 + z * z)
            density = xf(densities, conjugated(mother, charge), x / z, t)
        elif daughter == GLUON:
            z = low * (high / low) ** uniform(rng)
            density, mother = _quark_sum(densities, rng, x / z, t)
            mother = conjugated(mother, charge)
            sister, kernel = mother, CF * (1.0 + (1.0 - z) ** 2) * math.log(high / low) / parton.rate[1]
        else:
            mother, sister, z = GLUON, -daughter, low + (high - low) * uniform(rng)
            kernel = 1.0 - 2.0 * z * (1.0 - z) * max(1.0 - light_mass(daughter) ** 2 / t, 0.0)
            kernel *= 1.0 if forced else TR * (high - low) / parton.rate[1]
            density = xf(densities, mother, x / z, t)
        if x / z >= model.max_x or _sister(s, t, z, light_mass(sister))[2] <= 0.0:
            continue
        probability = kernel * density / own
        if forced:
            happened = uniform(rng) < probability
        elif parton.last_t > 0.0 and t * (z * (1.0 - parton.last_z)) ** 2 > parton.last_t * (1.0 - z) ** 2:
            happened = False
        else:
            screened = t + model.screening**2
            probability *= t / screened * log / math.log(screened / model.lambda2) / (1.0 + damping * t)
            happened = accept(event, model, rng, level, probability, int64(ISR))[0]
        if happened:
            _emit(event, rng, index, mother, sister, t, z)
            return True
    return not forced
