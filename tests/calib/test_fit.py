"""The likelihood and its inference, against pyhf, MINUIT and closed forms."""

import json
from copy import deepcopy

import numpy as np
import pyhf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime, brentq
from scipy.special import xlogy
from scipy.stats import norm

from tagbed.calib import fit_workspace
from tagbed.calib.fit.likelihood import Likelihood, free_parameters
from tagbed.calib.fit.minimise import migrad, minimise, newton
from tagbed.calib.fit.model import read_workspace
from tagbed.calib.fit.workspace import Template, write_workspace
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


def counting(signal=(1e4,), background=(1e6,), seen=(1.01e6,), bounds=(-10, 30), **more):
    templates = {"s": Template(signal, free=["mu"]), "b": Template(background, **more)}
    return write_workspace({"c": templates}, {"c": seen}, bounds=bounds)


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
    assert fit.notes == ("b is negative in bin 2 of c", "bin 1 of c is empty")
    assert np.all(np.isfinite([fit.mu, *fit.errors.values(), fit.limit_observed, *fit.limit_expected]))
    with pytest.raises(InputError, match="bin 1 of c has data"):
        fit_workspace(counting([5, 0], [10, 0], [17, 1]))
    assert fit_workspace(counting([0.0], [10.0], [12.0])).limit_observed == np.inf
    with pytest.raises(InputError, match="bin 0 of c has data"):
        fit_workspace(counting([0.0, 1.0], [-2.0, 5.0], [1, 5], normalisations={"n": (0.9, 1.1)}))


def test_a_negative_total_without_data_counts_as_empty():
    fit, plain = fit_workspace(counting([5, 0.1], [10, -2], [17, 0])), fit_workspace(counting([5], [10], [17]))
    assert fit.notes[-1] == "bin 1 of c expects -1.86 events, and counts as empty"
    assert (fit.mu, fit.mu_error, fit.limit_observed) == pytest.approx((1.4, plain.mu_error, plain.limit_observed))


def test_a_fit_can_end_where_a_bin_just_expects_nothing():
    """Below mu = -0.5 the first bin no longer pulls mu down, and the second pulls it up."""
    fit = fit_workspace(counting([4.0, 3.0], [2.0, 20.0], [0, 22]))
    assert fit.mu == pytest.approx(-0.5, abs=1e-6)
    assert fit.mu_error == pytest.approx(18.5 / 3 / np.sqrt(22), rel=1e-5)


def test_an_empty_background_bin_gives_the_error_of_a_nearly_empty_one():
    for background in (0.0, 1e-9, 1e-6, 1e-3):
        fit = fit_workspace(counting([2.0, 4.0], [background, 30.0], [0, 33], bounds=(0, 10)))
        assert (fit.mu, fit.mu_error) == pytest.approx((0.0, 30 / 4 / np.sqrt(33)))


def test_without_any_data_the_error_is_that_of_the_interval():
    """-2 ln L = 2 mu s is straight, and q = q_A gives CLs = 2 Phi(-sqrt(q))."""
    fit = fit_workspace(counting([4.0], [0.0], [0.0], bounds=(0, 10)))
    assert (fit.mu, fit.mu_error, *fit.interval()) == pytest.approx((0, 1 / 8, 0, 1 / 8))
    assert fit.limit_observed == pytest.approx(norm.isf(0.025) ** 2 / 8)


def one_bin_limit(s, b, n):
    """The asymptotic CLs limit for n > b."""

    def root_of_q(mu, seen):
        return np.sqrt(2 * (mu * s + b - seen - xlogy(seen, mu * s + b) + xlogy(seen, seen)))

    def cls(mu):
        return norm.sf(root_of_q(mu, n)) / norm.cdf(root_of_q(mu, b) - root_of_q(mu, n))

    return brentq(lambda mu: cls(mu) - 0.05, 1.001 * (n - b) / s, 100 * n / s)


@pytest.mark.parametrize("bounds", [(0, 10), (-5, 1), (0, 60), (0, 1000), (100, 200)])
def test_limits_and_significance_do_not_depend_on_the_bounds_of_mu(bounds):
    s, b, n = 0.5, 40.0, 70
    fit = fit_workspace(counting([s], [b], [n], bounds))
    assert fit.mu == pytest.approx(np.clip(60, *bounds))
    assert fit.limit_observed == pytest.approx(one_bin_limit(s, b, n), rel=1e-5)
    assert fit.significance == pytest.approx(np.sqrt(2 * (n * np.log(n / b) - n + b)), rel=1e-6)
    if fit.mu != pytest.approx(60):
        assert fit.notes == ("mu is at a bound", "without its bounds mu is 60, as the limits take it")


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_limits_scale_with_the_signal(scale):
    fit = fit_workspace(counting([scale], [40.0], [50], (0, 10)))
    assert fit.limit_observed * scale == pytest.approx(one_bin_limit(1.0, 40.0, 50), rel=1e-4)


def test_data_that_only_the_signal_can_give_have_a_limit_and_an_infinite_significance():
    fit = fit_workspace(counting([2.0], [0.0], [3], (0, 10)))
    assert (fit.mu, fit.significance) == pytest.approx((1.5, np.inf))
    assert fit.limit_observed == pytest.approx(one_bin_limit(2.0, 0.0, 3), rel=1e-5)


def test_a_one_sided_source_does_not_stay_on_the_maximum_at_zero():
    workspace = counting([10, 0], [100, 100], [110, 150], shapes={"model": ([100, 120], [100, 120])})
    alphas = np.linspace(1, 3, 20001)
    best = alphas[np.argmin(100 + 20 * alphas - 150 * np.log(100 + 20 * alphas) + alphas**2 / 2)]
    assert abs(fit_workspace(workspace).values["model"]) == pytest.approx(best, abs=1e-3)


def with_a_negative_sample():
    templates = {
        "s": Template([9, 4], free=["mu"]),
        "b": Template([40, 70], [4, 5]),
        "fakes": Template([-6, 2], [2, 1]),
    }
    return write_workspace({"c": templates}, {"c": [45, 71]})


def with_a_negative_variation():
    small = Template([3, 1], shapes={"h": ([-9, -5], [15, 7])})
    templates = {"s": Template([10, 5], free=["mu"]), "b": Template([45, 50]), "small": small}
    return write_workspace({"c": templates}, {"c": [40, 44]})


def with_one_staterror_in_two_channels():
    top = {"z": Template([30, 50], [6, 2]), "a": Template([80], [5])}
    channels = {name: {"s": Template(0.2 * np.array(b.counts), free=["mu"]), "b": b} for name, b in top.items()}
    workspace = write_workspace(channels, {"z": [41, 55], "a": [90]})
    for channel in workspace["channels"]:
        channel["samples"][1]["modifiers"][0]["name"] = "statistics"
    return workspace


def with_a_deficit():
    return counting([10, 5], [45, 70], [33, 60], bounds=None, normalisations={"n": (0.9, 1.1)})


def with_a_weak_signal():
    return counting([0.2, 0.1], [45, 70], [60, 77], bounds=None, normalisations={"n": (0.9, 1.1)})


@pytest.mark.parametrize(
    "make",
    [
        with_a_negative_sample,
        with_a_negative_variation,
        with_one_staterror_in_two_channels,
        with_a_deficit,
        with_a_weak_signal,
    ],
)
def test_a_written_workspace_gives_our_results_in_pyhf(make):
    workspace = make()
    fit, (model, data) = fit_workspace(workspace), in_pyhf(workspace)
    best = pyhf.infer.mle.fit(data, model, tolerance=1e-10)
    assert fit.values == pytest.approx(dict(zip(model.config.par_names, best, strict=True)), rel=1e-3, abs=1e-3)
    assert pyhf.infer.hypotest(fit.limit_observed, data, model) == pytest.approx(0.05, rel=0.01)
    widest = pyhf.infer.hypotest(fit.limit_expected[-1], data, model, return_expected_set=True)[1][-1]
    assert widest == pytest.approx(0.05, rel=0.01)
    assert pyhf.infer.hypotest(0.0, data, model, test_stat="q0") == pytest.approx(norm.sf(fit.significance), abs=2e-3)


def test_a_written_workspace_starts_pyhf_in_the_lower_of_two_minima():
    """Both variations raise the second bin. The slope at zero leads up, but only the way down lowers the third."""
    shapes = {"jes": ([100, 115, 95], [100, 130, 110])}
    workspace = counting([10, 0, 0], [100, 100, 100], [110, 140, 84], bounds=None, shapes=shapes)
    fit, (model, data) = fit_workspace(workspace), in_pyhf(workspace)
    assert fit.values["jes"] < -1
    assert pyhf.infer.mle.fit(data, model, return_fitted_val=True)[1] == pytest.approx(fit.twice_nll, abs=1e-4)
    from_zero = pyhf.infer.mle.fit(data, model, [0.0, 1.0], return_fitted_val=True)[1]
    assert from_zero > fit.twice_nll + 1


def test_the_errors_beside_a_parameter_at_its_bound_are_minuits():
    workspace = with_a_deficit()
    fit, (model, data) = fit_workspace(workspace), in_pyhf(workspace)
    minuit = pyhf.optimize.minuit_optimizer(tolerance=1e-4, strategy=2)
    start, bounds = model.config.suggested_init(), model.config.suggested_bounds()
    found = minuit.minimize(pyhf.infer.mle.twice_nll, data, model, start, bounds, return_uncertainties=True)
    assert fit.mu == 0
    assert fit.pulls["n"] == pytest.approx(found[model.config.par_names.index("n")], rel=0.01)


def test_a_workspace_is_a_dict_a_pyhf_workspace_its_text_or_its_file(tmp_path, monkeypatch):
    workspace = counting([10.0], [100.0], [120.0])
    (tmp_path / "w.json").write_text(json.dumps(workspace), encoding="utf-8-sig")
    monkeypatch.setenv("HOME", str(tmp_path))
    for given_as in (pyhf.Workspace(workspace), json.dumps(workspace), tmp_path / "w.json", "~/w.json"):
        assert fit_workspace(given_as).mu == pytest.approx(2.0)


def test_bad_arguments_and_a_fixed_mu_are_refused():
    workspace = counting([10.0], [100.0], [120.0])
    fit = fit_workspace(workspace)
    fixed = fit_workspace(with_settings({"name": "mu", "fixed": True}))
    assert fixed.interval() == (1, 1)
    for call, cause in (
        (lambda: fit_workspace(workspace, 0), "by its name, such as 'mu'"),
        (lambda: fit.cls(-1), "0 or more"),
        (lambda: fit.cls_expected([1, 2]), "one finite number"),
        (lambda: fit.interval(2), "unknown parameter"),
        (lambda: fit.interval(sigmas=-1), "sigmas must"),
        (lambda: fixed.limit_observed, "fixes 'mu'"),
    ):
        with pytest.raises(InputError, match=cause):
            call()


def with_settings(*settings):
    return counting() | {"measurements": [{"name": "m", "config": {"poi": "mu", "parameters": list(settings)}}]}


def with_a_repeat(*path):
    workspace = entries = counting(normalisations={"n": (0.9, 1.1)})
    for key in path:
        entries = entries[key]
    entries.append(entries[-1])
    return workspace


@pytest.mark.parametrize(
    ("workspace", "cause"),
    [
        ({}, "channels"),
        ("missing.json", "cannot read the workspace 'missing.json'"),
        ('{"channels": [', "not JSON"),
        ([counting()], "not a list"),
        (None, "not a NoneType"),
        (with_a_repeat("channels"), "2 channels named 'c'"),
        (with_a_repeat("observations"), "2 observations named 'c'"),
        (with_a_repeat("channels", 0, "samples"), "2 samples in 'c' named 'b'"),
        (with_a_repeat("channels", 0, "samples", 1, "modifiers"), "2 normsys modifiers on 'b' in 'c' named 'n'"),
        (with_settings({"name": "mu"}, {"name": "mu"}), "2 parameter settings named 'mu'"),
        (with_settings({"name": "mu", "sigmas": [0.1]}), "no constraint that takes sigmas"),
        (with_settings({"name": "mu", "bounds": [[2, 5]]}), "starts outside its bounds"),
        (counting(background=[1.0, 2.0]), "'b' has 2 bins"),
        (counting(background=[np.nan]), "finite"),
        (counting(seen=[-1.0]), "observations"),
        (counting(normalisations={"n": (0.0, 2.0)}), "greater than 0"),
        (counting(normalisations={"mu": (0.9, 1.1)}), "'mu' cannot share"),
        (counting() | {"observations": []}, "no observation"),
        (write_workspace({"c": {"s": Template([1.0], free=["mu"])}}, {"c": [1]}, "m", (0, 5)), "nearest is 'mu'"),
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
