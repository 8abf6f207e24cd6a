"""What `calibrate` accepts and refuses: copies of collisions, sides, detectors, NaN scores and later NanoAOD."""

from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from hypothesis import given, settings
from hypothesis import strategies as st

import tagbed
from tagbed.commands.calibration_checks import check_files
from tagbed.commands.calibration_files import as_simulation, read_file
from tagbed.core.errors import InputError
from tagbed.formats.foreign import ColumnMap, Needs, read_events

JETS = Needs("it", ("jets",), ("jets.flavour",), {})
MAP = {
    "luminosity": 0.3,
    "samples": [{"files": "tt*", "process": "ttbar", "cross_section": 10.0}],
    "working_points": {"mine": {"L": 0.3, "M": 0.7, "T": 0.9}},
}


def made_up(count, seed, *, labelled, run=None, jets=2, decimals=None):
    """e-mu events under NanoAOD's names; without `run` they have no numbers."""
    rng, shape = np.random.default_rng(seed), (count, jets)
    is_b = rng.random(shape) < 0.8
    columns = {
        "Jet_pt": 31 + rng.exponential(50, shape),
        "Jet_eta": rng.uniform(-2.3, 2.3, shape),
        "Jet_phi": rng.uniform(-3, 3, shape),
        "Jet_mass": np.full(shape, 8.0),
    }
    if decimals is not None:
        columns = {name: values.round(decimals) for name, values in columns.items()}
    columns["Jet_mine"] = rng.random(shape) ** np.where(is_b, 0.3, 20)
    if labelled:
        columns["Jet_hadronFlavour"] = 5 * is_b.astype("u1")
    for lepton, charge in (("Muon", 1), ("Electron", -1)):
        values = {"pt": 40.0, "eta": charge, "phi": rng.uniform(-3, 3, (count, 1)), "charge": charge, "isolated": True}
        columns |= {f"{lepton}_{name}": np.full((count, 1), value) for name, value in values.items()}
    columns |= {"MET_pt": rng.exponential(60, count), "MET_phi": rng.uniform(-3, 3, count)}
    if run is not None:
        columns |= {"run": np.full(count, run), "event": np.arange(count)}
    return columns


def write(path, columns, rows=slice(None)):
    arrays = {name: ak.from_regular(values, axis=None) for name, values in columns.items()}
    ak.to_parquet(ak.Array(arrays)[rows], path)
    return path


def check(data, mc):
    check_files(*([read_file(path, ColumnMap(), JETS, "jets", side is mc) for path in side] for side in (data, mc)))


def values(result):
    return [(row["value"], row["stat"]) for row in result.measurements if not row["bin"]]


@pytest.mark.parametrize("run", [None, 1, 284500])
def test_independent_simulations_share_nothing_whatever_their_numbers(tmp_path, run):
    files = [write(tmp_path / f"{n}.parquet", made_up(20_000, n, labelled=True, run=run)) for n in range(4)]
    check(files[:2], files[2:])
    part = write(tmp_path / "part.parquet", made_up(20_000, 3, labelled=True, run=run), slice(70, 100))
    with pytest.raises(InputError, match=r"part.parquet and .*3.parquet share 30 collisions"):
        check([files[0], part], files[2:])


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.integers(0, 2), st.integers(1, 2))
def test_rounded_jets_that_agree_by_chance_are_not_copies(tmp_path_factory, seed, decimals, jets):
    folder = tmp_path_factory.mktemp("rounded")
    data, mc = (made_up(5000, [seed, n], labelled=True, jets=jets, decimals=decimals) for n in range(2))
    check([write(folder / "data.parquet", data)], [write(folder / "mc.parquet", mc)])


@pytest.mark.parametrize("run", [None, 1, 280000])
@pytest.mark.parametrize("side", ["data", "mc"])
def test_one_collision_twice_in_a_file_is_refused(tmp_path, run, side):
    rows = {"data": slice(None), "mc": slice(None), side: np.r_[:3000, 17]}
    data = write(tmp_path / "data.parquet", made_up(3000, 1, labelled=False, run=run), rows["data"])
    mc = write(tmp_path / "mc.parquet", made_up(3000, 2, labelled=True, run=run), rows["mc"])
    with pytest.raises(InputError, match=f"{side}.parquet repeats 1 of its collisions, first in rows 17 and 3000"):
        check([data], [mc])


def test_recorded_collisions_are_known_by_their_numbers_if_those_are_exact(tmp_path):
    first, again = (made_up(500, seed, labelled=False, run=280000) for seed in (1, 2))
    mc = [write(tmp_path / "mc.parquet", made_up(500, 3, labelled=True, run=280000))]
    with pytest.raises(InputError, match="share 500 collisions: they have the same run and event numbers"):
        check([write(tmp_path / "a.parquet", first), write(tmp_path / "b.parquet", again)], mc)
    check([tmp_path / "a.parquet", write(tmp_path / "b.parquet", again | {"run": again["run"] + 1})], mc)
    check([write(tmp_path / "a.parquet", first | {"event": (2**30 + first["event"]).astype("f4")})], mc)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """A few events of each kind, as sample files and exported."""
    folder = tmp_path_factory.mktemp("samples")
    (folder / "moved.toml").write_text('extends = "cms2016"\n[[barrels]]\nname = "pixel1"\nradius = 35.0\n')
    kinds = {
        "mc": {},
        "mc_2": {"seed": 2},
        "data": {"role": "data"},
        "changed": {"role": "data", "settings": {"detector.tracker.efficiency": 0.9, "detector.tracker.field": 3.0}},
        "atlas": {"role": "data", "detector": "atlas_run2"},
        "moved": {"role": "data", "detector": folder / "moved.toml"},
    }
    for name, options in kinds.items():
        tagbed.simulate("ttbar", 3, pileup=0, taggers=["jp"], workers=1, out=folder / f"{name}.h5", **options)
    for name in ("mc", "data", "atlas"):
        tagbed.export(folder / f"{name}.h5", "nanoaod", folder / f"{name}.root")
        tagbed.export(folder / f"{name}.h5", "parquet", folder / f"{name}.parquet")
    return folder


@pytest.mark.parametrize("suffix", ["h5", "root", "parquet"])
def test_swapped_sides_and_two_detectors_are_refused(samples, suffix):
    mc, data, atlas = (samples / f"{name}.{suffix}" for name in ("mc", "data", "atlas"))
    check([data], [mc])
    with pytest.raises(InputError, match=rf"data\.{suffix} was made with --as data.*swapped"):
        tagbed.calibrate("tag_and_probe", mc, data, "jp")
    with pytest.raises(InputError, match="two detectors, atlas_run2 and cms2016"):
        tagbed.calibrate("tag_and_probe", atlas, mc, "jp")


def test_other_settings_are_the_same_detector_but_a_moved_layer_is_not(samples):
    check([samples / "changed.h5"], [samples / "mc.h5"])
    check([samples / "mc_2.h5"], [samples / "mc.h5"])
    with pytest.raises(InputError, match=r"two detectors, with a pixel barrel at 35 mm"):
        check([samples / "moved.h5"], [samples / "mc.h5"])


def test_a_jet_without_a_score_fails_every_cut_and_is_counted(tmp_path):
    data, mc = made_up(3000, 1, labelled=False, run=280000), made_up(3000, 2, labelled=True)
    data["Jet_eta"][:10, 1] = 3.5

    def calibrated(in_data, in_mc, **options):
        data["Jet_mine"][:400, 1], mc["Jet_mine"][:100, 0] = in_data, in_mc
        nulls = mc | {"Jet_mine": ak.nan_to_none(mc["Jet_mine"])}  # as pandas writes NaN
        files = write(tmp_path / "data.parquet", data), write(tmp_path / "tt.parquet", nulls)
        return tagbed.calibrate("tag_and_probe", *files, "mine", map=MAP, **options)

    failing, unscored = calibrated(-1.0, -1.0), calibrated(np.nan, np.nan, out=tmp_path / "out")
    assert np.isfinite(values(failing)).all() and values(unscored) == values(failing)
    assert len(failing.sheets) == 1
    assert unscored.sheets[1].rows == {
        "mine, all jets": ["400 of 6000", "100 of 6000"],
        "mine, central jets": ["390 of 5990", "100 of 6000"],
    }
    assert "390 of 5990" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    with pytest.raises(InputError, match=r"Jet_mine in .*data.parquet holds inf"):
        calibrated(np.inf, 0.0)
    data["Jet_mine"][:] = np.nan
    with pytest.raises(InputError, match=r"NaN or missing for every central jet of .*data.parquet"):
        calibrated(np.nan, 0.0)


def test_nanoaod_15_has_its_own_names(tmp_path):
    columns = made_up(50, 1, labelled=True, run=1)
    jets = {name[4:]: ak.from_regular(columns[name]) for name in columns if name.startswith("Jet_")}
    jets["btagUParTAK4B"] = jets.pop("mine")
    flat = {"PFMET_pt": columns["MET_pt"], "PFMET_phi": columns["MET_phi"], "PuppiMET_pt": 2 * columns["MET_pt"]}
    with uproot.recreate(tmp_path / "a.root") as file:
        types = {"Jet": ak.zip(jets).type.content} | dict.fromkeys(flat, "f8")
        file.mktree("Events", types).extend({"Jet": ak.zip(jets)} | flat)
    needs = Needs("it", ("jets", "met"), ("jets.flavour",), {"jets": ("btagUParTAK4B",)})
    tables = read_events(tmp_path / "a.root", ColumnMap(), needs, True)[0]
    assert tables["met"]["pt"] == pytest.approx(columns["MET_pt"])
    assert tables["met"]["phi"] == pytest.approx(columns["MET_phi"])
    assert np.sort(tables["scores"]["btagUParTAK4B"]) == pytest.approx(np.sort(columns["Jet_mine"].ravel()))


def test_the_public_nanoaod_15_is_read(reference):
    path = reference.with_name("public") / "nano_tt_v15.root"
    needs = Needs("it", ("jets", "muons", "electrons", "met"), ("jets.flavour",), {"jets": ("btagUParTAK4B",)})
    with uproot.open(path) as file:
        expected = file["Events/PFMET_pt"].array().tolist()
    assert read_events(path, ColumnMap(), needs, True)[0]["met"]["pt"].tolist() == expected


def test_a_background_is_known_however_its_name_is_typed(tmp_path):
    names = {"a.parquet": "Single top", "b.parquet": "top pairs"}
    mapping = ColumnMap(samples=[{"files": file, "process": name, "cross_section": 1} for file, name in names.items()])
    paths = [write(tmp_path / file, made_up(5, 1, labelled=True)) for file in names]
    files = [read_file(path, mapping, JETS, "jets", True) for path in paths]
    assert as_simulation(files, ("ttbar_dilepton", "single_top"), "it").processes == ("top_pairs", "single_top")


def test_files_may_come_from_a_glob_and_numbers_from_numpy(tmp_path):
    data = write(tmp_path / "data [1].parquet", made_up(3000, 1, labelled=False))
    for seed in (2, 3):
        write(tmp_path / f"tt_{seed}.parquet", made_up(1500, seed, labelled=True))
    result = tagbed.calibrate(
        "tag_and_probe", np.array([str(data)]), tmp_path.glob("tt_*"), "mine", map=MAP, luminosity=np.float32(0.25)
    )
    assert len(result.settings["mc"]) == 2 and result.settings["luminosity_per_fb"] == pytest.approx(0.25)
    assert all(abs(value - 1) < 5 * np.sqrt(2) * stat for value, stat in values(result))  # both samples fluctuate


@pytest.mark.parametrize(
    ("argument", "value", "cause"),
    [
        ("method", None, "a method is a name"),
        ("method", Path("none.py"), "none.py"),
        ("data", None, "data must be"),
        ("data", ak.Array([{"run": 1}]), "each file of data must be"),
        ("mc", {"ttbar": "tt.root"}, "mc must be"),
        ("mc", [["tt.root"]], "each file of mc must be"),
        ("tagger", ["jp"], "the name of a column"),
        ("luminosity", "35.9/fb", "luminosity must be a number"),
        ("luminosity", [1, 2], "luminosity must be a number"),
        ("map", 3, "map must be"),
        ("map", {"colums": {}}, "the nearest is 'columns'"),
        ("inputs", 1.2, "inputs must be"),
        ("inputs", {"light": {"M": 1.2}}, "the light factor must be"),
        ("out", True, "out must be"),
    ],
)
def test_an_argument_of_a_wrong_type_gets_one_line(samples, argument, value, cause):
    arguments = {"method": "tag_and_probe", "data": samples / "data.h5", "mc": samples / "mc.h5", "tagger": "jp"}
    with pytest.raises(InputError, match=cause) as refusal:
        tagbed.calibrate(**arguments | {argument: value})
    assert "\n" not in str(refusal.value)
