"""`tagbed add-scores`: scores that were computed elsewhere, joined to a sample file."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from tagbed.commands.arguments import public
from tagbed.core.errors import InputError, choose
from tagbed.core.schema.collections import COLLECTIONS, table_name
from tagbed.core.tables import Array, Table
from tagbed.formats.columns import open_columns
from tagbed.formats.output import FilePath, check_output
from tagbed.formats.samples import open_sample, stored_collection, write_sample
from tagbed.taggers.own import LOWEST_SCORE, check_score_name

EVENT, JET = "eventNumber", "jetIndex"
_JET_SLOTS = 1024  # more than any event has jets


def _read_scores(path: Path, names: Sequence[str], tree: str) -> tuple[Array, dict[str, Array]]:
    """The rows' keys in rising order, and the named scores. A name may stand below a dataset, as jets/NAME."""
    with open_columns(path, tree, heading=EVENT) as file:
        below = {name.rpartition("/")[2]: name for name in reversed(file.names)}
        read = {
            name: file.read(below[choose(f"column of {path}", name, below)], with_gaps=name in names)
            for name in (EVENT, JET, *names)
        }
    if len({len(values) for values, _ in read.values()}) > 1 or any(counts is not None for _, counts in read.values()):
        raise InputError(f"{path} must have one row for each jet, with one number in each column")
    columns = {name: values for name, (values, _) in read.items()}
    for name in names:
        if len(unfit := columns[name][np.abs(columns[name]) > -LOWEST_SCORE]):
            raise InputError(f"{name} in {path} holds {unfit[0]}: a score is a finite number, or NaN if there is none")
    for name in (EVENT, JET):
        if len(unfit := columns[name][~np.isfinite(columns[name]) | (columns[name] != np.round(columns[name]))]):
            raise InputError(f"{name} in {path} must be a whole number in every row, not {unfit[0]}")
    if len(unfit := columns[JET][(columns[JET] < 0) | (columns[JET] >= _JET_SLOTS)]):
        raise InputError(f"{JET} in {path} must be a jet's position in its event, from 0, not {unfit[0]:.0f}")
    keys = _keys(columns[EVENT], columns[JET])
    order = np.argsort(keys)
    if len(twice := np.flatnonzero(np.diff(keys[order]) == 0)):
        raise InputError(f"{path} has two rows for {_jet_named(keys[order[twice[0]]])}")
    return keys[order], {name: columns[name][order].astype(np.float32) for name in names}


def _keys(event: Array, jet: Array) -> Array:
    return np.asarray(event.astype(np.int64) * _JET_SLOTS + jet.astype(np.int64))


def _jet_named(key: int) -> str:
    return f"jet {key % _JET_SLOTS} of event {key // _JET_SLOTS}"


@public
def add_scores(
    file: FilePath,
    scores: FilePath,
    names: Iterable[str],
    out: FilePath,
    *,
    collection: str = "jets",
    tree: str = "jets",
    force: bool = False,
) -> dict[str, int]:
    """Copy a sample file with further scores, and return for each name the number of scores that were NaN or empty.

    Those jets get the lowest score, and so count as untaggable.

    Parameters
    ----------
    file
        The sample file.
    scores
        A text, Parquet, HDF5 or ROOT table with a row for each jet, in any order. Rows are joined on `eventNumber`
        and `jetIndex`. Only a jet that is not taggable may lack its row.
    names
        The columns to add, as a list or separated by commas.
    out, force
        The sample file to write, and whether it may be overwritten.
    collection
        The jets that were scored.
    tree
        The one to read, if the table is a ROOT file.
    """
    path, scores, out, names = Path(file), Path(scores), Path(out), list(dict.fromkeys(names))
    if not names:
        raise InputError("give the name of at least one column to add")
    for name in names:
        check_score_name(name, choose("collection", collection, COLLECTIONS))
    check_output(out, force, [path, scores])
    given_keys, given = _read_scores(scores, names, tree)
    unscored = {name: int(np.isnan(values).sum()) for name, values in given.items()}
    if empty := [name for name in names if unscored[name] == len(given_keys) > 0]:
        raise InputError(f"{empty[0]} is NaN or empty in every row of {scores}")
    # Each gets a further entry at its end, for the jets without a row; fmax replaces NaN.
    given = {name: np.fmax(np.append(values, LOWEST_SCORE), LOWEST_SCORE) for name, values in given.items()}
    with write_sample(out, {}) as writer, open_sample(path) as sample:
        own, numbers = stored_collection(sample, path, collection), sample.read(["events"])["events"]["number"]
        if len(np.unique(numbers)) < len(numbers):
            raise InputError(f"{path} repeats an event number, so scores cannot be joined on it")
        stored, joined = table_name(own, "scores"), 0
        for batch in sample.batches(sample.tables):
            jets = batch[own]
            columns = {name: batch[stored][name] for name in batch[stored].columns} if stored in batch else {}
            if taken := [name for name in names if name in columns]:
                raise InputError(f"the {own} of {path} already have a column {taken[0]!r}")
            keys = _keys(batch["events"]["number"][jets.event_index], jets.local_index)
            rows = np.searchsorted(given_keys, keys)
            found = np.append(given_keys, -1)[rows] == keys
            if len(missing := keys[~found & jets["taggable"]]):
                raise InputError(f"{scores} has no row for {_jet_named(missing[0])}")
            columns |= {name: given[name][np.where(found, rows, -1)] for name in names}
            writer.append(batch | {stored: Table.from_columns(columns, jets.offsets)})
            joined += found.sum()
        if joined < len(given_keys):
            raise InputError(
                f"{scores} has {len(given_keys) - joined} rows for jets that {path} lacks: it is of another sample"
            )
        writer.description = sample.description | {"taggers": sample.description["taggers"] | dict.fromkeys(names, "")}
    return unscored
