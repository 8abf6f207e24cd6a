import numpy as np
import pytest
from scipy import stats

from tagbed.core.compile import kernel
from tagbed.core.random import event_keys, exponential, normal, poisson, stream, uniform


@kernel
def draws(keys, n):
    out = np.empty((4, len(keys), n))
    for i in range(len(keys)):
        rng = stream(keys[i])
        for j in range(n):
            out[0, i, j] = uniform(rng)
            out[1, i, j] = normal(rng)
            out[2, i, j] = exponential(rng)
            out[3, i, j] = poisson(rng, 25.0)
    return out


@pytest.fixture(scope="module")
def sample():
    return draws(event_keys(1, "mc", "ttbar", np.arange(2000), "test"), 1000)


@pytest.mark.parametrize(("row", "law"), [(0, "uniform"), (1, "norm"), (2, "expon")])
def test_deviates_follow_their_law(sample, row, law):
    assert stats.kstest(sample[row].ravel(), law).pvalue > 1e-3


def test_the_normal_tail_is_filled(sample):
    beyond = int(np.sum(np.abs(sample[1]) > 3.8))
    assert stats.binomtest(beyond, sample[1].size, 2 * stats.norm.sf(3.8)).pvalue > 1e-3


def test_poisson_has_its_mean_and_variance(sample):
    n = sample[3].size
    assert sample[3].mean() == pytest.approx(25, abs=3.5 * np.sqrt(25 / n))
    assert sample[3].var() == pytest.approx(25, abs=3.5 * np.sqrt((25 + 2 * 25**2) / n))


def test_neighbouring_events_are_uncorrelated(sample):
    assert stats.pearsonr(sample[0, :-1].ravel(), sample[0, 1:].ravel()).pvalue > 1e-3


def test_every_part_of_a_key_matters():
    base = {"seed": 1, "role": "mc", "process": "ttbar", "numbers": [7], "stage": "shower"}
    changes = [{}, {"seed": 2}, {"role": "data"}, {"process": "dijet"}, {"numbers": [8]}, {"stage": "hits"}]
    assert len({event_keys(**base | change)[0] for change in changes}) == len(changes)
