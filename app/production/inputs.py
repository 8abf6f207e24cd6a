"""Collisions from another generator's file, on their way into the chain."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tagbed.core.errors import InputError
from tagbed.core.random import named_key
from tagbed.core.species import PROTON
from tagbed.core.tables import Array, Batch, Table, take_events
from tagbed.formats.hepmc import HepMCFile
from tagbed.formats.hepmc_checks import PhysicsCheck
from tagbed.formats.lhe import LHEFile, is_lhe
from tagbed.production.input_settings import for_hepmc, for_les_houches
from tagbed.production.quark_masses import with_room_for_masses
from tagbed.production.settings import Settings
from tagbed.production.tasks import Sample, reconstructed
from tagbed.sim.generator import shower_partons
from tagbed.taggers.registry import AnyTagger


class Task(NamedTuple):
    start: int  # the position of its first event in the file
    batch: Batch
    beams: tuple[int, int]  # PDG codes, for showers


class InputFile:
    """A HepMC or Les Houches file, told apart by its contents, to be read once.

    Parameters
    ----------
    path
        The file, plain or gzipped.
    events
        How many to take from its start; by default all.
    nominal_weight
        The name of the weight to use; by default the one that the generators' conventions point to.
    """

    def __init__(self, path: Path, events: int | None = None, nominal_weight: str | None = None) -> None:
        self.path = path
        self._events = events
        self._reader = LHEFile(path, nominal_weight) if is_lhe(path) else HepMCFile(path, nominal_weight)
        self._beams = self._reader.beams if isinstance(self._reader, LHEFile) else (PROTON, PROTON)
        blocks = self._checked_blocks()
        first = next(blocks, None)
        if first is None:
            raise InputError(f"{path} holds no events")
        self._blocks = chain([first], blocks)
        self._first = first["partons" if "partons" in first else "particles"]
        # The first event keys the file's random streams: two files get independent pileup and detector noise, while
        # one file gives the same result under any name.
        event = self._first.take_events(slice(1))
        self.key = f"{named_key(*event['pdg_id'], *(f'{pz:.3g}' for pz in event['pz'])):016x}"

    def _checked_blocks(self) -> Iterator[Batch]:
        check = PhysicsCheck(self.path)
        for block in self._reader:
            if "particles" in block:
                check.see(block["particles"])
            yield block

    @property
    def description(self) -> dict[str, Any]:
        """What the sample file says of it. A Les Houches file's weights already average to its cross section."""
        census = self._reader.census
        return {
            "source": self.path.name,
            "source_key": self.key,
            "cross_section": census.cross_section if isinstance(self._reader, HepMCFile) else None,
            "census": asdict(census),
        }

    def adapted(self, settings: Settings) -> Settings:
        """The settings with the collision energy of a Les Houches file. One that cannot act on the file is refused."""
        if isinstance(self._reader, LHEFile):
            return for_les_houches(self.path, settings, self._first, self._reader.sqrt_s)
        return for_hepmc(self.path, settings, self._first)

    def batches(self, size: int) -> Iterator[Task]:
        """Batches of at most `size` events."""
        done = 0
        for block in self._blocks:
            length = block["events"].n_events
            length = length if self._events is None else min(length, self._events - done)
            for start in range(0, length, size):
                yield Task(done + start, take_events(block, slice(start, min(start + size, length))), self._beams)
            done += length
            if done == self._events:
                if isinstance(self._reader, HepMCFile) and self._reader.states_running_sum:
                    deque(self._blocks, maxlen=0)  # reads on to the end, where the cross section is whole
                return
        if self._events is not None:
            raise InputError(f"{self.path} holds {done} events, fewer than the {self._events} asked for")


def from_input(sample: Sample, keep: Sequence[str], taggers: Sequence[AnyTagger], task: Task) -> Batch:
    """The chain for a batch of a file. Positions key the random streams, since a file's own numbers may repeat."""
    start, batch, beams = task
    numbers = batch["events"]["number"]
    collisions = _renumbered(batch, start + np.arange(len(numbers)))
    if "partons" in collisions:
        collisions["partons"] = with_room_for_masses(collisions["partons"])
        collisions = shower_partons(
            collisions, sample.process, sample.seed, sample.role, sample.settings.generator, beams
        )
    result = reconstructed(sample, keep, taggers, collisions)
    return _renumbered(result, numbers[result["events"]["number"] - start])


def _renumbered(batch: Batch, numbers: Array) -> Batch:
    events = batch["events"].rows.copy()
    events["number"] = numbers
    return batch | {"events": Table.per_event(events)}
