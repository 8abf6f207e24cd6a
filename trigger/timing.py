"""From the counted work of each event to the load on the farm."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tagbed.core.schema.trigger import ALGORITHMS
from tagbed.core.tables import Array, Table
from tagbed.trigger.menu import Menu
from tagbed.trigger.prescales import recording_chance
from tagbed.trigger.rates import Crossings, chance_of_reaching

# Seconds for one count, on one core of an AMD EPYC with AVX-512, as benchmarks/trigger_path.py prints them.
COSTS = {
    "cells": 30e-9,
    "clustered": 290e-9,
    "hits": 18e-9,
    "comparisons": 12e-9,
    "surfaces": 340e-9,
    "fits": 1200e-9,
    "vertexed": 900e-9,
}
PAPER_TRACKING_TIME = 0.087  # s, at pileup 49 with HT > 250 GeV (CMS section 7)


def algorithm_times(work: Table) -> Array:
    """Seconds [event, algorithm] at our measured speed; 0 where an algorithm did not run."""
    times = np.zeros((work.n_events, len(ALGORITHMS)))
    times[work.event_index, work["algorithm"]] = sum(cost * work[name] for name, cost in COSTS.items())
    return times


def paper_scale(crossings: Crossings) -> float:
    """The factor on our times that gives regional tracking the paper's, given crossings at pileup 49."""
    times = algorithm_times(crossings.tables["trigger_work"])[:, ALGORITHMS.index("tracking")]
    return PAPER_TRACKING_TIME / float(
        np.average(times, weights=crossings.hertz * crossings.tables["trigger"]["ht250"])
    )


@dataclass(frozen=True)
class Load:
    """The kinds of event that L1 asks to accept: how often each comes, its time on a core, and the HLT's verdict."""

    hertz: Array
    seconds: Array
    accepted: Array

    @classmethod
    def of(cls, crossings: Crossings, menu: Menu, scale: float = 1.0) -> Self:
        """A crossing is split by its draw for the prescales, which decides how many algorithms it meets."""
        trigger, times = crossings.tables["trigger"], algorithm_times(crossings.tables["trigger_work"])
        running = np.stack([chance_of_reaching(trigger, menu, name) for name in ALGORITHMS], axis=1)
        written = recording_chance(trigger, [path.name for path in menu.paths])
        draws = np.sort(np.column_stack([running, written, chance_of_reaching(trigger, menu)]), axis=1)
        hertz = crossings.hertz[:, None] * np.diff(draws, prepend=0.0)
        seconds = np.einsum("eda,ea->ed", running[:, None, :] >= draws[:, :, None], scale * times)
        return cls(hertz[hertz > 0], seconds[hertz > 0], (written[:, None] >= draws)[hertz > 0])

    @property
    def mean_seconds(self) -> float:
        return float(np.average(self.seconds, weights=self.hertz))
