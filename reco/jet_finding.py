"""Clustering candidates into jets, with tracks and other directions carried along as ghosts."""

import math
from dataclasses import dataclass

import numpy as np

from tagbed.core import kinematics
from tagbed.core.clustering import ANTI_KT, GHOST_SCALE, cluster, put_vector, vector_at
from tagbed.core.compile import inline, kernel
from tagbed.core.schema.objects import JETS
from tagbed.core.tables import Array, Row, Table

_JET = JETS.dtype

# Patches for the median pT density (Cacciari and Salam, PLB 659 (2008) 119), over |eta| < 2.4.
_PATCH_ROWS, _PATCH_COLUMNS, _RHO_ETA = 6, 8, 2.4


@dataclass(frozen=True)
class Clustering:
    """Jets, and the jet in its event (or -1) of each constituent, of each track and of each further ghost."""

    jets: Table
    of_constituent: Table
    of_track: Table
    of_ghost: Table

    def selected(self, keep: Array) -> "Clustering":
        """The jets picked by a mask, in falling pT."""
        order = self.jets.sorted_within_events(-self.jets["pt"], keep)
        rows = self.jets.rows_of(order.rows, order)
        place = np.full(len(self.jets) + 1, -1)
        place[rows] = order.local_index
        renumbered = (
            Table(place[np.where(old.rows < 0, -1, self.jets.rows_of(old.rows, old))], old.offsets)
            for old in (self.of_constituent, self.of_track, self.of_ghost)
        )
        return Clustering(Table(self.jets.rows.take(rows), order.offsets), *renumbered)


@inline
def _ghost(direction: Row) -> kinematics.Momentum:
    px, py, pz = direction.px * GHOST_SCALE, direction.py * GHOST_SCALE, direction.pz * GHOST_SCALE
    return math.sqrt(px * px + py * py + pz * pz), px, py, pz


@kernel
def _find(
    constituents: Array, offsets: Array, clustered: Array, flow: Array, flow_offsets: Array, track_offsets: Array,
    associated: Array, ghosts: Array, ghost_offsets: Array, radius: float, pt_min: float,
) -> tuple[Array, Array, Array, Array, Array]:  # fmt: skip
    rows, starts = np.zeros(len(constituents), _JET), np.zeros(len(offsets), np.int64)
    n_constituents, n_tracks = len(constituents), len(associated)
    jet_of = np.full(n_constituents + n_tracks + len(ghosts), -1)
    for event in range(len(offsets) - 1):
        most = offsets[event + 1] - offsets[event] + track_offsets[event + 1] - track_offsets[event]
        most += ghost_offsets[event + 1] - ghost_offsets[event]
        momenta, source, n = np.empty((most, 4)), np.empty(most, np.int64), 0
        for i in range(offsets[event], offsets[event + 1]):
            if clustered[i]:
                put_vector(momenta, n, kinematics.momentum_of(constituents[i]))
                source[n], n = i, n + 1
        for i in range(track_offsets[event], track_offsets[event + 1]):
            if associated[i]:
                put_vector(momenta, n, _ghost(flow[flow_offsets[event] + i - track_offsets[event]]))
                source[n], n = n_constituents + i, n + 1
        for i in range(ghost_offsets[event], ghost_offsets[event + 1]):
            put_vector(momenta, n, kinematics.scale(kinematics.momentum_of(ghosts[i]), GHOST_SCALE))
            source[n], n = n_constituents + n_tracks + i, n + 1
        jets, found = cluster(momenta[:n], radius, np.int64(ANTI_KT), pt_min)
        for jet in range(len(jets)):
            row = rows[starts[event] + jet]
            kinematics.set_four_vector(row, vector_at(jets, jet))
            row.raw_pt = row.pt
        for i in range(n):
            jet_of[source[i]] = found[i]
            if found[i] >= 0 and source[i] < n_constituents:
                rows[starts[event] + found[i]].n_constituents += 1
        starts[event + 1] = starts[event] + len(jets)
    end = n_constituents + n_tracks
    return rows[: starts[-1]].copy(), starts, jet_of[:n_constituents], jet_of[n_constituents:end], jet_of[end:]


def track_rows(flow: Table, tracks: Table) -> Array:
    """Each track's row among the batch's particle-flow candidates."""
    return flow.rows_of(tracks.local_index, tracks)


def find_jets(
    constituents: Table,
    clustered: Array,
    flow: Table,
    tracks: Table,
    associated: Array,
    ghosts: Table,
    radius: float,
    pt_min: float,
) -> Clustering:
    """Uncorrected anti-kt jets of the constituents that are `clustered`.

    The tracks that are `associated` join a jet: as themselves where they are constituents, and else as ghosts.
    """
    rows = track_rows(flow, tracks)
    as_themselves = clustered[rows] if constituents is flow else np.zeros(len(tracks), bool)
    jets, starts, of_constituent, of_track, of_ghost = _find(
        constituents.rows, constituents.offsets, clustered, flow.rows, flow.offsets, tracks.offsets,
        associated & ~as_themselves, ghosts.rows, ghosts.offsets, radius, pt_min,
    )  # fmt: skip
    of_track[as_themselves & associated] = of_constituent[rows[as_themselves & associated]]
    return Clustering(
        Table(jets, starts),
        Table(of_constituent, constituents.offsets),
        Table(of_track, tracks.offsets),
        Table(of_ghost, ghosts.offsets),
    )


@kernel
def _patch_sums(constituents: Array, offsets: Array, clustered: Array) -> Array:
    sums = np.zeros((len(offsets) - 1, _PATCH_ROWS * _PATCH_COLUMNS))
    for event in range(len(sums)):
        for i in range(offsets[event], offsets[event + 1]):
            row = (constituents[i].eta + _RHO_ETA) * (_PATCH_ROWS / (2.0 * _RHO_ETA))
            if clustered[i] and 0.0 <= row < _PATCH_ROWS:
                column = int((constituents[i].phi + math.pi) * (_PATCH_COLUMNS / (2.0 * math.pi))) % _PATCH_COLUMNS
                sums[event, int(row) * _PATCH_COLUMNS + column] += constituents[i].pt
    return sums


def median_density(constituents: Table, clustered: Array) -> Array:
    """Each event's rho: the median over patches of pT per unit area."""
    area = 2 * _RHO_ETA * 2 * math.pi / (_PATCH_ROWS * _PATCH_COLUMNS)
    return np.median(_patch_sums(constituents.rows, constituents.offsets, clustered), axis=1) / area  # type: ignore[no-any-return]
