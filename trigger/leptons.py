"""The HLT's electrons and muons: tracks in a region around each L1 lepton, identified and isolated as offline."""

import numpy as np

from tagbed.core.schema.tracking import VERTICES
from tagbed.core.tables import Array, Batch, Table
from tagbed.core.units import mm
from tagbed.detector.card import Card
from tagbed.reco.kalman import RADIATION_NOISE
from tagbed.reco.leptons import find_leptons
from tagbed.reco.particle_flow import particle_flow
from tagbed.trigger.following import Following
from tagbed.trigger.hit_grid import hit_grid
from tagbed.trigger.objects import in_events, joined
from tagbed.trigger.seeds import Search, find_seeds
from tagbed.trigger.tracking import regions_around, seeded_tracks

# Toy values. Triplets find the lepton and the tracks that spoil its isolation; pairs find a stiff lepton that lacks a
# pixel hit; and the last pass lets an electron radiate.
_SIZE = 0.35
_PASSES = (
    (Search(1.0, 1.0 * mm, True), Following(True, 6)),
    (Search(4.0, 0.2 * mm, False), Following(True, 6)),
    (Search(3.0, 0.2 * mm, True), Following(True, 4, RADIATION_NOISE)),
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
    grid, used = hit_grid(hits, seeded, card, work, strips=True), np.zeros(len(hits), bool)
    regions, found = regions_around(l1_leptons, _SIZE, card), []
    for search, how in _PASSES:
        seeds = find_seeds(regions, search, grid, used, card, work)
        found.append(seeded_tracks(seeds, how, grid, hits, used, card, work)[0])
    tracks, cells = joined(found), in_events(signals["cells"], seeded)
    primaries = _hardest_collision(tracks)
    work["cells"] += cells.counts
    return find_leptons(particle_flow(tracks, cells, signals["muon_stubs"], primaries, card), tracks, primaries)
