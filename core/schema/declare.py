"""How a table is declared. Files, docs and the awkward view all derive from these declarations."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np


class Column(NamedTuple):
    name: str
    dtype: str
    unit: str
    meaning: str


@dataclass(frozen=True)
class Layout:
    """A table's declaration. One without columns takes any, such as a score for each tagger."""

    name: str
    meaning: str
    columns: tuple[Column, ...] = ()
    per_event: bool = False  # exactly one row an event
    truth: bool = False  # never handed to a calibration of pseudo-data
    extends: str | None = None  # row for row with that table; users see its columns there
    like: str | None = None  # it starts with the columns of that table

    @cached_property
    def dtype(self) -> np.dtype[np.void]:
        return np.dtype([(column.name, column.dtype) for column in self.columns], align=True)


FOUR_VECTOR = (
    Column("pt", "f4", "GeV", "transverse momentum"),
    Column("eta", "f4", "", "pseudorapidity"),
    Column("phi", "f4", "rad", "azimuth"),
    Column("mass", "f4", "GeV", "mass"),
)
