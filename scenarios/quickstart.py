"""Tag-and-probe finds the b-jet scale factor of a badly damaged tracker, without seeing a label.

Copy this file to start a study of your own, and run it with `tagbed run my_study.py`.
"""

from tagbed import plots
from tagbed.calib.export import efficiency_map
from tagbed.calib.judge import judge
from tagbed.calib.method import medium_point
from tagbed.calib.methods.tag_and_probe import TagAndProbe
from tagbed.result import Result
from tagbed.study import Study

TAGGER = "jp"
DISTORTION = "severe"


def run(study: Study) -> Result:
    method = TagAndProbe()
    pseudo_data, simulation, tagger = study.samples(method.recipe)
    closure = judge(method, pseudo_data, simulation, tagger, seed=study.seed)

    return Result(
        closures=[closure],
        plots=[
            plots.scale_factor(closure, medium_point(tagger)),
            plots.discriminant(pseudo_data, simulation, tagger),
            plots.roc(pseudo_data, simulation, tagger),
        ],
        figures={
            "luminosity_per_fb": pseudo_data.luminosity / 1000,
            "events_data": len(pseudo_data.labelled.weight),
            "events_mc": len(simulation.weight),
        },
        corrections=[efficiency_map(simulation, tagger)],
    )
