"""Five-vectors and symmetric 5 x 5 matrices as tuples, which the compiler keeps in registers.

A matrix lists its diagonal and then its upper triangle row by row.
"""

from tagbed.core.compile import inline

Vector = tuple[float, ...]
Matrix = tuple[float, ...]


@inline
def inner(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3] + a[4] * b[4]


@inline
def plus(a: Vector, factor: float, b: Vector) -> Vector:
    """a + factor b."""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2], a[3] + factor * b[3], a[4] + factor * b[4]


@inline
def times(m: Matrix, v: Vector) -> Vector:
    return (
        inner((m[0], m[5], m[6], m[7], m[8]), v),
        inner((m[5], m[1], m[9], m[10], m[11]), v),
        inner((m[6], m[9], m[2], m[12], m[13]), v),
        inner((m[7], m[10], m[12], m[3], m[14]), v),
        inner((m[8], m[11], m[13], m[14], m[4]), v),
    )


@inline
def plus_outer(m: Matrix, factor: float, v: Vector) -> Matrix:
    """m + factor v v^T."""
    a, b, c, d, e = factor * v[0], factor * v[1], factor * v[2], factor * v[3], factor * v[4]
    return (
        m[0] + a * v[0], m[1] + b * v[1], m[2] + c * v[2], m[3] + d * v[3], m[4] + e * v[4],
        m[5] + a * v[1], m[6] + a * v[2], m[7] + a * v[3], m[8] + a * v[4],
        m[9] + b * v[2], m[10] + b * v[3], m[11] + b * v[4],
        m[12] + c * v[3], m[13] + c * v[4],
        m[14] + d * v[4],
    )  # fmt: skip
