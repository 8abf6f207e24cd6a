"""The b-tag likelihood ratio against its sums written out, and the thinning of the integrations."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagbed.analysis.discriminants import _inclusion
from tagbed.analysis.tagging import heavy_over_light

DENSITIES = st.floats(0.01, 20.0)


@given(st.lists(st.tuples(DENSITIES, DENSITIES), min_size=4, max_size=6))
def test_the_ratio_is_that_of_equation_1(densities):
    heavy, light = np.array(densities).T
    jets = np.arange(len(heavy))

    def likelihood(n_heavy):
        return np.mean([np.where(np.isin(jets, own), heavy, light).prod() for own in combinations(jets, n_heavy)])

    padded = np.pad(heavy / light, (0, 8 - len(jets)))
    assert heavy_over_light(padded, len(jets)) == pytest.approx(likelihood(4) / likelihood(2))


@given(st.lists(st.just(0.0) | st.floats(1e-3, 1e3), min_size=1, max_size=50), st.floats(1.0, 60.0))
def test_the_thinning_spends_its_budget_and_gives_every_weighted_entry_a_chance(importance, budget):
    chance = _inclusion(np.array(importance), budget)
    assert np.array_equal(chance > 0, np.array(importance) > 0) and chance.max() <= 1
    assert chance.sum() == pytest.approx(min(budget, np.count_nonzero(importance)), rel=1e-4)
