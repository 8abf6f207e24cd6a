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
from tagbed.reco.tracking.candidates import Candidates
from tagbed.reco.tracking.hit_grid import HitGrid, spans

# Places in the state, and so on the diagonal of its covariance; and that of the covariance of curvature and cot(theta).
_LEFT, _PHI, _CURVATURE, _Z, _COT = range(5)
_CURVATURE_COT = 13

_PRIOR = (0.05**2, 0.002**2, 3.0**2, 0.1**2) + (0.0,) * 10  # after d0's variance; wider than a seed's hits allow
_MAX_CHI2 = 20.0  # of one hit
_MAX_HOLES = 2  # after the seed; the track ends at the next
_LEAST_RADIAL = 0.5  # a track ends where it runs this little outward
_MAX_TURN = 2.0  # rad; a track ends where it would turn by more on its way to the next surface
_V_ERROR_MARGIN = 2.0  # the search window allows for hits whose error in v is this many times their surface's
_SOFTEST_GUESS = 3.0  # GeV; while the curvature is poorly known, scattering is at least that of this pT
_HIT_BONUS = 10.0  # in chi-square, when candidates compete
_SHARED = 0.2  # the share of its hits that a candidate may have in common with better ones; one hit always may be


class Following(NamedTuple):
    """How far seeds are followed, and what is kept.

    Attributes
    ----------
    strips
        Whether to go on beyond the pixels.
    min_hits
        The fewest hits of a candidate, its seed's included.
    radiation
        The variance of ln(p) for each radiation length, as in the fit: `RADIATION_NOISE` for electrons.
    """

    strips: bool
    min_hits: int
    radiation: float = 0.0


class Spread(NamedTuple):
    """The covariance of the predicted position on a surface, in its coordinates u and v."""

    uu: float
    uv: float
    vv: float


# The derivatives of a surface's u and v by the state, and their covariance.
Projection = tuple[Vector, Vector, Spread]


@inline
def _transported(covariance: Matrix, path: Path, length: float) -> Matrix:
    """The covariance J C J^T after a transverse length. Curvature and cot(theta) do not change on the way."""
    _, _, _, _, _, cot, curvature = path
    ahead, left, sagging, lagging = perigee.arc(curvature, length)
    sin, cos = curvature * ahead, 1.0 - curvature * left
    # The Jacobian's rows for the offset to the left, the azimuth and z.
    a, b = (cos, ahead, sagging, 0.0, 0.0), (-curvature * sin, cos, ahead, 0.0, 0.0)
    z = (-cot * sin, -cot * left, -cot * lagging, 1.0, length)
    ca, cb, cz = times(covariance, a), times(covariance, b), times(covariance, z)
    return (
        inner(ca, a), inner(cb, b), covariance[_CURVATURE], inner(cz, z), covariance[_COT],
        inner(ca, b), ca[_CURVATURE], inner(ca, z), ca[_COT],
        cb[_CURVATURE], inner(cb, z), cb[_COT],
        cz[_CURVATURE], covariance[_CURVATURE_COT],
        cz[_COT],
    )  # fmt: skip


@inline
def _projection(covariance: Matrix, cot: float, radial: float, around: float, is_disk: bool) -> Projection:
    """Project the state onto a surface. The track's transverse direction there has the parts `radial` and `around`."""
    if is_disk:
        u, v = (radial, 0.0, 0.0, -around / cot, 0.0), (-around, 0.0, 0.0, -radial / cot, 0.0)
    else:
        u, v = (1.0 / radial, 0.0, 0.0, 0.0, 0.0), (cot * around / radial, 0.0, 0.0, 1.0, 0.0)
    cu = times(covariance, u)
    return u, v, Spread(inner(cu, u), inner(cu, v), inner(times(covariance, v), v))


@inline
def _residuals(hit: Row, path: Path, radius: float, is_disk: bool) -> tuple[float, float]:
    """How far a hit lies from the path's point on its surface, in u and v."""
    x, y, z = path[:3]
    turn = elementary.arctan2(x * hit.y - y * hit.x, x * hit.x + y * hit.y)
    return radius * turn, math.hypot(hit.x, hit.y) - radius if is_disk else hit.z - z


@inline
def _chi2(hit: Row, du: float, dv: float, spread: Spread) -> float:
    """The chi-square of a hit's residuals, given its own errors and those of the prediction."""
    uu, uv, vv = spread.uu + hit.error_u**2, spread.uv, spread.vv + hit.error_v**2
    return float((du * du * vv - 2.0 * du * dv * uv + dv * dv * uu) / (uu * vv - uv * uv))


@step
def _best_hit(grid: HitGrid, starts: Array, used: Array, index: int, path: Path, radius: float, spread: Spread) -> int:
    """The unused hit on the surface `index` with the least chi-square, or -1 if none is below the limit."""
    x, y, z = path[:3]
    surface, phi = grid.surfaces[index], elementary.arctan2(y, x)
    v, best, least = radius if surface.is_disk else z, -1, _MAX_CHI2
    half_phi = math.sqrt(_MAX_CHI2 * (spread.uu + surface.error_u**2)) / radius
    half_v = math.sqrt(_MAX_CHI2 * (spread.vv + (_V_ERROR_MARGIN * surface.error_v) ** 2))
    for first, last in spans(starts, index, phi, half_phi):
        for entry in grid.entries[first:last]:
            turn = delta_phi(np.float64(entry.phi), phi)
            if (abs(entry.v - v) < half_v) & (abs(turn) < half_phi) and not used[entry.hit]:
                hit = grid.hits[entry.hit]
                chi2 = _chi2(hit, radius * turn, entry.v - v, spread)
                if chi2 < least and (hit.z * z > 0.0 or not surface.is_disk):
                    best, least = entry.hit, chi2
    return best


@inline
def _updated(
    path: Path, covariance: Matrix, projection: Projection, hit: Row, du: float, dv: float
) -> tuple[Path, Matrix]:
    """The Kalman update with a hit, first in u and then in v. The helix moves to the new mean."""
    u, v, spread = projection
    gain, weight = times(covariance, u), 1.0 / (spread.uu + hit.error_u**2)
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
    """After `crossed` radiation lengths: scattering and radiation widen the covariance, and ionisation slows a pion."""
    x, y, z, tx, ty, cot, curvature = path
    secant2, softest = 1.0 + cot * cot, bending / _SOFTEST_GUESS
    p2 = secant2 * bending * bending / (curvature * curvature + min(covariance[_CURVATURE], softest * softest))
    kink = scattering_variance(crossed, p2, PION_MASS) * secant2
    diagonal = (
        covariance[_LEFT],
        covariance[_PHI] + kink,
        covariance[_CURVATURE] + radiation * crossed * curvature * curvature,
        covariance[_Z],
        covariance[_COT] + kink * secant2,
    )
    slowed = curvature * (1.0 + ionisation_loss(crossed, p2, PION_MASS) / math.sqrt(p2))
    return (x, y, z, tx, ty, cot, slowed), diagonal + covariance[5:]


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
        _, _, last_z, _, _, cot, curvature = path
        reach = helix.reach_to_radius(path, surfaces[barrel].position) if barrel < n_barrels else math.inf
        way = helix.length_of(path, reach) if reach < math.inf else math.inf
        to_disk = math.inf
        if disk < len(surfaces):
            to_disk = (math.copysign(surfaces[disk].position, cot) - last_z) / cot
        is_disk = to_disk < way
        index, way = (disk, to_disk) if is_disk else (barrel, way)
        if not abs(way * curvature) < _MAX_TURN:
            break
        barrel, disk, surface = barrel + (not is_disk), disk + is_disk, surfaces[index]
        at = helix.moved(path, helix.reach_of(path, way) if is_disk else reach, way)
        x, y, z, tx, ty, cot, _ = at
        radius = math.sqrt(x * x + y * y)
        chosen = int64(seed.hits[n_hits]) if n_hits < n_seed else -1
        if chosen >= 0 and grid.hits[chosen].surface != index:
            chosen = -1
        if chosen < 0 and not surface.low < (radius if is_disk else z) < surface.high:
            continue
        radial, around = (x * tx + y * ty) / radius, (x * ty - y * tx) / radius
        if radial < _LEAST_RADIAL or (surface.sensor == STRIP and not how.strips):
            break
        path, covariance, node = at, _transported(covariance, path, way), nodes[n]
        node.x, node.y, node.z, node.error_u, node.error_v, node.hit = x, y, z, 1.0, 1.0, -1
        node.thickness, node.surface, node.is_disk, n = thickness_at(surface, z), index, is_disk, n + 1
        if surface.sensor != PASSIVE:
            projection = _projection(covariance, cot, radial, around, is_disk)
            _, _, spread = projection
            if n_hits >= n_seed:
                chosen = _best_hit(grid, starts, used, index, at, radius, spread)
                holes += chosen < 0
            if chosen >= 0:
                hit = grid.hits[chosen]
                du, dv = _residuals(hit, at, radius, is_disk)
                chi2, n_hits, length = chi2 + _chi2(hit, du, dv, spread), n_hits + 1, n
                path, covariance = _updated(at, covariance, projection, hit, du, dv)
                node.x, node.y, node.z, node.hit = hit.x, hit.y, hit.z, chosen
                node.error_u, node.error_v = hit.error_u, hit.error_v
        crossed = node.thickness * math.sqrt(1.0 + cot * cot) / (abs(cot) if is_disk else radial)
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
) -> Candidates:
    """The candidates that grow from seeds and survive their competition for hits. The source of each is its seed.

    Parameters
    ----------
    seeds, how
        Rows of `SEED`, and how far to follow them.
    grid, hits, card
        The sorted hits, the table that they come from, and the detector that recorded them.
    used
        A mask of the batch's hits that earlier candidates have. The new candidates' hits are added to it.
    work
        A row of `TRIGGER_WORK` for each event, to whose `surfaces` those visited are added.
    """
    nodes, lengths, merit = _follow_all(
        seeds.rows, seeds.offsets, grid, used, len(card.barrels), BENDING * card.tracker.field, how, work
    )
    ranked = seeds.sorted_within_events(-merit, np.isfinite(merit))
    order = seeds.rows_of(ranked.rows, ranked)
    packed, starts, kept = _resolve(nodes, lengths, order, np.repeat(hits.offsets[:-1], seeds.counts), used)
    winners = Table(seeds.rows.take(order), ranked.offsets).where(kept)
    return Candidates(packed, starts, winners)
