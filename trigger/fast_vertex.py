"""The fast primary vertex: pixel clusters projected along the leading jets onto the beam (CMS section 7).

A cluster near a jet in azimuth adds to each z the log-likelihood ratio of "from this jet" to "from pileup",

    ln(1 + strength * shape / (1 + (Delta R / width)^2)^2),

with Delta R between the cluster and the jet as seen from z. The paper names what its weights depend on, but gives no
formula. In this one a cluster near the beam makes a narrower peak, and a harder jet is stronger and narrower.
"""

import math

import numpy as np

from tagbed.core import elementary, kinematics
from tagbed.core.compile import inline, kernel, step
from tagbed.core.tables import Array, Row, Table
from tagbed.detector.card import Card
from tagbed.detector.geometry import PIXEL
from tagbed.reco.tracking.hit_grid import HitGrid, radius_and_z, spans
from tagbed.reco.tracking.regions import BEAM_LENGTHS
from tagbed.trigger.calorimeter import face_radius
from tagbed.trigger.objects import leading

_JETS = 4
_BARREL_PHI, _DISK_PHI = 0.21, 0.14
_BIN = 1.0  # mm

# Tuned to the share of vertices within 15 mm in multijets. Both vary as a power of the jet's pT over 100 GeV.
_STRENGTH, _STRENGTH_POWER, _WIDTH, _WIDTH_POWER = 3.0, 0.5, 0.1, -0.25
_REACH = 3.0  # widths over which a cluster adds to the score
_WIDER, _LENGTH_TOLERANCE = 0.6, 0.2  # the factor for each further pixel across, and the relative slack along


@inline
def _shape(hit: Row, surface: Row, cot_theta: float, depth: float) -> float:
    """How well a cluster's size suits a stiff track along the jet, from 0 to 1."""
    expected = 1.0 + depth / surface.pitch_v * (1.0 / abs(cot_theta) if surface.is_disk else abs(cot_theta))
    along = max(1.0 - abs(hit.size_v - expected) / (1.0 + _LENGTH_TOLERANCE * expected), 0.0)
    return float(along * (1.0 if hit.size_u == 1 else _WIDER if hit.size_u == 2 else _WIDER**2))


@inline
def _add_peak(score: Array, centre: float, bins: float, weight: float, across: float) -> None:
    for k in range(max(int(centre - _REACH * bins), 0), min(int(centre + _REACH * bins) + 1, len(score))):
        score[np.uint64(k)] += elementary.log(1.0 + weight / (across + ((k - centre) / bins) ** 2) ** 2)


@step
def _add_jet(score: Array, jet: Row, face: float, grid: HitGrid, starts: Array, depth: float) -> int:
    cot_theta, tried = math.sinh(jet.eta), 0
    strength, width = _STRENGTH * (jet.pt / 100.0) ** _STRENGTH_POWER, _WIDTH * (jet.pt / 100.0) ** _WIDTH_POWER
    for index in range(len(grid.surfaces)):
        surface = grid.surfaces[index]
        if surface.sensor != PIXEL:
            continue
        window = _DISK_PHI if surface.is_disk else _BARREL_PHI
        for first, last in spans(starts, index, np.float64(jet.phi), window):
            tried += last - first
            for entry in grid.entries[first:last]:
                radius, z = radius_and_z(entry, surface, grid.hits)
                slope = (face * cot_theta - z) / (face - radius)
                centre = (z - radius * slope) / _BIN + 0.5 * (len(score) - 1)
                turn = kinematics.delta_phi(np.float64(entry.phi), np.float64(jet.phi))
                if abs(turn) > window or not 0.0 <= centre < len(score):
                    continue
                weight = strength * _shape(grid.hits[entry.hit], surface, slope, depth)
                if weight > 0.0:
                    bins = width * radius * math.sqrt(1.0 + slope * slope) / _BIN
                    _add_peak(score, centre, bins, weight, 1.0 + (turn / width) ** 2)
    return tried


@kernel
def _peaks(
    jets: Array, offsets: Array, faces: Array, grid: HitGrid, half_bins: int, depth: float, work: Array
) -> Array:
    z, score = np.zeros(len(offsets) - 1), np.empty(2 * half_bins + 1)
    for event in range(len(z)):
        score.fill(0.0)
        score[half_bins] = 1e-9  # without any cluster, the centre wins
        for i in range(offsets[event], offsets[event + 1]):
            work[event].comparisons += _add_jet(score, jets[i], faces[i], grid, grid.starts[event], depth)
        z[event] = _BIN * (np.argmax(score) - half_bins)
    return z


def fast_vertex(jets: Table, grid: HitGrid, card: Card, work: Array) -> Array:
    """Each event's z, from its leading calorimeter jets."""
    jets, half_bins = leading(jets, _JETS), math.ceil(BEAM_LENGTHS * card.beam.length / _BIN)
    faces = face_radius(np.sinh(jets["eta"].astype(float)), card)
    return _peaks(jets.rows, jets.offsets, faces, grid, half_bins, card.tracker.sensor_thickness, work)
