"""The 27 inputs of the double-b tagger (CMS section 6.2).

Each track of a fat jet goes to the tau axis that it passes nearest, and is signed and selected about that axis. A
vertex goes to the axis nearest to its momentum.
"""

import math

import numpy as np

from tagbed.core import kinematics
from tagbed.core.compile import inline, kernel, step
from tagbed.core.ranking import insert_falling
from tagbed.core.tables import Array, Batch, Row
from tagbed.reco import space
from tagbed.reco.jet_tracks import passes_selection
from tagbed.reco.space import Point
from tagbed.taggers.inputs.columns import Columns, jet_of, offsets_by_jet, vertex_of_tracks, vertices_ahead
from tagbed.taggers.inputs.combined import (
    CHARM_THRESHOLD,
    about_axis,
    as_pion,
    first_above,
    momentum_at,
    without_k_shorts,
)

_CONE, _BOTTOM_THRESHOLD = 0.8, 5.2
_N_LEADING, _N_PER_AXIS, _N_ETA_REL = 4, 2, 3

_INPUTS = np.dtype(
    [
        ("ip3d_significance", "f4", (_N_LEADING,)),
        ("axis_ip3d_significance", "f4", (2 * _N_PER_AXIS,)),
        ("ip2d_significance_above_charm", "f4"),
        ("ip2d_significance_above_bottom", "f4", (2,)),
        ("axis_eta_rel", "f4", (2 * _N_ETA_REL,)),
        *((f"axis_sv_{name}", "f4", (2,)) for name in ("energy_ratio", "flight2d_significance", "delta_r", "mass")),
        ("n_sv", "f4"),
        ("z", "f4"),
    ]
)

# A track about its tau axis.
_AIMED = np.dtype([("ip2d_significance", "f8"), ("axis", "i8")])


@inline
def _unit(eta: float, phi: float) -> Point:
    energy, px, py, pz = kinematics.from_pt_eta_phi_mass(1.0, np.float64(eta), np.float64(phi), 0.0)
    return px / energy, py / energy, pz / energy


@inline
def _nearer_axis(vertex: Row, jet: Row) -> tuple[int, float]:
    f = np.float64
    first = kinematics.delta_r2(f(vertex.eta), f(vertex.phi), f(jet.axis1_eta), f(jet.axis1_phi))
    second = kinematics.delta_r2(f(vertex.eta), f(vertex.phi), f(jet.axis2_eta), f(jet.axis2_phi))
    return int(second < first), math.sqrt(min(first, second))


@step
def _aim(aimed: Row, track: Row, axes: tuple[Point, Point]) -> tuple[bool, float]:
    """Whether the track is selected about its axis, and its 3D significance with the sign that this axis gives."""
    d0, phi, direction = np.float64(track.d0), np.float64(track.phi), space.axis_of(track)
    start = (-d0 * math.sin(phi), d0 * math.cos(phi), np.float64(track.z0_sin_theta) * math.cosh(track.eta))
    least, length = np.inf, 0.0
    for k in range(2):
        on_track, on_axis = space.nearest_points(start, direction, axes[k])
        nearest = space.along(start, direction, on_track)
        gap = space.along(nearest, axes[k], -on_axis)
        if k == 0 or space.dot(gap, gap) < least:
            least, length, aimed.axis = space.dot(gap, gap), math.sqrt(space.dot(nearest, nearest)), k
    axis = axes[aimed.axis]
    aimed.ip2d_significance = math.copysign(track.ip2d_significance, start[0] * axis[0] + start[1] * axis[1])
    side = space.dot(space.along(start, direction, -space.dot(start, direction)), axis)
    selected = track.delta_r < _CONE and passes_selection(track, math.sqrt(least), length)
    return selected, math.copysign(np.float64(track.ip3d_significance), side)


@step
def _describe_tracks(row: Row, aimed: Array, significance: Array, momenta: Array, order: Array) -> None:
    for place in range(min(len(order), _N_LEADING)):
        row.ip3d_significance[place] = significance[order[place]]
    for axis in range(2):
        count = 0
        for i in order:
            if aimed[i].axis == axis and count < _N_PER_AXIS:
                row.axis_ip3d_significance[axis * _N_PER_AXIS + count] = significance[i]
                count += 1
    charm, bottom = first_above(CHARM_THRESHOLD, momenta, order), first_above(_BOTTOM_THRESHOLD, momenta, order)
    if charm < len(order):
        row.ip2d_significance_above_charm = aimed[order[charm]].ip2d_significance
    for k in range(min(2, len(order) - bottom)):
        row.ip2d_significance_above_bottom[k] = aimed[order[bottom + k]].ip2d_significance


@step
def _describe_vertices(row: Row, jet: Row, vertices: Array, track_energy: float) -> None:
    row.n_sv, best = len(vertices), -1
    for axis in range(2):
        total, first = (0.0, 0.0, 0.0, 0.0), -1
        for i in range(len(vertices)):
            own, delta_r = _nearer_axis(vertices[i], jet)
            if own == axis:
                total = kinematics.add(total, kinematics.four_vector_of(vertices[i]))
                if first < 0:
                    first, row.axis_sv_delta_r[axis] = i, delta_r
                    row.axis_sv_flight2d_significance[axis] = vertices[i].flight2d_significance
        if first >= 0:
            row.axis_sv_mass[axis] = kinematics.mass(total)
            row.axis_sv_energy_ratio[axis] = total[0] / max(track_energy, total[0])
        if min(best, first) >= 0:  # equation 7
            p, q = kinematics.four_vector_of(vertices[best]), kinematics.four_vector_of(vertices[first])
            delta_r = math.sqrt(space.delta_r2_to(p[1:], vertices[first]))
            row.z = delta_r * vertices[first].pt / kinematics.mass(kinematics.add(p, q))
        best = first


@step
def _keep_lowest(values: Array, value: float) -> None:
    """Insert into rising values, of which the last may be NaN."""
    for k in range(len(values)):
        if not values[k] < value:
            values[k], value = value, values[k]
            if math.isnan(value):
                return


@kernel
def _fill(
    rows: Array,
    jets: Array,
    tracks: Array,
    offsets: Array,
    vertices: Array,
    vertex_offsets: Array,
    all_vertices: Array,
    vertex_of: Array,
) -> None:
    most = len(tracks) + 1
    momenta, order, vetoed = np.empty((most, 4)), np.empty(most, np.int64), np.empty(most, np.bool_)
    aimed, significance = np.empty(most, _AIMED), np.empty(most)
    for j in range(len(jets)):
        row, jet, own, count, energy = rows[j], jets[j], tracks[offsets[j] : offsets[j + 1]], 0, 0.0
        axes = _unit(jet.axis1_eta, jet.axis1_phi), _unit(jet.axis2_eta, jet.axis2_phi)
        for i in range(len(own)):
            momenta[i, 0], momenta[i, 1], momenta[i, 2], momenta[i, 3] = as_pion(own[i])
            selected, significance[i] = _aim(aimed[i], own[i], axes)
            energy += momenta[i, 0]
            if selected:
                insert_falling(order, count, i, significance)
                count += 1
            if vertex_of[offsets[j] + i] >= 0:
                axis = _nearer_axis(all_vertices[vertex_of[offsets[j] + i]], jet)[0]
                eta_rel = about_axis(momentum_at(momenta, i), axes[axis])[2]
                _keep_lowest(row.axis_eta_rel[axis * _N_ETA_REL : (axis + 1) * _N_ETA_REL], eta_rel)
        left = without_k_shorts(order[:count], own, momenta, vetoed)
        _describe_tracks(row, aimed, significance, momenta, order[:left])
        _describe_vertices(row, jet, vertices[vertex_offsets[j] : vertex_offsets[j + 1]], energy)


def double_b_inputs(batch: Batch) -> Columns:
    columns, rows = Columns.missing(len(batch["jets"]), _INPUTS)
    offsets, (vertices, jet) = offsets_by_jet(jet_of(batch, "jet_tracks"), batch), vertices_ahead(batch, "ivf")
    of_tracks = batch["jet_vertices"].rows, vertex_of_tracks(batch, "ivf")
    _fill(rows, batch["jets"].rows, batch["jet_tracks"].rows, offsets, vertices, offsets_by_jet(jet, batch), *of_tracks)
    return columns
