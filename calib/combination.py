"""Linear combinations of measurements, and the best linear unbiased estimate (BLUE) among them.

For results x with covariance C that measure U s, BLUE is s = (U^T C^-1 U)^-1 U^T C^-1 x (Valassi, NIM A 500 (2003)
391). Sources of the same name are fully correlated, between methods and between bins. A noisy one counts as
uncorrelated while the weights are chosen, which would else extrapolate along its noise.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.linalg import block_diag

from tagbed.calib.axes import Axis
from tagbed.calib.judge import Closure
from tagbed.calib.measurement import Measurement, Setup
from tagbed.core.errors import InputError, unknown
from tagbed.core.tables import Array, offsets_of

# The statistical correlation of two methods, by their names. A pair that is not listed shares no events.
Correlations = Mapping[tuple[str, str], float]


def event_overlap(first: Setup, second: Setup) -> float:
    """The statistical correlation as CMS 8.4 estimates it: the shared events over the geometric mean of both's."""
    a, b = (setup.simulation.collision[setup.mc.events] for setup in (first, second))
    return len(np.intersect1d(a, b)) / float(np.sqrt(max(len(a) * len(b), 1)))


def _overlap(first: Axis, second: Axis) -> Array:
    """The length that each bin of one axis shares with each of the other; for pT, in its logarithm."""
    a, b = (np.log(axis.edges) if axis.variable == "pt" else np.array(axis.edges) for axis in (first, second))
    return np.asarray(np.maximum(np.minimum.outer(a[1:], b[1:]) - np.maximum.outer(a[:-1], b[:-1]), 0.0))


def _root(covariance: Array) -> Array:
    """R with R R^T = covariance, each column belonging to one result."""
    errors = np.sqrt(covariance.diagonal())
    scale = np.where(errors > 0, errors, 1.0)
    variances, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
    return np.asarray(errors[:, None] * (axes * np.sqrt(np.maximum(variances, 0.0)) @ axes.T))


def _joint(parts: Sequence[Measurement], covariances: Sequence[Array], correlations: Correlations) -> Array:
    """The covariance of all results. Two methods are correlated at the same working point, where their bins overlap."""
    known = [np.nan_to_num(covariance) for covariance in covariances]
    joint, starts = block_diag(*known), offsets_of(np.array([part.ok.size for part in parts]))
    for (i, a), (k, b) in combinations(enumerate(parts), 2):
        if rho := correlations.get((a.method, b.method), correlations.get((b.method, a.method), 0.0)):
            widths = np.outer(_overlap(a.axis, a.axis).diagonal(), _overlap(b.axis, b.axis).diagonal())
            shared = np.kron(np.eye(len(a.ok)), block_diag(_overlap(a.axis, b.axis) / np.sqrt(widths), 1.0))
            rows, columns = slice(*starts[i : i + 2]), slice(*starts[k : k + 2])
            joint[rows, columns] = rho * _root(known[i]) @ shared @ _root(known[k]).T
            joint[columns, rows] = joint[rows, columns].T
    return np.asarray(joint)


def _stacked(arrays: Sequence[Array]) -> Array:
    return np.asarray(np.nan_to_num(np.concatenate([array.ravel() for array in arrays])))


def _shifts(parts: Sequence[Measurement]) -> dict[str, Array]:
    names = dict.fromkeys(name for part in parts for name in part.shifts)
    return {name: _stacked([part.shifts.get(name, np.zeros(part.ok.shape)) for part in parts]) for name in names}


def _blanked(weights: Array) -> Array:
    """With NaN in the rows of the results that nothing contributes to."""
    return np.where(weights.any(axis=1, keepdims=True), weights, np.nan)


def weighted_sum(
    parts: Sequence[Measurement], weights: Array, name: str, axis: Axis, correlations: Correlations | None = None
) -> Measurement:
    """The measurement `weights` @ results, where both are flattened and the parts are joined. Errors follow."""
    first, shape, matrix = parts[0], (len(parts[0].ok), len(axis) + 1), _blanked(weights)
    shifts = _shifts(parts)

    def summed(arrays: Sequence[Array]) -> Array:
        return np.asarray(matrix @ _stacked(arrays)).reshape(shape)

    def covariance(covariances: Sequence[Array]) -> Array:
        return np.asarray(matrix @ _joint(parts, covariances, correlations or {}) @ matrix.T)

    efficiency_mc = summed([part.efficiency_mc for part in parts])
    return Measurement(
        name,
        first.tagger,
        first.flavour,
        first.working_points,
        axis,
        np.where(weights.any(axis=1), "ok", "too_few_events").reshape(shape),
        summed([part.value for part in parts]) * efficiency_mc,
        efficiency_mc,
        covariance([part.stat_covariance for part in parts]),
        covariance([part.simulation_covariance for part in parts]),
        {source: summed([shift]) for source, shift in shifts.items()},
        tuple(dict.fromkeys(source for part in parts for source in part.absent if source not in shifts)),
        tuple(dict.fromkeys(source for part in parts for source in part.noisy)),
    )


def _check(parts: Sequence[Measurement], correlations: Correlations) -> Axis:
    """The bins of the combination: between all the methods' edges."""
    if len({(p.tagger, p.flavour, tuple(p.working_points.items()), p.axis.variable) for p in parts}) != 1:
        raise InputError("a combination needs measurements of one tagger, flavour, set of working points and variable")
    methods = [part.method for part in parts]
    if len(set(methods)) < len(methods):
        raise InputError("a combination needs each method once")
    for pair, rho in correlations.items():
        if strangers := [method for method in pair if method not in methods]:
            raise unknown("method", strangers[0], methods)
        if not -1 < rho < 1:
            raise InputError(f"the correlation of {' and '.join(pair)} must be between -1 and 1, not {rho}")
    edges = sorted({edge for part in parts for edge in part.axis.edges})
    return Axis(parts[0].axis.variable, tuple(edges), parts[0].axis.pt_range)


def _blue_weights(parts: Sequence[Measurement], axis: Axis, correlations: Correlations) -> Array:
    """Each working point is combined on its own, and its inclusive results apart from its bins.

    A wide bin measures the mean of the narrow ones in it. A narrow bin that the results do not determine is left out.
    """
    statistical = [part.stat_covariance + part.simulation_covariance for part in parts]
    noisy = {name for part in parts for name in part.noisy}
    covariance = sum(
        (np.diag(s**2) if name in noisy else np.outer(s, s) for name, s in _shifts(parts).items()),
        _joint(parts, statistical, correlations),
    )
    overlaps, points = [_overlap(part.axis, axis) for part in parts], np.eye(len(parts[0].ok))
    design = np.vstack([np.kron(points, block_diag(o / o.sum(axis=1, keepdims=True), 1.0)) for o in overlaps])
    ok, weights = np.concatenate([part.ok.ravel() for part in parts]), np.zeros(design.shape[::-1])
    for places in np.arange(len(weights)).reshape(len(points), -1):
        for targets in (places[:-1], places[-1:]):
            if len(used := np.flatnonzero(ok & design[:, targets].any(axis=1))):
                measures = design[np.ix_(used, targets)]
                projected = measures.T @ np.linalg.pinv(covariance[np.ix_(used, used)], hermitian=True)
                solution = np.linalg.pinv(projected @ measures, rcond=1e-10, hermitian=True) @ projected
                determined = np.isclose((solution @ measures).diagonal(), 1.0)
                weights[np.ix_(targets, used)] = solution * determined[:, None]
    return weights


def blue(parts: Sequence[Measurement], name: str, correlations: Correlations | None = None) -> Measurement:
    """The combination of several methods' measurements."""
    axis = _check(parts, correlations or {})
    combined = weighted_sum(parts, _blue_weights(parts, axis, correlations or {}), name, axis, correlations)
    return replace(combined, combines=tuple(method for part in parts for method in (*part.combines, part.method)))


def combine(closures: Sequence[Closure], name: str, correlations: Correlations | None = None) -> Closure:
    """BLUE of judged measurements. Its truth is the same combination of their truths."""
    parts = [closure.measurement for closure in closures]
    measurement = blue(parts, name, correlations)
    matrix = _blanked(_blue_weights(parts, measurement.axis, correlations or {}))
    difference = _joint(parts, [closure.difference_covariance for closure in closures], correlations or {})
    return Closure(
        measurement,
        (matrix @ _stacked([closure.truth for closure in closures])).reshape(measurement.ok.shape),
        (matrix @ _stacked([closure.truth_inclusive for closure in closures])).reshape(measurement.ok.shape),
        matrix @ difference @ matrix.T,
        tuple(dict.fromkeys(flavour for closure in closures for flavour in closure.true_inputs)),
    )
