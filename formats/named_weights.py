"""The weights that another generator gives each event: which is the nominal one, and the others as "variations"."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tagbed.core.errors import InputError, unknown
from tagbed.core.tables import Array, Batch, Table

# Names of the nominal weight, in any letter case. A later pattern counts only if no name fits an earlier one.
_NOMINAL_NAMES = (
    # MadGraph's own interface to Pythia, whose variations are normalised like this weight and not like "Weight"
    r"weight_merging=.*",
    # Pythia and Sherpa write "Weight", Herwig "Default"
    r"weight|default|nominal|central|baseline",
    # what HepMC2 calls a first weight that was given no name
    r"0",
)


def nominal_weight(path: Path, names: Sequence[str], values: Array, in_given_order: bool) -> int:
    """The position of the nominal weight, or an error that asks for its name.

    Parameters
    ----------
    path
        The file, for the message.
    names
        Of all weights; empty for one that has none.
    values
        The weights [event, name] of some events. Two that both sound nominal are not ambiguous if they are equal.
    in_given_order
        Whether the file keeps the generator's order, in which the nominal weight comes first.
    """
    for pattern in _NOMINAL_NAMES:
        found = [place for place, name in enumerate(names) if re.fullmatch(pattern, name.strip(), re.IGNORECASE)]
        if found:
            break
    else:
        found = [0] if in_given_order or not names[0].strip() else list(range(len(names)))
    if np.all(values[:, found] == values[:, found[:1]]):
        return found[0]
    shown = ", ".join(repr(column_names(names)[place]) for place in found[:5]) + (", ..." if len(found) > 5 else "")
    raise InputError(f"{path} does not say which of its weights {shown} is nominal: name it with --nominal-weight")


def chosen_weight(names: Sequence[str], choice: str) -> int:
    """The position of the weight that a user names, as the file spells it or as its column would be called."""
    for spellings in (column_names(names), [name.strip() for name in names]):
        if spellings.count(choice) == 1:
            return spellings.index(choice)
    raise unknown("weight", choice, column_names(names))


def column_names(names: Sequence[str]) -> list[str]:
    """Distinct names that HDF5 can hold: "/" becomes "_", and an empty or repeated name gains #PLACE."""
    columns = [re.sub(r"[/\x00]", "_", name) for name in names]
    while True:
        uses = Counter(columns)
        is_fit = [uses[column] == 1 and column.strip(". ") != "" for column in columns]
        if all(is_fit):
            return columns
        columns = [column if is_fit[place] else f"{column}#{place}" for place, column in enumerate(columns)]


def variations(columns: Sequence[str], values: Array, nominal: int) -> Batch:
    """The table "variations" of the weights [event, column] over the nominal one, or nothing if there is no other."""
    weight = values[:, nominal, None]
    factors = np.divide(values, weight, out=np.ones_like(values), where=weight != 0.0).astype(np.float32)
    others = {column: factors[:, place] for place, column in enumerate(columns) if place != nominal}
    return {"variations": Table.from_columns(others)} if others else {}


def with_columns_of(first: Batch, batch: Batch, path: Path) -> Batch:
    """A later batch of a file, with its variations in the order of the first batch's."""
    wanted, given = (tables["variations"].columns if "variations" in tables else () for tables in (first, batch))
    if wanted == given:
        return batch
    if different := set(wanted) ^ set(given):
        raise InputError(
            f"{path} joins parts of which only some have the variation {min(different)!r}: "
            "simulate each part as a file of its own"
        )
    return batch | {"variations": batch["variations"].as_dtype(first["variations"].rows.dtype)}
