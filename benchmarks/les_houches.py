"""Our Les Houches parser against pylhe, from a gzipped file to arrays, in CPU time on one core.

python benchmarks/les_houches.py

The file holds ttH events with decays, without further weights, and with as many as a PDF set gives.
Ours is timed with its checks and with both of its passes over the file. pylhe's time ends with an awkward array.
"""

import gzip
import tempfile
import time
from pathlib import Path

import numpy as np
import pylhe
from table import Row, show

from tagbed.core.random import event_keys
from tagbed.core.tables import concatenate
from tagbed.formats.lhe import LHEFile
from tagbed.sim.hard.events import hard_events
from tagbed.sim.settings import GeneratorSettings

EVENTS, ROUNDS = 5000, 3


def particle_line(parton):
    mothers = (0, 0) if parton["status"] < 0 else (1, 2) if parton["parent"] < 0 else (parton["parent"] + 1,) * 2
    codes = parton["pdg_id"], parton["status"], *mothers, parton["colour"], parton["anticolour"]
    momentum = (f"{parton[name]:+.10e}" for name in ("px", "py", "pz", "energy", "mass"))
    return " ".join([*map(str, codes), *momentum, "0.0000e+00 9.0000e+00\n"])


def write(path, n_weights):
    partons = hard_events("tth", event_keys(1, "mc", "tth", np.arange(EVENTS), "hard"), GeneratorSettings())["partons"]
    names = "".join(f'<weight id="{number}"> member {number} </weight>\n' for number in range(n_weights))
    weights = "".join(f"<wgt id='{number}'> {0.5 + 1e-3 * number:+.7e} </wgt>\n" for number in range(n_weights))
    with gzip.open(path, "wt") as file:
        file.write('<LesHouchesEvents version="3.0">\n')
        file.write(f'<header>\n<initrwgt>\n<weightgroup name="pdf">\n{names}</weightgroup>\n</initrwgt>\n</header>\n')
        file.write("<init>\n2212 2212 6500 6500 0 0 0 0 -4 1\n0.5 0.01 0.5 1\n</init>\n")
        for rows in np.split(partons.rows, partons.offsets[1:-1]):
            file.write(f"<event>\n{len(rows)} 1 0.5 {rows['scale'][0]:.7e} 0.0078 0.11\n")
            file.writelines(map(particle_line, rows))
            file.write(f"<rwgt>\n{weights}</rwgt>\n</event>\n" if n_weights else "</event>\n")
        file.write("</LesHouchesEvents>\n")


def ours(path):
    return concatenate(LHEFile(path))["events"].n_events


def theirs(path):
    return len(pylhe.to_awkward(pylhe.LHEFile.fromfile(path)))


def microseconds(read, path):
    """The best of a few rounds, for each event."""
    times = []
    for _ in range(ROUNDS):
        start = time.process_time()
        assert read(path) == EVENTS
        times.append(time.process_time() - start)
    return 1e6 * min(times) / EVENTS


def rows():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "events.lhe.gz")
        for n_weights in (0, 100):
            write(path, n_weights)
            job = f"Les Houches event with {n_weights} further weights"
            yield Row(job, microseconds(ours, path), "µs", microseconds(theirs, path), "pylhe")


if __name__ == "__main__":
    show(rows())
