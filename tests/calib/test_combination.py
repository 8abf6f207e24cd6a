"""BLUE, and what is done to a measurement before analyses get it."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from iminuit import Minuit

from tagbed.calib import delivery
from tagbed.calib.axes import Axis
from tagbed.calib.combination import blue, combine, event_overlap
from tagbed.calib.judge import Closure
from tagbed.calib.measurement import Measurement, Setup, measure
from tagbed.calib.registry import METHODS
from tagbed.core.errors import InputError

EDGES = (20.0, 30.0, 60.0, 90.0, 140.0, 200.0, 300.0)
SEEDS = st.integers(0, 2**32)


def made(name, values, stat, edges=EDGES, **shifts):
    """One working point. The last value is the inclusive one, and NaN was not measured."""
    values = np.array([values], float)
    blank = 0 * values + 1
    covariance = np.diag((stat * np.ones(values.size)) ** 2) * np.outer(blank, blank)
    status, shifts = np.where(np.isnan(values), "too_few_events", "ok"), {k: v * blank for k, v in shifts.items()}
    identity = (name, "toy", "b", {"M": 0.5}, Axis("pt", edges))
    return Measurement(*identity, status, 0.6 * values, 0.6 * blank, covariance, 0 * covariance, shifts, ("other",))


def drawn(name, rng):
    shifts = {source: rng.normal(0, 0.02, 7) for source in ("jes", "isr", f"only_{name}")}
    return made(name, rng.normal(0.9, 0.03, 7), rng.uniform(0.005, 0.03, 7), **shifts)


@given(st.floats(0.01, 0.1), st.floats(0.01, 0.1), st.floats(-0.9, 0.9))
def test_two_results_combine_by_the_textbook_formula(first, second, rho):
    parts = [made("a", [0.9] * 2, first, (20, 30)), made("b", [1.0] * 2, second, (20, 30))]
    combined = blue(parts, "both", {("b", "a"): rho})
    spread = first**2 + second**2 - 2 * rho * first * second
    assert combined.value == pytest.approx(0.9 + 0.1 * (first**2 - rho * first * second) / spread)
    assert combined.stat == pytest.approx(first * second * np.sqrt((1 - rho**2) / spread))


@given(SEEDS)
def test_blue_is_the_fit_with_one_nuisance_parameter_for_each_source(seed):
    rng = np.random.default_rng(seed)
    parts, names = [drawn("a", rng), drawn("b", rng)], ("jes", "isr", "only_a", "only_b")

    def chi2(x):
        moved = [x[:6] + sum(x[6 + names.index(k)] * s[0, :-1] for k, s in part.shifts.items()) for part in parts]
        return (
            sum(np.sum(((p.value[0, :-1] - m) / p.stat[0, :-1]) ** 2) for p, m in zip(parts, moved, strict=True))
            + x[6:] @ x[6:]
        )

    fit, combined = Minuit(chi2, np.r_[np.ones(6), np.zeros(4)]), blue(parts, "both")
    fit.tol = 1e-4
    fit.migrad().hesse()
    assert combined.value[0, :-1] == pytest.approx(np.array(fit.values)[:6], abs=1e-4)
    assert combined.covariance[:6, :6] == pytest.approx(np.array(fit.covariance)[:6, :6], abs=2e-6)


def test_wide_and_missing_bins():
    fine, wide = made("a", [0.9, np.nan, np.nan, 0.9], 0.01, (20, 40, 80, 160)), made("b", [0.85, 0.85], 0.01, (20, 80))
    combined = blue([fine, wide], "both")
    assert combined.value[0] == pytest.approx([0.9, 0.8, np.nan, 0.875], nan_ok=True)
    assert combined.status[0, 2] == "too_few_events"
    unresolved = blue([made("a", [np.nan, np.nan, 1, 1], 0.01, (20, 40, 80, 160)), wide], "both")
    assert unresolved.ok[0].tolist() == [False, False, True, True]


def test_a_combination_is_judged_against_the_same_combination_of_truths():
    parts = [made("a", [0.90] * 7, 0.01), made("b", [0.80] * 7, 0.01)]
    closures = [Closure(p, p.value, p.value, p.stat_covariance / 4, ("c",)) for p in parts]
    combined = combine(closures, "both")
    assert combined.closes and combined.truth == pytest.approx(0.85)
    assert combined.difference_error == pytest.approx(0.005 / np.sqrt(2))
    assert not combine([closures[0], replace(closures[1], truth=parts[0].value)], "both").closes


@pytest.mark.parametrize(
    ("change", "correlations", "cause"),
    [
        ({"tagger": "jp"}, {}, "one tagger"),
        ({"method": "a"}, {}, "once"),
        ({}, {("a", "c"): 0.1}, "'c'"),
        ({}, {("a", "b"): 1}, "between"),
    ],
)
def test_what_cannot_be_combined_is_refused(change, correlations, cause):
    with pytest.raises(InputError, match=cause):
        blue([made("a", [1] * 7, 0.1), replace(made("b", [1] * 7, 0.1), **change)], "both", correlations)


def test_event_overlap(toy):
    _, simulation, tagger = toy.samples(300)
    count, kin = (Setup(METHODS[name], simulation, tagger) for name in ("tag_count", "kin"))
    assert event_overlap(count, count) == 1
    assert 0.2 < event_overlap(count, kin) < 0.9


@pytest.mark.parametrize("bandwidth", [0.1, 0.4, 3.0])
def test_local_linear_smoothing_keeps_a_line_and_its_coherent_shift(bandwidth):
    centres = np.log(Axis("pt", EDGES).centres)
    smooth = delivery.smoothed(made("a", [*(1 - 0.03 * centres), 0.7], np.linspace(0.01, 0.03, 7), jes=0.02), bandwidth)
    assert smooth.value[0] == pytest.approx([*(1 - 0.03 * np.log(smooth.axis.centres)), 0.7])
    assert smooth.shifts["jes"] == pytest.approx(0.02)


def test_smoothing_is_numpys_weighted_fit_and_stays_within_the_measured_bins():
    measured = made("a", [0.9, 0.95, 0.91, 0.97, 0.93, np.nan, 0.9], np.linspace(0.01, 0.03, 7))
    smooth = delivery.smoothed(measured, order=2)
    distance = np.log(measured.axis.centres[:5] / smooth.axis.centres[17])
    weights = np.exp(-((distance / 0.4) ** 2) / 4) / measured.stat[0, :5]
    assert smooth.value[0, 17] == pytest.approx(np.polyfit(distance, measured.value[0, :5], 2, w=weights)[-1])
    assert np.array_equal(smooth.ok[0, :-1], smooth.axis.centres < 200)


def test_the_rational_function_of_cms_is_recovered():
    pt = Axis("pt", EDGES).centres
    found = delivery.fitted(made("a", [*(0.7 * (1 + 0.03 * pt) / (1 + 0.02 * pt)), 0.9], 0.01, jes=0.02))
    assert found.parameters[0] == pytest.approx([0.7, 0.03, 0.02], rel=1e-3)
    fine = found.measurement.axis.centres
    assert found.measurement.value[0, :-1] == pytest.approx(0.7 * (1 + 0.03 * fine) / (1 + 0.02 * fine), rel=1e-4)
    assert found.measurement.stat == pytest.approx(0.01)
    too_few = delivery.fitted(made("a", [0.8, 0.9, 0.85], 0.01, (20, 50, 90)))
    assert set(too_few.measurement.value.round(6).ravel()) == {0.8, 0.9, 0.85}


@given(SEEDS)
def test_eigenvectors_keep_what_each_scheme_promises(seed):
    measured, counts = drawn("a", np.random.default_rng(seed)), []
    for scheme, loss in delivery.SCHEMES.items():
        fewer = delivery.reduced(measured, scheme)
        assert np.all(fewer.syst[0, :-1] >= (1 - loss) * measured.errors(measured.covariance)[0, :-1])
        counts.append(len(fewer.shifts))
    assert counts == sorted(counts, reverse=True)
    assert delivery.reduced(measured, "loose").covariance[:6] == pytest.approx(measured.covariance[:6])


def test_a_dominant_source_needs_one_eigenvector():
    assert list(delivery.reduced(made("a", [1] * 7, 0.001, jes=0.05), "medium").shifts) == ["eigen_0"]


def test_extrapolation_adds_what_a_variation_changes_at_high_pt(toy):
    pseudo_data, nominal, tagger = toy.samples(3000)
    measured = measure(METHODS["tag_count"], pseudo_data.data, nominal, tagger)
    scores = nominal.tables["scores"].rows.copy()
    nominal.tables["jets"]["pt"][::20] = 700
    scores["toy"][::20] = np.where(np.arange(len(scores[::20])) % 2, 0, nominal.tables["scores"]["toy"][::20])
    varied = replace(nominal, tables=nominal.tables | {"scores": replace(nominal.tables["scores"], rows=scores)})
    extended = delivery.extrapolated(measured, [1000.0], tagger, nominal, {"half": varied})
    last = np.flatnonzero(measured.ok[1, :-1])[-1]
    assert extended.value[1, last:-1] == pytest.approx(measured.value[1, last])
    relative = (extended.shifts["extrapolation_half"] / extended.value)[1]
    assert relative[:-2] == pytest.approx(0) and relative[-2] == pytest.approx(-0.5, abs=3.5 * 0.5 / np.sqrt(200))
    with pytest.raises(InputError, match="too few"):
        delivery.extrapolated(measured, [1000.0, 9000.0, 9001.0], tagger, nominal, {"half": varied})
