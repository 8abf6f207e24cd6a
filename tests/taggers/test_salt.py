"""A model as salt exports it gets the values of the ftag export, and the discriminant of atlas-ftag-tools."""

import json

import h5py
import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from ftag import Flavours
from ftag.utils import get_discriminant
from numpy.lib.recfunctions import structured_to_unstructured

import tagbed

GRAPH = """<ir_version: 8, opset_import: ["": 17]>
g (float[1, 2] jet_features, float[n, 3] track_features) => (float M_pb, float M_pc, float M_pu, float M_ptau)
<float[2] scale = {1e-5, 1}, float[3] weights = {0.1, 1e3, 0.05}> {
    jet = Mul(jet_features, scale)
    tracks = Mul(track_features, weights)
    of_jet = ReduceSum<keepdims = 0>(jet)
    of_tracks = ReduceMean<keepdims = 0>(tracks)
    M_pb = Sigmoid(of_tracks)
    M_pc = Sigmoid(of_jet)
    M_pu = Mul(M_pc, M_pc)
    M_ptau = Mul(M_pb, M_pc)
}"""


def salt_file(path, tracks=("IP3D_signed_d0_significance", "qOverP", "numberOfPixelHits")):
    model = onnx.parser.parse_model(GRAPH)
    named = {"inputs": ("pt", "eta"), "input_sequences": tracks}
    config = {kind: [{"variables": [{"name": name} for name in names]}] for kind, names in named.items()}
    onnx.helper.set_model_props(model, {"gnn_config": json.dumps(config)})
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("origin", ["ours", "salt's exporter"])
def test_it_scores_as_on_the_exported_file(tmp_path, request, origin):
    if origin == "ours":
        path = salt_file(tmp_path / "mine.onnx")
    else:
        path = request.getfixturevalue("reference").parent / "cases" / "files" / "salt_gn2_untrained.onnx"
    tagbed.simulate("ttbar", 6, pileup=0, taggers=[path], keep="jet_tracks", out=tmp_path / "a.h5")
    tagbed.export(tmp_path / "a.h5", "ftag", tmp_path / "b.h5")
    with h5py.File(tmp_path / "b.h5") as file:
        scored = file["jets"][path.stem] > -1e30
        jets, tracks = file["jets"][:][scored], file["tracks"][:][scored]

    running = onnxruntime.InferenceSession(path)
    config = json.loads(running.get_modelmeta().custom_metadata_map["gnn_config"])
    of_jet, of_track = ([row["name"] for row in config[kind][0]["variables"]] for kind in ("inputs", "input_sequences"))
    probabilities = np.zeros(len(jets), [(f"m_{kind}", "f8") for kind in ("pb", "pc", "pu", "ptau")])
    for k, row in enumerate(tracks):
        given = {"jet_features": jets[k : k + 1][of_jet], "track_features": row[row["valid"]][of_track]}
        outputs = running.run(None, {name: structured_to_unstructured(rows, "f4") for name, rows in given.items()})
        probabilities[k] = tuple(outputs[:4])
    shares = {"fc": 0.2, "ftau": 0.01, "fu": 0.79}
    expected = get_discriminant(probabilities, "m", Flavours.bjets, Flavours.by_category("single-btag"), shares)
    assert len(jets) > 10 and np.ptp(expected) > 1e-2
    assert jets[path.stem] == pytest.approx(expected, abs=1e-5)


def test_an_input_that_tagbed_lacks_or_that_is_truth_is_named(tmp_path):
    path = salt_file(tmp_path / "mine.onnx", ("d0", "dphi", "ftagTruthOriginLabel"))
    with pytest.raises(tagbed.InputError, match="ftagTruthOriginLabel"):
        tagbed.simulate("ttbar", 1, pileup=0, taggers=[path])
    with pytest.raises(tagbed.InputError, match="leave those out"):
        tagbed.Tagger(path, ["pt"])
