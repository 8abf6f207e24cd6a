"""How far each physical setting can be off before a method stops covering, and how far each tagger's factor moves."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tagbed import comparison_plots
from tagbed.calib.by_label import labelled_jets, true_factor
from tagbed.calib.measurement import Setup
from tagbed.calib.method import Method, Recipe, medium
from tagbed.calib.methods import recipes
from tagbed.calib.samples import Simulation
from tagbed.calib.scans import KNOBS, Knob, Scan
from tagbed.plots import Plot
from tagbed.result import Result, Sheet
from tagbed.study import Study

TAGGER = "deepcsv"
DISTORTION = "none"  # the pseudo-data only give each method its quoted uncertainty
RIVALS = {"cms2016": ("jp", "csvv2", "deepcsv", "transformer"), "atlas_run2": ("jp", "mv2c10", "transformer")}
RESIMULATED = {"quick": 1, "standard": 2, "full": 2}  # values of each setting of the detector


def turned(study: Study, recipe: Recipe, nominal: Simulation, knob: Knob) -> dict[float, Simulation]:
    """The same collisions at each value."""
    if knob.turn:
        return {value: knob.turn(nominal, value) for value in knob.values}
    return {value: study.simulation(recipe, {knob.setting: value}) for value in knob.values[: RESIMULATED[study.size]]}


def scans(study: Study, method: Method) -> dict[str, Scan]:
    """The quoted uncertainty is that of the size `standard`, so that the map does not depend on the size."""
    pseudo_data, simulation, tagger = study.samples(recipe := method.recipe)
    measured = (setup := Setup(method, simulation, tagger)).measure(pseudo_data.data, {})
    statistical = measured.stat_covariance + measured.simulation_covariance
    scaled = measured.covariance + statistical * (recipe.luminosity[study.size] / recipe.luminosity["standard"] - 1)
    quoted = float(measured.errors(scaled)[medium(tagger), -1])
    return {
        name: Scan.of(setup, knob.nominal, turned(study, recipe, simulation, knob), quoted, study.seed)
        for name, knob in KNOBS.items()
    }


def robustness(study: Study) -> Iterator[Plot | Sheet]:
    recipe = replace(recipes.DILEPTON, helpers=RIVALS[study.settings().detector.base])
    _, nominal, own = study.samples(recipe)
    taggers = {tagger.name: tagger for tagger in (*nominal.helpers.values(), own)}
    varied = {
        f"{name}: {value:g}": sample
        for name, knob in KNOBS.items()
        for value, sample in [max(turned(study, recipe, nominal, knob).items(), key=lambda item: item[0])]
    }
    for flavour in ("b", "light"):
        factors = {
            label: {
                name: true_factor(
                    sample,
                    nominal,
                    tagger,
                    list(tagger.working_points)[medium(tagger)],
                    *(labelled_jets(side, flavour) for side in (sample, nominal)),
                ).value
                for name, tagger in taggers.items()
            }
            for label, sample in varied.items()
        }
        yield comparison_plots.robustness(flavour, factors)
        yield Sheet(
            f"True {flavour}-jet factors at the medium point",
            list(taggers),
            {k: [*v.values()] for k, v in factors.items()},
        )


def run(study: Study) -> Result:
    found = {method.name: scans(study, method) for method in study.applicable_methods()}
    points = {
        name: [own.breaking_point if np.isfinite(own.breaking_point) else "" for own in row.values()]
        for name, row in found.items()
    }
    figures = {
        f"{kind} {method}, {knob}": value
        for method, row in found.items()
        for knob, scan in row.items()
        for kind, value in zip(("slope", "slope_error", "quoted"), (*scan.line, scan.quoted), strict=True)
    }
    title = "The value at which a method stops covering; empty if the scan shows none within three times its range"
    return Result.of(
        [Sheet(title, list(KNOBS), points), comparison_plots.breaking_map(found), *robustness(study), *figures.items()]
    )
