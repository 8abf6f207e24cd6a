from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import poisson

from tagbed.calib.systematics import JetEnergyResolution, JetEnergyScale, Pileup
from tagbed.core.schema.objects import MET


def test_pileup_weights_are_ratios_of_poisson_probabilities(toy):
    simulation = toy.samples(100)[1]
    n, mean = simulation.tables["crossing_labels"]["n_pileup"], simulation.tables["crossing"]["mean_pileup"]
    for sigmas, varied, *_ in Pileup(0.1).variations(simulation, {}):
        expected = poisson.pmf(n, mean * (1 + 0.1 * sigmas)) / poisson.pmf(n, mean)
        assert varied.weight / simulation.weight == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("source", "factor"), [(JetEnergyScale(0.03, 20), 0.97), (JetEnergyResolution(0.5), 1.05)])
def test_jet_energy_variations_keep_the_momentum_balance(toy, source, factor):
    simulation = toy.samples(100)[1]
    jets = simulation.tables["jets"]
    jets["phi"][:] = 0
    met = toy.table(MET, np.ones(jets.n_events, int), pt=np.bincount(jets.event_index, jets["pt"]), phi=np.pi)
    before = jets["pt"].copy()
    ((_, varied, *_),) = source.variations(replace(simulation, tables=simulation.tables | {"met": met}), {})
    assert varied.tables["jets"]["pt"] == pytest.approx(factor * before, rel=1e-5)
    assert varied.tables["met"]["pt"] == pytest.approx(factor * met["pt"], rel=1e-5)
    assert np.array_equal(jets["pt"], before)
