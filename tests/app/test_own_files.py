"""Exports with the field's own readers, scores that come back, and calibrations of files that are not tagbed's."""

import json
import shutil

import awkward as ak
import h5py
import numpy as np
import pytest
import uproot
from coffea.nanoevents import NanoAODSchema, NanoEventsFactory
from ftag.hdf5 import H5Reader
from hypothesis import given, settings
from hypothesis import strategies as st

import tagbed
from tagbed.calib.measurement import measure
from tagbed.calib.registry import METHODS
from tagbed.calib.samples import Data, Simulation, observable
from tagbed.core.errors import InputError
from tagbed.formats import samples
from tagbed.formats.foreign import ColumnMap, Needs, read_events

E_MU = {"generator": {"decays": "e_mu", "forced_taus": False, "leptons": 2, "lepton_pt_min": 26}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Both sides as sample files, NanoAOD and Parquet, each written in several pieces."""
    folder = tmp_path_factory.mktemp("files")
    options = {"pileup": 2, "settings": E_MU, "taggers": ["jp", "deepcsv"]}
    tagbed.simulate("ttbar_dilepton", 1500, keep=["jet_tracks", "particles"], out=folder / "mc.h5", **options)
    tagbed.simulate("ttbar_dilepton", 1500, role="data", distortion="severe", out=folder / "data.h5", **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(samples, "_PIECE_BYTES", 1 << 20)
        tagbed.export(folder / "mc.h5", "ftag", folder / "train.h5")
    for side in ("mc", "data"):
        tagbed.export(folder / f"{side}.h5", "NanoAOD", folder / f"{side}.root")
        tagbed.export(folder / f"{side}.h5", "parquet", folder / f"{side}.parquet")
    cuts = tagbed.Study(tagger="deepcsv").find_tagger().working_points
    (folder / "cuts.toml").write_text("[working_points.deepcsv]\n" + "".join(f"{k} = {v!r}\n" for k, v in cuts.items()))
    return folder


@pytest.fixture(scope="module")
def native(folder):
    return tagbed.calibrate("tag_and_probe", folder / "data.h5", folder / "mc.h5", "DeepCSV")


def values(result):
    return np.array([(row["value"], row["stat"]) for row in result.measurements if not row["bin"]])


def test_atlas_ftag_tools_reads_the_training_file(folder):
    events = tagbed.load(folder / "mc.h5")
    found = H5Reader(folder / "train.h5", shuffle=False).load({"jets": None, "tracks": None})
    jets, tracks = found["jets"], found["tracks"]
    assert jets["pt"] == pytest.approx(1000 * ak.flatten(events.jets.pt).to_numpy())
    assert jets["HadronGhostTruthLabelID"].tolist() == ak.flatten(events.jets.flavour).tolist()
    assert np.log(jets["deepcsv_pb"] / jets["deepcsv_pu"]) == pytest.approx(jets["deepcsv"], abs=1e-5)
    assert tracks["valid"].sum(axis=1).tolist() == np.minimum(jets["n_tracks"], 40).tolist()
    assert np.array_equal(np.isfinite(tracks["qOverP"]), tracks["valid"])
    own = events.jet_tracks[7][events.jet_tracks[7].jet == 1]
    row = tracks[(jets["eventNumber"] == 7) & (jets["jetIndex"] == 1)][0][: len(own)]
    assert 1 / np.abs(row["qOverP"]) == pytest.approx(1000 * own.p.to_numpy(), rel=1e-5)
    assert row["ftagTruthOriginLabel"].tolist() == own.origin.tolist()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_coffea_reads_the_nanoaod(folder):
    ours = tagbed.load(folder / "mc.h5")
    theirs = NanoEventsFactory.from_root(
        {folder / "mc.root": "Events"}, schemaclass=NanoAODSchema, mode="eager"
    ).events()
    assert theirs.Jet.btagDeepB.tolist() == ours.jets.deepcsv.tolist()
    two = ak.num(ours.jets) >= 2
    masses = [ak.to_numpy((jets[two][:, 0] + jets[two][:, 1]).mass) for jets in (theirs.Jet, ours.jets)]
    assert masses[0] == pytest.approx(masses[1], rel=1e-3)
    assert ak.flatten(theirs.SV.dlen).to_numpy() == pytest.approx(
        ak.flatten(ours.secondary_vertices.flight3d).to_numpy() / 10
    )
    assert ak.all(abs(theirs.GenPart[abs(theirs.GenPart.pdgId) == 24].distinctParent.pdgId) == 6)
    assert uproot.open(folder / "mc.root")["Runs/genEventSumw"].array()[0] == pytest.approx(ak.sum(ours.weight))


def test_awkward_reads_the_parquet(folder):
    ours, theirs = tagbed.load(folder / "data.h5"), ak.from_parquet(folder / "data.parquet")
    assert theirs.jets.pt.tolist() == ours.jets.pt.tolist() and theirs.weight.tolist() == ours.weight.tolist()
    assert theirs.attrs["role"] == "data"


def test_an_export_that_cannot_be_made_leaves_nothing(folder, tmp_path):
    for arguments, cause in (
        (("data.h5", "ftag"), "--keep jet_tracks"),
        (("mc.h5", "nano"), "nanoaod"),
        (("mc.root", "parquet"), "not a"),
    ):
        with pytest.raises(InputError, match=cause):
            tagbed.export(folder / arguments[0], arguments[1], tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_scores_come_back_in_any_order_and_are_calibrated(folder, tmp_path):
    with h5py.File(folder / "train.h5") as file:
        jets = np.random.default_rng(1).permutation(file["jets"][:])

    def add(rows, out):
        lines = (f"{row['eventNumber']},{row['jetIndex']},{row['jp']}\r\n" for row in rows)
        (tmp_path / "s.csv").write_text("eventNumber, jetIndex, mine\r\n" + "".join(lines), encoding="utf-8-sig")
        tagbed.add_scores(folder / "mc.h5", tmp_path / "s.csv", ["mine"], tmp_path / out)

    add(jets, "with.h5")
    back = tagbed.load(tmp_path / "with.h5", ["jets"]).jets
    assert back.mine.tolist() == back.jp.tolist()
    assert "mine_M_b" in tagbed.evaluate(tmp_path / "with.h5").figures
    stranger = jets[:1].copy()
    stranger["eventNumber"] = 10**6
    for rows, cause in (
        (jets[100:], "no row for jet"),
        (np.r_[jets, jets[:1]], "two rows"),
        (np.r_[jets, stranger], "another sample"),
    ):
        with pytest.raises(InputError, match=cause):
            add(rows, "bad.h5")
    assert not (tmp_path / "bad.h5").exists()


def test_sample_files_give_what_the_method_makes_of_their_tables(folder, native, tmp_path):
    with samples.open_sample(folder / "data.h5") as data, samples.open_sample(folder / "mc.h5") as mc:
        luminosity = data.n_events / (data.weight_factor() * data.read(["events"])["events"]["weight"].sum())
        simulation = Simulation.mix({"ttbar": samples.with_weights_scaled(mc.read(), mc.weight_factor())}, 1, "mc")
        tagger = tagbed.Study(tagger="deepcsv").find_tagger()
        expected = measure(METHODS["tag_and_probe"], Data(observable(data.read()), luminosity), simulation, tagger)
    assert values(native)[:, 0] == pytest.approx(expected.value[:, -1]) and not native.closes
    saved = json.loads(native.save(tmp_path).with_name("results.json").read_text())
    assert saved["measurements"][-1]["truth"] is None and saved["methods"][0]["closes"] is None


@pytest.mark.parametrize("suffix", ["root", "parquet"])
def test_exported_files_give_the_native_result(folder, native, suffix):
    files = (folder / f"{side}.{suffix}" for side in ("data", "mc"))
    result = tagbed.calibrate("tag_and_probe", *files, "deepcsv", map=folder / "cuts.toml")
    assert values(result) == pytest.approx(values(native), rel=1e-4)


@pytest.fixture
def padded(folder, tmp_path):
    """HDF5 in MeV with other names, padded with NaN, with the jets in rising pT, and the simulation in two files."""
    parts = {"data": ("data", slice(None)), "tt_1": ("mc", slice(400)), "tt_2": ("mc", slice(400, None))}
    for name, (side, rows) in parts.items():
        events = tagbed.load(folder / f"{side}.h5")[rows]
        jets = ["pt", "eta", "phi", "mass", "jvt", "deepcsv", *["flavour", "is_pileup"] * (side == "mc")]
        leptons = ("pt", "eta", "phi", "mass", "charge", "isolated")
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            for table, columns in (("jets", jets), ("muons", leptons), ("electrons", leptons), ("met", ("pt", "phi"))):
                for column in columns:
                    own = 1.0 * events[table][column] * (1000 if column in ("pt", "mass") else 1)
                    file[f"{table}/{column}"] = (
                        own
                        if table == "met"
                        else ak.fill_none(ak.pad_none(own[:, ::-1], 16, clip=True), np.nan).to_numpy()
                    )
    names = {"jets": [*jets], "muons": leptons, "electrons": leptons, "met": ("pt", "phi")}
    text = 'energy_unit = "MeV"\n[[samples]]\nfiles = "tt_*.h5"\nprocess = "ttbar"\n'
    text += f"cross_section = {ak.sum(tagbed.load(folder / 'mc.h5', []).weight)}\n"
    text += "[columns]\n" + "".join(f'{table}.{own} = "{table}/{own}"\n' for table in names for own in names[table])
    (tmp_path / "map.toml").write_text(text + (folder / "cuts.toml").read_text(), encoding="utf-8-sig", newline="\r\n")
    return tmp_path


def test_a_map_reads_other_names_and_units_from_the_command_line(padded, native, run):
    luminosity = native.settings["luminosity_per_fb"]
    line = "calibrate tag_and_probe --data data.h5 --mc tt_1.h5 tt_2.h5 --tagger deepcsv --map map.toml"
    assert run(f"{line} --luminosity {luminosity} --input light=1")[0] == 0
    rows = json.loads((padded / "out/tag_and_probe/results.json").read_text())["measurements"]
    assert [row["value"] for row in rows if not row["bin"]] == pytest.approx(values(native)[:, 0], abs=0.005)
    assert "luminosity" in run(f"{line} --force")[2]
    text = (padded / "map.toml").read_text(encoding="utf-8-sig")
    for old, new, cause in (
        ('"MeV"', '"GeV"', "check energy_unit"),
        ("muons.charge =", "muons.chrage =", "muons.charge"),
        ('met.phi = "met/phi"', "", "tag_and_probe needs met.phi"),
        ("tt_*", "other*", "cross section of tt_1.h5"),
        ("energy_unit", "unit", "map.toml"),
        ("cross_section", "cross_sec", "the nearest is 'cross_section'"),
        ("[columns]", "unweighted = true\n[columns]", "another table"),
        ("jets.jvt =", "jets.jtv =", "jets.jvt"),
        ("jets.flavour =", "jets.flavor =", "'jets.flavor'; the nearest is 'jets.flavour'"),
        ("working_points.deepcsv", "working_points.dl1", "none for deepcsv"),
    ):
        (padded / "map.toml").write_text(text.replace(old, new))
        status, _, error = run(f"{line} --luminosity 1 --force")
        assert status == 2 and cause in error and len(error.splitlines()) == 1


def test_all_missing_columns_are_named_at_once(padded, run):
    status, _, error = run("calibrate tag_and_probe --data data.h5 --mc tt_1.h5 --tagger deepcsv --luminosity 1")
    assert status == 2 and len(error.splitlines()) == 1
    assert all(name in error for name in ("jets.pt", "jets.deepcsv", "muons.isolation", "met.phi", "'MET_phi'"))


def test_a_method_gets_the_columns_of_leptons_that_it_asks_for(folder):
    needs = Needs("it", ("muons",), ("muons.d0_significance",), {})
    read = read_events(folder / "mc.parquet", ColumnMap(), needs, False)[0]["muons"]["d0_significance"]
    assert np.array_equal(read, ak.flatten(tagbed.load(folder / "mc.h5").muons.d0_significance)) and read.any()
    with pytest.raises(InputError, match=r"it needs muons\.d0_significance"):
        read_events(folder / "mc.root", ColumnMap(), needs, False)


def test_a_weight_that_the_map_does_not_name_is_not_taken_as_one_unasked(padded, native):
    def calibrate():
        files, luminosity = [padded / "tt_1.h5", padded / "tt_2.h5"], native.settings["luminosity_per_fb"]
        return tagbed.calibrate(
            "tag_and_probe", padded / "data.h5", files, "deepcsv", map=padded / "map.toml", luminosity=luminosity
        )

    with h5py.File(padded / "tt_1.h5", "a") as file:
        file["weight_mc"] = np.ones(400)
    with pytest.raises(InputError, match=r"weight_mc.*events\.weight"):
        calibrate()
    (padded / "map.toml").write_text("unweighted = true\n" + (padded / "map.toml").read_text(encoding="utf-8-sig"))
    assert values(calibrate())[:, 0] == pytest.approx(values(native)[:, 0], abs=0.005)


@pytest.mark.parametrize("factor", [0.1, 10, 1000])
def test_a_wrong_luminosity_is_refused(folder, native, factor):
    luminosity = factor * native.settings["luminosity_per_fb"]
    with pytest.raises(InputError, match="check the luminosity"):
        tagbed.calibrate("tag_and_probe", folder / "data.h5", folder / "mc.h5", "deepcsv", luminosity=luminosity)


@pytest.mark.parametrize(
    ("method", "data", "mc", "cause"),
    [
        ("tag_and_probe", "mc.root", ["mc.h5"], "share 1[45].. collisions"),
        ("tag_and_probe", "data.root", ["mc.root", "mc.parquet"], "share"),
        ("negative_tag", "data.root", ["mc.root"], "negative_tag needs jets.deepcsv_negative"),
        ("negative_tag", "data.h5", ["mc.h5"], "--keep jet_tracks"),
        ("top_mistag", "data.h5", ["mc.h5"], "needs a tagger of fat_jets"),
        ("tag_and_probe", "cuts.toml", ["mc.h5"], "must end in"),
    ],
)
def test_files_that_cannot_give_a_result_are_refused(folder, method, data, mc, cause):
    with pytest.raises(InputError, match=cause):
        tagbed.calibrate(method, folder / data, [folder / name for name in mc], "deepcsv")


def test_an_empty_selection_is_named(folder, tmp_path):
    tagbed.simulate("dijet", 30, pileup=0, role="data", taggers=["deepcsv"], out=tmp_path / "dijet.h5")
    with pytest.raises(InputError, match="no event of the data passes the selection of tag_and_probe"):
        tagbed.calibrate("tag_and_probe", tmp_path / "dijet.h5", folder / "mc.h5", "deepcsv", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@settings(max_examples=20)
@given(st.sampled_from(["data.root", "data.parquet"]), st.floats(0, 0.999))
def test_a_file_that_is_cut_short_is_refused_or_whole(folder, name, share):
    needs, cut = Needs("it", ("jets", "met"), (), {"jets": ("jp",)}), folder / f"cut_{name}"
    with open(shutil.copy(folder / name, cut), "r+b") as file:  # noqa: PTH123
        file.truncate(int(share * cut.stat().st_size))
    try:
        tables = read_events(cut, ColumnMap(), needs, False)[0]
    except InputError as error:
        assert f"cut_{name}" in str(error) and "\n" not in str(error)
    else:
        assert np.array_equal(
            tables["scores"]["jp"], read_events(folder / name, ColumnMap(), needs, False)[0]["scores"]["jp"]
        )


def test_jets_that_are_isolated_leptons_are_dropped_from_plain_nanoaod(tmp_path):
    lists = {
        "Jet": {
            "pt": [[30.0, 80.0, 50.0], []],
            "eta": [[0.0, 1.0, 2.0], []],
            "phi": [[0.0] * 3, []],
            "mass": [[5.0] * 3, []],
        },
        "Muon": {"pt": [[48.0, 9.0], []], "eta": [[2.0, 1.0], []], "phi": [[0.1, 0.0], []], "charge": [[1, 1], []]},
    }
    lists["Muon"] |= {"pfRelIso04_all": [[0.01, 3.0], []], "tightId": [[True, True], []]}
    ak.to_parquet(
        ak.Array({f"{k}_{name}": own for k in lists for name, own in lists[k].items()}), tmp_path / "a.parquet"
    )
    tables = read_events(tmp_path / "a.parquet", ColumnMap(), Needs("it", ("jets", "muons"), (), {}), False)[0]
    assert tables["jets"]["pt"].tolist() == [80, 30] and tables["muons"]["isolated"].tolist() == [True, False]


@pytest.mark.parametrize("format", ["nanoaod", "parquet"])
def test_two_exported_parts_of_one_sample_count_as_one_process(folder, tmp_path, format):
    options = {"pileup": 2, "settings": E_MU, "taggers": ["jp", "deepcsv"], "seed": 2}
    tagbed.simulate("ttbar_dilepton", 300, out=tmp_path / "more.h5", **options)
    suffix = {"nanoaod": "root", "parquet": "parquet"}[format]
    tagbed.export(tmp_path / "more.h5", format, more := tmp_path / f"more.{suffix}")
    result = tagbed.calibrate("tag_and_probe", folder / f"data.{suffix}", [folder / f"mc.{suffix}", more], "deepcsv")
    assert result.settings["processes"] == ("ttbar_dilepton",)
