"""From sampled scatters to rows of partons.

Amplitudes have narrow resonances and massless light fermions. Here each leg gets its real mass, from a Breit-Wigner
for t, W and Z, and the momenta in the partons' frame are scaled together to keep the energy. That leaves the cross
section at its narrow-width value.
"""

import math

import numpy as np

from tagbed.core.compile import inline, kernel, step
from tagbed.core.kinematics import add, boost_from_rest, boost_to_rest, mass, momentum_of, set_momentum
from tagbed.core.random import Stream, stream, uniform
from tagbed.core.schema.collision import INCOMING, OUTGOING, PARTONS, RESONANCE
from tagbed.core.tables import Array, Row, Table
from tagbed.sim.couplings import TOP_MASS, W_WIDTH, Z_WIDTH, light_mass
from tagbed.sim.hard.phase_space import peaked_mass
from tagbed.sim.hard.reaction import Reaction
from tagbed.sim.hard.sampler import Scatters

# At next-to-next-to-leading order for m_t = 172.5 GeV (Gao, Li and Zhu, PRL 110 (2013) 042001); it grows as m_t^3.
_TOP_WIDTH = 1.33

# Breit-Wigners reach this many widths from the pole.
_WIDTHS = 15.0


def templates(reaction: Reaction) -> Array:
    """The rows of each channel, as [channel, row], with all but momenta and scale. Resonances have their pole mass."""
    masses = [mass for system in reaction.systems for mass in system[:2] if mass >= 0.0]
    rows = np.zeros((len(reaction.channels), 2 + len(masses)), PARTONS.dtype)
    rows["pdg_id"] = [channel.pdg_ids for channel in reaction.channels]
    rows["status"], rows["parent"], rows["mass"][:, 2:] = OUTGOING, -1, masses
    rows["status"][:, :2] = INCOMING
    for legs, channel in zip(rows, reaction.channels, strict=True):
        for line, (start, end) in enumerate(channel.flow, 1):
            legs["anticolour" if start < 2 else "colour"][start] = line
            legs["colour" if end < 2 else "anticolour"][end] = line
    if reaction.pair_parent:
        rows["parent"][:, 2:4] = 2
        rows = rows.take([0, 1, 2, *range(2, rows.shape[1])], axis=1)
        rows["status"][:, 2], rows["parent"][:, 2] = RESONANCE, -1
        rows["pdg_id"][:, 2] = 23 if reaction.pair_parent == 23 else 24 * rows["pdg_id"][:, 3:5].sum(axis=1)
    return rows


@step
def _real_mass(rng: Stream, pdg_id: int, pole: float) -> float:
    code = abs(pdg_id)
    if code != 6 and code != 23 and code != 24:
        return max(pole, light_mass(pdg_id))
    width = _TOP_WIDTH * (pole / TOP_MASS) ** 3 if code == 6 else Z_WIDTH if code == 23 else W_WIDTH
    return peaked_mass(uniform(rng), pole - _WIDTHS * width, pole + _WIDTHS * width, pole, width)[0]


@inline
def _momentum_squared(row: Row) -> float:
    return float(row.px * row.px + row.py * row.py + row.pz * row.pz)


@step
def _stretch(legs: Array, energy: float) -> float:
    """The factor on the momenta of legs at rest together that gives them this energy, by Newton's method."""
    factor = 1.0
    for _ in range(50):
        excess, slope = -energy, 0.0
        for k in range(len(legs)):
            squared = _momentum_squared(legs[k])
            own = math.sqrt(factor * factor * squared + legs[k].mass ** 2)
            excess += own
            slope += factor * squared / own
        if abs(excess) < 1e-14 * energy:
            break
        factor -= excess / slope
    return factor


@kernel
def _fill(template: Array, scatters: Scatters, keys: Array, out: Array) -> None:
    first_leg = 2 + template.shape[1] - scatters.momenta.shape[1]
    for i in range(len(keys)):
        rng, rows, given, p = stream(keys[i]), out[i], template[scatters.channel[i]], scatters.momenta[i]
        # The beams are alike, so half of the events are turned about the x axis; all are turned about the beams.
        swap, angle = uniform(rng) < 0.5, 2.0 * math.pi * uniform(rng)
        turn, cos, sin = 1.0 - 2.0 * swap, math.cos(angle), math.sin(angle)
        for k in range(len(rows)):
            source = 1 - k if swap and k < 2 else k
            leg = source if k < 2 else max(k + 2 - first_leg, 2)
            rows[k] = given[source]
            x, y = p[leg, 1], turn * p[leg, 2]
            set_momentum(rows[k], (p[leg, 0], cos * x - sin * y, sin * x + cos * y, turn * p[leg, 3]))
            rows[k].scale = math.sqrt(scatters.points[i].mu_f2)

        total, legs = add(momentum_of(rows[0]), momentum_of(rows[1])), rows[first_leg:]
        energy = 2.0 * math.sqrt(rows[0].energy * rows[1].energy)
        threshold = math.inf
        while threshold >= energy:
            threshold = 0.0
            for k in range(len(legs)):
                legs[k].mass = _real_mass(rng, given[first_leg + k].pdg_id, given[first_leg + k].mass)
                threshold += legs[k].mass
        for k in range(len(legs)):
            set_momentum(legs[k], boost_to_rest(momentum_of(legs[k]), total, energy))
        factor = _stretch(legs, energy)
        for k in range(len(legs)):
            row = legs[k]
            own = math.sqrt(factor * factor * _momentum_squared(row) + row.mass**2)
            set_momentum(row, boost_from_rest((own, factor * row.px, factor * row.py, factor * row.pz), total, energy))
        if first_leg == 3:
            set_momentum(rows[2], add(momentum_of(rows[3]), momentum_of(rows[4])))
            rows[2].mass = mass(momentum_of(rows[2]))


def partons_of(template: Array, scatters: Scatters, keys: Array) -> Table:
    """The partons of each scatter, before any decay."""
    out = np.zeros((len(keys), template.shape[1]), PARTONS.dtype)
    _fill(template, scatters, keys, out)
    return Table(out.ravel(), np.arange(len(keys) + 1) * template.shape[1])
