"""From the unit cube to the momenta of two partons that scatter into two systems.

The coordinates are, in order: the pT of the systems (or the mass of an s-channel resonance), their rapidity
difference (or scattering angle), the boost along the beam, and for each pair its mass and two decay angles.
The scatter lies in the x-z plane.
"""

import math
from typing import NamedTuple

import numpy as np

from tagbed.core.compile import inline, kernel, step
from tagbed.core.kinematics import Momentum, boost_from_rest, subtract
from tagbed.core.phase_space import breakup_momentum
from tagbed.core.tables import Array
from tagbed.core.units import HBARC_SQUARED
from tagbed.sim.hard.reaction import System

# An s-channel resonance is generated within this fraction of its mass.
_RESONANCE_WINDOW = 0.3

POINT = np.dtype(
    [
        ("measure", "f8"),  # in pb: times x1 f(x1) x2 f(x2) |M|^2 it averages to the cross section; 0 outside limits
        ("x1", "f8"),
        ("x2", "f8"),
        ("pt", "f8"),
        ("mu_r2", "f8"),
        ("mu_f2", "f8"),
    ]
)


class Region(NamedTuple):
    """The phase space to fill."""

    sqrt_s: float
    first: System
    second: System
    pt_min: float
    pt_max: float
    pt_knee: float  # pT is sampled in ln(pT^2 + knee^2)
    pole: float  # mass and width of an s-channel resonance; 0 for none
    width: float
    scale: float  # 0: mu_R is the geometric mean of the systems' transverse masses, and mu_F the smaller one

    @property
    def pairs(self) -> int:
        return (self.first.second >= 0.0) + (self.second.second >= 0.0)


@step
def peaked_mass(u: float, low: float, high: float, pole: float, width: float) -> tuple[float, float]:
    """A mass from a relativistic Breit-Wigner between two limits, and d(m^2)/du."""
    spread = pole * width
    start, end = math.atan((low * low - pole * pole) / spread), math.atan((high * high - pole * pole) / spread)
    offset = spread * math.tan(start + u * (end - start))
    return math.sqrt(pole * pole + offset), (end - start) * (offset * offset / spread + spread)


@step
def _pair_mass(system: System, u: float, high: float) -> tuple[float, float]:
    """The mass of a pair, and its phase space d(m^2) / (2 pi) * k / (4 pi m) for each du."""
    low = max(system.low, system.first + system.second)
    if system.width > 0.0:
        mass, jacobian = peaked_mass(u, low, high, system.pole, system.width)
    else:
        mass = low * (high / low) ** u
        jacobian = 2.0 * mass * mass * math.log(high / low)
    return mass, jacobian * breakup_momentum(mass, system.first, system.second) / (8.0 * math.pi**2 * mass)


@inline
def _store(legs: Array, leg: int, p: Momentum) -> None:
    legs[leg, 0], legs[leg, 1], legs[leg, 2], legs[leg, 3] = p


@step
def _split(legs: Array, leg: int, system: System, p: Momentum, mass: float, polar: float, azimuth: float) -> None:
    k = breakup_momentum(mass, system.first, system.second)
    across, angle = 2.0 * k * math.sqrt(polar * (1.0 - polar)), 2.0 * math.pi * azimuth
    at_rest = math.hypot(k, system.first), across * math.cos(angle), across * math.sin(angle), k * (2.0 * polar - 1.0)
    first = boost_from_rest(at_rest, p, mass)
    _store(legs, leg, first)
    _store(legs, leg + 1, subtract(p, first))


@step
def _by_pt(region: Region, u: float, v: float, m3: float, m4: float) -> tuple[float, float, float, float]:
    """s-hat, pT, pz in the partons' frame, and the measure of d(pT^2) dy3 dy4 / (16 pi s-hat^2)."""
    low, high = region.pt_min**2 + region.pt_knee**2, region.pt_max**2 + region.pt_knee**2
    shifted = low * (high / low) ** u
    pt2 = max(shifted - region.pt_knee**2, 0.0)
    mt3, mt4 = math.sqrt(pt2 + m3 * m3), math.sqrt(pt2 + m4 * m4)
    widest = math.acosh(max((region.sqrt_s**2 - mt3 * mt3 - mt4 * mt4) / (2.0 * mt3 * mt4), 1.0))
    gap = math.exp(widest * (2.0 * v - 1.0))
    s_hat = mt3 * mt3 + mt4 * mt4 + mt3 * mt4 * (gap + 1.0 / gap)
    pz = 0.5 * mt3 * mt4 * (gap - 1.0 / gap) / math.sqrt(s_hat)
    return s_hat, math.sqrt(pt2), pz, shifted * math.log(high / low) * widest / (8.0 * math.pi * s_hat * s_hat)


@step
def _by_mass(region: Region, u: float, v: float, m3: float, m4: float) -> tuple[float, float, float, float]:
    """The same, for the measure of d(s-hat) d(cos theta) k / (16 pi s-hat^(5/2))."""
    low, high = region.pole * (1.0 - _RESONANCE_WINDOW), region.pole * (1.0 + _RESONANCE_WINDOW)
    mass, jacobian = peaked_mass(u, low, high, region.pole, region.width)
    k = breakup_momentum(mass, m3, m4)
    pt = 2.0 * k * math.sqrt(v * (1.0 - v))
    inside = region.pt_min <= pt < region.pt_max
    return mass * mass, pt, k * (2.0 * v - 1.0), inside * jacobian * k / (8.0 * math.pi * mass**5)


@kernel
def map_points(region: Region, cube: Array, points: Array, momenta: Array) -> None:
    """Fill `points` and `momenta` [point, leg, 4] for the rows of `cube`."""
    first_is_pair, second_is_pair = region.first.second >= 0.0, region.second.second >= 0.0
    fourth_leg, second_axis = 3 + first_is_pair, 3 + 3 * first_is_pair
    for i in range(len(cube)):
        u, point, legs = cube[i], points[i], momenta[i]
        m3, share3 = _pair_mass(region.first, u[3], region.sqrt_s) if first_is_pair else (region.first.first, 1.0)
        m4, share4 = (
            _pair_mass(region.second, u[second_axis], region.sqrt_s) if second_is_pair else (region.second.first, 1.0)
        )
        if region.pole > 0.0:
            s_hat, pt, pz, measure = _by_mass(region, u[0], u[1], m3, m4)
        else:
            s_hat, pt, pz, measure = _by_pt(region, u[0], u[1], m3, m4)
        root_tau = math.sqrt(s_hat) / region.sqrt_s
        boost_range = max(-math.log(root_tau), 0.0)
        boost = math.exp(boost_range * (2.0 * u[2] - 1.0))
        mt3_2, mt4_2 = pt * pt + m3 * m3, pt * pt + m4 * m4
        point.measure = HBARC_SQUARED * measure * share3 * share4 * 2.0 * boost_range
        point.x1, point.x2, point.pt = root_tau * boost, root_tau / boost, pt
        point.mu_r2 = region.scale**2 if region.scale > 0.0 else math.sqrt(mt3_2 * mt4_2)
        point.mu_f2 = region.scale**2 if region.scale > 0.0 else min(mt3_2, mt4_2)

        e1, e2 = 0.5 * region.sqrt_s * point.x1, 0.5 * region.sqrt_s * point.x2
        total = e1 + e2, 0.0, 0.0, e1 - e2
        p3 = boost_from_rest((math.sqrt(mt3_2 + pz * pz), pt, 0.0, pz), total, math.sqrt(s_hat))
        p4 = boost_from_rest((math.sqrt(mt4_2 + pz * pz), -pt, 0.0, -pz), total, math.sqrt(s_hat))
        _store(legs, 0, (e1, 0.0, 0.0, e1))
        _store(legs, 1, (e2, 0.0, 0.0, -e2))
        if first_is_pair:
            _split(legs, 2, region.first, p3, m3, u[4], u[5])
        else:
            _store(legs, 2, p3)
        if second_is_pair:
            _split(legs, fourth_leg, region.second, p4, m4, u[second_axis + 1], u[second_axis + 2])
        else:
            _store(legs, fourth_leg, p4)
