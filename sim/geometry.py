"""Directions and mass shells, for the shower and the strings."""

import math

from tagbed.core.compile import inline, step
from tagbed.core.kinematics import Momentum, add, dot, scale, subtract
from tagbed.core.random import Stream, uniform


@inline
def azimuth(rng: Stream) -> tuple[float, float]:
    """The cosine and sine of a uniform angle."""
    while True:
        u, v = 2.0 * uniform(rng) - 1.0, 2.0 * uniform(rng) - 1.0
        r2 = u * u + v * v
        if r2 < 1.0:
            return (u * u - v * v) / r2, 2.0 * u * v / r2


@step
def around(axis: Momentum, energy: float, first: float, second: float, along: float) -> Momentum:
    """The four-vector with two components across the direction of `axis` and one along it.

    The basis is that of Duff et al., J. Comput. Graph. Tech. 6 (2017) 1.
    """
    norm = 1.0 / math.sqrt(axis[1] ** 2 + axis[2] ** 2 + axis[3] ** 2 + 1e-300)
    x, y, z = axis[1] * norm, axis[2] * norm, axis[3] * norm
    sign = math.copysign(1.0, z)
    a = -1.0 / (sign + z)
    b = x * y * a
    return (
        energy,
        first * (1.0 + sign * x * x * a) + second * b + along * x,
        first * sign * b + second * (sign + y * y * a) + along * y,
        -first * sign * x - second * y + along * z,
    )


@inline
def spatial_part(p: Momentum, total: Momentum) -> Momentum:
    """What is (0, p) in the rest frame of `total`."""
    return subtract(p, scale(total, dot(p, total) / dot(total, total)))


@inline
def on_shell(spatial: Momentum, total: Momentum, mass: float) -> Momentum:
    """The particle of this mass that has this `spatial_part`."""
    return add(spatial, scale(total, math.sqrt((mass * mass - dot(spatial, spatial)) / dot(total, total))))
