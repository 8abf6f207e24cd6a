"""Electrons and muons among the particle-flow candidates, with their isolation and impact parameters."""

import math

import numpy as np

from tagbed.core import kinematics
from tagbed.core.compile import kernel, step
from tagbed.core.ranking import insert_falling
from tagbed.core.schema.objects import MUONS
from tagbed.core.species import ELECTRON, ELECTRON_MASS, MUON, MUON_MASS
from tagbed.core.tables import Array, Batch, Table
from tagbed.reco import perigee
from tagbed.reco.jet_tracks import from_primary
from tagbed.reco.particle_flow import LEPTON_PT_MIN

_LEPTON = MUONS.dtype

_CONE, _MAX_ISOLATION = 0.3, 0.15
# ATLAS b section 2: loose leptons, and their limits on |z0 sin(theta)| in mm and on the d0 significance.
_ISOLATED_PT_MIN, _MAX_Z0_SIN_THETA = 7.0, 0.5
_MAX_D0_SIGNIFICANCE = {ELECTRON: 5.0, MUON: 3.0}


@step
def _activity_around(candidates: Array, is_hard: Array, lepton: int) -> float:
    """The pT in the cone, with neutral pileup estimated as half the charged. `is_hard` is `from_primary`."""
    charged = neutral = 0.0
    eta, phi = np.float64(candidates[lepton].eta), np.float64(candidates[lepton].phi)
    for i in range(len(candidates)):
        other = candidates[i]
        if abs(other.eta - eta) < _CONE and i != lepton and other.energy > 0.0:  # noqa: SIM102
            if kinematics.delta_r2(eta, phi, np.float64(other.eta), np.float64(other.phi)) < _CONE**2:
                if i >= len(is_hard):
                    neutral += other.pt
                elif is_hard[i]:
                    charged += other.pt
                elif other.vertex > 0:
                    neutral -= 0.5 * other.pt
    return charged + max(neutral, 0.0)


@kernel
def _leptons(
    candidates: Array, offsets: Array, tracks: Array, track_offsets: Array, is_hard: Array, primaries: Array,
    species: int, mass: float, max_significance: float,
) -> tuple[Array, Array]:  # fmt: skip
    rows, starts = np.zeros(len(tracks), _LEPTON), np.zeros(len(offsets), np.int64)
    for event in range(len(primaries)):
        own, n_tracks = candidates[offsets[event] : offsets[event + 1]], track_offsets[event + 1] - track_offsets[event]
        order, pts, n = np.empty(n_tracks, np.int64), np.empty(n_tracks), 0
        for i in range(n_tracks):
            if own[i].species == species and own[i].pt > LEPTON_PT_MIN:
                pts[i] = own[i].pt
                insert_falling(order, n, i, pts)
                n += 1
        for place in range(n):
            row, i = rows[starts[event] + place], order[place]
            track = tracks[track_offsets[event] + i]
            line, across, vertical = perigee.line_at_vertex(track, primaries[event])
            row.pt, row.eta, row.phi, row.mass = own[i].pt, own[i].eta, own[i].phi, mass
            activity = _activity_around(own, is_hard[track_offsets[event] : track_offsets[event + 1]], i)
            row.track, row.charge, row.isolation = i, track.charge, activity / own[i].pt
            row.d0_significance, row.z0_sin_theta = (
                across / math.sqrt(line[6]),
                vertical / math.sqrt(1.0 + line[5] ** 2),
            )
            prompt = abs(row.d0_significance) < max_significance and abs(row.z0_sin_theta) < _MAX_Z0_SIN_THETA
            row.isolated = prompt and row.pt > _ISOLATED_PT_MIN and row.isolation < _MAX_ISOLATION
        starts[event + 1] = starts[event] + n
    return rows[: starts[-1]].copy(), starts


def find_leptons(candidates: Table, tracks: Table, primaries: Array) -> Batch:
    """The tables "electrons" and "muons"."""
    is_hard = from_primary(tracks, primaries)
    return {
        name: Table(
            *_leptons(
                candidates.rows, candidates.offsets, tracks.rows, tracks.offsets, is_hard, primaries,
                species, mass, _MAX_D0_SIGNIFICANCE[species],
            )
        )
        for name, species, mass in (("electrons", ELECTRON, ELECTRON_MASS), ("muons", MUON, MUON_MASS))
    }  # fmt: skip
