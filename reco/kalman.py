"""The track fit: a Kalman filter from the outside in (Fruehwirth, NIM A 262 (1987) 444).

The state is the perigee parameters of the helix between two surfaces, as a difference from a reference helix
through three of the hits. So nothing is transported: a hit is two scalar updates, and scattering adds a rank-one
noise for each angle. After the innermost surface the state is the helix that left the vertex. Tracks are fitted
side by side in lanes, which the compiler vectorises.
"""

import math

import numpy as np

from tagbed.core import elementary, helix
from tagbed.core.compile import inline, int64, kernel, step
from tagbed.core.helix import Path
from tagbed.core.matrix5 import Matrix, Vector, inner, plus, plus_outer, times
from tagbed.core.prefetch import prefetch
from tagbed.core.scratch import LANES, get, get5, put, put5
from tagbed.core.species import PION_MASS
from tagbed.core.tables import Array, Row
from tagbed.core.units import BENDING
from tagbed.detector.material import ionisation_loss, scattering_variance
from tagbed.reco import perigee

# A surface on a track, from the inside out. Without a hit (-1), its position only sets the scattering's lever arm.
NODE = np.dtype(
    [(name, "f4") for name in ("x", "y", "z", "error_u", "error_v", "thickness")]
    + [("hit", "i4"), ("surface", "i2"), ("is_disk", "i2")]
)

# Rows of the scratch array: the state, its covariance, the reference, and the node in hand.
_STATE, _COVARIANCE, _CHI2, _DEGREES = 0, 5, 20, 21
_D0, _TX, _TY, _CURVATURE, _Z0, _COT, _SCATTERING, _LOSS = range(22, 30)
_X, _Y, _Z, _VARIANCE_U, _VARIANCE_V, _MEASURED, _THICKNESS, _IS_DISK, _HIGHLAND, _N_ROWS = range(30, 40)

_PRIOR = (100.0**2, 0.3**2, 0.003**2, 300.0**2, 3.0**2)  # far wider than any hit's information
_SEED_ERROR_V = 5.0  # mm; a coarser hit does not seed the polar angle
_LEAST_CURVATURE = 1e-8  # 1/mm: about 100 TeV

# Variance of ln(p) per radiation length for an electron: the Bethe-Heitler value is 1 / ln 2.
RADIATION_NOISE = 1.0 / math.log(2.0)


@inline
def _get_covariance(scratch: Array, lane: int) -> Matrix:
    row = int64(_COVARIANCE)
    return get5(scratch, row, lane) + get5(scratch, row + 5, lane) + get5(scratch, row + 10, lane)


@inline
def _update(
    state: Vector, covariance: Matrix, h: Vector, residual: float, variance: float, on: float
) -> tuple[Vector, Matrix, float]:
    """One scalar measurement h . state = residual, if `on` is 1. Also returns its chi-square."""
    gain = times(covariance, h)
    weight, innovation = on / (variance + inner(gain, h)), residual - inner(h, state)
    return plus(state, weight * innovation, gain), plus_outer(covariance, -weight, gain), weight * innovation**2


@inline
def _projected(axis: tuple[float, float, float], along: Vector, across: Vector, length: float) -> Vector:
    t, n, z = axis
    return t * along[0] + n * across[0], t * along[1] + n * across[1], t * along[2] + n * across[2], z, z * length


@step
def _filter_node(s: Array, radiation: float) -> None:
    """Take every lane through the node in hand: its hit, then its material."""
    for lane in range(LANES):
        d0, tx, ty, curvature, z0 = get5(s, int64(_D0), lane)
        cot, scattering, loss, x, y = get5(s, int64(_COT), lane)
        z, variance_u, variance_v, measured, thickness = get5(s, int64(_Z), lane)
        is_disk = get(s, int64(_IS_DISK), lane) > 0.0

        hit_ahead, hit_left = x * tx + y * ty, y * tx - x * ty - d0
        to_barrel = elementary.arctan2(curvature * hit_ahead, 1.0 - curvature * hit_left) / curvature
        limit = 3.1 / abs(curvature)
        length = min(max((z - z0) / cot if is_disk else to_barrel, -limit), limit)
        ahead, left, sagging, lagging = perigee.arc(curvature, length)
        sin, cos = curvature * ahead, 1.0 - curvature * left
        miss_t = (hit_ahead - ahead) * cos + (hit_left - left) * sin
        miss_n = (hit_left - left) * cos - (hit_ahead - ahead) * sin
        miss_z = z - z0 - cot * length

        # A displacement (along, across, z), slid along the track onto the surface, in the surface's u and v.
        per_radius = 1.0 / math.sqrt(x * x + y * y)
        radial = (hit_ahead * cos + (hit_left + d0) * sin) * per_radius
        around = (hit_ahead * sin - (hit_left + d0) * cos) * per_radius
        per_normal = 1.0 / (cot if is_disk else max(radial, 0.05))
        u = (around if is_disk else 0.0, radial if is_disk else per_normal, -around * per_normal if is_disk else 0.0)
        v = (
            radial if is_disk else -cot,
            -around if is_disk else cot * around * per_normal,
            -radial * per_normal if is_disk else 1.0,
        )
        along, across = perigee.displacements(d0, curvature, length)
        state, covariance = get5(s, int64(_STATE), lane), _get_covariance(s, lane)
        residual_u, residual_v = (
            u[0] * miss_t + u[1] * miss_n + u[2] * miss_z,
            v[0] * miss_t + v[1] * miss_n + v[2] * miss_z,
        )
        state, covariance, chi2_u = _update(
            state, covariance, _projected(u, along, across, length), residual_u, variance_u, measured
        )
        state, covariance, chi2_v = _update(
            state, covariance, _projected(v, along, across, length), residual_v, variance_v, measured
        )

        # How the perigee moves when, at this point, the azimuth, the curvature or cot(theta) changes.
        secant2 = 1.0 + cot * cot
        turn = (-ahead, cos, 0.0, -cot * (left + d0 * cos), 0.0)
        bend = (sagging, -ahead, 1.0, cot * (lagging + d0 * ahead), 0.0)
        tilt = plus((0.0, 0.0, 0.0, -length, 1.0), curvature * cot / secant2, bend)
        crossed = thickness * min(math.sqrt(secant2) * abs(per_normal), 10.0)
        kink2 = scattering * crossed * get(s, int64(_HIGHLAND), lane) * secant2
        covariance = plus_outer(plus_outer(covariance, kink2, turn), kink2 * secant2, tilt)
        covariance = plus_outer(covariance, curvature**2 * (radiation * crossed + (0.2 * loss * crossed) ** 2), bend)
        put5(s, int64(_STATE), lane, plus(state, -curvature * loss * crossed, bend))
        put5(s, int64(_COVARIANCE), lane, covariance[:5])
        put5(s, int64(_COVARIANCE + 5), lane, covariance[5:10])
        put5(s, int64(_COVARIANCE + 10), lane, covariance[10:])
        put(s, int64(_CHI2), lane, get(s, int64(_CHI2), lane) + chi2_u + chi2_v)
        put(s, int64(_DEGREES), lane, get(s, int64(_DEGREES), lane) + 2.0 * measured)


@inline
def _away_from_zero(curvature: float) -> float:
    return math.copysign(max(abs(curvature), _LEAST_CURVATURE), curvature)


@inline
def _load_seed(s: Array, lane: int, nodes: Array) -> None:
    """Put the first, a middle, the last and the last precise hit into the covariance's rows."""
    first, last = 0, len(nodes) - 1
    while nodes[first].hit < 0:
        first += 1
    while nodes[last].hit < 0:
        last -= 1
    precise = last
    while precise > first and (nodes[precise].hit < 0) | (nodes[precise].error_v >= _SEED_ERROR_V):
        precise -= 1
    middle = min(max((first + last) // 2, first + 1), last - 1)
    while nodes[middle].hit < 0 and middle < last - 1:
        middle += 1
    while nodes[middle].hit < 0:
        middle -= 1
    a, b, c, d, f = nodes[first], nodes[middle], nodes[last], nodes[precise if precise > first else last], np.float64
    put5(s, int64(_COVARIANCE), lane, (f(a.x), f(a.y), f(a.z), f(b.x), f(b.y)))
    put5(s, int64(_COVARIANCE + 5), lane, (f(c.x), f(c.y), f(d.x), f(d.y), f(d.z)))


@inline
def _reference(seed: Matrix) -> Path:
    """The helix through the hits of `_load_seed`, at the first."""
    x, y, z, bx, by, cx, cy, dx, dy, dz = seed[:10]
    bx, by, cx, cy = bx - x, by - y, cx - x, cy - y
    chord = math.sqrt(cx * cx + cy * cy)
    sin = (bx * cy - by * cx) / math.sqrt((bx * bx + by * by) * ((cx - bx) ** 2 + (cy - by) ** 2))
    cos, curvature = math.sqrt(max(1.0 - sin * sin, 0.0)), _away_from_zero(2.0 * sin / chord)
    flat = (x, y, z, (cx * cos + cy * sin) / chord, (cy * cos - cx * sin) / chord, 0.0, curvature)
    _, length = helix.nearest_approach(flat, dx, dy)
    return (*flat[:5], (dz - z) / length, curvature)


@step
def _start(s: Array, field: float) -> None:
    """Give every lane its reference, and a state that knows nothing."""
    nothing = (0.0, 0.0, 0.0, 0.0, 0.0)
    for lane in range(LANES):
        at, d0 = perigee.perigee_of(_reference(_get_covariance(s, lane)))
        p2 = (BENDING * field / at[6]) ** 2 * (1.0 + at[5] * at[5])
        loss = ionisation_loss(1.0, p2, PION_MASS) / math.sqrt(p2)
        put5(s, int64(_D0), lane, (d0, at[3], at[4], at[6], at[2]))
        put5(s, int64(_COT), lane, (at[5], scattering_variance(1.0, p2, PION_MASS), loss, 0.0, 0.0))
        put5(s, int64(_STATE), lane, nothing)
        put5(s, int64(_COVARIANCE), lane, _PRIOR)
        put5(s, int64(_COVARIANCE + 5), lane, nothing)
        put5(s, int64(_COVARIANCE + 10), lane, nothing)
        put(s, int64(_CHI2), lane, 0.0)
        put(s, int64(_DEGREES), lane, -5.0)


@step
def _finish(s: Array, field: float) -> None:
    """Replace every lane's state by the perigee parameters, and the node in hand by pT and eta."""
    for lane in range(LANES):
        state, (d0, tx, ty, curvature, z0) = get5(s, int64(_STATE), lane), get5(s, int64(_D0), lane)
        curvature, cot_theta = _away_from_zero(curvature + state[2]), get(s, int64(_COT), lane) + state[4]
        sin = state[1] * (1.0 + state[1] ** 2 / 3.0)
        phi = elementary.arctan2(ty + sin * tx, tx - sin * ty)
        put5(s, int64(_STATE), lane, (d0 + state[0], phi, curvature, z0 + state[3], cot_theta))
        put(s, int64(_X), lane, BENDING * field / abs(curvature))
        put(s, int64(_Y), lane, elementary.arcsinh(cot_theta))


@inline
def _store(s: Array, lane: int, track: Row) -> None:
    track.d0, track.phi, track.curvature, track.z0, track.cot_theta = get5(s, int64(_STATE), lane)
    track.pt, track.eta = get(s, int64(_X), lane), get(s, int64(_Y), lane)
    track.charge = -1 if track.curvature > 0.0 else 1
    track.chi2 = get(s, int64(_CHI2), lane) / get(s, int64(_DEGREES), lane)
    perigee.set_covariance(track, _get_covariance(s, lane))


@inline
def _load_node(s: Array, lane: int, node: Row, live: bool, surfaces: Array) -> None:
    f = np.float64
    put5(s, int64(_X), lane, (f(node.x), f(node.y), f(node.z), f(node.error_u) ** 2, f(node.error_v) ** 2))
    put(s, int64(_MEASURED), lane, f(live & (node.hit >= 0)))
    put(s, int64(_THICKNESS), lane, f(node.thickness) * live)
    put(s, int64(_IS_DISK), lane, f(node.is_disk))
    put(s, int64(_HIGHLAND), lane, surfaces[np.uint16(node.surface)].highland)


@kernel
def fit_tracks(
    tracks: Array, nodes: Array, starts: Array, chosen: Array, surfaces: Array, field: float, radiation: float
) -> None:
    """Fit each chosen track i to `nodes[starts[i]:starts[i + 1]]`, which hold at least three hits.

    `radiation` is 0 for the pion hypothesis, or RADIATION_NOISE. It is fastest if `chosen` is sorted by length.
    """
    scratch, firsts, stops = np.ones(_N_ROWS * LANES), np.empty(LANES, np.int64), np.empty(LANES, np.int64)
    for first in range(0, len(chosen), LANES):
        block, longest = chosen[first : first + LANES], 0
        for lane, i in enumerate(block):
            firsts[lane], stops[lane] = starts[i], starts[i + 1]
            _load_seed(scratch, lane, nodes[starts[i] : starts[i + 1]])
            longest = max(longest, starts[i + 1] - starts[i])
        for i in chosen[first + LANES : first + 2 * LANES]:
            prefetch(nodes, starts[i], longest + 1)
            prefetch(tracks, i, 2)
        _start(scratch, field)
        for depth in range(1, longest + 1):
            for lane in range(len(block)):
                at = stops[lane] - depth
                _load_node(scratch, lane, nodes[np.uint64(max(at, firsts[lane]))], at >= firsts[lane], surfaces)
            _filter_node(scratch, radiation)
        _finish(scratch, field)
        for lane, i in enumerate(block):
            _store(scratch, lane, tracks[i])
