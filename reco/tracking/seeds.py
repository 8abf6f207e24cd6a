"""Track seeds: pairs and triplets of pixel hits that point into a region.

Within the pixels a helix is, to a small part of a hit's error,

    phi(r) = phi0 + curvature r / 2 + d0 / r,    z(r) = z0 + cot_theta r.

The region's limits on pT and d0 give the window in which each further hit is looked for.
"""

import math
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from tagbed.core.compile import inline, kernel, step
from tagbed.core.kinematics import delta_phi
from tagbed.core.species import PION_MASS
from tagbed.core.tables import Array, Row, Table
from tagbed.core.units import BENDING
from tagbed.detector.card import Card
from tagbed.detector.geometry import PIXEL, surfaces_of
from tagbed.detector.material import scattering_variance
from tagbed.reco.tracking.hit_grid import HitGrid, radius_and_z, spans

# A first helix, how well its d0 is known, and its hits from the inside out; a pair's third is -1.
SEED = np.dtype(
    [(name, "f8") for name in ("d0", "phi", "curvature", "z0", "cot_theta", "d0_error")] + [("hits", "i4", 3)],
    align=True,
)

_WINDOW = 4.0  # standard errors in z
_TRIPLET_D0_ERROR = 2.0  # mm, wide enough to leave d0 to the hits
_MOST_SEEDS = 20_000  # in an event; the search stops there
_PAIR_D0_ERROR = 0.5  # of the search's largest d0; two hits cannot measure d0
_LONG_CLUSTER = 0.5  # the relative growth of a barrel hit's z error for each unit of cot(theta)


class Search(NamedTuple):
    """The tracks to seed: above `pt_min` (GeV) and within `d0_max` (mm), from triplets of hits or else from pairs."""

    pt_min: float
    d0_max: float
    triplets: bool


class Place(NamedTuple):
    """Where a hit lies, in cylindrical coordinates."""

    r: float
    phi: float
    z: float


@lru_cache(maxsize=8)
def layer_pairs(card: Card, triplets: bool) -> Array:
    """Pairs among the first three pixel layers that a track crosses; for triplets, those that it has a layer after."""
    surfaces, pairs = surfaces_of(card), set()
    for z in card.beam.length * np.linspace(-3, 3, 7):
        for cot in np.sinh(np.linspace(0.01, card.tracker.eta_max, 50)):
            radius = np.where(surfaces["is_disk"], (surfaces["position"] - z) / cot, surfaces["position"])
            v = np.where(surfaces["is_disk"], radius, z + cot * radius)
            crossed = np.flatnonzero((surfaces["sensor"] == PIXEL) & (surfaces["low"] < v) & (v < surfaces["high"]))
            crossed = crossed[np.argsort(radius[crossed])]
            pairs |= set(combinations(crossed[: -1 if triplets else None][:3].tolist(), 2))
    return np.array(sorted(pairs), np.int64).reshape(-1, 2)


@inline
def _holds(region: Row, phi: float, cot_theta: float, z0: float, slack: float) -> bool:
    """Whether a track lies in the region, if its z0 may be off by `slack`."""
    return bool(
        abs(z0 - region.z) < region.half_z + slack
        and region.cot_low < cot_theta < region.cot_high
        and abs(delta_phi(phi, region.phi)) < region.half_phi
    )


@inline
def _z_error(surface: Row, cot_theta: float) -> float:
    """A hit's error in z at a fixed radius. A barrel's long clusters measure less well."""
    return float(surface.error_v * (abs(cot_theta) if surface.is_disk else 1.0 + _LONG_CLUSTER * abs(cot_theta)))


@inline
def _set_helix(seed: Row, a: Place, b: Place, d0: float) -> None:
    """Give the seed the helix with this d0 through the inner hit `a` and the outer hit `b`."""
    half_curvature = (delta_phi(b.phi, a.phi) - d0 * (1.0 / b.r - 1.0 / a.r)) / (b.r - a.r)
    seed.d0, seed.phi, seed.curvature = d0, a.phi - half_curvature * a.r - d0 / a.r, 2.0 * half_curvature
    seed.cot_theta = (b.z - a.z) / (b.r - a.r)
    seed.z0 = a.z - seed.cot_theta * a.r


@step
def _complete(
    seed: Row, a: Place, b: Place, layer: int, grid: HitGrid, starts: Array, used: Array, search: Search, bending: float
) -> int:
    """Give a pair the third hit that fits best in z, in the first layer that has one. Returns the hits tried."""
    cot, slope = seed.cot_theta, delta_phi(b.phi, a.phi) / (1.0 / b.r - 1.0 / a.r)
    secant2, middle, least, tried, best_d0 = 1.0 + cot * cot, grid.surfaces[layer], _WINDOW**2, 0, 0.0
    max_half_curvature = 0.5 * bending / search.pt_min
    for index in range(layer + 1, len(grid.surfaces)):
        surface = grid.surfaces[index]
        if surface.sensor != PIXEL or seed.hits[2] >= 0:
            continue
        r = (math.copysign(surface.position, cot) - seed.z0) / cot if surface.is_disk else surface.position
        if not (r > b.r and surface.low < (r if surface.is_disk else seed.z0 + cot * r) < surface.high):
            continue
        # The hit's azimuth is that of a straight track through the pair, plus half the curvature times this lever.
        lever, reach = (r - a.r) * (r - b.r) / r, (r - b.r) / (b.r - a.r)
        straight = b.phi + slope * (1.0 / r - 1.0 / b.r)
        measured = _z_error(middle, cot) ** 2 * (1.0 + (1.0 + reach) ** 2 + reach**2)
        kink = scattering_variance(middle.thickness * math.sqrt(secant2), search.pt_min**2 * secant2, PION_MASS)
        scattered = kink * (secant2 * (r - b.r)) ** 2
        for first, last in spans(starts, index, straight, max_half_curvature * lever):
            tried += last - first
            for entry in grid.entries[first:last]:
                radius, z = radius_and_z(entry, surface, grid.hits)
                miss = z - seed.z0 - cot * radius
                if miss * miss < _WINDOW**2 * (measured + scattered) and not used[entry.hit]:
                    half_curvature = delta_phi(np.float64(entry.phi), straight) / lever
                    d0 = slope + half_curvature * a.r * b.r
                    # The arc to the hit is longer than r.
                    miss -= cot * half_curvature * half_curvature * lever * r * (a.r + b.r + r) / 6.0
                    chi2 = miss * miss / (measured + scattered * (half_curvature / max_half_curvature) ** 2)
                    if chi2 < least and abs(half_curvature) < max_half_curvature and abs(d0) < search.d0_max:
                        least, best_d0, seed.hits[2] = chi2, d0, entry.hit
    _set_helix(seed, a, b, best_d0)
    return tried


@step
def _seeds_of_hit(
    seeds: Array, outer: Row, layers: tuple[int, int], regions: Array, grid: HitGrid, starts: Array, used: Array,
    search: Search, bending: float,
) -> tuple[int, int]:  # fmt: skip
    """The seeds with this second hit that lie in the last region and no earlier one, and the hits tried."""
    region, surface, n, tried = regions[len(regions) - 1], grid.surfaces[layers[0]], 0, 0
    radius, z = radius_and_z(outer, grid.surfaces[layers[1]], grid.hits)
    b, max_half_curvature = Place(radius, np.float64(outer.phi), z), 0.5 * bending / search.pt_min
    low, high = (z - region.z - region.half_z) / radius, (z - region.z + region.half_z) / radius
    if low > region.cot_high or high < region.cot_low:
        return 0, 0
    nearest = surface.low if surface.is_disk else surface.position
    window = (radius - nearest) * (max_half_curvature + search.d0_max / (radius * nearest))
    error = _WINDOW * _z_error(surface, 0.5 * (low + high))
    z_low, z_high = z - high * (radius - nearest) - error, z - low * (radius - nearest) + error
    for first, last in spans(starts, layers[0], b.phi, window):
        tried += last - first
        for entry in grid.entries[first:last]:
            if not (surface.is_disk or z_low < entry.v < z_high) or used[entry.hit] or n == len(seeds):
                continue
            r, inner_z = radius_and_z(entry, surface, grid.hits)
            a, seed = Place(r, np.float64(entry.phi), inner_z), seeds[n]
            if not abs(delta_phi(b.phi, a.phi)) < (radius - r) * (max_half_curvature + search.d0_max / (radius * r)):
                continue
            _set_helix(seed, a, b, 0.0)
            slack = error * radius / (radius - r)
            wanted = _holds(region, b.phi, seed.cot_theta, seed.z0, slack)
            for earlier in regions[: len(regions) - 1]:
                wanted = wanted and not _holds(earlier, b.phi, seed.cot_theta, seed.z0, slack)
            if wanted:
                seed.hits[0], seed.hits[1], seed.hits[2] = entry.hit, outer.hit, -1
                seed.d0_error = _TRIPLET_D0_ERROR if search.triplets else _PAIR_D0_ERROR * search.d0_max
                if search.triplets:
                    tried += _complete(seed, a, b, layers[1], grid, starts, used, search, bending)
                n += seed.hits[2] >= 0 or not search.triplets
    return n, tried


@inline
def _window(region: Row, surface: Row) -> tuple[float, float]:
    """Between which values of v, that is z or a disk's radius, the region's tracks can cross a surface."""
    if surface.is_disk:
        steepest = max(region.cot_high, -region.cot_low, 1e-9)
        return (surface.position - abs(region.z) - region.half_z) / steepest, math.inf
    return (
        region.z - region.half_z + region.cot_low * surface.position,
        region.z + region.half_z + region.cot_high * surface.position,
    )


@kernel
def _find(
    regions: Array, offsets: Array, pairs: Array, grid: HitGrid, used: Array, search: Search, bending: float,
    work: Array,
) -> tuple[Array, Array]:  # fmt: skip
    seeds, seed_offsets, n = np.empty(2 * _MOST_SEEDS, SEED), np.zeros(len(offsets), np.int64), 0
    for event in range(len(offsets) - 1):
        if n + _MOST_SEEDS > len(seeds):
            seeds = np.concatenate((seeds, seeds))
        starts, end = grid.starts[event], n + _MOST_SEEDS
        for i in range(offsets[event], offsets[event + 1]):
            so_far = regions[offsets[event] : i + 1]
            for k in range(len(pairs)):
                layers = (pairs[k, 0], pairs[k, 1])
                low, high = _window(regions[i], grid.surfaces[layers[1]])
                if low > grid.surfaces[layers[1]].high:
                    continue
                for first, last in spans(starts, layers[1], regions[i].phi, regions[i].half_phi):
                    work[event].comparisons += last - first
                    for j in range(first, last):
                        if (low < grid.entries[j].v) & (grid.entries[j].v < high) and not used[grid.entries[j].hit]:
                            new, tried = _seeds_of_hit(
                                seeds[n:end], grid.entries[j], layers, so_far, grid, starts, used, search, bending
                            )
                            n, work[event].comparisons = n + new, work[event].comparisons + tried
        seed_offsets[event + 1] = n
    return seeds[:n], seed_offsets


def find_seeds(regions: Table, search: Search, grid: HitGrid, used: Array, card: Card, work: Array) -> Table:
    """Each event's seeds, as rows of `SEED`. Overlapping regions give a seed once.

    Parameters
    ----------
    regions, search
        Where to look, as rows of `REGION`, and for which tracks.
    grid, card
        The sorted hits, and the detector that recorded them.
    used
        A mask of the batch's hits that no seed may have.
    work
        A row of `TRIGGER_WORK` for each event, to whose `comparisons` the hits tried are added.
    """
    pairs, bending = layer_pairs(card, search.triplets), BENDING * card.tracker.field
    return Table(*_find(regions.rows, regions.offsets, pairs, grid, used, search, bending, work))
