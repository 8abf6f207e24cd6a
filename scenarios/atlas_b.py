"""ATLAS's b-jet efficiency measurement in dilepton ttbar: tag-and-probe and the combinatorial likelihood."""

from dataclasses import replace

from tagbed import plots
from tagbed.calib import delivery, export, reweighting
from tagbed.calib.axes import Axis
from tagbed.calib.judge import judge
from tagbed.calib.method import Method, against, medium_point
from tagbed.calib.methods import atlas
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
LUMINOSITY = {
    "tag_and_probe": {"quick": 0.6, "standard": 4.8, "full": 36.1},
    "likelihood": {"quick": 0.12, "standard": 0.85, "full": 36.1},
}


def samples(study: Study, method: Method, tagger: str | None = None) -> Samples:
    """With track jets and a pileup profile, and the simulation weighted to the pseudo-data's pileup."""
    common = {"pileup.profile": PILEUP, "reco.track_jets": True}
    recipe = replace(
        method.recipe, processes={name: {**own, **common} for name, own in method.recipe.processes.items()}
    )
    pseudo_data, simulation, found = study.samples(recipe, LUMINOSITY[method.name][study.size], tagger=tagger)
    simulation = reweighting.matched(simulation, pseudo_data.data, reweighting.mean_pileup, PILEUP_EDGES)
    return Samples(pseudo_data, simulation, found)


def run(study: Study) -> Result:
    by_pt, others = [], []
    for method in (METHODS[name] for name in LUMINOSITY):
        _, simulation, tagger = single_cut = samples(study, method)
        by_pt.append(judge(method, *single_cut, seed=study.seed))
        if study.size == "quick" and method.name == "likelihood":
            continue  # so few events make its fits slow, and its cross-checks mere noise
        variants = [(against(method, axis, f"{method.name}_{name}"), single_cut) for name, axis in OTHER_AXES.items()]
        if tagger.name == TAGGER:
            variants.append((method, samples(study, method, f"{TAGGER}_flat")))
            variants.append((atlas.for_track_jets(method), samples(study, method, f"{TAGGER}_track_jets")))
        others += [judge(variant, *own, seed=study.seed) for variant, own in variants]

    # As in the paper, the likelihood's result is the one delivered.
    default, point = by_pt[-1].measurement, medium_point(tagger)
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
        nominal=default.method,
        corrections=[*delivered, export.efficiency_map(simulation, tagger), *generators],
    )
