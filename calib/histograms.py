"""Histograms that remember their events.

They are filled once, as a sparse matrix A[cell, event]. Any event weights w then give the counts A w, and the counts'
covariance A diag(w^2) A^T, which includes the correlation of cells that one event fills together.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from tagbed.calib.samples import FLAVOURS, Simulation, flavour_index
from tagbed.core.tables import Array, offsets_of

Counts = dict[str, Array]  # histograms by name


@dataclass(frozen=True)
class Entries:
    """What a selection puts into one histogram. An event may make any number of entries."""

    shape: tuple[int, ...]
    cell: tuple[Array, ...]  # for each axis, the bin of each entry
    event: Array  # the position of each entry's event
    jets: tuple[Array, ...]  # the rows of the one or more jets whose flavours label each entry

    def labelled(self, simulation: Simulation) -> "Entries":
        """With two axes in front: the process, and the flavour (of several jets: flattened, the first slowest)."""
        codes = simulation.tables["jet_labels"]["flavour"]
        axes = (len(FLAVOURS),) * len(self.jets)
        flavours = np.ravel_multi_index([flavour_index(codes[rows]) for rows in self.jets], axes)
        shape = (len(simulation.processes), math.prod(axes), *self.shape)
        return Entries(shape, (simulation.process[self.event], flavours, *self.cell), self.event, self.jets)


def without_labels(counts: Counts) -> Counts:
    """Labelled histograms as data would show them."""
    return {name: histogram.sum(axis=(0, 1)) for name, histogram in counts.items()}


@dataclass(frozen=True)
class Histograms:
    """A method's histograms of one sample. Weights are given for `events`, the selected ones."""

    shapes: dict[str, tuple[int, ...]]
    events: Array
    matrix: sparse.csr_array

    @classmethod
    def fill(cls, entries: Mapping[str, Entries]) -> Self:
        starts = offsets_of(np.array([math.prod(part.shape) for part in entries.values()]))
        cells = np.concatenate(
            [np.ravel_multi_index(part.cell, part.shape) + starts[i] for i, part in enumerate(entries.values())]
        )
        events, columns = np.unique(np.concatenate([part.event for part in entries.values()]), return_inverse=True)
        matrix = sparse.csr_array((np.ones(len(cells)), (cells, columns)), shape=(starts[-1], len(events)))
        return cls({name: part.shape for name, part in entries.items()}, events, matrix)

    def cells(self, weights: Array) -> Array:
        """The sums of weights in all cells, as one vector."""
        return np.asarray(self.matrix @ weights)

    def covariance(self, squared_weights: Array) -> Array:
        """The covariance of `cells`."""
        return np.asarray((self.matrix.multiply(squared_weights) @ self.matrix.T).toarray())

    def unpack(self, cells: Array) -> Counts:
        counts, start = {}, 0
        for name, shape in self.shapes.items():
            counts[name] = cells[start : (start := start + math.prod(shape))].reshape(shape)
        return counts

    def counts(self, weights: Array) -> Counts:
        return self.unpack(self.cells(weights))
