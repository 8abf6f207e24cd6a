"""Another generator's event record, checked and brought to the conventions of the "particles" table."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from particle import pdgid

from tagbed.core.compile import kernel
from tagbed.core.schema.collision import DECAYED, FINAL, PARTICLES
from tagbed.core.tables import Array, Table
from tagbed.core.units import TeV

MAX_PARTICLES = 200_000
MAX_ENERGY = 1000 * TeV

_BEAM, _DOCUMENTATION = 4, 3  # HepMC status codes
_PROTON = 2212


class BadEventError(Exception):
    """What is wrong with the event at this position in a block."""

    def __init__(self, event: int, fault: str) -> None:
        super().__init__(fault)
        self.event = event


def require(holds: Array, event: Array, fault: str) -> None:
    """Raise for the event of the first row where `holds` is false."""
    if not holds.all():
        raise BadEventError(int(event[np.argmin(holds)]), fault)


@dataclass(frozen=True)
class Record:
    """Particles in the order and units of a file."""

    offsets: Array
    pdg_id: Array
    status: Array
    parent: Array  # counted from the start of the event, -1 for none
    momentum: Array  # px, py, pz, energy
    position: Array  # of production; zeros mean where its parent was produced


@kernel
def _parents_first(offsets: Array, parent: Array, has_position: Array) -> tuple[Array, Array, Array]:
    """The file's order, with each ancestor moved ahead of its descendants and any loop cut.

    For each new row: the old row, the parent's new place in the event, and the old row whose position it takes.
    """
    n = len(parent)
    old, new_parent, placed_by = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n, np.int64)
    unseen, on_path = -2, -1
    new, path = np.empty(n, np.int64), np.empty(n, np.int64)
    for row in range(n):
        new[row] = unseen
    done = 0
    for event in range(len(offsets) - 1):
        start = offsets[event]
        for row in range(start, offsets[event + 1]):
            depth, ancestor = 0, row
            while ancestor >= start and new[ancestor] == unseen:
                new[ancestor], path[depth] = on_path, ancestor
                depth, ancestor = depth + 1, start + parent[ancestor]
            above = new[ancestor] if ancestor >= start else -1
            for place in range(depth - 1, -1, -1):
                current = path[place]
                old[done], new[current] = current, done
                new_parent[done] = above - start if above >= 0 else -1
                placed_by[done] = current if has_position[current] or above < 0 else placed_by[above]
                above, done = done, done + 1
    return old, new_parent, placed_by


@cache
def _species(code: int) -> tuple[int, bool, bool]:
    """Charge (0 if fractional or unknown), whether it is a parton, and whether status 2 means a real decay."""
    charge, remainder = divmod(pdgid.three_charge(code) or 0, 3)
    is_parton = 1 <= abs(code) <= 6 or code == 21 or pdgid.is_diquark(code)
    can_decay = abs(code) in (13, 15) or (abs(code) > 100 and not is_parton)
    return (charge if remainder == 0 and abs(charge) < 128 else 0), is_parton, can_decay


def particles_of(record: Record, momentum_unit: Array, length_unit: Array) -> Table:
    """The "particles" table, given each event's units: parents before children, the collision at the origin."""
    counts = np.diff(record.offsets)
    require(counts <= MAX_PARTICLES, np.arange(len(counts)), f"has more than {MAX_PARTICLES} particles")
    event = np.repeat(np.arange(len(counts)), counts)
    old, parent, placed_by = _parents_first(
        record.offsets, record.parent, np.count_nonzero(record.position, axis=1) > 0
    )
    pdg_id, status = record.pdg_id[old], record.status[old]
    codes, code_index = np.unique(pdg_id, return_inverse=True)
    charge, is_parton, can_decay = np.array([_species(code) for code in codes.tolist()], int).reshape(-1, 3).T

    momentum = record.momentum.take(old, axis=0) * momentum_unit[event, None]
    is_possible = (np.abs(momentum) <= MAX_ENERGY).all(axis=1)
    require(is_possible, event, f"has a particle above {MAX_ENERGY / TeV:.0f} TeV: are its units right?")
    is_final = status == FINAL
    require(~is_final | (momentum[:, 3] >= 0.0), event, "has a final particle of negative energy")
    require(~is_final | (is_parton[code_index] == 0), event, "ends in quarks or gluons: it has not been hadronised")

    position = record.position.take(placed_by, axis=0)
    is_beam = (parent < 0) & ~is_final & ((status == _BEAM) | (pdg_id == _PROTON))
    position -= _collision_points(position, record.offsets, event, parent, is_beam).take(event, axis=0)
    position[is_beam] = 0.0
    position *= length_unit[event, None]

    rows = np.zeros(len(old), PARTICLES.dtype)
    rows["px"], rows["py"], rows["pz"], rows["energy"] = momentum.T
    rows["x"], rows["y"], rows["z"] = position.clip(-1e30, 1e30).T
    rows["pdg_id"], rows["parent"], rows["charge"] = pdg_id, parent, charge[code_index]
    is_mislabelled = (status == DECAYED) & (can_decay[code_index] == 0)
    rows["status"] = np.where(is_mislabelled | (np.abs(status) >= 2**15), _DOCUMENTATION, status)
    return Table(rows, record.offsets)


def _collision_points(position: Array, offsets: Array, event: Array, parent: Array, is_beam: Array) -> Array:
    """Where each event's first beam particle ends or, without beams, where its first particle is produced."""
    points = np.zeros((len(offsets) - 1, 3))
    has_particles = np.diff(offsets) > 0
    points[has_particles] = position[offsets[:-1][has_particles]]
    from_beam = np.flatnonzero((parent >= 0) & is_beam[offsets[event] + parent])
    with_beams, first = np.unique(event[from_beam], return_index=True)
    points[with_beams] = position[from_beam[first]]
    return points
