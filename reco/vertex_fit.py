"""The adaptive vertex fit (Fruehwirth, Waltenberger and Vanlaer, J. Phys. G 34 (2007) N343).

It minimises sum w chi2 over the tracks' offsets from the vertex, with

    w = 1 / (1 + exp((chi2 - cutoff^2) / 2T)),

while the temperature T falls to 1. Tracks are straight lines near the vertex, taken afresh when it moves far.
"""

import math

import numpy as np

from tagbed.core import elementary
from tagbed.core.compile import inline, step
from tagbed.core.tables import Array, Row
from tagbed.reco import perigee
from tagbed.reco.perigee import Line
from tagbed.reco.space import Point, Symmetric, accumulated, along, dot, inverse, minus, product

# A track in a fit: its line, with the inverse covariance of its offsets, and its weight.
MEMBER = np.dtype(
    [(name, "f8") for name in ("x", "y", "z", "tx", "ty", "cot", "g_across", "g_mixed", "g_vertical", "weight")]
    + [("track", "i8")]
)

# An inverse covariance that only keeps the fit finite where tracks are parallel: 100 mm about the start.
_PRIOR = (1e-4, 1e-4, 1e-4, 0.0, 0.0, 0.0)

_COOLING = 0.25
_RELINEARISE = 0.5  # mm; over it a 1 GeV track leaves its tangent by 0.15 um
_CONVERGED = 0.002  # mm
_MAX_ITERATIONS = 12


@inline
def set_line(member: Row, line: Line) -> None:
    member.x, member.y, member.z, member.tx, member.ty, member.cot = line[:6]
    scale = 1.0 / max(line[6] * line[8] - line[7] * line[7], 1e-6 * abs(line[6] * line[8]))
    member.g_across, member.g_mixed, member.g_vertical = abs(line[8]) * scale, -line[7] * scale, abs(line[6]) * scale


@inline
def constraint(member: Row, at: Point) -> tuple[float, Point, Symmetric]:
    """A member's chi-square at a point, with minus half its gradient and half its second derivatives there."""
    line = (member.x, member.y, member.z, member.tx, member.ty, member.cot, 0.0, 0.0, 0.0)
    across, vertical = perigee.offsets(line, *at)
    a, b = member.g_across * across + member.g_mixed * vertical, member.g_mixed * across + member.g_vertical * vertical
    nx, ny, vx, vy = -member.ty, member.tx, -member.cot * member.tx, -member.cot * member.ty
    ax, ay = member.g_across * nx + member.g_mixed * vx, member.g_across * ny + member.g_mixed * vy
    bx, by = member.g_mixed * nx + member.g_vertical * vx, member.g_mixed * ny + member.g_vertical * vy
    curvature = (ax * nx + bx * vx, ay * ny + by * vy, member.g_vertical, ax * ny + bx * vy, bx, by)
    return abs(a * across + b * vertical), (a * nx + b * vx, a * ny + b * vy, b), curvature


@step
def fit_vertex(
    members: Array, tracks: Array, start: Point, cutoff: float, temperature: float
) -> tuple[Point, Symmetric, float]:
    """Fit the tracks `members[i].track` from a starting point, and leave each member's weight in it.

    Returns the position, its covariance, and the sum of w chi2.
    """
    at, linearised = start, (math.inf, math.inf, math.inf)
    covariance, chi2 = _PRIOR, 0.0
    for _ in range(_MAX_ITERATIONS):
        if not (at[0] - linearised[0]) ** 2 + (at[1] - linearised[1]) ** 2 < _RELINEARISE**2:
            linearised = at
            for member in members:
                set_line(member, perigee.line_near(tracks[member.track], at[0], at[1]))
        information, gradient, chi2 = _PRIOR, product(_PRIOR, minus(start, at)), 0.0
        for member in members:
            own, pull, curvature = constraint(member, at)
            w = member.weight = 1.0 / (1.0 + elementary.exp(min(0.5 * (own - cutoff * cutoff) / temperature, 100.0)))
            information, gradient = accumulated(information, w, curvature), along(gradient, pull, w)
            chi2 += w * own
        covariance = inverse(information)
        shift = product(covariance, gradient)
        at = along(at, shift, 1.0)
        if temperature == 1.0 and dot(shift, shift) < _CONVERGED**2:
            break
        temperature = max(temperature * _COOLING, 1.0)
    return at, covariance, chi2
