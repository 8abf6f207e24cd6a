"""No result comes from another model, function or processor than the one that was asked for."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import awkward as ak
import h5py
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from sklearn.linear_model import LogisticRegression

import tagbed
from tagbed import InputError, Study
from tagbed.calib.methods import recipes
from tagbed.commands import simulate as api
from tagbed.formats.samples import open_sample
from tagbed.production import resume, workers
from tagbed.taggers import model, registry

NO_PILEUP = {"pileup": 0}
RECIPE = replace(recipes.E_MU, processes={"ttbar_dilepton": recipes.E_MU.processes["ttbar_dilepton"]})
# DeepCSV as it was shipped with format 1.
FINGERPRINT_OF_FORMAT_1, MEDIUM_CUT_OF_FORMAT_1 = "13683c85cb1af2b088ff", 0.567093014717102


def save_model(path, factor):
    """score = factor * pT, with the factor in a file beside the model."""
    jets, score = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 1]) for name in ("jets", "score"))
    weights = numpy_helper.from_array(np.full((1, 1), factor, "f4"), "w")
    graph = helper.make_graph([helper.make_node("MatMul", ["jets", "w"], ["score"])], "g", [jets], [score], [weights])
    whole = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    path.with_suffix(".onnx.data").unlink(missing_ok=True)
    onnx.save(whole, path, save_as_external_data=True, location=f"{path.name}.data", size_threshold=0)
    return path.read_bytes()


def test_a_model_retrained_only_in_its_file_of_weights_gets_new_scores(tmp_path):
    path, graphs = tmp_path / "mine.onnx", set()
    for factor in (2.0, 3.0):
        graphs.add(save_model(path, factor))
        batch = Study(changes=NO_PILEUP).events("ttbar", 5, ["jets"], [tagbed.Tagger(path, ["pt"])])
        taggable = batch["jets"]["taggable"]
        assert batch["scores"]["mine"][taggable] == pytest.approx(factor * batch["jets"]["pt"][taggable])
    assert len(graphs) == 1
    path.with_suffix(".onnx.data").unlink()
    with pytest.raises(InputError, match=r"mine\.onnx\.data"):
        tagbed.Tagger(path, ["pt"])


def test_a_distortion_that_reads_a_loop_variable_acts_with_each_value():
    def lose_tracks(step, tables, uniform):
        return uniform > loss if step == "tracks" else None

    study, tracks = Study(distortion=lose_tracks, changes=NO_PILEUP), []
    for loss in (0.0, 0.9):  # noqa: B007
        tracks.append(len(study.events("ttbar", 10, ["jet_tracks"], role="data")["jet_tracks"]))
        tracks.append(study.samples(RECIPE, 0.003).pseudo_data.data.tables["jets"]["taggable"].sum())
    assert tracks[2] < 0.3 * tracks[0] and tracks[3] < tracks[1]


def test_two_taggers_of_one_name_each_get_their_own_cuts():
    study = Study(distortion="none", changes=NO_PILEUP)
    taggers = [tagbed.Tagger(lambda jets, k=k: k * jets[:, 0], ["track_ip3d_significance_1"]) for k in (1, 2)]
    first, second = (study.samples(RECIPE, 0.03, tagger=tagger).tagger.working_points for tagger in taggers)
    assert second["L"] == pytest.approx(2 * first["L"])
    assert list(study.record()["working_points"].values()) == [first, second]


def test_the_results_list_every_sample_of_a_study_and_of_its_copies():
    study = Study(distortion="none", changes=NO_PILEUP)
    replace(study, seed=2).samples(RECIPE, 0.003)
    study.simulation(replace(RECIPE, luminosity={"quick": 0.003}), {"conditions.material": 1.5})
    study.gathered("ttbar", 2, (), lambda batch: {"weight": batch["events"]["weight"]})
    listed = [
        (row["role"], row["seed"], row["settings"]["conditions"]["material"]) for row in study.record()["samples"]
    ]
    assert listed == [("data", 2, 1.0), ("mc", 2, 1.0), ("mc", 1, 1.5), ("mc", 1, 1.0)]


def edited_copy(sample, path, format_version=2, **changes):
    shutil.copy(sample, path)
    with h5py.File(path, "r+") as file:
        description = json.loads(file.attrs["description"]) | changes
        if format_version == 1:
            del description["working_points"], description["processor"]
        file.attrs.update(tagbed_sample_format=format_version, description=json.dumps(description))
    return path


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    mine = tagbed.Tagger(lambda jets: jets[:, 0], ["sv_mass"], name="mine", working_points={"M": 1.5})
    tagbed.simulate(
        "ttbar", 100, pileup=0, taggers=["deepcsv", mine], out=(path := tmp_path_factory.mktemp("s") / "a.h5")
    )
    return path


def test_stored_scores_keep_their_cuts_after_the_taggers_code_has_changed(sample, monkeypatch):
    monkeypatch.setattr(model, "_CODE", "0" * 20)
    figures = tagbed.evaluate(sample, tagger="deepcsv").figures
    assert figures["deepcsv_M_cut"] == registry.find_tagger("deepcsv", "cms2016").working_points["M"]
    assert figures["mine_M_cut"] == 1.5


def test_scores_of_format_1_keep_the_cuts_of_the_tagger_that_made_them(sample, tmp_path):
    for fingerprint, cut in ((FINGERPRINT_OF_FORMAT_1, MEDIUM_CUT_OF_FORMAT_1), ("1" * 20, None)):
        old = edited_copy(sample, tmp_path / "old.h5", 1, taggers={"deepcsv": fingerprint, "mine": ""})
        assert tagbed.load(old).attrs["working_points"].get("deepcsv", {}).get("M") == cut


def test_scores_of_two_models_under_one_name_are_not_mixed(sample, tmp_path):
    retrained = edited_copy(
        sample, tmp_path / "b.h5", seed=2, taggers={"deepcsv": f"{'1' * 20}-{'2' * 20}", "mine": ""}
    )
    with pytest.raises(InputError, match="different models"):
        tagbed.evaluate([sample, retrained])
    with pytest.raises(InputError, match="different models"):
        tagbed.calibrate("tag_and_probe", edited_copy(retrained, tmp_path / "c.h5", role="data"), sample, "deepcsv")


@pytest.mark.parametrize("name", ["tau", "x", "E", "rapidity", "fields", "flavour", ".", 7])
def test_a_score_cannot_have_the_name_of_what_jets_have_already(name, sample, tmp_path):
    with pytest.raises(InputError, match="cannot be named"):
        tagbed.Tagger(np.sum, ["pt"], name=name)
    if isinstance(name, str):
        with pytest.raises(InputError, match="cannot be named"):
            tagbed.add_scores(sample, tmp_path / "scores.csv", [name], tmp_path / "b.h5")


@pytest.mark.parametrize("name", ["x", "y", "z", "t", "px", "rho", "theta", "tau", "E", "e", "energy", "M", "m"])
def test_a_file_of_format_1_with_such_a_score_opens_whole(name, tmp_path):
    shutil.copy(original := Path(__file__).with_name("format_1.h5"), path := tmp_path / "a.h5")
    with h5py.File(path, "r+") as file:
        file["tables/scores"].move("deepcsv", name)
    jets, expected = tagbed.load(path).jets, tagbed.load(original).jets
    assert ak.array_equal(jets[f"score_{name}"], expected.deepcsv) and ak.array_equal(jets.px, expected.px)


def test_a_classifier_may_be_the_model():
    classifier = LogisticRegression().fit([[0.0], [3.0]], [0, 1])
    jets = ak.flatten(tagbed.simulate("ttbar", 3, pileup=0, taggers=tagbed.Tagger(classifier, ["n_sv"])).jets)
    jets = jets[jets.taggable]
    assert jets.own.to_numpy() == pytest.approx(classifier.predict_proba(jets.n_sv.to_numpy()[:, None])[:, 1], 1e-5)


class TestAnotherProcessor:
    def test_it_has_its_own_sample_cache(self, tmp_path, monkeypatch):
        monkeypatch.setenv("TAGBED_CACHE", str(tmp_path))
        for processor in ("one", "other", "one"):
            monkeypatch.setattr(workers, "processor_type", lambda name=processor: name)
            (study := Study(changes=NO_PILEUP)).events("ttbar", 2, ())
            assert study.record()["processor"] == processor
        assert len(list(tmp_path.iterdir())) == 2

    def test_it_starts_an_interrupted_file_anew(self, tmp_path, monkeypatch):
        monkeypatch.setattr(resume, "PART_BYTES", 1)
        made, simulated = [], api.simulated

        def simulate(stop_at):
            def task(*arguments):
                made.append(arguments[-1].start)
                return 1 / (made[-1] - stop_at) and simulated(*arguments)

            monkeypatch.setattr(api, "simulated", task)
            tagbed.simulate("ttbar", 201, pileup=0, taggers=[], workers=1, out=tmp_path / "a.h5")

        with pytest.raises(ZeroDivisionError):
            simulate(stop_at=200)
        monkeypatch.setattr(workers, "processor_type", lambda: "other")
        simulate(stop_at=-1)
        assert made == [0, 200, 0, 200]
        with open_sample(tmp_path / "a.h5") as file:
            assert file.description["processor"] == "other"

    def test_a_cluster_may_have_it_on_all_workers_but_not_on_some(self, monkeypatch):
        from distributed import Client

        with Client(n_workers=1, processes=False, dashboard_address=None, silence_logs=50) as client:
            monkeypatch.setattr(workers, "processor_type", lambda: "one")
            executor = workers.ClusterExecutor(client)
            assert list(executor.map(abs, [-1])) == [1] and executor.processor == "one"
            monkeypatch.setattr(workers, "processor_type", lambda: "other")
            with pytest.raises(InputError, match="two types of processor, one and other"):
                list(executor.map(abs, [-1]))
