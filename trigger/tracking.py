"""Regional tracking for b tagging, in the steps of CMS section 7: from calorimeter jets to tracks and a vertex."""

from dataclasses import dataclass

import numpy as np

from tagbed.core.schema.trigger import TRIGGER_VERTEX
from tagbed.core.tables import Array, Table
from tagbed.core.units import mm, um
from tagbed.detector.card import Card
from tagbed.reco.overlap import nearest_jets
from tagbed.reco.primary_vertices import find_primary_vertices
from tagbed.reco.tracking.combinatorial import CombinatorialFinder, Iteration, SeededIteration
from tagbed.reco.tracking.finder import find_tracks
from tagbed.reco.tracking.following import Following
from tagbed.reco.tracking.hit_grid import HitGrid, hit_grid
from tagbed.reco.tracking.regions import BEAM_LENGTHS, REGION
from tagbed.reco.tracking.seeds import Search
from tagbed.trigger.calorimeter import JET_RADIUS, eta_from
from tagbed.trigger.fast_vertex import fast_vertex
from tagbed.trigger.objects import in_events, joined, leading

_JETS, _JET_PT_MIN, _JET_ETA_MAX = 8, 30.0, 2.4
_REGION_SIZE = JET_RADIUS  # half its width in eta and phi; the paper gives none

PIXEL_SEARCH, PIXEL_HALF_Z = Search(pt_min=0.9, d0_max=2.0 * mm, triplets=True), 15.0 * mm
_PIXELS_ONLY = Following(strips=False, min_hits=3)
_LEAST_R = 0.10  # below this `track_share`, the fast vertex is in doubt
_MAX_PIXEL_PT = 20.0  # GeV; no pixel track counts for more
_MERGE_DISTANCE = 70 * um

# The three iterations: their limits, their reach along the beam, and the fewest hits, tuned to few fakes.
_FIRST, _FIRST_HALF_Z = Search(pt_min=0.9, d0_max=1.0 * mm, triplets=True), 3.0 * mm
_FIRST_FOLLOWING = Following(strips=True, min_hits=5)
_LATER = (
    (Search(pt_min=0.5, d0_max=0.5 * mm, triplets=True), 1.0 * mm, Following(strips=True, min_hits=5)),
    (Search(pt_min=1.2, d0_max=0.25 * mm, triplets=False), 0.5 * mm, Following(strips=True, min_hits=6)),
)


@dataclass(frozen=True)
class Tracked:
    """The jets as seen from each event's primary vertex, the tracks, and the rows of "trigger_vertex"."""

    jets: Table
    tracks: Table
    primaries: Array
    steps: Array


def jets_to_tag(jets: Table) -> Table:
    """The leading central jets of each event, around which tracks are looked for."""
    return leading(jets.where((jets["pt"] > _JET_PT_MIN) & (np.abs(jets["eta"]) < _JET_ETA_MAX)), _JETS)


def seen_from(z: Array, jets: Table, card: Card) -> Table:
    """Calorimeter jets that point from each event's z."""
    rows = jets.rows.copy()
    rows["eta"] = eta_from(z[jets.event_index], jets["eta"], card)
    return Table(rows, jets.offsets)


def regions_around(things: Table, size: float, card: Card, z: Array | None = None, half_z: float = 0.0) -> Table:
    """A region for each place on the calorimeter's face: from near each event's z, or from anywhere on the beam."""
    rows = np.empty(len(things), REGION)
    rows["z"], rows["half_z"] = (0.0, BEAM_LENGTHS * card.beam.length) if z is None else (z[things.event_index], half_z)
    rows["phi"], rows["half_phi"] = things["phi"], size
    rows["cot_low"] = np.sinh(eta_from(rows["z"] + rows["half_z"], things["eta"], card) - size)
    rows["cot_high"] = np.sinh(eta_from(rows["z"] - rows["half_z"], things["eta"], card) + size)
    return Table(rows, things.offsets)


def jet_regions(jets: Table, z: Array, card: Card) -> Table:
    """The regions of pixel tracking: around each jet, from near its event's z."""
    return regions_around(jets, _REGION_SIZE, card, z, PIXEL_HALF_Z)


def pixel_tracks(regions: Table, grid: HitGrid, hits: Table, card: Card, work: Array) -> tuple[Table, Table]:
    """Tracks of at least three pixel hits, and the seed of each."""
    found = find_tracks(CombinatorialFinder([Iteration(regions, PIXEL_SEARCH, _PIXELS_ONLY)], grid, work), hits, card)
    found.tracks.rows["pt"] = np.minimum(found.tracks["pt"], _MAX_PIXEL_PT)
    return found.tracks, found.sources


def track_share(tracks: Table, jets: Table) -> Array:
    """R of eq. 8: the pT of the pixel tracks in the two leading jets, over that of the jets. NaN without a jet."""
    jets = leading(jets, 2)
    inside = tracks.where(nearest_jets(tracks, jets, JET_RADIUS) >= 0)
    charged, total = (np.bincount(table.event_index, table["pt"], table.n_events) for table in (inside, jets))
    return np.asarray(np.divide(charged, total, out=np.full(len(total), np.nan), where=total > 0))


def merged_z(vertices: Table) -> Array:
    """Each event's primary z, after vertices within 70 um of one another have become one at their weighted mean."""
    order = vertices.sorted_within_events(vertices["z"], np.ones(len(vertices), bool))
    rows, event = vertices.rows.take(vertices.rows_of(order.rows, order)), order.event_index
    starts_group = (np.diff(rows["z"], prepend=-np.inf) >= _MERGE_DISTANCE) | (order.local_index == 0)
    group, weight = np.cumsum(starts_group) - 1, rows["z_error"].astype(float) ** -2
    z = np.bincount(group, weight * rows["z"]) / np.bincount(group, weight)
    hardest_first = np.lexsort((-np.bincount(group, rows["sum_pt2"]), event[starts_group]))
    return np.asarray(z[hardest_first[group[vertices.offsets[:-1]]]])


def _pixel_vertex(tracks: Table, otherwise: Array, card: Card, work: Array) -> Array:
    vertices = find_primary_vertices(tracks, card.beam, min_hits=_PIXELS_ONLY.min_hits)
    work["vertexed"] += tracks.counts
    return np.where(vertices["n_tracks"][vertices.offsets[:-1]] > 0, merged_z(vertices), otherwise)


def _with_recovery(
    jets: Table, z: Array, grid: HitGrid, hits: Table, card: Card, work: Array
) -> tuple[Table, Table, Array]:
    """Pixel tracks, their seeds, and the events whose R was too small.

    In those the two leading jets' tracks give a new z. If that is near the regions' edge or beyond, they are moved.
    """
    found = pixel_tracks(jet_regions(jets, z, card), grid, hits, card, work)
    doubtful = track_share(found[0], seen_from(z, jets, card)) < _LEAST_R
    anywhere = regions_around(in_events(leading(jets, 2), doubtful), JET_RADIUS, card)
    new_z = _pixel_vertex(pixel_tracks(anywhere, grid, hits, card, work)[0], z, card, work)
    moved = np.abs(new_z - z) > PIXEL_HALF_Z - _FIRST_HALF_Z
    again = pixel_tracks(jet_regions(in_events(jets, moved), new_z, card), grid, hits, card, work)
    tracks, seeds = (joined([in_events(old, ~moved), new]) for old, new in zip(found, again, strict=True))
    return tracks, seeds, doubtful


def _full_tracks(jets: Table, z: Array, pixel: Table, seeds: Table, hits: Table, card: Card, work: Array) -> Table:
    """The three iterations. The first follows the seeds of the `pixel` tracks that come from near each event's z."""
    near = (np.abs(pixel["d0"]) < _FIRST.d0_max) & (np.abs(pixel["z0"] - z[pixel.event_index]) < _FIRST_HALF_Z)
    first = SeededIteration(seeds.where(near & (pixel["pt"] > _FIRST.pt_min)), _FIRST_FOLLOWING)
    later = [
        Iteration(regions_around(jets, _REGION_SIZE, card, z, half_z), search, following)
        for search, half_z, following in _LATER
    ]
    grid = hit_grid(hits, jets.counts > 0, card, work, strips=True)
    return find_tracks(CombinatorialFinder([first, *later], grid, work), hits, card).tracks


def track_jets(jets: Table, hits: Table, card: Card, work: Array) -> Tracked:
    """Tracks near these calorimeter jets, and the primary vertex. An event without a jet costs nothing."""
    grid = hit_grid(hits, jets.counts > 0, card, work, strips=False)
    fast_z = fast_vertex(jets, grid, card, work)
    pixel, seeds, recovered = _with_recovery(jets, fast_z, grid, hits, card, work)
    pixel_z = _pixel_vertex(pixel, fast_z, card, work)
    tracks = _full_tracks(jets, pixel_z, pixel, seeds, hits, card, work)
    vertices = find_primary_vertices(tracks, card.beam)
    work["vertexed"] += tracks.counts
    primaries = vertices.rows.take(vertices.offsets[:-1])
    primaries["z"] = np.where(primaries["n_tracks"] > 0, primaries["z"], pixel_z)

    steps = np.empty(jets.n_events, TRIGGER_VERTEX.dtype)
    steps["recovered"] = recovered
    for name, z in (("fast_z", fast_z), ("pixel_z", pixel_z), ("full_z", primaries["z"])):
        steps[name] = np.where(jets.counts > 0, z, np.nan)
    return Tracked(seen_from(primaries["z"], jets, card), tracks, primaries, steps)
