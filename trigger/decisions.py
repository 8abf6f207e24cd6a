"""Running a menu on a batch: each algorithm once, and only on the events in which a path still needs it."""

from collections.abc import Mapping

import numpy as np

from tagbed.core.schema.trigger import ALGORITHMS, KINDS, TRIGGER_VERTEX, TRIGGER_WORK
from tagbed.core.tables import Array, Batch, Table
from tagbed.detector.card import Card
from tagbed.reco.overlap import nearest_jets
from tagbed.trigger.calorimeter import JET_RADIUS, calorimeter_jets, calorimeter_met
from tagbed.trigger.l1 import l1_objects
from tagbed.trigger.leptons import online_leptons
from tagbed.trigger.menu import Menu
from tagbed.trigger.objects import as_objects, in_events, joined, of_kind
from tagbed.trigger.settings import TriggerSettings
from tagbed.trigger.tagging import online_scores, online_tagger
from tagbed.trigger.tracking import jets_to_tag, track_jets

SIGNALS = ("hits", "cells", "muon_stubs")


class Decisions:
    """How many of its steps each path has passed in each event, as the objects become known kind by kind."""

    def __init__(self, menu: Menu, n_events: int, working_points: Mapping[str, float] | None = None) -> None:
        self._menu, self._working_points = menu, working_points
        self._steps = {path.name: menu.steps_of(path) for path in menu.paths}
        self._passed = {name: np.zeros(n_events, np.int8) for name in self._steps}
        self._decided = dict.fromkeys(self._steps, 0)
        self._none = np.zeros(n_events, bool)

    def _alive(self, path: str) -> Array:
        return np.asarray(self._passed[path] == self._decided[path])

    def need(self, algorithm: str) -> Array:
        """The events that a path with a step on that algorithm's objects has not yet rejected."""
        users = [name for name, steps in self._steps.items() if any(algorithm in step.algorithms for step in steps)]
        return np.asarray(np.any([self._none, *map(self._alive, users)], axis=0))

    def apply(self, objects: Table, *kinds: str) -> None:
        """Take every path through its steps on these kinds of object. A shared step is evaluated once."""
        verdicts: dict[str, Array] = {}
        for path, steps in self._steps.items():
            for step in (step for step in steps if step.objects in kinds):
                if step.name not in verdicts:
                    verdicts[step.name] = step.passes(objects, self._working_points)
                self._passed[path] += self._alive(path) & verdicts[step.name]
                self._decided[path] += 1

    def table(self, draws: Array) -> Table:
        """The table "trigger", given each event's uniform number for the prescales."""
        columns = {}
        for path in self._menu.paths:
            passes = self._passed[path.name] == len(path.steps)
            columns[path.name] = passes
            columns[f"{path.name}_recorded"] = passes & (draws < 1.0 / path.prescale)
            columns[f"{path.name}_prescale"] = np.full(len(draws), path.prescale, np.float32)
            columns[f"{path.name}_steps"] = self._passed[path.name]
        return Table.from_columns(columns)


def run_trigger(signals: Batch, keys: Array, card: Card, settings: TriggerSettings) -> Batch:
    """The trigger's tables, from the SIGNALS and the events' random keys for the prescales."""
    menu, cells, n = settings.chosen_menu(), signals["cells"], len(keys)
    tagger = online_tagger(settings, card) if "tagging" in menu.algorithms else None
    decisions = Decisions(menu, n, tagger.working_points if tagger else None)
    counted = np.zeros((len(ALGORITHMS), n), TRIGGER_WORK.dtype)
    counted["algorithm"] = np.arange(len(ALGORITHMS))[:, None]
    work, objects = dict(zip(ALGORITHMS, counted, strict=True)), [l1_objects(cells, signals["muon_stubs"], card)]
    decisions.apply(objects[0], *KINDS[: KINDS.index("jets")])

    def add(kind: str, source: Table, **columns: Array) -> None:
        objects.append(as_objects(kind, source, **columns))
        decisions.apply(objects[-1], kind)

    jets = calorimeter_jets(in_events(cells, decisions.need("jets")), card, work["jets"])
    add("jets", jets)
    add("met", calorimeter_met(in_events(cells, decisions.need("met")), card, work["met"]))
    if "leptons" in menu.algorithms:
        seeds = in_events(of_kind(objects[0], "l1_electrons", "l1_muons"), decisions.need("leptons"))
        for kind, leptons in online_leptons(seeds, signals, card, work["leptons"]).items():
            around = Table(nearest_jets(leptons, jets, JET_RADIUS), leptons.offsets)
            add(kind, leptons, jet_pt=jets.looked_up(jets["pt"], around, 0.0))
    vertex = np.full(n, np.array((np.nan, np.nan, np.nan, False), TRIGGER_VERTEX.dtype))
    if tagger:
        chosen = jets_to_tag(in_events(jets, decisions.need("tracking")))
        tracked = track_jets(chosen, signals["hits"], card, work["tracking"])
        add("tagged_jets", tracked.jets, score=online_scores(tracked, tagger, card, work["tagging"]))
        vertex = tracked.steps

    done = Table(counted.T.ravel(), len(ALGORITHMS) * np.arange(n + 1))
    return {
        "trigger": decisions.table(keys / 2.0**64),
        "trigger_objects": joined(objects),
        "trigger_vertex": Table.per_event(vertex),
        "trigger_work": done.where((done["cells"] > 0) | (done["hits"] > 0) | (done["vertexed"] > 0)),
    }
