"""Decisions, prescales and rates, on simulated crossings."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tagbed
from tagbed.core.errors import InputError
from tagbed.core.schema.trigger import ALGORITHMS, KINDS
from tagbed.core.tables import Table
from tagbed.study import trigger as trigger_study
from tagbed.trigger.decisions import Decisions
from tagbed.trigger.menu import Step, load_menu, shipped_menu
from tagbed.trigger.prescales import restoring_weights
from tagbed.trigger.rates import chance_of_reaching
from tagbed.trigger.timing import Load, algorithm_times

POINTS = {"L": 0.3, "M": 0.8}


@pytest.fixture(scope="module")
def crossings():
    return trigger_study.crossings(tagbed.Study(), 10, 400)


def run(paths, process="ttbar", events=60, **more):
    return tagbed.simulate(process, events, pileup=10, taggers=[], settings={"trigger.paths": paths, **more})


@given(
    st.sampled_from(KINDS),
    st.floats(0, 300),
    st.floats(0, 100),
    st.integers(1, 3),
    st.sampled_from(["pt", "ht", "count"]),
)
def test_a_tighter_threshold_never_raises_a_rate(crossings, kind, pt, more, count, cut):
    loose = Step(name="loose", objects=kind, pt=pt, count=count)
    tight = loose.changed({cut: getattr(loose, cut) + (1 if cut == "count" else more)})
    rates = [crossings.rate(step.passes(crossings.tables["trigger_objects"])).value for step in (loose, tight)]
    assert rates[0] >= rates[1]


@settings(max_examples=10)
@given(st.lists(st.floats(1, 20), min_size=3, max_size=3), st.integers(0, 10**6))
def test_prescale_weights_restore_the_spectrum(crossings, prescales, seed):
    names, menu = ["jet60", "jet140", "jet320"], shipped_menu()
    paths = [menu.path(name).changed({"prescale": value}) for name, value in zip(names, prescales, strict=True)]
    objects = crossings.tables["trigger_objects"].take_events(np.tile(np.arange(len(crossings.hertz)), 30))
    decisions = Decisions(menu.model_copy(update={"paths": paths}), objects.n_events)
    decisions.apply(objects, *KINDS)
    trigger = decisions.table(np.random.default_rng(seed).random(objects.n_events))
    weights, highest = restoring_weights(trigger, names), np.sum([trigger[name] for name in names], axis=0)
    assert not weights[highest == 0].any()
    for level in (1, 2, 3):
        own = weights[highest == level]
        assert abs(own.sum() - len(own)) <= 4 * np.sqrt(np.sum(own * (own - 1))) + 1e-3 and len(own) > 500


def test_all_crossings_together_come_at_the_crossing_rate(crossings):
    assert crossings.hertz.sum() == pytest.approx(2208 * 11245.5, rel=1e-3)


def test_the_load_is_the_l1_rate_and_its_output_that_of_the_menu(crossings):
    menu, trigger = shipped_menu(), crossings.tables["trigger"]
    load, times = Load.of(crossings, menu), algorithm_times(crossings.tables["trigger_work"])
    assert load.hertz.sum() == pytest.approx(crossings.rate(chance_of_reaching(trigger, menu)).value)
    assert load.hertz @ load.accepted == pytest.approx(crossings.recorded(path.name for path in menu.paths).value)
    busy = sum(
        crossings.hertz @ (chance_of_reaching(trigger, menu, name) * times[:, k]) for k, name in enumerate(ALGORITHMS)
    )
    assert load.hertz @ load.seconds == pytest.approx(busy)


def test_a_path_decides_alike_alone_and_in_the_menu_and_runs_only_what_it_needs():
    whole = run("all")
    for path, algorithms in (("ht250", {0}), ("muon24", {2}), ("ht250_one_tag", {0, 3, 4})):
        alone = run(path)
        assert alone.trigger[path].tolist() == whole.trigger[path].tolist() and 0 < np.mean(alone.trigger[path]) < 1
        assert set(np.concatenate(alone.trigger_work.algorithm.tolist())) == algorithms
    assert np.isfinite(alone.trigger_vertex.fast_z).tolist() == (whole.trigger.ht250_one_tag_steps >= 2).tolist()
    assert "trigger" not in run("", events=1).fields


def test_the_online_vertex_and_leptons_are_found():
    events = run("all", "ttbar_dilepton", 150, **{"generator.leptons": 2, "generator.lepton_pt_min": 30})
    assert np.nanmedian(abs(events.trigger_vertex.full_z - events.true_z)) < 0.04
    assert np.mean(events.trigger.muon24 | events.trigger.electron27) > 0.75


def test_a_users_menu_changes_and_adds_paths(tmp_path):
    file = tmp_path / "menu.toml"
    file.write_text('[paths]\r\nht250.prescale = 1\r\nmine = { steps = ["jet40"] }\r\n', encoding="utf-8-sig")
    events = run("mine, ht250", **{"trigger.menu": str(file)})
    assert (
        events.trigger.ht250_recorded.tolist() == events.trigger.ht250.tolist() and np.mean(events.trigger.mine) > 0.9
    )
    file.write_text('[paths]\nmine = { steps = ["jet41"] }')
    with pytest.raises(InputError, match="jet40"):
        load_menu(file)


def test_an_event_without_objects_passes_nothing(crossings):
    empty = Table(crossings.tables["trigger_objects"].rows[:0], np.zeros(2, np.int64))
    assert not any(step.passes(empty, POINTS)[0] for step in shipped_menu().steps)
