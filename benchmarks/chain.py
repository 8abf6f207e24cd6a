"""The chain from generation to the written file, per core and by stage, beside Pythia + Delphes.

    python benchmarks/chain.py

Start-up is left out on both sides. For tagbed that is loading kernels and making the pileup pool.
"""

import cProfile
import pstats
import resource
import tempfile
import time
from collections import Counter
from pathlib import Path

from peers import delphes_milliseconds

import tagbed

# A stage's time is that of these functions, with all that they call.
STAGES = {
    "generator": ["generated"],
    "transport and hits": ["traces"],
    "pileup overlay": ["overlay"],
    "pixel readout, cells": ["respond"],
    "track finding": ["find_tracks"],
    "track fit": ["fit_candidates"],
    "vertices, IVF, particle flow": ["reconstruct_event"],
    "jets and their tracks": ["jet_collections", "analysis_objects"],
    "truth jets and labels": ["_labels", "labelling_hadrons"],
    "taggers": ["scores_of"],
    "file": ["flush"],
}
MODULES = ("production", "response", "pileup", "track_finding", "tracks", "event", "jet_collections", "objects")
MODULES += ("chain", "jet_labels", "registry", "samples")


def simulate(folder, events, workers=1, **options):
    tagbed.simulate("ttbar", events, workers=workers, out=Path(folder, "sample.h5"), force=True, **options)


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


def main():
    peer = delphes_milliseconds([0, 25])
    with tempfile.TemporaryDirectory() as folder:
        ours = {pileup: milliseconds(folder, 3000, pileup=pileup) for pileup in (0, 25)}
        size = Path(folder, "sample.h5").stat().st_size / 3000
        stages = by_stage(folder, 2000)
        crowded = milliseconds(folder, 450, pileup=200)
        two = milliseconds(folder, 3000, time.perf_counter, workers=2)
    print("ttbar, ms an event    tagbed  Pythia + Delphes  ratio")
    for pileup, own in ours.items():
        print(f"pileup {pileup:<14} {own:6.2f} {peer[pileup]:17.1f} {peer[pileup] / own:6.1f}")
    print(*(f"  {stage:30} {own:5.2f}" for stage, own in stages.items()), sep="\n")
    print(f"default taggers add {stages['taggers'] / (sum(stages.values()) - stages['taggers']):.1%}")
    print(f"pileup 200: {crowded:.1f} ms, {crowded / ours[25]:.1f} times pileup 25")
    print(f"two workers: {ours[25] / two:.2f} times one")
    print(f"file: {size / 1000:.2f} kB an event")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB for two workers")


if __name__ == "__main__":
    main()
