"""Arithmetic on weights whose outcome does not hang on their last bits.

Equal weights tie and cancel exactly on paper. In floating point a residue of either sign is left, and a method that
asks whether a bin is empty would then answer by chance, and differently for each normalisation of the weights.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from tagbed.core.tables import Array

# Sums of weights that differ by less than this share are equal. Single precision parts two sums by up to 1.2e-7.
# It is no round number, so that equal weights do not land on this margin either.
ROUNDING = math.sqrt(2) * 1e-7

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
