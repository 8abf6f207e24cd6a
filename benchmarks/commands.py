"""Each command from start to exit, on one worker, with its peak memory. `--first-run` also times the compilation.

python benchmarks/commands.py [--first-run]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyhepmc
from table import Row, show

import tagbed

EVENTS = 2000
SIMULATE = "simulate --workers 1 --force"
E_MU = f"{SIMULATE} --process ttbar_dilepton --events {EVENTS} --set generator.decays=e_mu --keep jet_tracks"
TEN = f"{SIMULATE} --process ttbar --events 10 --out ten.h5"
COMMANDS = {
    "--help": "--help",
    "list": "list",
    "simulate 10 events": TEN,
    f"simulate {EVENTS} events with their jets' tracks": f"{E_MU} --out mc.h5",
    "the same as pseudo-data": f"{E_MU} --as data --out data.h5",
    "simulate 500 events of a HepMC file": f"{SIMULATE} --input in.hepmc --out hepmc.h5",
    **{f"export them as {to}": f"export mc.h5 --format {to} --out {to}" for to in ("ftag", "nanoaod", "parquet")},
    "evaluate them, with the report": "evaluate mc.h5",
    "calibrate on them, with the report": "calibrate tag_and_probe --data data.h5 --mc mc.h5 --tagger deepcsv",
}


def write_hepmc(path, events):
    """Our own collisions, as two beams and the final particles."""
    with pyhepmc.open(path, "w") as file:
        for number, particles in enumerate(tagbed.generate("ttbar", events).particles):
            final, event = particles[particles.status == 1], pyhepmc.GenEvent()
            beams = {"px": [0, 0], "py": [0, 0], "pz": [6500, -6500], "energy": [6500] * 2, "pdg_id": [2212] * 2}
            px, py, pz, energy, code = (np.r_[own, final[name].to_numpy()] for name, own in beams.items())
            status, parents = np.r_[4, 4, np.ones(len(final), int)], np.array([(0, 0)] * 2 + [(1, 2)] * len(final))
            event.from_hepevt(number, px, py, pz, energy, 0 * px, code, status, parents)
            file.write(event)


def measured(command, folder, **environment):
    """Seconds on the clock, and MB."""
    start, line = time.perf_counter(), [sys.executable, "-m", "tagbed", *command.split()]
    with subprocess.Popen(line, cwd=folder, env=os.environ | environment, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"tagbed {command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1e3


def rows(first_run=False):
    with tempfile.TemporaryDirectory() as folder:
        write_hepmc(Path(folder, "in.hepmc"), 500)
        measured(TEN, folder)  # compiles, if need be
        found = {}
        for name, command in COMMANDS.items():
            found[name] = measured(command, folder)
            yield Row(f"tagbed: {name}", found[name][0], "s")
        yield Row("the greatest memory of these", max(memory for _, memory in found.values()), "MB")
        if first_run:
            yield Row("tagbed: simulate 10 events, compiling", measured(TEN, folder, NUMBA_CACHE_DIR=folder)[0], "s")


if __name__ == "__main__":
    show(rows("--first-run" in sys.argv))
