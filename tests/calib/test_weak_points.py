from dataclasses import replace

import numpy as np
import pytest

from tagbed.calib.judge.scans import Scan
from tagbed.calib.measurement import Setup
from tagbed.calib.methods.tag_and_probe import TagAndProbe
from tagbed.calib.weak_points import bias
from tagbed.core.tables import Table


class BiasedByNoise(TagAndProbe):
    """As a fit with thin templates is: too low by a distance between the two samples' fluctuations."""

    def estimate(self, data, mc, inputs):
        distance = np.abs(data["probes"] - mc["probes"].sum(axis=(0, 1))).sum() / data["probes"].sum()
        return super().estimate(data, mc, inputs) - distance


def test_scores_drawn_again_from_the_same_distributions_give_no_bias(toy):
    _, simulation, tagger = toy.samples(4000)
    scores, flavour = simulation.tables["scores"], simulation.tables["jet_labels"]["flavour"]
    rows, rng = scores.rows.copy(), np.random.default_rng(1)
    for own in np.unique(flavour):
        rows[flavour == own] = rng.permutation(rows[flavour == own])
    varied = replace(simulation, tables=simulation.tables | {"scores": Table(rows, scores.offsets)})
    value, error = bias(Setup(BiasedByNoise(), simulation, tagger), varied, replicas=40)
    assert np.all(np.abs(value[:, -1]) < 3.5 * error[:, -1])


def test_more_light_jets_than_simulated_lower_the_result(toy):
    _, simulation, tagger = toy.samples(4000)
    jets, light = simulation.tables["jets"], simulation.tables["jet_labels"]["flavour"] == 0
    varied = simulation.reweighted(1.5 ** np.bincount(jets.event_index, light, jets.n_events))
    value, error = bias(Setup(TagAndProbe(), simulation, tagger), varied, replicas=40)
    assert np.all(value[:, -1] < -3.5 * error[:, -1])


def test_a_method_stops_covering_where_its_line_reaches_three_and_a_half_uncertainties():
    values = np.array([0.5, 1.5, 2.0])
    assert Scan(1.0, values, 0.02 * (values - 1), np.full(3, 1e-3), 0.01).breaking_point == pytest.approx(2.75)
    assert np.isnan(Scan(1.0, values, 0.02 * (values - 1), np.full(3, 0.05), 0.01).breaking_point)
