"""CMS's b-jet measurements in jets with a muon: PtRel, LifeTime, System-8, and their BLUE."""

from collections.abc import Iterator
from itertools import combinations, product

import numpy as np

from tagbed import plots
from tagbed.calib import delivery, export, weak_points
from tagbed.calib.by_label import labelled_jets, true_factor
from tagbed.calib.combination import combine, event_overlap
from tagbed.calib.judge import judge
from tagbed.calib.measurement import Setup
from tagbed.calib.method import changed, medium, medium_point
from tagbed.calib.methods import muon_jets
from tagbed.calib.methods.system8 import System8
from tagbed.calib.registry import METHODS
from tagbed.calib.samples import Simulation
from tagbed.calib.selections import jet_muons
from tagbed.core.tables import Array
from tagbed.plots.topology import topology
from tagbed.result import Result
from tagbed.study import Samples, Study

TAGGER = "deepcsv"
NAMES = ("ptrel", "lifetime", "system8")


def b_jets(sample: Simulation, with_muon: bool) -> Array:
    has_muon = np.isin(np.arange(len(sample.tables["jets"])), jet_muons(sample.tables)[0])
    return np.asarray(labelled_jets(sample, "b") & (has_muon == with_muon))


def weak_figures(samples: Samples) -> Iterator[tuple[str, float]]:
    """Those without a working point in their name are for the medium one."""
    pseudo_data, simulation, tagger = samples
    ptrel = Setup(METHODS["ptrel"], simulation, tagger)
    fragmentation = weak_points.generator_weights(ptrel, "b_fragmentation_up", "b_fragmentation_down")
    yield from weak_points.bias_figures(ptrel, fragmentation).items()
    for factor, (side, scale) in product(System8.scaled, (("low", 0.99), ("high", 1.01))):
        methods = (System8(), changed(System8(), scaled=System8.scaled | {factor: scale}))
        right, wrong = (
            weak_points.bias(Setup(method, simulation, tagger), replicas=2)[0][medium(tagger), -1] for method in methods
        )
        yield f"bias_system8_{factor}_1_percent_{side}", float(wrong - right)
    for name, with_muon in (("with_muon", True), ("without_muon", False)):
        sides, point = (pseudo_data.labelled, simulation), medium_point(tagger)
        true = true_factor(*sides, tagger, point, *(b_jets(side, with_muon) for side in sides))
        yield from ((f"true_factor_{name}", true.value), (f"true_factor_{name}_error", true.error))


def run(study: Study) -> Result:
    methods = [METHODS[name] for name in NAMES]
    _, simulation, tagger = samples = study.samples(muon_jets.RECIPE, tagger=study.find_tagger(None, *methods))
    closures = [judge(method, *samples, seed=study.seed) for method in methods]
    setups = combinations((Setup(method, simulation, tagger) for method in methods), 2)
    overlaps = {(a.method.name, b.method.name): event_overlap(a, b) for a, b in setups}
    combined, point = combine(closures, "combined_muon", overlaps), medium_point(tagger)
    curve = delivery.fitted(combined.measurement).measurement
    return Result(
        closures=[*closures, combined],
        nominal=combined.measurement.method,
        plots=[
            plots.methods("muon_combination", [own.measurement for own in closures], curve, point),
            *(plots.scale_factor(closure, point) for closure in (*closures, combined)),
            topology("muon_jets", METHODS["lifetime"], *samples),
        ],
        figures=dict(weak_figures(samples)) | {f"overlap_{a}_{b}": value for (a, b), value in overlaps.items()},
        corrections=[*export.each([curve]), export.efficiency_map(simulation, tagger)],
    )
