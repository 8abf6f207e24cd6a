"""What a fit tells: errors, profile intervals, pulls, impacts and limits. Each is computed when first asked for."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np

from tagbed.calib.fit.likelihood import FREE, POISSON
from tagbed.calib.fit.limits import Asymptotics
from tagbed.calib.fit.minimise import Minimum, migrad
from tagbed.calib.fit.model import Model, read_workspace
from tagbed.calib.fit.profile import FitError, Profile, crossing, root_of_q
from tagbed.calib.fit.schema import Source
from tagbed.calib.fit.search import NO_EVENTS, at_bound, is_lower, lowest_minimum, released
from tagbed.core.errors import InputError, unknown
from tagbed.core.tables import Array

_PRESSED = 1e-3  # the slope of -ln L, per standard deviation, beyond which a bound holds a parameter back
_FLAT = 1e-10  # the curvature, relative to the diagonal's, below which the Hessian says nothing about a direction


def _inverse(hessian: Array) -> tuple[Array, Array]:
    """The inverse over the directions that curve upward, and whether each parameter lies wholly in those."""
    diagonal = np.abs(hessian.diagonal())
    scale = np.sqrt(np.where(diagonal > _FLAT**3, diagonal, 1.0))
    curvatures, axes = np.linalg.eigh(hessian / np.outer(scale, scale))
    curved = curvatures > _FLAT
    inverse = axes[:, curved] / curvatures[curved] @ axes[:, curved].T / np.outer(scale, scale)
    return inverse, np.sum(axes[:, ~curved] ** 2, axis=1) < _FLAT


def _check_not_negative(name: str, value: float) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise InputError(f"{name} must be one finite number, 0 or more, and is {' '.join(repr(value).split())}")


@dataclass(frozen=True)
class Fit:
    """The maximum of a model's likelihood inside its bounds. `mu` is the parameter of interest, whatever its name."""

    model: Model
    best: Minimum

    @cached_property
    def _at_bound(self) -> Array:
        return at_bound(self.model.likelihood, self.best.values)

    @property
    def notes(self) -> tuple[str, ...]:
        """The negative template bins, the bins where the fit expects nothing, and the parameters at a bound."""
        model, notes = self.model, list(self.model.notes)
        expected = model.likelihood.expected(self.best.values)
        for b in np.flatnonzero(expected < NO_EVENTS):
            if expected[b] < -NO_EVENTS:
                notes.append(f"{model.bins[b]} expects {expected[b]:.3g} events, and counts as empty")
            else:
                notes.append(f"{model.bins[b]} is empty")
        notes += [f"{model.names[p]} is at a bound" for p in np.flatnonzero(self._at_bound)]
        if self._at_bound[model.poi] and self.mu > 0:
            unbounded = self.asymptotics.best.values[model.poi]
            notes.append(f"without its bounds {model.names[model.poi]} is {unbounded:.4g}, as the limits take it")
        return tuple(notes)

    @property
    def twice_nll(self) -> float:
        """-2 ln L with all constant terms, as pyhf gives it."""
        return self.model.likelihood.twice_nll(self.best.values)

    @cached_property
    def _derivatives(self) -> tuple[float, Array, Array]:
        return self.model.likelihood.derivatives(self.best.values)

    @cached_property
    def covariance(self) -> Array:
        """The inverse Hessian, in the order of `values`. The variance is infinite where -ln L does not curve upward.

        A parameter that a bound holds back does not follow the others, so it is left out of their Hessian. Its own
        variance is that from the Hessian of itself and the free parameters.
        """
        _, gradient, hessian = self._derivatives
        pressed = self._at_bound & (gradient**2 > _PRESSED**2 * np.maximum(hessian.diagonal(), _FLAT))
        free = np.flatnonzero(~self.model.likelihood.parameters["fixed"] & ~pressed)
        covariance = np.zeros_like(hessian)
        inverse, known = _inverse(hessian[np.ix_(free, free)])
        covariance[np.ix_(free, free)] = inverse
        covariance[free[~known], free[~known]] = np.inf
        for p in np.flatnonzero(pressed):
            curvature = hessian[p, p] - hessian[p, free] @ inverse @ hessian[p, free]
            covariance[p, p] = 1 / curvature if curvature > max(_FLAT * abs(hessian[p, p]), _FLAT**3) else np.inf
        return covariance

    def _error(self, parameter: int) -> float:
        """From the Hessian. Without a curvature it is the longer side of the interval, and infinite without that."""
        if np.isfinite(self.covariance[parameter, parameter]):
            return float(np.sqrt(self.covariance[parameter, parameter]))
        row, ends = self.model.likelihood.parameters[parameter], self.interval(self.model.names[parameter])
        if ends == (row["lower"], row["upper"]):
            return np.inf
        return float(np.abs(np.subtract(ends, self.best.values[parameter])).max())

    @property
    def values(self) -> dict[str, float]:
        return dict(zip(self.model.names, self.best.values.tolist(), strict=True))

    @cached_property
    def errors(self) -> dict[str, float]:
        return {name: self._error(p) for p, name in enumerate(self.model.names)}

    @property
    def mu(self) -> float:
        return float(self.best.values[self.model.poi])

    @cached_property
    def mu_error(self) -> float:
        return self._error(self.model.poi)

    def _step(self, parameter: int) -> float:
        """A first step for a scan, over which -ln L changes by about 1 or less."""
        row, slope = self.model.likelihood.parameters[parameter], abs(self._derivatives[1][parameter])
        step = min(np.sqrt(self.covariance[parameter, parameter]), row["upper"] - row["lower"])
        return float(step / max(step * slope, 1.0))

    @cached_property
    def profiles(self) -> dict[str, Profile]:
        """For each parameter, the function from its value to the minimum over all others."""
        return {name: Profile(self.model.likelihood, p, self.best) for p, name in enumerate(self.model.names)}

    def interval(self, name: str | None = None, sigmas: float = 1.0) -> tuple[float, float]:
        """The range in which a parameter's profiled -2 ln L lies within sigmas^2 of the best fit's.

        Parameters
        ----------
        name
            The parameter, by default the one of interest. The range ends at its bounds at the latest.
        sigmas
            The range's half width in standard deviations, for a Gaussian likelihood.
        """
        if name is not None and name not in self.model.names:
            raise unknown("parameter", str(name), self.model.names)
        _check_not_negative("sigmas", sigmas)
        p = self.model.poi if name is None else self.model.names.index(name)
        profile, row = self.profiles[self.model.names[p]], self.model.likelihood.parameters[p]
        centre = float(self.best.values[p])
        if row["fixed"] or sigmas == 0:
            return centre, centre

        def excess(value: float) -> float:
            return root_of_q(profile(value), self.best) - sigmas

        step = sigmas * self._step(p)
        low = crossing(excess, [profile], centre, -step, float(row["lower"]))
        return low, crossing(excess, [profile], centre, step, float(row["upper"]))

    @cached_property
    def pulls(self) -> dict[str, tuple[float, float]]:
        """For each constrained parameter, its shift and its error, in units of its width before the fit."""
        rows, pulls = self.model.likelihood.parameters, {}
        for p in np.flatnonzero((rows["constraint"] != FREE) & ~rows["fixed"]):
            centre, width = rows["auxiliary"][p], rows["scale"][p]
            if rows["constraint"][p] == POISSON:
                centre, width = centre / width, width**-0.5
            name = self.model.names[p]
            pulls[name] = float((self.best.values[p] - centre) / width), float(self.errors[name] / width)
        return pulls

    @cached_property
    def impacts(self) -> dict[str, tuple[float, float]]:
        """The shifts of mu when a constrained parameter is held one fitted error down and up; the largest first."""
        impacts = {}
        for name in self.pulls:
            p = self.model.names.index(name)
            profile, row = self.profiles[name], self.model.likelihood.parameters[p]
            ends = np.clip(self.best.values[p] + self.errors[name] * np.array([-1, 1]), row["lower"], row["upper"])
            down, up = (float(profile(end).values[self.model.poi]) - self.mu for end in ends.tolist())
            impacts[name] = down, up
        return dict(sorted(impacts.items(), key=lambda item: -max(map(abs, item[1]))))

    @cached_property
    def asymptotics(self) -> Asymptotics:
        poi = self.model.poi
        if self.model.likelihood.parameters["fixed"][poi]:
            raise InputError(f"the measurement fixes {self.model.names[poi]!r}: free it for a limit or a significance")
        return Asymptotics(self.model.likelihood, poi, self.best, self._step(poi))

    def cls(self, mu: float) -> float:
        """The observed CLs of the signal strength `mu`."""
        _check_not_negative("mu", mu)
        return float(np.exp(self.asymptotics.log_cls(float(mu))))

    def cls_expected(self, mu: float) -> Array:
        """The CLs of `mu` that is expected without signal, at -2, -1, 0, +1 and +2 standard deviations."""
        _check_not_negative("mu", mu)
        return self.asymptotics.cls_expected(float(mu))

    @cached_property
    def limit_observed(self) -> float:
        """The 95% CLs upper limit on mu; infinite if there is no signal to limit."""
        return self.asymptotics.limit_observed()

    @cached_property
    def limit_expected(self) -> tuple[float, ...]:
        """The limits expected without signal, at -2, -1, 0 (the median), +1 and +2 standard deviations."""
        return self.asymptotics.limit_expected()

    @cached_property
    def significance(self) -> float:
        """The excess over mu = 0 in standard deviations; infinite if the data are impossible without signal."""
        return self.asymptotics.significance()


def _starts_at_the_bounds(model: Model) -> Iterator[Array]:
    """The fits with mu at each end of its range."""
    rows = model.likelihood.parameters
    if not rows["fixed"][model.poi]:
        for end in ("lower", "upper"):
            yield released(model.likelihood, model.poi, rows[end][model.poi], rows["start"])


def fit(model: Model) -> Fit:
    """Newton's method finds the minimum, and MIGRAD, started there, confirms or improves it."""
    found = lowest_minimum(model.likelihood, _starts_at_the_bounds(model))
    checked = migrad(model.likelihood, found.values)
    if is_lower(checked, found) and not model.likelihood.impossible(checked.values).any():
        polished = lowest_minimum(model.likelihood.starting(checked.values))
        found = polished if polished.converged else checked
    if np.isinf(found.nll):
        where = model.bins[model.likelihood.impossible(found.values).argmax()]
        raise InputError(f"{where} has data, but the fit can expect no events there: merge it with another")
    if not found.converged:
        raise FitError("the likelihood has no minimum that MIGRAD can find")
    return Fit(model, found)


def fit_workspace(workspace: Source, measurement: str | None = None) -> Fit:
    """Fit a pyhf workspace by maximum likelihood.

    Parameters
    ----------
    workspace
        A dict or a `pyhf.Workspace`, its JSON text, or the path of its JSON file.
    measurement
        The name of the measurement whose parameter of interest and settings to use; by default the first.
    """
    return fit(read_workspace(workspace, measurement))
