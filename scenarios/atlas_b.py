"""ATLAS's b-jet efficiency measurement in dilepton ttbar: tag-and-probe and the combinatorial likelihood."""

from dataclasses import replace

from tagbed import plots
from tagbed.calib import delivery, export, reweighting
from tagbed.calib.axes import Axis
from tagbed.calib.judge import judge
from tagbed.calib.method import against, medium
from tagbed.calib.methods import atlas, recipes
from tagbed.calib.registry import METHODS
from tagbed.result import Result
from tagbed.study import Samples, Study

DETECTOR = "atlas_run2"
TAGGER = "mv2c10"

# Mean pileup and its share of the luminosity, roughly as in 2015 and 2016.
PILEUP = ((12.0, 0.15), (18.0, 0.25), (24.0, 0.25), (30.0, 0.2), (38.0, 0.15))
PILEUP_EDGES = (9.0, 15.0, 21.0, 27.0, 33.0, 43.0)
OTHER_AXES = {
    "eta": Axis("abseta", (0.0, 0.6, 1.2, 1.8, 2.5)),
    "pileup_low_pt": Axis("pileup", PILEUP_EDGES, pt_range=(20.0, 60.0)),
    "pileup_high_pt": Axis("pileup", PILEUP_EDGES, pt_range=(60.0, 300.0)),
}


def run(study: Study) -> Result:
    methods = [METHODS["tag_and_probe"], METHODS["likelihood"]]
    common = {"pileup.profile": PILEUP, "reco.track_jets": True}
    processes = {name: {**settings, **common} for name, settings in recipes.DILEPTON.processes.items()}
    recipe = replace(recipes.DILEPTON, processes=processes, luminosity={"quick": 0.25, "standard": 3.0, "full": 36.1})

    def samples(tagger: str | None = None) -> Samples:
        pseudo_data, simulation, found = study.samples(recipe, tagger=tagger)
        simulation = reweighting.matched(simulation, pseudo_data.data, reweighting.mean_pileup, PILEUP_EDGES)
        return Samples(pseudo_data, simulation, found)

    _, simulation, tagger = single_cut = samples()
    by_pt, others = [judge(method, *single_cut, seed=study.seed) for method in methods], []
    for name, axis in OTHER_AXES.items():
        others += [judge(against(m, axis, f"{m.name}_{name}"), *single_cut, seed=study.seed) for m in methods]
    if tagger.name == TAGGER:
        flat, track_jets = samples(f"{TAGGER}_flat"), samples(f"{TAGGER}_track_jets")
        others += [judge(method, *flat, seed=study.seed) for method in methods]
        others += [judge(atlas.for_track_jets(method), *track_jets, seed=study.seed) for method in methods]

    # As in the paper, the likelihood's result is the one delivered.
    default, point = by_pt[-1].measurement, list(tagger.working_points)[medium(tagger)]
    smooth = delivery.smoothed(default)
    reduced = {scheme: delivery.reduced(default, scheme) for scheme in delivery.SCHEMES}
    delivered = export.each([smooth, *reduced.values()])
    generators = [
        export.generator_map(simulation, v, tagger, k)
        for k, v in simulation.alternatives.items()
        if k == "hadronisation"
    ]
    return Result(
        closures=[*by_pt, *others],
        plots=[
            plots.methods("smoothed", [closure.measurement for closure in by_pt], smooth, point),
            *(plots.scale_factor(closure, point) for closure in (*by_pt, *others)),
            plots.discriminant(*single_cut),
        ],
        figures={f"eigenvectors_{scheme}": len(own.shifts) for scheme, own in reduced.items()},
        corrections=[*delivered, export.efficiency_map(simulation, tagger), *generators],
    )
