"""The variable in whose bins a scale factor is measured."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tagbed.core.errors import InputError, unknown
from tagbed.core.tables import Array, Batch

VARIABLES = {"pt": "jet pT [GeV]", "abseta": "jet |eta|", "pileup": "mean pileup"}


@dataclass(frozen=True)
class Axis:
    variable: str
    edges: tuple[float, ...]
    pt_range: tuple[float, float] = (20.0, np.inf)  # of the jets, if the variable is not pT

    def __post_init__(self) -> None:
        if self.variable not in VARIABLES:
            raise unknown("variable", self.variable, VARIABLES)
        if len(self.edges) < 2 or not np.all(np.isfinite(self.edges)) or np.any(np.diff(self.edges) <= 0):
            raise InputError(f"bins need two or more finite edges in rising order, not {self.edges}")

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def centres(self) -> Array:
        """Geometric for pT."""
        low, high = np.array(list(pairwise(self.edges))).T
        return np.asarray(np.sqrt(low * high) if self.variable == "pt" else (low + high) / 2)

    def index(self, values: Array) -> Array:
        """The bin of each value; -1 outside the edges."""
        index = np.searchsorted(self.edges, values, side="right") - 1
        return np.where(index < len(self), index, -1)

    def nearest(self, values: Array) -> Array:
        """The bin of each value, or the nearest."""
        return np.searchsorted(self.edges[1:-1], values, side="right")

    def of_jets(self, tables: Batch) -> Array:
        """The bin of each jet; -1 for one outside."""
        jets = tables["jets"]
        if self.variable == "pt":
            return self.index(jets["pt"])
        values = (
            np.abs(jets["eta"]) if self.variable == "abseta" else tables["crossing"]["mean_pileup"][jets.event_index]
        )
        return np.where((jets["pt"] >= self.pt_range[0]) & (jets["pt"] < self.pt_range[1]), self.index(values), -1)
