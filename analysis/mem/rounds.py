"""One round of the integration: an unbiased estimate of a weight, all but its amplitudes.

The integrand is a product of blocks, coupled only by the recoil, the gluon densities and the amplitude. So each block
is sampled once for all assignments. Combinations are then drawn in proportion to the blocks' weights, and drawn again
in proportion to the cheap couplings, so that the points adapt to the event and few amplitudes are needed.
"""

import math

import numpy as np

from tagbed.analysis.mem.blocks import N_B_JETS, N_JETS, POINT, draw_point
from tagbed.analysis.mem.transfer import density
from tagbed.core.clustering import put_vector
from tagbed.core.compile import inline, int64, kernel, step
from tagbed.core.kinematics import add, boost_to_rest, dot, mass, momentum_of, pt
from tagbed.core.random import Stream, stream, uniform
from tagbed.core.tables import Array
from tagbed.sim.couplings import ALPHA_S_MZ, TOP_MASS, alpha_s
from tagbed.sim.pdf import xf

# In a round: the points of each block, the combinations of them, and those whose amplitude is evaluated.
POINTS, COMBINATIONS, AMPLITUDES = 48, 256, 16
_STEPS = (1 / POINTS, 0.6180339887498949, 0.41421356237309515)  # of a randomly shifted lattice


@inline
def _lattice(index: int, axis: int, shift: float) -> float:
    return min(max((index * _STEPS[axis] + shift) % 1.0, 1e-9), 1 - 1e-9)


@inline
def _pick(points: Array, u: float) -> int:
    """A point of a block, in proportion to its weight."""
    low, size, level = 0, POINTS, u * points[POINTS - 1].weight
    while size > 1:
        low += size // 2 * (points[low + size // 2 - 1].weight < level)
        size -= size // 2
    return low


@inline
def _recoil(x: float, y: float, width: float) -> float:
    return math.exp(-0.5 * (x * x + y * y) / width**2) / (2 * math.pi * width**2)


@step
def _couple(
    points: Array, own: Array, picks: Array, met: Array, width: float, table: Array, sqrt_s: float, higgs_mass: float
) -> tuple[float, float]:
    """A combination's factor without |M|^2 / g_s^n, and a guess at how that varies. `higgs_mass` is 0 for ttbb."""
    total, x, y, scale2 = (0.0, 0.0, 0.0, 0.0), -met[0], -met[1], 2 * TOP_MASS**2
    for k in range(4):
        point = points[own[k], picks[k]]
        total, x, y = add(total, momentum_of(point)), x + point.excess[0], y + point.excess[1]
        scale2 += point.px**2 + point.py**2
    first, second = momentum_of(points[own[2], picks[2]]), momentum_of(points[own[3], picks[3]])
    scale2, guess = (TOP_MASS + higgs_mass / 2) ** 2 if higgs_mass else scale2, 1.0
    coupling = (4 * math.pi * alpha_s(scale2, ALPHA_S_MZ)) ** 2
    if not higgs_mass:
        coupling, guess = coupling**2, 1 / (dot(first, second) * (pt(first) + pt(second)))
    xa, xb = (total[0] + total[3]) / sqrt_s, (total[0] - total[3]) / sqrt_s
    gluons = xf(table, int64(21), xa, scale2) * xf(table, int64(21), xb, scale2) / (xa * xb * sqrt_s**2) ** 2
    return (2 * math.pi) ** 4 * gluons * coupling * _recoil(x, y, width), guess


@step
def _legs(points: Array, own: Array, picks: Array, swapped: bool, momenta: Array) -> None:
    """The gluons along the beams and the outgoing legs, in the frame of their sum."""
    total = (0.0, 0.0, 0.0, 0.0)
    for k in range(4):
        total = add(total, momentum_of(points[own[k], picks[k]]))
    along, size = (total[0], 0.0, 0.0, total[3]), mass(total)
    across = boost_to_rest(total, along, mass(along))
    put_vector(momenta, int64(0), (size / 2, 0.0, 0.0, size / 2))
    put_vector(momenta, int64(1), (size / 2, 0.0, 0.0, -size / 2))
    for k in range(len(momenta) - 2):
        p = boost_to_rest(momentum_of(points[own[k], picks[k]]), along, mass(along))
        put_vector(momenta, 2 + (k ^ swapped if k >= 2 else k), boost_to_rest(p, across, size))


@step
def _varied(
    points: Array, own: Array, picks: Array, blocks: Array, objects: Array, jet_pt: Array, met: Array,
    response: Array, width: float,
) -> float:  # fmt: skip
    """A combination's transfer functions and recoil term, had the jets and the missing momentum been these."""
    x, y, product = -met[0], -met[1], 1.0
    for k in range(4):
        point = points[own[k], picks[k]]
        x, y = x + point.excess[0], y + point.excess[1]
        for slot in range(3):
            j = blocks[own[k]].objects[slot]
            if 0 <= j < N_JETS:
                jet = objects[j]
                x, y = x + (jet.pt - jet_pt[j]) * jet.axis[1], y + (jet.pt - jet_pt[j]) * jet.axis[2]
                product *= density(response, int64(j < N_B_JETS), jet.eta, jet_pt[j], point.quark_pt[slot])
    return product * _recoil(x, y, width)


@step
def _resample(cumulative: Array, rng: Stream, chosen: Array) -> None:
    """Evenly spaced draws from the weights that have these running sums."""
    shift, k = uniform(rng), 0
    for i in range(len(chosen)):
        while k < len(cumulative) - 1 and cumulative[k] < (i + shift) / len(chosen) * cumulative[-1]:
            k += 1
        chosen[i] = k


@kernel
def draw_rounds(
    events: Array, keys: Array, objects: Array, jet_pt: Array, met: Array, blocks: Array, assignments: Array,
    response: Array, loss: Array, width: float, table: Array, sqrt_s: float, higgs_mass: float,
) -> tuple[Array, Array]:  # fmt: skip
    """For a round of each of `events`: momenta [round, point, leg, 4], and factors [round, point, variation].

    The round's estimate is the sum of the factors times |M|^2 at g_s = 1. `jet_pt` and `met` have an axis of
    variations, of which the first is that of `objects`. An assignment is four rows of `blocks`.
    """
    momenta = np.zeros((len(events), AMPLITUDES, 5 if higgs_mass else 6, 4))
    factors = np.zeros((len(events), AMPLITUDES, jet_pt.shape[1]))
    points, sizes = np.empty((len(blocks), POINTS), POINT), np.empty(len(assignments))
    assigned, picks = np.empty(COMBINATIONS, np.int64), np.empty((COMBINATIONS, 4), np.int64)
    couplings, guesses, chosen = np.empty(COMBINATIONS), np.empty(COMBINATIONS), np.empty(AMPLITUDES, np.int64)
    for n in range(len(events)):
        event, rng = events[n], stream(keys[n])
        for b in range(len(blocks)):
            total, shifts = 0.0, (uniform(rng), uniform(rng), uniform(rng))
            for i in range(POINTS):
                u = _lattice(i, int64(0), shifts[0]), _lattice(i, int64(1), shifts[1]), _lattice(i, int64(2), shifts[2])
                total += draw_point(points[b, i], blocks[b], objects[event], u, response, loss, higgs_mass)
                points[b, i].weight = total
        total = 0.0
        for a in range(len(assignments)):
            size = 1.0
            for k in range(4):
                size *= points[assignments[a, k], POINTS - 1].weight / POINTS
            sizes[a] = total = total + size
        if not total > 0:
            continue
        _resample(sizes, rng, assigned)
        coupled = 0.0
        for c in range(COMBINATIONS):
            own = assignments[assigned[c]]
            for k in range(4):
                picks[c, k] = _pick(points[own[k]], uniform(rng))
            factor, guesses[c] = _couple(points, own, picks[c], met[event, 0], width, table, sqrt_s, higgs_mass)
            couplings[c] = coupled = coupled + factor * guesses[c]
        if not coupled > 0:
            continue
        _resample(couplings, rng, chosen)
        for i, kept in enumerate(chosen):
            own = assignments[assigned[kept]]
            _legs(points, own, picks[kept], not higgs_mass and uniform(rng) < 0.5, momenta[n, i])
            for v in range(jet_pt.shape[1]):
                factors[n, i, v] = _varied(
                    points, own, picks[kept], blocks, objects[event], jet_pt[event, v], met[event, v], response, width
                )
            for v in range(jet_pt.shape[1] - 1, -1, -1):
                ratio = factors[n, i, v] / factors[n, i, 0] if factors[n, i, 0] > 0 else 1.0 * (v == 0)
                factors[n, i, v] = ratio * total * (coupled / guesses[kept]) / (COMBINATIONS * AMPLITUDES)
    return momenta, factors
