"""Flat typed rows with event offsets: what every stage takes and gives."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Row = Any  # one record of a structured array, as a kernel sees it


def offsets_of(counts: Array) -> Array:
    """Where each group starts, and the last one ends, given the groups' sizes."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.add.accumulate(counts, out=offsets[1:], dtype=np.int64)
    return offsets


def ranges(starts: Array, counts: Array) -> Array:
    """The indices start, ..., start + count - 1 of each group, joined."""
    offsets = offsets_of(counts)
    indices: Array = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts)
    return indices


@dataclass(frozen=True)
class Table:
    """One collection for a run of events. Event i owns `rows[offsets[i]:offsets[i + 1]]`.

    `rows` is a structured array, which kernels take whole; `table["pt"]` is one column. A column that points into
    another table counts from the start of its own event, with -1 for none.
    """

    rows: Array
    offsets: Array

    @classmethod
    def from_columns(cls, columns: Mapping[str, Array], offsets: Array | None = None) -> Self:
        """A table of these columns; without offsets, one row an event."""
        length = len(next(iter(columns.values()))) if offsets is None else offsets[-1]
        rows = np.empty(length, [(name, column.dtype) for name, column in columns.items()])
        for name, column in columns.items():
            rows[name] = column
        return cls.per_event(rows) if offsets is None else cls(rows, offsets)

    @classmethod
    def per_event(cls, rows: Array) -> Self:
        """A table with one row an event."""
        return cls(rows, np.arange(len(rows) + 1))

    @classmethod
    def concatenate(cls, tables: Sequence["Table"]) -> Self:
        """The events of several tables, in order."""
        counts = np.concatenate([table.counts for table in tables])
        first = tables[0].rows
        plain = np.dtype((np.void, first.itemsize))  # numpy copies records field by field, but bytes at once
        parts = [np.asarray(table.rows, first.dtype).view(plain) for table in tables]
        return cls(np.concatenate(parts).view(first.dtype), offsets_of(counts))

    def __getitem__(self, column: str) -> Array:
        return self.rows[column]

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.rows.dtype.names or ()

    @property
    def n_events(self) -> int:
        return len(self.offsets) - 1

    @property
    def counts(self) -> Array:
        """Rows in each event."""
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def event_index(self) -> Array:
        """For each row, the position of its event."""
        return np.repeat(np.arange(self.n_events), self.counts)

    @property
    def local_index(self) -> Array:
        """For each row, its position in its event."""
        return np.asarray(np.arange(len(self)) - np.repeat(self.offsets[:-1], self.counts))

    def rows_of(self, pointers: Array, owner: "Table") -> Array:
        """The rows of this table to which a column of another, `owner`, points."""
        rows: Array = pointers + np.repeat(self.offsets[:-1], owner.counts)
        return rows

    def looked_up(self, values: Array, pointers: "Table", missing: Any) -> Array:
        """For each row of a table of pointers into this one, the value at that row, or `missing` for -1."""
        return np.append(values, missing)[np.where(pointers.rows < 0, -1, self.rows_of(pointers.rows, pointers))]

    def take_events(self, events: Array | slice) -> "Table":
        """The events picked by a mask, indices or a slice."""
        counts = self.counts[events]
        return Table(self.rows.take(ranges(self.offsets[:-1][events], counts)), offsets_of(counts))

    def where(self, keep: Array) -> "Table":
        """The rows picked by a mask. Columns elsewhere that point into this table no longer hold for the result."""
        return Table(self.rows.compress(keep), offsets_of(keep)[self.offsets])

    def as_dtype(self, dtype: np.dtype[np.void]) -> "Table":
        """Only the columns of that type, in its layout."""
        return Table(self.rows[list(dtype.names or ())].astype(dtype), self.offsets)

    def sorted_within_events(self, values: Array, keep: Array) -> "Table":
        """The indices in their events of the rows picked by a mask, by rising float32 value and then by index."""
        rows, offsets = np.flatnonzero(keep), offsets_of(keep)[self.offsets]
        counts, word = np.diff(offsets), values[rows].astype(np.float32).view(np.int32)
        rising = (word ^ ((word >> 31) & 0x7FFFFFFF)).astype(np.int64)  # floats in the order of integers
        order = np.argsort((np.repeat(np.arange(self.n_events), counts) << 32) + rising, kind="stable")
        return Table(rows[order] - np.repeat(self.offsets[:-1], counts), offsets)


Batch = dict[str, Table]  # the tables of the same events, by their names in tagbed.core.schema


def take_events(batch: Batch, events: Array | slice) -> Batch:
    """The events picked by a mask, indices or a slice, in every table."""
    return {name: table.take_events(events) for name, table in batch.items()}


def concatenate(batches: Iterable[Batch]) -> Batch:
    """The events of one or more batches, in order."""
    parts = list(batches)
    return {name: Table.concatenate([part[name] for part in parts]) for name in parts[0]}
