"""Hard events, each a function of its key alone."""

from functools import lru_cache
from threading import Lock

import numpy as np

from tagbed.core.errors import InputError, choose
from tagbed.core.random import keys_below, uniforms_below
from tagbed.core.schema.collision import EVENTS, OUTGOING
from tagbed.core.tables import Array, Batch, Table
from tagbed.sim.hard.decays import decay_legs
from tagbed.sim.hard.partons import partons_of, templates
from tagbed.sim.hard.processes import CATALOGUE
from tagbed.sim.hard.reaction import Reaction
from tagbed.sim.hard.sampler import Sampler
from tagbed.sim.hard.settings import HardSettings
from tagbed.sim.hard.trials import first_passing, in_order
from tagbed.sim.hard.variations import variations

HARD_PROCESSES = {name: process.description for name, process in CATALOGUE.items()}

# The streams below the key of one collision.
_REACTION, _SCATTER, _RECORD, _DECAYS = range(4)

_LOCK = Lock()  # workers start together, and each would integrate the process again


class _Source:
    """The collisions of one reaction."""

    def __init__(self, reaction: Reaction, k_factor: float, settings: HardSettings) -> None:
        self.settings = settings
        self.sampler = Sampler(reaction, settings.k_factor or k_factor, settings)
        self.templates = templates(reaction)
        self.pdg_ids = np.array([channel.pdg_ids for channel in reaction.channels])
        self.kinds = sorted({channel.pdg_ids[2:] for channel in reaction.channels})
        self.kind = np.array([self.kinds.index(channel.pdg_ids[2:]) for channel in reaction.channels])

    def collide(self, keys: Array, rate: float) -> Batch:
        reaction = self.sampler.reaction
        scatters = self.sampler.draw(keys_below(keys, _SCATTER, 1))
        partons = partons_of(self.templates, scatters, keys_below(keys, _RECORD, 1))
        events = np.zeros(len(keys), EVENTS.dtype)
        events["weight"], events["trials"] = rate * scatters.weight, 1
        is_ttbar = self.kinds == [(6, -6)] and reaction.alpha_s_power == 2
        kind = self.kind[scatters.channel]
        return {
            "events": Table.per_event(events),
            "partons": decay_legs(partons, keys_below(keys, _DECAYS, 1), self.kinds, kind, self.settings),
            "variations": variations(scatters, self.pdg_ids[scatters.channel], reaction.alpha_s_power, is_ttbar),
        }


@lru_cache(maxsize=64)
def _sources(process: str, settings: HardSettings) -> list[_Source]:
    entry = CATALOGUE[process]
    for key, allowed in entry.forced.items():
        if getattr(settings, key) == "all":
            settings = settings.changed({key: allowed[0]})
        elif getattr(settings, key) not in allowed:
            raise InputError(f"{process} takes {key} = {' or '.join(allowed)}, not {getattr(settings, key)}")
    sources = [_Source(reaction, k_factor, settings) for reaction, k_factor in entry.reactions(settings)]
    if not any(source.sampler.rate > 0.0 for source in sources):
        chosen = f"decays = {settings.decays!r}" + ", bottom_pairs = true" * settings.bottom_pairs
        raise InputError(f"{process} has no cross section with this pT range, energy and {chosen}")
    return [source for source in sources if source.sampler.rate > 0.0]


def _prepared(process: str, settings: HardSettings) -> list[_Source]:
    """The process integrated, once for all settings that agree in their hard part."""
    own = HardSettings.model_construct(**{name: getattr(settings, name) for name in HardSettings.model_fields})
    with _LOCK:
        return _sources(choose("process", process, CATALOGUE), own)


def _collide(sources: list[_Source], keys: Array) -> Batch:
    cumulative = np.cumsum([source.sampler.rate for source in sources])
    picked = np.searchsorted(cumulative, uniforms_below(keys, _REACTION) * cumulative[-1])
    positions = [np.flatnonzero(picked == index) for index in range(len(sources))]
    parts = [source.collide(keys[own], cumulative[-1]) for source, own in zip(sources, positions, strict=True)]
    return in_order(parts, positions)


def _has_leptons(partons: Table, settings: HardSettings) -> Array:
    code = np.abs(partons["pdg_id"])
    leptons = partons.where(((code == 11) | (code == 13) | (code == 15)) & (partons["status"] == OUTGOING))
    pt = np.sqrt(leptons["px"] ** 2 + leptons["py"] ** 2)
    seen = (pt > settings.parton_lepton_pt_min) & (
        np.abs(np.arcsinh(leptons["pz"] / pt)) < settings.parton_lepton_eta_max
    )
    return np.bincount(leptons.event_index[seen], minlength=partons.n_events) >= settings.parton_leptons


def hard_events(process: str, keys: Array, settings: HardSettings) -> Batch:
    """The tables "events", "partons" and "variations", with one event for each key. Event numbers are left at 0."""
    sources = _prepared(process, settings)
    if settings.parton_leptons == 0 or len(keys) == 0:
        return _collide(sources, keys_below(keys, 0, 1))

    def attempt(keys: Array) -> tuple[Batch, Array]:
        batch = _collide(sources, keys)
        return batch, _has_leptons(batch["partons"], settings)

    return first_passing(attempt, keys, f"the filter of parton_leptons in {process}", at_a_time=2048, growth=1.0)
