"""CMS's b-jet measurements in jets with a muon: PtRel, LifeTime, System-8, and their BLUE."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from tagbed import plots
from tagbed.calib import delivery, export, weak_points
from tagbed.calib.by_label import labelled_jets
from tagbed.calib.combination import combine, event_overlap
from tagbed.calib.judge import judge
from tagbed.calib.measurement import Setup
from tagbed.calib.method import Scorer, changed, medium
from tagbed.calib.methods import multijets, muon_jets
from tagbed.calib.methods.system8 import System8
from tagbed.calib.registry import METHODS
from tagbed.calib.samples import Simulation
from tagbed.result import Result
from tagbed.study import Samples, Study
from tagbed.taggers.performance import Rate, efficiency
from tagbed.topology_plots import topology

TAGGER = "deepcsv"
NAMES = ("ptrel", "lifetime", "system8")


def b_efficiency(sample: Simulation, tagger: Scorer, with_muon: bool) -> Rate:
    """By label, at the medium point."""
    has_muon = np.isin(np.arange(len(sample.tables["jets"])), multijets.jet_muons(sample.tables)[0])
    own = labelled_jets(sample, "b") & (has_muon == with_muon)
    cut = list(tagger.working_points.values())[medium(tagger)]
    return efficiency(sample.tables["scores"][tagger.name][own] > cut, sample.jet_weight[own])


def weak_figures(samples: Samples) -> Iterator[tuple[str, float]]:
    """Those without a working point in their name are for the medium one."""
    pseudo_data, simulation, tagger = samples
    fragmentation = ("b_fragmentation_up", "b_fragmentation_down")
    yield from weak_points.bias_figures(Setup(METHODS["ptrel"], simulation, tagger), fragmentation).items()
    for factor in System8.scaled:
        methods = (System8(), changed(System8(), scaled=System8.scaled | {factor: 1.01}))
        right, wrong = (
            weak_points.bias(Setup(method, simulation, tagger))[0][medium(tagger), -1] for method in methods
        )
        yield f"bias_system8_{factor}_1_percent_high", float(wrong - right)
    for name, with_muon in (("with_muon", True), ("without_muon", False)):
        data, mc = (b_efficiency(side, tagger, with_muon) for side in (pseudo_data.labelled, simulation))
        yield f"efficiency_mc_{name}", mc.value
        yield f"true_factor_{name}", data.value / mc.value
        yield f"true_factor_{name}_error", float(np.hypot(data.error, mc.error * data.value / mc.value) / mc.value)


def run(study: Study) -> Result:
    methods = [METHODS[name] for name in NAMES]
    _, simulation, tagger = samples = study.samples(muon_jets.RECIPE, tagger=study.find_tagger(None, *methods))
    closures = [judge(method, *samples, seed=study.seed) for method in methods]
    setups = combinations((Setup(method, simulation, tagger) for method in methods), 2)
    overlaps = {(a.method.name, b.method.name): event_overlap(a, b) for a, b in setups}
    combined, point = combine(closures, "combined_muon", overlaps), list(tagger.working_points)[medium(tagger)]
    curve = delivery.fitted(combined.measurement).measurement
    return Result(
        closures=[*closures, combined],
        plots=[
            plots.methods("muon_combination", [own.measurement for own in closures], curve, point),
            *(plots.scale_factor(closure, point) for closure in (*closures, combined)),
            topology("muon_jets", METHODS["lifetime"], *samples),
        ],
        figures=dict(weak_figures(samples)) | {f"overlap_{a}_{b}": value for (a, b), value in overlaps.items()},
        corrections=export.each([curve]),
    )
