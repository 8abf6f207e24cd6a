"""A batch of events as the observables see it: directions, heavy-flavour ancestry and jets with their constituents."""

from functools import cached_property

import numpy as np

from tagbed.core.clustering import ANTI_KT, GHOST_SCALE, cluster
from tagbed.core.compile import kernel
from tagbed.core.schema.collision import DECAYED, FINAL
from tagbed.core.species import heavy_flavour
from tagbed.core.tables import Array, Table, offsets_of, ranges

RADIUS, JET_PT_MIN, HADRON_PT_MIN, ETA_MAX = 0.4, 20.0, 5.0, 2.5


@kernel
def _ancestry(pdg_id: Array, status: Array, parent: Array) -> tuple[Array, Array, Array, Array, Array]:
    n = len(pdg_id)
    weak, b, c = np.zeros(n, np.int8), np.full(n, -1), np.full(n, -1)
    cascade, from_w = np.zeros(n, np.bool_), np.zeros(n, np.bool_)
    for i in range(n):
        weak[i] = heavy_flavour(pdg_id[i]) if status[i] == DECAYED else 0
        if parent[i] >= 0 and weak[parent[i]] == heavy_flavour(pdg_id[i]):
            weak[parent[i]] = 0
    for i in range(n):
        above = parent[i]
        if above >= 0:
            b[i], c[i] = above if weak[above] == 5 else b[above], above if weak[above] == 4 else c[above]
            cascade[i] = cascade[above] or weak[above] == 4 or abs(pdg_id[above]) == 15
            from_w[i] = abs(pdg_id[above]) == 24 or (from_w[above] and pdg_id[above] == pdg_id[i])
    return weak, b, c, cascade, from_w


@kernel
def _cluster(momenta: Array, offsets: Array) -> tuple[Array, Array, Array]:
    jets, jet_of, starts = np.empty_like(momenta), np.empty(len(momenta), np.int64), np.zeros_like(offsets)
    for event in range(len(offsets) - 1):
        found, own = cluster(momenta[offsets[event] : offsets[event + 1]], RADIUS, ANTI_KT, JET_PT_MIN)
        starts[event + 1] = starts[event] + len(found)
        for i in range(found.size):
            jets[starts[event] + i // 4, i % 4] = found[i // 4, i % 4]
        for i in range(len(own)):
            jet_of[offsets[event] + i] = own[i] + starts[event] if own[i] >= 0 else -1
    return jets[: starts[-1]], jet_of, starts


class Vectors:
    """Rows of (E, px, py, pz), ordered by the event that each belongs to."""

    def __init__(self, p: Array, event: Array) -> None:
        self.p, self.event = p, event
        self.pt, self.phi = np.hypot(p[:, 1], p[:, 2]), np.arctan2(p[:, 2], p[:, 1])
        self.eta = np.arcsinh(p[:, 3] / np.maximum(self.pt, np.exp(-100.0)))
        self.central = np.abs(self.eta) < ETA_MAX

    @property
    def mass(self) -> Array:
        return np.asarray(np.sqrt(np.maximum(self.p[:, 0] ** 2 - self.pt**2 - self.p[:, 3] ** 2, 0.0)))


def delta_phi(first: Array, second: Array) -> Array:
    """The size of the difference."""
    return np.asarray(np.pi - np.abs(np.pi - np.abs(first - second)))


def delta_r(a: Vectors, i: Array, b: Vectors, j: Array) -> Array:
    return np.asarray(np.hypot(a.eta[i] - b.eta[j], delta_phi(a.phi[i], b.phi[j])))


def pairs(first: Array, second: Array) -> tuple[Array, Array]:
    """Every (i, j) with first[i] == second[j], for a sorted `second`."""
    starts = np.searchsorted(second, first)
    counts = np.searchsorted(second, first, side="right") - starts
    return np.repeat(np.arange(len(first)), counts), ranges(starts, counts)


def best_of(group: Array, candidates: Array, merit: Array, groups: int) -> Array:
    """For each group its candidate of the greatest merit, or -1."""
    best, order = np.full(groups, -1), np.argsort(merit)
    best[group[order]] = candidates[order]
    return best


class Particles(Vectors):
    """The "particles" table with pointers counted over the whole batch.

    `weak` is 5 or 4 for a weakly decaying b or c hadron, and `b` and `c` point to such an ancestor. `cascade` marks
    what descends from a c hadron or a tau.
    """

    def __init__(self, table: Table) -> None:
        super().__init__(np.stack([table[name] for name in ("energy", "px", "py", "pz")], axis=1), table.event_index)
        self.n_events, self.code, self.status = table.n_events, np.abs(table["pdg_id"]), table["status"]
        self.parent = np.where(table["parent"] >= 0, table.rows_of(table["parent"], table), -1)
        self.weak, self.b, self.c, self.cascade, from_w = _ancestry(table["pdg_id"], self.status, self.parent)
        self.final = self.status == FINAL
        self.charged = self.final & (table["charge"] != 0)
        self.visible = self.final & ~np.isin(self.code, (12, 14, 16))
        self.w_lepton = from_w & np.isin(self.code, (11, 13, 15)) & (self.final | (self.status == DECAYED))
        self._origin = np.stack([table["x"], table["y"], table["z"]], axis=1)

    def per_event(self, mask: Array, values: Array | None = None) -> Array:
        """The count, or the sum of values, of the masked particles in each event."""
        return np.bincount(self.event[mask], None if values is None else values[mask], self.n_events)

    @cached_property
    def flight(self) -> Array:
        """From where a particle is made to where it decays."""
        flight, child = np.zeros_like(self._origin), np.flatnonzero(self.parent >= 0)
        flight[self.parent[child]] = self._origin[child] - self._origin[self.parent[child]]
        return flight


class Jets(Vectors):
    """Anti-kt jets of the visible particles, with the weakly decaying hadrons as ghosts.

    `of` gives each particle's jet, or -1. `rank` counts from an event's leading jet. `good` jets are central and
    away from the leptons of W decays.
    """

    def __init__(self, particles: Particles) -> None:
        ghost = (particles.weak > 0) & (particles.pt > HADRON_PT_MIN)
        rows = np.flatnonzero(ghost | particles.visible)
        momenta = particles.p[rows] * np.where(ghost[rows], GHOST_SCALE, 1.0)[:, None]
        jets, jet_of, starts = _cluster(momenta, offsets_of(particles.per_event(ghost | particles.visible)))
        super().__init__(jets, np.repeat(np.arange(particles.n_events), np.diff(starts)))
        self.particles, self.rank = particles, np.arange(len(jets)) - starts[self.event]
        self.of = np.full(len(ghost), -1)
        self.of[rows] = jet_of
        self.hadrons = {flavour: self.count(particles.weak == flavour) for flavour in (4, 5)}
        self.flavour = np.where(self.hadrons[5] > 0, 5, np.where(self.hadrons[4] > 0, 4, 0))
        self.good = self.central & (self.matched(particles.w_lepton) < 0)

    def count(self, mask: Array, values: Array | None = None) -> Array:
        """The count, or the sum of values, of the masked constituents of each jet."""
        mask = mask & (self.of >= 0)
        return np.bincount(self.of[mask], None if values is None else values[mask], len(self.pt))

    def leading(self, mask: Array) -> Array:
        """Each jet's hardest masked constituent, or -1."""
        rows = np.flatnonzero(mask & (self.of >= 0))
        return best_of(self.of[rows], rows, self.particles.pt[rows], len(self.pt))

    def matched(self, mask: Array, nearest: bool = False) -> Array:
        """The hardest, or the nearest, masked particle within the radius of each jet's axis, or -1."""
        rows = np.flatnonzero(mask)
        jet, index = pairs(self.event, self.particles.event[rows])
        distance = delta_r(self, jet, self.particles, rows[index])
        near = distance < RADIUS
        merit = -distance[near] if nearest else self.particles.pt[rows[index[near]]]
        return best_of(jet[near], rows[index[near]], merit, len(self.pt))
