"""The stages from particles to objects, in order. This is the only place where truth and reconstruction meet."""

from collections.abc import Callable, Collection
from functools import lru_cache, partial

import numpy as np

from tagbed.core.random import Role, event_keys
from tagbed.core.schema.objects import CROSSING, CROSSING_LABELS
from tagbed.core.schema.tagging import JET_TRACK_LABELS
from tagbed.core.tables import Array, Batch, Table, concatenate, take_events
from tagbed.detector.card import Card
from tagbed.detector.collisions import PileupPool, place_collisions
from tagbed.detector.miscalibration import jet_energy_factors
from tagbed.detector.response import respond
from tagbed.reco.objects import analysis_objects, corrected_jets, start_event
from tagbed.reco.tracks import fit_candidates
from tagbed.reco.truth.jet_labels import MATCHED_PT_MIN, jet_labels, labelling_hadrons
from tagbed.reco.truth.jets import truth_jets
from tagbed.reco.truth.track_finding import find_tracks
from tagbed.reco.truth.track_labels import track_labels
from tagbed.settings import Settings
from tagbed.sim.generator import generate
from tagbed.sim.settings import GeneratorSettings

# What `keep` may name, and the tables that each adds.
OPTIONAL = {
    "particles": ("particles",),
    "hits": ("hits", "cells", "muon_stubs"),
    "tracks": ("tracks", "track_labels"),
    "jet_tracks": ("jet_tracks", "jet_track_labels", "jet_vertices"),
}

Distort = Callable[[Batch], Batch]

# Collisions that go through the detector at a time, so that their hits stay in the processor's cache.
_COLLISIONS_AT_A_TIME = 300
_TRUTH_JET_RADIUS, _TRUTH_JET_PT_MIN = 0.4, 20.0


@lru_cache(maxsize=2)
def _pool(size: int, seed: int, role: Role, generator: GeneratorSettings, card: Card) -> PileupPool:
    # Negative event numbers keep the pool apart from any sample of minimum bias.
    return PileupPool(size, lambda numbers: generate("minbias", -1 - numbers, seed, role, generator)["particles"], card)


def _track(
    batch: Batch,
    keys: Callable[..., Array],
    pool: PileupPool,
    settings: Settings,
    keep: Collection[str],
    distort: Distort | None,
) -> Batch:
    """From the collisions of a few events to their tracks, cells and stubs."""
    card, conditions, events = settings.detector, settings.conditions, batch["events"]
    signals = respond(batch["particles"], pool, batch["collisions"], partial(keys, events["number"]), card, conditions)
    if distort is not None:
        signals["hits"] = distort({"events": events, "hits": signals["hits"]})["hits"]
    candidates, sources = find_tracks(signals, card, conditions)
    tracks, kept = fit_candidates(candidates, signals["hits"], card)
    made = {"tracks": tracks} | {name: signals[name] for name in OPTIONAL["hits"] if name != "hits" or name in keep}
    if "tracks" in keep or "jet_tracks" in keep:
        made["track_labels"] = track_labels(
            Table(sources[kept], tracks.offsets),
            signals["trajectories"],
            batch["particles"],
            batch["crossing_labels"],
            card.tracker.field,
        )
    return made


def _crossing_labels(collisions: Table) -> Table:
    rows, hard = np.empty(collisions.n_events, CROSSING_LABELS.dtype), collisions.rows[collisions.offsets[:-1]]
    rows["n_pileup"], rows["true_x"], rows["true_y"], rows["true_z"] = (
        collisions.counts - 1,
        hard["x"],
        hard["y"],
        hard["z"],
    )
    return Table.per_event(rows)


def reconstruct(
    batch: Batch,
    source: str,
    seed: int,
    role: Role,
    settings: Settings,
    keep: Collection[str] = (),
    distort: Distort | None = None,
) -> Batch:
    """The objects and labels of the events in "events" and "particles". `source` keys their random streams."""
    card, particles, numbers = settings.detector, batch["particles"], batch["events"]["number"]
    keys = partial(event_keys, seed, role, source)
    collisions, mean_pileup = place_collisions(keys(numbers, "collisions"), card, settings.pileup, settings.conditions)
    made = {"particles": particles, "crossing_labels": _crossing_labels(collisions)}

    pool = _pool(settings.pileup.pool, seed, role, settings.generator, card)
    pool.holding(collisions["source"][collisions["source"] >= 0])
    inputs = made | {"events": batch["events"], "collisions": collisions}
    size = max(1, round(_COLLISIONS_AT_A_TIME / (5 + len(collisions) / len(numbers))))
    parts = (take_events(inputs, slice(first, first + size)) for first in range(0, len(numbers), size))
    made |= concatenate(_track(part, keys, pool, settings, keep, distort) for part in parts)

    event = start_event(made, made["tracks"], card)
    hadrons, flavours = labelling_hadrons(particles)
    factors = partial(jet_energy_factors, keys(numbers, "jet energies"), settings.conditions)
    found, rho = corrected_jets(event, hadrons, settings.reco, factors)
    made |= analysis_objects(event, found, settings.reco.jet_radius)
    crossing = np.empty(len(numbers), CROSSING.dtype)
    crossing["mean_pileup"], crossing["rho"] = mean_pileup, rho
    made["crossing"] = Table.per_event(crossing)

    particle_jets = {
        radius: truth_jets(particles, radius, MATCHED_PT_MIN)
        for radius in {_TRUTH_JET_RADIUS, settings.reco.jet_radius}
    }
    made["truth_jets"] = particle_jets[_TRUTH_JET_RADIUS].where(
        particle_jets[_TRUTH_JET_RADIUS]["pt"] > _TRUTH_JET_PT_MIN
    )
    made["jet_labels"] = jet_labels(
        found.jets, hadrons, flavours, found.of_ghost.rows, particles, particle_jets[settings.reco.jet_radius]
    )
    if "jet_tracks" in keep:
        labels, in_jets = made["track_labels"], made["jet_tracks"]
        rows = labels.rows.take(labels.rows_of(in_jets["track"], in_jets))
        made["jet_track_labels"] = Table(rows, in_jets.offsets).as_dtype(JET_TRACK_LABELS.dtype)
    unwanted = {name for option, names in OPTIONAL.items() if option not in keep for name in names}
    return {name: table for name, table in made.items() if name not in unwanted}
