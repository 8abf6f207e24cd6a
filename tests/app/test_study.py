import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import poisson

import tagbed
from tagbed.calib.registry import METHODS
from tagbed.commands.scripts import scenarios
from tagbed.core.errors import InputError
from tagbed.study import Study

RECIPE = METHODS["tag_and_probe"].recipe
SCRIPT = '''"""My own study.

More words.
"""
from tagbed import Check, Result

DISTORTION = "severe"

def run(study):
    pileup = study.settings("data", {"pileup": 10}).pileup
    return Result(checks=[Check("seed", study.seed, 0, 7, 0)], figures={"pileup": pileup.mean, study.distortion: 1})
'''


@pytest.fixture
def script(tmp_path):
    path = tmp_path / "my study.py"
    path.write_text(SCRIPT, encoding="utf-8-sig", newline="\r\n")
    return path


def test_a_users_script_runs_with_its_defaults_and_the_users_changes(script, tmp_path):
    assert tagbed.run(script).figures == {"pileup": 10, "severe": 1}
    result = tagbed.run(str(script), seed=7, distortion="none", settings={"pileup": 3}, out=tmp_path / "out")
    assert result.passed and result.description == "My own study."
    saved = json.loads((tmp_path / "out" / "results.json").read_text())
    assert (saved["scenario"], saved["seed"], saved["figures"]) == ("my study", 7, {"pileup": 3, "none": 1})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"size": "huge"}, "unknown size"),
        ({"seed": 1.5}, "seed"),
        ({"distortion": "sever"}, "severe"),
        ({"settings": {"pilup": 3}}, "pileup"),
        ({"workers": 0}, "workers"),
    ],
)
def test_bad_options_are_refused_before_the_work(script, tmp_path, options, cause):
    script.write_text("def run(study):\n    raise SystemError\n")
    with pytest.raises(InputError, match=cause):
        tagbed.run(script, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_existing_output_is_refused_before_the_work(script):
    script.write_text("def run(study):\n    raise SystemError\n")
    with pytest.raises(InputError, match="--force"):
        tagbed.run(script, out=script.parent)
    with pytest.raises(InputError, match="folder"):
        tagbed.run(script, out=script, force=True)


@pytest.mark.parametrize(("text", "cause"), [("x = 1", "no run"), ("def run(study): pass", "must return")])
def test_a_script_that_is_no_scenario_is_named(script, text, cause):
    script.write_text(text)
    with pytest.raises(InputError, match=cause):
        tagbed.run(script)


def test_unknown_names(tmp_path):
    assert scenarios()["quickstart"].startswith("Tag-and-probe")
    with pytest.raises(InputError, match="nearest is 'quickstart'"):
        tagbed.run("quikstart")
    with pytest.raises(InputError, match="no such"):
        tagbed.run(tmp_path / "missing.py")
    with pytest.raises(InputError, match="nearest is 'tag_and_probe'"):
        tagbed.closure("tag-and-probe")
    with pytest.raises(InputError, match="a method is"):
        tagbed.closure(object())


def test_pseudo_data_mix_processes_by_cross_section():
    recipe = replace(RECIPE, processes={"ttbar": {}, **RECIPE.processes})
    pseudo_data, simulation, _ = Study(distortion="none", changes={"pileup": 0}).samples(recipe, 0.001)
    expected = pseudo_data.luminosity * np.bincount(simulation.process, simulation.weight)
    seen = np.bincount(pseudo_data.labelled.process, minlength=2)
    assert expected[0] > 30 * expected[1] > 0
    assert np.all((poisson.cdf(seen, expected) > 2e-4) & (poisson.sf(seen - 1, expected) > 2e-4))


def test_the_quickstart_reports_a_scale_factor(tmp_path, monkeypatch):
    monkeypatch.setitem(RECIPE.luminosity, "quick", 0.2)
    result = tagbed.run("QuickStart", out=tmp_path)
    assert result.closes or tagbed.run("quickstart", seed=2).closes  # a sound method fails in 0.4% of samples
    assert result.settings["distortion"] == "severe" and result.settings["differences"]
    assert {path.name for path in tmp_path.iterdir()} == {
        *("report.html", "results.json", "scale_factors.json", "scale_factors_jp.csv"),
        *("scale_factor_tag_and_probe_jp_M.png", "discriminant_jp.png", "roc_jp.png"),
    }


def test_a_scenario_runs_on_the_card_that_it_is_given_and_refuses_options_that_it_would_ignore(script, tmp_path):
    (card := tmp_path / "card.toml").write_text('extends = "cms2016"\ntracker.field = 2.5\n')
    assert tagbed.run(script, detector=card).settings["resolved"]["detector.tracker.field"] == 2.5
    with pytest.raises(InputError, match="takes no methods"):
        tagbed.run(script, methods=["kin"])
    with pytest.raises(InputError, match="takes no tagger"):
        tagbed.run("trigger_latency", tagger="jp")


def test_a_helper_of_the_same_name_does_not_replace_the_tagger_under_study():
    own = tagbed.Tagger(lambda jets: jets[:, 0], ["pt"], name="csvv2", working_points={"M": 50.0})
    recipe = replace(RECIPE, helpers=("csvv2",))
    tables = Study(tagger=own, distortion="none", changes={"pileup": 0}).samples(recipe, 0.001).simulation.tables
    taggable = tables["jets"]["taggable"]
    assert tables["scores"]["csvv2"][taggable] == pytest.approx(tables["jets"]["pt"][taggable])


@pytest.mark.validate
@pytest.mark.parametrize("name", scenarios())
def test_every_scenario_writes_its_report(name, tmp_path):
    tagbed.run(name, out=tmp_path)
    assert json.loads((tmp_path / "results.json").read_text())["scenario"] == name
