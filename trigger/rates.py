"""Rates in Hz, from minimum bias and weighted dijets without double counting.

A crossing is hard if one of its collisions has a particle jet above HARD_PT. Hard collisions come at the rate
R = L sigma, from the dijets that have such a jet, so a share exp(-R / f) of the f crossings a second is soft. Soft
crossings are those of the minimum-bias sample that have no such jet. In both samples the pileup is soft.
The assumption: a second hard collision, which a few percent of hard crossings have, changes no decision.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tagbed.core.tables import Array, Batch, Table, concatenate
from tagbed.taggers.performance import Rate
from tagbed.trigger.menu import Menu, TriggerPath
from tagbed.trigger.prescales import recording_chance

HARD_PT = 40.0  # GeV
TABLES = ("truth_jets", "trigger", "trigger_objects", "trigger_work")


def sample_settings(pileup: float) -> dict[str, dict[str, Any]]:
    """For each of the two processes, the settings that give crossings of this many collisions on average."""
    common = {"pileup.mean": max(pileup - 1, 0.0), "pileup.jet_pt_max": HARD_PT, "trigger.paths": "all"}
    spectrum = {"generator.pt_hat_min": 15, "generator.pt_hat_max": 1000, "generator.pt_hat_sampling": "log"}
    return {"minbias": common, "dijet": common | spectrum | {"pileup.mean": pileup}}


@dataclass(frozen=True)
class Crossings:
    """Simulated crossings, each of which stands for `hertz` of them a second."""

    tables: Batch
    hertz: Array

    @classmethod
    def stitched(cls, minimum_bias: Batch, dijets: Batch, pileup: float, crossing_rate: float) -> Self:
        """From samples made with `sample_settings`, whose weights are in pb."""
        soft, hard = (
            batch["truth_jets"].where(batch["truth_jets"]["pt"] > HARD_PT) for batch in (minimum_bias, dijets)
        )
        cross_section = dijets["events"]["weight"] * (hard.counts > 0)
        soft_share = math.exp(-pileup * cross_section.sum() / minimum_bias["events"]["weight"].sum())
        shares = [
            soft_share * (soft.counts == 0) / np.sum(soft.counts == 0),
            (1 - soft_share) * cross_section / cross_section.sum(),
        ]
        tables = concatenate({name: batch[name] for name in TABLES} for batch in (minimum_bias, dijets))
        return cls(tables, crossing_rate * np.concatenate(shares))

    def rate(self, chance: Array) -> Rate:
        """Of the crossings that pass, each with this chance; with its statistical error."""
        return Rate(float(self.hertz @ chance), float(np.linalg.norm(self.hertz * chance)))

    def recorded(self, paths: Iterable[str]) -> Rate:
        """The rate at which any of these paths writes an event, after prescales."""
        return self.rate(recording_chance(self.tables["trigger"], paths))


def chance_of_reaching(trigger: Table, menu: Menu, algorithm: str | None = None) -> Array:
    """For each crossing the chance, after prescales, that L1 accepts it or that an HLT algorithm runs on it."""

    def steps_before(path: TriggerPath) -> int | None:
        steps = menu.steps_of(path)
        if algorithm is None:
            return sum(not step.algorithms for step in steps)
        users = [step for step in steps if algorithm in step.algorithms]
        return steps.index(users[0]) if users else None

    needed = {path: steps_before(path) for path in menu.paths}
    chances = [(trigger[f"{path.name}_steps"] >= n) / path.prescale for path, n in needed.items() if n is not None]
    return np.asarray(np.max([np.zeros(len(trigger)), *chances], axis=0))
