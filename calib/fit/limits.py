"""CLs, upper limits and the significance of an excess.

They use the statistics q~ and q_0 and the asymptotic formulas of Cowan, Cranmer, Gross and Vitells, EPJC 71 (2011)
1554. Those formulas assume that mu's estimate is free to take any value from 0 up. So the bounds that a workspace
gives mu play no part here.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from tagbed.calib.fit.likelihood import Likelihood
from tagbed.calib.fit.minimise import Minimum
from tagbed.calib.fit.profile import FitError, Profile, crossing, root_of_q
from tagbed.calib.fit.search import lowest_minimum
from tagbed.core.tables import Array

ALPHA = 0.05
BANDS = np.arange(-2.0, 3.0)  # the expected results, in standard deviations of the background-only outcome
_FAR = 1e4  # in first steps: only a tiny signal has its limit further out
_REACH = 1e9  # in first steps: a limit that lies further out counts as infinite
_WIDENINGS = 10.0 ** np.arange(1, 10)  # factors on the upper bound, tried until the best fit lies below it


def _unbounded_minimum(likelihood: Likelihood, poi: int, fitted: Minimum) -> Minimum:
    """The minimum over all mu >= 0, from that inside mu's bounds."""
    rows, found = likelihood.parameters, fitted
    if rows["lower"][poi] <= 0 <= found.values[poi] < rows["upper"][poi]:
        return found
    for upper in max(rows["upper"][poi], 1.0) * _WIDENINGS:
        widened = likelihood.bounding(poi, 0.0, upper, found.values)
        found = lowest_minimum(widened, [likelihood.bounding(poi, 0.0, upper, rows["start"]).parameters["start"]])
        if not found.converged:
            raise FitError("the fit fails without the bounds on the parameter of interest")
        if found.values[poi] < upper:
            break
    return found


class Asymptotics:
    """Tests of the parameter `poi`, given the fit inside its bounds and a first `step` of about its error."""

    def __init__(self, likelihood: Likelihood, poi: int, fitted: Minimum, step: float) -> None:
        self._likelihood, self._poi, self._step = likelihood, poi, step
        self.best = _unbounded_minimum(likelihood, poi, fitted)
        self.observed = Profile(likelihood, poi, self.best)

    @cached_property
    def asimov(self) -> Profile:
        """The profile for the data that the fit without signal expects."""
        background = self.observed(0.0).values
        likelihood = self._likelihood.asimov(background)
        return Profile(likelihood, self._poi, Minimum(background, likelihood.nll(background), True))

    def _sensitivity(self, mu: float) -> float:
        """sqrt(q_A), which is mu over its error."""
        return root_of_q(self.asimov(mu), self.asimov(0.0))

    def log_cls(self, mu: float) -> float:
        """ln(p_mu / (1 - p_b)), from the distribution of q~ (the paper's equations 65 and 66)."""
        root = 0.0 if self.best.values[self._poi] >= mu else root_of_q(self.observed(mu), self.best)
        asimov = self._sensitivity(mu)
        if np.isinf(root) or np.isinf(asimov):  # the data or the background alone cannot come from this mu
            return float(log_ndtr(-root))
        if asimov == 0:
            return 0.0
        distance = root - asimov if root <= asimov else (root**2 - asimov**2) / (2 * asimov)
        return float(log_ndtr(-distance - asimov) - log_ndtr(-distance))

    def cls_expected(self, mu: float) -> Array:
        """Phi(N - sqrt(q_A)) / Phi(N) for each N of BANDS."""
        return np.asarray(ndtr(BANDS - self._sensitivity(mu)) / ndtr(BANDS))

    def _limit(self, rising: Callable[[float], float], profiles: Sequence[Profile], start: float) -> float:
        far, end = start + _FAR * self._step, start + _REACH * self._step
        found = crossing(rising, profiles, start, self._step, far)
        if found < far:
            return found
        try:
            found = crossing(rising, profiles, far, far, end)
        except FitError:  # nuisance parameters have cancelled the signal thus far, and now rounding defeats the fit
            return np.inf
        return np.inf if found == end else found

    def limit_observed(self) -> float:
        """Where CLs falls to ALPHA. Up to the best fit, CLs is at least 1/2."""
        best = float(self.best.values[self._poi])
        return self._limit(lambda mu: np.log(ALPHA) - self.log_cls(mu), [self.observed, self.asimov], best)

    def limit_expected(self) -> tuple[float, ...]:
        """Where each of `cls_expected` falls to ALPHA."""

        def limit(sensitivity: float) -> float:
            return self._limit(lambda mu: self._sensitivity(mu) - sensitivity, [self.asimov], 0.0)

        return tuple(map(limit, BANDS - ndtri(ALPHA * ndtr(BANDS))))

    def significance(self) -> float:
        """sqrt(q_0), which is 0 for a deficit."""
        return root_of_q(self.observed(0.0), self.best)
