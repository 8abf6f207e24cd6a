"""Final-state radiation from dipole ends.

A radiator of mass m0 gets the virtuality m^2 = m0^2 + t / (z (1 - z)) from its colour partner, and shares its energy
in the dipole's rest frame as z and 1 - z. That phase space gives colour coherence. The kernels of one end are

    q -> q g    CF [(1 + z^2) / (1 - z) - 2 m0^2 / (m^2 - m0^2)]      (the last term is the dead cone)
    g -> g g    CA / 2 (1 + z^3) / (1 - z)
    g -> q q~   TR / 2 beta [z^2 + (1 - z)^2 + 8 z (1 - z) mq^2 / m^2] (1 + d) (1 - d)^2,   d = m^2 / m_dipole^2

where the factor in d is that of the matrix element for H -> g g -> g q q~.
"""

import math

from tagbed.core.compile import inline, int64, step
from tagbed.core.kinematics import (
    add,
    boost_from_rest,
    boost_to_rest,
    dot,
    momentum_of,
    pt,
    scale,
    set_momentum,
    subtract,
)
from tagbed.core.random import Stream, uniform
from tagbed.core.tables import Array, Row
from tagbed.sim.couplings import light_mass
from tagbed.sim.geometry import around, azimuth
from tagbed.sim.pdf import conjugated, xf
from tagbed.sim.record import BRANCHING, FSR, GLUON, SPLITTING_C, add_parton, connect, give_row, insert, reweight
from tagbed.sim.shower.trials import CA, CF, NEVER, TR, accept, next_trial, refresh

# Softer partons get no row when they branch: they cannot give a jet its label.
_RECORDED_ABOVE = 3.0
# The overestimate of g -> QQ~ over that of a massless flavour. It leaves room for the variation.
_HEAVY_HEADROOM = 1.6
# CMS-BTV-16-002, section 8.4.
_SPLITTING_VARIATION = 0.25


@inline
def _recoiler(event: Row, index: int, side: int, spectator: int) -> int:
    """The colour partner, unless the colour leaves the top quark's decay that the parton belongs to.

    Then a gluon turns to its other partner, as in Pythia 8.312, and a quark to the spectator.
    """
    parton = event.partons[index]
    partner: int = parton.link[side]
    if partner < 0 or event.partons[partner].system == parton.system:
        return partner
    return parton.link[1 - side] if parton.pdg_id == GLUON else spectator


@inline
def _splitting_integral(model: Row) -> float:
    return float(0.5 * TR * (3.0 + 2.0 * _HEAVY_HEADROOM * model.gluon_splitting))


@step
def final_trial(event: Row, model: Row, rng: Stream, index: int, side: int, spectator: int, level: float) -> float:
    """The level of a dipole end's next trial."""
    parton, partner = event.partons[index], _recoiler(event, index, side, spectator)
    if partner < 0 or partner == index:
        return NEVER
    total = add(momentum_of(parton), momentum_of(event.partons[partner]))
    room = dot(total, total) / model.final_cutoff**2
    if room <= 4.0:
        return NEVER
    # Phase space ends at 1 - z = sqrt(t) / m_dipole.
    parton.reach[side] = 0.5 * math.log(room)
    gluon = parton.pdg_id == GLUON
    parton.rate[side] = parton.reach[side] * (CA if gluon else 2.0 * CF)
    trial = next_trial(model, rng, level, parton.rate[side] + gluon * _splitting_integral(model))
    return trial if trial > model.final_level else NEVER


@step
def final_branching(
    event: Row, model: Row, densities: Array, rng: Stream, index: int, side: int, spectator: int, level: float
) -> None:
    """Keep or veto a dipole end's trial, and make the branching."""
    parton, partner = event.partons[index], _recoiler(event, index, side, spectator)
    recoiler = event.partons[partner]
    gluon = parton.pdg_id == GLUON
    pick = uniform(rng) * (parton.rate[side] + gluon * _splitting_integral(model)) - parton.rate[side]
    if pick < 0.0:
        flavour, z = 0, 1.0 - math.exp(-parton.reach[side] * uniform(rng))
    else:
        pick /= 0.5 * TR
        flavour = 1 + int(pick) if pick < 3.0 else 4 + (pick - 3.0 > _HEAVY_HEADROOM * model.gluon_splitting)
        z = uniform(rng)

    p, r = momentum_of(parton), momentum_of(recoiler)
    total = add(p, r)
    s, t = dot(total, total), model.lambda2 * math.exp(math.exp(level))
    m2 = parton.mass**2 + t / (z * (1.0 - z))
    dipole_mass = math.sqrt(s)
    if dipole_mass <= recoiler.mass or m2 >= (dipole_mass - recoiler.mass) ** 2:
        return
    energy = (s + m2 - recoiler.mass**2) / (2.0 * dipole_mass)
    opening = m2 / (4.0 * z * (1.0 - z) * energy**2)  # sin^2 of half the angle between the daughters
    quark_mass = light_mass(flavour)
    if opening >= 1.0 or m2 <= 4.0 * quark_mass**2:
        return

    # The daughters are made massless, then mixed: emitted = shrink * massless + shift * mother.
    if flavour == 0:
        shrink, shift = 1.0 - parton.mass**2 / m2, 0.0
        kept = 1.0 - (1.0 - z) * shrink
        probability = 0.5 * (1.0 + kept * kept * (kept if gluon else 1.0)) - (1.0 - z) * (1.0 - shrink)
        if partner != parton.link[side] and not gluon:
            # For soft gluons, the eikonal pattern of a charge that starts at rest. The factor z is tuned to Pythia's
            # share of b jets lost to hard radiation.
            probability *= 1.0 - opening * z
    else:
        shrink = math.sqrt(1.0 - 4.0 * quark_mass**2 / m2)
        shift = 0.5 * (1.0 - shrink)
        probability = shrink * (1.0 - 2.0 * z * (1.0 - z) * shrink**2) * (1.0 + m2 / s) * (1.0 - m2 / s) ** 2
        probability /= _HEAVY_HEADROOM if flavour >= 4 else 1.0
    growth = 1.0 + (m2 - parton.mass**2) / (s - parton.mass**2)
    if recoiler.incoming:
        # The beam supplies the recoil. Wide angles are left to initial-state radiation, as in Corke and Sjostrand,
        # JHEP 03 (2011) 032.
        x, harder = recoiler.energy / model.beam_energy, pt(p) * math.sqrt(t)
        if x * growth >= model.max_x:
            return
        as_in_proton = conjugated(recoiler.pdg_id, model.beam_charge[int64(recoiler.pz < 0.0)])
        before = xf(densities, as_in_proton, x, t)
        if before > 0.0:
            probability *= min(xf(densities, as_in_proton, x * growth, t) / before, 1.0)
        probability *= harder / (harder + m2)
    if probability <= 0.0:
        return
    hard = parton.from_decay or (event.partons[parton.system].incoming and event.partons[parton.system].source >= 0)
    happened, probability = accept(event, model, rng, level, probability, FSR if hard else -1)
    if flavour >= 4:
        up, down = 1.0 + _SPLITTING_VARIATION, 1.0 - _SPLITTING_VARIATION
        reweight(event, SPLITTING_C + flavour - 4, happened, probability, up, down)
    if not happened:
        return

    axis = boost_to_rest(p, total, dipole_mass)
    momentum = math.sqrt(energy**2 - m2)
    across = math.sqrt(m2 * z * (1.0 - z) * (1.0 - opening)) * energy / momentum
    cos, sin = azimuth(rng)
    along = (energy**2 * (1.0 - z) - 0.5 * m2) / momentum
    emitted = around(
        axis,
        shrink * (1.0 - z) * energy + shift * energy,
        shrink * across * cos,
        shrink * across * sin,
        shrink * along + shift * momentum,
    )
    emitted = boost_from_rest(emitted, total, dipole_mass)
    if recoiler.incoming:
        mother = add(p, scale(r, growth - 1.0))
        set_momentum(recoiler, scale(r, growth))
        refresh(event, partner)
    else:
        mother = boost_from_rest(around(axis, energy, 0.0, 0.0, momentum), total, dipole_mass)
        set_momentum(recoiler, subtract(total, mother))
    if flavour >= 4 or pt(p) > _RECORDED_ABOVE:
        give_row(event, parton, BRANCHING)
    set_momentum(parton, subtract(mother, emitted))

    # Of a quark pair, the emitted one takes over the colour line to the recoiler.
    pdg_id = int64(GLUON) if flavour == 0 else flavour * (1 - 2 * side)
    new = add_parton(event, pdg_id, emitted, quark_mass, parton.row, parton.system)
    if flavour == 0:
        insert(event, new, index, side)
    else:
        connect(event, new, side, parton.link[side])
        parton.pdg_id, parton.mass, parton.link[side] = -pdg_id, quark_mass, -1
    refresh(event, index)
    refresh(event, new)
