"""All of CMS's b-jet measurements, with the measured mistag rate as Kin's input, and their BLUE."""

from tagbed import plots
from tagbed.calib import delivery, export
from tagbed.calib.combination import combine
from tagbed.result import Result
from tagbed.scenarios import cms_b_muon, cms_b_ttbar, cms_light
from tagbed.study import Study

TAGGER = "deepcsv"


def run(study: Study) -> Result:
    muon, light = cms_b_muon.run(study), cms_light.run(study)
    mistag = light.closures[0].measurement
    top = cms_b_ttbar.run(study, {"light": mistag} if mistag.ok[:, -1].all() else {})
    parts = [muon.closures[-1], top.closures[-1]]  # the two combinations share no events
    combined = combine(parts, "combined_b")
    curve, points = delivery.fitted(combined.measurement).measurement, combined.measurement.working_points
    return Result(
        closures=[*muon.closures, *top.closures, combined, light.closures[0]],
        nominal=[combined.measurement.method, mistag.method],
        checks=top.checks,
        figures={**light.figures, **muon.figures, **top.figures},
        plots=[
            *(plots.methods("combined_b", [own.measurement for own in parts], curve, point) for point in points),
            *muon.plots,
            *top.plots,
            light.plots[-1],
        ],
        corrections=[*export.each([curve]), *muon.corrections, *top.corrections],
    )
