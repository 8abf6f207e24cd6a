"""Every method that applies to one tagger, on the same pseudo-data world, beside the truth."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tagbed.calib.by_label import labelled_jets, true_factor
from tagbed.calib.event_weights import ScaleFactors
from tagbed.calib.judge import MAX_PULL, Closure, judge
from tagbed.calib.judge.ensembles import pseudo_experiments
from tagbed.calib.method import Method, medium
from tagbed.calib.methods import recipes
from tagbed.calib.methods.transport import Transport, transport_map
from tagbed.core.tables import Table
from tagbed.formats.scale_factors import ScoreMap, write_scale_factors
from tagbed.plots import comparison as comparison_plots
from tagbed.result import Check, Result, Sheet
from tagbed.study import Samples, Study

TAGGER = "deepcsv"
COMPARES_METHODS = True
EXPERIMENTS = {"quick": 100, "standard": 500, "full": 500}
OTHER_SHARE = 0.3  # of the dilepton luminosity, for the independent sample; the map's own error is then the larger
COLUMNS = ("Jets", "Result", "Truth", "Bias", "Its error", "Precision", "Pull width", "Leading systematic", "Its size")


def row(study: Study, method: Method, samples: Samples, closure: Closure) -> list[str | float]:
    measured, place = closure.measurement, (medium(samples.tagger), -1)
    if not measured.ok[place]:
        return [method.flavour, str(measured.status[place]).replace("_", " ")]
    luminosity, experiments = samples.pseudo_data.luminosity, EXPERIMENTS[study.size]
    pulls = pseudo_experiments(
        method, samples.simulation, samples.tagger, luminosity, experiments, study.seed, study.executor
    ).pulls
    sources = {name: abs(shift[place]) for name, shift in measured.shifts.items()} or {"none": 0.0}
    value, truth, leading = measured.value[place], closure.truth[place], max(sources, key=sources.__getitem__)
    errors = closure.difference_error[place], measured.errors(measured.covariance)[place]
    width = float(np.ma.masked_invalid(pulls[:, *place]).std(ddof=1))
    return [method.flavour, value, truth, value - truth, *errors, width, leading, sources[leading]]


def transported(transport: ScoreMap, closure: Closure, samples: Samples) -> Iterator[tuple[str, float, float]]:
    """At each point, the b jets' efficiency in these pseudo-data over that after the map, which is read from a file."""
    pseudo_data, simulation, tagger = samples
    with TemporaryDirectory() as folder:
        write_scale_factors(file := Path(folder, "transport.json"), [transport], "")
        scores = ScaleFactors.load(file, tagger.name).transported(simulation)
    table = Table.from_columns({tagger.name: scores}, simulation.tables["jets"].offsets)
    sides = (pseudo_data.labelled, replace(simulation, tables=simulation.tables | {"scores": table}))
    measured = closure.measurement
    relative = (measured.errors(measured.stat_covariance + measured.simulation_covariance) / measured.value)[:, -1]
    for point, of_map in zip(tagger.working_points, relative, strict=True):
        ratio = true_factor(*sides, tagger, point, *(labelled_jets(side, "b") for side in sides))
        yield point, ratio.value, float(np.hypot(ratio.error, of_map))


def transport_findings(study: Study, transport: ScoreMap, closure: Closure) -> Iterator[Check | tuple[str, float]]:
    """The map must hold for other dilepton events. Single-lepton ones show how far it depends on the sample."""
    luminosity = OTHER_SHARE * recipes.DILEPTON.luminosity[study.size]
    other = replace(study, seed=study.seed + 1).samples(recipes.DILEPTON, luminosity)
    for point, ratio, error in transported(transport, closure, other):
        yield Check(f"b efficiency at {point}, other pseudo-data over transported", ratio, error, 1.0, MAX_PULL * error)
    for point, ratio, error in transported(transport, closure, study.samples(recipes.SINGLE_LEPTON)):
        yield from ((f"transport_single_lepton_{point}", ratio), (f"transport_single_lepton_{point}_error", error))


def run(study: Study) -> Result:
    closures, rows, further, maps = [], {}, list[Check | tuple[str, float]](), []
    for method in study.applicable_methods():
        samples = study.samples(method.recipe)
        closures.append(closure := judge(method, *samples, seed=study.seed))
        rows[method.name] = row(study, method, samples, closure)
        if isinstance(method, Transport) and closure.measurement.ok[:, -1].all():
            maps.append(transport_map(samples.pseudo_data.data, samples.simulation, samples.tagger))
            further += transport_findings(study, maps[-1], closure)
    flavours = dict.fromkeys(own.measurement.flavour for own in closures)
    return Result(
        closures,
        [own for own in further if isinstance(own, Check)],
        dict(own for own in further if isinstance(own, tuple)),
        sheets=[Sheet("All bins together, at the medium working point", COLUMNS, rows)],
        plots=[
            *(
                comparison_plots.side_by_side([own for own in closures if own.measurement.flavour == f])
                for f in flavours
            ),
            *map(comparison_plots.score_map, maps),
        ],
        corrections=maps,
    )
