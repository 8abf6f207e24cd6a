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
from tagbed.trigger.calorimeter import face_radius
from tagbed.trigger.hit_grid import HitGrid, radius_and_z, spans
from tagbed.trigger.objects import leading

_JETS = 4
_BARREL_PHI, _DISK_PHI = 0.21, 0.14
_BIN = 1.0  # mm
BEAM_LENGTHS = 4.5  # how far along the beam a collision is looked for

TUNE = np.array([3.0, 0.5, 0.1, -0.25, 3.0, 0.6, 0.2, 1.0, 0.0])


@inline
def _shape(hit: Row, surface: Row, cot_theta: float, depth: float, tune: Array) -> float:
    """How well a cluster's size suits a stiff track along the jet, from 0 to 1."""
    expected = 1.0 + depth / surface.pitch_v * (1.0 / abs(cot_theta) if surface.is_disk else abs(cot_theta))
    along = max(1.0 - abs(hit.size_v - expected) / (tune[7] + tune[6] * expected), 0.0)
    return float(along * (1.0 if hit.size_u == 1 else tune[5] if hit.size_u == 2 else tune[5] ** 2))


@step
def _add_jet(score: Array, jet: Row, face: float, grid: HitGrid, starts: Array, depth: float, tune: Array) -> int:
    cot_theta, tried = math.sinh(jet.eta), 0
    strength, width = tune[0] * (jet.pt / 100.0) ** tune[1], tune[2] * (jet.pt / 100.0) ** tune[3]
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
                weight = strength * _shape(grid.hits[entry.hit], surface, slope, depth, tune)
                if weight > 0.0:
                    bins = width * radius * math.sqrt(1.0 + slope * slope) / _BIN
                    per_bin, across = 1.0 / bins, 1.0 + (turn / width) ** 2
                    for k in range(
                        max(int(centre - tune[4] * bins), 0), min(int(centre + tune[4] * bins) + 1, len(score))
                    ):
                        score[np.uint64(k)] += elementary.log(
                            1.0 + weight / (across + ((k - centre) * per_bin) ** 2) ** 2
                        )
    return tried


@kernel
def _peaks(
    jets: Array, offsets: Array, faces: Array, grid: HitGrid, half_bins: int, depth: float, work: Array, tune: Array
) -> Array:
    z, score = np.zeros(len(offsets) - 1), np.empty(2 * half_bins + 1)
    for event in range(len(z)):
        for k in range(len(score)):
            score[k] = (tune[8] - 1e-9) * ((k - half_bins) / 36.0) ** 2
        for i in range(offsets[event], offsets[event + 1]):
            work[event].comparisons += _add_jet(score, jets[i], faces[i], grid, grid.starts[event], depth, tune)
        z[event] = _BIN * (np.argmax(score) - half_bins)
    return z


def fast_vertex(jets: Table, grid: HitGrid, card: Card, work: Array) -> Array:
    """Each event's z, from its leading calorimeter jets."""
    jets, half_bins = leading(jets, _JETS), math.ceil(BEAM_LENGTHS * card.beam.length / _BIN)
    faces = face_radius(np.sinh(jets["eta"].astype(float)), card)
    return _peaks(jets.rows, jets.offsets, faces, grid, half_bins, card.tracker.sensor_thickness, work, TUNE)
