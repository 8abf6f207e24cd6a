"""Run Pythia for the samples that pythia_8312.json lacks, and write pythia_8317.json. It takes about ten minutes.

python -m tagbed.scenarios.validation.particle_level.make_reference
"""

import json
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numpy as np

from tagbed.core.tables import Array, Table
from tagbed.scenarios.validation.particle_level.samples import (
    CORE,
    SAMPLES,
    WIDE,
    Estimate,
    Sample,
    estimates,
    observe,
    references,
)
from tagbed.sim import pythia
from tagbed.sim.generator import generate
from tagbed.sim.settings import GeneratorSettings

EVENTS, BATCH, SEED = 7000, 250, 317
_DRAWN = ("/n_charged", "/track_width", "/hadron_pt_over_jet_pt", "/muon_ptrel")


def _rounded(values: Any) -> Any:
    return np.vectorize(lambda value: float(f"{value:.5g}"))(values).tolist()


def _record(name: str, estimate: Estimate) -> dict[str, Any]:
    record = {"value": _rounded(estimate.value), "stat_error": _rounded(estimate.error)}
    if name.endswith(_DRAWN) and estimate.entries is not None:
        width = np.quantile(estimate.entries, 0.99) / 20.0
        edges = np.ceil(width) * np.arange(21) - 0.5 if name.endswith("n_charged") else width * np.arange(21)
        counts = np.histogram(estimate.entries, edges)[0]
        contents, errors = counts / len(estimate.entries), np.sqrt(counts) / len(estimate.entries)
        record["histogram"] = {"edges": _rounded(edges), "contents": _rounded(contents), "errors": _rounded(errors)}
    return record


def _measure(sample: Sample, make: Callable[[Array], Table]) -> dict[str, Any]:
    found = estimates(observe(sample, make(first + np.arange(BATCH)), first) for first in range(0, EVENTS, BATCH))
    return {name: _record(name, estimate) for name, estimate in found.items()}


def _pythia_alone(sample: Sample) -> dict[str, Any]:
    cut = f"PhaseSpace:pTHatMin = {sample.settings['pt_hat_min']}"
    commands = ["Beams:eCM = 13000.", "HardQCD:all = on", cut, "Random:setSeed = on", f"Random:seed = {SEED}"]
    running = pythia.start(commands)

    def next_event() -> Array:
        while not running.next():
            pass
        return pythia.read_event(running)

    found = _measure(sample, lambda numbers: pythia.particles_from([next_event() for _ in numbers]))
    info, pb_per_mb = running.infoPython(), 1e9
    found["cross_section"] = _record("", Estimate(info.sigmaGen() * pb_per_mb, info.sigmaErr() * pb_per_mb))
    return {"settings": commands, "observables": found}


def _our_hard_events(sample: Sample) -> dict[str, Any]:
    changes = {**sample.settings, "engine": "pythia"}
    settings = GeneratorSettings().changed(changes)
    found = _measure(sample, lambda numbers: generate(sample.process, numbers, SEED, "mc", settings)["particles"])
    return {"settings": changes, "observables": found}


def main() -> None:
    samples = {
        name: {"n_events": EVENTS, **(_our_hard_events if "bottom_bias" in sample.settings else _pythia_alone)(sample)}
        for name, sample in SAMPLES.items()
        if name not in references(CORE)
    }
    origin = f"pythia8mc {version('pythia8mc')}, Monash 2013, pp at 13 TeV; conventions as in {CORE.name}"
    WIDE.write_text(json.dumps({"generator": origin, "samples": samples}) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
