"""From a recipe and a luminosity to the events of each side."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import ceil
from typing import Any

import numpy as np

from tagbed.calib.method import INPUT, MUON_BLIND, NEGATIVE, RECALIBRATED_JP, SMALL_JET_TAGGER, Recipe
from tagbed.calib.samples import SMALL_JETS, process_of, unweighted, unweighting_ceiling
from tagbed.core.errors import InputError
from tagbed.core.executor import Executor
from tagbed.core.random import Role, named_key
from tagbed.core.schema.collections import as_jets, table_name
from tagbed.core.tables import Array, Batch, concatenate
from tagbed.core.units import fb
from tagbed.production.cache import cached_events, missing_events
from tagbed.production.progress import state_cost
from tagbed.production.settings import Settings, making
from tagbed.production.tasks import MAX_EVENTS_IN_MEMORY, Sample
from tagbed.study.sample_log import SampleLog
from tagbed.taggers.registry import AnyTagger, find_tagger, for_collection
from tagbed.taggers.variants import Input, MuonBlind, recalibrated_jp

# What systematic sources and the judge read, beside the method's own tables.
_TABLES = ("jets", "jet_labels", "crossing", "crossing_labels", "variations")
_PILOT_EVENTS = 100
_PILOT_SHARE = 0.75  # of the events that those first ones predict, so that few are simulated in vain
_CALIBRATION_EVENTS = 12_000  # at most, for JP's resolution functions


def sample_of(name: str, seed: int, role: Role, settings: Settings) -> Sample:
    """A process or a slice of one. Slices have their own seeds, or their events would share random numbers."""
    return Sample(
        process_of(name), seed if name == process_of(name) else int(named_key(seed, name)) % 2**31, role, settings
    )


@dataclass(frozen=True)
class Exposure:
    """`settings` gives a side's settings with further changes. The samples are noted in `log`."""

    recipe: Recipe
    luminosity: float  # 1/pb
    tagger: AnyTagger
    seed: int
    settings: Callable[[Role, Mapping[str, Any]], Settings]
    executor: Executor
    log: SampleLog

    def _sample(self, role: Role, name: str, changes: Mapping[str, Any]) -> Sample:
        settings = self.settings(role, {**self.recipe.processes[name], **making([self.tagger.collection]), **changes})
        return sample_of(name, self.seed, role, settings)

    def _first_weights(self, sample: Sample, events: float) -> Array:
        pilot = cached_events(sample, max(int(events), _PILOT_EVENTS), tables=(), executor=self.executor)
        return pilot["events"]["weight"]

    def state_cost(self, roles: Sequence[Role]) -> None:
        """Say what these sides will cost, as the first events of each process foretell it, or refuse an absurd size."""
        planned = []
        for role, name in product(roles, self.recipe.processes):
            sample = self._sample(role, name, {})
            first = self._first_weights(sample, _PILOT_EVENTS)
            events = self.luminosity * (self.recipe.prescaled.get(name) or first.sum())
            planned.append((sample, ceil(events * (first.max() / first.mean() if role == "data" else 1))))
        if (total := sum(events for _, events in planned)) > MAX_EVENTS_IN_MEMORY:
            raise InputError(
                f"a luminosity of {self.luminosity * fb:g}/fb needs {total:.1e} events, and the limit is "
                f"{MAX_EVENTS_IN_MEMORY:.0e}: is it in 1/pb? 1/fb is 1000/pb"
            )
        missing = sum(missing_events(sample, events, self.executor) for sample, events in planned)
        state_cost(missing, self.executor.workers, cached=True)

    def _yield(self, name: str, sample: Sample) -> tuple[int, float, float]:
        """The events to simulate, how many of them give one unweighted event, and the cross section in pb.

        Unless the recipe prescales it, the cross section comes from the first of those same events.
        """

        weights, is_data = partial(self._first_weights, sample), sample.role == "data"
        luminosity, prescaled = self.luminosity, self.recipe.prescaled.get(name)
        if prescaled and not is_data:
            return max(round(luminosity * prescaled), _PILOT_EVENTS), 1.0, prescaled
        pilot = weights(_PILOT_SHARE * luminosity * (prescaled or weights(_PILOT_EVENTS).sum()))
        cross_section = prescaled or float(pilot.sum())
        if not is_data:
            return max(round(luminosity * cross_section), _PILOT_EVENTS), 1.0, cross_section
        ceiling = unweighting_ceiling(pilot, name)
        rng = np.random.default_rng(named_key(self.seed, name, "yield"))
        return int(rng.poisson(ceiling * luminosity * cross_section)), ceiling, cross_section

    def helpers(self, role: Role) -> dict[str, AnyTagger]:
        """The recipe's further taggers, on the same jets. Each side calibrates its own JP."""
        card = self.settings(role, {}).detector.base

        def helper(name: str) -> AnyTagger:
            if name == NEGATIVE:
                return self.tagger.signed("negative")
            if name == MUON_BLIND:
                return MuonBlind(self.tagger) if self.tagger.uses_soft_muons else self.tagger
            if name == RECALIBRATED_JP:
                return recalibrated_jp(helper("jp"), self._calibration_tracks(role))
            if name.startswith(INPUT):
                return Input(name.removeprefix(INPUT), self.tagger.collection)
            name = "csvv2" if name == SMALL_JET_TAGGER else for_collection(name, self.tagger.collection)
            return self.tagger if name == self.tagger.name else find_tagger(name, card)  # one name is one column

        return {name: helper(name) for name in self.recipe.helpers}

    def _calibration_tracks(self, role: Role) -> Batch:
        collection, parts = self.tagger.collection, []
        for name in self.recipe.processes:
            sample = self._sample(role, name, {})
            events = min(self._yield(name, sample)[0], _CALIBRATION_EVENTS // len(self.recipe.processes))
            tables = [table_name(collection, "jet_tracks")]
            parts.append(cached_events(sample, max(events, 1), tables=tables, executor=self.executor))
        return as_jets(concatenate(parts), collection)

    def batches(
        self, role: Role, helpers: Mapping[str, AnyTagger], names: Sequence[str], changes: Mapping[str, Any]
    ) -> dict[str, Batch]:
        """Those processes, with the tagger's collection as "jets". Pseudo-data are unweighted."""
        taggers = list({tagger.name: tagger for tagger in (self.tagger, *helpers.values())}.values())
        return {name: self._batch(name, self._sample(role, name, changes), taggers) for name in names}

    def _batch(self, name: str, sample: Sample, taggers: Sequence[AnyTagger]) -> Batch:
        events, ceiling, cross_section = self._yield(name, sample)
        wanted = (*self.recipe.tables, *_TABLES, *(["trigger"] if sample.settings.trigger.paths else []))
        tables = [table_name(self.tagger.collection, table) for table in wanted]
        small = SMALL_JET_TAGGER in self.recipe.helpers
        batch = cached_events(
            sample, max(events, 1), tables=tables + ["jets"] * small, taggers=taggers, executor=self.executor
        )
        batch |= {name: batch[own] for name, own in SMALL_JETS.items() if small}
        if name in self.recipe.prescaled:
            batch["events"].rows["weight"] *= cross_section / batch["events"]["weight"].sum()
        self.log.add(name, sample, events, luminosity_per_fb=self.luminosity * fb, cross_section_pb=cross_section)
        if sample.role == "data":
            batch = unweighted(batch, events, ceiling, np.random.default_rng(named_key(self.seed, name, "unweighting")))
        return as_jets(batch, self.tagger.collection)
