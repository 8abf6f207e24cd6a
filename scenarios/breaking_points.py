"""How far each physical setting can be off before a method stops covering, and how far each tagger's factor moves."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tagbed.calib.by_label import labelled_jets, true_factor
from tagbed.calib.judge.scans import KNOBS, Knob, Scan
from tagbed.calib.measurement import Setup
from tagbed.calib.method import Method, Recipe, Size, medium, medium_point
from tagbed.calib.methods import recipes
from tagbed.calib.samples import Simulation
from tagbed.plots import Plot
from tagbed.plots import comparison as comparison_plots
from tagbed.result import Result, Sheet
from tagbed.study import Study

TAGGER = "deepcsv"
COMPARES_METHODS = True
FIXED_SETTINGS = [knob.setting for knob in KNOBS.values() if knob.setting]
RIVALS = ("jp", "csvv2", "deepcsv", "transformer", "mv2c10")  # those of them that the card has
# Each value of a setting of the detector costs every sample again. So these scans have a smaller size, and few values.
RESIMULATED: dict[Size, Size] = {"quick": "quick", "standard": "quick", "full": "standard"}
VALUES = {"quick": 1, "standard": 1, "full": 2}


def turned(study: Study, recipe: Recipe, nominal: Simulation, knob: Knob) -> dict[float, Simulation]:
    """The same collisions at each value."""
    if knob.turn:
        return {value: knob.turn(nominal, value) for value in knob.values}
    return {value: study.simulation(recipe, {knob.setting: value}) for value in knob.values[: VALUES[study.size]]}


def scans(study: Study, smaller: Study, method: Method) -> dict[str, Scan]:
    """The pseudo-data only give the quoted uncertainty, which is scaled to the size `standard` for every map."""
    pseudo_data, simulation, tagger = study.samples(recipe := method.recipe)
    measured = (setup := Setup(method, simulation, tagger)).measure(pseudo_data.data, {})
    statistical = measured.stat_covariance + measured.simulation_covariance
    scaled = measured.covariance + statistical * (recipe.luminosity[study.size] / recipe.luminosity["standard"] - 1)
    quoted = float(measured.errors(scaled)[medium(tagger), -1])
    fewer = setup if smaller.size == study.size else Setup(method, smaller.samples(recipe).simulation, tagger)
    sides = {False: (study, setup), True: (smaller, fewer)}
    return {
        name: Scan.of(own, knob.nominal, turned(source, recipe, own.simulation, knob), quoted, study.seed)
        for name, knob in KNOBS.items()
        for source, own in [sides[bool(knob.setting)]]
    }


def robustness(study: Study) -> Iterator[Plot | Sheet]:
    trained = study.settings().detector.taggers.algorithms
    recipe = replace(recipes.DILEPTON, helpers=tuple(name for name in RIVALS if name in trained))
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
                    medium_point(tagger),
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
    smaller = replace(study, size=RESIMULATED[study.size])
    found = {method.name: scans(study, smaller, method) for method in study.applicable_methods()}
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
    plot, every = comparison_plots.breaking_map(found), [own for row in found.values() for own in row.values()]
    result = Result.of([Sheet(title, list(KNOBS), points), plot, *robustness(smaller), *figures.items()])
    biased, broken = sum(own.significant for own in every), sum(np.isfinite(own.breaking_point) for own in every)
    return replace(result, headline=f"Of {len(every)} scans, {biased} show a bias and {broken} a breaking point.")
