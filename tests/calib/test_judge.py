from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chi2, kstest

from tagbed.calib import judge as judging
from tagbed.calib.by_label import usual_points
from tagbed.calib.judge import judge
from tagbed.calib.methods.tag_and_probe import TagAndProbe
from tagbed.calib.samples import PseudoData, Simulation
from tagbed.core.errors import InputError

METHOD = TagAndProbe()
DAMAGED = (0.15, 0.3, 0.8)


@pytest.fixture(scope="module")
def closure(toy):
    return judge(METHOD, *toy.samples(means=DAMAGED))


def test_a_sound_method_closes_on_the_analytic_truth(toy, closure):
    assert closure.closes and closure.covered
    analytic, error = toy.scale_factors(DAMAGED)[2], 1.3 * closure.measurement.stat[:, -1]  # with the simulation's
    assert np.all(np.abs(closure.truth[:, -1] - analytic) < 3.5 * error)
    assert np.all(np.abs(closure.truth_inclusive[:, -1] - analytic) < 3.5 * error)


def test_a_wrong_flavour_fraction_does_not_close(toy):
    closure = judge(METHOD, *toy.samples(fractions=(0.30, 0.05, 0.65)))
    assert not closure.closes
    assert closure.p_values(syst=False).max() < 0.001
    assert closure.covered  # the toy's "isr" source moves the b fraction by 2%


def test_a_wrong_input_factor_does_not_close(toy):
    closure = judge(METHOD, *toy.samples(means=(0.5, 0.3, 1.2)), inputs={"light": 1.0})
    assert closure.true_inputs == ("c",)
    assert not closure.closes and not closure.covered


def test_bins_that_each_pass_can_fail_together(closure):
    error = closure.difference_error
    shift = 3.0 * error * [1, -1, 1, -1, 1, -1, 0]
    biased = replace(closure, truth=closure.measurement.value + shift)
    assert biased.agrees(syst=False).all()
    assert not biased.closes


def test_the_bootstrap_gives_the_spread_of_independent_worlds(toy, monkeypatch):
    monkeypatch.setattr(judging, "REPLICAS", 150)
    closures = [judge(METHOD, *toy.samples(4000, seed, means=DAMAGED), seed=seed) for seed in range(40)]
    pulls = np.array([((c.measurement.value - c.truth) / c.difference_error)[1, -1] for c in closures])
    assert 0.00025 < chi2.cdf(np.sum(pulls**2), len(pulls)) < 0.99975  # 0.1% with the next
    assert kstest([c.p_values(syst=False)[1] for c in closures], "uniform").pvalue > 0.0005


def test_shared_collisions_are_refused(toy):
    pseudo_data, _, tagger = toy.samples(100)
    with pytest.raises(InputError, match="share 100 collisions"):
        judge(METHOD, pseudo_data, pseudo_data.labelled, tagger)


def test_thin_bins_give_no_number(toy):
    closure = judge(METHOD, *toy.samples(300))
    measurement = closure.measurement
    assert measurement.status[1, -2:].tolist() == ["too_few_events", "ok"]
    for numbers in (measurement.value, measurement.stat, measurement.syst, closure.truth, closure.difference_error):
        assert np.array_equal(np.isfinite(numbers), measurement.ok)
    assert closure.closes


def test_an_infinite_rejection_in_the_simulation_gives_no_number(toy):
    class NothingPasses(TagAndProbe):
        def efficiency(self, labelled, flavour):
            return super().efficiency(labelled, flavour) * np.array([1.0, 1.0, np.inf])[:, None]

    status = judge(NothingPasses(), *toy.samples(1000)).measurement.status
    assert status[:, -1].tolist() == ["ok", "ok", "too_few_events"]


def test_nothing_measured_is_not_closure(toy):
    closure = judge(METHOD, *toy.samples(3))
    assert np.all(closure.measurement.status == "too_few_events")
    assert not closure.closes and not closure.covered


def test_a_pure_sample_closes_although_the_difference_has_no_error(toy):
    data, mc = (toy.batch(np.random.default_rng(seed), 2000, 2.0, fractions=(0, 0, 1)) for seed in (1, 2))
    closure = judge(
        METHOD, PseudoData.mix({"ttbar": data}, 1, 1000.0), Simulation.mix({"ttbar": mc}, 1, "mc"), toy.tagger
    )
    assert closure.difference_error.max() < 1e-12
    assert closure.closes


def test_a_result_of_the_wrong_shape_is_named(toy):
    class WithoutInclusive(TagAndProbe):
        def estimate(self, data, mc, inputs):
            return super().estimate(data, mc, inputs)[:, :-1]

    with pytest.raises(InputError, match=r"estimate of tag_and_probe must give .* \(3, 7\) here, not \(3, 6\)"):
        judge(WithoutInclusive(), *toy.samples(2000))


def test_no_working_points_are_set_on_a_score_with_the_wrong_sign(toy):
    _, simulation, tagger = toy.samples(2000)
    assert usual_points(simulation, tagger.name)["L"] == pytest.approx(0.11 * np.log(10), rel=0.15)
    simulation.tables["scores"].rows[tagger.name] *= -1
    with pytest.raises(InputError, match="turn its sign"):
        usual_points(simulation, tagger.name)
