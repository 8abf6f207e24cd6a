"""The tables that the offline reconstruction gives: jets with their tracks and vertices, leptons, missing momentum."""

from collections.abc import Mapping, Sequence

from tagbed.core.schema.collections import table_name
from tagbed.core.schema.objects import JETS
from tagbed.core.schema.tagging import SECONDARY_VERTICES
from tagbed.core.tables import Batch, Table
from tagbed.reco.event import Event
from tagbed.reco.jet_collections import Collection
from tagbed.reco.jet_energy import shipped_fits
from tagbed.reco.jet_tracks import jet_tracks
from tagbed.reco.jet_vertex_tagger import jet_vertex_tagger
from tagbed.reco.missing_momentum import from_hard_collision, missing_momentum
from tagbed.reco.secondary.in_jets import jet_vertices
from tagbed.reco.settings import RecoSettings


def _jet_tables(event: Event, collection: Collection, jvt_coefficients: Sequence[float]) -> Batch:
    """The jets with their track and vertex columns filled in, their tracks and their vertices."""
    tracks, primaries, card, radius = event.tracks, event.primaries, event.card, collection.radius
    jets = collection.found.jets.as_dtype(JETS.dtype)  # one row type, so that all collections share their kernels
    species = event.flow["species"][event.flow_rows]
    in_jets = jet_tracks(jets, collection.of_track.rows, tracks, species, primaries, card.tracker.eta_max)
    vertices = jet_vertices(jets, radius, in_jets, tracks, primaries, card, event.inclusive_vertices)
    jets.rows["jvt"] = jet_vertex_tagger(jets, tracks, radius, card.tracker.eta_max, jvt_coefficients)
    collection.found.jets.rows[list(jets.columns)] = jets.rows
    return {"jets": collection.found.jets, "jet_tracks": in_jets, "jet_vertices": vertices}


def _missing_momentum(event: Event, collection: Collection) -> Table:
    jets, tracks = collection.found.jets, event.tracks
    hard = from_hard_collision(jets, event.card.tracker.eta_max)
    soft = (tracks["vertex"] == 0) & ~jets.looked_up(hard, collection.of_track, False) & ~event.isolated_tracks()
    soft &= event.flow["energy"][event.flow_rows] > 0
    leptons = ((table, table["isolated"]) for table in event.leptons.values())
    return missing_momentum((jets, hard), (tracks, soft), *leptons)


def analysis_objects(event: Event, collections: Mapping[str, Collection], settings: RecoSettings) -> Batch:
    _, jvt_coefficients = shipped_fits(event.card.base, settings.jet_constituents)
    made = {
        table_name(name, part): table
        for name, collection in collections.items()
        for part, table in _jet_tables(event, collection, jvt_coefficients).items()
    }
    secondary = event.inclusive_vertices["ivf"][0].as_dtype(SECONDARY_VERTICES.dtype)
    met = _missing_momentum(event, collections["jets"])
    return made | event.leptons | {"vertices": event.vertices, "secondary_vertices": secondary, "met": met}
