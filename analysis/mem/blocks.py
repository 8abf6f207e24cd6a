"""The parts into which the integrand of equation 3 falls: each top quark's decay, and the other two b quarks.

A block's weight is its decay's probability density, its quarks' phase space and their transfer functions, over the
density with which it was drawn. Quarks and leptons are massless, widths are zero, and spins are not correlated.
With r = mW^2 / mt^2, a top quark of momentum P stands for

    d^3P / ((2 pi)^3 2E) -> prod_k d^3p_k / ((2 pi)^3 2E_k) (16 pi^2)^2 / (1 - r) delta(P^2 - mt^2) delta(m^2 - mW^2) D,

where D = 6 x (1 - x) / ((1 - r)(1 + 2 r)) is the V-A spectrum of x = 2 P.p / mt^2, for the lepton's p or the mean over
both quarks. An unseen product of the W boson lies on a circle: p = alpha p_1 + beta p_b + k, with s = 2 p_1.p_b,
beta = mW^2 / s, alpha = (mt^2 - mW^2 - s) / s and k^2 = -alpha beta s. Its two deltas leave dphi / (4 s).
"""

import math

import numpy as np

from tagbed.analysis.mem.transfer import B_JET, LIGHT_JET, chance_of_loss, density
from tagbed.core.compile import inline, int64, step
from tagbed.core.kinematics import Momentum, add, dot, pt, scale, set_momentum
from tagbed.core.tables import Array, Row
from tagbed.sim.couplings import TOP_MASS, W_MASS

LEPTONIC, HADRONIC, LOST_QUARK, HIGGS, QUARK, NOTHING = range(6)
LEAST_PT = 5.0  # GeV, of a quark with a jet; it keeps the ttbb amplitude finite

# A block's kind, and the objects that it explains: its b jet first, -1 for none. Objects are jets, then leptons.
BLOCK = np.dtype([("kind", "i8"), ("objects", "i8", (3,))])
N_B_JETS, N_JETS = 4, 8

# A jet or lepton: the four-vector of unit pT along it, and its measured pT.
OBJECT = np.dtype([("axis", "f8", (4,)), ("eta", "f8"), ("pt", "f8")])

POINT = np.dtype(
    [
        *((name, "f8") for name in ("energy", "px", "py", "pz")),
        ("weight", "f8"),  # summed over the block's points up to this one
        ("quark_pt", "f8", (3,)),
        ("excess", "f8", (2,)),  # its neutrino and its quarks with jets, less those jets, in x and y
    ]
)

_W2, _GAP = W_MASS**2, TOP_MASS**2 - W_MASS**2
_R = _W2 / TOP_MASS**2
_SPACE = 1 / (2 * (2 * math.pi) ** 3)  # times E dE dOmega
_TOP = (2 * math.pi) ** 2 * (8 * math.pi) ** 2 / (1 - _R)

# ln(quark pT / jet pT) is drawn from a logistic density, with tails wider than those of any transfer function.
_CENTRE, _WIDTH = (0.02, 0.08), 0.11


@inline
def _along(own: Row, quark_pt: float) -> Momentum:
    return own.axis[0] * quark_pt, own.axis[1] * quark_pt, own.axis[2] * quark_pt, own.axis[3] * quark_pt


@inline
def _seen(point: Row, slot: int, jet: Row, kind: int, quark_pt: float, response: Array) -> float:
    """Enter a quark that has a jet, and give its E / (2 (2 pi)^3) times its transfer function."""
    point.quark_pt[slot] = quark_pt
    point.excess[0] += (quark_pt - jet.pt) * jet.axis[1]
    point.excess[1] += (quark_pt - jet.pt) * jet.axis[2]
    if not quark_pt > LEAST_PT:
        return 0.0
    return float(_SPACE * quark_pt * jet.axis[0] * density(response, kind, jet.eta, jet.pt, quark_pt))


@inline
def _drawn(point: Row, slot: int, jet: Row, kind: int, u: float, response: Array) -> tuple[Momentum, float]:
    """The same for a quark whose energy is integrated over."""
    quark_pt = jet.pt * math.exp(_CENTRE[kind] + _WIDTH * math.log(u / (1 - u)))
    p = _along(jet, quark_pt)
    return p, _seen(point, slot, jet, kind, quark_pt, response) * p[0] * _WIDTH / (u * (1 - u))


@inline
def _spectrum(x: float) -> float:
    return 6 * x * (1 - x) / ((1 - _R) * (1 + 2 * _R))


@inline
def _hadronic_spectrum(s: float) -> float:
    return 0.5 * (_spectrum(_R + s / TOP_MASS**2) + _spectrum(1 - s / TOP_MASS**2))


@inline
def _on_circle(first: Momentum, b: Momentum, s: float, u: float) -> Momentum:
    """The W boson's unseen product."""
    m, n = scale(first, 1 / first[0]), scale(b, 1 / b[0])
    cos = 1 - dot(m, n)
    alpha, beta = (_GAP - s) / s, _W2 / s
    size = math.sqrt(alpha * beta * s / (1 - cos * cos))
    across = (0.0, m[2] * n[3] - m[3] * n[2], m[3] * n[1] - m[1] * n[3], m[1] * n[2] - m[2] * n[1])
    within = (1 + cos, m[1] + n[1], m[2] + n[2], m[3] + n[3])
    k = add(scale(across, size * math.cos(2 * math.pi * u)), scale(within, size * math.sin(2 * math.pi * u)))
    return add(add(scale(first, alpha), scale(b, beta)), k)


@step
def draw_point(
    point: Row,
    block: Row,
    objects: Array,
    u: tuple[float, float, float],
    response: Array,
    loss: Array,
    higgs_mass: float,
) -> float:
    """Fill in one point of a block from three uniform numbers, and give its weight."""
    point.excess[0] = point.excess[1] = 0.0
    set_momentum(point, (0.0, 0.0, 0.0, 0.0))
    if block.kind == NOTHING:
        return 1.0
    b_jet, other, b_kind, light = objects[block.objects[0]], objects[block.objects[1]], int64(B_JET), int64(LIGHT_JET)
    if block.kind == HADRONIC:
        first, weight = _drawn(point, int64(1), other, light, u[0], response)
        jet = objects[block.objects[2]]
        second = _along(jet, _W2 / (2 * dot(first, _along(jet, 1.0))))
        b = _along(b_jet, _GAP / (2 * dot(add(first, second), _along(b_jet, 1.0))))
        weight *= _seen(point, int64(2), jet, light, pt(second), response) * second[0] / _W2
        weight *= _seen(point, int64(0), b_jet, b_kind, pt(b), response) * b[0] / _GAP
        set_momentum(point, add(add(first, second), b))
        return weight * _TOP * _hadronic_spectrum(2 * dot(first, b))

    b, weight = _drawn(point, int64(0), b_jet, b_kind, u[0], response)
    if block.kind == QUARK:
        set_momentum(point, b)
        return weight
    if block.kind == HIGGS:
        second = _along(other, higgs_mass**2 / (2 * dot(b, _along(other, 1.0))))
        set_momentum(point, add(b, second))
        weight *= _seen(point, int64(1), other, b_kind, pt(second), response) * second[0] / higgs_mass**2
        return weight * 2 * math.pi * 8 * math.pi

    first = _along(other, other.pt)
    factor = _SPACE * first[0]
    if block.kind == LOST_QUARK:
        first, factor = _drawn(point, int64(1), other, light, u[2], response)
    s = 2 * dot(first, b)
    if not 0 < s < _GAP:
        return 0.0
    unseen = _on_circle(first, b, s, u[1])
    set_momentum(point, add(add(first, b), unseen))
    weight *= factor * _TOP / (2 * math.pi) ** 2 / (4 * s)
    if block.kind == LOST_QUARK:
        return weight * _hadronic_spectrum(s) * chance_of_loss(loss, pt(unseen), unseen[3])
    point.excess[0] += unseen[1]
    point.excess[1] += unseen[2]
    return weight * _spectrum(_R + s / TOP_MASS**2)
