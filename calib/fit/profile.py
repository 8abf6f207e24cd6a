"""The profile likelihood of one parameter, and where a function of it crosses a level."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import brentq

from tagbed.calib.fit.likelihood import Likelihood
from tagbed.calib.fit.minimise import Minimum, minimise
from tagbed.calib.fit.search import in_doubt, is_lower, lower_minimum, possible_minimum
from tagbed.core.tables import Array

_EXCLUDED = 1e3  # standard deviations; stands in for infinity in the search for a crossing


class FitError(RuntimeError):
    """No minimum was found."""


class Profile:
    """The likelihood's minimum as a function of one parameter, which may lie beyond its bounds.

    Each fit starts from the nearest one before it. Where there may be several minima, a new one is also tried at the
    neighbouring values, and replaces theirs if it is lower.
    """

    def __init__(self, likelihood: Likelihood, parameter: int, best: Minimum) -> None:
        self._likelihood, self._parameter = likelihood, parameter
        self._known = {float(best.values[parameter]): best}
        self._certain: set[float] = set()  # the values whose minimum is not in doubt
        self.revisions = 0  # how often a value that was given out has been replaced

    def _held(self, value: float, start: Array) -> Likelihood:
        return self._likelihood.fixing(self._parameter, value, start)

    def _sides(self, value: float) -> tuple[list[float], list[float]]:
        """The values fitted so far below and above, the nearest first."""
        known = sorted(self._known)
        return [other for other in reversed(known) if other < value], [other for other in known if other > value]

    def _revise(self, values: Sequence[float], start: Array) -> None:
        for value in values:
            again = possible_minimum(self._held(value, start))
            if not is_lower(again, self._known[value]):
                return
            self._known[value], start = again, again.values
            self.revisions += 1

    def _fit(self, value: float) -> Minimum:
        sides = self._sides(value)
        neighbours = sorted((side[0] for side in sides if side), key=lambda other: abs(other - value))
        nearest, *others = (self._known[other].values for other in neighbours)
        held = self._held(value, nearest)
        between_certain = len(self._certain.intersection(neighbours)) == 2
        found = minimise(held) if between_certain else possible_minimum(held)
        if found.converged and (between_certain or not in_doubt(held, found)):
            self._certain.add(value)
            return found
        found = lower_minimum(held, found, [*others, self._likelihood.parameters["start"]])
        if not found.converged:
            raise FitError(f"the fit fails with the scanned parameter at {value:g}")
        for side in sides:
            self._revise(side, found.values)
        return found

    def __call__(self, value: float) -> Minimum:
        if value not in self._known:
            self._known[value] = self._fit(value)
        return self._known[value]


def root_of_q(held: Minimum, best: Minimum) -> float:
    """sqrt(-2 ln(L_held / L_best)): their distance in standard deviations."""
    return float(np.sqrt(max(2 * (held.nll - best.nll), 0.0)))


def crossing(
    rising: Callable[[float], float], profiles: Sequence[Profile], start: float, step: float, end: float
) -> float:
    """Where a function of the `profiles` that is negative at `start` passes zero; `end` if it never does.

    The search takes growing steps. It starts again if a profile has revised a value meanwhile.
    """

    def revisions() -> int:
        return sum(profile.revisions for profile in profiles)

    inner, reach, before = start, step, revisions()
    while inner != end:
        outer = min(start + reach, end) if step > 0 else max(start + reach, end)
        passed = rising(outer) > 0
        if passed and revisions() == before:
            root = brentq(lambda x: min(rising(x), _EXCLUDED), inner, outer, xtol=1e-7 * abs(outer - start))
            if revisions() == before:
                return float(root)
        inner, reach = outer, 2 * reach
        if revisions() != before:
            inner, reach, before = start, step, revisions()
    return end
