"""`tagbed export`: samples for the field's tools."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import awkward as ak

from tagbed.commands.arguments import public
from tagbed.commands.view import view
from tagbed.core.errors import InputError, choose
from tagbed.core.schema import LAYOUTS
from tagbed.core.schema.collections import as_jets, table_name
from tagbed.core.tables import Batch
from tagbed.formats.ftag import write_ftag
from tagbed.formats.nanoaod import write_nanoaod
from tagbed.formats.output import FilePath, check_output, whole_file
from tagbed.formats.provenance import run_number, source_of
from tagbed.formats.samples import SampleReader, open_sample, stored_collection, with_weights_scaled

FORMATS = ("ftag", "nanoaod", "parquet")


def _batches(file: SampleReader, tables: Sequence[str]) -> Iterator[Batch]:
    factor = file.weight_factor()
    return (with_weights_scaled(batch, factor) for batch in file.batches(tables))


def _write_parquet(path: Path, file: SampleReader) -> None:
    cross_section = sum(batch["events"]["weight"].sum() for batch in _batches(file, ["events"]))
    attrs, run = file.description | {"tagbed_cross_section": float(cross_section)}, run_number(file.description)
    groups = (ak.with_field(view(batch, attrs), run, "run") for batch in _batches(file, file.tables))
    ak.to_parquet_row_groups(groups, path, extensionarray=True)


@contextmanager
def _writing(out: Path) -> Iterator[None]:
    """Report a failed write as the system's error for `out`. pyarrow hides it behind another as it closes the file."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        cause: BaseException | None = error
        while cause is not None:
            if isinstance(cause, OSError) and cause.errno:
                raise OSError(cause.errno, os.strerror(cause.errno), str(out)) from None
            cause = cause.__context__
        raise


@public
def export(file: FilePath, format: str, out: FilePath, *, collection: str = "jets", force: bool = False) -> None:
    """Write a sample file for the field's tools, a piece at a time.

    Parameters
    ----------
    file
        One sample file.
    format
        "ftag" for ATLAS's training HDF5, "nanoaod" or "parquet".
    out, force
        The file to write, and whether it may be overwritten. It appears whole or not at all.
    collection
        The jets of an "ftag" file. The other formats hold every collection.
    """
    path, out, format = Path(file), Path(out), choose("format", format, FORMATS)
    check_output(out, force, [path])
    if format != "ftag" and collection != "jets":
        raise InputError(f"{format} holds every collection, so none can be chosen")
    with _writing(out), whole_file(out) as temporary, open_sample(path) as sample:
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
            texts = {**source_of(sample.description), "description": json.dumps(sample.description)}
            write_nanoaod(temporary, _batches(sample, tables), run_number(sample.description), texts)
        else:
            own = stored_collection(sample, path, collection)
            tables = [
                table_name(own, name)
                for name in ("events", "jets", "jet_labels", "scores", "jet_tracks", "jet_track_labels")
            ]
            if tables[-1] not in sample.tables:
                raise InputError(f"ftag needs each jet's tracks: make {path} with --keep jet_tracks")
            write_ftag(
                temporary, (as_jets(b, own) for b in _batches(sample, [t for t in tables if t in sample.tables]))
            )
