"""The b-tagging path at pileup 49, the cost of each counted step, and the farm model, on one core.

python benchmarks/trigger_path.py
"""

import cProfile
import pstats
import time

import numpy as np
from table import Row, show

from tagbed.core.tables import take_events
from tagbed.production.settings import resolve
from tagbed.production.tasks import Sample, simulated
from tagbed.trigger.decisions import SIGNALS, run_trigger
from tagbed.trigger.farm import run_farm
from tagbed.trigger.settings import FarmSettings
from tagbed.trigger.timing import PAPER_TRACKING_TIME, Load, algorithm_times

# The functions whose time each counter stands for.
FUNCTIONS = {
    "cells": ["cell_candidates"],
    "clustered": ["find_jets"],
    "hits": ["hit_grid"],
    "comparisons": ["find_seeds", "fast_vertex"],
    "surfaces": ["follow_seeds"],
    "fits": ["fit_candidates"],
    "vertexed": ["find_primary_vertices", "online_scores"],
}


def b_tagging(process, **generator):
    settings = resolve(pileup=49, changes={"trigger.paths": "ht250_one_tag", "generator": generator})
    batch = simulated(Sample(process, 1, "mc", settings), ["hits"], (), range(500))
    signals = take_events({name: batch[name] for name in SIGNALS}, batch["trigger"]["ht250_one_tag_steps"] >= 2)
    n, profile = signals["hits"].n_events, cProfile.Profile()
    parts = [take_events(signals, slice(first, first + 70)) for first in range(0, n, 70)]

    def run():
        return [
            run_trigger(part, np.zeros(part["hits"].n_events, np.uint64), settings.detector, settings.trigger)
            for part in parts
        ]

    start = time.process_time()
    works = [made["trigger_work"] for made in run()]
    measured, counted = (time.process_time() - start) / n, sum(algorithm_times(work).sum() for work in works) / n
    job = f"b-tagging path: {process}, HT > 250 GeV"
    yield Row(job, 1e3 * measured, "ms", 1e3 * PAPER_TRACKING_TIME, "CMS's regional tracking, on its machines")
    yield Row("  the HLT by its counts", 1e3 * counted, "ms")
    profile.runcall(run)
    seconds = {name: row[3] for (_, _, name), row in pstats.Stats(profile).stats.items()}
    for counter, names in FUNCTIONS.items():
        count = sum(work[counter].sum() for work in works)
        yield Row(f"  each of its {count / n:.0f} {counter}", 1e9 * sum(map(seconds.get, names)) / count, "ns")


def farm():
    times = np.random.default_rng(1).exponential(0.2, 1000)
    load, start = Load(np.full(1000, 100.0), times, np.arange(1000) < 10), time.process_time()
    run = run_farm(load, FarmSettings(), 25_000, 1.0)
    return Row(f"a second of the farm: {len(run.fate)} events, {run.cores} cores", time.process_time() - start, "s")


def rows():
    yield from b_tagging("dijet", pt_hat_min=100)
    yield farm()


if __name__ == "__main__":
    show(rows())
