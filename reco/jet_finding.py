"""Clustering candidates into jets, with tracks and other directions carried along as ghosts."""

import math
from dataclasses import dataclass

import numpy as np

from tagbed.core import kinematics
from tagbed.core.clustering import ANTI_KT, GHOST_SCALE, cluster, put_vector, vector_at
from tagbed.core.compile import inline, int64, kernel
from tagbed.core.schema.objects import JETS
from tagbed.core.tables import Array, Row, Table

_JET = JETS.dtype

# Patches for the median pT density (Cacciari and Salam, PLB 659 (2008) 119), over |eta| < 2.4.
_PATCH_ROWS, _PATCH_COLUMNS, _RHO_ETA = 6, 8, 2.4


@dataclass(frozen=True)
class JetInputs:
    """What is clustered: rows of (E, px, py, pz), and the row in its event (or -1) of each track and further ghost."""

    momenta: Table
    is_ghost: Array
    of_track: Table
    of_ghost: Table


@dataclass(frozen=True)
class Clustering:
    """Jets, and for each input its jet in its event, or -1."""

    inputs: JetInputs
    jets: Table
    jet_of: Table

    @property
    def of_track(self) -> Table:
        """Each track's jet."""
        return Table(self.jet_of.looked_up(self.jet_of.rows, self.inputs.of_track, -1), self.inputs.of_track.offsets)

    @property
    def of_ghost(self) -> Array:
        """Each further ghost's jet."""
        return self.jet_of.looked_up(self.jet_of.rows, self.inputs.of_ghost, -1)

    def selected(self, keep: Array) -> "Clustering":
        """The jets picked by a mask, in falling pT."""
        order = self.jets.sorted_within_events(-self.jets["pt"], keep)
        rows = self.jets.rows_of(order.rows, order)
        place = np.full(len(self.jets), -1)
        place[rows] = order.local_index
        jet_of = Table(self.jets.looked_up(place, self.jet_of, -1), self.jet_of.offsets)
        return Clustering(self.inputs, Table(self.jets.rows.take(rows), order.offsets), jet_of)


@inline
def _ghost(direction: Row) -> kinematics.Momentum:
    px, py, pz = direction.px * GHOST_SCALE, direction.py * GHOST_SCALE, direction.pz * GHOST_SCALE
    return math.sqrt(px * px + py * py + pz * pz), px, py, pz


@kernel
def _gather(
    constituents: Array, offsets: Array, clustered: Array, flow: Array, flow_offsets: Array, track_offsets: Array,
    associated: Array, tracks_are_constituents: bool, ghosts: Array, ghost_offsets: Array,
) -> tuple[Array, Array, Array, Array, Array]:  # fmt: skip
    most = len(constituents) + len(associated) + len(ghosts)
    momenta, is_ghost, starts = np.empty((most, 4)), np.ones(most, np.bool_), np.zeros(len(offsets), np.int64)
    of_track, of_ghost, n = np.full(len(associated), -1), np.empty(len(ghosts), np.int64), 0
    for event in range(len(offsets) - 1):
        for i in range(offsets[event], offsets[event + 1]):
            if clustered[i]:
                put_vector(momenta, n, kinematics.momentum_of(constituents[i]))
                track = track_offsets[event] + i - offsets[event]
                if tracks_are_constituents and track < track_offsets[event + 1] and associated[track]:
                    of_track[track] = n - starts[event]
                is_ghost[n], n = False, n + 1
        for i in range(track_offsets[event], track_offsets[event + 1]):
            if associated[i] and of_track[i] < 0:
                put_vector(momenta, n, _ghost(flow[flow_offsets[event] + i - track_offsets[event]]))
                of_track[i], n = n - starts[event], n + 1
        for i in range(ghost_offsets[event], ghost_offsets[event + 1]):
            put_vector(momenta, n, kinematics.scale(kinematics.momentum_of(ghosts[i]), GHOST_SCALE))
            of_ghost[i], n = n - starts[event], n + 1
        starts[event + 1] = n
    return momenta[:n], starts, is_ghost[:n], of_track, of_ghost


def track_rows(flow: Table, tracks: Table) -> Array:
    """Each track's row among the batch's particle-flow candidates."""
    return flow.rows_of(tracks.local_index, tracks)


def jet_inputs(
    constituents: Table, clustered: Array, flow: Table, tracks: Table, associated: Array, ghosts: Table
) -> JetInputs:
    """The constituents that are `clustered`, and the tracks that are `associated`: as ghosts, unless they are those."""
    momenta, starts, is_ghost, of_track, of_ghost = _gather(
        constituents.rows, constituents.offsets, clustered, flow.rows, flow.offsets, tracks.offsets,
        associated, constituents is flow, ghosts.rows, ghosts.offsets,
    )  # fmt: skip
    return JetInputs(Table(momenta, starts), is_ghost, Table(of_track, tracks.offsets), Table(of_ghost, ghosts.offsets))


@kernel
def _find(momenta: Array, offsets: Array, is_ghost: Array, radius: float, pt_min: float) -> tuple[Array, Array, Array]:
    rows, starts, jet_of = (
        np.empty(len(momenta), _JET),
        np.zeros(len(offsets), np.int64),
        np.empty(len(momenta), np.int64),
    )
    blank = np.zeros(1, _JET)
    for event in range(len(offsets) - 1):
        jets, found = cluster(momenta[offsets[event] : offsets[event + 1]], radius, int64(ANTI_KT), pt_min)
        for jet in range(len(jets)):
            rows[starts[event] + jet] = blank[0]
            row = rows[starts[event] + jet]
            kinematics.set_four_vector(row, vector_at(jets, jet))
            row.raw_pt = row.pt
        for i in range(len(found)):
            jet_of[offsets[event] + i] = found[i]
            if found[i] >= 0 and not is_ghost[offsets[event] + i]:
                rows[starts[event] + found[i]].n_constituents += 1
        starts[event + 1] = starts[event] + len(jets)
    return rows[: starts[-1]], starts, jet_of


def find_jets(inputs: JetInputs, radius: float, pt_min: float) -> Clustering:
    """Uncorrected anti-kt jets."""
    rows, starts, jet_of = _find(inputs.momenta.rows, inputs.momenta.offsets, inputs.is_ghost, radius, pt_min)
    return Clustering(inputs, Table(rows.copy(), starts), Table(jet_of, inputs.momenta.offsets))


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
    rho: Array = np.median(_patch_sums(constituents.rows, constituents.offsets, clustered), axis=1) / area
    return rho
