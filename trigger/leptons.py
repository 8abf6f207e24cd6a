"""The HLT's electrons and muons: tracks in a region around each L1 lepton, identified and isolated as offline."""

import numpy as np

from tagbed.core.schema.tracking import VERTICES
from tagbed.core.tables import Array, Batch, Table
from tagbed.core.units import mm
from tagbed.detector.card import Card
from tagbed.reco.kalman import RADIATION_NOISE
from tagbed.reco.leptons import find_leptons
from tagbed.reco.particle_flow import particle_flow
from tagbed.reco.tracking.combinatorial import CombinatorialFinder, Iteration
from tagbed.reco.tracking.finder import find_tracks
from tagbed.reco.tracking.following import Following
from tagbed.reco.tracking.hit_grid import hit_grid
from tagbed.reco.tracking.seeds import Search
from tagbed.trigger.objects import in_events
from tagbed.trigger.tracking import regions_around

# Toy values. Triplets find the lepton and the tracks that spoil its isolation; pairs find a stiff lepton that lacks a
# pixel hit; and the last iteration lets an electron radiate.
_REGION_SIZE = 0.35  # half its width in eta and phi
_ITERATIONS = (
    (Search(pt_min=1.0, d0_max=1.0 * mm, triplets=True), Following(strips=True, min_hits=6)),
    (Search(pt_min=4.0, d0_max=0.2 * mm, triplets=False), Following(strips=True, min_hits=6)),
    (Search(pt_min=3.0, d0_max=0.2 * mm, triplets=True), Following(strips=True, min_hits=4, radiation=RADIATION_NOISE)),
)
_SAME_COLLISION = 1.0 * mm
_MAX_PT = 200.0  # GeV; no mismeasured track counts for more


def _hardest_collision(tracks: Table) -> Array:
    """A vertex on the beam at each event's hardest track. The tracks near it get `vertex` 0, and the others 1."""
    order = tracks.sorted_within_events(-np.minimum(tracks["pt"], _MAX_PT), np.ones(len(tracks), bool))
    primaries, filled = np.zeros(tracks.n_events, VERTICES.dtype), tracks.counts > 0
    primaries["z"][filled] = tracks["z0"][tracks.rows_of(order.rows, order)[order.offsets[:-1][filled]]]
    tracks.rows["vertex"] = np.abs(tracks["z0"] - primaries["z"][tracks.event_index]) > _SAME_COLLISION
    return primaries


def online_leptons(l1_leptons: Table, signals: Batch, card: Card, work: Array) -> Batch:
    """The tables "electrons" and "muons", in the events that have an L1 lepton."""
    hits, seeded = signals["hits"], l1_leptons.counts > 0
    regions = regions_around(l1_leptons, _REGION_SIZE, card)
    iterations = [Iteration(regions, search, following) for search, following in _ITERATIONS]
    finder = CombinatorialFinder(iterations, hit_grid(hits, seeded, card, work, strips=True), work)
    tracks, cells = find_tracks(finder, hits, card).tracks, in_events(signals["cells"], seeded)
    primaries = _hardest_collision(tracks)
    work["cells"] += cells.counts
    return find_leptons(particle_flow(tracks, cells, signals["muon_stubs"], primaries, card), tracks, primaries)
