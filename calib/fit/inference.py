"""What a fit tells: errors, profile intervals, pulls, impacts and CLs limits.

The limits use the test statistic q~ and the asymptotic formulas of Cowan, Cranmer, Gross and Vitells,
EPJC 71 (2011) 1554. Each quantity is computed when first asked for.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr, ndtr, ndtri

from tagbed.calib.fit.likelihood import FREE, POISSON, Likelihood
from tagbed.calib.fit.minimise import Minimum, migrad, minimise, newton
from tagbed.calib.fit.workspace import Model, read_workspace
from tagbed.core.errors import unknown
from tagbed.core.tables import Array

ALPHA = 0.05
BANDS = np.arange(-2.0, 3.0)  # the expected results, in standard deviations of the background-only outcome
_DOUBLINGS = 30


class FitError(RuntimeError):
    """No minimum was found."""


class _Profile:
    """The likelihood's minimum as a function of one parameter. Each fit starts from the nearest one before it."""

    def __init__(self, likelihood: Likelihood, parameter: int, best: Minimum) -> None:
        self._likelihood, self._parameter = likelihood, parameter
        self._known = {float(best.values[parameter]): best}

    def __call__(self, value: float) -> Minimum:
        if value not in self._known:
            start = self._known[min(self._known, key=lambda known: abs(known - value))].values
            found = minimise(self._likelihood.fixing(self._parameter, value, start))
            if not found.converged:
                raise FitError(f"the fit fails with the scanned parameter at {value:g}")
            self._known[value] = found
        return self._known[value]


def _crossing(rising: Callable[[float], float], start: float, step: float, end: float) -> float:
    """Where a function that is negative at `start` passes zero, searching in growing steps; `end` if it never does."""
    inner = start
    for doubling in range(_DOUBLINGS):
        outer = start + np.sign(step) * min(abs(step) * 2**doubling, abs(end - start))
        if rising(outer) > 0:
            return float(brentq(rising, inner, outer, xtol=1e-7 * abs(step)))
        inner = outer
    return end


@dataclass(frozen=True)
class Fit:
    """The maximum of a model's likelihood. `mu` is the parameter of interest, whatever its name."""

    model: Model
    best: Minimum

    @property
    def notes(self) -> tuple[str, ...]:
        """The template bins that were empty or negative, and the parameters that ended at a bound."""
        rows, x = self.model.likelihood.parameters, self.best.values
        stuck = np.flatnonzero((np.isclose(x, rows["lower"]) | np.isclose(x, rows["upper"])) & ~rows["fixed"])
        return (*self.model.notes, *(f"{self.model.names[p]} is at a bound" for p in stuck))

    @property
    def twice_nll(self) -> float:
        return self.model.likelihood.twice_nll(self.best.values)

    @cached_property
    def covariance(self) -> Array:
        """The inverse Hessian, in the order of `values`. A parameter without any effect has infinite variance."""
        likelihood = self.model.likelihood
        hessian, movable = likelihood.derivatives(self.best.values)[2], ~likelihood.parameters["fixed"]
        known = movable & (hessian.diagonal() > 0)
        covariance = np.diag(np.where(movable & ~known, np.inf, 0.0))
        scale = np.sqrt(np.outer(hessian.diagonal()[known], hessian.diagonal()[known]))
        curvatures, axes = np.linalg.eigh(hessian[np.ix_(known, known)] / scale)
        # A direction that is flat, or that curves downward at a bound, gets a huge error and not a NaN.
        covariance[np.ix_(known, known)] = axes / np.maximum(curvatures, 1e-14) @ axes.T / scale
        return covariance

    @property
    def values(self) -> dict[str, float]:
        return dict(zip(self.model.names, self.best.values.tolist(), strict=True))

    @property
    def errors(self) -> dict[str, float]:
        return dict(zip(self.model.names, np.sqrt(self.covariance.diagonal()).tolist(), strict=True))

    @property
    def mu(self) -> float:
        return float(self.best.values[self.model.poi])

    @property
    def mu_error(self) -> float:
        return float(np.sqrt(self.covariance[self.model.poi, self.model.poi]))

    def _step(self, parameter: int) -> float:
        """A first step for a scan."""
        row = self.model.likelihood.parameters[parameter]
        return float(min(np.sqrt(self.covariance[parameter, parameter]) or 1.0, row["upper"] - row["lower"]))

    def interval(self, name: str | None = None, sigmas: float = 1.0) -> tuple[float, float]:
        """Where the profiled -2 ln L of a parameter, by default mu, has risen by sigmas^2; or else its bound."""
        if name is not None and name not in self.model.names:
            raise unknown("parameter", name, self.model.names)
        p = self.model.poi if name is None else self.model.names.index(name)
        profile, row = _Profile(self.model.likelihood, p, self.best), self.model.likelihood.parameters[p]

        def excess(value: float) -> float:
            return _root_of_q(profile(value), self.best) - sigmas

        centre, step = float(self.best.values[p]), sigmas * self._step(p)
        return _crossing(excess, centre, -step, float(row["lower"])), _crossing(
            excess, centre, step, float(row["upper"])
        )

    @cached_property
    def pulls(self) -> dict[str, tuple[float, float]]:
        """For each constrained parameter, its shift and its error, in units of its width before the fit."""
        rows, pulls = self.model.likelihood.parameters, {}
        for p in np.flatnonzero((rows["constraint"] != FREE) & ~rows["fixed"]):
            centre, width = rows["auxiliary"][p], rows["scale"][p]
            if rows["constraint"][p] == POISSON:
                centre, width = centre / width, width**-0.5
            pulls[self.model.names[p]] = (
                float((self.best.values[p] - centre) / width),
                float(np.sqrt(self.covariance[p, p]) / width),
            )
        return pulls

    @cached_property
    def impacts(self) -> dict[str, tuple[float, float]]:
        """The shifts of mu when a constrained parameter is held one fitted error down and up; the largest first."""
        impacts = {}
        for name in self.pulls:
            p = self.model.names.index(name)
            profile, row = _Profile(self.model.likelihood, p, self.best), self.model.likelihood.parameters[p]
            ends = np.clip(self.best.values[p] + self._step(p) * np.array([-1, 1]), row["lower"], row["upper"])
            down, up = (float(profile(end).values[self.model.poi]) - self.mu for end in ends.tolist())
            impacts[name] = down, up
        return dict(sorted(impacts.items(), key=lambda item: -max(map(abs, item[1]))))

    @cached_property
    def _observed(self) -> _Profile:
        return _Profile(self.model.likelihood, self.model.poi, self.best)

    @cached_property
    def _asimov(self) -> _Profile:
        """Of the data that the fit without signal expects."""
        background = self._observed(0.0).values
        likelihood = self.model.likelihood.asimov(background)
        return _Profile(likelihood, self.model.poi, Minimum(background, likelihood.nll(background), True))

    def _sensitivity(self, mu: float) -> float:
        """sqrt(q_A), which is mu over its error."""
        return _root_of_q(self._asimov(mu), self._asimov(0.0))

    def _log_cls(self, mu: float) -> float:
        asimov = self._sensitivity(mu)
        if asimov == 0:
            return 0.0
        root = 0.0 if self.mu > mu else _root_of_q(self._observed(mu), self._observed(max(self.mu, 0.0)))
        distance = root - asimov if root <= asimov else (root**2 - asimov**2) / (2 * asimov)
        return float(log_ndtr(-distance - asimov) - log_ndtr(-distance))

    def cls(self, mu: float) -> float:
        """The observed CLs of a signal strength."""
        return float(np.exp(self._log_cls(mu)))

    def cls_expected(self, mu: float) -> Array:
        """The CLs expected without signal, at -2, -1, 0, +1 and +2 standard deviations."""
        return np.asarray(ndtr(BANDS - self._sensitivity(mu)) / ndtr(BANDS))

    @cached_property
    def limit_observed(self) -> float:
        """The 95% CLs upper limit on mu; infinite if there is no signal to limit."""
        return _crossing(lambda mu: np.log(ALPHA) - self._log_cls(mu), 0.0, 2 * self._step(self.model.poi), np.inf)

    @cached_property
    def limit_expected(self) -> tuple[float, ...]:
        """The limits expected without signal, at -2, -1, 0 (the median), +1 and +2 standard deviations."""

        def limit(sensitivity: float) -> float:
            return _crossing(lambda mu: self._sensitivity(mu) - sensitivity, 0.0, self._step(self.model.poi), np.inf)

        return tuple(map(limit, BANDS - ndtri(ALPHA * ndtr(BANDS))))


def _root_of_q(held: Minimum, best: Minimum) -> float:
    return float(np.sqrt(max(2 * (held.nll - best.nll), 0.0)))


def fit(model: Model) -> Fit:
    """Newton's method finds the minimum, and MIGRAD, started there, confirms or improves it."""
    found = newton(model.likelihood)
    checked = migrad(model.likelihood, found.values)
    if not (found.converged or checked.converged):
        raise FitError("the likelihood has no minimum that MIGRAD can find")
    return Fit(model, found if found.converged and found.nll <= checked.nll + 1e-6 else checked)


def fit_workspace(workspace: Mapping[str, Any], measurement: str | None = None) -> Fit:
    """Fit a pyhf workspace, given as a dict."""
    return fit(read_workspace(workspace, measurement))
