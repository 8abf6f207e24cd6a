"""A track's five parameters (d0, phi, curvature, z0, cot_theta), and how its path depends on them."""

import math

import numpy as np

from tagbed.core import elementary, helix
from tagbed.core.compile import inline, step
from tagbed.core.helix import Path
from tagbed.core.matrix5 import Matrix, Vector, inner, times
from tagbed.core.tables import Row

# A track near a point: the position (x, y, z) at which it passes, its direction (tx, ty, cot_theta), and the
# covariance (across, across-z, z) of its offsets to the left and in z, both taken at a fixed distance along it.
Line = tuple[float, float, float, float, float, float, float, float, float]


@inline
def perigee_of(path: Path) -> tuple[Path, float]:
    """The path where it is nearest to the z axis, and its d0."""
    at, _ = helix.nearest_approach(path, 0.0, 0.0)
    return at, at[1] * at[3] - at[0] * at[4]


@inline
def path_of(track: Row) -> Path:
    sinc, cos = elementary.sinc_cos(0.5 * track.phi)
    tx, ty = 2.0 * cos * cos - 1.0, track.phi * sinc * cos
    return (
        -track.d0 * ty,
        track.d0 * tx,
        np.float64(track.z0),
        tx,
        ty,
        np.float64(track.cot_theta),
        np.float64(track.curvature),
    )


@inline
def covariance_of(t: Row) -> Matrix:
    f = np.float64
    return (
        f(t.d0_error) ** 2, f(t.phi_error) ** 2, f(t.curvature_error) ** 2,
        f(t.z0_error) ** 2, f(t.cot_theta_error) ** 2,
        f(t.cov_d0_phi), f(t.cov_d0_curvature), f(t.cov_d0_z0), f(t.cov_d0_cot_theta),
        f(t.cov_phi_curvature), f(t.cov_phi_z0), f(t.cov_phi_cot_theta),
        f(t.cov_curvature_z0), f(t.cov_curvature_cot_theta), f(t.cov_z0_cot_theta),
    )  # fmt: skip


@inline
def set_covariance(t: Row, c: Matrix) -> None:
    t.d0_error, t.phi_error, t.curvature_error = math.sqrt(c[0]), math.sqrt(c[1]), math.sqrt(c[2])
    t.z0_error, t.cot_theta_error = math.sqrt(c[3]), math.sqrt(c[4])
    t.cov_d0_phi, t.cov_d0_curvature, t.cov_d0_z0, t.cov_d0_cot_theta = c[5:9]
    t.cov_phi_curvature, t.cov_phi_z0, t.cov_phi_cot_theta = c[9:12]
    t.cov_curvature_z0, t.cov_curvature_cot_theta, t.cov_z0_cot_theta = c[12:]


@inline
def pt_error(track: Row) -> float:
    return float(track.pt * track.curvature_error / abs(track.curvature))


@inline
def arc(curvature: float, length: float) -> tuple[float, float, float, float]:
    """For psi = curvature * length: sin(psi) / k, (1 - cos psi) / k, (1 - cos psi) / k^2 and (psi - sin psi) / k^2.

    The first two are the way ahead and to the left; the last two are how far a change of curvature moves the
    point to the left and ahead.
    """
    psi = curvature * length
    sinc, cos = elementary.sinc_cos(0.5 * psi)
    sagging = 0.5 * (length * sinc) ** 2
    lagging = length * length * psi / 6.0 * (1.0 - psi * psi / 20.0 * (1.0 - psi * psi / 42.0))
    return length * sinc * cos, curvature * sagging, sagging, lagging


@inline
def displacements(d0: float, curvature: float, length: float) -> tuple[Vector, Vector]:
    """How the point at a path length moves along the track and to its left, for each of the five parameters."""
    ahead, left, sagging, lagging = arc(curvature, length)
    sin, cos = curvature * ahead, 1.0 - curvature * left
    return (
        (sin, ahead * sin - (left + d0) * cos, lagging, 0.0, 0.0),
        (cos, ahead * cos + (left + d0) * sin, sagging, 0.0, 0.0),
    )


@step
def line_near(track: Row, x: float, y: float) -> Line:
    """The track's tangent where it is transversely nearest to (x, y), with its errors there."""
    at, length = helix.nearest_approach(path_of(track), x, y)
    along, across = displacements(np.float64(track.d0), at[6], length)
    vertical = (-at[5] * along[0], -at[5] * along[1], -at[5] * along[2], 1.0, length)
    covariance = covariance_of(track)
    spread = times(covariance, across)
    return (*at[:6], inner(spread, across), inner(spread, vertical), inner(times(covariance, vertical), vertical))


@inline
def offsets(line: Line, x: float, y: float, z: float) -> tuple[float, float]:
    """How far the line passes to the left of a point and above it."""
    dx, dy = line[0] - x, line[1] - y
    return dy * line[3] - dx * line[4], line[2] - z - line[5] * (dx * line[3] + dy * line[4])


@inline
def with_vertex_errors(line: Line, vertex: Row) -> Line:
    """The line with the covariance of its offsets from a vertex that has errors of its own."""
    nx, ny, vx, vy = -line[4], line[3], -line[5] * line[3], -line[5] * line[4]
    xx, yy, zz = vertex.x_error**2, vertex.y_error**2, vertex.z_error**2
    sx, sy, sz = xx * nx + vertex.cov_xy * ny, vertex.cov_xy * nx + yy * ny, vertex.cov_xz * nx + vertex.cov_yz * ny
    vertical = (
        xx * vx * vx + yy * vy * vy + zz + 2.0 * (vertex.cov_xy * vx * vy + vertex.cov_xz * vx + vertex.cov_yz * vy)
    )
    return (*line[:6], line[6] + sx * nx + sy * ny, line[7] + sx * vx + sy * vy + sz, line[8] + vertical)


@inline
def distance_in_space(line: Line, across: float, vertical: float) -> tuple[float, float]:
    """The distance between a line and a point from which it has these offsets, and its error."""
    sin2 = 1.0 / (1.0 + line[5] * line[5])
    distance = math.sqrt(across * across + vertical * vertical * sin2) + 1e-12
    a, b = (across + 1e-12) / distance, vertical * sin2 / distance
    return distance, math.sqrt(max(a * a * line[6] + 2.0 * a * b * line[7] + b * b * line[8], 1e-12))


@inline
def line_at_vertex(track: Row, vertex: Row) -> tuple[Line, float, float]:
    """The track's line at a vertex, the vertex's errors included, and its two offsets."""
    line = with_vertex_errors(line_near(track, np.float64(vertex.x), np.float64(vertex.y)), vertex)
    across, vertical = offsets(line, np.float64(vertex.x), np.float64(vertex.y), np.float64(vertex.z))
    return line, across, vertical
