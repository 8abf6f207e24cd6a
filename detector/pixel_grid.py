"""One event's pixel hits sorted into bins of surface and azimuth, to find the neighbours of a point."""

import math

import numpy as np

from tagbed.core import elementary
from tagbed.core.compile import inline, kernel
from tagbed.core.tables import Array
from tagbed.detector.geometry import PIXEL

N_BINS = 256
GRID_ENTRY = np.dtype([("phi", "f4"), ("v", "f4"), ("hit", "i4")])

# The entries, where those of bin `surface * N_BINS + k` start, and each pixel hit's entry.
Grid = tuple[Array, Array, Array]


@inline
def _bin(phi: float) -> int:
    """For phi > -3 pi, and up to whole turns."""
    return int((phi + 3.0 * math.pi) * (N_BINS / (2.0 * math.pi)))


@kernel
def polar(hits: Array, which: Array) -> tuple[Array, Array]:
    """The radius and azimuth of these hits."""
    radius, phi = np.empty(len(which)), np.empty(len(which))
    for i in range(len(which)):
        radius[i], phi[i] = hits[which[i]].x, hits[which[i]].y
    for i in range(len(which)):
        x, y = radius[i], phi[i]
        radius[i], phi[i] = math.sqrt(x * x + y * y), elementary.arctan2(y, x)
    return radius, phi


@kernel
def pixel_rows(hits: Array, surfaces: Array) -> Array:
    which, n = np.empty(len(hits), np.uint32), np.uint64(0)
    for i in range(len(hits)):
        which[n] = i
        n += np.uint64(surfaces[np.uint8(hits[i].surface)].sensor == PIXEL)
    return which[:n]


@kernel
def pixel_grid(hits: Array, surfaces: Array) -> Grid:
    which = pixel_rows(hits, surfaces)
    (radius, phi), bins = polar(hits, which), np.empty(len(which), np.uint32)
    starts = np.zeros(len(surfaces) * N_BINS + 1, np.uint32)
    for i in range(len(which)):
        bins[i] = hits[which[i]].surface * N_BINS + _bin(phi[i]) % N_BINS
        starts[bins[i]] += 1
    total = 0
    for k in range(len(starts)):
        total += starts[k]
        starts[k] = total
    entries, place = np.empty(len(which), GRID_ENTRY), np.empty(len(hits), np.uint32)
    for i in range(len(which) - 1, -1, -1):
        hit, at = hits[which[i]], np.uint32(starts[bins[i]] - 1)
        starts[bins[i]] = place[which[i]] = at
        entries[at].phi, entries[at].hit = phi[i], which[i]
        entries[at].v = radius[i] if surfaces[hit.surface].is_disk else hit.z
    return entries, starts, place


@inline
def nearest_hit(grid: Grid, surface: int, window: tuple[float, ...], limit: float, skip: int) -> int:
    """The hit on a surface that is nearest to a point, other than `skip`; -1 if no squared distance is below `limit`.

    The window holds the point's phi and v, the inverse units of distance in both, and how far to look in phi.
    """
    (entries, starts, _), (phi, v, per_angle, per_v, reach) = grid, window
    first, last, best = _bin(phi - reach), _bin(phi + reach) + 1, -1
    while first < last:  # twice where the window crosses phi = pi
        here, count = surface * N_BINS + first % N_BINS, min(last - first, N_BINS - first % N_BINS)
        for i in range(np.uint64(starts[here]), np.uint64(starts[here + count])):
            along2 = ((entries[i].v - v) * per_v) ** 2
            if (along2 < limit) & (entries[i].hit != skip):
                distance = along2 + ((math.pi - abs(math.pi - abs(entries[i].phi - phi))) * per_angle) ** 2
                if distance < limit:
                    best, limit = entries[i].hit, distance
        first += count
    return best
