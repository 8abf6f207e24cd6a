"""CMS's c-jet measurements: W + c, hadronic W decays in ttbar, their BLUE, and the charm tagger's b-jet factor."""

from tagbed import plots
from tagbed.calib.combination import combine
from tagbed.calib.export import efficiency_map
from tagbed.calib.judge import Closure, judge
from tagbed.calib.method import medium_point
from tagbed.calib.methods import recipes
from tagbed.calib.registry import METHODS
from tagbed.plots.topology import topology
from tagbed.result import Result
from tagbed.study import Study
from tagbed.taggers.registry import AnyTagger, target_of

TAGGER = "deepcsv"
CHARM_TAGGER = "charm_m"
COMBINED = "combined_charm"
MULTIJET_SHARE = 0.3  # of the negative tag's own luminosity, to keep to the time of one scenario


def measurements(study: Study, tagger: AnyTagger) -> list[Closure]:
    multijets = METHODS["negative_tag"].recipe
    samples = study.samples(multijets, MULTIJET_SHARE * multijets.luminosity[study.size], tagger=tagger)
    light = judge(METHODS["negative_tag"], *samples, seed=study.seed)
    inputs = {"light": light.measurement} if light.measurement.ok[:, -1].all() else {}
    top = study.samples(recipes.SINGLE_LEPTON_CHARM, tagger=tagger)
    charm = [
        judge(METHODS["w_plus_c"], *study.samples(recipes.W_CHARM, tagger=tagger), seed=study.seed),
        judge(METHODS["ttbar_charm"], *top, inputs, study.seed),
    ]
    b_jets = [judge(METHODS["single_lepton_tnp"], *top, seed=study.seed)] if target_of(tagger.name)[0] == "c" else []
    return [light, *b_jets, *charm, combine(charm, COMBINED)]  # the two share almost no events


def run(study: Study) -> Result:
    taggers = [study.find_tagger(name) for name in ((None, CHARM_TAGGER) if study.tagger == TAGGER else (None,))]
    found = [(tagger, closure) for tagger in taggers for closure in measurements(study, tagger)]
    return Result(
        closures=[closure for _, closure in found],
        nominal=COMBINED,
        plots=[
            *(plots.scale_factor(closure, medium_point(tagger)) for tagger, closure in found),
            topology("w_plus_c", METHODS["w_plus_c"], *study.samples(recipes.W_CHARM)),
        ],
        corrections=[efficiency_map(study.samples(recipes.W_CHARM, tagger=own).simulation, own) for own in taggers],
    )
