"""What a user sets takes effect, or is refused."""

import json
from dataclasses import replace
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tagbed
from tagbed import InputError, Study
from tagbed.calib.methods import recipes
from tagbed.production import progress
from tagbed.production.settings import DISTORTIONS, resolve
from tagbed.production.workers import LocalExecutor

SMALL = {"pileup": 0, "taggers": ["jp"]}
SHARES = ["conditions.track_loss", "conditions.pixel_hit_loss", "conditions.dead_modules", "conditions.hit_tails"]


@given(st.sampled_from(SHARES), st.floats(0, 1), st.sampled_from(list(DISTORTIONS)), st.sampled_from(["", "data."]))
def test_a_users_value_wins_over_the_scenarios_and_a_shipped_distortions(key, value, distortion, side):
    study = Study(distortion={"extends": distortion}, changes={side + key.upper(): value})
    resolved = study.settings("data", {key: 0.25, f"data.{key}": 0.75}).conditions
    assert getattr(resolved, key.removeprefix("conditions.")) == value


def test_the_rest_of_a_distortion_still_acts_and_wins_over_the_scenario():
    study = Study(distortion="severe", changes={"conditions.track_loss": 0.5})
    data, mc = (study.settings(role, {"conditions.hit_tails": 3}).conditions for role in ("data", "mc"))
    assert (data.track_loss, mc.track_loss, data.hit_tails, mc.hit_tails) == (0.5, 0.5, 2.0, 3.0)


def test_a_users_mean_pileup_replaces_a_scenarios_profile():
    profile = {"pileup.profile": ((10, 1), (30, 1))}
    assert Study(changes={"pileup": 5}).settings("mc", profile).pileup.distribution == ((5, 1),)
    assert Study(distortion={"pileup": 5}).settings("data", profile).pileup.distribution == ((5, 1),)
    stored = resolve(changes=profile)
    assert resolve(changes={"pileup": stored.pileup.model_dump()}) == stored


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"settings": {"conditions.material": 2}, "distortion": {"conditions.material": 3}}, "mc.conditions.material"),
        ({"settings": {"pileup": 5}, "pileup": 10}, "twice"),
        ({"settings": {"pileup.profile": [(5, 1)]}, "pileup": 10}, "not both"),
        ({"settings": {"generator.lepton_pt_min": 30}}, "also set generator.leptons"),
        ({"settings": {"generator.zprime_mass": 3000}}, "only on the process zprime_tt"),
        ({"settings": {"trigger.tagger": "deepcsv"}}, "also set trigger.paths"),
        ({"settings": {"trigger.farm.cores": 10}}, "scenarios"),
    ],
)
def test_a_setting_that_would_not_act_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        tagbed.simulate("ttbar", 1, **options)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run trigger_latency --set pileup.mean=5", "pileup.mean cannot be set"),
        ("run trigger_btag --set mc.PILEUP=5", "pileup.mean cannot be set"),
        ("run trigger_latency --distortion severe", "takes no distortion"),
        ("run trigger_latency --set data.conditions.material=2", "no pseudo-data"),
        ("run breaking_points --set conditions.material=2", "cannot be set"),
        ("run cms_light --set generator.pt_hat_min=25", "apart"),
        ("run tth_search --set generator.extra_jets=bb", "cannot be set"),
        ("run quickstart --size full --set generator.tune=alternative", "hadronisation"),
        ("validate detector --set pileup=5", "cannot be set"),
    ],
)
def test_what_a_scenario_must_choose_itself_is_refused(run, monkeypatch, line, cause):
    monkeypatch.setattr(LocalExecutor, "map", lambda *_: pytest.fail("it has started to simulate"))
    status, _, error = run(line)
    assert status == 2 and cause in error


def test_generate_refuses_settings_of_the_detector():
    with pytest.raises(InputError, match="no pileup"):
        tagbed.generate("ttbar", 1, settings={"pileup": 50})


def test_a_whole_number_may_have_any_type(tmp_path):
    first, *others = (tagbed.simulate("ttbar", one, seed=one, **SMALL) for one in (1, 1.0, np.int32(1), np.float32(1)))
    assert all(other.true_z[0] == first.true_z[0] and json.dumps(other.attrs["seed"]) == "1" for other in others)
    assert Study(seed=1.0).events("ttbar", 1, ["crossing_labels"], changes={"pileup": 0})["crossing_labels"][
        "true_z"
    ] == pytest.approx([first.true_z[0]])


def test_a_tilde_is_the_home_folder_in_every_path(run, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    files = {"card.toml": 'extends = "cms2016"', "config.toml": "pileup.mean = 0", "worse.toml": 'extends = "severe"'}
    files["mine.py"] = "import tagbed\ntagger = tagbed.Tagger(lambda jets: jets[:, 0], ['n_sv'])"
    files["study.py"] = "import tagbed\nrun = lambda study: tagbed.Result()"
    for name, text in files.items():
        (home / name).write_text(text)
    options = "--detector=~/card.toml --config=~/config.toml --distortion=~/worse.toml"
    assert run(f"simulate --process ttbar --events 2 {options} --taggers=~/mine.py --keep tracks --out=~/a.h5")[0] == 0
    assert run("run ~/study.py --out=~/report")[0] == 0
    assert run("export ~/a.h5 --format parquet --out=~/a.parquet")[0] == 0
    assert run("display ~/a.h5 --out=~/a.png")[0] == 0
    tagbed.Result().save("~/saved")
    assert len(tagbed.load("~/a.h5")) == 2
    assert {path.name for path in home.iterdir()} >= {"a.h5", "a.parquet", "a.png", "report", "saved"}
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: tagbed.load(["a.h5", "b.h5"]), "path must be one path"),
        (lambda: tagbed.load("a.h5", start=0.5), "start must be a whole number"),
        (lambda: tagbed.simulate("ttbar", "ten"), "events must be a whole number"),
        (lambda: tagbed.simulate("ttbar", 1, seed=True), "seed must be a whole number"),
        (lambda: tagbed.simulate(["ttbar", "dijet"], 1), "process must be a name"),
        (lambda: tagbed.simulate("ttbar", 1, settings=["pileup=3"]), "settings must be a dict"),
        (lambda: tagbed.simulate("ttbar", 1, keep=True), "each of keep must be a name"),
        (lambda: tagbed.simulate("ttbar", 1, detector={"extends": "cms2016"}), "detector must be a name or a file"),
        (lambda: tagbed.simulate("ttbar", 1, distortion=0.5), "distortion must be"),
        (lambda: tagbed.simulate("ttbar", 1, scheduler=4), "scheduler must be"),
        (lambda: tagbed.simulate("ttbar", 1, out="a.h5", force="no"), "True or False"),
        (lambda: tagbed.simulate("ttbar", 10**9), "1e\\+08"),
        (lambda: tagbed.evaluate(ak.Array([{"jets": 1}])), "each file of files must be one path"),
        (lambda: tagbed.run("quickstart", tagger=["jp", "jbp"]), "a tagger is"),
        (lambda: tagbed.closure("kin", luminosity="0.2"), "luminosity must be a number"),
        (lambda: tagbed.closure(["kin"]), "a method is"),
        (lambda: tagbed.train(tagbed.Tagger(np.sum, ["pt"]), "models"), "name of a shipped tagger"),
        (lambda: tagbed.training_set("ttbar", 1, [3]), "by its name"),
        (lambda: tagbed.Tagger(object(), ["pt"]), "a function, a classifier"),
        (lambda: tagbed.Tagger(np.sum), "list of inputs"),
    ],
)
def test_an_argument_of_the_wrong_type_gets_one_line(call, cause):
    with pytest.raises(InputError, match=cause) as error:
        call()
    assert "\n" not in str(error.value)


def test_settings_may_be_a_file_and_one_item_may_stand_for_a_list(tmp_path):
    (file := tmp_path / "mine.toml").write_text("pileup.mean = 0")
    events = tagbed.simulate("ttbar", 1, settings=str(file), taggers=tagbed.Tagger(lambda jets: jets, ["pt"]))
    assert events.mean_pileup[0] == 0 and "own" in events.jets.fields


@pytest.mark.parametrize("option", ["--detector card.toml", "--distortion card.toml", "--config card.toml", ""])
def test_force_never_replaces_a_file_of_settings(run, option):
    (card := Path("card.toml")).write_text(text := "" if "config" in option else 'extends = "cms2016"')
    assert run(f"simulate --process ttbar --events 1 {option} --out card.toml --force")[0] == 2
    assert card.read_text() == text


@pytest.mark.parametrize("luminosity", [3600, 36_100])
def test_a_luminosity_typed_in_inverse_picobarns_is_refused(luminosity):
    with pytest.raises(InputError, match="1/fb"):
        tagbed.closure("kin", luminosity=luminosity, settings={"pileup": 0})


def test_a_long_run_states_its_cost_first_and_its_progress_without_a_terminal(monkeypatch):
    lines = []

    def say(line):
        lines.append(line)
        if "left" in line:
            raise StopAsyncIteration

    monkeypatch.setattr(progress, "say", say)
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0.0)
    recipe = replace(recipes.E_MU, processes={"ttbar": {}})
    with pytest.raises(StopAsyncIteration):
        Study(changes={"pileup": 0}, workers=1).samples(recipe, 10.0)
    cost, advance = lines[-2:]
    events = int(cost.split()[1].replace(",", ""))
    assert events == pytest.approx(2 * 832e3 * 10, rel=0.1) and "hours on one worker" in cost and "GB" in cost
    assert advance.startswith("ttbar-data: ")
