"""Each jet's tracks as taggers see them, and the jet's own track variables.

The selection is that of CMS section 4.2; n_track, the width and C1 are those of ATLAS q/g section 5.
"""

import math

import numpy as np

from tagbed.core import elementary, kinematics
from tagbed.core.compile import inline, kernel, step
from tagbed.core.ranking import insert_falling
from tagbed.core.schema.tagging import JET_TRACKS
from tagbed.core.schema.tracking import HIT_COUNTS
from tagbed.core.species import ELECTRON, MUON
from tagbed.core.tables import Array, Row, Table
from tagbed.core.units import cm
from tagbed.reco import perigee
from tagbed.reco.space import Point, along, axis_of, direction_of, dot, minus, nearest_points, position_of

_JET_TRACK = JET_TRACKS.dtype

PT_MIN = 0.5  # GeV
_MAX_Z0_SIN_THETA = 3.0  # mm; within it a track in no vertex's fit counts as the primary vertex's, as in ATLAS's JVT

# CMS section 4.2.
_SELECTED_PT_MIN, _MAX_CHI2, _MAX_DECAY_LENGTH = 1.0, 5.0, 5.0 * cm
_MAX_IP2D, _MAX_IPZ, _MAX_AXIS_DISTANCE = 0.2 * cm, 17.0 * cm, 0.07 * cm


@inline
def passes_selection(row: Row, axis_distance: float, decay_length: float) -> bool:
    """For a row of "jet_tracks", given its distances to an axis."""
    along_beam = abs(row.ipz) * math.cosh(row.eta)
    return bool(
        (row.pt > _SELECTED_PT_MIN) & (row.chi2 < _MAX_CHI2) & (row.n_pixel_hits > 0)
        & (abs(row.ip2d) < _MAX_IP2D) & (along_beam < _MAX_IPZ)
        & (axis_distance < _MAX_AXIS_DISTANCE) & (decay_length < _MAX_DECAY_LENGTH)
    )  # fmt: skip


@step
def _describe(row: Row, track: Row, jet: Row, axis: Point, primary: Row) -> None:
    line, across, vertical = perigee.line_at_vertex(track, primary)
    start, direction = minus(line[:3], position_of(primary)), direction_of(line)
    sin_theta = 1.0 / math.sqrt(1.0 + line[5] * line[5])
    ip3d, ip3d_error = perigee.distance_in_space(line, across, vertical)
    row.ip2d = math.copysign(across, across * (axis[1] * line[3] - axis[0] * line[4]))
    row.ip3d = math.copysign(ip3d, dot(along(start, direction, -dot(start, direction)), axis))
    row.ipz = math.copysign(vertical * sin_theta, vertical * (jet.eta - track.eta))
    row.ip2d_significance, row.ip3d_significance = row.ip2d / math.sqrt(line[6]), row.ip3d / ip3d_error
    row.ipz_significance = row.ipz / (sin_theta * math.sqrt(line[8]))
    row.d0, row.z0_sin_theta = across, vertical * sin_theta

    on_track, on_axis = nearest_points(start, direction, axis)
    nearest = along(start, direction, on_track)
    gap = along(nearest, axis, -on_axis)
    row.axis_distance, row.decay_length = math.sqrt(dot(gap, gap)), math.sqrt(dot(nearest, nearest))
    f = np.float64
    row.delta_r = math.sqrt(kinematics.delta_r2(f(track.eta), f(track.phi), f(jet.eta), f(jet.phi)))
    row.pt, row.eta, row.phi, row.charge, row.chi2 = track.pt, track.eta, track.phi, track.charge, track.chi2
    row.pt_error, row.phi_error, row.theta_error = (
        perigee.pt_error(track),
        track.phi_error,
        track.cot_theta_error * sin_theta**2,
    )
    row.n_pixel_hits = track.n_pixel_hits
    row.selected = passes_selection(row, np.float64(row.axis_distance), np.float64(row.decay_length))


@step
def _summarise(jet: Row, rows: Array, counted: Array, eta_max: float) -> None:
    total = width = pairs = 0.0
    jet.n_track = jet.n_selected_tracks = 0
    for i in range(len(rows)):
        jet.n_selected_tracks += rows[i].selected
        if counted[rows[i].track]:
            jet.n_track += 1
            total, width = total + rows[i].pt, width + rows[i].pt * rows[i].delta_r
            for j in range(i):
                if counted[rows[j].track]:
                    f = np.float64
                    distance2 = kinematics.delta_r2(f(rows[i].eta), f(rows[i].phi), f(rows[j].eta), f(rows[j].phi))
                    pairs += rows[i].pt * rows[j].pt * elementary.exp(0.1 * elementary.log(distance2 + 1e-30))
    jet.vertex_fraction = total / jet.pt
    jet.track_width, jet.c1 = (width / total, pairs / total**2) if total > 0.0 else (-1.0, -1.0)
    jet.taggable = jet.n_selected_tracks > 0 and abs(jet.eta) < eta_max


def from_primary(tracks: Table, primaries: Array) -> Array:
    """The tracks in the primary vertex's fit, and those in no vertex's fit that pass near it."""
    along = np.abs(tracks["z0"] - np.repeat(primaries["z"], tracks.counts)) / np.hypot(1, tracks["cot_theta"])
    near = (along < _MAX_Z0_SIN_THETA) & (np.abs(tracks["d0"]) < _MAX_IP2D)
    near &= (tracks["n_pixel_hits"] > 0) & (tracks["n_strip_hits"] > 0)
    chosen: Array = (tracks["vertex"] == 0) | ((tracks["vertex"] < 0) & near)
    return chosen


@kernel
def _jet_tracks(
    jets: Array,
    jet_offsets: Array,
    jet_of: Array,
    tracks: Array,
    offsets: Array,
    species: Array,
    counted: Array,
    primaries: Array,
    eta_max: float,
) -> tuple[Array, Array]:
    rows, starts, n = np.empty(len(tracks), _JET_TRACK), np.zeros(len(offsets), np.int64), 0
    for event in range(len(primaries)):
        own, first = tracks[offsets[event] : offsets[event + 1]], offsets[event]
        found, order, keys = np.empty(len(own), _JET_TRACK), np.empty(len(own), np.int64), np.empty(len(own))
        for index in range(jet_offsets[event + 1] - jet_offsets[event]):
            jet, count = jets[jet_offsets[event] + index], 0
            axis = axis_of(jet)
            for i in range(len(own)):
                if jet_of[first + i] == index and own[i].pt > PT_MIN:
                    row = found[count]
                    _describe(row, own[i], jet, axis, primaries[event])
                    row.track, row.jet = i, index
                    row.lepton = species[first + i] if species[first + i] in (ELECTRON, MUON) else 0
                    keys[count] = row.ip2d_significance
                    insert_falling(order, count, count, keys)
                    count += 1
            for place in range(count):
                rows[n + place] = found[order[place]]
            _summarise(jet, rows[n : n + count], counted[first:], eta_max)
            n += count
        starts[event + 1] = n
    return rows[:n].copy(), starts


def jet_tracks(jets: Table, jet_of: Array, tracks: Table, species: Array, primaries: Array, eta_max: float) -> Table:
    """Each jet's tracks, given each track's jet and particle-flow species. The jets' track columns are filled in."""
    inputs = jets.rows, jets.offsets, jet_of, tracks.rows, tracks.offsets, species, from_primary(tracks, primaries)
    table = Table(*_jet_tracks(*inputs, primaries, eta_max))
    fitted = tracks.rows.take(tracks.rows_of(table["track"], table))
    for column in HIT_COUNTS:
        table.rows[column.name] = fitted[column.name]
    return table
