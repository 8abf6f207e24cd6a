"""A secondary vertex as every finder gives it, and the selection that CMS's finders share (CMS section 4.3)."""

import math

import numpy as np

from tagbed.core import kinematics
from tagbed.core.compile import inline, step
from tagbed.core.kinematics import Momentum
from tagbed.core.schema.tagging import JET_VERTICES, SECONDARY_VERTICES
from tagbed.core.species import K_SHORT_MASS, PION_MASS
from tagbed.core.tables import Array, Row
from tagbed.core.units import MeV, cm
from tagbed.reco import space
from tagbed.reco.space import Point, Symmetric
from tagbed.reco.vertex_fit import fit_vertex

VERTEX = np.dtype(
    [*{c.name: c.dtype for c in (*SECONDARY_VERTICES.columns, *JET_VERTICES.columns)}.items(), ("n_primary", "i2")],
    align=True,
)

_K_SHORT_WINDOW, _MAX_MASS, _FLIGHT2D = 50 * MeV, 6.5, (0.01 * cm, 2.5 * cm)

# So hot that the first step is a least-squares fit, wherever it starts.
HOT = 4096.0


@inline
def momentum_at_vertex(member: Row, track: Row, mass: float) -> Momentum:
    pt = np.float64(track.pt)
    return math.sqrt(pt * pt * (1.0 + member.cot**2) + mass * mass), pt * member.tx, pt * member.ty, pt * member.cot


@step
def describe(
    vertex: Row, members: Array, tracks: Array, at: Point, covariance: Symmetric, chi2: float, primary: Row
) -> None:
    """Fill in a vertex from the members whose weight is above 0.5."""
    p, vertex.n_tracks, vertex.n_primary = (0.0, 0.0, 0.0, 0.0), 0, 0
    for member in members:
        if member.weight > 0.5:
            p = kinematics.add(p, momentum_at_vertex(member, tracks[member.track], PION_MASS))
            vertex.n_tracks += 1
            vertex.n_primary += tracks[member.track].vertex == 0
    kinematics.set_four_vector(vertex, p)
    space.set_vertex(vertex, at, covariance)
    origin, both = space.position_of(primary), space.accumulated(covariance, 1.0, space.covariance_of(primary))
    flight, error = space.separation(at, origin, both)
    vertex.flight3d, vertex.flight3d_significance = flight, flight / error
    flat, error = space.separation((at[0], at[1], origin[2]), origin, both)
    vertex.flight2d, vertex.flight2d_significance = flat, flat / error
    across2 = max(space.dot(p[1:], p[1:]) - (space.dot(p[1:], space.minus(at, origin)) / flight) ** 2, 0.0)
    vertex.corrected_mass = math.sqrt(vertex.mass**2 + across2) + math.sqrt(across2)
    vertex.chi2, vertex.jet, vertex.n_pairs = chi2 / max(2 * vertex.n_tracks - 3, 1), -1, 0


@step
def fit_and_describe(
    vertex: Row, members: Array, tracks: Array, start: Point, cutoff: float, temperature: float, primary: Row
) -> None:
    at, covariance, chi2 = fit_vertex(members, tracks, start, cutoff, temperature)
    describe(vertex, members, tracks, at, covariance, chi2, primary)


@step
def without_used(members: Array) -> int:
    """Move the members with a weight below 0.5 to the front, and count them."""
    n = 0
    for member in members:
        if member.weight <= 0.5:
            members[n].track = member.track
            n += 1
    return n


@inline
def passes_selection(vertex: Row, max_primary_share: float, min_significance: float) -> bool:
    return bool(
        vertex.n_tracks >= 2
        and vertex.n_primary < max_primary_share * vertex.n_tracks
        and _FLIGHT2D[0] < vertex.flight2d < _FLIGHT2D[1]
        and vertex.flight2d_significance > min_significance
        and vertex.mass < _MAX_MASS
        and (vertex.n_tracks > 2 or abs(vertex.mass - K_SHORT_MASS) > _K_SHORT_WINDOW)
    )
