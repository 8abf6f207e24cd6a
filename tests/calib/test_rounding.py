"""No method's result jumps with the last bits of the simulation's weights, or with their normalisation.

The events are made up, and few: thin bins are where sums of equal weights tie or cancel exactly.
"""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from tagbed.calib.measurement import measure
from tagbed.calib.method import changed
from tagbed.calib.registry import METHODS
from tagbed.calib.samples import Data, Simulation, observable
from tagbed.calib.selections.classifier import Classifier
from tagbed.core.schema.objects import ELECTRONS, JET_LABELS, MUONS
from tagbed.core.tables import Table, offsets_of

# These need the simulation at the data's luminosity, since they subtract it from the data.
NEED_LUMINOSITY = ("tag_and_probe", "transport", "likelihood")
FITS = ("likelihood", "kin", "single_lepton_tnp", "ttbar_charm", "joint_likelihood", "system8")
SLOW = (*FITS, "tag_and_probe", "transport", "iterative_fit")

# The toy's events with leptons, and for other methods the arguments of `with_muons_in_jets`.
DILEPTON, SINGLE_LEPTON = {"kind": "e_mu"}, {"kind": "muon"}
WORLDS = {
    "tag_and_probe": DILEPTON,
    "transport": DILEPTON,
    "likelihood": DILEPTON,
    "kin": DILEPTON,
    "tag_count": DILEPTON,
    "iterative_fit": DILEPTON,
    "joint_likelihood": DILEPTON | {"paired": True},
    "single_lepton_tnp": SINGLE_LEPTON,
    "ttbar_charm": SINGLE_LEPTON,
    "w_plus_c": {"n_jets": 1, "lepton": True},
    "top_mistag": {"lepton": True},
    "double_b_lifetime": {"prongs": 2},
}
EVENTS = {"joint_likelihood": 3000, "single_lepton_tnp": 1000, "ttbar_charm": 3000, "top_mistag": 2000}
CUTS = {"L": 0.25, "M": 0.5, "T": 0.75}
MEAN_SCORES = np.array([0.2, 0.4, 1.2])  # of light, c and b jets


def with_muons_in_jets(toy, rng, events, pt_edges, n_jets=2, prongs=1, lepton=False):
    """Jets that serve as every collection, with a soft muon in most prongs, and perhaps an isolated muon."""
    tables, per_event, size = toy.batch(rng, events, 1.0, kind="muon"), np.full(events, n_jets), n_jets * events
    eta, phi = rng.uniform(-2, 2, size), rng.uniform(-np.pi, np.pi, size)
    flavour = rng.choice(3, events, p=[0.3, 0.3, 0.4]).repeat(n_jets)
    pt = pt_edges[0] * (pt_edges[-1] / pt_edges[0]) ** rng.beta(1, 2.5, events).repeat(n_jets)
    floats = {"pt": pt, "eta": eta, "phi": phi, "mass": 0.1 * pt, "jvt": 1.0, "tau_1": 1.0, "tau_2": 0.5}
    floats |= {"pruned_mass": 100.0, "soft_drop_mass": 100.0}
    columns = {name: np.full(size, column, np.float32) for name, column in floats.items()}
    columns |= {"n_track": rng.poisson(11, size), "fat_jet": np.tile(np.arange(n_jets), events)}
    jets = Table.from_columns(columns, offsets_of(per_event))
    subjets = Table(jets.rows.repeat(prongs), prongs * jets.offsets)
    subjets.rows["eta"] += 0.3 * (subjets.local_index % prongs)

    muons = toy.table(
        MUONS, subjets.counts, eta=subjets["eta"], phi=subjets["phi"], pt=rng.uniform(4, 24, len(subjets))
    )
    muons.rows["eta"] += rng.gamma(3, np.array([0.15, 0.2, 0.45])[flavour.repeat(prongs)]) / (2 * muons["pt"])
    muons.rows["charge"] = np.where(rng.random(len(muons)) < np.where(flavour == 1, 0.9, 0.5).repeat(prongs), 1, -1)
    if lepton:
        isolated = tables["muons"].rows
        isolated["charge"] = -1
        both = np.column_stack([isolated, muons.rows.reshape(events, -1)])
        muons = Table(both.ravel(), muons.offsets + np.arange(events + 1))
        tables["met"].rows["pt"] += 30
    labels = {
        "flavour": np.array([0, 4, 5])[flavour],
        "n_b_hadrons": flavour,
        "parton_flavour": np.where(rng.random(size) < 0.2 + 0.3 * np.abs(eta), 1, 21),
        "true_pt": 0.9 * pt,
    }
    fat_jets = Table.from_columns(columns | {"pt": columns["pt"] + 400}, jets.offsets)
    tables |= {"jets": jets, "small_jets": jets, "fat_jets": fat_jets, "subjets": subjets, "muons": muons}
    return tables | {
        "electrons": toy.table(ELECTRONS, 0 * per_event),
        "jet_labels": toy.table(JET_LABELS, per_event, **labels),
    }


def made_up(toy, rng, method, events):
    """The method's first two processes, with a score for the tagger and for each helper."""
    world, batches = WORLDS.get(method.name, {}), {}
    for process, size in zip(method.recipe.kinds, (events, events // 5), strict=False):
        if "kind" not in world:
            tables = with_muons_in_jets(toy, rng, size, method.axis.edges, **world)
        else:
            world = {"kind": "z", "fractions": (0.9, 0.05, 0.05)} if process == "z_jets" else world
            tables = toy.batch(rng, size, 1.0, **{"fractions": (0.25, 0.15, 0.6)} | world)
            tables["muons"].rows["charge"] *= np.where(rng.random(len(tables["muons"])) < 0.03, -1, 1).astype(np.int8)
        means = MEAN_SCORES[np.maximum(tables["jet_labels"]["flavour"] - 3, 0)]
        scores = {name: rng.exponential(means).astype(np.float32) for name in ("toy", *method.recipe.helpers)}
        tables["scores"] = Table.from_columns(scores, tables["jets"].offsets)
        batches[process] = tables | ({"small_scores": tables["scores"]} if "small_jets" in tables else {})
    helpers = {name: SimpleNamespace(name=name, working_points=CUTS) for name in method.recipe.helpers}
    return replace(Simulation.mix(batches, 1, "mc"), helpers=helpers)


WEIGHTS = {
    "equal": lambda rng, size: np.ones(size),
    "signed": lambda rng, size: np.where(rng.random(size) < 0.15, -1.0, 1.0),
    "two sizes": lambda rng, size: rng.choice([0.5, 1.5], size),
    "unequal": lambda rng, size: rng.lognormal(0, 0.5, size),
}
SEEDS = st.integers(0, 2**32)
SCALES = st.sampled_from([1 + 2e-16, 0.1, 1 / 3]) | st.floats(-6, 6).map(lambda power: 10.0**power)
TYPES = st.sampled_from([np.float64, np.float32])


def rounded(weight, scale, dtype, rng):
    """The weights in other units, each moved on its own by a few last bits of a double, and stored as this type."""
    return (scale * weight * (1 + np.finfo(float).eps * rng.integers(-2, 3, len(weight)))).astype(dtype)


def tolerances(name):
    """For the value and for its errors, as shares of the total error.

    Single precision moves a count of N by 6e-8 sqrt(N) of its error, which is 4e-6 here. MIGRAD, which finishes a fit
    where Newton's method cannot, stops within 1e-6 of the least -ln L, so each of two fits is off by up to 1.4e-3 of an
    error. Errors are differences of values over a 16th of an error.
    """
    of_value = 3e-3 if name in FITS else 1e-5
    return {"value": of_value, "stat": 16 * of_value, "syst": 16 * of_value}


@pytest.mark.parametrize("name", METHODS)
def test_no_result_moves_with_rounding_or_normalisation(toy, monkeypatch, name):
    monkeypatch.setattr("tagbed.calib.measurement.DIRECTIONS", 10)
    method, measured = changed(METHODS[name], replicas=min(METHODS[name].replicas, 20)), []

    @settings(max_examples=3 if name in SLOW else 20, phases=[Phase.explicit, Phase.generate])
    @given(SEEDS, st.sampled_from(list(WEIGHTS)), SCALES, TYPES)
    @example(1, "equal", 1e6 / 3, np.float64)
    @example(2, "signed", 1e-6, np.float64)
    @example(3, "two sizes", 0.1, np.float32)
    @example(4, "unequal", 1 + 2e-16, np.float32)
    def check(seed, weights, scale, dtype):
        rng = np.random.default_rng(seed)
        data, simulation = (made_up(toy, rng, method, EVENTS.get(name, 600)) for _ in range(2))
        weight, luminosity = WEIGHTS[weights](rng, len(simulation.weight)), 1 / scale if name in NEED_LUMINOSITY else 1
        first, second = (
            measure(method, Data(observable(data.tables), luminosity), replace(simulation, weight=weight), toy.tagger)
            for weight, luminosity in ((weight, 1.0), (rounded(weight, scale, dtype, rng), luminosity))
        )
        assert second.status.tolist() == first.status.tolist()
        measured.append(first.ok[:, -1].any())
        for quantity, tolerance in tolerances(name).items():
            allowed = tolerance * np.hypot(first.stat, first.syst) + 1e-5 * np.abs(first.value)  # an error may be 0
            moved = np.abs(getattr(second, quantity) - getattr(first, quantity))
            assert np.all((moved <= allowed)[first.ok]), quantity

    check()
    assert np.mean(measured) > 0.5


@settings(max_examples=8)
@given(SEEDS, st.sampled_from(list(WEIGHTS)), SCALES, TYPES)
def test_a_classifier_keeps_its_bits(seed, weights, scale, dtype):
    rng = np.random.default_rng(seed)
    features, fold, weight = rng.normal(size=(600, 3)), rng.integers(2, size=600), WEIGHTS[weights](rng, 600)
    first, second = (
        Classifier.train(features, fold, features.sum(axis=1) > 0, weight)(features, fold)
        for weight in (weight, rounded(weight, scale, dtype, rng))
    )
    assert np.array_equal(first, second)


def test_a_classifier_follows_the_weights():
    """With inputs that tell nothing, its output is the signal's share of the weight: 4/5, where 1/2 is its count."""
    is_signal, fold = np.arange(400) % 2 == 0, np.arange(400) // 200
    classifier = Classifier.train(np.zeros((400, 1)), fold, is_signal, np.where(is_signal, 4e-6, 1e-6))
    assert classifier(np.zeros((2, 1)), np.arange(2)) == pytest.approx(0.8)


def test_replicas_of_data_are_poisson_and_those_of_simulation_gaussian_even_at_weight_one(toy):
    rng, seen = np.random.default_rng(1), []
    method = changed(METHODS["matrix"], replicas=5, sources=())
    data, simulation = (made_up(toy, rng, method, 600) for _ in range(2))

    def estimate(data, mc, inputs):
        seen.append([np.all(counts["probes"] % 1 == 0) for counts in (data, mc)])
        return METHODS["matrix"].estimate(data, mc, inputs)

    simulation = replace(simulation, weight=np.ones(len(simulation.weight)))
    measure(changed(method, estimate=estimate), Data(observable(data.tables), 1.0), simulation, toy.tagger)
    whole_data, whole_simulation = np.transpose(seen)
    assert whole_data.all() and np.count_nonzero(~whole_simulation) == method.replicas
