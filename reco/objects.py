"""The offline reconstruction from tracks and cells to jets, leptons and missing momentum."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tagbed.core.schema.tagging import SECONDARY_VERTICES
from tagbed.core.tables import Array, Batch, Table
from tagbed.detector.card import Card
from tagbed.reco.jet_energy import shipped_correction
from tagbed.reco.jet_finding import Clustering, find_jets, median_density, track_rows
from tagbed.reco.jet_tracks import jet_tracks
from tagbed.reco.jet_vertex_tagger import jet_vertex_tagger
from tagbed.reco.leptons import find_leptons
from tagbed.reco.missing_momentum import from_hard_collision, missing_momentum
from tagbed.reco.overlap import remove_overlaps
from tagbed.reco.particle_flow import cell_candidates, particle_flow
from tagbed.reco.primary_vertices import find_primary_vertices
from tagbed.reco.secondary.in_jets import Found, jet_vertices
from tagbed.reco.secondary.ivf import FOR_B, FOR_CHARM, inclusive_vertices
from tagbed.reco.settings import RecoSettings

_RAW_PT_SHARE = 0.4  # no correction lifts a jet from below this share of the threshold


@dataclass(frozen=True)
class Event:
    """A batch of events as far as particle flow: what every jet collection starts from."""

    card: Card
    signals: Batch
    tracks: Table
    vertices: Table
    flow: Table
    leptons: Batch
    inclusive_vertices: dict[str, Found]

    @property
    def primaries(self) -> Array:
        return self.vertices.rows.take(self.vertices.offsets[:-1])

    def isolated_tracks(self) -> Array:
        """Which tracks are isolated leptons."""
        isolated = np.zeros(len(self.tracks), bool)
        for leptons in self.leptons.values():
            isolated[self.tracks.rows_of(leptons["track"], leptons)[leptons["isolated"]]] = True
        return isolated

    def flow_for_jets(self) -> Array:
        """Which candidates are clustered: all that carry momentum, but charged pileup and isolated leptons."""
        clustered: Array = (self.flow["vertex"] <= 0) & (self.flow["energy"] > 0)
        clustered[track_rows(self.flow, self.tracks)[self.isolated_tracks()]] = False
        return clustered

    def tagging_inputs(self, found: Clustering, radius: float) -> tuple[Table, Table]:
        """The tracks and vertices of these jets, whose own track and vertex columns are filled in."""
        jets, tracks, primaries = found.jets, self.tracks, self.primaries
        species = self.flow["species"][track_rows(self.flow, tracks)]
        in_jets = jet_tracks(jets, found.of_track.rows, tracks, species, primaries, self.card.tracker.eta_max)
        return in_jets, jet_vertices(jets, radius, in_jets, tracks, primaries, self.card, self.inclusive_vertices)


def start_event(signals: Batch, tracks: Table, card: Card) -> Event:
    vertices = find_primary_vertices(tracks, card.beam)
    primaries = vertices.rows.take(vertices.offsets[:-1])
    flow = particle_flow(signals | {"tracks": tracks, "vertices": vertices}, card)
    cuts = {"ivf": FOR_B} | ({"ivf_charm": FOR_CHARM} if card.base == "cms2016" else {})
    inclusive = dict(zip(cuts, inclusive_vertices(tracks, primaries, *cuts.values()), strict=True))
    return Event(card, signals, tracks, vertices, flow, find_leptons(flow, tracks, primaries), inclusive)


def corrected_jets(
    event: Event, ghosts: Table, settings: RecoSettings, energy_factors: Callable[[Table], Array]
) -> tuple[Clustering, Array]:
    """The jets above threshold, and each event's rho. `energy_factors` is the detector's unknown miscalibration."""
    from_cells = settings.jet_constituents == "calorimeter"
    constituents = (
        cell_candidates(event.signals | {"vertices": event.vertices}, event.card) if from_cells else event.flow
    )
    clustered = np.ones(len(constituents), bool) if from_cells else event.flow_for_jets()
    associated = (event.tracks["vertex"] <= 0) & (from_cells | ~event.isolated_tracks())
    radius, raw_pt_min = settings.jet_radius, _RAW_PT_SHARE * settings.jet_pt_min
    found = find_jets(constituents, clustered, event.flow, event.tracks, associated, ghosts, radius, raw_pt_min)

    jets, rho = found.jets, median_density(constituents, clustered)
    correction = shipped_correction(event.card.base, settings.jet_constituents)
    pt = correction.corrected_pt(jets["raw_pt"], jets["eta"], rho[jets.event_index], radius) * energy_factors(jets)
    jets.rows["mass"], jets.rows["pt"] = jets["mass"] * pt / jets["raw_pt"], pt
    kept = jets["pt"] > settings.jet_pt_min
    if from_cells:
        counted = (found.of_track.rows >= 0) & (event.tracks["vertex"] == 0)
        n_tracks = np.bincount(jets.rows_of(found.of_track.rows, event.tracks)[counted], minlength=len(jets))
        kept = remove_overlaps(jets, n_tracks, kept, event.leptons["electrons"], event.leptons["muons"])
    return found.selected(kept), rho


def analysis_objects(event: Event, found: Clustering, radius: float) -> Batch:
    """The tables of the jets, their tracks, the leptons and the missing momentum."""
    jets, tracks, (in_jets, vertices) = found.jets, event.tracks, event.tagging_inputs(found, radius)
    jets.rows["jvt"] = jet_vertex_tagger(jets, tracks, radius, event.card.tracker.eta_max)
    hard = from_hard_collision(jets)
    in_hard_jet = np.append(hard, False)[
        np.where(found.of_track.rows < 0, -1, jets.rows_of(found.of_track.rows, tracks))
    ]
    soft = (tracks["vertex"] == 0) & ~in_hard_jet & ~event.isolated_tracks()
    soft &= event.flow["energy"][track_rows(event.flow, tracks)] > 0
    met = missing_momentum(
        (jets, hard), (tracks, soft), *((table, table["isolated"]) for table in event.leptons.values())
    )
    secondary = event.inclusive_vertices["ivf"][0].as_dtype(SECONDARY_VERTICES.dtype)
    return {
        "jets": jets,
        "jet_tracks": in_jets,
        "jet_vertices": vertices,
        "secondary_vertices": secondary,
        "met": met,
        "vertices": event.vertices,
        **event.leptons,
    }
