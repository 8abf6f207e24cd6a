"""Fits of awkward workspaces, against pyhf's likelihood.

pyhf's own minimiser stops early or fails on many of them, and a negative total expectation gives it NaN or a
likelihood above 1. So the reference takes pyhf's model with its option to clip each bin's total at zero, and minimises
that by brute force. test_fit.py compares with pyhf's own fits and tests, where those work.
"""

import numpy as np
import pyhf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import log_ndtr
from scipy.stats import norm

from tagbed.calib import fit_workspace
from tagbed.calib.fit.model import read_workspace
from tagbed.core.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:pyhf", "ignore::RuntimeWarning:scipy")

CLIP = 1e-300  # not zero, so that a minimiser can compare points at which some bin's data are impossible
STEP = 1e-6
NLL_TOLERANCE = 1e-4


def hundredths(low, high):
    return st.integers(round(100 * low), round(100 * high)).map(lambda number: number / 100)


@st.composite
def workspaces(draw):
    """Every type of modifier, negative and empty templates, bins without data, deficits and large excesses."""

    def each(bins, strategy):
        return np.array(draw(st.lists(strategy, min_size=bins, max_size=bins)))

    def template(bins, size):
        return size * each(bins, st.sampled_from([1.0, 0.3, 1.7, 0.6, 0.02, 0.0, -0.15]))

    def modifier(kind, channel, sample, counts):
        name, data = kind, None
        if kind in ("normsys", "histosys"):
            name = draw(st.sampled_from(["jes", "theory"]))
        if kind == "normsys":
            data = {"lo": draw(hundredths(0.5, 1.2)), "hi": draw(hundredths(0.8, 1.6))}
        if kind == "histosys":
            reach = np.abs(counts) * draw(st.sampled_from([0.1, 0.3, 1.5])) + draw(st.sampled_from([0.0, 0.5]))
            data = {key: list(counts + reach * each(len(counts), hundredths(-1, 1))) for key in ("lo_data", "hi_data")}
        if kind in ("staterror", "shapesys"):
            data = list((np.abs(counts) + 0.1) * each(len(counts), st.sampled_from([0.1, 0.0, 0.5])))
        if kind in ("shapesys", "shapefactor"):
            name = f"{kind}_{channel}_{sample}"
        return {"name": name, "type": kind, "data": data}

    kinds = ["histosys", "normsys", "shapesys", "lumi", "normfactor", "shapefactor"]
    # pyhf needs the samples of one staterror to have it in the same channels.
    with_staterror = draw(st.sets(st.sampled_from(["signal", "top", "fakes"])))
    truth = draw(st.sampled_from([1.0, 0.0, -1.0, 4.0, 10.0, 25.0]))
    channels, observations = [], []
    for channel in draw(st.permutations(["a", "b", "c"]))[: draw(st.integers(1, 3))]:
        bins, size = draw(st.integers(1, 3)), draw(st.sampled_from([30.0, 2.0, 400.0]))
        counts = {"signal": template(bins, 0.7 * size**0.5), "top": template(bins, size)}
        counts["fakes"] = template(bins, 0.2 * size)
        samples = []
        for sample, nominal in counts.items():
            chosen = draw(
                st.lists(st.sampled_from(kinds[:4] if sample == "signal" else kinds), max_size=2, unique=True)
            )
            if sample in with_staterror:
                chosen.append("staterror")
            modifiers = [modifier(kind, channel, sample, nominal) for kind in chosen]
            if sample == "signal":
                modifiers.append({"name": "mu", "type": "normfactor", "data": None})
            samples.append({"name": sample, "data": list(nominal), "modifiers": modifiers})
        mean = np.maximum(truth * counts["signal"] + counts["top"] + counts["fakes"], 0.0)
        seen = np.maximum(np.round(mean + np.sqrt(mean) * each(bins, hundredths(-2.5, 2.5))), 0.0)
        channels.append({"name": channel, "samples": samples})
        observations.append({"name": channel, "data": list(seen)})
    parameters = [
        {"name": "mu", "bounds": [draw(st.sampled_from([[0, 10], [-5, 10], [0, 1], [0.5, 40]]))]},
        {"name": "lumi", "auxdata": [1.0], "sigmas": [0.05], "inits": [1.0], "bounds": [[0.5, 1.5]]},
        {"name": "jes", **draw(st.sampled_from([{}, {"bounds": [[-0.5, 0.5]]}, {"fixed": True, "inits": [0.4]}]))},
    ]
    measurements = [{"name": "m", "config": {"poi": "mu", "parameters": parameters}}]
    return {"channels": channels, "observations": observations, "measurements": measurements, "version": "1.0.0"}


class Reference:
    """pyhf's -ln L, with parameters in the order of our model's."""

    def __init__(self, workspace, model):
        parsed = pyhf.Workspace(workspace, validate=False)
        self.size = len(model.names)
        self.pdf = parsed.model(clip_bin_data=CLIP, batch_size=2 * self.size + 1, validate=False)
        config, self.poi = self.pdf.config, model.poi
        assert sorted(config.par_names) == sorted(model.names)
        self.theirs = [model.names.index(name) for name in config.par_names]
        ours = np.argsort(self.theirs)
        self.start, self.fixed = np.array(config.suggested_init())[ours], np.array(config.suggested_fixed())[ours]
        self.bounds = np.array(config.suggested_bounds(), float)[ours]
        self.data, self.bins = np.array(parsed.data(self.pdf), float), config.nmaindata
        self.missed = False

    def around(self, x, data, step=STEP):
        """-ln L, and its central differences."""
        points = x + step * np.vstack([np.zeros(self.size), np.eye(self.size), -np.eye(self.size)])
        nll = -np.ravel(self.pdf.logpdf(points[:, self.theirs], data))
        return nll[0], np.nan_to_num(nll[1 : self.size + 1] - nll[self.size + 1 :]) / (2 * step)

    def expected(self, x):
        return self.pdf.expected_data(np.tile(x[self.theirs], (2 * self.size + 1, 1)))[0]

    def impossible(self, x, data):
        return np.any((self.expected(x)[: self.bins] < 1e-9) & (data[: self.bins] > 1e-6))

    def minimum(self, data, hint, changed_bounds):
        """The minimum next to the hint. `missed` records whether there is a lower one next to pyhf's start."""
        bounds = np.where(self.fixed[:, None], self.start[:, None], self.bounds)
        for parameter, ends in changed_bounds.items():
            bounds[parameter] = ends

        def descend(start):
            points = [np.clip(start, *bounds.T)]
            if np.any(bounds[:, 0] < bounds[:, 1]):
                options = {"ftol": 1e-8, "maxiter": 40}
                found = minimize(self.around, points[0], (data,), "SLSQP", True, bounds=bounds, options=options)
                points.append(np.clip(found.x, *bounds.T))
            values = [self.around(x, data)[0] for x in points]
            best = points[np.nanargmin(values)]
            return (np.inf if self.impossible(best, data) else np.nanmin(values)), best

        nll, best = descend(hint)
        self.missed |= descend(self.start)[0] < nll - NLL_TOLERANCE
        return nll, best

    def held(self, data, profile, mu):
        """The least -ln L at one mu. Our `profile` only gives the hint."""
        return self.minimum(data, profile(mu).values, {self.poi: (mu, mu)})[0]


def fitted(workspace):
    """The fit and its reference; or nothing, if it is refused and the reference cannot expect the data either."""
    model = read_workspace(workspace)
    reference = Reference(workspace, model)
    try:
        return fit_workspace(workspace), reference
    except InputError as error:
        assert "has data, but" in str(error)
        assert reference.minimum(reference.data, reference.start, {})[0] == np.inf
        return None, None


def check_fit(fit, reference):
    x, data = fit.best.values, reference.data
    assert np.all(((reference.bounds[:, 0] <= x) & (x <= reference.bounds[:, 1]))[~reference.fixed])
    assert np.all((x == reference.start)[reference.fixed])
    nll = reference.around(x, data)[0]
    assert fit.twice_nll / 2 == pytest.approx(nll, abs=1e-7)
    assert reference.minimum(data, x, {})[0] > nll - NLL_TOLERANCE

    for end, bound in zip(fit.interval(), reference.bounds[reference.poi], strict=True):
        rise = reference.held(data, fit.profiles["mu"], end) - nll
        assert rise < 0.5 + NLL_TOLERANCE if end == bound else rise == pytest.approx(0.5, abs=10 * NLL_TOLERANCE)

    errors = np.array(list(fit.errors.values()))
    assert np.all(errors[~reference.fixed] > 0) and np.all(errors[reference.fixed] == 0)
    # Differences give a Hessian only away from the kink of a clipped bin.
    expected = fit.model.likelihood.expected(x)
    if np.all((np.abs(expected) > 0.05) | (expected == 0)):
        shifts = 1e-4 * np.eye(len(x))
        slopes = [[reference.around(x + sign * shift, data, 1e-4)[1] for shift in shifts] for sign in (1, -1)]
        hessian = np.subtract(*slopes) / 2e-4
        at_bound = np.isclose(x[:, None], reference.bounds, atol=1e-7).any(axis=1)
        held_back = at_bound & (reference.around(x, data)[1] ** 2 > 1e-6 * np.maximum(hessian.diagonal(), 1e-6))
        free = np.flatnonzero(~reference.fixed & ~held_back)
        hessian = hessian[np.ix_(free, free)]
        if len(free) and np.linalg.eigvalsh(hessian).min() > 1e-2:  # below that, rounding spoils the differences
            assert errors[free] == pytest.approx(np.sqrt(np.linalg.inv(hessian).diagonal()), rel=0.01)


def assert_crosses(rising, limit):
    """The function passes 1 at the limit. It may jump there, where a negative signal empties a bin."""
    if np.isinf(limit):
        assert rising(1000.0) < 1
    else:
        assert rising(limit) == pytest.approx(1, rel=0.005) or rising(0.999 * limit) < 1 < rising(1.001 * limit)


def check_tests(fit, reference):
    ours, poi, data = fit.asymptotics, reference.poi, reference.data
    best, at_best = reference.minimum(data, ours.best.values, {poi: (0.0, 1e12)})
    without = reference.held(data, ours.observed, 0.0)
    assert fit.significance**2 / 2 == pytest.approx(without - best, abs=2 * NLL_TOLERANCE)

    # The fit without signal may have a flat direction, so the Asimov data are those of our point on it.
    background = ours.asimov(0.0).values
    asimov = reference.expected(background)
    assert np.isinf(without) or reference.around(background, data)[0] < without + NLL_TOLERANCE

    def q_asimov(mu):
        return 2 * (reference.held(asimov, ours.asimov, mu) - reference.around(background, asimov)[0])

    def cls(mu):
        """Equations 65 and 66 of EPJC 71 (2011) 1554, for signal plus background and for background alone."""
        q = 2 * (reference.held(data, ours.observed, mu) - best) if at_best[poi] < mu else 0.0
        q, q_a = max(q, 0.0), max(q_asimov(mu), 1e-12)
        if np.isinf(q):
            return 0.0
        if q <= q_a:
            return np.exp(log_ndtr(-(q**0.5)) - log_ndtr(q_a**0.5 - q**0.5))
        return np.exp(log_ndtr(-(q + q_a) / 2 / q_a**0.5) - log_ndtr(-(q - q_a) / 2 / q_a**0.5))

    assert_crosses(lambda mu: 0.05 / max(cls(mu), CLIP), fit.limit_observed)
    assert_crosses(lambda mu: q_asimov(mu) / norm.isf(0.025) ** 2, fit.limit_expected[2])
    assert fit.cls(1.0) == pytest.approx(cls(1.0), abs=2e-3)


@pytest.mark.parametrize("check", [check_fit, check_tests])
def test_results_are_those_of_pyhfs_likelihood(check):
    """Each must hold at our minima. Those must also be the lowest, which no search can promise for every workspace.

    Fewer than 1% of the workspaces have a lower one, but hypothesis draws up to seven variants of one in a row.
    """
    missed = []

    @settings(max_examples=50)
    @given(workspaces())
    def check_each(workspace):
        fit, reference = fitted(workspace)
        if fit is not None:
            check(fit, reference)
            missed.append(reference.missed)

    check_each()
    assert len(missed) > 25 and sum(missed) <= 7
