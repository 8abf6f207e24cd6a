"""A particle's path in a uniform field along z.

A `Path` is (x, y, z, tx, ty, cot_theta, curvature): a point, the transverse unit direction there, dz/ds for the
transverse path length s, and the signed curvature in 1/mm, positive when it turns anticlockwise. A neutral particle
has curvature 0. Steps are given by the reach u = (2 / curvature) tan(psi / 2) of the turning angle psi, in which the
circle is rational and crossing a cylinder is a quadratic equation.
"""

import math

from tagbed.core import elementary
from tagbed.core.compile import inline
from tagbed.core.units import BENDING

Path = tuple[float, float, float, float, float, float, float]


@inline
def curvature_of(charge: float, pt: float, field: float) -> float:
    return -charge * BENDING * field / pt


@inline
def reach_to_radius(path: Path, radius: float) -> float:
    """The reach at which the path leaves a cylinder that it is inside; inf unless that is within half a turn."""
    x, y, _, tx, ty, _, curvature = path
    outward, gap = x * tx + y * ty, radius * radius - x * x - y * y
    square = 1.0 + curvature * (y * tx - x * ty) - 0.25 * gap * curvature * curvature
    discriminant = outward * outward + square * gap
    denominator = outward + math.sqrt(max(discriminant, 0.0))
    return gap / denominator if discriminant > 0.0 and denominator > 0.0 else math.inf


@inline
def length_of(path: Path, reach: float) -> float:
    """The transverse path length of a reach."""
    half_tangent = 0.5 * path[6] * reach
    if abs(half_tangent) < elementary.FOLD:
        return reach * elementary.small_arctan_ratio(half_tangent)
    return reach * elementary.arctan2(half_tangent, 1.0) / half_tangent


@inline
def reach_of(path: Path, length: float) -> float:
    """The reach of a transverse path length, to within whole turns."""
    half_angle = 0.5 * path[6] * length
    if abs(half_angle) > 1.5:
        return 2.0 * math.tan(half_angle) / path[6]
    sinc, cos = elementary.sinc_cos(half_angle)
    return length * sinc / cos


@inline
def moved(path: Path, reach: float, length: float) -> Path:
    """The path after a step, given as both its reach and its length."""
    x, y, z, tx, ty, cot_theta, curvature = path
    half_tangent = 0.5 * curvature * reach
    ahead = reach / (1.0 + half_tangent * half_tangent)
    left = ahead * half_tangent
    sin, cos = curvature * ahead, 1.0 - curvature * left
    return (
        x + ahead * tx - left * ty,
        y + ahead * ty + left * tx,
        z + cot_theta * length,
        cos * tx - sin * ty,
        cos * ty + sin * tx,
        cot_theta,
        curvature,
    )


@inline
def advanced(path: Path, length: float) -> Path:
    """The path after a transverse length."""
    return moved(path, reach_of(path, length), length)


@inline
def to_envelope(path: Path, radius: float, half_length: float) -> Path:
    """The path where it leaves a closed cylinder. A looper with no pz stays where it is."""
    to_end = (math.copysign(half_length, path[5]) - path[2]) / path[5]
    reach = reach_to_radius(path, radius)
    if reach < math.inf:
        length = length_of(path, reach)
        if length < to_end:
            return moved(path, reach, length)
    return advanced(path, to_end) if to_end < 1e9 else path


@inline
def nearest_approach(path: Path, x: float, y: float) -> tuple[Path, float]:
    """The path where it is nearest to the line through (x, y) along z, and the signed length to there."""
    dx, dy = x - path[0], y - path[1]
    ahead, cos = dx * path[3] + dy * path[4], 1.0 - path[6] * (dy * path[3] - dx * path[4])
    reach = 2.0 * ahead / max(cos + math.sqrt(cos * cos + (path[6] * ahead) ** 2), 1e-9)
    length = length_of(path, reach)
    return moved(path, reach, length), length
