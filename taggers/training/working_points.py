"""The working points of each algorithm, set on samples that it was not fitted to."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.polynomial.polynomial import polyvander
from scipy.optimize import minimize
from scipy.special import expit

from tagbed.core.tables import Array
from tagbed.taggers.model import Model
from tagbed.taggers.parametrisation import PT_RANGE, PT_SCALE
from tagbed.taggers.performance import FLAVOURS, LIGHT_PT_MIN, LIGHT_RATES, LabelledJets, cuts_for
from tagbed.taggers.training.jets import Task

B_EFFICIENCIES = {"85": 0.85, "77": 0.77, "70": 0.70, "60": 0.60}  # ATLAS b section 3
QUARK_EFFICIENCIES = {"80": 0.8, "70": 0.7, "60": 0.6, "50": 0.5}  # ATLAS q/g section 5
HIGGS_EFFICIENCIES = {"L": 0.75, "M1": 0.65, "M2": 0.45, "T": 0.25}  # CMS section 6.2, near 1 TeV
HIGGS_PT = (800.0, 1200.0)
CHARM_RATES = {"L": (0.91, 0.36), "M": (0.19, 0.17), "T": (0.012, 0.20)}  # of light and b jets, CMS table 3
_CVSB_RATES = {"L": 0.4, "M": 0.2, "T": 0.1}  # of b jets, for CvsB alone

_B_PT_EDGES = [30.0, 40.0, 50.0, 60.0, 75.0, 90.0, 110.0, 140.0, 200.0, 300.0]
QUARK_PT_EDGES = [40.0, 70.0, 120.0, 200.0, 320.0, 500.0, 600.0, 800.0, 1000.0, 1200.0, 1500.0]
_LEAST_JETS_IN_BIN = 20
_DEGREE = {"b": 4, "c": 3, "light": 3}


def light_jets(labelled: LabelledJets) -> Array:
    """Those of multijets on which L, M and T are set."""
    mask: Array = labelled.having("light") & (labelled.jets["pt"] > LIGHT_PT_MIN)
    return mask


def _percentiles(score: Array, pt: Array, edges: list[float]) -> dict[str, object]:
    """A bin with few jets takes the quantiles of all."""
    pt_bin, levels = np.searchsorted(edges, pt), np.linspace(0, 1, 101)
    samples = (
        score[pt_bin == k] if np.sum(pt_bin == k) >= _LEAST_JETS_IN_BIN else score for k in range(len(edges) + 1)
    )
    quantiles = [[float(f"{value:.9g}") for value in np.quantile(own, levels, method="nearest")] for own in samples]
    return {"pt_edges": edges, "quantiles": quantiles}


def _flat(efficiencies: Mapping[str, float]) -> dict[str, float]:
    return {name: round(1 - value, 6) for name, value in efficiencies.items()}


def _mv2c10(task: Task, model: Model) -> Model:
    labelled, score = task.labelled("ttbar_points"), task.jets("ttbar_points").scores(model)["mv2c10"]
    b = labelled.having("b")
    points = {"mv2c10": cuts_for(score[b], labelled.weight[b], B_EFFICIENCIES), "mv2c10_flat": _flat(B_EFFICIENCIES)}
    percentiles = _percentiles(score[b], labelled.jets["pt"][b], _B_PT_EDGES)
    return replace(model, working_points=points).with_constants(percentiles=percentiles)


def _quark_gluon(task: Task, model: Model) -> Model:
    """On the training's own jets, whose four inputs leave little to overfit."""
    scores, pts = [], []
    for name, (low, high) in {"soft_multijet": (0.0, 500.0), "hard_multijet": (500.0, np.inf)}.items():
        labelled = task.labelled(name)
        pt = labelled.jets["pt"]
        chosen = labelled.having("quark") & (pt > low) & (pt <= high)
        scores.append(task.jets(name).scores(model)[model.algorithm][chosen])
        pts.append(pt[chosen])
    percentiles = _percentiles(np.concatenate(scores), np.concatenate(pts), QUARK_PT_EDGES)
    points = {model.algorithm: _flat(QUARK_EFFICIENCIES)}
    return replace(model, working_points=points).with_constants(percentiles=percentiles)


def _double_b(task: Task, model: Model) -> Model:
    labelled, score = task.labelled("graviton_points"), task.jets("graviton_points").scores(model)["double_b"]
    higgs = labelled.boosted(HIGGS_PT) & (labelled.labels["n_b_hadrons"] > 1)
    return replace(
        model, working_points={"double_b": cuts_for(score[higgs], labelled.weight[higgs], HIGGS_EFFICIENCIES)}
    )


def corner_cuts(cvsl: Array, cvsb: Array, labelled: LabelledJets) -> dict[str, list[float]]:
    """For each point, the two cuts that keep most c jets and no more light and b jets than the paper's."""
    taggable = labelled.counted & labelled.jets["taggable"]
    edges = [np.unique([-1e-3, *np.quantile(score[taggable], np.linspace(0, 1, 400))]) for score in (cvsl, cvsb)]
    shares = {}
    for kind in FLAVOURS:
        own = labelled.having(kind)
        counts = np.histogram2d(cvsl[own], cvsb[own], edges, weights=labelled.weight[own])[0]
        shares[kind] = counts[::-1, ::-1].cumsum(axis=0).cumsum(axis=1)[::-1, ::-1] / labelled.weight[own].sum()
    cuts = {}
    for name, (light, b) in CHARM_RATES.items():
        allowed = np.where((shares["light"] <= light) & (shares["b"] <= b), shares["c"], -1.0)
        best = np.unravel_index(np.argmax(allowed), allowed.shape)
        cuts[name] = [float(own[k]) for own, k in zip(edges, best, strict=True)]
    return cuts


def _charm_points(task: Task, model: Model, cvsl: str, cvsb: str) -> dict[str, dict[str, float]]:
    labelled, scores = task.labelled("ttbar_points"), task.jets("ttbar_points").scores(model)
    light, b = labelled.having("light"), labelled.having("b")
    return {
        cvsl: cuts_for(scores[cvsl][light], labelled.weight[light], LIGHT_RATES),
        cvsb: cuts_for(scores[cvsb][b], labelled.weight[b], _CVSB_RATES),
    }


def _charm(task: Task, model: Model) -> Model:
    scores = task.jets("ttbar_points").scores(model)
    cuts = corner_cuts(scores["cvsl"], scores["cvsb"], task.labelled("ttbar_points"))
    points = _charm_points(task, model, "cvsl", "cvsb") | {f"charm_{name.lower()}": {name: 0.0} for name in cuts}
    return replace(model, working_points=points).with_constants(cuts=cuts)


def _logistic_fit(passed: Array, pt: Array, degree: int) -> list[float]:
    """Maximum likelihood, held finite by a weak prior. The sample is weighted in pT alone, so weights are left out."""
    powers = polyvander(np.log(pt / PT_SCALE).astype(np.float64), degree)

    def cost(coefficients: Array) -> tuple[float, Array]:
        logit = powers @ coefficients
        value = np.sum(np.logaddexp(0, logit) - passed * logit) + 0.01 * coefficients @ coefficients
        return float(value), (expit(logit) - passed) @ powers + 0.02 * coefficients

    return [round(float(value), 5) for value in minimize(cost, np.zeros(degree + 1), jac=True).x]


def _deepcsv(task: Task, model: Model) -> Model:
    model = _light_rates(task, model)
    labelled, score = task.labelled("ttbar_wide"), task.jets("ttbar_wide").scores(model)["deepcsv"]
    pt, fitted = labelled.jets["pt"], {}
    for kind, degree in _DEGREE.items():
        own = labelled.having(kind) & (pt < PT_RANGE[1])
        points = model.working_points["deepcsv"].items()
        fitted[kind] = {name: _logistic_fit(score[own] > cut, pt[own], degree) for name, cut in points}
    points_of_scores = {**model.working_points, **_charm_points(task, model, "deepcsv_cvsl", "deepcsv_cvsb")}
    return replace(model, working_points=points_of_scores, training={"parametrisation": fitted})


def _light_rates(task: Task, model: Model) -> Model:
    labelled, scores = task.labelled("multijet_points"), task.jets("multijet_points").scores(model)
    light, names = light_jets(labelled), ("jp", "jbp") if model.algorithm == "jp" else (model.algorithm,)
    points = {name: cuts_for(scores[name][light], labelled.weight[light], LIGHT_RATES) for name in names}
    return replace(model, working_points=points)


_SPECIAL = {
    "deepcsv": _deepcsv,
    "charm": _charm,
    "double_b": _double_b,
    "mv2c10": _mv2c10,
    "qg_ntrack": _quark_gluon,
    "qg_bdt": _quark_gluon,
}


def with_working_points(task: Task, model: Model) -> Model:
    return _SPECIAL.get(model.algorithm, _light_rates)(task, model)
