"""The profile likelihood of one parameter, and where a function of it crosses a level."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from tagbed.calib.fit.likelihood import Likelihood
from tagbed.calib.fit.minimise import Minimum, is_lower, lowest_minimum

_DOUBLINGS = 60
_EXCLUDED = 1e3  # standard deviations; stands in for infinity in the search for a crossing


class FitError(RuntimeError):
    """No minimum was found."""


def possible_minimum(likelihood: Likelihood) -> Minimum:
    """The lowest minimum. Its -ln L is infinite if some bin's data cannot be expected at all.

    The parameters are then those that fit the other bins.
    """
    found = lowest_minimum(likelihood)
    impossible = likelihood.impossible(found.values)
    if not impossible.any():
        return found
    others = possible_minimum(replace(likelihood, observed=np.where(impossible, 0.0, likelihood.observed)))
    return others._replace(nll=np.inf)


class Profile:
    """The likelihood's minimum as a function of one parameter, which may lie beyond its bounds.

    Each fit starts from the nearest one before it. If that gives no minimum, it starts from the model's own start.
    """

    def __init__(self, likelihood: Likelihood, parameter: int, best: Minimum) -> None:
        self._likelihood, self._parameter = likelihood, parameter
        self._known = {float(best.values[parameter]): best}

    def __call__(self, value: float) -> Minimum:
        if value not in self._known:
            nearest = self._known[min(self._known, key=lambda known: abs(known - value))]
            found = possible_minimum(self._likelihood.fixing(self._parameter, value, nearest.values))
            if not found.converged or np.isinf(found.nll):
                start = self._likelihood.parameters["start"]
                afresh = possible_minimum(self._likelihood.fixing(self._parameter, value, start))
                found = afresh if is_lower(afresh, found) else found
            if not found.converged:
                raise FitError(f"the fit fails with the scanned parameter at {value:g}")
            self._known[value] = found
        return self._known[value]


def root_of_q(held: Minimum, best: Minimum) -> float:
    """sqrt(-2 ln(L_held / L_best)): their distance in standard deviations."""
    return float(np.sqrt(max(2 * (held.nll - best.nll), 0.0)))


def crossing(rising: Callable[[float], float], start: float, step: float, end: float) -> float:
    """Where a function that is negative at `start` passes zero, searching in growing steps; `end` if it never does."""
    inner = start
    for doubling in range(_DOUBLINGS):
        if inner == end:
            break
        outer = min(start + step * 2**doubling, end) if step > 0 else max(start + step * 2**doubling, end)
        if rising(outer) > 0:
            return float(brentq(lambda x: min(rising(x), _EXCLUDED), inner, outer, xtol=1e-7 * abs(outer - start)))
        inner = outer
    return end
