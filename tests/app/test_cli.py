import subprocess
import sys

import numpy as np
import pytest

import tagbed


def test_help_loads_nothing_heavy():
    code = "import sys, tagbed.cli; print(sorted({'numpy', 'numba', 'matplotlib'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "[]"


def test_list_shows_every_kind(run):
    status, out, _ = run("list")
    assert status == 0
    assert all(name in out for name in ("quickstart", "ttbar_dilepton", "atlas_run2", "deepcsv", "tag_and_probe"))
    assert "conditions.dead_modules" in run("list settings")[1]


def test_simulate_display_and_evaluate(run, tmp_path):
    (tmp_path / "my.toml").write_text("[conditions]\r\nmaterial = 1.1\r\n", encoding="utf-8-sig")
    options = "--detector CMS2016 --keep tracks,hits --taggers jp,DeepCSV --config my.toml --set pileup=3"
    assert run(f"simulate --process TTbar --events 150 {options} --out a.h5")[0] == 0
    events = tagbed.load("a.h5")
    assert {"jp", "deepcsv"} <= set(events.jets.fields) and "csvv2" not in events.jets.fields
    assert events.attrs["settings"]["conditions"]["material"] == 1.1
    assert events.mean_pileup.tolist() == [3] * 150

    assert run("display a.h5 --event 2 --out a.png")[0] == 0
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert run("display a.h5 --event 150 --out b.png")[0] == 2
    assert run("evaluate a.h5")[0] == 0
    assert (tmp_path / "out" / "a" / "roc_b_light.png").exists()

    before = (tmp_path / "a.h5").read_bytes()
    status, _, error = run("simulate --process dijet --events 1 --out a.h5")
    assert status == 2 and "--force" in error and (tmp_path / "a.h5").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--process ttbr --events 5", "ttbar"),
        ("--process ttbar", "number of events"),
        ("--process ttbar --events 0", "events"),
        ("--process ttbar --events five", "--events"),
        ("--events 5", "either a process or an input"),
        ("--input missing.hepmc", "missing.hepmc"),
        ("--process ttbar --events 5 --pileup 5000", "400"),
        ("--process ttbar --events 5 --set conditions.materal=2", "conditions.material"),
        ("--process ttbar --events 5 --set material", "KEY=VALUE"),
        ("--process ttbar --events 5 --taggers mv2c10", "atlas_run2"),
        ("--process ttbar --events 5 --keep trcks", "tracks"),
        ("--process ttbar --events 5 --detector none.toml", "none.toml"),
        ("--process ttbar --events 5 --detector phase1", "must end in .toml"),
        ("--process ttbar --events 5 --distortion sever", "severe"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(run, tmp_path, arguments, cause):
    status, _, error = run(f"simulate {arguments} --out a.h5")
    assert status == 2 and cause in error and len(error.splitlines()) == 1
    assert not list(tmp_path.iterdir())


def test_fat_jets_are_evaluated_without_any_score_of_small_jets(run, tmp_path):
    options = "--events 60 --pileup 0 --taggers double_b,csvv2_subjets"
    assert run(f"simulate --process graviton_hh {options} --set generator.graviton_mass=1000 --out hh.h5")[0] == 0
    assert run(f"simulate --process dijet {options} --set generator.pt_hat_min=350 --out qcd.h5")[0] == 0
    curves = tagbed.evaluate(["hh.h5", "qcd.h5"]).plot("graviton_hh_multijet_300").axes[0].get_legend_handles_labels()
    assert sorted(curves[1]) == ["Double-b", "Subjets"]
    status, _, error = run("evaluate hh.h5")
    assert status == 2 and "dijet" in error

    def rates(*multijets):
        lines = tagbed.evaluate(["hh.h5", *multijets]).plot("graviton_hh_multijet_300").axes[0].lines
        return np.concatenate([line.get_ydata() for line in lines])

    assert run(f"simulate --process dijet {options} --set generator.pt_hat_min=350 --seed 2 --out more.h5")[0] == 0
    assert rates("qcd.h5", "more.h5") == pytest.approx(rates("more.h5", "qcd.h5"))
    assert not np.array_equal(rates("qcd.h5", "more.h5"), rates("more.h5"))


def test_the_parts_of_a_sample_share_its_cross_section(tmp_path):
    def made(name, events, **options):
        tagbed.simulate("ttbar", events, pileup=0, out=tmp_path / name, **options)
        return tmp_path / name

    files = made("large.h5", 200, taggers=["jp", "jbp"]), made("small.h5", 20, seed=2, taggers=["jbp", "deepcsv"])
    figures = tagbed.evaluate(files).figures
    assert not any(name.startswith(("jp", "deepcsv")) for name in figures)
    large, small = (tagbed.evaluate(file).figures for file in files)
    assert figures["jbp_M_b_error"] < large["jbp_M_b_error"] < small["jbp_M_b_error"]
    assert min(large["jbp_M_b"], small["jbp_M_b"]) < figures["jbp_M_b"] < max(large["jbp_M_b"], small["jbp_M_b"])
    with pytest.raises(tagbed.InputError, match="same collisions"):
        tagbed.evaluate([files[0], made("again.h5", 20, taggers=["jbp"])])
