"""The public functions on a small and a large sample, on one core, to show how their times grow.

python benchmarks/functions.py
"""

import contextlib
import os
import tempfile
import time

import awkward as ak
from table import Row, show

import tagbed

SIZES = (1000, 10_000)
PROCESS, ONE_CORE = "ttbar_dilepton", {"workers": 1}
E_MU = {"settings": {"generator.decays": "e_mu"}, "pileup": 5, "keep": ["tracks"], "taggers": ["jp"], **ONE_CORE}


def write_scores():
    events = tagbed.load("mc.h5")
    columns = {"eventNumber": events.number, "jetIndex": ak.local_index(events.jets), "mine": events.jets.jp}
    ak.to_parquet(ak.flatten(ak.zip(columns)), "scores.parquet")


def jobs(events):
    yield "generate", lambda: tagbed.generate("ttbar", events, **ONE_CORE)
    yield "training_set", lambda: tagbed.training_set("ttbar", events, ["pt", "tracks.pt"], **ONE_CORE)
    yield "simulate", lambda: tagbed.simulate(PROCESS, events, out="mc.h5", **E_MU)
    tagbed.simulate(PROCESS, events, role="data", out="data.h5", **E_MU)
    yield "load", lambda: tagbed.load("mc.h5")
    for form in ("ftag", "nanoaod", "parquet"):
        yield f"export as {form}", lambda form=form: tagbed.export("mc.h5", form, form)
    write_scores()
    yield "add_scores", lambda: tagbed.add_scores("mc.h5", "scores.parquet", ["mine"], "scored.h5")
    yield "display", lambda: tagbed.display("mc.h5", events - 1, out="event.png")
    yield "evaluate, scoring DeepCSV", lambda: tagbed.evaluate("mc.h5", tagger="deepcsv", out="evaluated")
    yield "calibrate", lambda: tagbed.calibrate("tag_and_probe", "data.h5", "mc.h5", "jp", out="calibrated")


def seconds(events):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        found, os.environ["TAGBED_CACHE"] = {}, folder
        for name, job in jobs(events):
            start = time.process_time()
            job()
            found[name] = time.process_time() - start
        return found


def rows():
    _, *timed = map(seconds, (SIZES[0], *SIZES))  # the first loads the kernels
    for name in timed[0]:
        yield from (Row(f"{name}: {events} events", own[name], "s") for events, own in zip(SIZES, timed, strict=True))


if __name__ == "__main__":
    show(rows())
