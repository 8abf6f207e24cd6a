"""Weighted quantiles and working points, against exact arithmetic and under rounding of the weights."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagbed.calib.samples import unweighting_ceiling
from tagbed.core.rounding import quantiles
from tagbed.taggers.performance import cut_for, cuts_for, efficiency

SEEDS = st.integers(0, 2**32)
SCALES = st.sampled_from([1.0, 1 + 2e-16, 0.1, 1 / 3]) | st.floats(-6, 6).map(lambda power: 10.0**power)
TYPES = st.sampled_from([np.float64, np.float32])


def rounded(weight, scale, dtype, rng):
    """The weights in other units and precision, each moved by up to one step of that precision."""
    weight = (scale * weight).astype(dtype)
    return weight + np.spacing(weight) * rng.integers(-1, 2, len(weight)).astype(dtype)


@given(SEEDS, st.integers(1, 50), st.sampled_from([1, 3]), SCALES, TYPES)
def test_a_quantile_is_that_of_exact_arithmetic(seed, twenties, most_copies, scale, dtype):
    """An entry of whole weight n is n entries, and the quantile of N entries is the one of rank ceil(level N)."""
    rng, levels = np.random.default_rng(seed), [Fraction(k, 20) for k in range(21)]
    values, copies = rng.normal(size=20 * twenties), rng.integers(1, most_copies + 1, 20 * twenties)
    ranked = np.sort(values.repeat(copies))
    expected = [ranked[max(math.ceil(level * len(ranked)), 1) - 1] for level in levels]
    found = quantiles(values, rounded(copies, scale, dtype, rng), [1 - float(1 - level) for level in levels])
    assert found.tolist() == expected


def test_entries_without_weight_are_no_quantile():
    values = np.array([1.0, 2.0, 3.0, 4.0])
    assert quantiles(values, np.array([0.0, 1.0, -1.0, 0.0]), [0, 0.5, 1]).tolist() == [2, 2, 3]
    assert quantiles(values, np.zeros(4), 0.5) == quantiles(values[:0], np.zeros(0), 0.5) == -np.inf


@given(SEEDS, st.integers(1, 200), SCALES, TYPES)
def test_of_two_cuts_that_are_equally_near_the_looser_is_taken(seed, tens, scale, dtype):
    """Of 10 n + 5 jets a tenth is n + 1/2, and n + 1 of them pass."""
    rng, size = np.random.default_rng(seed), 10 * tens + 5
    scores, weight = rng.normal(size=size), rounded(np.ones(size), scale, dtype, rng)
    assert np.sum(scores > cut_for(scores, weight, 0.1)) == tens + 1


@given(SEEDS, SCALES, TYPES)
def test_a_point_that_is_off_by_exactly_two_is_left_out(seed, scale, dtype):
    """Of 500 jets, 0.1% is half a jet."""
    weight = rounded(np.ones(500), scale, dtype, np.random.default_rng(seed))
    assert cuts_for(np.arange(500.0), weight, {"M": 0.01, "T": 0.001}) == {"M": 494.0}


@given(SEEDS, SCALES)
def test_jets_whose_weights_cancel_have_no_efficiency(seed, scale):
    rng = np.random.default_rng(seed)
    assert np.isnan(efficiency(rng.random(60) < 0.5, scale * rng.permutation([1.0, -1.0] * 30)).value)


@given(SCALES, TYPES)
def test_unweighting_may_cut_off_exactly_one_per_cent(scale, dtype):
    """98 weights of 1 and one of 2 sum to 100, of which a ceiling at 1 cuts off 1."""
    weight = (scale * np.r_[np.ones(98), 2.0]).astype(dtype)
    assert unweighting_ceiling(weight, "toy") == pytest.approx(0.99, rel=1e-6)
