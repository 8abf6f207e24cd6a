"""Coherent prescales: a crossing draws one uniform number u, and a path looks at it if u < 1 / prescale.

A crossing that a path looks at is therefore seen by every path with a smaller prescale too.
"""

from collections.abc import Iterable

import numpy as np

from tagbed.core.tables import Array, Table


def recording_chance(trigger: Table, paths: Iterable[str]) -> Array:
    """For each event, the chance that at least one of these paths records it: 1 over the least prescale it passes."""
    return np.asarray(np.max([trigger[path] / trigger[f"{path}_prescale"].astype(float) for path in paths], axis=0))


def restoring_weights(trigger: Table, paths: Iterable[str]) -> Array:
    """Weights that give the events recorded by these paths the spectrum of all that pass one; 0 for the others."""
    paths = list(paths)
    recorded = np.any([trigger[f"{path}_recorded"] for path in paths], axis=0)
    return np.asarray(np.divide(1.0, recording_chance(trigger, paths), out=np.zeros(len(trigger)), where=recorded))
