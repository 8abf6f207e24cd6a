"""`tagbed export` and `tagbed add-scores`: samples out to the field's tools, and their scores back in."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from tagbed.core.errors import InputError, choose
from tagbed.core.random import named_key
from tagbed.core.schema import LAYOUTS
from tagbed.core.schema.collections import COLLECTIONS, as_jets, table_name
from tagbed.core.tables import Array, Batch, Table
from tagbed.formats.columns import open_columns
from tagbed.formats.ftag import write_ftag
from tagbed.formats.nanoaod import write_nanoaod
from tagbed.formats.output import check_output, whole_file
from tagbed.formats.samples import SampleReader, open_sample, with_weights_scaled, write_sample
from tagbed.taggers.own import UNTAGGABLE
from tagbed.view import view

FilePath = str | PathLike[str]

FORMATS = ("ftag", "nanoaod", "parquet")
EVENT, JET = "eventNumber", "jetIndex"


def run_number(description: Mapping[str, Any]) -> int:
    """The same for two samples if their event numbers mean the same collisions. It is never 1, CMS's for simulation."""
    source = description.get("source_key") or (description["seed"], description["role"], description["source"])
    return 2 + int(named_key(str(source))) % (2**31 - 2)


def _batches(file: SampleReader, tables: Sequence[str]) -> Iterator[Batch]:
    factor = file.weight_factor()
    return (with_weights_scaled(batch, factor) for batch in file.batches(tables))


def _collection(file: SampleReader, path: Path, name: str) -> str:
    if (collection := choose("collection", name, COLLECTIONS)) not in file.tables:
        raise InputError(f"{path} has no {collection}: make it with --keep {collection}")
    return collection


def _write_parquet(path: Path, file: SampleReader) -> None:
    cross_section = sum(batch["events"]["weight"].sum() for batch in _batches(file, ["events"]))
    attrs, run = file.description | {"tagbed_cross_section": float(cross_section)}, run_number(file.description)
    groups = (ak.with_field(view(batch, attrs), run, "run") for batch in _batches(file, file.tables))
    ak.to_parquet_row_groups(groups, path, extensionarray=True)


def export(file: FilePath, format: str, out: FilePath, *, collection: str = "jets", force: bool = False) -> None:
    """Write a sample file as ATLAS training HDF5 (of one `collection`), NanoAOD or Parquet, a piece at a time."""
    path, out, format = Path(file), Path(out), choose("format", format, FORMATS)
    check_output(out, force, [path])
    if format != "ftag" and collection != "jets":
        raise InputError(f"{format} holds every collection, so none can be chosen")
    with whole_file(out) as temporary, open_sample(path) as sample:
        if format == "parquet":
            _write_parquet(temporary, sample)
        elif format == "nanoaod":
            unused = ("hits", "cells", "muon_stubs", "tracks", "track_labels")
            tables = [
                name
                for name in sample.tables
                if name not in unused
                and (LAYOUTS[name].like or name) not in ("jet_tracks", "jet_track_labels", "jet_vertices")
            ]
            write_nanoaod(temporary, _batches(sample, tables), run_number(sample.description))
        else:
            own = _collection(sample, path, collection)
            tables = [
                table_name(own, name)
                for name in ("events", "jets", "jet_labels", "scores", "jet_tracks", "jet_track_labels")
            ]
            if tables[-1] not in sample.tables:
                raise InputError(f"ftag needs each jet's tracks: make {path} with --keep jet_tracks")
            write_ftag(
                temporary, (as_jets(b, own) for b in _batches(sample, [t for t in tables if t in sample.tables]))
            )


def _read_scores(path: Path, names: Sequence[str], tree: str) -> dict[str, Array]:
    """The identifiers and the named scores, sorted by the former. A name may stand below a dataset, as jets/NAME."""
    with open_columns(path, tree) as file:
        below = {name.rpartition("/")[2]: name for name in reversed(file.names)}
        columns = {name: file.read(below[choose(f"column of {path}", name, below)]) for name in (EVENT, JET, *names)}
    if len({len(values) for values, _ in columns.values()}) > 1 or any(
        counts is not None for _, counts in columns.values()
    ):
        raise InputError(f"{path} must have one row for each jet, with one number in each column")
    if broken := [name for name, (values, _) in columns.items() if not np.isfinite(values).all()]:
        raise InputError(f"{broken[0]} in {path} has a value that is not a finite number")
    keys = _keys(columns[EVENT][0], columns[JET][0])
    order = np.argsort(keys)
    if len(twice := np.flatnonzero(np.diff(keys[order]) == 0)):
        raise InputError(
            f"{path} has two rows for jet {keys[order[twice[0]]] % 1024} of event {keys[order[twice[0]]] // 1024}"
        )
    return {"": keys[order]} | {name: columns[name][0][order].astype(np.float32) for name in names}


def _keys(event: Array, jet: Array) -> Array:
    return np.asarray(event.astype(np.int64) * 1024 + jet.astype(np.int64))


def add_scores(
    file: FilePath,
    scores: FilePath,
    names: Sequence[str],
    out: FilePath,
    *,
    collection: str = "jets",
    tree: str = "jets",
    force: bool = False,
) -> None:
    """Copy a sample file with further scores, from a table with a row for each jet, in any order.

    Rows are joined on `eventNumber` and `jetIndex`. Only a jet that is not taggable may lack its row.
    """
    path, names = Path(file), [names] if isinstance(names, str) else list(names)
    check_output(Path(out), force, [path, Path(scores)])
    given = _read_scores(Path(scores), names, tree)
    with write_sample(Path(out), {}) as writer, open_sample(path) as sample:
        own, numbers = _collection(sample, path, collection), sample.read(["events"])["events"]["number"]
        if len(np.unique(numbers)) < len(numbers):
            raise InputError(f"{path} repeats an event number, so scores cannot be joined on it")
        stored, joined = table_name(own, "scores"), 0
        for batch in sample.batches(sample.tables):
            jets = batch[own]
            columns = {name: batch[stored][name] for name in batch[stored].columns} if stored in batch else {}
            if taken := [
                name
                for name in names
                if name in (*columns, *jets.columns, *batch[table_name(own, "jet_labels")].columns)
            ]:
                raise InputError(f"the {own} of {path} already have a column {taken[0]!r}")
            keys = _keys(batch["events"]["number"][jets.event_index], jets.local_index)
            rows = np.searchsorted(given[""], keys)
            found = np.append(given[""], -1)[rows] == keys
            if len(missing := keys[~found & jets["taggable"]]):
                raise InputError(f"{scores} has no row for jet {missing[0] % 1024} of event {missing[0] // 1024}")
            columns |= {name: np.append(given[name], UNTAGGABLE)[np.where(found, rows, -1)] for name in names}
            writer.append(batch | {stored: Table.from_columns(columns, jets.offsets)})
            joined += found.sum()
        if joined < len(given[""]):
            raise InputError(
                f"{scores} has {len(given['']) - joined} rows for jets that {path} lacks: it is of another sample"
            )
        writer.description = sample.description | {"taggers": sample.description["taggers"] | dict.fromkeys(names, "")}
