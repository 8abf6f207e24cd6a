"""Whether the simulation has about as many selected events as the data, for the methods that rely on that."""

from typing import NamedTuple

import numpy as np

from tagbed.calib.histograms import Histograms
from tagbed.calib.measurement import Given, Setup, scale_factors
from tagbed.calib.samples import Data
from tagbed.core.errors import InputError

# Omitted backgrounds and lost leptons explain a ratio up to this: the `severe` distortion gives 2. A wrong unit or
# branching fraction gives more.
_MOST_RATIO = 3.0
_ERRORS = 5.0
_NEGLIGIBLE = 1e-3  # a change of a scale factor


class Yields(NamedTuple):
    """Selected events, the simulation's at the data's luminosity."""

    data: float
    simulation: float


def checked_yields(setup: Setup, data: Data, given: Given) -> Yields:
    """An error if a sample has none, or if their ratio is far from 1 and the method's result depends on it."""
    method, filled = setup.method, Histograms.fill(setup.selection(data.tables))
    weights, seen = setup.mc_weights(data.luminosity), len(filled.events)
    if not len(weights) or not seen:
        side = "data" if len(weights) else "simulation"
        raise InputError(f"no event of the {side} passes the selection of {method.name}")
    ratio, error = seen / weights.sum(), np.hypot(seen**-0.5, np.linalg.norm(weights) / weights.sum())
    if ratio > 0 and abs(np.log(ratio)) > max(np.log(_MOST_RATIO), _ERRORS * error):
        counts, inputs = filled.counts(np.ones(seen)), setup.full_inputs(given)
        stated, matched = (scale_factors(method, counts, setup.mc.counts(k * weights), inputs) for k in (1.0, ratio))
        if not np.allclose(stated[:, -1], matched[:, -1], rtol=0, atol=_NEGLIGIBLE, equal_nan=True):
            raise InputError(
                f"{method.name} selects {seen} events of the data, where the simulation expects {weights.sum():.4g}, "
                "and its result depends on that: check the luminosity (1/fb), the cross sections (pb, with branching "
                "fractions and filters) and sum_of_weights"
            )
    return Yields(seen, float(weights.sum()))
