"""The inputs of CSV, CSVv2, DeepCSV, the soft-lepton taggers and the charm tagger (CMS sections 5.1 and 5.2).

Tracks are the selected ones within the cone that make no K0S with another, by falling 2D impact parameter
significance. "The" vertex is the one with the smallest error on its flight distance.
"""

import math

import numpy as np

from tagbed.core import kinematics
from tagbed.core.compile import inline, kernel, step
from tagbed.core.kinematics import Momentum
from tagbed.core.schema.objects import JETS
from tagbed.core.species import ELECTRON, K_SHORT_MASS, MUON, PION_MASS
from tagbed.core.tables import Array, Batch, Row
from tagbed.core.units import MeV
from tagbed.reco import space
from tagbed.reco.space import Point
from tagbed.taggers.inputs.columns import Columns, jet_of, numbered, offsets_by_jet, vertices_ahead

RECO_VERTEX, PSEUDO_VERTEX, NO_VERTEX = range(3)
N_TRACKS, N_LEPTONS = 6, 2
CHARM_THRESHOLD = 1.5  # GeV

_PAIR_WINDOW, _PSEUDO_WINDOW, _PSEUDO_SIGNIFICANCE = 30 * MeV, 50 * MeV, 2.0
_B_MESON_MASS = 5.2794
_LEPTON_PT_MIN, _ELECTRON_PIXEL_HITS = 2.0, 3

# The 19 bins in which CSV and CSVv2 weigh their categories. The paper gives their number only.
_PT_EDGES, _ETA_EDGES, _BINS_WITH_FORWARD = (40.0, 60.0, 90.0, 150.0, 400.0, 600.0), (1.2, 2.1), 5
N_KINEMATIC_BINS = 19

_OF_JET = (
    *("jet_pt", "jet_eta", "kinematic_bin", "category", "lepton_category", "n_tracks", "n_sv"),
    *("sum_et_ratio", "sum_delta_r", "ip2d_significance_above_charm", "ip3d_significance_above_charm"),
    *("sv_mass", "sv_n_tracks", "sv_energy_ratio", "sv_delta_r", "sv_mass_energy_fraction", "sv_boost"),
    *("sv_flight2d_significance", "sv_flight3d_significance"),
)
_OF_TRACK = (
    *("ip2d_significance", "ip3d_significance", "eta_rel", "pt_rel", "pt_rel_ratio", "p_parallel"),
    *("p_parallel_ratio", "delta_r", "axis_distance", "decay_length"),
)
_OF_LEPTON = ("ip2d_significance", "ip3d_significance", "eta_rel", "pt_rel", "delta_r", "pt_ratio", "p_ratio", "chi2")
_LEPTON_SLOTS = ("lepton1", "lepton2", "muon", "electron")
_INPUTS = np.dtype(
    [(name, "f4") for name in _OF_JET]
    + [(f"track_{name}", "f4", (N_TRACKS,)) for name in _OF_TRACK]
    + [(slot, "f4", (len(_OF_LEPTON),)) for slot in _LEPTON_SLOTS]
)
COMBINED_INPUTS = (
    *_OF_JET,
    *(column for name in _OF_TRACK for column in numbered(f"track_{name}", N_TRACKS)),
    *(f"{slot}_{name}" for slot in _LEPTON_SLOTS for name in _OF_LEPTON),
)


@inline
def as_pion(track: Row) -> Momentum:
    f = np.float64
    return kinematics.from_pt_eta_phi_mass(f(track.pt), f(track.eta), f(track.phi), PION_MASS)


@inline
def momentum_at(momenta: Array, i: int) -> Momentum:
    return momenta[i, 0], momenta[i, 1], momenta[i, 2], momenta[i, 3]


@inline
def about_axis(p: Momentum, axis: Point) -> tuple[float, float, float]:
    """The momentum along an axis and across it, and the pseudorapidity about it."""
    along = space.dot(p[1:], axis)
    across = math.sqrt(max(space.dot(p[1:], p[1:]) - along * along, 1e-12))
    return along, across, math.asinh(along / across)


@step
def first_above(threshold: float, momenta: Array, order: Array) -> int:
    """The place in `order` of the track that raises the summed mass above a threshold; its length if none does."""
    total = (0.0, 0.0, 0.0, 0.0)
    for place in range(len(order)):
        total = kinematics.add(total, momentum_at(momenta, order[place]))
        if kinematics.dot(total, total) > threshold * threshold:
            return place
    return len(order)


@step
def without_k_shorts(order: Array, tracks: Array, momenta: Array, vetoed: Array) -> int:
    """Drop from `order` both tracks of each neutral pair with the mass of a K0S. Returns how many are left."""
    for i in range(len(order)):
        vetoed[i] = False
        for j in range(i):
            if tracks[order[i]].charge != tracks[order[j]].charge:
                pair = kinematics.add(momentum_at(momenta, order[i]), momentum_at(momenta, order[j]))
                if abs(kinematics.mass(pair) - K_SHORT_MASS) < _PAIR_WINDOW:
                    vetoed[i] = vetoed[j] = True
    left = 0
    for i in range(len(order)):
        order[left] = order[i]
        left += not vetoed[i]
    return left


@step
def _describe_tracks(row: Row, tracks: Array, momenta: Array, order: Array, axis: Point) -> None:
    row.n_tracks = len(order)
    for k in range(min(len(order), N_TRACKS)):
        track = tracks[order[k]]
        along, across, eta_rel = about_axis(momentum_at(momenta, order[k]), axis)
        row.track_ip2d_significance[k] = track.ip2d_significance
        row.track_ip3d_significance[k] = track.ip3d_significance
        row.track_eta_rel[k], row.track_pt_rel[k], row.track_p_parallel[k] = eta_rel, across, along
        row.track_pt_rel_ratio[k] = across / math.hypot(along, across)
        row.track_p_parallel_ratio[k] = along / math.hypot(along, across)
        row.track_delta_r[k], row.track_axis_distance[k] = track.delta_r, track.axis_distance
        row.track_decay_length[k] = track.decay_length
    place = first_above(CHARM_THRESHOLD, momenta, order)
    if place < len(order):
        row.ip2d_significance_above_charm = tracks[order[place]].ip2d_significance
        row.ip3d_significance_above_charm = tracks[order[place]].ip3d_significance


@step
def _describe_sums(row: Row, jet: Row, tracks: Array, momenta: Array, order: Array, vertices: Array) -> None:
    """The summed tracks, and the vertex or the displaced tracks that stand in for one."""
    total, displaced, n_displaced = (0.0, 0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0), 0
    for i in order:
        total = kinematics.add(total, momentum_at(momenta, i))
        if tracks[i].ip2d_significance > _PSEUDO_SIGNIFICANCE:
            displaced, n_displaced = total, n_displaced + 1
    if len(order):
        transverse = total[0] * kinematics.pt(total) / math.sqrt(space.dot(total[1:], total[1:]))
        row.sum_et_ratio = transverse / math.hypot(jet.pt, jet.mass / math.cosh(jet.eta))
        row.sum_delta_r = math.sqrt(space.delta_r2_to(total[1:], jet))

    row.category, row.n_sv = NO_VERTEX, len(vertices)
    if len(vertices):
        vertex = vertices[0]
        row.category, p = RECO_VERTEX, kinematics.four_vector_of(vertex)
        row.sv_mass, row.sv_n_tracks, row.sv_delta_r = vertex.corrected_mass, vertex.n_tracks, vertex.delta_r
        row.sv_flight2d_significance = vertex.flight2d_significance
        row.sv_flight3d_significance = vertex.flight3d_significance
    elif n_displaced >= 2 and abs(kinematics.mass(displaced) - K_SHORT_MASS) > _PSEUDO_WINDOW:
        row.category, p = PSEUDO_VERTEX, displaced
        row.sv_mass, row.sv_n_tracks = kinematics.mass(p), n_displaced
        row.sv_delta_r = math.sqrt(space.delta_r2_to(p[1:], jet))
    else:
        return
    if len(order):
        row.sv_energy_ratio = p[0] / total[0]
        x = row.sv_mass / _B_MESON_MASS * row.sv_energy_ratio  # equation 3
        row.sv_mass_energy_fraction = x / (x + 0.04)
    y2 = _B_MESON_MASS * (kinematics.pt(p) / row.sv_mass) ** 2 / jet.pt
    row.sv_boost = y2 / (y2 + 10.0)


@step
def _describe_lepton(values: Array, track: Row, jet: Row, axis: Point) -> None:
    """In the order of `_OF_LEPTON`."""
    along, across, eta_rel = about_axis(as_pion(track), axis)
    values[0], values[1], values[2] = track.ip2d_significance, track.ip3d_significance, eta_rel
    values[3], values[4], values[5] = across, track.delta_r, track.pt / jet.pt
    values[6], values[7] = along / (jet.pt * math.cosh(jet.eta)), track.chi2


@step
def _describe_leptons(row: Row, jet: Row, tracks: Array, axis: Point) -> None:
    """The hardest muon, the hardest electron, and the two most displaced leptons of either kind."""
    count, muon_pt, electron_pt = 0, 0.0, 0.0
    for track in tracks:
        is_electron = track.lepton == ELECTRON and track.n_pixel_hits >= _ELECTRON_PIXEL_HITS
        if track.pt > _LEPTON_PT_MIN and (is_electron or track.lepton == MUON):
            if count < N_LEPTONS:
                _describe_lepton(row.lepton2 if count else row.lepton1, track, jet, axis)
            count += 1
            if is_electron and track.pt > electron_pt:
                electron_pt = track.pt
                _describe_lepton(row.electron, track, jet, axis)
            elif not is_electron and track.pt > muon_pt:
                muon_pt = track.pt
                _describe_lepton(row.muon, track, jet, axis)
    row.lepton_category = 1 if muon_pt > 0.0 else 2 if count else 0


@inline
def _kinematic_bin(jet: Row) -> int:
    pt_bin = 0
    for edge in _PT_EDGES:
        pt_bin += jet.pt > edge
    endcap, forward = abs(jet.eta) > _ETA_EDGES[0], abs(jet.eta) > _ETA_EDGES[1] and pt_bin < _BINS_WITH_FORWARD
    return int(2 * pt_bin + min(pt_bin, _BINS_WITH_FORWARD) + endcap + forward)


@kernel
def _fill(
    rows: Array, jets: Array, tracks: Array, offsets: Array, vertices: Array, vertex_offsets: Array, cone: float
) -> None:
    most = len(tracks) + 1
    momenta, order, vetoed = np.empty((most, 4)), np.empty(most, np.int64), np.empty(most, np.bool_)
    for j in range(len(jets)):
        row, jet, own, count = rows[j], jets[j], tracks[offsets[j] : offsets[j + 1]], 0
        for i in range(len(own)):
            if own[i].selected and own[i].delta_r < cone:
                momenta[i, 0], momenta[i, 1], momenta[i, 2], momenta[i, 3] = as_pion(own[i])
                order[count] = i
                count += 1
        used, axis = order[: without_k_shorts(order[:count], own, momenta, vetoed)], space.axis_of(jet)
        row.jet_pt, row.jet_eta, row.kinematic_bin = jet.pt, jet.eta, _kinematic_bin(jet)
        _describe_tracks(row, own, momenta, used, axis)
        _describe_sums(row, jet, own, momenta, used, vertices[vertex_offsets[j] : vertex_offsets[j + 1]])
        _describe_leptons(row, jet, own, axis)


def combined_inputs(batch: Batch, finder: str, cone: float) -> Columns:
    """With the vertices of one finder, and the tracks within `cone` of the axis."""
    columns, rows = Columns.missing(len(batch["jets"]), _INPUTS)
    offsets, (vertices, jet) = offsets_by_jet(jet_of(batch, "jet_tracks"), batch), vertices_ahead(batch, finder)
    jets = batch["jets"].as_dtype(JETS.dtype)  # one row type, so that all collections share the kernel
    _fill(rows, jets.rows, batch["jet_tracks"].rows, offsets, vertices, offsets_by_jet(jet, batch), cone)
    return Columns(COMBINED_INPUTS, columns.values)
