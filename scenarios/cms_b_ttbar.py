"""CMS's b-jet measurements in ttbar: Kin, TagCount, single-lepton tag-and-probe, their BLUE, and IterativeFit."""

import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

from tagbed import plots
from tagbed.calib import delivery, export
from tagbed.calib.combination import combine
from tagbed.calib.event_weights import CappedEfficiencyWarning, ScaleFactors
from tagbed.calib.judge import MIN_P_VALUE, judge, validation
from tagbed.calib.measurement import Given
from tagbed.calib.method import medium, medium_point
from tagbed.calib.methods import cms, recipes
from tagbed.calib.methods.iterative_fit import IterativeFit
from tagbed.calib.registry import METHODS
from tagbed.calib.shapes import ScoreBins, shape_factors
from tagbed.formats.scale_factors import write_scale_factors
from tagbed.plots.topology import topology
from tagbed.result import Check, Result
from tagbed.study import Samples, Study

TAGGER = "deepcsv"


def run(study: Study, measured: Given | None = None) -> Result:
    """`measured` holds Kin's input factors, such as the negative tag's; without it they are the true ones."""
    dilepton, single_lepton = study.samples(recipes.DILEPTON), study.samples(recipes.SINGLE_LEPTON)
    tagger = dilepton.tagger
    point = medium_point(tagger)

    kin = judge(METHODS["kin"], *dilepton, measured, study.seed)
    tag_count, iterative = (judge(METHODS[name], *dilepton, seed=study.seed) for name in ("tag_count", "iterative_fit"))
    light = judge(IterativeFit("light"), *dilepton, seed=study.seed)
    tnp = judge(METHODS["single_lepton_tnp"], *single_lepton, seed=study.seed)
    combined = combine([kin, tnp], "combined_ttbar")  # they share no events; the others are cross-checks
    curve = delivery.fitted(combined.measurement).measurement
    shapes = shape_factors(dilepton.pseudo_data.data, dilepton.simulation, tagger)
    efficiencies = export.efficiency_map(single_lepton.simulation, tagger)

    # What the dilepton events gave is written, read back, and tried on the single-lepton events.
    with TemporaryDirectory() as folder:
        file = Path(folder, "scale_factors.json")
        write_scale_factors(file, [*export.corrections([kin.measurement]), shapes, efficiencies], "")
        binning = ScoreBins.of(tagger, dilepton.simulation)
        tried = try_on(single_lepton, file, binning, point) if kin.measurement.ok[medium(tagger), :-1].any() else {}

    closures = [kin, tag_count, tnp, iterative, light, combined]
    return Result(
        closures=closures,
        nominal=combined.measurement.method,
        checks=[
            Check(f"p-value of {name}, weighted", after.p_value, 0.0, 1.0, 1 - MIN_P_VALUE)
            for name, (_, after) in tried.items()
        ],
        figures={
            f"p_{name}_{way}": own.p_value
            for name, pair in tried.items()
            for way, own in zip(("unweighted", "weighted"), pair, strict=True)
        },
        plots=[
            plots.methods("combination", [own.measurement for own in (kin, tnp, tag_count)], curve, point),
            *(plots.scale_factor(closure, point) for closure in closures),
            *(plots.reweighting(name, *CAPTIONS[name], *pair) for name, pair in tried.items()),
            topology("dilepton", METHODS["tag_count"], *dilepton),
            topology("single_lepton", METHODS["single_lepton_tnp"], *single_lepton),
        ],
        corrections=[*export.each([curve]), shapes, efficiencies],
    )


CAPTIONS = {
    "b_tag_multiplicity": (
        "Single-lepton events with two b jets by label, weighted by Kin's factors.",
        "Tagged b jets",
    ),
    "b_scores": ("The b jets of single-lepton events by label, weighted by IterativeFit's factors.", "Score bin"),
    "single_lepton_scores": (
        "All jets of events with a lepton and four jets, two of them tagged, weighted by IterativeFit's factors. "
        "The c jets stay uncorrected.",
        "Score bin",
    ),
}


def try_on(samples: Samples, file: Path, binning: ScoreBins, point: str) -> dict[str, list[validation.Comparison]]:
    """Three distributions, each without and with the file's weights."""
    pseudo_data, simulation, tagger = samples
    b_only, every = ScaleFactors.load(file, tagger.name, ["b"]), ScaleFactors.load(file, tagger.name)
    sides, fine = ("central", "up_statistic"), validation.cells(simulation, IterativeFit.axis, binning)
    with warnings.catch_warnings(action="ignore", category=CappedEfficiencyWarning):  # this file is not delivered
        fixed = [b_only.fixed_point(simulation, point, side) for side in sides]
    b_shape, all_shapes = ([own.shape(simulation, side) for side in sides] for own in (b_only, every))
    tests = {
        "b_tag_multiplicity": (validation.b_tag_multiplicity(tagger), fixed, validation.cells(simulation, cms.PT_BINS)),
        "b_scores": (validation.b_scores(binning), b_shape, fine),
        "single_lepton_scores": (validation.single_lepton_scores(tagger, binning), all_shapes, fine),
    }
    return {
        name: [
            validation.compare(fill, pseudo_data, simulation, w) for w in (None, validation.Weights(central, up, cell))
        ]
        for name, (fill, (central, up), cell) in tests.items()
    }
