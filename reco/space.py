"""Points, directions and their 3 x 3 covariances, as tuples for kernels."""

import math

import numpy as np

from tagbed.core import elementary, kinematics
from tagbed.core.compile import inline
from tagbed.core.tables import Row
from tagbed.reco.perigee import Line

Point = tuple[float, float, float]
Symmetric = tuple[float, float, float, float, float, float]  # xx, yy, zz, xy, xz, yz


@inline
def dot(a: Point, b: Point) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def minus(a: Point, b: Point) -> Point:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def product(m: Symmetric, v: Point) -> Point:
    return (
        m[0] * v[0] + m[3] * v[1] + m[4] * v[2],
        m[3] * v[0] + m[1] * v[1] + m[5] * v[2],
        m[4] * v[0] + m[5] * v[1] + m[2] * v[2],
    )


@inline
def inverse(m: Symmetric) -> Symmetric:
    xx, yy, zz, xy, xz, yz = m
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    scale = 1.0 / (xx * a + xy * b + xz * c)
    return (
        a * scale,
        (xx * zz - xz * xz) * scale,
        (xx * yy - xy * xy) * scale,
        b * scale,
        c * scale,
        (xy * xz - xx * yz) * scale,
    )


@inline
def position_of(vertex: Row) -> Point:
    return np.float64(vertex.x), np.float64(vertex.y), np.float64(vertex.z)


@inline
def covariance_of(v: Row) -> Symmetric:
    f = np.float64
    return f(v.x_error) ** 2, f(v.y_error) ** 2, f(v.z_error) ** 2, f(v.cov_xy), f(v.cov_xz), f(v.cov_yz)


@inline
def set_vertex(vertex: Row, position: Point, covariance: Symmetric) -> None:
    vertex.x, vertex.y, vertex.z = position
    vertex.x_error, vertex.y_error, vertex.z_error = (
        math.sqrt(covariance[0]),
        math.sqrt(covariance[1]),
        math.sqrt(covariance[2]),
    )
    vertex.cov_xy, vertex.cov_xz, vertex.cov_yz = covariance[3:]


@inline
def along(start: Point, direction: Point, length: float) -> Point:
    return start[0] + length * direction[0], start[1] + length * direction[1], start[2] + length * direction[2]


@inline
def axis_of(jet: Row) -> Point:
    """The unit vector along a jet."""
    energy, px, py, pz = kinematics.from_pt_eta_phi_mass(1.0, np.float64(jet.eta), np.float64(jet.phi), 0.0)
    return px / energy, py / energy, pz / energy


@inline
def direction_of(line: Line) -> Point:
    sin = 1.0 / math.sqrt(1.0 + line[5] * line[5])
    return line[3] * sin, line[4] * sin, line[5] * sin


@inline
def nearest_points(gap: Point, first: Point, second: Point) -> tuple[float, float]:
    """How far along each of two lines they are nearest, given unit directions and first point minus second point."""
    cos, along_first, along_second = dot(first, second), dot(gap, first), dot(gap, second)
    per_sin2 = 1.0 / max(1.0 - cos * cos, 1e-14)
    return (cos * along_second - along_first) * per_sin2, (along_second - cos * along_first) * per_sin2


@inline
def accumulated(m: Symmetric, weight: float, other: Symmetric) -> Symmetric:
    """m + weight * other."""
    return (*along(m[:3], other[:3], weight), *along(m[3:], other[3:], weight))


@inline
def separation(a: Point, b: Point, covariance: Symmetric) -> tuple[float, float]:
    """The distance between two points, and its error from the covariance of their difference."""
    gap = minus(a, b)
    distance = math.sqrt(dot(gap, gap)) + 1e-12
    return distance, math.sqrt(max(dot(gap, product(covariance, gap)), 1e-30)) / distance


@inline
def delta_r2_to(direction: Point, row: Row) -> float:
    """The square of Delta R between a direction and a row with eta and phi."""
    x, y, z = direction
    eta = elementary.arcsinh(z / math.sqrt(x * x + y * y + 1e-30))
    return kinematics.delta_r2(eta, elementary.arctan2(y, x), np.float64(row.eta), np.float64(row.phi))


@inline
def outer(v: Point) -> Symmetric:
    """v v^T."""
    return v[0] * v[0], v[1] * v[1], v[2] * v[2], v[0] * v[1], v[0] * v[2], v[1] * v[2]
