"""The spin of top quarks, as the direction that the lepton of their decay prefers.

In the top's rest frame the charged lepton, or the down-type quark, is distributed as 1 + a . n for its direction n.
The vector a is called the analyser here, and is kept as the four-vector that is (0, a) in that frame.
"""

import math

from tagbed.core.compile import inline, step
from tagbed.core.kinematics import Momentum, add, dot, momentum_of, scale, subtract
from tagbed.core.tables import Array
from tagbed.sim.geometry import spatial_part

UNPOLARISED = 0.0, 0.0, 0.0, 0.0


@inline
def projection(analyser: Momentum, top: Momentum, top_mass: float, lepton: Momentum) -> float:
    """a . n in the rest frame of `top`."""
    return -top_mass * dot(analyser, lepton) / dot(top, lepton)


@step
def _direction(p: Momentum, frame: Momentum) -> Momentum:
    """The unit vector along p in the rest frame of `frame`."""
    across = spatial_part(p, frame)
    return scale(across, 1.0 / math.sqrt(-dot(across, across)))


@step
def single_top_analyser(legs: Array, top: int) -> Momentum:
    """For four legs that are q b -> q' t, the direction of the light down-type quark, and otherwise nothing.

    The top is then fully polarised (Mahlon and Parke, Phys. Rev. D 55 (1997) 7249).
    """
    if abs(legs[0].pdg_id) == 5 or abs(legs[1].pdg_id) == 5:
        for k in range(4):
            if abs(legs[k].pdg_id) == 1 or abs(legs[k].pdg_id) == 3:
                return _direction(momentum_of(legs[k]), momentum_of(legs[top]))
    return UNPOLARISED


@step
def pair_analyser(legs: Array, lepton: Momentum) -> Momentum:
    """For four legs that are g g or q qbar -> t tbar: the second top's analyser, given the first one's lepton.

    The two leptons follow 1 - n1 . C . n2, with the leading-order correlation matrix C on the axes k (the first top's
    flight), r (towards the beam, across k) and n (Afik and de Nova, Quantum 6 (2022) 820).
    """
    first, second = momentum_of(legs[2]), momentum_of(legs[3])
    total = add(first, second)
    k, beam = _direction(first, total), _direction(momentum_of(legs[0]), total)
    cos = -dot(k, beam)
    sin2 = 1.0 - cos * cos
    r = subtract(beam, scale(k, cos))  # of length sin(theta)
    k1, k2 = _direction(k, first), _direction(k, second)
    inverse_gamma = math.sqrt(
        legs[2].mass * legs[3].mass * dot(total, total) / (dot(first, total) * dot(second, total))
    )
    b2 = 1.0 - inverse_gamma * inverse_gamma

    # The rate, and times it: C_nn, C_kk, (C_rr - C_nn) / sin^2(theta) and C_rk / sin(theta).
    if legs[0].pdg_id == 21:
        quartic = b2 * b2 * (1.0 + sin2 * sin2)
        rate = 1.0 + 2.0 * b2 * sin2 - quartic
        nn, kk = 2.0 * b2 - 1.0 - quartic, 2.0 * b2 * sin2 * cos * cos + quartic - 1.0
        rr, rk = 2.0 * b2 * sin2, 2.0 * inverse_gamma * b2 * sin2 * cos
    else:
        rate = 2.0 - b2 * sin2
        nn, kk, rr, rk = -b2 * sin2, 2.0 - (2.0 - b2) * sin2, 2.0, 2.0 * inverse_gamma * cos

    n1 = _direction(lepton, first)
    along_k, along_r = -dot(n1, k1), -dot(n1, r)
    across = subtract(n1, scale(k1, along_k))  # which is the same in the rest frames of both tops
    correlated = add(scale(across, nn), scale(r, rr * along_r + rk * along_k))
    return scale(add(correlated, scale(k2, kk * along_k + rk * along_r)), -1.0 / rate)
