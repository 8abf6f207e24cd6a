"""Histograms that remember their events.

They are filled once, as a sparse matrix A[cell, event]. Any event weights w then give the counts A w, and the counts'
covariance A diag(w^2) A^T, which includes the correlation of cells that one event fills together.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from tagbed.calib.samples import FLAVOURS
from tagbed.core.rounding import summable
from tagbed.core.tables import Array, offsets_of

Counts = dict[str, Array]  # histograms by name

_STEP = 1 / 16  # of the errors, over which slopes are taken; a power of two, so that sums of weights stay exact
_DIRECTIONS_AT_A_TIME = 50


@dataclass(frozen=True)
class Entries:
    """What a selection puts into one histogram. An event may make any number of entries."""

    shape: tuple[int, ...]
    cell: tuple[Array, ...]  # for each axis, the bin of each entry
    event: Array  # the position of each entry's event
    jets: tuple[Array, ...]  # the rows of the jets, if any, whose flavours label each entry

    def labelled(self, classes: Array, process: Array, n_processes: int) -> "Entries":
        """With two axes in front: the process, and the flavour (of several jets: flattened, the first slowest)."""
        flavours = np.zeros(len(self.event), np.int64)
        for rows in self.jets:
            flavours = len(FLAVOURS) * flavours + classes[rows]
        shape = (n_processes, len(FLAVOURS) ** len(self.jets), *self.shape)
        return Entries(shape, (process[self.event], flavours, *self.cell), self.event, self.jets)


def without_labels(counts: Counts) -> Counts:
    """Labelled histograms as data would show them."""
    return {name: histogram.sum(axis=(0, 1)) for name, histogram in counts.items()}


def by_flavours(labelled: Array) -> Array:
    """A histogram that two jets label, summed over the processes: [first's flavour, second's flavour, ...]."""
    return np.asarray(labelled.sum(axis=0).reshape(len(FLAVOURS), len(FLAVOURS), *labelled.shape[2:]))


def fittable(seen: Array) -> Array:
    """Counts of at least 0, without which a Poisson likelihood has no maximum.

    Only a simulation with negative weights that stands in for the data has lower ones.
    """
    return np.asarray(np.maximum(seen, 0.0))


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

    def cells(self, weights: Array, copies: Array | int = 1) -> Array:
        """The sums of weights in all cells, as one vector. A bootstrap takes each event in a number of copies."""
        return np.asarray(self.matrix @ (summable(weights) * copies))

    def unpack(self, cells: Array) -> Counts:
        counts, start = {}, 0
        for name, shape in self.shapes.items():
            counts[name] = cells[start : (start := start + math.prod(shape))].reshape(shape)
        return counts

    def counts(self, weights: Array, copies: Array | int = 1) -> Counts:
        return self.unpack(self.cells(weights, copies))


class Counted(NamedTuple):
    """Histograms with each selected event's weight, and the variance of that weight.

    Counted events, such as data, give one and the same array as both: a Poisson count is its own variance.
    """

    histograms: Histograms
    weights: Array
    variances: Array


def propagate(
    function: Callable[..., Array], samples: Sequence[Counted], directions: int, rng: np.random.Generator
) -> Array:
    """The statistical covariance J C J^T of a function of each sample's counts, flattened.

    With at most `directions` filled cells the slopes J are taken cell by cell. With more, they are taken along that
    many random fluctuations of whole events, which gives each error to 1 / sqrt(2 directions).
    """
    cells = np.concatenate([sample.histograms.cells(sample.weights) for sample in samples])
    ends = np.cumsum([sample.histograms.matrix.shape[0] for sample in samples])[:-1]
    errors = summable(np.sqrt(np.concatenate([sample.variances for sample in samples])))
    root = sparse.block_diag([sample.histograms.matrix for sample in samples], format="csr").multiply(errors).tocsr()
    root.eliminate_zeros()
    filled = np.flatnonzero(np.diff(root.indptr))
    root = root[filled][:, errors > 0]

    def at(step: Array | float) -> Array:
        moved = cells.copy()
        moved[filled] += step
        parts = zip(samples, np.split(moved, ends), strict=True)
        return function(*(sample.histograms.unpack(part) for sample, part in parts)).ravel()

    def fluctuations() -> Iterator[Array]:
        for done in range(0, directions, _DIRECTIONS_AT_A_TIME):
            heads = rng.integers(2, size=(root.shape[1], min(_DIRECTIONS_AT_A_TIME, directions - done)), dtype=bool)
            yield from (root @ (2.0 * heads - 1.0)).T

    steps: Array | Iterator[Array]
    if len(filled) <= directions:
        covariance = (root @ root.T).toarray()
        widths = np.sqrt(covariance.diagonal())
        steps, correlation = np.diag(widths), covariance / np.outer(widths, widths)
    else:
        steps, correlation = fluctuations(), np.eye(directions) / directions
    nominal = at(0.0)
    with np.errstate(invalid="ignore"):
        slopes = np.reshape([at(_STEP * step) - nominal for step in steps], (-1, len(nominal))) / _STEP
        return np.asarray(slopes.T @ correlation @ slopes)


def replicate(function: Callable[[Counts], Array], sample: Counted, replicas: int, rng: np.random.Generator) -> Array:
    """The same covariance from replicas of each cell on its own: Poisson for counts, and Gaussian for weights."""
    histograms = sample.histograms
    cells, errors = histograms.cells(sample.weights), np.sqrt(histograms.cells(sample.variances))
    are_counts = sample.weights is sample.variances  # not by value: a simulation's weights may happen to be 1
    draws = (rng.poisson(cells).astype(float) if are_counts else rng.normal(cells, errors) for _ in range(replicas))
    return covariance_of([function(histograms.unpack(draw)).ravel() for draw in draws])


def covariance_of(replicas: Sequence[Array]) -> Array:
    """Of vectors, each pair of places from the replicas in which both are finite; NaN where there are none."""
    return np.asarray(np.ma.cov(np.ma.masked_invalid(replicas), rowvar=False).filled(np.nan))
