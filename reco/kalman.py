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
from tagbed.core.tables import Array, Row
from tagbed.core.units import BENDING
from tagbed.detector.material import ionisation_loss, scattering_variance
from tagbed.detector.secondaries import PION_MASS
from tagbed.reco import perigee

# A surface on a track, from the inside out. Without a hit (-1), its position only sets the scattering's lever arm.
NODE = np.dtype(
    [(name, "f4") for name in ("x", "y", "z", "error_u", "error_v", "thickness")]
    + [("hit", "i4"), ("surface", "i2"), ("is_disk", "i2")]
)

_LANES = 32
# Rows of the scratch array: the state, its covariance, the reference, and the node in hand.
_STATE, _COVARIANCE, _CHI2 = 0, 5, 20
_D0, _TX, _TY, _CURVATURE, _Z0, _COT, _SCATTERING, _LOSS = range(21, 29)
_X, _Y, _Z, _VARIANCE_U, _VARIANCE_V, _MEASURED, _THICKNESS, _IS_DISK, _HIGHLAND, _N_ROWS = range(29, 39)

_PRIOR = (100.0**2, 0.3**2, 0.003**2, 300.0**2, 3.0**2)  # far wider than any hit's information
_SEED_ERROR_V = 5.0  # mm; a coarser hit does not seed the polar angle
_LEAST_CURVATURE = 1e-8  # 1/mm: about 100 TeV

# Variance of ln(p) per radiation length for an electron: the Bethe-Heitler value is 1 / ln 2.
RADIATION_NOISE = 1.0 / math.log(2.0)


@inline
def _get(scratch: Array, row: int, lane: int) -> float:
    return scratch[np.uint64(row * _LANES + lane)]  # type: ignore[no-any-return]


@inline
def _put(scratch: Array, row: int, lane: int, value: float) -> None:
    scratch[np.uint64(row * _LANES + lane)] = value


@inline
def _get5(s: Array, row: int, lane: int) -> Vector:
    return (
        _get(s, row, lane),
        _get(s, row + 1, lane),
        _get(s, row + 2, lane),
        _get(s, row + 3, lane),
        _get(s, row + 4, lane),
    )


@inline
def _put5(scratch: Array, row: int, lane: int, v: Vector) -> None:
    _put(scratch, row, lane, v[0])
    _put(scratch, row + 1, lane, v[1])
    _put(scratch, row + 2, lane, v[2])
    _put(scratch, row + 3, lane, v[3])
    _put(scratch, row + 4, lane, v[4])


@inline
def _get_covariance(scratch: Array, lane: int) -> Matrix:
    row = int64(_COVARIANCE)
    return _get5(scratch, row, lane) + _get5(scratch, row + 5, lane) + _get5(scratch, row + 10, lane)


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
    for lane in range(_LANES):
        d0, tx, ty, curvature, z0 = _get5(s, int64(_D0), lane)
        cot, scattering, loss, x, y = _get5(s, int64(_COT), lane)
        z, variance_u, variance_v, measured, thickness = _get5(s, int64(_Z), lane)
        is_disk = _get(s, int64(_IS_DISK), lane) > 0.0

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
        along, across, _ = perigee.displacements(d0, curvature, length)
        state, covariance = _get5(s, int64(_STATE), lane), _get_covariance(s, lane)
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
        kink2 = scattering * crossed * _get(s, int64(_HIGHLAND), lane) * secant2
        covariance = plus_outer(plus_outer(covariance, kink2, turn), kink2 * secant2, tilt)
        covariance = plus_outer(covariance, curvature**2 * (radiation * crossed + (0.2 * loss * crossed) ** 2), bend)
        _put5(s, int64(_STATE), lane, plus(state, -curvature * loss * crossed, bend))
        _put5(s, int64(_COVARIANCE), lane, covariance[:5])
        _put5(s, int64(_COVARIANCE + 5), lane, covariance[5:10])
        _put5(s, int64(_COVARIANCE + 10), lane, covariance[10:])
        _put(s, int64(_CHI2), lane, _get(s, int64(_CHI2), lane) + chi2_u + chi2_v)


@inline
def _away_from_zero(curvature: float) -> float:
    return math.copysign(max(abs(curvature), _LEAST_CURVATURE), curvature)


@inline
def _reference(nodes: Array) -> tuple[Path, int]:
    """The helix through the first, a middle and the last hit, at the first; and the number of hits."""
    first = middle = last = precise = -1
    n_hits = 0
    for i in range(len(nodes)):
        if nodes[i].hit >= 0:
            n_hits, last = n_hits + 1, i
            first = i if first < 0 else first
            precise = i if nodes[i].error_v < _SEED_ERROR_V else precise
    middle = min(max((first + last) // 2, first + 1), last - 1)
    while nodes[middle].hit < 0 and middle < last - 1:
        middle += 1
    while nodes[middle].hit < 0:
        middle -= 1
    a, b, c, d = nodes[first], nodes[middle], nodes[last], nodes[precise if precise > first else last]
    x, y = np.float64(a.x), np.float64(a.y)
    bx, by, cx, cy = b.x - x, b.y - y, c.x - x, c.y - y
    chord = math.sqrt(cx * cx + cy * cy)
    sin = (bx * cy - by * cx) / math.sqrt((bx * bx + by * by) * ((cx - bx) ** 2 + (cy - by) ** 2))
    cos, curvature = math.sqrt(max(1.0 - sin * sin, 0.0)), _away_from_zero(2.0 * sin / chord)
    flat = (x, y, np.float64(a.z), (cx * cos + cy * sin) / chord, (cy * cos - cx * sin) / chord, 0.0, curvature)
    _, length = helix.nearest_approach(flat, np.float64(d.x), np.float64(d.y))
    return (*flat[:5], (d.z - flat[2]) / length, curvature), n_hits


@step
def _start(scratch: Array, lane: int, nodes: Array, field: float) -> int:
    seed, n_hits = _reference(nodes)
    at, d0 = perigee.perigee_of(seed)
    p2 = (BENDING * field / at[6]) ** 2 * (1.0 + at[5] * at[5])
    for row in range(_CHI2 + 1):
        _put(scratch, row, lane, 0.0)
    _put5(scratch, int64(_COVARIANCE), lane, _PRIOR)
    _put5(scratch, int64(_D0), lane, (d0, at[3], at[4], at[6], at[2]))
    loss = ionisation_loss(1.0, p2, PION_MASS) / math.sqrt(p2)
    _put5(scratch, int64(_COT), lane, (at[5], scattering_variance(1.0, p2, PION_MASS), loss, 0.0, 0.0))
    return n_hits


@step
def _finish(scratch: Array, lane: int, track: Row, n_hits: int, field: float) -> None:
    state = _get5(scratch, int64(_STATE), lane)
    d0, tx, ty, curvature, z0 = _get5(scratch, int64(_D0), lane)
    curvature, cot_theta = _away_from_zero(curvature + state[2]), _get(scratch, int64(_COT), lane) + state[4]
    track.d0, track.z0, track.curvature, track.cot_theta = d0 + state[0], z0 + state[3], curvature, cot_theta
    sin = state[1] * (1.0 + state[1] ** 2 / 3.0)
    track.phi = elementary.arctan2(ty + sin * tx, tx - sin * ty)
    track.pt, track.eta = BENDING * field / abs(curvature), elementary.arcsinh(cot_theta)
    track.charge, track.chi2 = -1 if curvature > 0.0 else 1, _get(scratch, int64(_CHI2), lane) / (2 * n_hits - 5)
    perigee.set_covariance(track, _get_covariance(scratch, lane))


@kernel
def fit_tracks(
    tracks: Array, nodes: Array, starts: Array, chosen: Array, surfaces: Array, field: float, radiation: float
) -> None:
    """Fit each chosen track i to `nodes[starts[i]:starts[i + 1]]`, which hold at least three hits.

    `radiation` is 0 for the pion hypothesis, or RADIATION_NOISE. It is fastest if `chosen` is sorted by length.
    """
    scratch, n_hits = np.ones(_N_ROWS * _LANES), np.empty(_LANES, np.int64)
    for first in range(0, len(chosen), _LANES):
        block, longest = chosen[first : first + _LANES], 0
        for lane, i in enumerate(block):
            n_hits[lane] = _start(scratch, lane, nodes[starts[i] : starts[i + 1]], field)
            longest = max(longest, starts[i + 1] - starts[i])
        for depth in range(1, longest + 1):
            for lane, i in enumerate(block):
                node, live = nodes[max(starts[i + 1] - depth, starts[i])], starts[i + 1] - depth >= starts[i]
                measured = 1.0 if live & (node.hit >= 0) else 0.0
                _put5(
                    scratch,
                    int64(_X),
                    lane,
                    (1.0 * node.x, 1.0 * node.y, 1.0 * node.z, 1.0 * node.error_u**2, 1.0 * node.error_v**2),
                )
                _put(scratch, int64(_MEASURED), lane, measured)
                _put(scratch, int64(_THICKNESS), lane, 1.0 * node.thickness if live else 0.0)
                _put(scratch, int64(_IS_DISK), lane, 1.0 * node.is_disk)
                _put(scratch, int64(_HIGHLAND), lane, surfaces[node.surface].highland)
            _filter_node(scratch, radiation)
        for lane, i in enumerate(block):
            _finish(scratch, lane, tracks[i], n_hits[lane], field)
