"""The farm against queueing theory."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from tagbed.core.errors import InputError
from tagbed.trigger.farm import Fate, run_farm, steady_run
from tagbed.trigger.settings import BUNCH_SPACING, SLOTS, FarmSettings
from tagbed.trigger.timing import Load

RATE, EVENTS = 1000.0, 30_000
SEEDS = st.integers(0, 10**6)
# Every slot collides and nothing vetoes, so arrivals are Poisson.
IDEAL = FarmSettings(trains=1, train_length=SLOTS, rules=(), l1_limit=1e12, timeout=1e9, buffer=10**9)


def exponential(mean, rate=RATE, accepted=0.0):
    levels = (np.arange(4000) + 0.5) / 4000
    return Load(np.full(4000, rate / 4000), stats.expon.ppf(levels) * mean, levels % 0.01 < 0.01 * accepted)


def erlang_b(cores, load):
    return stats.poisson.pmf(cores, load) / stats.poisson.cdf(cores, load)


def assert_mean(values, expected):
    """Events are correlated, so the error comes from the means of long stretches."""
    means = [part.mean() for part in np.array_split(values, 25)]
    assert stats.ttest_1samp(means, expected).pvalue > 1e-4 and stats.sem(means) < 0.25 * expected


@settings(max_examples=8)
@given(st.integers(1, 20), st.floats(0.7, 1.5), st.booleans(), SEEDS)
def test_without_a_queue_losses_follow_erlang_b_for_any_times(cores, occupancy, fixed, seed):
    mean = occupancy * cores / RATE
    load = Load(np.array([RATE]), np.array([mean]), np.array([False])) if fixed else exponential(mean)
    run = run_farm(load, IDEAL.changed({"buffer": 0}), cores, EVENTS / RATE, seed)
    assert_mean(run.fate == Fate.FARM_FULL, erlang_b(cores, occupancy * cores))


@settings(max_examples=8)
@given(st.integers(1, 8), st.floats(0.5, 0.8), SEEDS)
def test_with_an_endless_queue_waits_follow_erlang_c_and_littles_law(cores, occupancy, seed):
    mean, blocked = occupancy * cores / RATE, erlang_b(cores, occupancy * cores)
    run = run_farm(exponential(mean), IDEAL, cores, EVENTS / RATE, seed)
    waits = blocked / (1 - occupancy * (1 - blocked))
    waited = run.started - run.arrived
    assert_mean(waited > 1e-9, waits)
    assert_mean(waited, waits * mean / (cores * (1 - occupancy)))
    assert stats.ttest_1samp([p.mean() for p in np.array_split(run.waiting - RATE * waited, 25)], 0).pvalue > 1e-4


@settings(max_examples=25)
@given(st.floats(1e4, 1e6), st.integers(1, 300), st.integers(0, 50), st.floats(1e-4, 1e-2), st.floats(0, 1), SEEDS)
def test_every_event_has_one_fate_and_no_limit_is_broken(rate, cores, buffer, timeout, accepted, seed):
    farm = FarmSettings(buffer=buffer, timeout=timeout, output_buffer=5)
    run = run_farm(exponential(1e-3, rate, accepted), farm, cores, 3000 / rate, seed)
    assert run.share(*Fate) == 1 and stats.poisson.cdf(len(run.fate), 3000) == pytest.approx(0.5, abs=0.49999)
    served = np.isfinite(run.started)
    assert np.array_equal(served, ~np.isin(run.fate, (Fate.DEAD_TIME, Fate.READOUT_FULL, Fate.FARM_FULL)))
    busy = np.arange(1, served.sum() + 1) - np.searchsorted(
        np.sort(run.finished[served]), np.sort(run.started[served]), "right"
    )
    assert busy.max() <= cores and run.waiting.max() <= buffer
    assert np.all((run.finished - run.started)[served] <= timeout * (1 + 1e-9)) and np.all(
        run.latency > farm.l1_latency
    )

    read = np.isfinite(run.arrived)
    assert np.diff(run.arrived[read]).min() > 0.999 / farm.l1_limit
    slots = np.round(run.fired / BUNCH_SPACING)
    assert all(np.all(slots[read][count:] - slots[read][:-count] >= window) for count, window in farm.rules)
    assert np.all(slots % SLOTS % (SLOTS // farm.trains) < farm.train_length)
    assert np.sum(run.fate == Fate.ACCEPTED) <= np.nanmax(run.finished) * farm.output_limit + farm.output_buffer


def test_the_smallest_farm_is_erlangs():
    cores = steady_run(exponential(0.01), IDEAL.changed({"buffer": 0, "loss": 0.03}), EVENTS / RATE).cores
    assert erlang_b(cores, 10) < 0.033 and erlang_b(cores - 1, 10) > 0.027


def test_more_accepts_than_crossings_are_refused():
    with pytest.raises(InputError, match="at most"):
        run_farm(exponential(1e-3, 1e8), FarmSettings(), 1, 1e-3)
