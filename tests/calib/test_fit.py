"""The likelihood and its inference, against pyhf, MINUIT and closed forms."""

import json
from copy import deepcopy

import numpy as np
import pyhf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.stats import norm

from tagbed.calib import fit_workspace
from tagbed.calib.fit.likelihood import Likelihood, free_parameters
from tagbed.calib.fit.minimise import migrad, minimise, newton
from tagbed.calib.fit.workspace import Template, read_workspace, write_workspace
from tagbed.core.errors import InputError

SEEDS = st.integers(0, 2**32)


def drawn_workspace(seed, signal=1.0):
    """Two channels with every type of modifier."""
    rng = np.random.default_rng(seed)

    def template(size, bins, **more):
        counts = size * rng.uniform(0.5, 1.5, bins)
        shapes = {"jes": counts * rng.uniform(0.85, 1.15, (2, bins)), "jer": counts * rng.uniform(0.9, 1.1, (2, bins))}
        return Template(counts, normalisations={"jes": rng.uniform([0.8, 1.0], [1.0, 1.2])}, shapes=shapes, **more)

    channels = {
        name: {"signal": template(15, bins, free=["mu"]), "top": template(80, bins, errors=rng.uniform(2, 6, bins))}
        | {"fakes": template(20, bins)}
        for name, bins in (("a", 4), ("b", 3))
    }
    observed = {
        name: rng.poisson(signal * parts["signal"].counts + parts["top"].counts + parts["fakes"].counts)
        for name, parts in channels.items()
    }
    workspace = write_workspace(channels, observed, bounds=(0, 30))
    a, b = (channel["samples"] for channel in workspace["channels"])
    a[2]["modifiers"].append({"name": "sideband", "type": "shapesys", "data": [3.0, 0.0, 2.0, 4.0]})
    a[1]["modifiers"].append({"name": "lumi", "type": "lumi", "data": None})
    b[2]["modifiers"].append({"name": "free", "type": "shapefactor", "data": None})
    lumi = {"name": "lumi", "auxdata": [1.0], "sigmas": [0.03], "inits": [1.0], "bounds": [[0.5, 1.5]]}
    workspace["measurements"][0]["config"]["parameters"].append(lumi)
    return workspace


def in_pyhf(workspace):
    parsed = pyhf.Workspace(workspace)
    return parsed.model(), parsed.data(parsed.model())


@settings(max_examples=10)
@given(SEEDS)
def test_the_likelihood_is_pyhfs_and_its_derivatives_are_its_own(seed):
    workspace = drawn_workspace(seed)
    ours, (theirs, data) = read_workspace(workspace), in_pyhf(workspace)
    likelihood = ours.likelihood
    start = likelihood.parameters["start"]
    x = start + np.random.default_rng(seed).normal(size=len(start)) * np.where(start == 0, 1.0, 0.1)
    x[ours.poi] *= seed % 2  # a factor of zero has derivatives too
    ordered = [x[ours.names.index(name)] for name in theirs.config.par_names]
    assert likelihood.twice_nll(x) == pytest.approx(-2 * theirs.logpdf(ordered, data)[0], rel=1e-10)
    _, gradient, hessian = likelihood.derivatives(x)
    assert gradient == pytest.approx(approx_fprime(x, likelihood.nll, 1e-7), abs=1e-3)
    assert hessian == pytest.approx(approx_fprime(x, likelihood.gradient, 1e-7), abs=1e-2, rel=1e-4)


@pytest.mark.parametrize("signal", [0.0, 2.0])
def test_fits_and_cls_are_pyhfs(signal):
    workspace = drawn_workspace(3, signal)
    fit, (model, data) = fit_workspace(workspace), in_pyhf(workspace)
    best, twice_nll = pyhf.infer.mle.fit(data, model, return_fitted_val=True, tolerance=1e-10)
    assert fit.mu == pytest.approx(best[model.config.poi_index], abs=1e-3)
    assert fit.twice_nll == pytest.approx(twice_nll, abs=1e-5)
    observed, expected = pyhf.infer.hypotest(fit.limit_observed, data, model, return_expected_set=True)
    assert observed == pytest.approx(0.05, rel=0.01)
    assert fit.cls_expected(fit.limit_observed) == pytest.approx(np.array(expected), rel=0.01)
    assert [fit.cls_expected(mu)[i] for i, mu in enumerate(fit.limit_expected)] == pytest.approx([0.05] * 5, rel=1e-4)


@settings(max_examples=15)
@given(SEEDS)
def test_newton_finds_migrads_minimum(seed):
    likelihood = read_workspace(drawn_workspace(seed)).likelihood
    ours, theirs = newton(likelihood), migrad(likelihood, likelihood.parameters["start"])
    assert ours.converged and theirs.converged
    assert ours.nll == pytest.approx(likelihood.nll(ours.values), abs=1e-6)
    assert migrad(likelihood, ours.values).nll > ours.nll - 1e-5


def test_the_reference_workspace(reference):
    expected = json.loads((reference / "tth_like_workspace.expected.json").read_text())
    fit = fit_workspace(json.loads((reference / "tth_like_workspace.json").read_text()))
    assert fit.mu == pytest.approx(expected["mu_hat"], abs=1e-3)
    assert fit.twice_nll == pytest.approx(expected["twice_nll_at_best_fit"], abs=1e-4)
    assert fit.errors == pytest.approx({name: p["error"] for name, p in expected["best_fit"].items()}, rel=5e-3)
    assert fit.values == pytest.approx({name: p["value"] for name, p in expected["best_fit"].items()}, abs=1e-3)
    assert np.subtract(fit.interval(), fit.mu) == pytest.approx(expected["mu_interval_profile"], rel=5e-3)
    assert fit.limit_observed == pytest.approx(expected["limit_observed"], rel=1e-3)
    assert fit.limit_expected == pytest.approx(expected["limit_expected"], rel=1e-3)
    for point in expected["cls_points"]:
        assert fit.cls(point["mu"]) == pytest.approx(point["observed"], rel=1e-3)
    for point in expected["likelihood_points"]:
        named = dict(zip(expected["parameter_order"], point["parameters"], strict=True))
        x = np.array([named[name] for name in fit.model.names])
        assert fit.model.likelihood.twice_nll(x) == pytest.approx(point["twice_nll"], abs=1e-4)


def counting(signal=(1e4,), background=(1e6,), seen=(1.01e6,), **more):
    return write_workspace({"c": {"s": Template(signal, free=["mu"]), "b": Template(background, **more)}}, {"c": seen})


def test_a_large_count_gives_the_gaussian_answers():
    fit = fit_workspace(counting(shapes={"theory": ([0.998e6], [1.002e6])}))
    error = np.hypot(np.sqrt(1.01e6), 2000) / 1e4
    assert (fit.mu, fit.mu_error) == pytest.approx((1.0, error))
    assert fit.interval(sigmas=2) == pytest.approx((1 - 2 * error, 1 + 2 * error), rel=1e-3)
    assert fit.pulls["theory"] == pytest.approx((0, 1), abs=1e-6)
    assert fit.impacts["theory"] == pytest.approx((0.2, -0.2))
    assert fit.limit_expected[2] == pytest.approx(norm.isf(0.025) * error, rel=2e-3)


def test_a_deficit_is_limited_against_no_signal_whatever_the_lower_bound():
    unbounded = counting([10.0], [100.0], [80.0])
    bounded = deepcopy(unbounded)
    bounded["measurements"][0]["config"]["parameters"] = []
    assert fit_workspace(unbounded).mu == pytest.approx(-2.0)
    assert fit_workspace(bounded).notes == ("mu is at a bound",)
    assert fit_workspace(bounded).interval()[0] == 0
    assert fit_workspace(unbounded).limit_observed == pytest.approx(fit_workspace(bounded).limit_observed)


def test_pseudo_experiments_have_standard_pulls():
    model = read_workspace(
        counting([300.0, 30.0], [1e3, 1e3], [0, 0], errors=[30, 30], normalisations={"n": (0.9, 1.1)})
    )
    rng, truth = np.random.default_rng(1), model.likelihood.parameters["start"]
    error = np.sqrt(np.linalg.inv(model.likelihood.asimov(truth).derivatives(truth)[2]).diagonal())
    pulls = np.array([(minimise(model.likelihood.fluctuated(truth, rng)).values - truth) / error for _ in range(500)])
    assert np.all(np.abs(pulls.mean(axis=0)) < 3.5 / np.sqrt(500))
    assert np.all(np.abs(pulls.std(axis=0) - 1) < 3.5 / np.sqrt(1000))


def test_empty_and_negative_bins_are_handled_or_named():
    fit = fit_workspace(counting([5, 0, 2, 3], [10, 0, -1, 0], [17, 0, 1, 0], errors=[1, 0, 1, 0]))
    assert fit.notes == ("b is negative in bin 2 of c, and counts as empty", "bin 1 of c is empty")
    assert np.all(np.isfinite([fit.mu, *fit.errors.values(), fit.limit_observed, *fit.limit_expected]))
    with pytest.raises(InputError, match="bin 1 of 'c' has data"):
        fit_workspace(counting([5, 0], [10, 0], [17, 1]))
    assert fit_workspace(counting([0.0], [10.0], [12.0])).limit_observed == np.inf
    assert fit_workspace(counting([1.0], [0.0], [0.0])).mu == pytest.approx(0.0, abs=1e-5)


@pytest.mark.parametrize(
    ("workspace", "cause"),
    [
        ({}, "channels"),
        ("workspace.json", "not a pyhf workspace"),
        (counting(background=[1.0, 2.0]), "'b' has 2 bins"),
        (counting(background=[np.nan]), "finite"),
        (counting(seen=[-1.0]), "observations"),
        (counting(normalisations={"n": (0.0, 2.0)}), "greater than 0"),
        (counting(normalisations={"mu": (0.9, 1.1)}), "'mu' cannot share"),
        (counting() | {"observations": []}, "no observation"),
        (write_workspace({"c": {"s": Template([1.0], free=["mu"])}}, {"c": [1]}, poi="m"), "nearest is 'mu'"),
    ],
)
def test_bad_workspaces_are_refused(workspace, cause):
    with pytest.raises(InputError, match=cause):
        fit_workspace(workspace)


@given(st.lists(st.integers(0, 50), min_size=3, max_size=3).filter(any))
def test_a_product_of_efficiencies_gives_the_binomial_estimate(counts):
    """Events with two jets, of which none, one or two are tagged."""
    factors = np.array([[[1, 1]], [[0, 1]], [[0, 0]]])
    nominal = sum(counts) * np.array([[1.0], [2.0], [1.0]])
    found = minimise(Likelihood.of_products(free_parameters(np.array([0.5]), 0, 1), factors, nominal, np.array(counts)))
    assert found.converged
    assert found.values[0] == pytest.approx((counts[1] / 2 + counts[2]) / sum(counts), abs=1e-5)
