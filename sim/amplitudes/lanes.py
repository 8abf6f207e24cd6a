"""A number type for kernels: one complex number for each of LANES phase-space points, held in vector registers.

Lanes support +, - and *. Each operation acts on all points alike, so a point's bits do not depend on its neighbours.
In memory a number is LANES real parts followed by LANES imaginary parts.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from tagbed.core.tables import Array

LANES = 8
Lanes = Any

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_PAIR = ir.LiteralStructType([_VECTOR, _VECTOR])
_ZERO = ir.Constant(_VECTOR, [0.0] * LANES)

# These let products with a constant 0 or 1 fold away, so a real or imaginary factor costs half of a complex one.
_FLAGS = ("contract", "nnan", "nsz")


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _LanesType()


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _PAIR)


register_model(_LanesType)(_LanesModel)


def _parts(builder: Any, number: Any) -> list[Any]:
    return [builder.extract_value(number, part) for part in (0, 1)]


def _join(builder: Any, real: Any, imaginary: Any) -> Any:
    return builder.insert_value(builder.insert_value(ir.Constant(_PAIR, None), real, 0), imaginary, 1)


def _add(builder: Any, a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any]:
    return builder.fadd(a, c, flags=_FLAGS), builder.fadd(b, d, flags=_FLAGS)


def _subtract(builder: Any, a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any]:
    return builder.fsub(a, c, flags=_FLAGS), builder.fsub(b, d, flags=_FLAGS)


def _multiply(builder: Any, a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any]:
    ac, bd, ad, bc = (builder.fmul(x, y, flags=_FLAGS) for x, y in ((a, c), (b, d), (a, d), (b, c)))
    return builder.fsub(ac, bd, flags=_FLAGS), builder.fadd(ad, bc, flags=_FLAGS)


def _define(symbol: Any, rule: Callable[..., tuple[Any, Any]]) -> None:
    """Make `symbol` act on (a + i b) and (c + i d) by `rule`."""
    type_callable(symbol)(lambda _: lambda left, right: _LANES if left == right == _LANES else None)
    lower_builtin(symbol, _LanesType, _LanesType)(
        lambda _context, builder, _signature, operands: _join(
            builder, *rule(builder, *_parts(builder, operands[0]), *_parts(builder, operands[1]))
        )
    )


_define(operator.add, _add)
_define(operator.sub, _subtract)
_define(operator.mul, _multiply)


def _pointers(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    start = builder.mul(arguments[1], arguments[1].type(2 * LANES))
    places = (builder.gep(data, [builder.add(start, start.type(part * LANES))]) for part in (0, 1))
    return [builder.bitcast(place, _VECTOR.as_pointer()) for place in places]


def _load(_context: Any, memory: Any, _index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = _pointers(context, builder, signature, arguments)
        return _join(builder, *(builder.load(pointer, align=8, typ=_VECTOR) for pointer in pointers))

    return _LANES(memory, types.int64), build


def _store(_context: Any, memory: Any, _index: Any, _number: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = _pointers(context, builder, signature, arguments)
        for part, pointer in zip(_parts(builder, arguments[2]), pointers, strict=True):
            builder.store(part, pointer, align=8)
        return context.get_dummy_value()

    return types.none(memory, types.int64, _LANES), build


def _broadcast(_context: Any, _real: Any, _imaginary: Any) -> Any:
    def build(_target: Any, builder: Any, _signature: Any, parts: Any) -> Any:
        first = ir.Constant(ir.VectorType(ir.IntType(32), LANES), [0] * LANES)
        single = (builder.insert_element(_ZERO, part, ir.IntType(32)(0)) for part in parts)
        return _join(builder, *(builder.shuffle_vector(vector, _ZERO, first) for vector in single))

    return _LANES(types.float64, types.float64), build


def _unary(rule: Callable[..., tuple[Any, Any]]) -> Callable[[Lanes], Lanes]:
    def define(_context: Any, _number: Any) -> Any:
        return _LANES(_LANES), lambda _, builder, _signature, z: _join(builder, *rule(builder, *_parts(builder, z[0])))

    return cast(Callable[[Lanes], Lanes], intrinsic(define))


def _reciprocal(builder: Any, a: Any, b: Any) -> tuple[Any, Any]:
    norm = builder.fadd(builder.fmul(a, a), builder.fmul(b, b))
    inverse = builder.fdiv(ir.Constant(_VECTOR, [1.0] * LANES), norm)
    return builder.fmul(a, inverse), builder.fneg(builder.fmul(b, inverse))


# load(memory, index) and store(memory, index, number) count whole numbers in a contiguous float64 array.
load = cast(Callable[[Array, int], Lanes], intrinsic(_load))
store = cast(Callable[[Array, int, Lanes], None], intrinsic(_store))
broadcast = cast(Callable[[float, float], Lanes], intrinsic(_broadcast))  # from a real and an imaginary part
reciprocal = _unary(_reciprocal)
real_part = _unary(lambda _builder, a, _b: (a, _ZERO))
conjugate = _unary(lambda builder, a, b: (a, builder.fneg(b)))
times_i = _unary(lambda builder, a, b: (builder.fneg(b), a))
