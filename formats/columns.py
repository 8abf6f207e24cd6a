"""Named columns of files that tagbed did not make: ROOT trees, Parquet, HDF5 and text tables."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import awkward as ak
import h5py
import hdf5plugin  # noqa: F401  (its import registers the filters that others compress with)
import numpy as np

from tagbed.core.errors import InputError
from tagbed.core.tables import Array
from tagbed.formats.provenance import source_of


@dataclass(frozen=True)
class ColumnFile:
    path: Path
    names: Sequence[str]
    _read: Callable[[str], Any]
    # Any of sum_of_weights, cross_section, process, group and the description of the sample that was exported.
    totals: Mapping[str, Any] = field(default_factory=dict)

    def read(self, name: str, *, with_gaps: bool = False) -> tuple[Array, Array | None]:
        """A column's numbers, flat, and each row's count of them; None if a row has a single number.

        `with_gaps` allows missing numbers, which become NaN.
        """
        column = ak.Array(self._read(name))
        if with_gaps and not column.fields:
            column = ak.fill_none(column, np.float32(np.nan), axis=-1)
        if column.ndim > 2 or column.fields or ak.any(ak.is_none(column, axis=-1)):
            raise InputError(f"{name} in {self.path} must hold a number, or a list of numbers, in every row")
        values = ak.to_numpy(ak.flatten(column, axis=None)) if len(column) else np.zeros(0)
        if values.dtype.kind not in "fiub":
            raise InputError(f"{name} in {self.path} holds text, not numbers")
        return np.asarray(values), ak.to_numpy(ak.num(column)) if column.ndim == 2 else None


@contextmanager
def _root(path: Path, tree: str) -> Iterator[ColumnFile]:
    import uproot  # slow to import

    with uproot.open(path) as file:
        if tree not in file:
            raise InputError(f"{path} has no tree {tree!r}, only {', '.join(file.keys(cycle=False)) or 'nothing'}")
        runs, totals = file["Runs"] if "Runs" in file else {}, dict[str, Any]()  # noqa: SIM401  (uproot's get fails on a missing key)
        for branch, key in (
            ("genEventSumw", "sum_of_weights"),
            ("genEventSumw_", "sum_of_weights"),
            ("crossSection", "cross_section"),
        ):
            if branch in runs:
                values = ak.to_numpy(runs[branch].array())
                totals[key] = float(values.sum() if key == "sum_of_weights" else values.mean())
        totals |= {key: str(file[f"tagbed_{key}"]) for key in ("process", "group") if f"tagbed_{key}" in file}
        if "tagbed_description" in file:
            totals["description"] = json.loads(str(file["tagbed_description"]))
        yield ColumnFile(path, file[tree].keys(), lambda name: file[tree][name].array(), totals)


def _leaves(kind: Any, fields: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """For each column that Parquet stores of an Arrow type, in its order, the record fields that lead to it."""
    import pyarrow as pa  # slow to import

    kind = getattr(kind, "storage_type", kind)
    if not kind.num_fields:
        yield fields
    for inner in map(kind.field, range(kind.num_fields)):
        yield from _leaves(inner.type, (*fields, inner.name) if pa.types.is_struct(kind) else fields)


@contextmanager
def _parquet(path: Path, tree: str) -> Iterator[ColumnFile]:
    """A field of a record is named RECORD.FIELD. Awkward's reader would take a name's own dots and stars as syntax."""
    import pyarrow as pa  # slow to import
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        leaves = zip(_leaves(pa.struct(file.schema_arrow)), file.schema, strict=True)
        found = {".".join(fields): (fields, stored.path) for fields, stored in leaves}

        def read(name: str) -> Any:
            fields, stored = found[name]
            return ak.from_arrow(file.read([stored]).replace_schema_metadata())[fields]

        attrs = json.loads((file.schema_arrow.metadata or {}).get(b"AWKWARD_ATTRS", b"{}"))
        yield ColumnFile(path, list(found), read, _exported_totals(attrs))


def _exported_totals(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """What tagbed's Parquet says of its sample; nothing for any other."""
    totals: dict[str, Any] = {}
    if "tagbed_cross_section" in attrs:
        totals = {**source_of(attrs), "cross_section": attrs["tagbed_cross_section"]}
        totals["description"] = attrs
    return totals


@contextmanager
def _hdf5(path: Path, tree: str) -> Iterator[ColumnFile]:
    """A dataset is named by its path, and a field of one as DATASET/FIELD."""
    with h5py.File(path, "r", locking=False) as file:
        found: dict[str, Any] = {}

        def visit(name: str, own: Any) -> None:
            if isinstance(own, h5py.Dataset) and own.ndim:
                fields = {f"{name}/{column}": own.fields(column) for column in own.dtype.names or ()}
                found.update(fields or {name: own})

        file.visititems(visit)
        yield ColumnFile(path, list(found), lambda name: own if (own := found[name][:]).dtype != object else list(own))


@contextmanager
def _text(heading: str, path: Path, tree: str) -> Iterator[ColumnFile]:
    from tagbed.formats.delimited import DelimitedTable  # pyarrow is slow to import

    table = DelimitedTable.read(path, heading)
    yield ColumnFile(path, [name for name in table.names if name], table.numbers)


_READERS = {".root": _root, ".parquet": _parquet, ".h5": _hdf5, ".hdf5": _hdf5}
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")


@contextmanager
def open_columns(path: Path, tree: str, heading: str | None = None) -> Iterator[ColumnFile]:
    """By the file's suffix. `tree` is the one to read of a ROOT file.

    A text table is read only with `heading`, a column's name by which its header is found.
    """
    readers: dict[str, Callable[[Path, str], AbstractContextManager[ColumnFile]]] = dict(_READERS)
    if heading is not None:
        readers |= dict.fromkeys(_TEXT_SUFFIXES, partial(_text, heading))
    if not path.is_file():
        raise InputError(f"cannot read {path}: no such file")
    if path.suffix.lower() not in readers:
        raise InputError(f"cannot read {path}: its name must end in one of {', '.join(readers)}")
    try:
        with readers[path.suffix.lower()](path, tree) as file:
            yield file
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the libraries' errors share no other base
        raise InputError(f"{path} is damaged or not what its name says: {' '.join(str(error).split())[:200]}") from None
