"""Collisions down to stable particles, each a function of its number alone."""

import numpy as np

from tagbed.core.errors import InputError, choose
from tagbed.core.random import Role, event_keys, keys_below
from tagbed.core.schema.collision import EVENTS, PARTICLES, PARTONS
from tagbed.core.species import PROTON
from tagbed.core.tables import Array, Batch, Table, offsets_of
from tagbed.sim.collision import collide
from tagbed.sim.filters import FILTERS, passing
from tagbed.sim.hard.decays import decay_resonances
from tagbed.sim.hard.events import HARD_PROCESSES, hard_events
from tagbed.sim.hard.trials import first_passing
from tagbed.sim.jet_filter import has_jets
from tagbed.sim.model import build_model, inelastic_cross_section
from tagbed.sim.pdf import density_table
from tagbed.sim.pythia import pythia_particles
from tagbed.sim.record import (
    BAD_COLOUR,
    BAD_KINEMATICS,
    EVENT,
    MAX_PARTONS,
    MAX_ROWS,
    TOO_LARGE,
    UNKNOWN_PARTICLE,
    VARIATIONS,
)
from tagbed.sim.settings import GeneratorSettings

PROCESSES = {
    "minbias": "inelastic collisions, diffraction included",
    **HARD_PROCESSES,
    "dijet_muon": "dijets with a muon from a c or b hadron",
}

_FAULTS = {
    TOO_LARGE: f"it has more than {MAX_ROWS} particles or {MAX_PARTONS} partons",
    BAD_COLOUR: "its colour lines do not each join two partons",
    UNKNOWN_PARTICLE: "it has a particle other than a decayed resonance, light quark, gluon, lepton or photon",
    BAD_KINEMATICS: "it has more energy than generator.sqrt_s allows, or too little for its masses",
}
_PROTONS = (PROTON, PROTON)
_VARIATION_COLUMNS = [f"{name}_{way}" for name in VARIATIONS for way in ("up", "down")]
# Room made for an event's particles. More is found if they need it.
_ROWS_PER_EVENT = 1600
_FILTER_NAMES = "generator.leptons, parton_leptons, heavy_flavour, muons, jets and extra_jets"


def _filters(settings: GeneratorSettings) -> Array:
    return np.array([tuple(getattr(settings, name) for name in FILTERS.names or ())], FILTERS)


def _complete(
    batch: Batch, keys: Array, settings: GeneratorSettings, beams: tuple[int, int], power: bool
) -> tuple[Batch, Array]:
    """The events with particles in place of their partons, and whether each passes the filters."""
    model, event = build_model(settings.resolved_tune(), settings.sqrt_s, beams), np.zeros(1, EVENT)
    filters = _filters(settings)
    counts, factors = np.zeros(len(keys), np.int64), np.zeros(len(keys))
    weights = np.ones((len(keys), len(VARIATIONS), 2), np.float32)
    parts: list[Array] = []
    partons, done = batch["partons"], 0
    while done < len(keys) or not parts:
        rows, rest = np.empty(MAX_ROWS + _ROWS_PER_EVENT * (len(keys) - done), PARTICLES.dtype), slice(done, None)
        inputs = (partons.rows, partons.offsets[rest], power, keys[rest])
        done += collide(
            event, model, density_table(), filters, *inputs, rows, counts[rest], factors[rest], weights[rest]
        )
        if event["error"][0]:
            number = batch["events"]["number"][done]
            raise InputError(f"cannot shower event {number}: {_FAULTS[event['error'][0]]}")
        parts.append(rows[: counts[rest.start : done].sum()])
    events = batch["events"].rows.copy()
    events["weight"] *= factors
    given = batch.get("variations")
    columns = {name: given[name] for name in given.columns} if given is not None else {}
    columns |= dict(zip(_VARIATION_COLUMNS, weights.reshape(len(keys), len(_VARIATION_COLUMNS)).T, strict=True))
    particles = Table(parts[0] if len(parts) == 1 else np.concatenate(parts, dtype=PARTICLES.dtype), offsets_of(counts))
    return {
        "events": Table.per_event(events),
        "particles": particles,
        "variations": Table.from_columns(columns),
    }, factors > 0


def _complete_by_pythia(
    batch: Batch, keys: Array, settings: GeneratorSettings, beams: tuple[int, int], power: bool
) -> tuple[Batch, Array]:
    """The same from Pythia, which gives no variation weights of its own."""
    if beams != _PROTONS:
        raise InputError("the engine pythia is set up for two proton beams")
    particles = pythia_particles(batch["partons"], keys, settings.sqrt_s, power)
    passed = passing(particles.rows, particles.offsets, _filters(settings))
    return {name: table for name, table in batch.items() if name != "partons"} | {"particles": particles}, passed


_ENGINES = {"tagbed": _complete, "pythia": _complete_by_pythia}


def _minimum_bias(n: int, sqrt_s: float) -> Batch:
    events = np.zeros(n, EVENTS.dtype)
    events["weight"], events["trials"] = inelastic_cross_section(sqrt_s), 1
    return {"events": Table.per_event(events), "partons": Table(np.zeros(0, PARTONS.dtype), np.zeros(n + 1, np.int64))}


def _has_filter(settings: GeneratorSettings) -> bool:
    return bool(settings.leptons or settings.heavy_flavour or settings.muons or settings.filters_jets)


def generate(process: str, numbers: Array, seed: int, role: Role, settings: GeneratorSettings) -> Batch:
    """The tables "events", "particles" and "variations", with one event that passes the filters for each number."""
    process = choose("process", process, PROCESSES)
    keys = event_keys(seed, role, process, numbers, "generator")
    if process == "dijet_muon":
        process, settings = "dijet", settings.changed({"muons": max(settings.muons, 1)})
    if process == "minbias" and (_has_filter(settings) or settings.parton_leptons):
        raise InputError(f"{_FILTER_NAMES} apply to a hard process, not to minbias")

    def attempt(keys: Array) -> tuple[Batch, Array]:
        if process == "minbias":
            batch = _minimum_bias(len(keys), settings.sqrt_s)
        else:
            batch = hard_events(process, keys_below(keys, 0, 1), settings)
        batch, passed = _ENGINES[settings.engine](batch, keys_below(keys, 1, 1), settings, _PROTONS, power=True)
        return batch, passed & has_jets(batch["particles"], settings) if settings.filters_jets else passed

    if _has_filter(settings) and len(keys):
        batch = first_passing(attempt, keys, "the generator's filters", at_a_time=256, growth=0.25)
    else:
        batch = attempt(keys_below(keys, 0, 1))[0]
    batch["events"].rows["number"] = numbers
    return batch


def shower_partons(
    batch: Batch, source: str, seed: int, role: Role, settings: GeneratorSettings, beams: tuple[int, int] = _PROTONS
) -> Batch:
    """The same tables for the events of a Les Houches file, whose `source` keys their random streams.

    Their showers start at each event's own scale. `beams` are the PDG codes of protons or antiprotons, +z first.
    """
    if _has_filter(settings) or settings.parton_leptons:
        raise InputError(f"{_FILTER_NAMES} do not apply to an input file")
    keys = event_keys(seed, role, source, batch["events"]["number"], "generator")
    batch = decay_resonances(batch, keys_below(keys, 0, 1), settings)
    return _ENGINES[settings.engine](batch, keys_below(keys, 1, 1), settings, beams, power=False)[0]
