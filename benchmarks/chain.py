"""The chain from generation to the written file, per core and by stage, beside Pythia + Delphes.

    python benchmarks/chain.py

Start-up is left out on both sides. For tagbed that is loading kernels and making the pileup pool.
A shared machine's speed drifts, so the two take turns, and the round with the median ratio is shown.
"""

import cProfile
import pstats
import resource
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from peers import delphes
from table import Row, show

import tagbed

ROUNDS = 5
# A stage's time is that of these functions, with all that they call.
STAGES = {
    "generator": ["generated"],
    "transport and hits": ["traces"],
    "pileup overlay": ["overlay"],
    "pixel readout, cells": ["respond"],
    "track finding": ["with_trails", "find_candidates"],
    "track fit": ["fit_candidates"],
    "vertices, IVF, particle flow": ["reconstruct_event"],
    "jets and their tracks": ["jet_collections", "analysis_objects"],
    "truth jets and labels": ["_labels", "labelling_hadrons"],
    "taggers": ["scores_of"],
    "file": ["flush"],
}
MODULES = ("tasks", "response", "pileup", "track_finding", "tracks", "event", "jet_collections", "objects")
MODULES += ("chain", "jet_labels", "registry", "samples", "trails")
# Inputs that the code was not tuned on.
OTHERS = {
    "ttbar, pileup 60": (1200, {"pileup": 60}),
    "ttbar, pileup 200": (450, {"pileup": 200}),
    "ttbar, the ATLAS card": (3000, {"detector": "atlas_run2"}),
    "dijets above 2 TeV": (3000, {"process": "dijet", "settings": {"generator.pt_hat_min": 2000}}),
}


def simulate(folder, events, process="ttbar", workers=1, **options):
    tagbed.simulate(process, events, workers=workers, out=Path(folder, "sample.h5"), force=True, **options)


def milliseconds(folder, events, clock=time.process_time, **options):
    simulate(folder, events // 3, **options)
    start = clock()
    simulate(folder, events, **options)
    return 1e3 * (clock() - start) / events


def by_stage(folder, events):
    profile, seconds = cProfile.Profile(), Counter()
    profile.runcall(simulate, folder, events)
    for (file, _, name), (_, _, _, cumulative, _) in pstats.Stats(profile).stats.items():
        if Path(file).stem in MODULES:
            seconds[name] = max(seconds[name], cumulative)
    return {stage: 1e3 * sum(seconds[name] for name in names) / events for stage, names in STAGES.items()}


def in_turns(job, ours, theirs, peer):
    """The row of the median round, with the range of all rounds' ratios."""
    times = np.array([(ours(), theirs()) for _ in range(ROUNDS)])
    ratios = times[:, 1] / times[:, 0]
    own, other = times[np.argsort(ratios)[ROUNDS // 2]]
    return Row(job, own, "ms", other, f"{peer}; ratios of {ratios.min():.1f} to {ratios.max():.1f}")


def rows():
    with tempfile.TemporaryDirectory() as folder, delphes() as peer:
        for pileup in (0, 25):
            ours = partial(milliseconds, folder, 4500, pileup=pileup)
            yield in_turns(f"ttbar, pileup {pileup}", ours, partial(peer, pileup), "Pythia + Delphes")
        size = Path(folder, "sample.h5").stat().st_size / 4500
        yield from (Row(f"  {stage}", own, "ms") for stage, own in by_stage(folder, 2000).items())
        yield Row("  in the file", size / 1000, "kB")
        two, one = (partial(milliseconds, folder, 4500, time.perf_counter, workers=n) for n in (2, 1))
        yield in_turns("  two workers", two, one, "one")
        yield Row("  their peak memory", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3, "MB")
        for name, (events, options) in OTHERS.items():
            yield Row(name, milliseconds(folder, events, **options), "ms")


if __name__ == "__main__":
    show(rows())
