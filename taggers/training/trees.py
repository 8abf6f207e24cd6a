"""The boosted decision trees: soft leptons, cMVAv2, charm, double-b, MV2c10 and quark/gluon."""

from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper
from skl2onnx import to_onnx
from sklearn.ensemble import HistGradientBoostingClassifier

from tagbed.core.tables import Array
from tagbed.taggers.inputs.atlas import CELLS, track_cells
from tagbed.taggers.model import Model
from tagbed.taggers.performance import LabelledJets
from tagbed.taggers.training.jets import Examples, Task, balanced, examples, flavour_classes, spectrum_bins

_OPSETS = {"": 17, "ai.onnx.ml": 3}
_TTBAR_LIKE = (4, 1, 3)  # b : c : light, with the backgrounds as in CSVv2
DOUBLE_B_PT = (300.0, 2500.0)
_QUARK_GLUON_TRIALS = 20


def _boosted(inputs: Array, signal: Array, weight: Array, seed: int, **shape: Any) -> onnx.ModelProto:
    """Boosting stops once a held-out tenth of the jets gains no more."""
    defaults = {"min_samples_leaf": 50, "l2_regularization": 5.0, "n_iter_no_change": 15, "tol": 2e-5}
    trees = HistGradientBoostingClassifier(early_stopping=True, random_state=seed, **(defaults | shape))
    trees.fit(inputs, signal.astype(np.int64), sample_weight=weight)
    graph: onnx.ModelProto = to_onnx(
        trees, name="trees", initial_types=_typed(inputs), options={"zipmap": False}, target_opset=_OPSETS
    )
    return _without_defaults(graph)


def _typed(inputs: Array) -> list[tuple[str, Any]]:
    from skl2onnx.common.data_types import FloatTensorType

    return [("inputs", FloatTensorType([None, inputs.shape[1]]))]


def _without_defaults(graph: onnx.ModelProto) -> onnx.ModelProto:
    """Without the nodes' hit rates, which are all 1."""
    for node in graph.graph.node:
        for attribute in [attribute for attribute in node.attribute if attribute.name == "nodes_hitrates"]:
            node.attribute.remove(attribute)
    return graph


def _with_graph(model: Model, graph: onnx.ModelProto) -> Model:
    return replace(model, graph=graph.SerializeToString())


def _b_against_rest(task: Task, model: Model, jets: Examples, weight: Array, **shape: Any) -> Model:
    return _with_graph(model, _boosted(jets.inputs, jets.flavour == 0, weight, task.seed, **shape))


def soft_lepton(task: Task) -> Model:
    jets = examples(task, task.untrained, ["multijet", "ttbar"])
    jets = jets.where(~np.isnan(jets.inputs[:, 0]))
    weight = balanced(spectrum_bins(jets.jets), jets.flavour, _TTBAR_LIKE)
    return _b_against_rest(task, task.untrained, jets, weight, max_iter=100, max_leaf_nodes=16)


def cmvav2(task: Task) -> Model:
    """On ttbar jets, to which the networks that feed it were not fitted."""
    jets = examples(task, task.untrained, ["ttbar"])
    weight = balanced(spectrum_bins(jets.jets), jets.flavour, _TTBAR_LIKE)
    return _b_against_rest(task, task.untrained, jets, weight, max_iter=80, max_leaf_nodes=20, learning_rate=0.12)


def charm(task: Task) -> Model:
    """On multijets, whose vertex categories are reweighted to those of ttbar.

    The paper's depths and learning rate go with far more jets. Trees of 32 leaves at twice the rate do as well here.
    """
    jets, ttbar = (examples(task, task.untrained, [name]) for name in ("multijet", "ttbar"))
    cells, wanted = (3 * own.flavour + own.column("category").astype(np.int64) for own in (jets, ttbar))
    graphs = []
    for background, depth in ((2, 15), (0, 8)):
        own = np.isin(jets.flavour, (1, background))
        is_charm = jets.flavour[own] == 1
        weight = balanced(spectrum_bins(jets.jets[own]), is_charm.astype(np.int64), (1, 1))
        shares = np.bincount(wanted, minlength=9).reshape(3, 3) / np.bincount(ttbar.flavour)[:, None]
        weight = weight * (shares.ravel()[cells[own]] / np.bincount(cells[own], weight)[cells[own]]) * len(weight) / 2
        shape = {"max_iter": 200, "max_leaf_nodes": 32, "max_depth": depth, "learning_rate": 0.1}
        graphs.append(_boosted(jets.inputs[own], is_charm, weight, task.seed, **shape))
    return _with_graph(task.untrained, _side_by_side(graphs))


def _side_by_side(classifiers: list[onnx.ModelProto]) -> onnx.ModelProto:
    """One graph whose columns are the signal probabilities of classifiers with the same input."""
    graphs = [
        onnx.compose.add_prefix_graph(own.graph, f"{k}_", rename_inputs=False) for k, own in enumerate(classifiers)
    ]
    nodes = [
        helper.make_node("Concat", [graph.output[-1].name for graph in graphs], ["all"], axis=1),
        helper.make_node("Constant", [], ["signals"], value_ints=range(1, 2 * len(graphs), 2)),
        helper.make_node("Gather", ["all", "signals"], ["probabilities"], axis=1),
    ]
    output = helper.make_tensor_value_info("probabilities", onnx.TensorProto.FLOAT, [None, len(graphs)])
    joined = helper.make_graph(
        [*(n for graph in graphs for n in graph.node), *nodes], "trees", graphs[0].input, [output]
    )
    opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
    return helper.make_model(joined, opset_imports=opsets, ir_version=classifiers[0].ir_version)


def double_b(task: Task) -> Model:
    """H -> bb against multijets, with the same pT spectrum."""

    def signal(labelled: LabelledJets) -> Array:
        return np.where(labelled.boosted(DOUBLE_B_PT) & (labelled.labels["n_b_hadrons"] > 1), 0, -1)

    def background(labelled: LabelledJets) -> Array:
        return np.where(labelled.boosted(DOUBLE_B_PT), 1, -1)

    higgs = examples(task, task.untrained, [f"graviton_{mass}" for mass in (900, 1400, 2200, 3600)], signal)
    multijets = examples(task, task.untrained, ["boosted_multijet"], background)
    jets = Examples(higgs.names, *map(np.concatenate, zip(higgs[1:], multijets[1:], strict=True)))
    weight = balanced(np.searchsorted(np.geomspace(*DOUBLE_B_PT, 9), jets.jets["pt"]), jets.flavour, (1, 1))
    return _b_against_rest(task, task.untrained, jets, weight, max_iter=400, max_leaf_nodes=16, learning_rate=0.06)


def mv2c10(task: Task) -> Model:
    """The b jets are reweighted to the spectrum of the background, which is 7% c and 93% light jets."""
    flavour, (cell, jet) = flavour_classes(task.labelled("ttbar")), track_cells(task.sample("ttbar"))
    counts = [1 + np.bincount(cell[flavour[jet] == k], minlength=np.prod(CELLS)).reshape(CELLS) for k in range(3)]
    model = task.untrained.with_constants(track_counts=np.array(counts).tolist())
    jets = examples(task, model, ["ttbar"])
    bins = spectrum_bins(jets.jets)
    weight = balanced(bins, jets.flavour, (1.0, 0.07, 0.93), np.bincount(bins[jets.flavour > 0]))
    return _b_against_rest(task, model, jets, weight, max_iter=300, max_leaf_nodes=32, learning_rate=0.08)


def quark_gluon(task: Task) -> Model:
    """LightGBM with 100 trees of up to 224 leaves, tuned by Optuna, on flat pT spectra (ATLAS q/g section 5)."""
    import lightgbm
    import optuna
    from onnxmltools import convert_lightgbm
    from onnxmltools.convert.common.data_types import FloatTensorType

    def classes(labelled: LabelledJets) -> Array:
        return np.select([labelled.having("quark"), labelled.having("gluon")], [0, 1], -1)

    jets = examples(task, task.untrained, ["soft_multijet", "hard_multijet"], classes)
    bins = np.searchsorted(np.geomspace(20, 2000, 21)[1:-1], jets.jets["pt"])
    weight = balanced(bins, jets.flavour, (1, 1), np.ones(20))
    held_out = np.random.default_rng(task.seed).random(len(weight)) < 0.2
    fixed = {"objective": "binary", "verbose": -1, "seed": task.seed, "deterministic": True, "force_row_wise": True}

    def dataset(mask: Array) -> lightgbm.Dataset:
        return lightgbm.Dataset(jets.inputs[mask], jets.flavour[mask] == 0, weight=weight[mask])

    def held_out_loss(trial: optuna.Trial) -> float:
        shape = {
            "num_leaves": trial.suggest_int("num_leaves", 8, 224, log=True),
            "learning_rate": trial.suggest_float("learning_rate", 0.03, 0.3, log=True),
            "min_data_in_leaf": trial.suggest_int("min_data_in_leaf", 20, 1000, log=True),
            "lambda_l2": trial.suggest_float("lambda_l2", 0.01, 100, log=True),
        }
        booster = lightgbm.train(fixed | shape, dataset(~held_out), 100, [dataset(held_out)], ["held_out"])
        return float(booster.best_score["held_out"]["binary_logloss"])

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=task.seed))
    study.optimize(held_out_loss, _QUARK_GLUON_TRIALS)
    booster = lightgbm.train(fixed | study.best_params, dataset(np.ones_like(held_out)), 100)
    types = [("inputs", FloatTensorType([None, len(jets.names)]))]
    graph = convert_lightgbm(booster, "trees", types, zipmap=False)
    return replace(_with_graph(task.untrained, _without_defaults(graph)), training={"tuned": study.best_params})
