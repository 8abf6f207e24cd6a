"""Numbers of many tracks side by side, a row for each quantity and a lane for each track.

The rows lie in one flat array at a fixed distance. The compiler then sees that they cannot overlap, and vectorises a
loop over the lanes however many rows it uses.
"""

import numpy as np

from tagbed.core.compile import inline
from tagbed.core.matrix5 import Vector
from tagbed.core.tables import Array

LANES = 32


@inline
def get(scratch: Array, row: int, lane: int) -> float:
    return scratch[np.uint64(row * LANES + lane)]  # type: ignore[no-any-return]


@inline
def put(scratch: Array, row: int, lane: int, value: float) -> None:
    scratch[np.uint64(row * LANES + lane)] = value


@inline
def get5(s: Array, row: int, lane: int) -> Vector:
    """Five rows from `row` on."""
    return get(s, row, lane), get(s, row + 1, lane), get(s, row + 2, lane), get(s, row + 3, lane), get(s, row + 4, lane)


@inline
def put5(scratch: Array, row: int, lane: int, v: Vector) -> None:
    put(scratch, row, lane, v[0])
    put(scratch, row + 1, lane, v[1])
    put(scratch, row + 2, lane, v[2])
    put(scratch, row + 3, lane, v[3])
    put(scratch, row + 4, lane, v[4])
