"""Elementary functions as branch-free series, good to 1e-10, for loops that must vectorise where libm's do not."""

import math

import numpy as np

from tagbed.core.compile import inline

FOLD = 0.41421356  # tan(pi / 8)

_ARCTAN = tuple((-1.0) ** k / (2 * k + 1) for k in reversed(range(12)))
_ARTANH = tuple(1.0 / (2 * k + 1) for k in reversed(range(8)))
_SINC = tuple((-1.0) ** k / math.factorial(2 * k + 1) for k in reversed(range(8)))
_COS = tuple((-1.0) ** k / math.factorial(2 * k) for k in reversed(range(10)))
_EXP = tuple(1.0 / math.factorial(k) for k in reversed(range(10)))
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@inline
def _horner(coefficients: tuple[float, ...], x: float) -> float:
    """An even number of coefficients, the highest first. Two at a time, which halves the chain of dependent steps."""
    total = coefficients[0] * x + coefficients[1]
    for k in range(2, len(coefficients), 2):
        total = total * (x * x) + (coefficients[k] * x + coefficients[k + 1])
    return total


@inline
def arctan2(y: float, x: float) -> float:
    small, large = min(abs(x), abs(y)), max(abs(x), abs(y), 1e-300)
    folded = small > FOLD * large
    t = (small - large if folded else small) / (small + large if folded else large)
    angle = t * small_arctan_ratio(t) + (0.25 * math.pi if folded else 0.0)
    angle = 0.5 * math.pi - angle if abs(y) > abs(x) else angle
    return math.copysign(math.pi - angle if x < 0.0 else angle, y)


@inline
def small_arctan_ratio(t: float) -> float:
    """arctan(t) / t, for |t| up to FOLD."""
    return _horner(_ARCTAN, t * t)


@inline
def sinc_cos(x: float) -> tuple[float, float]:
    """sin(x) / x and cos(x), for |x| up to pi / 2."""
    return _horner(_SINC, x * x), _horner(_COS, x * x)


@inline
def log(x: float) -> float:
    """For finite x > 0."""
    word = np.float64(x).view(np.int64)
    exponent = (word - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(word - (exponent << 52)).view(np.float64)
    t = (mantissa - 1.0) / (mantissa + 1.0)
    return float(2.0 * t * _horner(_ARTANH, t * t) + np.int32(exponent) * math.log(2.0))


@inline
def exp(x: float) -> float:
    """For x < 700; below -700 it stays at exp(-700)."""
    x = max(x, -700.0)
    exponent = np.floor(x / math.log(2.0) + 0.5)
    power_of_two = np.int64((np.int64(np.int32(exponent)) + 1023) << 52).view(np.float64)
    return float(power_of_two * _horner(_EXP, x - exponent * math.log(2.0)))


@inline
def arcsinh(x: float) -> float:
    return math.copysign(log(abs(x) + math.sqrt(x * x + 1.0)), x)
