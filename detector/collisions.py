"""A collision as the detector meets it: its visible particles, and its place in the luminous region."""

import math

import numpy as np

from tagbed.core import kinematics
from tagbed.core.compile import kernel
from tagbed.core.random import normal, stream
from tagbed.core.schema.collision import FINAL
from tagbed.core.species import is_neutrino
from tagbed.core.tables import Array, Row, Table
from tagbed.detector.card import Card
from tagbed.detector.conditions import Conditions

_VISIBLE = np.dtype(
    [(name, "f4") for name in ("px", "py", "pz", "mass", "x", "y", "z")]
    + [("pdg_id", "i4"), ("particle", "i4"), ("charge", "i4")]
)
_COLLISION = np.dtype([("key", "u8"), ("x", "f8"), ("y", "f8"), ("z", "f8")])

PT_STOP = 0.1  # GeV; softer particles curl up or stop, far below any threshold


@kernel
def _visible(particles: Array, offsets: Array, sinh_eta_max: float) -> tuple[Array, Array]:
    rows, starts, n = np.empty(len(particles), _VISIBLE), np.zeros(len(offsets), np.int64), 0
    for event in range(len(offsets) - 1):
        for i in range(offsets[event], offsets[event + 1]):
            particle, row = particles[i], rows[n]
            p = kinematics.momentum_of(particle)
            pt = kinematics.pt(p)
            if (
                particle.status == FINAL
                and not is_neutrino(particle.pdg_id)
                and pt > max(PT_STOP, abs(p[3]) / sinh_eta_max)
            ):
                row.px, row.py, row.pz, row.mass = p[1], p[2], p[3], kinematics.mass(p)
                row.x, row.y, row.z = particle.x, particle.y, particle.z
                row.pdg_id, row.particle, row.charge = particle.pdg_id, i - offsets[event], particle.charge
                n += 1
        starts[event + 1] = n
    return rows[:n], starts


def visible(particles: Table, card: Card) -> Table:
    """The final particles that the detector can see."""
    return Table(*_visible(particles.rows, particles.offsets, math.sinh(card.calorimeter.eta_max)))


@kernel
def _place(keys: Array, beam: Row, conditions: Row) -> Array:
    rows = np.empty(len(keys), _COLLISION)
    for i in range(len(keys)):
        row, rng = rows[i], stream(keys[i])
        row.key = keys[i]
        row.x = beam.width * conditions.beam_width * normal(rng)
        row.y = beam.width * conditions.beam_width * normal(rng)
        row.z = beam.length * conditions.beam_length * normal(rng) + conditions.beam_z
    return rows


def place_collisions(keys: Array, card: Card, conditions: Conditions) -> Table:
    """For each key a collision's vertex, and the key itself, from which those of its particles follow."""
    return Table.per_event(_place(keys, card.beam.record(), conditions.record()))
