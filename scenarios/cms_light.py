"""CMS's mistag rate of light jets from negative tags, for a b tagger and the charm tagger."""

from tagbed import plots
from tagbed.calib import delivery, export, weak_points
from tagbed.calib.judge import Closure, judge
from tagbed.calib.measurement import Setup
from tagbed.calib.method import medium_point
from tagbed.calib.registry import METHODS
from tagbed.plots.topology import topology
from tagbed.result import Result
from tagbed.study import Study
from tagbed.taggers.registry import AnyTagger

TAGGER = "deepcsv"
CHARM_TAGGERS = ("charm_l", "charm_m", "charm_t")
METHOD = METHODS["negative_tag"]


def negative_tag(study: Study, tagger: str | AnyTagger | None = None) -> Closure:
    return judge(METHOD, *study.samples(METHOD.recipe, tagger=tagger), seed=study.seed)


def run(study: Study) -> Result:
    _, simulation, tagger = samples = study.samples(METHOD.recipe)
    closure, setup = judge(METHOD, *samples, seed=study.seed), Setup(METHOD, simulation, tagger)
    charm = [negative_tag(study, name) for name in CHARM_TAGGERS] if tagger.name == TAGGER else []
    curve, point = delivery.smoothed(closure.measurement, 1.0), medium_point(tagger)
    return Result(
        closures=[closure, *charm],
        plots=[
            *(plots.scale_factor(own, name) for own in (closure, *charm) for name in own.measurement.working_points),
            plots.methods("smoothed", [closure.measurement], curve, point),
            topology("inclusive_multijets", METHOD, *samples),
        ],
        # If the data have 30% more K0S, or 50% more Lambda, than the simulation.
        figures=weak_points.bias_figures(
            setup, weak_points.generator_weights(setup, "k0s_up", "lambda_up"), study.seed
        ),
        corrections=[*export.each([curve]), export.efficiency_map(simulation, tagger)],
    )
