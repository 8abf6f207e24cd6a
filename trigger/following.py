"""Seeds to track candidates: a Kalman filter follows each outward, and takes the best hit on every surface.

Its state is the deviation from the helix in hand, at a point on it: to the left, in azimuth, in curvature, in z and
in cot(theta). Each hit moves the helix, so the state's mean is always 0. The filter only chooses hits: the offline fit
then gives the track.
"""

import math
from typing import NamedTuple

import numpy as np

from tagbed.core import elementary, helix
from tagbed.core.compile import inline, int64, kernel, step
from tagbed.core.helix import Path
from tagbed.core.kinematics import delta_phi
from tagbed.core.matrix5 import Matrix, Vector, inner, plus, plus_outer, times
from tagbed.core.species import PION_MASS
from tagbed.core.tables import Array, Row, Table
from tagbed.core.units import BENDING
from tagbed.detector.card import Card
from tagbed.detector.geometry import PASSIVE, STRIP, thickness_at
from tagbed.detector.material import ionisation_loss, scattering_variance
from tagbed.reco import perigee
from tagbed.reco.kalman import NODE
from tagbed.reco.tracks import Candidates
from tagbed.trigger.hit_grid import HitGrid, spans

_PRIOR = (0.05**2, 0.002**2, 3.0**2, 0.1**2) + (0.0,) * 10  # after d0's variance; wider than a seed's hits allow
_MAX_CHI2 = 20.0  # of one hit
_MAX_HOLES = 2  # after the seed; the track ends at the next
_LEAST_RADIAL = 0.5  # a track ends where it runs this little outward
_SOFTEST_GUESS = 3.0  # GeV; while the curvature is poorly known, scattering is at least that of this pT
_HIT_BONUS = 10.0  # in chi-square, when candidates compete
_SHARED = 0.2  # of its hits, or one, a candidate may have in common with better ones


class Following(NamedTuple):
    """How far seeds are followed, and what is kept."""

    strips: bool
    min_hits: int
    radiation: float = 0.0  # as in the offline fit


# A surface's u and v: their derivatives by the state, and their predicted covariance (uu, uv, vv).
Projection = tuple[Vector, Vector, tuple[float, float, float]]


@inline
def _transported(covariance: Matrix, path: Path, length: float) -> Matrix:
    ahead, left, sagging, lagging = perigee.arc(path[6], length)
    sin, cos, cot = path[6] * ahead, 1.0 - path[6] * left, path[5]
    a, b = (cos, ahead, sagging, 0.0, 0.0), (-path[6] * sin, cos, ahead, 0.0, 0.0)
    z = (-cot * sin, -cot * left, -cot * lagging, 1.0, length)
    ca, cb, cz = times(covariance, a), times(covariance, b), times(covariance, z)
    return (
        inner(ca, a), inner(cb, b), covariance[2], inner(cz, z), covariance[4],
        inner(ca, b), ca[2], inner(ca, z), ca[4], cb[2], inner(cb, z), cb[4], cz[2], covariance[13], cz[4],
    )  # fmt: skip


@inline
def _projection(covariance: Matrix, cot: float, radial: float, around: float, is_disk: bool) -> Projection:
    if is_disk:
        u, v = (radial, 0.0, 0.0, -around / cot, 0.0), (-around, 0.0, 0.0, -radial / cot, 0.0)
    else:
        u, v = (1.0 / radial, 0.0, 0.0, 0.0, 0.0), (cot * around / radial, 0.0, 0.0, 1.0, 0.0)
    cu = times(covariance, u)
    return u, v, (inner(cu, u), inner(cu, v), inner(times(covariance, v), v))


@inline
def _residuals(hit: Row, path: Path, radius: float, is_disk: bool) -> tuple[float, float]:
    """How far a hit lies from the path's point on its surface, in u and v."""
    turn = elementary.arctan2(path[0] * hit.y - path[1] * hit.x, path[0] * hit.x + path[1] * hit.y)
    return radius * turn, math.hypot(hit.x, hit.y) - radius if is_disk else hit.z - path[2]


@inline
def _chi2(hit: Row, du: float, dv: float, spread: tuple[float, float, float]) -> float:
    uu, uv, vv = spread[0] + hit.error_u**2, spread[1], spread[2] + hit.error_v**2
    return float((du * du * vv - 2.0 * du * dv * uv + dv * dv * uu) / (uu * vv - uv * uv))


@step
def _best_hit(
    grid: HitGrid, starts: Array, used: Array, index: int, path: Path, radius: float, spread: tuple[float, float, float]
) -> int:
    surface, phi = grid.surfaces[index], elementary.arctan2(path[1], path[0])
    v, best, least = radius if surface.is_disk else path[2], -1, _MAX_CHI2
    half_phi = math.sqrt(_MAX_CHI2 * (spread[0] + surface.error_u**2)) / radius
    half_v = math.sqrt(_MAX_CHI2 * (spread[2] + (2.0 * surface.error_v) ** 2))
    for first, last in spans(starts, index, phi, half_phi):
        for entry in grid.entries[first:last]:
            turn = delta_phi(np.float64(entry.phi), phi)
            if (abs(entry.v - v) < half_v) & (abs(turn) < half_phi) and not used[entry.hit]:
                hit = grid.hits[entry.hit]
                chi2 = _chi2(hit, radius * turn, entry.v - v, spread)
                if chi2 < least and (hit.z * path[2] > 0.0 or not surface.is_disk):
                    best, least = entry.hit, chi2
    return best


@inline
def _updated(
    path: Path, covariance: Matrix, projection: Projection, hit: Row, du: float, dv: float
) -> tuple[Path, Matrix]:
    u, v, spread = projection
    gain, weight = times(covariance, u), 1.0 / (spread[0] + hit.error_u**2)
    shift, covariance = plus((0.0, 0.0, 0.0, 0.0, 0.0), weight * du, gain), plus_outer(covariance, -weight, gain)
    gain = times(covariance, v)
    weight = 1.0 / (inner(gain, v) + hit.error_v**2)
    left, turn, bend, up, tilt = plus(shift, weight * (dv - inner(v, shift)), gain)
    x, y, z, tx, ty, cot, curvature = path
    norm = 1.0 / math.sqrt(1.0 + turn * turn)
    direction = (norm * (tx - turn * ty), norm * (ty + turn * tx))
    moved = (x - left * ty, y + left * tx, z + up, *direction, cot + tilt, curvature + bend)
    return moved, plus_outer(covariance, -weight, gain)


@inline
def _through_material(
    path: Path, covariance: Matrix, crossed: float, bending: float, radiation: float
) -> tuple[Path, Matrix]:
    secant2, softest = 1.0 + path[5] * path[5], bending / _SOFTEST_GUESS
    p2 = secant2 * bending * bending / (path[6] * path[6] + min(covariance[2], softest * softest))
    kink = scattering_variance(crossed, p2, PION_MASS) * secant2
    widened = (
        covariance[0], covariance[1] + kink, covariance[2] + radiation * crossed * path[6] * path[6],
        covariance[3], covariance[4] + kink * secant2,
    )  # fmt: skip
    slowed = path[6] * (1.0 + ionisation_loss(crossed, p2, PION_MASS) / math.sqrt(p2))
    return (*path[:6], slowed), widened + covariance[5:]


@step
def _follow(
    nodes: Array, seed: Row, grid: HitGrid, starts: Array, used: Array, n_barrels: int, bending: float, how: Following
) -> tuple[int, int, float, int]:
    """Fill the nodes of one seed. Returns how many there are, its hits, its chi-square and the surfaces visited."""
    surfaces, tx, ty = grid.surfaces, math.cos(seed.phi), math.sin(seed.phi)
    path = (-seed.d0 * ty, seed.d0 * tx, seed.z0, tx, ty, seed.cot_theta, seed.curvature)
    covariance: Matrix = (seed.d0_error**2,) + _PRIOR  # noqa: RUF005
    barrel, disk, n, length, n_hits, holes, chi2 = 0, n_barrels, 0, 0, 0, 0, 0.0
    n_seed = 2 + (seed.hits[2] >= 0)
    while holes <= _MAX_HOLES:
        reach = helix.reach_to_radius(path, surfaces[barrel].position) if barrel < n_barrels else math.inf
        way = helix.length_of(path, reach) if reach < math.inf else math.inf
        to_disk = math.inf
        if disk < len(surfaces):
            to_disk = (math.copysign(surfaces[disk].position, path[5]) - path[2]) / path[5]
        is_disk = to_disk < way
        index, way = (disk, to_disk) if is_disk else (barrel, way)
        if not abs(way * path[6]) < 2.0:
            break
        barrel, disk, surface = barrel + (not is_disk), disk + is_disk, surfaces[index]
        at = helix.moved(path, helix.reach_of(path, way) if is_disk else reach, way)
        radius = math.sqrt(at[0] * at[0] + at[1] * at[1])
        chosen = int64(seed.hits[n_hits]) if n_hits < n_seed else -1
        if chosen >= 0 and grid.hits[chosen].surface != index:
            chosen = -1
        if chosen < 0 and not surface.low < (radius if is_disk else at[2]) < surface.high:
            continue
        radial, around = (at[0] * at[3] + at[1] * at[4]) / radius, (at[0] * at[4] - at[1] * at[3]) / radius
        if radial < _LEAST_RADIAL or (surface.sensor == STRIP and not how.strips):
            break
        path, covariance, node = at, _transported(covariance, path, way), nodes[n]
        node.x, node.y, node.z, node.error_u, node.error_v, node.hit = at[0], at[1], at[2], 1.0, 1.0, -1
        node.thickness, node.surface, node.is_disk, n = thickness_at(surface, at[2]), index, is_disk, n + 1
        if surface.sensor != PASSIVE:
            projection = _projection(covariance, at[5], radial, around, is_disk)
            if n_hits >= n_seed:
                chosen = _best_hit(grid, starts, used, index, at, radius, projection[2])
                holes += chosen < 0
            if chosen >= 0:
                hit = grid.hits[chosen]
                du, dv = _residuals(hit, at, radius, is_disk)
                chi2, n_hits, length = chi2 + _chi2(hit, du, dv, projection[2]), n_hits + 1, n
                path, covariance = _updated(at, covariance, projection, hit, du, dv)
                node.x, node.y, node.z, node.hit = hit.x, hit.y, hit.z, chosen
                node.error_u, node.error_v = hit.error_u, hit.error_v
        crossed = node.thickness * math.sqrt(1.0 + at[5] * at[5]) / (abs(at[5]) if is_disk else radial)
        path, covariance = _through_material(path, covariance, crossed, bending, how.radiation)
    return length, n_hits, chi2, n


@step
def _claim(nodes: Array, taken: Array) -> bool:
    """Mark a candidate's hits as taken, unless too many already are."""
    n_hits = shared = 0
    for node in nodes:
        if node.hit >= 0:
            n_hits, shared = n_hits + 1, shared + taken[node.hit]
    if shared > max(_SHARED * n_hits, 1.0):
        return False
    for node in nodes:
        if node.hit >= 0:
            taken[node.hit] = True
    return True


@kernel
def _follow_all(
    seeds: Array, offsets: Array, grid: HitGrid, used: Array, n_barrels: int, bending: float, how: Following,
    work: Array,
) -> tuple[Array, Array, Array]:  # fmt: skip
    """For each seed: its nodes, how many of them count, and its merit, which is -inf if it has too few hits."""
    nodes = np.empty((len(seeds), len(grid.surfaces)), NODE)
    lengths, merit = np.empty(len(seeds), np.int64), np.empty(len(seeds))
    for event in range(len(offsets) - 1):
        for i in range(offsets[event], offsets[event + 1]):
            lengths[i], n_hits, chi2, visited = _follow(
                nodes[i], seeds[i], grid, grid.starts[event], used, n_barrels, bending, how
            )
            merit[i] = _HIT_BONUS * n_hits - chi2 if n_hits >= how.min_hits else -math.inf
            work[event].surfaces += visited
    return nodes, lengths, merit


@kernel
def _resolve(nodes: Array, lengths: Array, order: Array, first_hits: Array, used: Array) -> tuple[Array, Array, Array]:
    """In this order, the candidates that can claim their hits: their nodes, where those start, and which they are."""
    packed, starts = np.empty(len(order) * nodes.shape[1], NODE), np.zeros(len(order) + 1, np.int64)
    kept, n = np.zeros(len(order), np.bool_), 0
    for k, i in enumerate(order):
        kept[k] = _claim(nodes[i, : lengths[i]], used)
        if kept[k]:
            for j in range(lengths[i]):
                packed[starts[n] + j] = nodes[i, j]
                packed[starts[n] + j].hit -= first_hits[i] if nodes[i, j].hit >= 0 else 0
            starts[n + 1], n = starts[n] + lengths[i], n + 1
    return packed[: starts[n]], starts[: n + 1], kept


def follow_seeds(
    seeds: Table, how: Following, grid: HitGrid, hits: Table, used: Array, card: Card, work: Array
) -> tuple[Candidates, Table]:
    """The candidates that survive their competition for hits, and the seed of each. Their hits become `used`."""
    nodes, lengths, merit = _follow_all(
        seeds.rows, seeds.offsets, grid, used, len(card.barrels), BENDING * card.tracker.field, how, work
    )
    ranked = seeds.sorted_within_events(-merit, np.isfinite(merit))
    order = seeds.rows_of(ranked.rows, ranked)
    packed, starts, kept = _resolve(nodes, lengths, order, np.repeat(hits.offsets[:-1], seeds.counts), used)
    winners = Table(seeds.rows.take(order), ranked.offsets).where(kept)
    return Candidates(packed, starts, winners.offsets), winners
