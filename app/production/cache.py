"""Simulated samples kept on disk, so that no event is made twice. docs/files.md describes the folder.

An entry is a folder of blocks, each a sample file with the first events of a fixed range of event numbers. A block
is written whole or not at all, and one that cannot be read is made again.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from tagbed.core.errors import InputError, choose
from tagbed.core.executor import Executor
from tagbed.core.schema.collections import table_name
from tagbed.core.tables import Array, Batch, Table, concatenate, take_events
from tagbed.formats.samples import UnreadableFileError, open_sample, weight_factor, with_weights_scaled, write_sample
from tagbed.production.fingerprint import OFFLINE_STAGES, TRIGGER_STAGES, code_fingerprint, library_version, short_hash
from tagbed.production.progress import progress, say
from tagbed.production.tasks import (
    MAX_EVENTS_IN_MEMORY,
    Sample,
    by_collection,
    check_event_count,
    scores,
    simulated,
    tagger_tables,
)
from tagbed.sim.generator import PROCESSES
from tagbed.taggers.registry import AnyTagger

BLOCK_EVENTS = 4000


def cache_folder() -> Path:
    """Where samples are kept: TAGBED_CACHE, or else below the user's cache folder."""
    return Path(os.environ.get("TAGBED_CACHE") or user_cache_path("tagbed") / "samples").expanduser()


def _blocks(events: int) -> list[range]:
    check_event_count(events, MAX_EVENTS_IN_MEMORY)
    return [range(start, min(start + BLOCK_EVENTS, events)) for start in range(0, events, BLOCK_EVENTS)]


def missing_events(sample: Sample, events: int, executor: Executor) -> int:
    """How many of a sample's first `events` the cache lacks."""
    return sum(map(len, _Entry(sample, executor).missing(_blocks(events)).values()))


def cached_events(
    sample: Sample,
    events: int,
    *,
    tables: Sequence[str],
    taggers: Sequence[AnyTagger] = (),
    select: Callable[[Batch], Array] | None = None,
    executor: Executor,
) -> Batch:
    """Events number 0 to `events` - 1 of a sample, simulated only as far as the cache lacks them.

    The batch holds "events", the `tables`, and the scores of the `taggers`. `select` is shown those
    tables a few thousand events at a time, and says which events to keep. Weights are in pb, and sum to the cross
    section over all events, selected or not.
    """
    blocks = _blocks(events)
    entry = _Entry(sample, executor)
    with entry.locked():
        entry.fill(blocks)
        raw = Table.concatenate([entry.read(block, ["events"])["events"] for block in blocks])
        factor = weight_factor(raw["weight"], raw["trials"])
        kept = []
        for block in blocks:
            batch = with_weights_scaled(entry.read(block, list(dict.fromkeys(["events", *tables]))), factor)
            for collection, own in by_collection(taggers).items():
                batch[table_name(collection, "scores")] = entry.read_scores(block, own)
            kept.append(batch if select is None else take_events(batch, select(batch)))
    return concatenate(kept)


class _Entry:
    """The folder of one sample. Use it inside `locked()`."""

    def __init__(self, sample: Sample, executor: Executor) -> None:
        self._sample, self._executor = sample, executor
        self._name = f"{choose('process', sample.process, PROCESSES)}-{sample.role}"
        settings = sample.settings
        root = settings.distort.folder if settings.distort else cache_folder()
        code = code_fingerprint(TRIGGER_STAGES if settings.trigger.paths else OFFLINE_STAGES, settings.generator.engine)
        self._description = sample.description | {"processor": executor.processor}
        self._folder = root / f"{self._name}-{short_hash([self._description, code])}"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out: they wait, and then find the events made. The lock ends with its process."""
        lock = FileLock(self._folder / "lock")
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            lock.acquire(blocking=False)
        except Timeout:
            say(f"Waiting for another run that is using {self._folder}")
            lock.acquire()
        except OSError as error:
            raise InputError(
                f"cannot use the sample cache {self._folder}: {error.strerror}; set TAGBED_CACHE"
            ) from None
        try:
            for left_by_a_kill in self._folder.glob(".*.partial"):
                left_by_a_kill.unlink()
            yield
        finally:
            lock.release()

    def _path(self, block: range, kind: str = "events") -> Path:
        return self._folder / f"{block.start:010d}-{kind}.h5"

    def missing(self, blocks: Sequence[range]) -> dict[range, range]:
        """The event numbers that each incomplete block lacks."""
        lacking = {block: range(block.start + stored_events(self._path(block)), block.stop) for block in blocks}
        return {block: numbers for block, numbers in lacking.items() if numbers}

    def fill(self, blocks: Sequence[range]) -> None:
        """Simulate what these blocks lack, in one stream of tasks so that no worker waits between blocks."""
        missing = self.missing(blocks)
        task = partial(simulated, self._sample, ("jet_tracks",), ())
        tasks = {block: list(self._sample.batches(numbers.start, numbers.stop)) for block, numbers in missing.items()}
        made = self._executor.map(task, chain.from_iterable(tasks.values()))
        with progress(self._name, sum(map(len, missing.values()))) as advance:
            for block, numbers in missing.items():
                with write_sample(self._path(block), self._description) as writer:
                    if numbers.start > block.start:
                        writer.append(self.read(range(block.start, numbers.start), None))
                    for part in tasks[block]:
                        writer.append(next(made))
                        advance(len(part))
                    for outdated in self._folder.glob(self._path(block, "scores-*").name):
                        outdated.unlink()

    def read(self, block: range, tables: Sequence[str] | None) -> Batch:
        """Tables of a filled block, which is simulated again if it proves damaged."""
        try:
            return _read(self._path(block), tables, len(block))
        except UnreadableFileError as error:
            say(f"{error}; simulating it again")
        self._path(block).unlink(missing_ok=True)
        self.fill([block])
        return _read(self._path(block), tables, len(block))

    def read_scores(self, block: range, taggers: Sequence[AnyTagger]) -> Table:
        """The taggers' scores for a filled block, computed if they are not stored."""
        found = {own.name: table for own in taggers if (table := self._stored_scores(block, own)) is not None}
        found |= self._new_scores(block, [own for own in taggers if own.name not in found])
        columns = {own.name: found[own.name][found[own.name].columns[0]] for own in taggers}
        return Table.from_columns(columns, found[taggers[0].name].offsets)

    def _scores_path(self, block: range, tagger: AnyTagger) -> Path:
        return self._path(block, f"scores-{short_hash([tagger.fingerprint, library_version('onnxruntime')])}")

    def _stored_scores(self, block: range, tagger: AnyTagger) -> Table | None:
        if tagger.fingerprint and stored_events(path := self._scores_path(block, tagger)) >= len(block):
            with suppress(UnreadableFileError):
                return _read(path, ["scores"], len(block))["scores"]
        return None

    def _new_scores(self, block: range, taggers: Sequence[AnyTagger]) -> dict[str, Table]:
        """Computed together, so that the taggers share their inputs, and stored apart."""
        if not taggers:
            return {}
        inputs = self.read(block, list(dict.fromkeys(chain.from_iterable(map(tagger_tables, taggers)))))
        shares = np.array_split(np.arange(len(block)), min(self._executor.workers, len(block)))
        parts = self._executor.map(partial(scores, taggers), (take_events(inputs, share) for share in shares))
        every = Table.concatenate(list(parts))
        tables = {own.name: Table.from_columns({own.name: every[own.name]}, every.offsets) for own in taggers}
        for tagger in (own for own in taggers if own.fingerprint):
            description = {"tagger": tagger.name, "fingerprint": tagger.fingerprint}
            with write_sample(self._scores_path(block, tagger), description) as writer:
                writer.append({"scores": tables[tagger.name]})
        return tables


def stored_events(path: Path) -> int:
    """The events in a file, 0 if it is missing or cannot be opened."""
    try:
        with open_sample(path) as file:
            return file.n_events
    except UnreadableFileError:
        return 0


def _read(path: Path, tables: Sequence[str] | None, events: int) -> Batch:
    with open_sample(path) as file:
        return file.read(tables, stop=events)
