"""Hypothesis strategies and the four closure checks, for any method. A check that fails raises AssertionError.

The checks that simulate take the options of `tagbed.closure`: `tagger`, `detector`, `size`, `luminosity`, `seed`,
`settings` and `workers`. They share their samples through the cache.
This module needs hypothesis, of the extra `test`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from tagbed.calib.histograms import Counts, without_labels
from tagbed.calib.judge import MAX_PULL
from tagbed.calib.judge.ensembles import bootstrap_stat, pseudo_experiments
from tagbed.calib.labels import class_of, quantity
from tagbed.calib.measurement import measure, scale_factors
from tagbed.calib.method import Method, Scorer, Size
from tagbed.calib.registry import find_method
from tagbed.calib.samples import FLAVOURS, Data, Simulation
from tagbed.commands.closure import closure
from tagbed.core.settings import flatten
from tagbed.core.tables import Array
from tagbed.formats.output import FilePath
from tagbed.production.settings import resolve
from tagbed.result import Result
from tagbed.study import DEFAULT_DISTORTION, Study
from tagbed.taggers.registry import AnyTagger

# Pseudo-experiments that may have no result. Even if all of them were one tail, the mean pull would move by under 0.03.
_MOST_LOST = 0.01

# Efficiencies at the loosest working point, in the order of FLAVOURS.
_LOOSE_EFFICIENCIES = ((0.01, 0.3), (0.1, 0.6), (0.4, 0.95))


@st.composite
def efficiencies(draw: st.DrawFn, working_points: int = 3) -> Array:
    """Arrays [light, c, b][working point], falling from the loosest point."""
    drops = st.lists(st.floats(0.2, 0.9), min_size=working_points - 1, max_size=working_points - 1)
    return np.cumprod([[draw(st.floats(*limits)), *draw(drops)] for limits in _LOOSE_EFFICIENCIES], axis=1)


def flavour_fractions() -> st.SearchStrategy[Array]:
    """Arrays [light, c, b] that sum to 1."""
    return st.tuples(*[st.floats(0.05, 1.0)] * len(FLAVOURS)).map(lambda shares: np.array(shares) / sum(shares))


def yields() -> st.SearchStrategy[float]:
    """Numbers of jets, from a thousand to a hundred million."""
    return st.floats(3.0, 8.0).map(lambda power: 10.0**power)


def distortions(limit: str = "severe") -> st.SearchStrategy[dict[str, float]]:
    """Distortions as dicts of settings, each anywhere between its nominal value and that in `limit`."""
    nominal, moved = (flatten(resolve(role="data", distortion=name).model_dump()) for name in ("none", limit))
    ends = {key: sorted((nominal[key], value)) for key, value in moved.items() if value != nominal[key]}
    return st.fixed_dictionaries({key: st.floats(low, high) for key, (low, high) in ends.items()})


def expected_counts(method: str | Method, efficiency: Array, fractions: Array, jets: float) -> Counts:
    """A method's labelled histograms, free of fluctuations, in a world that obeys its assumptions."""
    return find_method(method).expect(efficiency, fractions, jets)


def _require(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def assert_closure(result: Result, *, syst: bool = False) -> None:
    """That the methods of a result close or, with `syst`, are covered."""
    p_values = [judged.p_values(syst).round(5).tolist() for judged in result.closures]
    _require(result.covered if syst else result.closes, f"{result.summary()}\np-values of the bins: {p_values}")


def check_exact(method: str | Method, examples: int = 100) -> None:
    """Check 1. On expected counts the method returns the drawn scale factors to one part in a thousand."""
    found = find_method(method)

    @hypothesis_settings(max_examples=examples, derandomize=True, deadline=None, database=None)
    @given(efficiencies(), efficiencies(), flavour_fractions(), yields())
    def check(in_data: Array, in_mc: Array, fractions: Array, jets: float) -> None:
        drawn = (in_data / in_mc)[:, :, np.newaxis]
        inputs = {name: drawn[class_of(name)] * np.ones(len(found.axis)) for name in found.inputs}
        data, mc = (found.expect(efficiency, fractions, jets) for efficiency in (in_data, in_mc))
        ratio = scale_factors(found, without_labels(data), mc, inputs)
        ratio /= quantity(drawn[class_of(found.flavour)], found.flavour)
        _require(np.all(np.abs(ratio - 1) < 1e-3), f"{found.name} is not exact: result over drawn value is\n{ratio}")

    check()


def assert_honest_errors(method: Method, data: Data, simulation: Simulation, tagger: Scorer, seed: int = 1) -> None:
    """Check 2 on given samples."""
    measurement = measure(method, data, simulation, tagger)
    measured = measurement.ok[:, -1]
    _require(measured.any(), f"{method.name} has too few events")
    pulls = pseudo_experiments(method, simulation, tagger, data.luminosity, seed=seed).pulls[:, measured, -1]
    lost = np.mean(~np.isfinite(pulls), axis=0)
    _require(
        np.all(lost <= _MOST_LOST), f"{method.name}: the pulls lack a result in these shares of experiments: {lost}"
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        mean, width = pulls.mean(axis=0, where=np.isfinite(pulls)), pulls.std(axis=0, ddof=1, where=np.isfinite(pulls))
        ratio = (measurement.stat / bootstrap_stat(method, data, simulation, tagger, seed=seed))[measured, -1]
    points = np.array(list(tagger.working_points))[measured]
    for what, values, centre, limit in (
        ("the pulls have mean", mean, 0, 0.2),
        ("the pulls have width", width, 1, 0.15),
        ("stat over the bootstrap's error is", ratio, 1, 0.2),
    ):
        found = ", ".join(f"{value:.2f} at {point}" for value, point in zip(values, points, strict=True))
        _require(np.all(np.abs(values - centre) < limit), f"{method.name}: {what} {found}, not {centre} +- {limit}")


def check_honest_errors(
    method: str | Method,
    *,
    tagger: str | AnyTagger | None = None,
    detector: FilePath | None = None,
    size: Size = "quick",
    luminosity: float | None = None,
    seed: int = 1,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
) -> None:
    """Check 2. Over 500 pseudo-experiments the inclusive pulls are standard, and `stat` agrees with a bootstrap."""
    found = find_method(method)
    tagger, detector = tagger or found.recipe.tagger, detector or found.recipe.detector
    study = Study(size, seed, tagger, DEFAULT_DISTORTION, settings or {}, workers, detector)
    samples = study.samples(found.recipe, luminosity)
    assert_honest_errors(found, samples.pseudo_data.data, samples.simulation, samples.tagger, seed)


def _errors_from_one(result: Result) -> Array:
    """For each measured working point, how many statistical errors of both samples the inclusive result is from 1."""
    measurement = result.closures[0].measurement
    _require(measurement.ok[:, -1].any(), result.summary())
    error = measurement.errors(measurement.stat_covariance + measurement.simulation_covariance)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.nan_to_num(np.abs(measurement.value - 1) / error)[measurement.ok[:, -1], -1])


def check_full_chain(method: str | Method, distortion: str | None = None, **options: Any) -> None:
    """Check 3, under one of the named distortions or all four.

    Under "none" the method is within 3.5 statistical errors of 1, under "detector" it closes, under "realistic" it is
    covered, and under its `severe` one of its working points is more than 3.5 statistical errors from 1.
    """
    for name in ("none", "detector", "realistic", "severe") if distortion is None else (distortion,):
        result = closure(method, distortion=find_method(method).severe if name.lower() == "severe" else name, **options)
        if name.lower() == "none":
            _require(np.all(_errors_from_one(result) < MAX_PULL), f"not 1 without a distortion: {result.summary()}")
        elif name.lower() == "severe":
            farthest = _errors_from_one(result).max()
            _require(
                farthest > MAX_PULL,
                f"a severe distortion moves it by {farthest:.1f} statistical errors, not {MAX_PULL}: "
                "it is blind to that distortion, or needs more luminosity",
            )
        else:
            assert_closure(result, syst=name.lower() != "detector")


def check_can_fail(method: str | Method, **options: Any) -> None:
    """Check 4. Under its `breaking` distortion the method has a result, which the judge rejects."""
    found = find_method(method)
    _require(found.breaking, f"{found.name} names no distortion that breaks its assumption")
    result = closure(found, distortion=found.breaking, **options)
    _require(result.closures[0].measurement.ok[:, -1].any(), result.summary())
    _require(not result.closes, f"the breaking distortion does not break it: {result.summary()}")
