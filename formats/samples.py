"""Sample files: HDF5 with one dataset for each column. docs/files.md gives the layout."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin
import numpy as np

from tagbed.core.errors import InputError, choose
from tagbed.core.schema import LAYOUTS
from tagbed.core.schema.collections import COLLECTIONS
from tagbed.core.tables import Array, Batch, Table
from tagbed.formats.hdf5 import hdf5_output
from tagbed.formats.output import whole_file
from tagbed.formats.stored_scores import stored_working_points

FORMAT_VERSION = 2
_VERSION_KEY = "tagbed_sample_format"

_COMPRESSION = hdf5plugin.Blosc2(cname="zstd", clevel=1, filters=hdf5plugin.Blosc2.SHUFFLE)
_CHUNK_ROWS = 1 << 16
_CHUNK_CACHE = 8 * _CHUNK_ROWS  # bytes for each open column: just enough for the chunk being filled or read
# A write costs about 0.2 ms a column whatever its size, so small batches wait until they fill this many bytes.
_BUFFER_BYTES = 1 << 24
_PIECE_BYTES = 1 << 24  # that are read at a time


class UnreadableFileError(InputError):
    """A sample file is missing, foreign, damaged or of a newer format."""


class SampleWriter:
    """Appends batches to an open file. `description` is stored last, so it may change until then."""

    def __init__(self, file: h5py.File, check: Callable[[], None], description: Mapping[str, Any]) -> None:
        self.description = dict(description)
        self._file, self._check = file, check
        self._waiting: list[Batch] = []
        self._waiting_bytes = 0
        self._datasets: dict[str, h5py.Dataset] = {}
        self._rows: dict[str, int] = {}

    def append(self, batch: Batch) -> None:
        self._waiting.append(batch)
        self._waiting_bytes += sum(table.rows.nbytes + table.offsets.nbytes for table in batch.values())
        if self._waiting_bytes >= _BUFFER_BYTES:
            self.flush()

    def flush(self) -> None:
        for name in self._waiting[0] if self._waiting else ():
            self._write_table(name, [batch[name] for batch in self._waiting])
        self._waiting, self._waiting_bytes = [], 0
        self._check()

    def _write_table(self, name: str, parts: Sequence[Table]) -> None:
        if name not in self._rows:
            self._create_table(name, parts[0].rows.dtype)
        ends = self._rows[name] + np.cumsum(np.concatenate([part.counts for part in parts]))
        self._extend(f"offsets/{name}", ends)
        for column in parts[0].columns:
            self._extend(f"tables/{name}/{column}", np.concatenate([part[column] for part in parts]))
        self._rows[name] += sum(map(len, parts))

    def _create_table(self, name: str, dtype: np.dtype[np.void]) -> None:
        layout = LAYOUTS[name]
        declared = {column.name: column for column in layout.columns}
        self._file["tables"].create_group(name, track_order=True).attrs["meaning"] = layout.meaning
        self._create(f"offsets/{name}", np.dtype(np.int64), length=1)
        for column in dtype.names or ():
            dataset = self._create(f"tables/{name}/{column}", dtype[column], length=0)
            if column in declared:
                dataset.attrs.update(unit=declared[column].unit, meaning=declared[column].meaning)
        self._rows[name] = 0

    def _create(self, path: str, dtype: np.dtype[Any], length: int) -> h5py.Dataset:
        self._datasets[path] = self._file.create_dataset(
            path,
            shape=(length, *dtype.shape),
            dtype=dtype.base,
            maxshape=(None, *dtype.shape),
            chunks=(_CHUNK_ROWS, *dtype.shape),
            compression=_COMPRESSION,
            fletcher32=True,
        )
        return self._datasets[path]

    def _extend(self, path: str, values: Array) -> None:
        dataset = self._datasets[path]
        start = len(dataset)
        dataset.resize(start + len(values), axis=0)
        dataset[start:] = values


@contextmanager
def write_sample(path: Path, description: Mapping[str, Any]) -> Iterator[SampleWriter]:
    """A writer whose file appears at `path` only when the block has ended without an error."""
    # The HDF5 1.10 layout has checksums on its own records, as fletcher32 has on ours.
    with (
        whole_file(path) as temporary,
        hdf5_output(temporary, libver=("v110", "v110"), rdcc_nbytes=_CHUNK_CACHE) as (file, check),
    ):
        file.create_group("tables", track_order=True)
        writer = SampleWriter(file, check, description)
        yield writer
        writer.flush()
        file.attrs.update({_VERSION_KEY: FORMAT_VERSION, "description": json.dumps(writer.description)})


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, KeyError, RuntimeError, ValueError, AttributeError) as error:
        raise UnreadableFileError(f"{path} is damaged or not a sample file: {' '.join(str(error).split())}") from None


class SampleReader:
    """An open sample file."""

    def __init__(self, file: h5py.File, path: Path) -> None:
        self._file, self._path = file, path
        self.description: dict[str, Any] = json.loads(file.attrs["description"])
        if file.attrs[_VERSION_KEY] == 1:
            self.description["working_points"] = stored_working_points(self.description)
        self.tables: tuple[str, ...] = tuple(file["tables"])
        self.n_events: int = len(file["offsets"][self.tables[0]]) - 1
        self._opened: dict[str, tuple[h5py.Dataset, dict[str, h5py.Dataset]]] = {}

    def read(self, tables: Iterable[str] | None = None, start: int = 0, stop: int | None = None) -> Batch:
        """These tables, or all, for the events [start:stop], with the weights raw."""
        start, stop, _ = slice(start, stop).indices(self.n_events)
        names = self.tables if tables is None else [choose("table", name, self.tables) for name in tables]
        with _reading(self._path):
            return {name: self._read_table(name, start, max(start, stop)) for name in names}

    def batches(self, tables: Sequence[str]) -> Iterator[Batch]:
        """Those tables, in pieces of about the same size in memory."""
        with _reading(self._path):
            size = sum(column.nbytes for name in tables for column in self._datasets(name)[1].values())
        events = max(1, self.n_events * _PIECE_BYTES // max(size, 1))
        return (self.read(tables, start, start + events) for start in range(0, self.n_events, events))

    def weight_factor(self) -> float:
        """What turns this file's raw weights into pb."""
        with _reading(self._path):
            events = self._file["tables/events"]
            return weight_factor(events["weight"][:], events["trials"][:], self.description.get("cross_section"))

    def _datasets(self, name: str) -> tuple[h5py.Dataset, dict[str, h5py.Dataset]]:
        """A table's offsets and columns. They stay open, so that a chunk is unpacked once for all its pieces."""
        if name not in self._opened:
            self._opened[name] = self._file["offsets"][name], dict(self._file["tables"][name].items())
        return self._opened[name]

    def _read_table(self, name: str, start: int, stop: int) -> Table:
        all_offsets, columns = self._datasets(name)
        offsets = all_offsets[start : stop + 1]
        dtype = np.dtype([(column, values.dtype, values.shape[1:]) for column, values in columns.items()], align=True)
        rows = np.zeros(offsets[-1] - offsets[0], dtype)
        for column, values in columns.items():
            rows[column] = values[offsets[0] : offsets[-1]]
        return Table(rows, offsets - offsets[0])


def is_sample(path: Path) -> bool:
    """Whether a file says that it is one, of any format version."""
    with suppress(OSError), h5py.File(path, "r", locking=False) as file:
        return _VERSION_KEY in file.attrs
    return False


@contextmanager
def open_sample(path: Path) -> Iterator[SampleReader]:
    """A reader. UnreadableFileError is raised here or by a read inside the block."""
    if not path.is_file():
        raise UnreadableFileError(f"cannot read {path}: no such file")
    with _reading(path):
        file = h5py.File(path, "r", locking=False, rdcc_nbytes=_CHUNK_CACHE)
    with file:
        with _reading(path):
            if (version := file.attrs.get(_VERSION_KEY)) is None:
                raise UnreadableFileError(f"{path} is not a tagbed sample file")
            if version > FORMAT_VERSION:
                raise UnreadableFileError(
                    f"{path} has sample format {version}; this tagbed reads up to {FORMAT_VERSION}"
                )
            reader = SampleReader(file, path)
        yield reader


def weight_factor(weights: Array, trials: Array, cross_section: float | None = None) -> float:
    """What turns a whole sample's raw weights into pb: they then sum to the cross section, stated or estimated."""
    total = float(np.sum(np.ascontiguousarray(weights)))
    return abs(cross_section / total) if cross_section and total else 1.0 / float(np.sum(trials))


def with_weights_scaled(batch: Batch, factor: float) -> Batch:
    """The batch with its event weights multiplied by `factor`."""
    events = batch["events"].rows.copy()
    events["weight"] *= factor
    return batch | {"events": Table.per_event(events)}


def stored_collection(file: SampleReader, path: Path, name: str) -> str:
    if (collection := choose("collection", name, COLLECTIONS)) not in file.tables:
        raise InputError(f"{path} has no {collection}: make it with --keep {collection}")
    return collection
