"""Collisions from another generator's file, on their way into the chain."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from tagbed.core.errors import InputError
from tagbed.core.random import named_key
from tagbed.core.tables import Array, Batch, Table, take_events
from tagbed.formats.hepmc import HepMCFile
from tagbed.formats.lhe import LHEFile, is_lhe
from tagbed.production import Sample, reconstructed
from tagbed.settings import Settings
from tagbed.sim.generator import shower_partons
from tagbed.taggers.registry import AnyTagger


class InputFile:
    """A HepMC or Les Houches file, told apart by its contents, to be read once: whole, or its first `events`."""

    def __init__(self, path: Path, events: int | None = None) -> None:
        self.path = path
        self._events = events
        self._reader = LHEFile(path) if is_lhe(path) else HepMCFile(path)
        blocks = iter(self._reader)
        first = next(blocks, None)
        if first is None:
            raise InputError(f"{path} holds no events")
        self._blocks = chain([first], blocks)
        # The first event keys the file's random streams: two files get independent pileup and detector noise, while
        # one file gives the same result under any name.
        event = first["partons" if "partons" in first else "particles"].take_events(slice(1))
        self.key = f"{named_key(*event['pdg_id'], *(f'{pz:.3g}' for pz in event['pz'])):016x}"

    @property
    def description(self) -> dict[str, Any]:
        """What the sample file says of it. A Les Houches file's weights already average to its cross section."""
        cross_section = self._reader.cross_section if isinstance(self._reader, HepMCFile) else None
        return {"source": self.path.name, "source_key": self.key, "cross_section": cross_section}

    def adapted(self, settings: Settings) -> Settings:
        """The settings with the collision energy of a Les Houches file, which its showers need."""
        if isinstance(self._reader, LHEFile):
            return settings.changed({"generator.sqrt_s": self._reader.sqrt_s})
        return settings

    def batches(self, size: int) -> Iterator[tuple[int, Batch]]:
        """Batches of at most `size` events, each with the position of its first in the file."""
        done = 0
        for block in self._blocks:
            length = block["events"].n_events
            length = length if self._events is None else min(length, self._events - done)
            for start in range(0, length, size):
                yield done + start, take_events(block, slice(start, min(start + size, length)))
            done += length
            if done == self._events:
                return
        if self._events is not None:
            raise InputError(f"{self.path} holds {done} events, fewer than the {self._events} asked for")


def from_input(sample: Sample, keep: Sequence[str], taggers: Sequence[AnyTagger], task: tuple[int, Batch]) -> Batch:
    """The chain for a batch of a file. Positions key the random streams, since a file's own numbers may repeat."""
    start, batch = task
    numbers = batch["events"]["number"]
    collisions = _renumbered(batch, start + np.arange(len(numbers)))
    if "partons" in collisions:
        collisions = shower_partons(collisions, sample.process, sample.seed, sample.role, sample.settings.generator)
    result = reconstructed(sample, keep, taggers, collisions)
    return _renumbered(result, numbers[result["events"]["number"] - start])


def _renumbered(batch: Batch, numbers: Array) -> Batch:
    events = batch["events"].rows.copy()
    events["number"] = numbers
    return batch | {"events": Table.per_event(events)}
