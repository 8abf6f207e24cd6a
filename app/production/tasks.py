"""The tasks that workers run: each makes one batch of events, from its arguments alone."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import tagbed
from tagbed.core.arguments import as_whole_number
from tagbed.core.errors import InputError
from tagbed.core.executor import Executor
from tagbed.core.random import Role
from tagbed.core.schema.collections import as_jets, table_name
from tagbed.core.tables import Array, Batch, Table
from tagbed.formats.samples import SampleReader
from tagbed.production.chain import kept, reconstruct
from tagbed.production.progress import progress
from tagbed.production.settings import Settings
from tagbed.sim.generator import generate
from tagbed.taggers.registry import AnyTagger, scores_of

MAX_EVENTS = 10**10  # that are streamed to a file
MAX_EVENTS_IN_MEMORY = 10**8  # some 160 GB, at 1.6 kB an event


@dataclass(frozen=True)
class Sample:
    """All that decides a sample's events, apart from their number. For a file, `process` keys its random streams."""

    process: str
    seed: int
    role: Role
    settings: Settings

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", as_whole_number(self.seed, "the seed"))  # as text, it keys the random streams

    @property
    def description(self) -> dict[str, Any]:
        """What a file of this sample says of itself."""
        return {
            "source": self.process,
            "seed": self.seed,
            "role": self.role,
            "settings": self.settings.model_dump(mode="json", exclude={"trigger": {"farm"}}),
            "version": tagbed.__version__,
        } | ({"distort": self.settings.distort.__name__} if self.settings.distort else {})

    @property
    def batch_size(self) -> int:
        """Events in one task: enough to hide its overhead, and about the same memory at any pileup."""
        return max(1, round(5000 / (25 + max(mean for mean, _ in self.settings.pileup.distribution))))

    def batches(self, start: int, stop: int) -> Iterator[range]:
        """The event numbers of each task."""
        size = self.batch_size
        return (range(first, min(first + size, stop)) for first in range(start, stop, size))


def check_event_count(events: int, limit: int) -> None:
    if not isinstance(events, int | np.integer) or not 1 <= events <= limit:
        raise InputError(f"events must be a whole number from 1 to {limit:.0e}, not {events!r}")


def generated(sample: Sample, numbers: range) -> Batch:
    """The collisions with these event numbers."""
    indices = np.arange(numbers.start, numbers.stop)
    return generate(sample.process, indices, sample.seed, sample.role, sample.settings.generator)


def by_collection(taggers: Sequence[AnyTagger]) -> dict[str, list[AnyTagger]]:
    return {first.collection: [own for own in taggers if own.collection == first.collection] for first in taggers}


def reconstructed(sample: Sample, keep: Sequence[str], taggers: Sequence[AnyTagger], collisions: Batch) -> Batch:
    """The objects and scores of these collisions, with the optional tables named in `keep`."""
    batch = reconstruct(collisions, sample.process, sample.seed, sample.role, sample.settings, keep)
    for collection, own in by_collection(taggers).items():
        batch[table_name(collection, "scores")] = scores(own, batch)
    return kept(batch, keep)


def simulated(sample: Sample, keep: Sequence[str], taggers: Sequence[AnyTagger], numbers: range) -> Batch:
    """The whole chain for these event numbers."""
    return reconstructed(sample, keep, taggers, generated(sample, numbers))


def tagger_tables(tagger: AnyTagger) -> list[str]:
    """The tables that a tagger reads, by their names for its collection."""
    return [table_name(tagger.collection, name) for name in dict.fromkeys(("jets", *tagger.tables))]


def scores(taggers: Sequence[AnyTagger], batch: Batch) -> Table:
    """One column for each tagger of one collection. Each is shown its inputs, named as for "jets", and nothing else."""
    tables = as_jets(batch, taggers[0].collection)
    return Table.from_columns(scores_of(taggers, tables), tables["jets"].offsets)


def scored(file: SampleReader, tagger: AnyTagger) -> Table:
    """A tagger's scores for a sample file that holds its inputs, a piece at a time."""
    return Table.concatenate([scores([tagger], part) for part in file.batches(tagger_tables(tagger))])


def gathered(
    sample: Sample,
    events: int,
    keep: Sequence[str],
    extract: Callable[[Batch], Mapping[str, Array]],
    executor: Executor,
) -> dict[str, Array]:
    """The arrays that `extract` makes of each batch, joined. Only they stay in memory, and nothing is cached."""
    parts = []
    with progress(sample.process, events) as advance:
        numbers = list(sample.batches(0, events))
        for own, part in zip(numbers, executor.map(partial(_extracted, sample, keep, extract), numbers), strict=True):
            parts.append(part)
            advance(len(own))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _extracted(
    sample: Sample, keep: Sequence[str], extract: Callable[[Batch], Mapping[str, Array]], numbers: range
) -> Mapping[str, Array]:
    return extract(simulated(sample, keep, (), numbers))
