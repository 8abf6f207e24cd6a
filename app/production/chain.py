"""The stages from particles to objects, in order. Only here are truth and reconstruction handed to each other."""

from collections.abc import Callable, Collection, Mapping
from functools import cache, lru_cache, partial

import numpy as np

from tagbed.core.random import Role, event_keys
from tagbed.core.schema.collections import COLLECTIONS, table_name
from tagbed.core.schema.objects import CROSSING, CROSSING_LABELS, JETS
from tagbed.core.schema.tagging import JET_TRACK_LABELS
from tagbed.core.tables import Array, Batch, Table, concatenate, take_events
from tagbed.detector.card import Card
from tagbed.detector.collisions import place_collisions
from tagbed.detector.conditions import Conditions
from tagbed.detector.miscalibration import jet_energy_factors
from tagbed.detector.pileup import PileupPool, draw_pileup, overlay
from tagbed.detector.response import respond, traces
from tagbed.production import hooks
from tagbed.production.settings import Settings
from tagbed.reco import jet_collections
from tagbed.reco.event import reconstruct_event
from tagbed.reco.objects import analysis_objects
from tagbed.reco.tracking.finder import find_tracks
from tagbed.reco.truth.jet_labels import MATCHED_PT_MIN, jet_labels, labelling_hadrons
from tagbed.reco.truth.jets import PT_MIN, RADIUS, truth_jets
from tagbed.reco.truth.track_finding import EmulatedFinder
from tagbed.reco.truth.track_labels import track_labels
from tagbed.reco.truth.trails import with_trails
from tagbed.sim.generator import generate
from tagbed.sim.settings import GeneratorSettings
from tagbed.trigger.decisions import SIGNALS, run_trigger

_OF_JETS = ("jet_tracks", "jet_track_labels", "jet_vertices")
_TRACKS = ("tracks", "track_labels")
_JET_TRACKS = tuple(table_name(collection, table) for collection in COLLECTIONS for table in _OF_JETS)
# What `keep` may name, and the tables that each adds.
OPTIONAL = {
    "particles": ("particles",),
    "hits": ("hits", "cells", "muon_stubs"),
    "tracks": (*_TRACKS, *_JET_TRACKS),
    "jet_tracks": _JET_TRACKS,
}

# The random keys of some event numbers for a named step.
Keys = Callable[[Array, str], Array]

# Collisions that go through the detector at a time, so that their hits stay in the processor's cache.
_COLLISIONS_AT_A_TIME = 300


@lru_cache(maxsize=2)
def _pool(
    size: int,
    jet_pt_max: float | None,
    seed: int,
    role: Role,
    generator: GeneratorSettings,
    card: Card,
    conditions: Conditions,
) -> PileupPool:
    def make(numbers: Array) -> Batch:
        # Negative event numbers keep the pool apart from any sample of minimum bias.
        particles = generate("minbias", -1 - numbers, seed, role, generator)["particles"]
        if jet_pt_max is not None:
            particles = particles.where(truth_jets(particles, RADIUS, jet_pt_max).counts[particles.event_index] == 0)
        collisions = place_collisions(event_keys(seed, role, "minbias", -1 - numbers, "collisions"), card, conditions)
        return with_trails(traces(particles, collisions, card, conditions), card)

    return PileupPool(size, make)


def _track(batch: Batch, keys: Keys, pool: PileupPool, settings: Settings, keep: Collection[str]) -> Batch:
    """From the collisions of a few events to their tracks, cells and stubs."""
    card, conditions, step_keys = settings.detector, settings.conditions, partial(keys, batch["events"]["number"])
    hard = with_trails(traces(batch["particles"], batch["collisions"], card, conditions), card)
    signals = respond(overlay(hard, pool, batch["pileup"]), step_keys, card, conditions)
    if settings.distort:
        recorded = {name: signals[name] for name in OPTIONAL["hits"]}
        signals = hooks.without_lost_hits(signals, hooks.apply(settings.distort, "hits", recorded, step_keys("hits")))
    finder = EmulatedFinder(signals["trajectories"], signals["crossings"], conditions)
    found = find_tracks(finder, signals["hits"], card)
    made = {"tracks": found.tracks}
    made |= {name: signals[name] for name in OPTIONAL["hits"] if name != "hits" or name in keep}
    if settings.trigger.paths:
        made["hits"] = signals["hits"]
    if settings.distort or "tracks" in keep or "jet_tracks" in keep:
        truth = signals["trajectories"], batch["particles"], batch["crossing_labels"]
        made["track_labels"] = track_labels(found.sources, *truth, card.tracker.field)
    if settings.distort:
        shown = {name: made[name] for name in _TRACKS}
        spared = hooks.apply(settings.distort, "tracks", shown, step_keys("tracks"))
        made |= {name: table.where(spared) for name, table in shown.items()}
    return made


def _crossing_labels(collisions: Table, pileup: Table) -> Table:
    rows = np.empty(collisions.n_events, CROSSING_LABELS.dtype)
    rows["n_pileup"] = pileup.counts
    rows[["true_x", "true_y", "true_z"]] = collisions.rows[["x", "y", "z"]]
    return Table.per_event(rows)


def _labels(
    made: Batch, collections: Mapping[str, jet_collections.Collection], hadrons: Table, flavours: Array
) -> Batch:
    """The truth jets, and the labels of each collection's jets and, if tracks have labels, of their tracks."""
    particle_jets = cache(lambda radius: truth_jets(made["particles"], radius, MATCHED_PT_MIN))
    labels = {"truth_jets": particle_jets(RADIUS).where(particle_jets(RADIUS)["pt"] > PT_MIN)}
    for name, collection in collections.items():
        jets, of_ghost = made[name].as_dtype(JETS.dtype), collection.found.of_ghost
        labels[table_name(name, "jet_labels")] = jet_labels(
            jets, hadrons, flavours, of_ghost, made["particles"], particle_jets(collection.radius)
        )
        if "track_labels" in made:
            of_tracks, in_jets = made["track_labels"], made[table_name(name, "jet_tracks")]
            rows = of_tracks.rows.take(of_tracks.rows_of(in_jets["track"], in_jets))
            labels[table_name(name, "jet_track_labels")] = Table(rows, in_jets.offsets).as_dtype(JET_TRACK_LABELS.dtype)
    return labels


def reconstruct(batch: Batch, source: str, seed: int, role: Role, settings: Settings, keep: Collection[str]) -> Batch:
    """The batch with its objects and labels. `source` keys their random streams.

    It has the jets' tracks and vertices whatever `keep` says, for the taggers; `kept` then drops what is not wanted.
    """
    card, numbers, keys = settings.detector, batch["events"]["number"], partial(event_keys, seed, role, source)
    collisions = place_collisions(keys(numbers, "collisions"), card, settings.conditions)
    pileup, mean_pileup = draw_pileup(keys(numbers, "pileup"), settings.pileup)
    made = batch | {"crossing_labels": _crossing_labels(collisions, pileup)}

    generator = settings.generator.for_pileup()
    pool = _pool(settings.pileup.pool, settings.pileup.jet_pt_max, seed, role, generator, card, settings.conditions)
    pool.holding(pileup["source"])
    inputs = {name: made[name] for name in ("events", "particles", "crossing_labels")}
    inputs |= {"collisions": collisions, "pileup": pileup}
    size = max(1, round(_COLLISIONS_AT_A_TIME / (5 + len(pileup) / len(numbers))))
    parts = (take_events(inputs, slice(first, first + size)) for first in range(0, len(numbers), size))
    made |= concatenate(_track(part, keys, pool, settings, keep) for part in parts)

    def energy_factors(collection: str, jets: Table) -> Array:
        return jet_energy_factors(keys(numbers, f"energies of {collection}"), settings.conditions, jets)

    if settings.trigger.paths:
        made |= run_trigger({name: made[name] for name in SIGNALS}, keys(numbers, "prescales"), card, settings.trigger)
    event = reconstruct_event(made["tracks"], made["cells"], made["muon_stubs"], card)
    hadrons, flavours = labelling_hadrons(made["particles"])
    collections, rho = jet_collections.jet_collections(event, hadrons, settings.reco, energy_factors)
    made |= analysis_objects(event, collections, settings.reco)
    made["crossing"] = Table.from_columns({"mean_pileup": mean_pileup, "rho": rho}).as_dtype(CROSSING.dtype)
    made |= _labels(made, collections, hadrons, flavours)
    if settings.distort:
        hooks.apply(settings.distort, "events", made, keys(numbers, "events"))
    return made


def kept(batch: Batch, keep: Collection[str]) -> Batch:
    """The batch without the optional tables that `keep` does not name."""
    unwanted = set().union(*OPTIONAL.values()).difference(*(OPTIONAL[option] for option in OPTIONAL if option in keep))
    return {name: table for name, table in batch.items() if name not in unwanted}
