"""Four-vectors inside kernels: plain tuples (E, px, py, pz), metric (+, -, -, -)."""

import math

import numpy as np

from tagbed.core import elementary
from tagbed.core.compile import inline
from tagbed.core.tables import Row

Momentum = tuple[float, float, float, float]

# What a vector along the beam gets as its rapidity: far outside any detector, and finite.
BEAM_RAPIDITY = 1e5


@inline
def momentum_of(row: Row) -> Momentum:
    """The four-vector of a row with the columns energy, px, py and pz."""
    return row.energy, row.px, row.py, row.pz


@inline
def set_momentum(row: Row, p: Momentum) -> None:
    row.energy, row.px, row.py, row.pz = p


@inline
def from_pt_eta_phi_mass(pt: float, eta: float, phi: float, mass: float) -> Momentum:
    pz = pt * math.sinh(eta)
    return math.sqrt(pt * pt + pz * pz + mass * mass), pt * math.cos(phi), pt * math.sin(phi), pz


@inline
def add(p: Momentum, q: Momentum) -> Momentum:
    return p[0] + q[0], p[1] + q[1], p[2] + q[2], p[3] + q[3]


@inline
def subtract(p: Momentum, q: Momentum) -> Momentum:
    return p[0] - q[0], p[1] - q[1], p[2] - q[2], p[3] - q[3]


@inline
def scale(p: Momentum, factor: float) -> Momentum:
    return p[0] * factor, p[1] * factor, p[2] * factor, p[3] * factor


@inline
def dot(p: Momentum, q: Momentum) -> float:
    return p[0] * q[0] - p[1] * q[1] - p[2] * q[2] - p[3] * q[3]


@inline
def mass(p: Momentum) -> float:
    """The invariant mass; 0 where rounding makes its square negative."""
    return math.sqrt(max(dot(p, p), 0.0))


@inline
def pt(p: Momentum) -> float:
    return math.sqrt(p[1] * p[1] + p[2] * p[2])


@inline
def phi(p: Momentum) -> float:
    return elementary.arctan2(np.float64(p[2]), np.float64(p[1]))


@inline
def eta(p: Momentum) -> float:
    transverse = pt(p)
    return math.asinh(p[3] / transverse) if transverse > 0.0 else math.copysign(BEAM_RAPIDITY, p[3])


@inline
def rapidity(p: Momentum) -> float:
    """y = ln((E + |pz|) / mT) with the sign of pz, a form that does not cancel near the beam."""
    mt2 = max(p[1] * p[1] + p[2] * p[2], (p[0] + p[3]) * (p[0] - p[3]))
    return math.copysign(0.5 * elementary.log((p[0] + abs(p[3])) ** 2 / mt2) if mt2 > 0.0 else BEAM_RAPIDITY, p[3])


@inline
def delta_phi(phi1: float, phi2: float) -> float:
    """phi1 - phi2 in [-pi, pi], for angles that differ by at most 3 pi."""
    difference = phi1 - phi2
    return difference - math.copysign(2.0 * math.pi, difference) if abs(difference) > math.pi else difference


@inline
def delta_r2(eta1: float, phi1: float, eta2: float, phi2: float) -> float:
    """The square of Delta R."""
    return (eta1 - eta2) ** 2 + delta_phi(phi1, phi2) ** 2


@inline
def boost_from_rest(p: Momentum, frame: Momentum, frame_mass: float) -> Momentum:
    """p, given in the rest frame of `frame`, as seen where that has its stated momentum."""
    energy = (frame[0] * p[0] + frame[1] * p[1] + frame[2] * p[2] + frame[3] * p[3]) / frame_mass
    along = (p[0] + energy) / (frame[0] + frame_mass)
    return energy, p[1] + along * frame[1], p[2] + along * frame[2], p[3] + along * frame[3]


@inline
def boost_to_rest(p: Momentum, frame: Momentum, frame_mass: float) -> Momentum:
    """p in the rest frame of `frame`."""
    return boost_from_rest(p, (frame[0], -frame[1], -frame[2], -frame[3]), frame_mass)


@inline
def four_vector_of(row: Row) -> Momentum:
    """The four-vector of a row with the columns pt, eta, phi and mass."""
    return from_pt_eta_phi_mass(np.float64(row.pt), np.float64(row.eta), np.float64(row.phi), np.float64(row.mass))


@inline
def set_four_vector(row: Row, p: Momentum) -> None:
    row.pt, row.eta, row.phi, row.mass = pt(p), eta(p), phi(p), mass(p)
