"""Grooming against FastJet, and N-subjettiness against a general minimiser."""

import fastjet
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from tagbed.reco.substructure import pruned_mass, soft_drop, subjettiness


@st.composite
def jets(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    n = draw(st.integers(4, 60))
    y, phi = (rng.normal(0, 0.25, 3)[rng.integers(3, size=n)] + rng.normal(0, 0.05, n) for _ in range(2))
    return (rng.exponential(1, n) ** 3 + 0.1)[:, None] * np.stack([np.cosh(y), np.cos(phi), np.sin(phi), np.sinh(y)], 1)


def reclustered(momenta):
    inputs = [fastjet.PseudoJet(px, py, pz, e) for e, px, py, pz in momenta.tolist()]
    return fastjet.ClusterSequence(inputs, fastjet.JetDefinition(fastjet.cambridge_algorithm, 10.0))


@given(jets())
def test_soft_drop_stops_where_fastjets_tree_says(momenta):
    sequence = reclustered(momenta)
    jet, first, second, expected = sequence.inclusive_jets()[0], fastjet.PseudoJet(), fastjet.PseudoJet(), []
    while not expected and jet.has_parents(first, second):
        if second.pt() > 0.1 * (first.pt() + second.pt()):
            expected = [first.e(), second.e()]
        jet, first = first, fastjet.PseudoJet()
    assert soft_drop(momenta)[0][:, 0] == pytest.approx(expected)


@given(jets())
def test_pruning_equals_fastjets(momenta):
    sequence = reclustered(momenta)
    jet = sequence.inclusive_jets()[0]
    expected = fastjet.Pruner(fastjet.cambridge_algorithm, 0.1, 0.5)(jet).m()
    assert pruned_mass(momenta, jet.m() / jet.pt()) == pytest.approx(expected, rel=1e-6, abs=1e-4)


@given(jets())
def test_the_axes_of_tau2_are_a_local_minimum(momenta):
    pt, phi = np.hypot(momenta[:, 1], momenta[:, 2]), np.arctan2(momenta[:, 2], momenta[:, 1])
    points = np.arctanh(momenta[:, 3] / momenta[:, 0]) + 1j * phi

    def tau(axes):
        return pt @ np.abs(points[:, None] - axes[::2] - 1j * axes[1::2]).min(axis=1) / (0.8 * pt.sum())

    taus, axes = subjettiness(momenta, 0.8)
    start = axes[:, :2].ravel()
    assert taus[1] == pytest.approx(tau(start), abs=1e-3)
    nearby = minimize(tau, start, method="Powell", bounds=np.add.outer(start, [-0.003, 0.003]))
    assert nearby.fun > taus[1] - 1e-3
