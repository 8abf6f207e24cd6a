"""A hint to the processor that a kernel will soon read some rows, where it cannot foresee that itself."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tagbed.core.compile import inline
from tagbed.core.tables import Array

_CACHE_LINE = 64  # bytes


def _fetch_line(_context: Any, rows: Any, byte: Any) -> Any:
    def build(target: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = target.make_array(signature.args[0])(target, builder, arguments[0]).data
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        to_read_into_every_cache = map(cgutils.int32_t, (0, 3, 1))
        address = builder.gep(builder.bitcast(data, cgutils.voidptr_t), [arguments[1]])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, *to_read_into_every_cache])

    return types.void(rows, types.int64), build


_line = cast(Callable[[Array, int], None], intrinsic(_fetch_line))


@inline
def prefetch(rows: Array, start: int, count: int) -> None:
    """Of a contiguous array. Rows beyond its end do no harm."""
    for byte in range(start * rows.itemsize, (start + count) * rows.itemsize, _CACHE_LINE):
        _line(rows, byte)
