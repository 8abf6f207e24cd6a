"""Collisions beside Pythia 8, and squared amplitudes beside MadGraph's Fortran, on one core. Needs tagbed[pythia].

python benchmarks/generator.py
"""

import time

import numpy as np
from peers import BEAMS, TTBAR
from table import Row, show

from tagbed.sim import pythia, squared_amplitude
from tagbed.sim.generator import generate
from tagbed.sim.settings import GeneratorSettings

PROCESSES = {
    "ttbar": ("ttbar", {}, TTBAR),
    "dijet, 80 GeV": ("dijet", {"pt_hat_min": 80}, ["HardQCD:all = on", "PhaseSpace:pTHatMin = 80"]),
    "dijet, 2 TeV": ("dijet", {"pt_hat_min": 2000}, ["HardQCD:all = on", "PhaseSpace:pTHatMin = 2000"]),
    "minbias": ("minbias", {}, ["SoftQCD:inelastic = on"]),
}
# MadGraph5 3.5.7 in us a point, on a machine where Pythia's ttbar takes 5.7 ms; and the outgoing masses.
AMPLITUDES = {"g g > t t~ h": (9.2, (172.5, 172.5, 125)), "g g > t t~ b b~": (186, (172.5, 172.5, 4.75, 4.75))}
REFERENCE_PYTHIA_MS = 5.7


def milliseconds(call, repeats):
    call(0)
    start = time.process_time()
    for k in range(repeats):
        call(k + 1)
    return 1e3 * (time.process_time() - start) / repeats


def points(masses, n):
    momenta = np.random.default_rng(1).normal(0, 100, (n, len(masses), 3))
    momenta -= momenta.mean(axis=1, keepdims=True)
    energies = np.sqrt((momenta**2).sum(axis=2) + np.square(masses))
    beams = 0.5 * energies.sum(axis=1)[:, None, None] * np.array([[1, 0, 0, 1], [1, 0, 0, -1]])
    return np.concatenate([beams, np.dstack([energies, momenta])], axis=1)


def compare(process, changes, commands):
    running, settings = pythia.start([*BEAMS, *commands]), GeneratorSettings(**changes)
    ours = milliseconds(lambda k: generate(process, 250 * k + np.arange(250), 1, "mc", settings), 24) / 250
    return ours, milliseconds(lambda _: running.next(), 600)


def rows():
    times = {name: compare(*own) for name, own in PROCESSES.items()}
    for name, (ours, theirs) in times.items():
        yield Row(f"collision: {name}", ours, "ms", theirs, "Pythia")
    for process, (madgraph, masses) in AMPLITUDES.items():
        momenta = points(masses, 10_000)
        ours = milliseconds(lambda _: squared_amplitude(process, momenta), 3) / 10  # noqa: B023
        ours *= REFERENCE_PYTHIA_MS / times["ttbar"][1]
        yield Row(f"amplitude: {process}", ours, "us", madgraph, "MadGraph, on another machine")


if __name__ == "__main__":
    show(rows())
