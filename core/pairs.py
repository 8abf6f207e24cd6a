"""Pairs of objects within each event."""

import numpy as np

from tagbed.core.tables import Array, Table, ranges


def pairs(first: Table, second: Table) -> tuple[Array, Array]:
    """The rows of each table for all pairs within an event, in the order of the first and then of the second."""
    counts = second.counts[first.event_index]
    return np.repeat(np.arange(len(first)), counts), ranges(second.offsets[first.event_index], counts)


def distances(first: Array, second: Array) -> Array:
    """Delta R between records with eta and phi."""
    turn = np.pi - np.abs(np.pi - np.abs(first["phi"] - second["phi"]))
    return np.asarray(np.hypot(first["eta"] - second["eta"], turn))
