"""Filters on collisions: each event is the first of its own sequence of trials that passes."""

from collections.abc import Callable

import numpy as np

from tagbed.core.errors import InputError
from tagbed.core.random import keys_below
from tagbed.core.tables import Array, Batch, concatenate, take_events

# A filter that passes none of this many collisions in a row is refused.
_MOST_TRIALS = 200_000


def in_order(parts: list[Batch], positions: list[Array]) -> Batch:
    """One batch, in which the events of each part have the given positions."""
    return parts[0] if len(parts) == 1 else take_events(concatenate(parts), np.argsort(np.concatenate(positions)))


def first_passing(
    attempt: Callable[[Array], tuple[Batch, Array]], keys: Array, what: str, at_a_time: int, growth: float
) -> Batch:
    """For each key the first collision below it that passes, with the trials of those before added to its own.

    Collisions after an event's first success are wasted, and so is a call for only a few. So a call takes up to
    `at_a_time`, and for each event at most one more than `growth` times those that it has tried.
    """
    parts, positions = [], []
    waiting, tried, since_success = np.arange(len(keys)), 0, 0
    trials = np.zeros(len(keys), np.int64)
    while len(waiting):
        block = max(min(1 + int(growth * tried), at_a_time // len(waiting)), 1)
        batch, passed = attempt(keys_below(keys[waiting], tried, block))
        passed = passed.reshape(len(waiting), block)
        done = passed.any(axis=1)
        last = np.where(done, passed.argmax(axis=1), block - 1)
        picked = np.arange(len(waiting)) * block + last
        trials[waiting] += batch["events"]["trials"].reshape(passed.shape).cumsum(axis=1).ravel()[picked]
        parts.append(take_events(batch, picked[done]))
        positions.append(waiting[done])
        since_success = 0 if done.any() else since_success + passed.size
        if since_success > _MOST_TRIALS:
            raise InputError(f"none of {_MOST_TRIALS} collisions passes {what}")
        waiting, tried = waiting[~done], tried + block
    batch = in_order(parts, positions)
    batch["events"].rows["trials"] = trials
    return batch
