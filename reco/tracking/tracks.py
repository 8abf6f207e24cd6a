"""Track candidates to tracks: the fit, the quality cuts and the hit counts."""

import numpy as np

from tagbed.core.compile import inline, kernel
from tagbed.core.schema.tracking import TRACKS
from tagbed.core.tables import Array, Row, Table
from tagbed.detector.card import Card
from tagbed.detector.geometry import PIXEL, STRIP, surfaces_of
from tagbed.reco.kalman import RADIATION_NOISE, fit_tracks
from tagbed.reco.tracking.candidates import Candidates

# Chi-square per degree of freedom. A track above the first is tried as an electron and kept so if that brings it
# below; a track above the second is dropped.
_REFIT_CHI2, _MAX_CHI2 = 4.0, 10.0


@kernel
def _good(tracks: Array, tracker: Row) -> Array:
    kept = np.empty(len(tracks), np.bool_)
    for i, t in enumerate(tracks):
        has_errors = t.d0_error + t.z0_error + t.curvature_error + t.phi_error + t.cot_theta_error < np.inf
        kept[i] = has_errors & (t.chi2 < _MAX_CHI2) & (t.pt > tracker.pt_min) & (abs(t.eta) < tracker.eta_max)
    return kept


@inline
def _count_pixel(track: Row, node: Row, hits: Array, shared: bool, started: bool, inner_pixels: Array) -> None:
    if node.hit < 0:
        track.n_pixel_holes += started
        return
    innermost, split = node.surface == inner_pixels[0], hits[node.hit].split
    track.n_pixel_hits += 1
    track.n_innermost_hits += innermost
    track.n_next_innermost_hits += node.surface == inner_pixels[1]
    track.n_shared_hits += shared
    track.n_split_hits += split
    track.n_innermost_shared_hits += innermost & shared
    track.n_innermost_split_hits += innermost & split


@kernel
def _count_hits(
    tracks: Array, kept: Array, nodes: Array, starts: Array, offsets: Array, hits: Array, hit_offsets: Array,
    sensors: Array, inner_pixels: Array,
) -> None:  # fmt: skip
    for event in range(len(offsets) - 1):
        event_hits = hits[hit_offsets[event] : hit_offsets[event + 1]]
        users = np.zeros(len(event_hits) + 1, np.int16)  # the last place takes the nodes without a hit
        for i in range(offsets[event], offsets[event + 1]):
            for node in nodes[starts[i] : starts[i + 1] if kept[i] else 0]:
                users[node.hit] += 1
        for i in range(offsets[event], offsets[event + 1]):
            track, started, n_strips, n_shared_strips, n_strip_holes = tracks[i], False, 0, 0, 0
            for node in nodes[starts[i] : starts[i + 1] if kept[i] else 0]:
                sensor, has_hit, shared = sensors[np.uint16(node.surface)], node.hit >= 0, users[node.hit] > 1
                n_strips += has_hit & (sensor == STRIP)
                n_shared_strips += has_hit & (sensor == STRIP) & shared
                n_strip_holes += started & (not has_hit) & (sensor == STRIP)
                if sensor == PIXEL:
                    _count_pixel(track, node, event_hits, shared, started, inner_pixels)
                started |= has_hit
            track.n_strip_hits, track.n_strip_holes = n_strips, n_strip_holes
            track.n_shared_strip_hits = n_shared_strips


def fit_candidates(candidates: Candidates, hits: Table, card: Card) -> tuple[Table, Array]:
    """Fit the candidates. Returns the tracks that pass the quality cuts, and the mask of their candidates."""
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

    kept = _good(rows, tracker.record())
    sensors = surfaces["sensor"].copy()
    inner_pixels = np.append(np.flatnonzero(sensors[: len(card.barrels)] == PIXEL), -1)
    _count_hits(rows, kept, nodes, starts, candidates.offsets, hits.rows, hits.offsets, sensors, inner_pixels)
    return Table(rows, candidates.offsets).where(kept), kept
