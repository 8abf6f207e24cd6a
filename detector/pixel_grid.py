"""One event's pixel hits sorted into bins of surface and azimuth, to find the neighbours of a point."""

import math

import numpy as np

from tagbed.core import elementary
from tagbed.core.compile import inline, kernel, step
from tagbed.core.tables import Array, Row
from tagbed.detector.geometry import PIXEL, local_v

N_BINS = 256
GRID_ENTRY = np.dtype([("phi", "f4"), ("v", "f4"), ("hit", "i4")])


@inline
def _bin(phi: float) -> int:
    return int((phi + 3.0 * math.pi) * (N_BINS / (2.0 * math.pi)))


@kernel
def pixel_grid(hits: Array, surfaces: Array) -> tuple[Array, Array]:
    """The entries, and where those of bin `surface * N_BINS + k` start."""
    found, bins, n = np.empty(len(hits), GRID_ENTRY), np.empty(len(hits), np.int32), 0
    for i in range(len(hits)):
        found[n].hit = i
        n += surfaces[hits[i].surface].sensor == PIXEL
    starts = np.zeros(len(surfaces) * N_BINS + 1, np.int32)
    for i in range(n):
        hit = hits[found[i].hit]
        found[i].phi = elementary.arctan2(np.float64(hit.y), np.float64(hit.x))
        found[i].v = local_v(surfaces[hit.surface], hit)
        bins[i] = hit.surface * N_BINS + _bin(np.float64(found[i].phi)) % N_BINS
        starts[bins[i]] += 1
    for k in range(1, len(starts)):
        starts[k] += starts[k - 1]
    entries = np.empty(n, GRID_ENTRY)
    for i in range(n - 1, -1, -1):
        starts[bins[i]] -= 1
        entries[starts[bins[i]]] = found[i]
    return entries, starts


@step
def nearest_hit(
    grid: tuple[Array, Array],
    index: int,
    surface: Row,
    point: tuple[float, float, float],
    road: tuple[float, float],
    skip: int,
) -> tuple[int, float]:
    """The hit on surface `index` nearest to a point, within the ellipse of half-axes `road`, other than `skip`.

    Returns it, or -1, and its squared distance in units of the road.
    """
    entries, starts = grid
    x, y, z = point
    radius, phi = math.sqrt(x * x + y * y), elementary.arctan2(y, x)
    v, half_angle = radius if surface.is_disk else z, min(road[0] / radius, 1.0)
    best, least = -1, 1.0
    per_angle, per_v = 1.0 / half_angle, 1.0 / road[1]
    first, last = _bin(phi - half_angle), _bin(phi + half_angle) + 1
    while first < last:  # twice where the road crosses phi = pi
        here, count = index * N_BINS + first % N_BINS, min(last - first, N_BINS - first % N_BINS)
        for i in range(np.uint64(starts[here]), np.uint64(starts[here + count])):
            along = (entries[i].v - v) * per_v
            if abs(along) < 1.0:
                turn = math.pi - abs(math.pi - abs(entries[i].phi - phi))
                distance = (turn * per_angle) ** 2 + along**2
                if distance < least and entries[i].hit != skip:
                    best, least = entries[i].hit, distance
        first += count
    return best, least
