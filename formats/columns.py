"""Named columns of files that tagbed did not make: ROOT trees, Parquet, HDF5 and CSV."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import awkward as ak
import h5py
import hdf5plugin  # noqa: F401  (its import registers the filters that others compress with)
import numpy as np

from tagbed.core.errors import InputError
from tagbed.core.tables import Array
from tagbed.formats.samples import source_of


@dataclass(frozen=True)
class ColumnFile:
    path: Path
    names: Sequence[str]
    _read: Callable[[str], Any]
    totals: Mapping[str, Any] = field(default_factory=dict)  # any of sum_of_weights, cross_section and process

    def read(self, name: str) -> tuple[Array, Array | None]:
        """A column's numbers, flat, and each row's count of them; None if a row has a single number."""
        column = ak.Array(self._read(name))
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
        yield ColumnFile(path, file[tree].keys(), lambda name: file[tree][name].array(), totals)


@contextmanager
def _parquet(path: Path, tree: str) -> Iterator[ColumnFile]:
    names = ak.metadata_from_parquet(path)["form"].columns()

    def read(name: str) -> Any:
        return ak.from_parquet(path, columns=name)[tuple(name.split("."))]

    attrs, totals = ak.from_parquet(path, columns=names[0], row_groups={0}).attrs, {}
    if "tagbed_cross_section" in attrs:
        totals = {**source_of(attrs), "cross_section": attrs["tagbed_cross_section"]}
    yield ColumnFile(path, names, read, totals)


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
def _csv(path: Path, tree: str) -> Iterator[ColumnFile]:
    from pyarrow import csv

    table = csv.read_csv(path)
    columns = {
        name.strip(): column for name, column in zip(table.column_names, table.columns, strict=True) if name.strip()
    }
    yield ColumnFile(path, list(columns), lambda name: ak.from_arrow(columns[name]))


_READERS = {".root": _root, ".parquet": _parquet, ".h5": _hdf5, ".hdf5": _hdf5, ".csv": _csv}


@contextmanager
def open_columns(path: Path, tree: str) -> Iterator[ColumnFile]:
    """By the file's suffix. `tree` is the one to read of a ROOT file."""
    if not path.is_file():
        raise InputError(f"cannot read {path}: no such file")
    if path.suffix.lower() not in _READERS:
        raise InputError(f"cannot read {path}: its name must end in one of {', '.join(_READERS)}")
    try:
        with _READERS[path.suffix.lower()](path, tree) as file:
            yield file
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the libraries' errors share no other base
        raise InputError(f"{path} is damaged or not what its name says: {' '.join(str(error).split())[:200]}") from None
