"""The rest of the two protons: further parton interactions, beam remnants and diffraction.

Each proton leaves a u quark and a ud diquark, and two strings join these across the event, as in the dual parton
model; an antiproton leaves antiparticles. Further interactions are 2 -> 2 scatterings with the cross section

    d sigma / (dpT^2 dy3 dy4) = F(x1) F(x2) d sigma_gg / dt  [pT^2 / (pT^2 + pT0^2)]^2,   F = x g + 4/9 sum x q

(Sjostrand and van Zijl, Phys. Rev. D 36 (1987) 2019, with the single effective subprocess of Combridge and Maxwell).
They have final-state but no initial-state showers. Colour reconnection moves the gluons of most of them onto the
strings that are already there, each to where it adds the least length.
"""

import math

from tagbed.core.compile import inline, int64, kernel, step
from tagbed.core.kinematics import Momentum, add, dot, momentum_of, scale, subtract
from tagbed.core.phase_space import breakup_momentum
from tagbed.core.random import Stream, normal, uniform
from tagbed.core.tables import Array, Row
from tagbed.core.units import HBARC_SQUARED
from tagbed.sim.couplings import ALPHA_S_MZ, alpha_s, light_mass
from tagbed.sim.geometry import azimuth, on_shell, spatial_part
from tagbed.sim.hard_system import put_on_shell
from tagbed.sim.pdf import conjugated, locate, xf_at
from tagbed.sim.record import (
    DIFFRACTIVE,
    GLUON,
    REMNANT,
    SECONDARY,
    add_particle,
    add_parton,
    add_row,
    connect,
    give_row,
    insert,
)
from tagbed.sim.shower.evolution import shower

# The cross section is tabulated in cells of ln(pT^2 + pT0^2), y3 and y4.
PT_CELLS, RAPIDITY_CELLS = 96, 32
_MAX_PT = 500.0
MAX_INTERACTIONS = 96

_UP, _DIQUARK, _EXCITED_PROTON = 2, 2101, 9902210
_PROTON_MASS = 0.93827208816  # PDG 2022
_LIGHTEST_EXCITATION = 1.3  # GeV; a toy value, above a proton and two pions


@step
def _scattering(model: Row, a: float, b: float, c: float) -> tuple[float, float, float, float]:
    """pT, y3, y4 and the volume dpT^2 dy3 dy4 of a cell, at coordinates that count cells."""
    span = math.log(1.0 + (_MAX_PT / model.pt0) ** 2) / PT_CELLS
    screened = model.pt0**2 * math.exp(a * span)
    pt = math.sqrt(screened - model.pt0**2)
    width = 2.0 * math.log(2.0 * model.beam_energy / math.sqrt(screened)) / RAPIDITY_CELLS
    return pt, (b - 0.5 * RAPIDITY_CELLS) * width, (c - 0.5 * RAPIDITY_CELLS) * width, screened * span * width**2


@step
def _effective_density(densities: Array, x: float, q2: float, pick: float) -> tuple[float, int]:
    """F(x), and the parton at which its running sum passes `pick`."""
    cell = locate(x, q2)
    total, chosen = xf_at(densities, GLUON, cell), GLUON
    for flavour in range(-5, 6):
        if flavour != 0:
            if total < pick:
                chosen = flavour
            total += 4.0 / 9.0 * xf_at(densities, flavour, cell)
    return total, chosen


@kernel
def tabulate_scatterings(models: Array, densities: Array) -> None:
    """Fill the model's running sum of the cross section over the cells, in pb."""
    model, total = models[0], 0.0
    for cell in range(PT_CELLS * RAPIDITY_CELLS**2):
        a, b, c = cell // RAPIDITY_CELLS**2, cell // RAPIDITY_CELLS % RAPIDITY_CELLS, cell % RAPIDITY_CELLS
        pt, y3, y4, volume = _scattering(model, a + 0.5, b + 0.5, c + 0.5)
        x1 = 0.5 * pt * (math.exp(y3) + math.exp(y4)) / model.beam_energy
        x2 = 0.5 * pt * (math.exp(-y3) + math.exp(-y4)) / model.beam_energy
        if max(x1, x2) < 1.0:
            screened = pt * pt + model.pt0**2
            # The gg -> gg matrix element is 9/2 (1 - w)^3 / w^2 in w = pT^2 / s, and half of that counts.
            w = 0.25 / math.cosh(0.5 * (y3 - y4)) ** 2
            partonic = 2.25 * math.pi * (alpha_s(screened, ALPHA_S_MZ) / screened) ** 2 * (1.0 - w) ** 3
            flux = _effective_density(densities, x1, pt * pt, 0.0)[0]
            flux *= _effective_density(densities, x2, pt * pt, 0.0)[0]
            total += HBARC_SQUARED * flux * partonic * volume
        model.scatterings[cell] = total


@step
def _bisect(running_sum: Array, fraction: float) -> int:
    low, high = 0, len(running_sum) - 1
    target = fraction * running_sum[high]
    while low < high:
        middle = (low + high) >> 1
        if running_sum[middle] < target:
            low = middle + 1
        else:
            high = middle
    return low


@step
def _add_incoming(event: Row, pdg_id: int, beam: int, energy: float, system: int) -> int:
    index = add_parton(event, pdg_id, (energy, 0.0, 0.0, (1 - 2 * beam) * energy), 0.0, int64(-1), system)
    event.partons[index].incoming = True
    return index


@step
def _connect_scattering(event: Row, rng: Stream, system: int) -> None:
    """Colour flow of gluon exchange: in leading colour one line of each side crosses to the other."""
    for beam in range(2):
        if event.partons[system + beam].pdg_id == GLUON:
            connect(event, system + 2 + beam, int64(0), system + beam)
        connect(event, system + 2 + beam, int64(not 0 < event.partons[system + beam].pdg_id < GLUON), system + beam)
    # Each side is now a singlet of one dipole or two. Pick one of each, and swap their anticolour ends.
    first, second = system + 2 * (uniform(rng) < 0.5), system + 1 + 2 * (uniform(rng) < 0.5)
    if event.partons[first].link[0] < 0:
        first = event.partons[first].link[1]
    if event.partons[second].link[0] < 0:
        second = event.partons[second].link[1]
    after_first, after_second = event.partons[first].link[0], event.partons[second].link[0]
    connect(event, first, int64(0), after_second)
    connect(event, second, int64(0), after_first)


@step
def _reconnect(event: Row, system: int) -> None:
    """Take a scattering's gluons out of its own strings, and put the outgoing ones on earlier strings."""
    for index in range(system, event.n_partons):
        gluon = event.partons[index]
        if gluon.pdg_id != GLUON:
            continue
        connect(event, gluon.link[1], int64(0), gluon.link[0])
        if gluon.incoming:
            gluon.active = False
            continue
        g, best, least, least_mass = momentum_of(gluon), -1, 1.0, 0.0
        for i in range(index):
            parton = event.partons[i]
            if parton.link[0] >= 0 and parton.active and not parton.from_decay:
                partner = event.partons[parton.link[0]]
                if parton.link[0] < index and not partner.from_decay:
                    p, q = momentum_of(parton), momentum_of(partner)
                    length, dipole = dot(p, g) * dot(q, g), dot(p, q)
                    if length * least_mass < least * dipole:
                        best, least, least_mass = i, length, dipole
        insert(event, index, best, int64(0))


@step
def _scatter(event: Row, model: Row, densities: Array, rng: Stream, limit: float, first: bool) -> None:
    """Add one interaction, unless it is harder than `limit` or the protons have no energy left for it."""
    cell = _bisect(model.scatterings, uniform(rng))
    a, b, c = cell // RAPIDITY_CELLS**2, cell // RAPIDITY_CELLS % RAPIDITY_CELLS, cell % RAPIDITY_CELLS
    pt, y3, y4, _ = _scattering(model, a + uniform(rng), b + uniform(rng), c + uniform(rng))
    e3, e4 = math.exp(y3), math.exp(y4)
    energies = (0.5 * pt * (e3 + e4), 0.5 * pt * (1.0 / e3 + 1.0 / e4))
    most = model.max_x * model.beam_energy
    if pt > limit or max(event.beam_used[0] + energies[0], event.beam_used[1] + energies[1]) > most:
        return
    system, rows = event.n_partons, event.n_rows
    for beam in range(2):
        x = energies[beam] / model.beam_energy
        total = _effective_density(densities, x, pt * pt, 0.0)[0]
        pdg_id = _effective_density(densities, x, pt * pt, total * uniform(rng))[1]
        _add_incoming(event, conjugated(pdg_id, model.beam_charge[beam]), beam, energies[beam], system)
    cos, sin = azimuth(rng)
    for beam in range(2):
        # The parton of the +z proton goes on as the more forward one.
        e, sign = max(e3, e4) if beam == 0 else min(e3, e4), 1 - 2 * beam
        p = (0.5 * pt * (e + 1.0 / e), sign * pt * cos, sign * pt * sin, 0.5 * pt * (e - 1.0 / e))
        pdg_id = event.partons[system + beam].pdg_id
        add_parton(event, pdg_id, p, light_mass(pdg_id), int64(-1), system)
    if event.partons[system + 2].mass + event.partons[system + 3].mass > 0.0:
        total_p = add(momentum_of(event.partons[system]), momentum_of(event.partons[system + 1]))
        if not put_on_shell(event, system + 2, total_p):
            event.n_partons = system
            return
    for beam in range(2):
        give_row(event, event.partons[system + 2 + beam], SECONDARY)
    _connect_scattering(event, rng, system)
    shower(event, model, densities, rng, system, system, pt, 0.0)
    used = event.beam_used[0] + event.partons[system].energy, event.beam_used[1] + event.partons[system + 1].energy
    if max(used[0], used[1]) > most:
        event.n_partons, event.n_rows = system, rows
        return
    event.beam_used[0], event.beam_used[1] = used
    if first or uniform(rng) * (model.reconnection**2 + pt * pt) < model.reconnection**2:
        _reconnect(event, system)


@step
def _make_remnants(event: Row, model: Row, rng: Stream, valence: int) -> None:
    """Turn each incoming parton into the remnant that it leaves behind, and share out what is left of the beams."""
    for beam in range(2):
        total = 0.0
        for i in range(event.n_partons):
            parton = event.partons[i]
            if parton.incoming and parton.active and (parton.pz < 0.0) == beam:
                if abs(parton.pdg_id) == _DIQUARK:
                    parton.energy = uniform(rng) + uniform(rng)
                else:
                    parton.energy = uniform(rng) ** (2.0 if valence <= i < valence + 4 else model.sea_softness) + 1e-4
                total += parton.energy
        for i in range(event.n_partons):
            parton = event.partons[i]
            if parton.incoming and parton.active and (parton.pz < 0.0) == beam:
                parton.energy *= (model.beam_energy - event.beam_used[beam]) / total
                parton.pz = (1 - 2 * beam) * parton.energy
                parton.pdg_id, parton.row = GLUON if parton.pdg_id == GLUON else -parton.pdg_id, -1
                give_row(event, parton, REMNANT)


@step
def add_underlying_event(event: Row, model: Row, densities: Array, rng: Stream, hard_scale: float) -> None:
    """Complete a hard process with this scale, or for 0 make a non-diffractive collision."""
    valence = event.n_partons
    for beam in range(2):
        colour_end = _UP if model.beam_charge[beam] > 0 else -_DIQUARK
        anticolour_end = _DIQUARK if model.beam_charge[1 - beam] > 0 else -_UP
        first = _add_incoming(event, int64(-colour_end), beam, 1.0, valence)
        connect(event, first, int64(0), _add_incoming(event, int64(-anticolour_end), 1 - beam, 1.0, valence))
    soft = hard_scale == 0.0
    for number in range(_bisect(model.interactions[int64(soft)], uniform(rng))):
        _scatter(event, model, densities, rng, _MAX_PT if soft else hard_scale, number == 0)
    _make_remnants(event, model, rng, valence)


@inline
def _excite(event: Row, rng: Stream, p: Momentum, mass: float, towards: Momentum) -> None:
    """An excited proton as a string. The pomeron, which came from `towards`, has struck a quark or a gluon."""
    row = add_row(event, int64(_EXCITED_PROTON), int64(DIFFRACTIVE), int64(-1), p)
    axis = spatial_part(towards, p)
    struck = on_shell(scale(axis, 0.5 * mass / math.sqrt(-dot(axis, axis))), p, 0.0)
    rest, system = subtract(p, struck), event.n_partons
    gluon = uniform(rng) * mass > 5.0
    share = uniform(rng) ** 2 if gluon else 0.0
    add_parton(event, int64(_UP), scale(rest, share) if gluon else struck, 0.0, row, system)
    add_parton(event, int64(_DIQUARK), scale(rest, 1.0 - share), 0.0, row, system)
    connect(event, system, int64(0), system + 1)
    if gluon:
        insert(event, add_parton(event, int64(GLUON), struck, 0.0, row, system), system, int64(0))


@step
def add_diffraction(event: Row, model: Row, rng: Stream) -> None:
    """Excite one proton or both, with dM^2 / M^2 and a Gaussian momentum transfer."""
    energy, both, first = 2.0 * model.beam_energy, uniform(rng) < model.double_diffractive, uniform(rng) < 0.5
    span = model.diffractive_reach * energy / _LIGHTEST_EXCITATION
    while True:
        forward = _LIGHTEST_EXCITATION * span ** uniform(rng) if both or first else _PROTON_MASS
        backward = _LIGHTEST_EXCITATION * span ** uniform(rng) if both or not first else _PROTON_MASS
        if forward * backward < energy * _PROTON_MASS:  # beyond, no rapidity gap is left
            break
    px, py = model.diffractive_kick * normal(rng), model.diffractive_kick * normal(rng)
    k = breakup_momentum(energy, forward, backward)
    pz = math.sqrt(k * k - px * px - py * py)
    for beam in range(2):
        mass, sign = backward if beam else forward, 1.0 - 2.0 * beam
        p = (math.sqrt(k * k + mass * mass), sign * px, sign * py, sign * pz)
        if mass == _PROTON_MASS:
            add_particle(event, model, model.proton, int64(-1), p, mass)
        else:
            _excite(event, rng, p, mass, (1.0, 0.0, 0.0, -sign))
