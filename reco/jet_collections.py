"""The jet collections: what each is clustered from, how it is corrected, and which tracks it gets."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tagbed.core.tables import Array, Table
from tagbed.reco.event import Event
from tagbed.reco.jet_energy import shipped_fits
from tagbed.reco.jet_finding import Clustering, JetInputs, find_jets, jet_inputs, median_density
from tagbed.reco.jet_tracks import PT_MIN, from_primary
from tagbed.reco.overlap import nearest_jets, remove_overlaps
from tagbed.reco.particle_flow import cell_candidates, track_candidates
from tagbed.reco.settings import RecoSettings
from tagbed.reco.substructure import substructure

# The detector's unknown miscalibration: for a named collection, a factor on each of its jets.
EnergyFactors = Callable[[str, Table], Array]

_RAW_PT_SHARE = 0.4  # no correction lifts a jet from below this share of the threshold
_FAT_RADIUS = 0.8
_TRACK_JET_RADIUS, _TRACK_JET_PT_MIN = 0.2, 10.0  # ATLAS b section 2
_TRACK_JET_CONE = 0.4  # a toy value; a soft b hadron's tracks spread beyond a track jet's own radius
_SUBJET_RADIUS = 0.2  # subjets have none; it is that of the particle jets that label them


@dataclass(frozen=True)
class Collection:
    """Jets of one kind, with each track's jet in its event or -1."""

    found: Clustering
    radius: float
    of_track: Table


def _scale(jets: Table, factor: Array) -> None:
    for column in ("pt", "mass"):
        jets.rows[column] *= factor


def _small_jets(event: Event, found: Clustering, settings: RecoSettings) -> Collection:
    kept = found.jets["pt"] > settings.jet_pt_min
    if settings.jet_constituents == "calorimeter":
        jet_of = found.of_track
        counted = found.jets.rows_of(jet_of.rows, jet_of)[(jet_of.rows >= 0) & (event.tracks["vertex"] == 0)]
        n_tracks = np.bincount(counted, minlength=len(found.jets))
        kept = remove_overlaps(found.jets, n_tracks, kept, event.leptons["electrons"], event.leptons["muons"])
    found = found.selected(kept)
    return Collection(found, settings.jet_radius, found.of_track)


def _fat_jets(found: Clustering, response: Array, pt_min: float) -> dict[str, Collection]:
    """Groomed momenta hold little pileup, so they get only their jet's `response` factor."""
    order = found.jets.sorted_within_events(-found.jets["pt"], found.jets["pt"] > pt_min)
    response = response[found.jets.rows_of(order.rows, order)]
    fat, sub = substructure(found.selected(found.jets["pt"] > pt_min), _FAT_RADIUS)
    for column in ("pruned_mass", "soft_drop_mass"):
        fat.jets.rows[column] *= response
    _scale(sub.jets, response[fat.jets.rows_of(sub.jets["fat_jet"], sub.jets)])
    return {
        "fat_jets": Collection(fat, _FAT_RADIUS, fat.of_track),
        "subjets": Collection(sub, _SUBJET_RADIUS, sub.of_track),
    }


def _track_jets(event: Event, ghosts: Table) -> Collection:
    tracks, candidates = event.tracks, track_candidates(event.tracks)
    usable = (tracks["vertex"] <= 0) & ~event.isolated_tracks()
    clustered = usable & (tracks["pt"] > PT_MIN) & from_primary(tracks, event.primaries)
    inputs = jet_inputs(candidates, clustered, candidates, tracks, clustered, ghosts)
    found = find_jets(inputs, _TRACK_JET_RADIUS, _TRACK_JET_PT_MIN)
    found = found.selected(found.jets["n_constituents"] >= 2)
    jet_of = np.where(usable, nearest_jets(tracks, found.jets, _TRACK_JET_CONE), -1)
    return Collection(found, _TRACK_JET_RADIUS, Table(jet_of, tracks.offsets))


def _inputs(event: Event, ghosts: Table, kind: str) -> tuple[JetInputs, Array]:
    """What jets are clustered from, and each event's rho. Particle flow omits charged pileup and isolated leptons."""
    associated = event.tracks["vertex"] <= 0
    if kind == "calorimeter":
        constituents = cell_candidates(event.cells, event.primaries, event.card)
        clustered = np.ones(len(constituents), bool)
    else:
        constituents, isolated = event.flow, event.isolated_tracks()
        clustered = (constituents["vertex"] <= 0) & (constituents["energy"] > 0)
        clustered[event.flow_rows[isolated]] = False
        associated &= ~isolated
    inputs = jet_inputs(constituents, clustered, event.flow, event.tracks, associated, ghosts)
    return inputs, median_density(constituents, clustered)


def jet_collections(
    event: Event, ghosts: Table, settings: RecoSettings, energy_factors: EnergyFactors
) -> tuple[dict[str, Collection], Array]:
    """The collections that the settings ask for, and each event's rho."""
    inputs, rho = _inputs(event, ghosts, settings.jet_constituents)
    correction, _ = shipped_fits(event.card.base, settings.jet_constituents)

    def corrected(name: str, radius: float, pt_min: float) -> tuple[Clustering, Array]:
        found = find_jets(inputs, radius, _RAW_PT_SHARE * pt_min)
        jets = found.jets
        pt = correction.without_pileup(jets["raw_pt"], jets["eta"], rho[jets.event_index], radius)
        response = correction.factor(pt, jets["eta"]) * energy_factors(name, jets)
        _scale(jets, response * pt / jets["raw_pt"])
        return found, response

    made = {"jets": _small_jets(event, corrected("jets", settings.jet_radius, settings.jet_pt_min)[0], settings)}
    if settings.fat_jets:
        made |= _fat_jets(*corrected("fat_jets", _FAT_RADIUS, settings.fat_jet_pt_min), settings.fat_jet_pt_min)
    if settings.track_jets:
        made["track_jets"] = _track_jets(event, ghosts)
    return made, rho
