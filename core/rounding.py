"""Arithmetic on weights whose outcome does not hang on their last bits.

Equal weights tie and cancel exactly on paper. In floating point a residue of either sign is left, and a method that
asks whether a bin is empty would then answer by chance, and differently for each normalisation of the weights.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from tagbed.core.tables import Array

# Sums of weights that differ by less than this share are equal. Weights that are each off by a step of single precision
# part two sums by up to 2.4e-7. It is no round number, so that equal weights do not land on this margin either.
ROUNDING = math.sqrt(2) * 3e-7

_SPARE_BITS = 21  # of a double's 53


def summable(weights: Array) -> Array:
    """The weights rounded to 32 bits, which moves each by at most 2.3e-10 of its size (Veltkamp's splitting).

    Up to two million weights of one size then add up exactly in any order, so that opposite signs cancel to 0.
    """
    magnified = np.multiply(weights, 2.0**_SPARE_BITS + 1, dtype=np.float64)
    return np.asarray(magnified - (magnified - weights))


def difference(first: ArrayLike, second: ArrayLike) -> Array:
    """first - second, and exactly 0 where only rounding parts them."""
    found = np.subtract(first, second)
    return np.where(np.abs(found) < ROUNDING * np.abs(first), 0.0, found)


def in_powers_of_two(weights: Array) -> Array:
    """Each weight's size over the mean size, rounded to the nearest power of two; 0 stays 0.

    The steps lie at odd powers of sqrt(2), which no ratio of round numbers meets. A weight that moves by a share e
    crosses one with a chance of e / ln 2, and otherwise the result keeps every bit.
    """
    sizes = np.abs(weights, dtype=np.float64)
    with np.errstate(divide="ignore"):
        return np.asarray(np.exp2(np.rint(np.log2(sizes / sizes.mean()))))


def first_least(values: Array, margin: float) -> int:
    """The position of the least value, or of the first that exceeds it by no more than this margin for rounding."""
    return int(np.argmax(values <= values.min() + margin))


def quantiles(values: Array, weight: Array, levels: ArrayLike) -> Array:
    """The least value at or below which each share of the weight lies: the inverse of the cumulative distribution.

    Equal weights reach a round level exactly, and rounding would then choose between two neighbouring values. So a
    level counts as reached from `ROUNDING` below it, which always gives the lower of the two.

    Parameters
    ----------
    values
        One number for each entry. Without an entry of some weight, every quantile is minus infinity.
    weight
        The entries' weights, of any normalisation. Their signs are ignored.
    levels
        The shares, from 0 to 1, in an array of any shape.
    """
    values, weight = values[weight != 0], np.abs(weight[weight != 0])
    if not len(values):
        return np.full(np.shape(levels), -np.inf)
    order = np.argsort(values)
    below = weight[order].cumsum(dtype=np.float64)
    return np.asarray(values[order[np.searchsorted(below / below[-1], np.asarray(levels, float) - ROUNDING)]])
