"""`tagbed add-scores`: scores that were computed elsewhere, joined to a sample file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tagbed.core.errors import InputError, choose
from tagbed.core.schema.collections import table_name
from tagbed.core.tables import Array, Table
from tagbed.formats.columns import open_columns
from tagbed.formats.output import FilePath, check_output
from tagbed.formats.samples import open_sample, stored_collection, write_sample
from tagbed.taggers.own import LOWEST_SCORE

EVENT, JET = "eventNumber", "jetIndex"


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
        own, numbers = stored_collection(sample, path, collection), sample.read(["events"])["events"]["number"]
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
            columns |= {name: np.append(given[name], LOWEST_SCORE)[np.where(found, rows, -1)] for name in names}
            writer.append(batch | {stored: Table.from_columns(columns, jets.offsets)})
            joined += found.sum()
        if joined < len(given[""]):
            raise InputError(
                f"{scores} has {len(given['']) - joined} rows for jets that {path} lacks: it is of another sample"
            )
        writer.description = sample.description | {"taggers": sample.description["taggers"] | dict.fromkeys(names, "")}
