import numpy as np
import pytest

from tagbed.core.random import event_keys
from tagbed.sim.hard.events import hard_events
from tagbed.sim.hard.settings import HardSettings


@pytest.fixture(scope="session")
def draw():
    def events(process, n, seed=1, **settings):
        return hard_events(process, event_keys(seed, "mc", process, np.arange(n), "hard"), HardSettings(**settings))

    return events


@pytest.fixture(scope="session")
def vectors():
    return lambda rows: np.stack([rows[name] for name in ("energy", "px", "py", "pz")], axis=-1)


@pytest.fixture(scope="session")
def assert_same_cross_section():
    """Asserts that two batches agree within 4 standard errors on the cross section of the events that `pick` picks."""

    def estimate(batch, pick):
        weight, trials = batch["events"]["weight"] * pick(batch), batch["events"]["trials"]
        value = weight.sum() / trials.sum()
        return value, np.sqrt(np.sum((weight - value * trials) ** 2)) / trials.sum()

    def check(first, second, pick):
        (a, error_a), (b, error_b) = estimate(first, pick), estimate(second, pick)
        assert np.hypot(error_a, error_b) < 0.08 * a
        assert abs(a - b) < 4.0 * np.hypot(error_a, error_b)

    return check
