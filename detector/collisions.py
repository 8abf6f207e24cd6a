"""The collisions of a bunch crossing: the hard one and pileup, placed along the luminous region."""

import math
from collections.abc import Callable
from threading import Lock

import numpy as np

from tagbed.core import kinematics
from tagbed.core.compile import kernel
from tagbed.core.random import normal, poisson, stream, subkey, uniform
from tagbed.core.schema.collision import FINAL
from tagbed.core.species import is_neutrino
from tagbed.core.tables import Array, Row, Table
from tagbed.detector.card import Card
from tagbed.detector.conditions import Conditions, Pileup

# A final particle as the detector needs it, kept small because the pileup pool is read at random.
_VISIBLE = np.dtype(
    [(name, "f4") for name in ("px", "py", "pz", "mass", "x", "y", "z")]
    + [("pdg_id", "i4"), ("particle", "i4"), ("charge", "i4")]
)

# A pileup collision is the pool's event `source`, turned about the beam and perhaps mirrored in z.
_COLLISION = np.dtype(
    [("key", "u8"), ("source", "i8")] + [(name, "f8") for name in ("x", "y", "z", "cos", "sin", "side")]
)

_PT_MIN = 0.1  # GeV; softer particles curl up or stop, far below any threshold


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
                and pt > max(_PT_MIN, abs(p[3]) / sinh_eta_max)
            ):
                row.px, row.py, row.pz, row.mass = p[1], p[2], p[3], kinematics.mass(p)
                row.x, row.y, row.z = particle.x, particle.y, particle.z
                row.pdg_id, row.particle, row.charge = particle.pdg_id, i - offsets[event], particle.charge
                n += 1
        starts[event + 1] = n
    return rows[:n].copy(), starts


def visible(particles: Table, card: Card) -> Table:
    """The final particles that the detector can see."""
    return Table(*_visible(particles.rows, particles.offsets, math.sinh(card.calorimeter.eta_max)))


class PileupPool:
    """Minimum-bias collisions, each generated when it is first drawn. Threads may share a pool."""

    def __init__(self, size: int, make: Callable[[Array], Table], card: Card) -> None:
        """`make` gives the particles of the collisions with the numbers that it is handed."""
        self._make, self._card, self._lock = make, card, Lock()
        self._rows, self._filled = np.empty(0, _VISIBLE), 0
        self._spans = np.full((size, 2), -1)

    def holding(self, numbers: Array) -> tuple[Array, Array]:
        """Visible particles, and where those of each collision start and stop, with at least these collisions."""
        with self._lock:
            missing = np.unique(numbers[self._spans[numbers, 0] < 0])
            if len(missing):
                new = visible(self._make(missing), self._card)
                end = self._filled + len(new)
                if end > len(self._rows):
                    self._rows = np.concatenate([self._rows[: self._filled], np.empty(end, _VISIBLE)])
                self._rows[self._filled : end] = new.rows
                self._spans[missing] = self._filled + np.stack([new.offsets[:-1], new.offsets[1:]], axis=1)
                self._filled = end
            return self._rows, self._spans


@kernel
def _place(
    keys: Array, means: Array, cumulative: Array, scale: float, n_pool: int, beam: Row, conditions: Row
) -> tuple[Array, Array, Array]:
    recorded, starts = np.empty(len(keys), np.float32), np.zeros(len(keys) + 1, np.int64)
    for event in range(len(keys)):
        rng = stream(keys[event])
        quantile, entry = uniform(rng), 0
        while entry < len(means) - 1 and cumulative[entry] < quantile:
            entry += 1
        recorded[event] = means[entry]
        starts[event + 1] = starts[event] + 1 + poisson(rng, scale * means[entry])
    rows = np.empty(starts[-1], _COLLISION)
    for event in range(len(keys)):
        for number in range(starts[event + 1] - starts[event]):
            row = rows[starts[event] + number]
            row.key = subkey(keys[event], number)
            rng = stream(row.key)
            row.x = beam.width * conditions.beam_width * normal(rng)
            row.y = beam.width * conditions.beam_width * normal(rng)
            row.z = beam.length * conditions.beam_length * normal(rng) + conditions.beam_z
            row.source, row.cos, row.sin, row.side = -1, 1.0, 0.0, 1.0
            if number > 0:
                angle = 2.0 * math.pi * uniform(rng)
                row.source, row.cos, row.sin = int(uniform(rng) * n_pool), math.cos(angle), math.sin(angle)
                row.side = 1.0 if uniform(rng) < 0.5 else -1.0
    return rows, starts, recorded


def place_collisions(keys: Array, card: Card, pileup: Pileup, conditions: Conditions) -> tuple[Table, Array]:
    """Each event's collisions, the hard one first, and its recorded mean pileup.

    Collision k is the same at any pileup, so more pileup only adds collisions.
    """
    means, shares = np.array(pileup.distribution).T.copy()
    cumulative = shares.cumsum() / shares.sum()
    rows, starts, recorded = _place(
        keys, means, cumulative, pileup.scale, pileup.pool, card.beam.record(), conditions.record()
    )
    return Table(rows, starts), recorded
