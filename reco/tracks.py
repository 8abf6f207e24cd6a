"""Track candidates to tracks: the fit, the quality cuts and the hit counts."""

from dataclasses import dataclass

import numpy as np

from tagbed.core.compile import kernel
from tagbed.core.schema.tracking import TRACKS
from tagbed.core.tables import Array, Table
from tagbed.detector.card import Card
from tagbed.detector.geometry import PIXEL, STRIP, surfaces_of
from tagbed.reco.kalman import RADIATION_NOISE, fit_tracks

# Chi-square per degree of freedom. A track above the first is tried as an electron and kept so if that brings it
# below; a track above the second is dropped.
_REFIT_CHI2, _MAX_CHI2 = 4.0, 10.0


@dataclass(frozen=True)
class Candidates:
    """What a track finder gives. Candidate i has `nodes[starts[i]:starts[i + 1]]`; `offsets` group them by event."""

    nodes: Array
    starts: Array
    offsets: Array


@kernel
def _count_hits(
    tracks: Array, kept: Array, nodes: Array, starts: Array, offsets: Array, hits: Array, hit_offsets: Array,
    sensors: Array, inner_pixels: Array,
) -> None:  # fmt: skip
    users = np.zeros(len(hits), np.int16)
    for event in range(len(offsets) - 1):
        for i in range(offsets[event], offsets[event + 1]):
            for j in range(starts[i], starts[i + 1] if kept[i] else 0):
                if nodes[j].hit >= 0:
                    users[hit_offsets[event] + nodes[j].hit] += 1
        for i in range(offsets[event], offsets[event + 1]):
            track, started = tracks[i], False
            for j in range(starts[i], starts[i + 1] if kept[i] else 0):
                node, hit = nodes[j], hit_offsets[event] + nodes[j].hit
                if node.hit < 0:
                    track.n_pixel_holes += started & (sensors[node.surface] == PIXEL)
                    track.n_strip_holes += started & (sensors[node.surface] == STRIP)
                elif sensors[node.surface] == STRIP:
                    track.n_strip_hits += 1
                    track.n_shared_strip_hits += users[hit] > 1
                else:
                    innermost = node.surface == inner_pixels[0]
                    track.n_pixel_hits += 1
                    track.n_innermost_hits += innermost
                    track.n_next_innermost_hits += node.surface == inner_pixels[1]
                    track.n_shared_hits += users[hit] > 1
                    track.n_split_hits += hits[hit].split
                    track.n_innermost_shared_hits += innermost & (users[hit] > 1)
                    track.n_innermost_split_hits += innermost & hits[hit].split
                started |= node.hit >= 0


def fit_candidates(candidates: Candidates, hits: Table, card: Card) -> tuple[Table, Array]:
    """The tracks, and which candidates they are."""
    nodes, starts, tracker, surfaces = candidates.nodes, candidates.starts, card.tracker, surfaces_of(card)
    rows = np.zeros(len(starts) - 1, TRACKS.dtype)
    by_length = np.argsort(np.diff(starts).astype(np.int8), kind="stable")
    fit_tracks(rows, nodes, starts, by_length, surfaces, tracker.field, 0.0)

    poor = by_length[rows["chi2"][by_length] > _REFIT_CHI2]
    as_pions = rows.take(poor)
    fit_tracks(rows, nodes, starts, poor, surfaces, tracker.field, RADIATION_NOISE)
    rows["radiated"][poor] = True
    no_better = ~(rows["chi2"][poor] < _REFIT_CHI2)
    rows.put(poor[no_better], as_pions.compress(no_better))

    kept = (rows["chi2"] < _MAX_CHI2) & (rows["pt"] > tracker.pt_min) & (np.abs(rows["eta"]) < tracker.eta_max)
    kept &= np.isfinite(
        rows["d0_error"] + rows["z0_error"] + rows["curvature_error"] + rows["phi_error"] + rows["cot_theta_error"]
    )
    sensors = surfaces["sensor"].copy()
    inner_pixels = np.append(np.flatnonzero(sensors[: len(card.barrels)] == PIXEL), -1)
    _count_hits(rows, kept, nodes, starts, candidates.offsets, hits.rows, hits.offsets, sensors, inner_pixels)
    return Table(rows, candidates.offsets).where(kept), kept
