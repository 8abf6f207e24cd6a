"""What is done to a measurement against pT before analyses get it: smoothing, extrapolation, fewer sources.

Each step returns a `Measurement`, so steps can follow each other and the result is exported like any other.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import minimize_scalar

from tagbed.calib.axes import Axis
from tagbed.calib.by_label import labelled_efficiency
from tagbed.calib.combination import weighted_sum
from tagbed.calib.measurement import Measurement
from tagbed.calib.method import Scorer
from tagbed.calib.samples import Simulation
from tagbed.core.errors import InputError, choose
from tagbed.core.tables import Array

FINE_BINS = 40

# The share of any bin's total error, and the change of any correlation, that a scheme may lose (ATLAS 8.3).
SCHEMES = {"loose": 1e-6, "medium": 0.03, "tight": 0.3}

_TURNING_PT = (10.0, 1000.0)  # GeV, the range of 1 / gamma, which keeps the fitted function free of poles


def _fine_axis(measurement: Measurement) -> Axis:
    if measurement.axis.variable != "pt":
        raise InputError(f"{measurement.method} is measured against {measurement.axis.variable}, not pT")
    return Axis(
        "pt", tuple(np.geomspace(measurement.axis.edges[0], measurement.axis.edges[-1], FINE_BINS + 1).tolist())
    )


def _rebinned(measurement: Measurement, step: str, axis: Axis, rows: Callable[[int, Array], Array]) -> Measurement:
    """`rows(point, measured bins)` gives the weights [new bin, measured bin]. The inclusive result stays."""
    blocks = []
    for point, ok in enumerate(measurement.ok):
        weights = np.zeros((len(axis), len(measurement.axis)))
        if len(measured := np.flatnonzero(ok[:-1])):
            weights[:, measured] = rows(point, measured)
        blocks += [weights, float(ok[-1])]
    return weighted_sum([measurement], block_diag(*blocks), f"{measurement.method}_{step}", axis)


def _nearest(measurement: Measurement, axis: Axis, measured: Array) -> Array:
    """Weights that take each new bin from the nearest measured one."""
    distance = np.abs(measurement.axis.nearest(axis.centres)[:, None] - measured)
    return np.asarray(np.eye(len(measured))[distance.argmin(axis=1)])


def _within_measured(measurement: Measurement, axis: Axis, measured: Array) -> Array:
    """A column that is 1 for the new bins between the first and the last measured one."""
    bins = measurement.axis.nearest(axis.centres)
    return np.asarray((bins >= measured[0]) & (bins <= measured[-1]))[:, None]


def smoothed(measurement: Measurement, bandwidth: float = 0.4, order: int = 1) -> Measurement:
    """ATLAS 8.2: a local polynomial in ln pT, fitted with a Gaussian kernel and the bins' statistical weights."""
    if not bandwidth > 0 or order < 0:
        raise InputError("smoothing needs a positive bandwidth, and an order of 0 or more")
    axis = _fine_axis(measurement)
    errors = measurement.errors(measurement.stat_covariance + measurement.simulation_covariance)

    def rows(point: int, measured: Array) -> Array:
        distance = np.log(measurement.axis.centres[measured] / axis.centres[:, None]) / bandwidth
        roots = np.exp(-(distance**2 - (distance**2).min(axis=1, keepdims=True)) / 4) / errors[point, measured]
        powers = distance[..., None] ** np.arange(min(order + 1, len(measured)))
        weights = np.linalg.pinv(powers * roots[..., None])[:, 0] * roots
        return np.asarray(weights / weights.sum(axis=1, keepdims=True) * _within_measured(measurement, axis, measured))

    return _rebinned(measurement, "smoothed", axis, rows)


class PtFit(NamedTuple):
    measurement: Measurement
    parameters: Array  # [working point, (alpha, beta, gamma)]; NaN where fewer than three bins were measured
    chi2: Array


def _fit_rational(pt: Array, values: Array, covariance: Array) -> tuple[Array, float]:
    """For a given gamma the function is linear in alpha and alpha beta, so only gamma is searched."""
    whiten = np.linalg.inv(np.linalg.cholesky(covariance))

    def solve(log_gamma: float) -> tuple[Array, float]:
        design = whiten @ (np.c_[np.ones(len(pt)), pt] / (1 + np.exp(log_gamma) * pt[:, None]))
        alpha, slope = solution = np.linalg.lstsq(design, whiten @ values)[0]
        return np.array([alpha, slope / alpha, np.exp(log_gamma)]), float(
            np.sum((design @ solution - whiten @ values) ** 2)
        )

    return solve(minimize_scalar(lambda x: solve(x)[1], bounds=-np.log(_TURNING_PT[::-1]), method="bounded").x)


def fitted(measurement: Measurement) -> PtFit:
    """CMS 8.4: SF = alpha (1 + beta pT) / (1 + gamma pT), with the bins' own errors centred on it."""
    axis, places = _fine_axis(measurement), np.arange(measurement.ok.size).reshape(measurement.ok.shape)
    parameters, chi2 = np.full((len(places), 3), np.nan), np.full(len(places), np.nan)

    def rows(point: int, measured: Array) -> Array:
        if len(measured) >= 3:
            covariance = measurement.covariance[np.ix_(places[point, measured], places[point, measured])]
            values = measurement.value[point, measured]
            parameters[point], chi2[point] = _fit_rational(measurement.axis.centres[measured], values, covariance)
        return np.asarray(_nearest(measurement, axis, measured) * _within_measured(measurement, axis, measured))

    stepped = _rebinned(measurement, "fitted", axis, rows)
    (alpha, beta, gamma), value = parameters.T[..., None], stepped.value
    value[:, :-1] = np.where(
        np.isnan(alpha), value[:, :-1], alpha * (1 + beta * axis.centres) / (1 + gamma * axis.centres)
    )
    return PtFit(replace(stepped, efficiency_data=value * stepped.efficiency_mc), parameters, chi2)


def extrapolated(
    measurement: Measurement,
    edges: Sequence[float],
    tagger: Scorer,
    nominal: Simulation,
    varied: Mapping[str, Simulation],
) -> Measurement:
    """ATLAS 8: more bins, up to these edges, with the last measured factor and one more source for each variation.

    That source is how much more the varied simulation changes the efficiency there than in the last measured bin.
    The samples need jets in all those bins, and should show the same collisions in different detectors.
    """
    _fine_axis(measurement)
    axis, old = Axis("pt", (*measurement.axis.edges, *edges)), len(measurement.axis)
    last = old - 1 - measurement.ok[:, -2::-1].argmax(axis=1)[:, None]
    beyond = np.arange(len(axis)) > last

    def rows(point: int, measured: Array) -> Array:
        return np.asarray(
            _nearest(measurement, axis, measured) * (beyond[point] | np.isin(range(len(axis)), measured))[:, None]
        )

    extended, shifts = _rebinned(measurement, "extrapolated", axis, rows), {}
    efficiency = labelled_efficiency(nominal, tagger, measurement.flavour, axis)[0]
    for name, sample in varied.items():
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = labelled_efficiency(sample, tagger, measurement.flavour, axis)[0] / efficiency
            change = np.where(beyond, ratio / np.take_along_axis(ratio, last, axis=1) - 1, 0.0)
        if not np.isfinite(change[extended.ok[:, :-1]]).all():
            raise InputError(f"the samples have too few tagged jets up to {edges[-1]:g} GeV to extrapolate with {name}")
        shifts[f"extrapolation_{name}"] = np.pad(change, ((0, 0), (0, 1))) * extended.value
    return replace(extended, shifts=extended.shifts | shifts)


def _loss(covariance: Array, variations: Array) -> float:
    """The worst relative loss of a bin's error, or change of a correlation, if only these variations are kept."""
    kept = variations.T @ variations
    errors, kept_errors = np.sqrt(covariance.diagonal()), np.sqrt(kept.diagonal()) + 1e-300
    change = covariance / np.outer(errors, errors) - kept / kept_errors / kept_errors[:, None]
    return float(max(np.max(1 - kept_errors / errors), np.abs(change).max()))


def reduced(measurement: Measurement, scheme: str = "medium") -> Measurement:
    """ATLAS 8.3: all errors, statistical ones too, as the leading eigenvectors of each working point's covariance."""
    scheme, shape = choose("reduction scheme", scheme, SCHEMES), measurement.ok.shape
    blank, shifts = np.where(measurement.ok, 0.0, np.nan), dict[str, Array]()
    for point, places in enumerate(np.arange(measurement.ok.size).reshape(shape)):
        if not len(bins := places[:-1][measurement.ok[point, :-1]]):
            continue
        covariance = measurement.covariance[np.ix_(bins, bins)]
        variances, axes = np.linalg.eigh(covariance)
        real = np.flatnonzero(variances > 1e-12 * variances[-1])[::-1]
        # Each result's covariance with an eigenvector of unit variance, which also gives the inclusive one its shift.
        unit = axes[:, real] * np.where(axes[:, real].sum(axis=0) < 0, -1, 1) / np.sqrt(variances[real])
        variations = (measurement.covariance[np.ix_(places, bins)] @ unit).T
        counts = range(1, len(real))
        count = next(
            (n for n in counts if _loss(covariance, variations[:n, bins - places[0]]) <= SCHEMES[scheme]), None
        )
        for number, variation in enumerate(variations[:count]):
            shifts.setdefault(f"eigen_{number}", blank.copy())[point] = variation
    none = np.outer(blank, blank)
    return replace(
        measurement,
        method=f"{measurement.method}_{scheme}",
        stat_covariance=none,
        simulation_covariance=none,
        shifts=shifts,
    )
