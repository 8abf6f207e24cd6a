"""ATLAS's matrix method: the quark efficiency and gluon rejection of two taggers, from forward and central jets."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tagbed import plots
from tagbed.calib import weak_points
from tagbed.calib.judge import Closure, judge, true_factors
from tagbed.calib.labels import class_of, labelling
from tagbed.calib.measurement import Setup
from tagbed.calib.method import changed
from tagbed.calib.methods.matrix import RECIPE, MatrixMethod
from tagbed.plots import Plot
from tagbed.plots import matrix as matrix_plots
from tagbed.result import Result
from tagbed.study import Samples, Study

DETECTOR = "atlas_run2"
TAGGER = "qg_bdt"
MORE_GLUONS = 1.1  # the weight of each gluon jet, in the study of a wrong fraction


def figures(method: MatrixMethod, samples: Samples, seed: int) -> Iterator[tuple[str, float]]:
    """From the simulation alone: the bias with and without reweighting and with more gluons, and another generator."""
    _, simulation, tagger = samples
    jets, setup = simulation.tables["jets"], Setup(method, simulation, tagger)
    gluons = jets.where((labelling("gluon").of_jets(simulation) == class_of("gluon")) & (jets.local_index < 2)).counts
    plain = Setup(changed(method, weights_from=None), simulation, tagger)
    biases = weak_points.bias_figures(
        setup, {"reweighted": None, "more_gluons": simulation.reweighted(MORE_GLUONS**gluons)}, seed
    )
    for name, value in (biases | weak_points.bias_figures(plain, {"not_reweighted": None}, seed)).items():
        yield name.replace(method.name, f"{tagger.name}_{method.flavour}"), value
    if other := simulation.alternatives.get("hadronisation"):
        ratios = true_factors(method, setup.counts_of(simulation, 1.0), setup.counts_of(other, 1.0), method.flavour)
        for point, ratio in zip(tagger.working_points, ratios[:, -1], strict=True):
            yield f"generator_factor_{tagger.name}_{method.flavour}_{point}", float(ratio)


def findings(study: Study) -> Iterator[Closure | Plot | tuple[str, float]]:
    for name in (None, "qg_ntrack") if study.tagger == TAGGER else (None,):
        samples = study.samples(RECIPE, tagger=study.find_tagger(name, MatrixMethod()))
        loosest = next(iter(samples.tagger.working_points))
        for method in map(MatrixMethod, ("quark", "gluon")):
            if name is None:
                flat = changed(method, name="matrix_flat_eta", flattens_eta=True, replicas=0)
                yield judge(flat, *samples, seed=study.seed)
            yield (closure := judge(method, *samples, seed=study.seed))
            yield plots.scale_factor(closure, loosest)
            yield matrix_plots.extracted(method, *samples)
            yield from figures(method, samples, study.seed)
    yield matrix_plots.fractions(MatrixMethod(), samples.simulation, samples.tagger)


def run(study: Study) -> Result:
    with np.errstate(divide="ignore", invalid="ignore"):
        return replace(Result.of(findings(study)), nominal=MatrixMethod.name)
