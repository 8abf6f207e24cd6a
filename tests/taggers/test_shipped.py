"""The shipped models still fit the simulation, and the formulas behind them."""

import json

import awkward as ak
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import tagbed
from tagbed.commands.training_samples import WORKING_POINT_MULTIJETS, spectrum
from tagbed.core.errors import InputError
from tagbed.detector.card import load_card
from tagbed.taggers.jet_probability import _log_jet_probability
from tagbed.taggers.model import session
from tagbed.taggers.parametrisation import deepcsv_efficiency
from tagbed.taggers.performance import LIGHT_RATES, LabelledJets, cut_for, efficiency, passing_shares
from tagbed.taggers.registry import MODELS, TAGGERS, find_tagger, shipped_model

B_TAGGERS = ["jp", "jbp", "csv", "csvv2", "csvv2_avr", "deepcsv", "cmvav2", "transformer"]
DRIFTED = "the simulation has drifted from the shipped models: run `make jet-fits models`"


def labelled(process, events, taggers, card="cms2016", **generator):
    tables = ["jets", "jet_labels"]
    batch = tagbed.Study().events(process, events, tables, taggers, changes={"generator": generator}, detector=card)
    return LabelledJets.of(batch, load_card(card)), batch["scores"]


def assert_rate(passed, rate):
    """The cut came from a sample at least as large, whose error is allowed for as well."""
    assert abs(passed.mean() - rate) < 4 * np.sqrt(2 * rate * (1 - rate) / len(passed)), DRIFTED


@pytest.fixture(scope="module")
def multijets():
    return labelled(
        "dijet", 5000, [*B_TAGGERS, "jp_negative", "jp_positive", "deepcsv_negative"], **WORKING_POINT_MULTIJETS
    )


@pytest.mark.parametrize("name", B_TAGGERS)
def test_light_rates(multijets, name):
    jets, scores = multijets
    for point, cut in find_tagger(name, "cms2016").working_points.items():
        assert_rate(scores[name][jets.having("light") & (jets.jets["pt"] > 30)] > cut, LIGHT_RATES[point])


def test_the_charm_taggers_points_and_deepcsvs_parametrisation():
    jets, scores = labelled("ttbar", 1500, ["charm_m", "deepcsv"])
    assert_rate(scores["charm_m"][jets.having("light")] > 0, 0.19)
    b = jets.having("b") & (jets.jets["pt"] < 1000)
    passed = scores["deepcsv"][b] > find_tagger("deepcsv", "cms2016").working_points["M"]
    assert_rate(passed, deepcsv_efficiency(jets.jets["pt"][b]).mean())


def test_atlas_efficiencies():
    jets, scores = labelled("ttbar", 1500, ["mv2c10", "mv2c10_flat"], "atlas_run2")
    for name, pt_min in (("mv2c10", 20), ("mv2c10_flat", 20), ("mv2c10_flat", 100)):
        for point, cut in find_tagger(name, "atlas_run2").working_points.items():
            assert_rate(scores[name][jets.having("b") & (jets.jets["pt"] > pt_min)] > cut, int(point) / 100)
    jets, scores = labelled("dijet", 800, ["qg_bdt"], "atlas_run2", **spectrum(500, 1500))
    for point, cut in find_tagger("qg_bdt", "atlas_run2").working_points.items():
        assert_rate(scores["qg_bdt"][jets.having("quark") & (jets.jets["pt"] > 500)] > cut, int(point) / 100)


def test_double_b_efficiencies():
    events = tagbed.simulate("graviton_hh", 400, taggers=["double_b"], settings={"generator.graviton_mass": 2200})
    jets = ak.flatten(events.fat_jets)
    higgs = (jets.n_b_hadrons > 1) & (abs(jets.pt - 1000) < 200) & (abs(jets.pruned_mass - 125) < 75)
    for rate, cut in zip(
        (0.75, 0.65, 0.45, 0.25), find_tagger("double_b", "cms2016").working_points.values(), strict=True
    ):
        assert_rate(ak.to_numpy(jets.double_b[higgs]) > cut, rate)


def test_negative_taggers_see_light_jets_nearly_as_positive_ones_do_and_few_b_jets(multijets):
    (jets, scores), cut = multijets, find_tagger("jp", "cms2016").working_points["L"]
    rate = {
        (kind, side): np.mean(scores[f"jp_{side}"][jets.having(kind)] > cut)
        for kind in ("b", "light")
        for side in ("negative", "positive")
    }
    assert 0.5 < rate["light", "negative"] / rate["light", "positive"] < 1
    assert rate["b", "negative"] < 0.4 * rate["b", "positive"]
    assert np.array_equal(np.maximum(scores["jp_positive"], 0), np.maximum(scores["jp"], 0))


def test_every_name_has_a_model_trained_on_training_events_and_all_are_small():
    for name in TAGGERS:
        card = "atlas_run2" if name.startswith(("mv2", "qg_")) else "cms2016"
        assert {own["role"] for own in find_tagger(name, card).model.training["samples"].values()} == {"train"}
    assert sum(file.stat().st_size for file in MODELS.glob("*/*")) < 15e6


@given(st.lists(st.floats(0.005, 1), min_size=1, max_size=12))
def test_the_jet_probability_is_fishers_combination(probabilities):
    ours = _log_jet_probability(np.log(probabilities), np.zeros(len(probabilities), int), 1)
    assert np.exp(ours[0]) == pytest.approx(stats.combine_pvalues(probabilities).pvalue)


@given(st.integers(0, 10**6), st.floats(0.05, 0.95))
def test_cuts_and_weighted_errors(seed, rate):
    rng = np.random.default_rng(seed)
    score, weight = rng.normal(size=2000), rng.exponential(size=2000)
    cut = cut_for(score, weight, rate)
    assert abs(passing_shares(score, weight, np.array([cut]))[0] - rate) <= weight.max() / weight.sum()
    replicas = rng.poisson(size=(400, 2000)) * weight
    spread = np.std(replicas @ (score > cut) / replicas.sum(axis=1))
    assert efficiency(score > cut, weight).error == pytest.approx(spread, rel=5 / np.sqrt(800))


@pytest.mark.parametrize("name", ["deepcsv", "soft_muon"])
def test_training_is_reproducible_and_its_file_is_a_tagger(tmp_path, name):
    first, second = (tagbed.train(name, tmp_path / folder, size=0.01)[0] for folder in "ab")
    assert first.read_bytes() == second.read_bytes()
    jets, scores = labelled("ttbar", 1500, [first])
    assert scores[name][jets.having("b")].mean() > scores[name][jets.having("light")].mean() + 0.05
    with pytest.raises(InputError, match="exists"):
        tagbed.train(name, tmp_path / "a")
    first.write_text(json.dumps(json.loads(first.read_text()) | {"format": 2}))
    with pytest.raises(InputError, match="format 2"):
        find_tagger(first, "cms2016")


@pytest.mark.parametrize("algorithm", ["csvv2", "deepcsv"])
def test_a_networks_bits_do_not_depend_on_a_jets_place_in_its_batch(algorithm):
    model = shipped_model(algorithm, "cms2016")
    inputs = np.random.default_rng(1).integers(0, 6, (2100, session(model.graph).get_inputs()[0].shape[1])) / 2
    inputs = inputs.astype(np.float32)
    for size in (1, 3, 7):
        parts = [model.run(inputs[first : first + size]) for first in range(0, len(inputs), size)]
        assert np.array_equal(np.concatenate(parts), model.run(inputs))
