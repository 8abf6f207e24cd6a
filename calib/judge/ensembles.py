"""Pseudo-experiments and bootstraps, on histograms that were filled once."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from tagbed.calib.histograms import Counted, Histograms, propagate, without_labels
from tagbed.calib.measurement import Setup, scale_factors
from tagbed.calib.method import Method, Scorer
from tagbed.calib.samples import Data, Simulation, observable
from tagbed.calib.systematics import InputFactor, Inputs, NonClosure
from tagbed.core.errors import InputError
from tagbed.core.executor import Executor
from tagbed.core.random import named_key
from tagbed.core.rounding import summable
from tagbed.core.tables import Array

_AT_A_TIME = 25
_DIRECTIONS = 40  # for each experiment's own error; its noise widens the pulls by under 3%


@dataclass(frozen=True)
class Ensemble:
    """Arrays [experiment, working point, bin], the inclusive bin last. The true scale factor is 1."""

    value: Array
    error: Array  # of the data, the simulation and the input factors together
    non_closure: Array | float = 0.0  # the offset from 1 that the method quotes as that source, if it has it

    @property
    def pulls(self) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray((self.value - 1.0 - self.non_closure) / self.error)


@dataclass(frozen=True)
class _Experiments:
    """All that a worker needs: the histograms, and no events."""

    method: Method
    labelled: Histograms
    unlabelled: Histograms
    weights: Array
    inputs: Inputs
    seed: int

    def _one(self, number: int) -> tuple[Array, Array]:
        method, weights, nominal = self.method, self.weights, self.inputs
        rng = np.random.default_rng(named_key(self.seed, method.name, "pseudo-experiment", number))
        constraints = [source for source in method.sources if isinstance(source, InputFactor)]
        seen, simulated, inputs = rng.poisson(weights), rng.poisson(size=len(weights)), nominal
        for constraint in constraints:
            inputs = constraint.moved(inputs, rng.normal())
        data, mc = self.unlabelled.counts(seen), self.labelled.counts(weights * simulated)
        value = scale_factors(method, data, mc, inputs)
        samples = (
            Counted(self.unlabelled, seen, seen),
            Counted(self.labelled, weights * simulated, weights**2 * simulated),
        )
        covariance = propagate(partial(scale_factors, method, inputs=inputs), samples, _DIRECTIONS, rng)
        variance, centre = np.diag(covariance).reshape(value.shape), scale_factors(method, data, mc, nominal)
        for constraint in constraints:
            variance = variance + (scale_factors(method, data, mc, constraint.moved(nominal, 1.0)) - centre) ** 2
        return value, np.sqrt(variance)

    def __call__(self, numbers: range) -> Array:
        with np.errstate(invalid="ignore"):
            return np.array([self._one(number) for number in numbers])


def pseudo_experiments(
    method: Method,
    simulation: Simulation,
    tagger: Scorer,
    luminosity: float,
    experiments: int = 500,
    seed: int = 1,
    executor: Executor | None = None,
) -> Ensemble:
    """Repeat the measurement in a world whose parent population is the simulation, so that the truth is exact.

    Each experiment draws data at this luminosity (1/pb) and a new simulation, both as whole events, and draws the
    input factors from their uncertainties.
    """
    if np.any(simulation.weight < 0):
        raise InputError("pseudo-experiments cannot draw data from a simulation with negative weights")
    setup = Setup(method, simulation, tagger)
    unlabelled = Histograms.fill(setup.selection(observable(simulation.tables)))
    weights = summable(setup.mc_weights(luminosity))  # NumPy draws Poisson numbers otherwise from a mean of exactly 10
    run = _Experiments(method, setup.mc, unlabelled, weights, setup.full_inputs({}), seed)
    tasks = (range(first, min(first + _AT_A_TIME, experiments)) for first in range(0, experiments, _AT_A_TIME))
    value, error = np.concatenate(list(executor.map(run, tasks) if executor else map(run, tasks))).swapaxes(0, 1)
    if not any(isinstance(source, NonClosure) for source in method.sources):
        return Ensemble(value, error)
    parent = setup.mc.counts(run.weights)
    return Ensemble(value, error, scale_factors(method, without_labels(parent), parent, run.inputs) - 1.0)


def bootstrap_stat(
    method: Method, data: Data, simulation: Simulation, tagger: Scorer, replicas: int = 500, seed: int = 1
) -> Array:
    """The data's statistical error by resampling whole events, as a check of `Measurement.stat`."""
    setup = Setup(method, simulation, tagger)
    filled = Histograms.fill(setup.selection(data.tables))
    mc, inputs = setup.mc.counts(setup.mc_weights(data.luminosity)), setup.full_inputs({})
    rng = np.random.default_rng(named_key(seed, method.name, "stat"))
    draws = (filled.counts(rng.poisson(size=len(filled.events))) for _ in range(replicas))
    with np.errstate(invalid="ignore"):
        values = np.ma.masked_invalid([scale_factors(method, counts, mc, inputs) for counts in draws])
    return np.asarray(values.std(axis=0, ddof=1).filled(np.nan))
