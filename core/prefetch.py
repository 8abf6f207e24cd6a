"""A hint to the processor that a kernel will soon read some rows, where it cannot foresee that itself."""

from tagbed.core.compile import inline
from tagbed.core.numba_internals import fetch_line
from tagbed.core.tables import Array

_CACHE_LINE = 64  # bytes


@inline
def prefetch(rows: Array, start: int, count: int) -> None:
    """Of a contiguous array. Rows beyond its end do no harm."""
    for byte in range(start * rows.itemsize, (start + count) * rows.itemsize, _CACHE_LINE):
        fetch_line(rows, byte)
