"""Named inputs, and the rows of each jet's tracks and vertices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tagbed.core.schema.tagging import FINDERS
from tagbed.core.tables import Array, Batch, offsets_of


def numbered(name: str, count: int) -> list[str]:
    return [f"{name}_{place}" for place in range(1, count + 1)]


@dataclass(frozen=True)
class Columns:
    """One float32 row for each jet."""

    names: tuple[str, ...]
    values: Array

    @classmethod
    def of(cls, columns: Mapping[str, Array]) -> Self:
        return cls(tuple(columns), np.stack(list(columns.values()), axis=1, dtype=np.float32))

    @classmethod
    def missing(cls, n_jets: int, dtype: np.dtype[np.void]) -> tuple[Self, Array]:
        """All NaN, and the same memory as records for a kernel to fill. A field with a length is `numbered`."""
        fields = [(name, dtype[name].shape) for name in dtype.names or ()]
        names = tuple(part for name, shape in fields for part in (numbered(name, *shape) if shape else [name]))
        values = np.full((n_jets, len(names)), np.nan, np.float32)
        return cls(names, values), values.reshape(-1).view(dtype)

    def __getitem__(self, name: str) -> Array:
        return self.values[:, self.names.index(name)]

    def matrix(self, names: Sequence[str]) -> Array:
        return self.values.take([self.names.index(name) for name in names], axis=1)


def jet_of(batch: Batch, table: str) -> Array:
    """For each track or vertex, the row of its jet."""
    return batch["jets"].rows_of(batch[table]["jet"], batch[table])


def offsets_by_jet(jet: Array, batch: Batch) -> Array:
    """Where each jet's rows start, given the rows' jets in rising order."""
    return offsets_of(np.bincount(jet, minlength=len(batch["jets"])))


def vertices_ahead(batch: Batch, finder: str) -> tuple[Array, Array]:
    """One finder's vertices ahead of the primary vertex, each jet's best measured first, and their jets."""
    vertices = batch["jet_vertices"]
    chosen = (vertices["finder"] == FINDERS.index(finder)) & (vertices["flight3d"] > 0)
    return vertices.rows.compress(chosen), jet_of(batch, "jet_vertices")[chosen]


def vertex_of_tracks(batch: Batch, finder: str) -> Array:
    """For each track, the row of its vertex if that is ahead and in the track's own jet, or else -1."""
    tracks, vertices = batch["jet_tracks"], batch["jet_vertices"]
    pointer = tracks[f"vertex_{finder}"]
    rows = np.where(pointer < 0, -1, vertices.rows_of(pointer, tracks))
    owner = np.append(np.where(vertices["flight3d"] > 0, vertices["jet"], -1), -1)
    return np.where(owner[rows] == tracks["jet"], rows, -1)
