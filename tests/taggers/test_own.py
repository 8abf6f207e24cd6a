import json

import awkward as ak
import numpy as np
import pytest
import torch

import tagbed
from tagbed.core.errors import InputError
from tagbed.taggers.training.networks import exported

INPUTS = ["n_sv", "tracks.ip3d_significance", "tracks.pt"]


class Model(torch.nn.Module):
    def forward(self, jets, tracks, mask):
        return jets[:, 0] + ((tracks[:, :, 0] > 3) & mask).float().sum(dim=1)


def count(jets, tracks, mask):
    return jets[:, 0] + np.sum((tracks[:, :, 0] > 3) & mask, axis=1)


@pytest.fixture(scope="module")
def onnx_file(tmp_path_factory):
    example = {"jets": np.ones((3, 1), "f4"), "tracks": np.ones((3, 5, 2), "f4"), "mask": np.ones((3, 5), bool)}
    path = tmp_path_factory.mktemp("model") / "mine.onnx"
    path.write_bytes(exported(Model(), example))
    path.with_suffix(".json").write_text(json.dumps({"Inputs": INPUTS, "max_tracks": 200}), encoding="utf-8-sig")
    return path


def jets_of(*taggers):
    return tagbed.simulate("ttbar", 30, taggers=taggers, keep=["jet_tracks"])


def test_a_callable_and_an_onnx_file_see_the_stored_tracks(onnx_file):
    own = tagbed.Tagger(count, INPUTS, max_tracks=200)
    events = jets_of(own, own.signed("negative"), str(onnx_file))
    tracks, jets = events.jet_tracks, events.jets
    in_jet = tracks.jet[:, None, :] == ak.local_index(jets)[:, :, None]
    significance = tracks.ip3d_significance[:, None, :]
    expected = jets.n_sv + ak.sum(in_jet & (significance > 3), axis=2)
    assert jets.own[jets.taggable].tolist() == jets.mine[jets.taggable].tolist() == expected[jets.taggable].tolist()
    behind, scored = ak.sum(in_jet & (significance < -3), axis=2), jets.own_negative >= 0
    assert ak.all((jets.own_negative >= behind)[scored]) and ak.sum(jets.own_negative[scored]) < ak.sum(
        expected[scored]
    )
    assert ak.all(jets.own[~jets.taggable] < -1e30)


def test_it_is_evaluated_from_a_file_without_new_simulation(tmp_path):
    script = tmp_path / "mine.py"
    (tmp_path / "beside_mine.py").write_text("INPUTS = ['track_ip3d_significance_2']")
    script.write_text("import tagbed, beside_mine\ntagger = tagbed.Tagger(lambda jets: jets[:, 0], beside_mine.INPUTS)")
    tagbed.simulate("ttbar", 400, taggers=["jp"], keep=["jet_tracks"], out=tmp_path / "a.h5")
    result = tagbed.evaluate(tmp_path / "a.h5", tagger=[str(script), "deepcsv"])
    assert result.figures["own_L_light"] == pytest.approx(0.1, abs=0.002) and result.figures["own_L_b"] > 0.55
    assert result.plot("roc_b_light").axes[0].get_legend_handles_labels()[1] == ["jp", "own", "deepcsv"]

    rival = tagbed.Tagger(lambda jets: jets[:, 0], ["sv_mass"], name="jp", working_points={"M": 1.5})
    figures = tagbed.evaluate(tmp_path / "a.h5", tagger=rival).figures
    assert figures["jp_new_M_cut"] == 1.5 and figures["jp_M_b"] == result.figures["jp_M_b"]

    tagbed.simulate("ttbar", 5, taggers=["jp"], settings={"detector.tracker.field": 3}, out=tmp_path / "b.h5")
    with pytest.raises(tagbed.InputError, match="one detector"):
        tagbed.evaluate([tmp_path / "a.h5", tmp_path / "b.h5"])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda file: tagbed.Tagger(count, ["flavour"]), "unknown input"),
        (lambda file: tagbed.Tagger(count, "pt"), "list of inputs"),
        (lambda file: tagbed.Tagger(count, INPUTS, name="pt"), "cannot be named"),
        (lambda file: tagbed.Tagger(file, ["pt"]), "but these inputs give"),
        (lambda file: tagbed.Tagger(file, [*INPUTS, "eta"]), "but these inputs give"),
        (lambda file: tagbed.Tagger(file.with_suffix(".json"), INPUTS), "as an ONNX model"),
        (lambda file: jets_of(tagbed.Tagger(lambda jets: jets[:2], ["pt"])), "a score a jet"),
        (lambda file: jets_of(tagbed.Tagger(lambda jets: jets, ["pt", "eta", "phi"])), "column="),
        (lambda file: jets_of(tagbed.Tagger(lambda jets: jets * np.nan, ["pt"])), "finite"),
        (lambda file: jets_of(*(tagbed.Tagger(count, INPUTS) for _ in "ab")), "two taggers"),
        (lambda file: jets_of(count), "tagbed.Tagger"),
    ],
)
def test_a_mistake_is_named(onnx_file, make, cause):
    with pytest.raises(InputError, match=cause):
        make(onnx_file)
