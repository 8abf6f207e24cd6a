"""System-8 on counts whose three requirements are correlated."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tagbed
from tagbed.calib.histograms import without_labels
from tagbed.calib.method import changed, check_tagger
from tagbed.calib.methods.system8 import System8
from tagbed.calib.registry import METHODS
from tagbed.core.errors import InputError


def world(tag, correlations):
    """Equation 16 for one working point, as [process, flavour, away tag, pTrel, tag, bin]."""
    counts = []
    for size, away, pt_rel, own, (kappa, beta, delta) in zip(
        (1e5, 3e5, 4e5), (0.05, 0.05, 0.25), (0.3, 0.3, 0.6), tag, correlations, strict=True
    ):
        n = np.array([[1, own], [pt_rel, kappa * own * pt_rel]])
        eight = size * np.array([n, away * n * np.outer([1, delta], [1, beta])])
        for axis in range(3):
            eight = -np.diff(eight, axis=axis, append=0)
        counts.append(eight)
    return {"probes": np.array(counts)[None, ..., None].repeat(len(System8.axis), axis=-1)}


@given(st.floats(0.4, 0.75), st.floats(0.05, 0.2), st.lists(st.floats(0.95, 1.05), min_size=6, max_size=6))
def test_it_solves_the_eight_equations_with_the_simulations_correlations(b, other, factors):
    correlations = [factors[:3], factors[:3], factors[3:]]
    data, mc = world((other, other, b), correlations), world((0.12, 0.12, 0.65), correlations)
    assert System8().estimate(without_labels(data), mc, {}) == pytest.approx(b, rel=1e-5)
    wrong = changed(System8(), scaled={"kappa_b": 1.01, "beta": 1.0})
    assert wrong.estimate(without_labels(data), mc, {})[0, 0] < 0.995 * b


@pytest.mark.parametrize(
    ("method", "tagger", "reason"), [("ptrel", "cmvav2", "muons"), ("lifetime", "jbp", "very score")]
)
def test_a_tagger_that_a_muon_method_cannot_calibrate_is_refused_at_once(method, tagger, reason):
    with pytest.raises(InputError, match=reason):
        tagbed.closure(method, tagger=tagger, size="full")
    check_tagger(METHODS[method], SimpleNamespace(name="mine", working_points={}))
