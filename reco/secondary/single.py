"""ATLAS's single secondary vertex in a jet (ATLAS b section 3).

Displaced tracks are paired. A pair that looks like a strange decay, a conversion or an interaction in a layer takes
both its tracks out. The tracks of the other pairs are fitted to one vertex, the worst dropped until it is good. The
paper gives no cuts, so those here are toy values.
"""

import math

import numpy as np

from tagbed.core import kinematics
from tagbed.core.compile import kernel, step
from tagbed.core.species import K_SHORT_MASS, LAMBDA_MASS, PION_MASS, PROTON_MASS
from tagbed.core.tables import Array, Row
from tagbed.core.units import MeV
from tagbed.reco import space
from tagbed.reco.secondary.vertex import describe, fit_and_describe, momentum_at_vertex
from tagbed.reco.space import Point
from tagbed.reco.vertex_fit import MEMBER, constraint, fit_vertex

_PT_MIN, _MAX_IP2D, _MAX_IPZ, _MIN_SIGNIFICANCE = 0.7, 5.0, 10.0, 2.0
_MAX_TRACKS = 25  # those of the highest signed significance
_PAIR_CHI2, _PAIR_FLIGHT_SIGNIFICANCE, _TRACK_CHI2, _MAX_MASS, _MAX_FLIGHT = 4.5, 2.0, 9.0, 6.0, 150.0
_K_SHORT_WINDOW, _LAMBDA_WINDOW, _PHOTON_WINDOW, _LAYER_WINDOW = 18 * MeV, 7 * MeV, 40 * MeV, 1.0
_NO_OUTLIERS = 1e3  # a cutoff that makes the adaptive fit a least-squares one


@step
def is_displaced(row: Row) -> bool:
    """The tracks that both ATLAS finders start from."""
    near = abs(row.ip2d) < _MAX_IP2D and abs(row.ipz) < _MAX_IPZ
    return bool(near and row.pt > _PT_MIN and row.n_pixel_hits > 0 and abs(row.ip3d_significance) > _MIN_SIGNIFICANCE)


@step
def _is_background(vertex: Row, pair: Array, tracks: Array, layer_radii: Array) -> bool:
    radius = math.hypot(vertex.x, vertex.y)
    for layer in layer_radii:
        if abs(radius - layer) < _LAYER_WINDOW:
            return True
    fast, slow = (0, 1) if tracks[pair[0].track].pt > tracks[pair[1].track].pt else (1, 0)
    first, second = tracks[pair[fast].track], tracks[pair[slow].track]
    as_photon = kinematics.add(momentum_at_vertex(pair[fast], first, 0.0), momentum_at_vertex(pair[slow], second, 0.0))
    as_lambda = kinematics.add(
        momentum_at_vertex(pair[fast], first, PROTON_MASS), momentum_at_vertex(pair[slow], second, PION_MASS)
    )
    return first.charge != second.charge and (
        abs(vertex.mass - K_SHORT_MASS) < _K_SHORT_WINDOW
        or abs(kinematics.mass(as_lambda) - LAMBDA_MASS) < _LAMBDA_WINDOW
        or kinematics.mass(as_photon) < _PHOTON_WINDOW
    )


@kernel
def pair_tracks(
    scratch: Row, in_jet: Array, tracks: Array, primary: Row, axis: Point, layer_radii: Array
) -> tuple[Array, Array]:
    """The jet's displaced tracks that are no background, and for each two of them the side of their vertex or 0."""
    chosen, n = np.empty(len(in_jet), np.int64), 0
    for row in in_jet:
        chosen[n] = row.track
        n += is_displaced(row) and n < _MAX_TRACKS
    sides, background, pair = np.zeros((n, n), np.int64), np.zeros(n, np.bool_), np.empty(2, MEMBER)
    origin = space.position_of(primary)
    for i in range(n):
        for j in range(i):
            pair[0].track, pair[1].track = chosen[i], chosen[j]
            fit_and_describe(scratch, pair, tracks, origin, _NO_OUTLIERS, 1.0, primary)
            if (
                scratch.chi2 < _PAIR_CHI2
                and scratch.flight3d_significance > _PAIR_FLIGHT_SIGNIFICANCE
                and scratch.flight2d < _MAX_FLIGHT
            ):
                sides[i, j] = sides[j, i] = (
                    1 if space.dot(space.minus(space.position_of(scratch), origin), axis) > 0.0 else -1
                )
                if _is_background(scratch, pair, tracks, layer_radii):
                    background[i] = background[j] = True
    for i in range(n):
        chosen[i] = -1 if background[i] else chosen[i]
    return chosen[:n], sides


@step
def single_vertex(
    vertex: Row, members: Array, chosen: Array, sides: Array, side: int, tracks: Array, primary: Row
) -> int:
    """Fit the vertex ahead of (side 1) or behind (-1) the primary one. Returns how many members it has, or 0."""
    count = pairs = 0
    for i in range(len(chosen)):
        partners = 0
        for j in range(len(chosen)):
            partners += chosen[i] >= 0 and chosen[j] >= 0 and sides[i, j] == side
        members[count].track = chosen[i]
        count, pairs = count + (partners > 0), pairs + partners
    origin = space.position_of(primary)
    while count >= 2:
        at, covariance, chi2 = fit_vertex(members[:count], tracks, origin, _NO_OUTLIERS, 1.0)
        describe(vertex, members[:count], tracks, at, covariance, chi2, primary)
        worst, largest = 0, 0.0
        for i in range(count):
            own = constraint(members[i], at)[0]
            worst, largest = (i, own) if own > largest else (worst, largest)
        if largest < _TRACK_CHI2 and vertex.mass < _MAX_MASS:
            vertex.n_pairs = pairs // 2
            return count
        count -= 1
        members[worst].track = members[count].track
    return 0
