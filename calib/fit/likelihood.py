"""The binned Poisson likelihood, with its analytic gradient and Hessian.

A bin's expectation is a sum of terms, and a term is

    (nominal + sum of shape shifts) x product of factors,

where each shift and each factor depends on one parameter. That holds HistFactory's models, and also products of
efficiencies such as eff_1 (1 - eff_2).

Terms may be negative, but a Poisson mean may not. In a bin with data the likelihood itself keeps the sum positive. In
a bin without data, a product of efficiencies is held at zero or above, and a workspace's sum is clipped at zero.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import gammaln, xlogy

from tagbed.core.compile import inline, kernel
from tagbed.core.tables import Array, offsets_of

# What a modifier does with its parameter x and its numbers a and b.
LINEAR = 0  # a factor a + b x
NORMALISATION = 1  # a factor that is a at x = -1, 1 at 0 and b at +1: pyhf's "code4"
SHAPE = 2  # a shift that is -a at x = -1, 0 at 0 and b at +1: pyhf's "code4p"
MODIFIER = np.dtype([("kind", "i8"), ("parameter", "i8"), ("a", "f8"), ("b", "f8")])

# A parameter's constraint: `auxiliary` is drawn from Normal(x, scale) or from Poisson(scale x).
FREE, GAUSSIAN, POISSON = range(3)
PARAMETER = np.dtype(
    [
        *((name, "f8") for name in ("start", "lower", "upper")),
        ("fixed", "?"),
        ("constraint", "i8"),
        ("auxiliary", "f8"),
        ("scale", "f8"),
    ],
    align=True,
)

_NEARLY_ZERO = 1e-60  # stands in for a factor of zero, so that a product can be divided by it
_LEAST_EXPECTED = 1e-6  # below this the Poisson term continues as a parabola, which pushes the fit back
_NO_DATA = 1e-6  # events; a smaller count, as Asimov data can have, changes -ln L by less than a fit resolves


class _Evaluated(NamedTuple):
    nll: float
    gradient: Array
    half_hessian: Array  # the Hessian is its sum with its transpose
    expected: Array
    by_modifier: Array  # the derivative of -ln L by each modifier's value


@inline
def _normalisation(x: float, low: float, high: float) -> tuple[float, float, float]:
    """Exponential outside (-1, 1); inside, the sextic that joins with two continuous derivatives."""
    log_high, log_low = math.log(high), math.log(low)
    if abs(x) >= 1.0:
        rate = log_high if x > 0 else -log_low
        value = math.exp(rate * x)
        return value, rate * value, rate * rate * value
    even0, odd0 = (high + low) / 2 - 1, (high - low) / 2
    even1, odd1 = (high * log_high + low * log_low) / 2, (high * log_high - low * log_low) / 2
    even2, odd2 = (high * log_high**2 + low * log_low**2) / 2, (high * log_high**2 - low * log_low**2) / 2
    c1, c2 = (15 * odd0 - 7 * odd1 + odd2) / 8, (24 * even0 - 9 * even1 + even2) / 8
    c3, c4 = (5 * odd1 - 5 * odd0 - odd2) / 4, (7 * even1 - 12 * even0 - even2) / 4
    c5, c6 = (3 * odd0 - 3 * odd1 + odd2) / 8, (8 * even0 - 5 * even1 + even2) / 8
    return (
        1 + x * (c1 + x * (c2 + x * (c3 + x * (c4 + x * (c5 + x * c6))))),
        c1 + x * (2 * c2 + x * (3 * c3 + x * (4 * c4 + x * (5 * c5 + x * 6 * c6)))),
        2 * c2 + x * (6 * c3 + x * (12 * c4 + x * (20 * c5 + x * 30 * c6))),
    )


@inline
def _shape(x: float, down: float, up: float) -> tuple[float, float, float]:
    """Linear outside (-1, 1), and joined in the same way."""
    if abs(x) >= 1.0:
        slope = up if x > 0 else down
        return slope * x, slope, 0.0
    mean, bend, square = (up + down) / 2, (up - down) / 16, x * x
    return (
        x * mean + bend * square * (15 + square * (3 * square - 10)),
        mean + bend * x * (30 + square * (18 * square - 40)),
        bend * (30 + square * (90 * square - 120)),
    )


@inline
def _response(kind: int, x: float, a: float, b: float) -> tuple[float, float, float]:
    """A modifier's value and two derivatives."""
    if kind == SHAPE:
        return _shape(x, a, b)
    if kind == NORMALISATION:
        return _normalisation(x, a, b)
    return a + b * x, b, 0.0


@inline
def _poisson(seen: float, expected: float, least: float) -> tuple[float, float, float]:
    """-ln L over its value at expected = seen, and two derivatives. Below `least` it continues as a parabola."""
    at = max(expected, least)
    value = at - seen - (seen * math.log(at / seen) if seen > 0 else 0.0)
    slope, bend, below = 1 - seen / at, seen / at**2, expected - at
    if below < 0:
        bend = max(bend, 1 / at)
    return value + below * (slope + below * bend / 2), slope + below * bend, bend


@inline
def _clipped_poisson(seen: float, expected: float, rounding: float) -> tuple[float, float, float]:
    """As `_poisson`, for the mean max(expected, 0). Without data, its kink becomes a hyperbola of width `rounding`."""
    if seen > _NO_DATA:
        return _poisson(seen, expected, max(rounding, _LEAST_EXPECTED) * min(seen, 1.0))
    if rounding == 0:
        return max(expected, 0.0), 1.0 if expected >= 0 else 0.0, 0.0
    root = math.hypot(expected, rounding)
    return (expected + root) / 2, (1 + expected / root) / 2, rounding**2 / root**3 / 2


@kernel
def _evaluate(
    x: Array,
    parameters: Array,
    modifiers: Array,
    bin_offsets: Array,
    nominal: Array,
    term_offsets: Array,
    uses: Array,
    observed: Array,
    clipped: bool,
    rounding: float,
    with_hessian: bool,
) -> tuple[float, Array, Array, Array, Array]:
    size = len(x)
    total, gradient, expected = 0.0, np.zeros(size), np.zeros(len(observed))
    hessian = np.zeros((size, size) if with_hessian else (0, 0))

    # Each modifier's value and two derivatives. Those of a factor are divided by its value.
    value, first, second = np.empty(len(modifiers)), np.empty(len(modifiers)), np.empty(len(modifiers))
    for m in range(len(modifiers)):
        row = modifiers[m]
        f, df, ddf = _response(row.kind, x[row.parameter], row.a, row.b)
        if row.kind == SHAPE:
            value[m], first[m], second[m] = f, df, ddf
            continue
        value[m] = f if abs(f) > _NEARLY_ZERO else _NEARLY_ZERO
        first[m], second[m] = df / value[m], ddf / value[m]

    base, product, by_modifier = np.zeros(len(nominal)), np.zeros(len(nominal)), np.zeros(len(modifiers))
    slopes, touched, last_bin = np.zeros(size), np.empty(size, np.int64), np.full(size, -1)
    for b in range(len(observed)):
        filled = False
        for t in range(bin_offsets[b], bin_offsets[b + 1]):
            shifted, factor = nominal[t], 1.0
            for u in range(term_offsets[t], term_offsets[t + 1]):
                if modifiers[uses[u]].kind == SHAPE:
                    shifted += value[uses[u]]
                    filled = True
                else:
                    factor *= value[uses[u]]
            base[t], product[t] = shifted, factor
            expected[b] += shifted * factor
            filled = filled or shifted != 0
        if not filled:
            continue
        if clipped:
            nll, slope, bend = _clipped_poisson(observed[b], expected[b], rounding)
        else:
            nll, slope, bend = _poisson(observed[b], expected[b], _LEAST_EXPECTED)
        total += nll
        count = 0
        for t in range(bin_offsets[b], bin_offsets[b + 1]):
            for u in range(term_offsets[t], term_offsets[t + 1]):
                m = uses[u]
                p, shift = modifiers[m].parameter, modifiers[m].kind == SHAPE
                if last_bin[p] != b:
                    last_bin[p], touched[count], slopes[p] = b, p, 0.0
                    count += 1
                rest = product[t] if shift else product[t] * base[t]
                slopes[p] += rest * first[m]
                by_modifier[m] += slope * rest
                if with_hessian and rest != 0:
                    hessian[p, p] += slope * rest * second[m] / 2
                    for v in range(term_offsets[t], u):  # shifts come first, and two of them do not multiply
                        other = modifiers[uses[v]]
                        if not shift:
                            both = product[t] if other.kind == SHAPE else rest
                            hessian[p, other.parameter] += slope * both * first[m] * first[uses[v]]
        for i in range(count):
            p = touched[i]
            gradient[p] += slope * slopes[p]
            if with_hessian and bend != 0:
                hessian[p, p] += bend * slopes[p] ** 2 / 2
                for j in range(i):
                    hessian[p, touched[j]] += bend * slopes[p] * slopes[touched[j]]

    for m in range(len(modifiers)):
        if modifiers[m].kind != SHAPE:
            by_modifier[m] /= value[m]

    for p in range(size):
        row = parameters[p]
        if row.constraint == FREE:
            continue
        pull = (x[p] - row.auxiliary) / row.scale
        nll, slope, bend = pull * pull / 2, pull / row.scale, 1 / row.scale**2
        if row.constraint == POISSON:
            nll, slope, bend = _poisson(row.auxiliary, row.scale * x[p], _LEAST_EXPECTED)
            slope, bend = slope * row.scale, bend * row.scale**2
        total += nll
        gradient[p] += slope
        if with_hessian:
            hessian[p, p] += bend / 2
    return total, gradient, hessian, expected, by_modifier


@kernel
def _linearised_changes(x: Array, trials: Array, modifiers: Array, by_modifier: Array) -> Array:
    """The change of the counts' -ln L, to first order in the interpolated modifiers, as [parameter, trial value]."""
    changes = np.zeros((len(x), len(trials)))
    for m in range(len(modifiers)):
        row = modifiers[m]
        if row.kind != LINEAR:
            now = _response(row.kind, x[row.parameter], row.a, row.b)[0]
            for i in range(len(trials)):
                changes[row.parameter, i] += by_modifier[m] * (_response(row.kind, trials[i], row.a, row.b)[0] - now)
    return changes


def free_parameters(start: Array, lower: float | Array, upper: float | Array) -> Array:
    """Rows of PARAMETER without constraints."""
    rows = np.zeros(len(start), PARAMETER)
    rows["start"], rows["lower"], rows["upper"] = np.clip(start, lower, upper), lower, upper
    return rows


@dataclass(frozen=True)
class Likelihood:
    """Bin b has the terms `bin_offsets[b]:bin_offsets[b + 1]`, and term t the modifiers
    `uses[term_offsets[t]:term_offsets[t + 1]]`, its shape shifts first. A bin whose terms are all empty is left out.
    """

    parameters: Array
    modifiers: Array
    bin_offsets: Array
    nominal: Array
    term_offsets: Array
    uses: Array
    observed: Array
    clipped: bool = False  # whether a negative expectation counts as zero, as with pyhf's clip_bin_data=0
    rounding: float = 0.0  # events; the width over which the minimiser rounds off that clipping

    @classmethod
    def of_products(cls, parameters: Array, factors: Array, nominal: Array, observed: Array) -> Self:
        """The model sum_t nominal[bin, t] prod_k f(factors[bin, t, k]), whose bins may have several axes.

        The factor 2p is parameter p, 2p + 1 is one minus that parameter, and -1 is none.
        """
        modifiers = np.zeros(2 * len(parameters), MODIFIER)
        modifiers["parameter"], complement = np.divmod(np.arange(len(modifiers)), 2)
        modifiers["a"], modifiers["b"] = complement, 1 - 2 * complement
        return cls(parameters, modifiers, *_packed(*_by_bin(factors, nominal)), np.ravel(observed).astype(float))

    @classmethod
    def joint(cls, parts: Sequence[Self]) -> Self:
        """The product of likelihoods that have the same parameters and modifiers."""

        def joined(name: str) -> Any:
            arrays = [getattr(part, name) for part in parts]
            if name.endswith("offsets"):
                return offsets_of(np.concatenate([np.diff(offsets) for offsets in arrays]))
            return np.concatenate(arrays)

        by_bin = ("bin_offsets", "nominal", "term_offsets", "uses", "observed")
        return replace(parts[0], **{name: joined(name) for name in by_bin})

    def _at(self, x: Array, with_hessian: bool) -> _Evaluated:
        model = (self.parameters, self.modifiers, self.bin_offsets, self.nominal, self.term_offsets, self.uses)
        x = np.ascontiguousarray(x, float)
        return _Evaluated(*_evaluate(x, *model, self.observed, self.clipped, self.rounding, with_hessian))

    def nll(self, x: Array) -> float:
        """-ln L, less its value where every count and constraint is met exactly."""
        return self._at(x, False).nll

    def gradient(self, x: Array) -> Array:
        return self._at(x, False).gradient

    def derivatives(self, x: Array) -> tuple[float, Array, Array]:
        """`nll`, its gradient and its Hessian."""
        at = self._at(x, True)
        return at.nll, at.gradient, at.half_hessian + at.half_hessian.T

    def expected(self, x: Array) -> Array:
        """The sum of each bin's terms, before any clipping."""
        return self._at(x, False).expected

    def impossible(self, x: Array) -> Array:
        """Whether each bin has data but expects none, so that the true likelihood is zero."""
        return (self.observed > _NO_DATA) & (self.expected(x) < _LEAST_EXPECTED * np.minimum(self.observed, 1.0))

    def least_changes(self, x: Array, trials: Array) -> Array:
        """A lower bound on the change of -ln L when one parameter moves to a trial value, as [parameter, trial].

        -ln L is convex in the expectations, so it lies above its tangent in them. The bound is infinite for a
        parameter that is fixed or has no interpolated modifier, and for a value beyond its bounds.
        """
        rows = self.parameters[:, None]
        changes = _linearised_changes(x, trials, self.modifiers, self._at(x, False).by_modifier)
        changes += ((trials - rows["auxiliary"]) ** 2 - (x[:, None] - rows["auxiliary"]) ** 2) / 2 / rows["scale"] ** 2
        interpolated = np.zeros(rows.shape, bool)
        interpolated[self.modifiers["parameter"][self.modifiers["kind"] != LINEAR]] = True
        allowed = interpolated & ~rows["fixed"] & (rows["lower"] <= trials) & (trials <= rows["upper"])
        return np.where(allowed, changes, np.inf)

    def twice_nll(self, x: Array) -> float:
        """-2 ln L with all constant terms, as pyhf gives it."""
        kind = self.parameters["constraint"]
        counts = np.concatenate([self.observed, self.parameters["auxiliary"][kind == POISSON]])
        widths = self.parameters["scale"][kind == GAUSSIAN]
        constant = (
            np.sum(counts - xlogy(counts, counts) + gammaln(counts + 1)) + np.log(2 * np.pi * widths**2).sum() / 2
        )
        return float(2 * (self.nll(x) + constant))

    def asimov(self, x: Array) -> Self:
        """With the counts and auxiliary data that these parameters expect."""
        parameters = self.parameters.copy()
        parameters["auxiliary"] = x * np.where(parameters["constraint"] == POISSON, parameters["scale"], 1.0)
        return replace(self, parameters=parameters, observed=np.maximum(self.expected(x), 0.0))

    def fluctuated(self, x: Array, rng: np.random.Generator) -> Self:
        """A pseudo-experiment at these parameters: counts and auxiliary data are both drawn."""
        mean = self.asimov(x)
        rows = mean.parameters
        for kind, draw in ((GAUSSIAN, rng.normal), (POISSON, lambda counts, _: rng.poisson(counts))):
            chosen = (rows["constraint"] == kind) & ~rows["fixed"]
            rows["auxiliary"][chosen] = draw(rows["auxiliary"][chosen], rows["scale"][chosen])
        return replace(mean, observed=rng.poisson(mean.observed).astype(float))

    def starting(self, start: Array) -> Self:
        """With the parameters starting from `start`."""
        parameters = self.parameters.copy()
        parameters["start"] = start
        return replace(self, parameters=parameters)

    def fixing(self, parameter: int, value: float, start: Array) -> Self:
        """With one parameter held at a value, and the others starting from `start`."""
        held = self.starting(start)
        held.parameters["start"][parameter], held.parameters["fixed"][parameter] = value, True
        return held

    def bounding(self, parameter: int, lower: float, upper: float, start: Array) -> Self:
        """With other bounds on one parameter, and all starting from `start` or the nearest point inside."""
        bounded = self.starting(start)
        row = bounded.parameters[parameter]
        row["start"], row["lower"], row["upper"] = np.clip(row["start"], lower, upper), lower, upper
        return bounded


def _by_bin(factors: Array, nominal: Array) -> tuple[Array, Array]:
    terms, width = nominal.shape[-1], factors.shape[-1]
    factors = np.broadcast_to(factors, (*nominal.shape, width)).reshape(-1, terms, width)
    return np.require(factors, np.int64, ["C", "W"]), np.require(nominal.reshape(-1, terms), float, ["C", "W"])


@kernel
def _packed(factors: Array, nominal: Array) -> tuple[Array, Array, Array, Array]:
    """The offsets, terms and uses of a `Likelihood`, without the empty terms and absent factors."""
    bin_offsets, term_offsets = np.zeros(len(nominal) + 1, np.int64), np.zeros(nominal.size + 1, np.int64)
    kept, uses = np.empty(nominal.size), np.empty(factors.size, np.int64)
    terms, used = 0, 0
    for b in range(nominal.shape[0]):
        for t in range(nominal.shape[1]):
            if nominal[b, t] > 0:
                for k in range(factors.shape[2]):
                    uses[used] = factors[b, t, k]
                    used += factors[b, t, k] >= 0
                kept[terms], term_offsets[terms + 1] = nominal[b, t], used
                terms += 1
        bin_offsets[b + 1] = terms
    return bin_offsets, kept[:terms], term_offsets[: terms + 1], uses[:used]
