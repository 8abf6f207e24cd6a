"""The offline reconstruction as far as particle flow: what every jet collection starts from."""

from dataclasses import dataclass

import numpy as np

from tagbed.core.tables import Array, Batch, Table
from tagbed.detector.card import Card
from tagbed.reco.jet_finding import track_rows
from tagbed.reco.leptons import find_leptons
from tagbed.reco.particle_flow import particle_flow
from tagbed.reco.primary_vertices import find_primary_vertices
from tagbed.reco.secondary.in_jets import Found
from tagbed.reco.secondary.ivf import FOR_B, FOR_CHARM, inclusive_vertices


@dataclass(frozen=True)
class Event:
    """A batch of events. `primaries` holds each one's primary vertex, and `flow_rows` each track's row in `flow`."""

    card: Card
    tracks: Table
    cells: Table
    vertices: Table
    primaries: Array
    flow: Table
    flow_rows: Array
    leptons: Batch
    inclusive_vertices: dict[str, Found]

    def isolated_tracks(self) -> Array:
        """Which tracks are isolated leptons. Overlap removal may change that."""
        isolated = np.zeros(len(self.tracks), bool)
        for leptons in self.leptons.values():
            isolated[self.tracks.rows_of(leptons["track"], leptons)[leptons["isolated"]]] = True
        return isolated


def reconstruct_event(tracks: Table, cells: Table, muon_stubs: Table, card: Card) -> Event:
    vertices = find_primary_vertices(tracks, card.beam)
    primaries = vertices.rows.take(vertices.offsets[:-1])
    flow = particle_flow(tracks, cells, muon_stubs, primaries, card)
    leptons = find_leptons(flow, tracks, primaries)
    cuts = {"ivf": FOR_B} | ({"ivf_charm": FOR_CHARM} if "ivf_charm" in card.jets.further_finders else {})
    inclusive = dict(zip(cuts, inclusive_vertices(tracks, primaries, *cuts.values()), strict=True))
    return Event(card, tracks, cells, vertices, primaries, flow, track_rows(flow, tracks), leptons, inclusive)
