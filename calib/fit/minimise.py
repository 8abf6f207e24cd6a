"""Minimising a likelihood: Newton's method on the analytic Hessian, and MIGRAD where that is not enough."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from iminuit import Minuit
from scipy.linalg.lapack import dposv

from tagbed.calib.fit.likelihood import Likelihood
from tagbed.core.tables import Array

_CLOSE = 1e-7  # the estimated distance to the minimum of -ln L from which one more step is the last
_STEPS, _HALVINGS = 100, 30
_FLAT = 1e-9  # the least curvature, relative to the diagonal's, that a step divides by
_SMALL_STEP = 1e-2  # a last step that is longer than this runs along a flat direction, where the parabola may not hold
_ROUNDINGS = 10.0 ** -np.arange(1, 9)  # events; the widths to which a clipped expectation's kink is narrowed in turn


class Minimum(NamedTuple):
    values: Array
    nll: float
    converged: bool


def _step(gradient: Array, hessian: Array) -> Array:
    """Newton's step. Directions that curve downward count as curving upward, so that it always descends."""
    _, step, failed = dposv(hessian, -gradient)
    if not failed:
        return np.asarray(step)
    scale = np.sqrt(np.abs(hessian.diagonal()) + _FLAT)
    curvatures, axes = np.linalg.eigh(hessian / np.outer(scale, scale))
    return np.asarray(-axes @ (gradient / scale @ axes / np.maximum(np.abs(curvatures), _FLAT)) / scale)


def _trials(x: Array, step: Array, lower: Array, upper: Array) -> Iterator[Array]:
    """Ever shorter steps, cut off at the bounds. One of them ends on the first bound in the way."""
    yield np.clip(x + step, lower, upper)
    room = np.where(step > 0, upper, lower) - x
    blocked = (room != 0) & (np.abs(room) < np.abs(step))
    # Slightly more, so that rounding cannot leave the parameter short of its bound.
    to_bound = np.min(room[blocked] / step[blocked], initial=1.0) * (1 + 1e-9)
    halves = 0.5 ** np.arange(_HALVINGS)
    for fraction in (*halves[1:][halves[1:] > to_bound], *(to_bound * halves[0 if blocked.any() else 1 :])):
        yield np.clip(x + fraction * step, lower, upper)


def newton(likelihood: Likelihood) -> Minimum:
    """Descend from the parameters' start, holding those that the gradient presses against a bound."""
    rows = likelihood.parameters
    x, movable = rows["start"].copy(), ~rows["fixed"]
    lower, upper = np.where(movable, rows["lower"], x), np.where(movable, rows["upper"], x)
    nll, gradient, hessian = likelihood.derivatives(x)
    for _ in range(_STEPS):
        free = np.flatnonzero(np.where(gradient > 0, x > lower, x < upper) & movable & hessian.any(axis=0))
        step = np.zeros(len(x))
        if len(free):
            step[free] = _step(gradient[free], hessian[free][:, free])
        # A parameter on which -ln L depends linearly belongs at a bound.
        straight = movable & ~hessian.any(axis=0) & (np.abs(gradient) > _CLOSE)
        step = np.where(straight, np.where(gradient > 0, lower, upper) - x, step)
        distance = -gradient @ step / 2
        if distance < _CLOSE:
            last = np.clip(x + step, lower, upper)
            if np.abs(step).max() < _SMALL_STEP and not likelihood.clipped:
                return Minimum(last, float(nll - distance), True)
            there = likelihood.nll(last)
            return Minimum(last, there, True) if there < nll + _CLOSE else Minimum(x, nll, True)
        for trial in _trials(x, step, lower, upper):
            found = likelihood.derivatives(trial)
            if found[0] < nll:
                break
        else:
            break
        x, (nll, gradient, hessian) = trial, found
    return Minimum(x, nll, False)


def migrad(likelihood: Likelihood, start: Array) -> Minimum:
    """MIGRAD, given the analytic derivatives."""
    rows = likelihood.parameters

    def curvatures(x: Array) -> Array:
        return likelihood.derivatives(x)[2].diagonal()

    curvature = np.abs(curvatures(start))
    minuit = Minuit(likelihood.nll, start, grad=likelihood.gradient, g2=curvatures)
    minuit.errordef, minuit.strategy, minuit.tol = Minuit.LIKELIHOOD, 0, 1e-3
    minuit.errors = 1 / np.sqrt(np.maximum(curvature, 1.0))
    for p, row in enumerate(rows):
        minuit.fixed[p] = row["fixed"] or curvature[p] == 0
        if not row["fixed"]:
            minuit.limits[p] = row["lower"], row["upper"]
    if minuit.nfit == 0:
        return Minimum(start, likelihood.nll(start), True)
    minuit.migrad()
    values = np.array(minuit.values)
    return Minimum(values, likelihood.nll(values), minuit.valid)


def _through_roundings(likelihood: Likelihood, stalled: Minimum) -> Minimum:
    """A minimum on a kink, as the limit of those of smooth likelihoods.

    A wide rounding can lead into a higher valley than that in which Newton's method stalled. A narrower one follows.
    """
    found = stalled
    for roundings in (_ROUNDINGS, _ROUNDINGS[2:], _ROUNDINGS[4:]):
        x, converged = stalled.values, False
        for rounding in roundings:
            x, _, converged = newton(replace(likelihood.starting(x), rounding=rounding))
        if converged or not found.converged:
            found = Minimum(x, likelihood.nll(x), converged)
        if found.converged and found.nll < stalled.nll + _CLOSE:
            break
    return found


def minimise(likelihood: Likelihood) -> Minimum:
    """The minimum next to the start, quickly enough for pseudo-experiments and scans."""
    found = newton(likelihood)
    if not found.converged and likelihood.clipped:
        found = _through_roundings(likelihood, found)
    return found if found.converged else migrad(likelihood, found.values)


def fitted_values(likelihood: Likelihood) -> Array:
    """The parameters at the minimum, or NaN if none was found."""
    found = minimise(likelihood)
    return found.values if found.converged else np.full(len(found.values), np.nan)
