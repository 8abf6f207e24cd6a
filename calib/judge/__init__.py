"""The closure judge: the only code that compares a measurement with the pseudo-data's labels."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from tagbed.calib.by_label import labelled_counts
from tagbed.calib.histograms import Counts, covariance_of, without_labels
from tagbed.calib.labels import quantity
from tagbed.calib.measurement import Given, Measurement, Setup, efficiency_by_label, scale_factors
from tagbed.calib.method import Method, Scorer
from tagbed.calib.samples import PseudoData, Simulation
from tagbed.calib.systematics import Inputs
from tagbed.core.errors import InputError
from tagbed.core.random import named_key
from tagbed.core.tables import Array

MAX_PULL = 3.5
MIN_P_VALUE = 0.001
ROUNDING = 1e-9  # in a pure sample value and truth are one number, and only rounding parts them
REPLICAS = 1000  # errors are then known to 2%


@dataclass(frozen=True)
class Closure:
    """A measurement beside its truth. Arrays are shaped as in `Measurement`."""

    measurement: Measurement
    truth: Array  # on the method's own jets
    truth_inclusive: Array  # on all jets of the samples
    difference_covariance: Array  # of value - truth, from a bootstrap of whole events in both samples
    true_inputs: tuple[str, ...]  # flavours whose true factors the method was given
    judged: bool = True

    @classmethod
    def without_truth(cls, measurement: Measurement) -> "Closure":
        """For real data. It neither closes nor is covered."""
        unknown = np.full(measurement.ok.shape, np.nan)
        return cls(measurement, unknown, unknown, np.outer(unknown, unknown), (), judged=False)

    @property
    def difference_error(self) -> Array:
        return self.measurement.errors(self.difference_covariance)

    def _covariance(self, syst: bool) -> Array:
        covariance = self.difference_covariance + ROUNDING**2 * np.eye(self.truth.size)
        return covariance + self.measurement.syst_covariance if syst else covariance

    def agrees(self, syst: bool) -> Array:
        """For each result, whether it closes or, with the systematic error, is covered."""
        error = self.measurement.errors(self._covariance(syst))
        return np.asarray(np.abs(self.measurement.value - self.truth) < MAX_PULL * error)

    def p_values(self, syst: bool) -> Array:
        """For each working point, the chi-square probability of its measured bins together; NaN without any."""
        ok, covariance = self.measurement.ok, self._covariance(syst)
        difference = (self.measurement.value - self.truth).ravel()
        p_values = np.full(len(ok), np.nan)
        for point, places in enumerate(np.arange(ok.size).reshape(ok.shape)):
            bins = places[:-1][ok[point, :-1]]
            if len(bins) and self.judged:
                chi2 = difference[bins] @ np.linalg.pinv(covariance[np.ix_(bins, bins)]) @ difference[bins]
                p_values[point] = chdtrc(len(bins), chi2)
        return p_values

    def holds(self, syst: bool) -> bool:
        """Whether something was measured, and each working point agrees both inclusively and in its bins together."""
        measured = self.measurement.ok[:, -1]
        agrees = self.agrees(syst)[:, -1] & ~(self.p_values(syst) <= MIN_P_VALUE)
        return bool(measured.any() and agrees[measured].all())

    @property
    def closes(self) -> bool:
        return self.holds(syst=False)

    @property
    def covered(self) -> bool:
        return self.holds(syst=True)


def true_factors(method: Method, data: Counts, mc: Counts, flavour: str) -> Array:
    """The scale factors by label, from two samples' labelled counts."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(efficiency_by_label(method, data, flavour) / efficiency_by_label(method, mc, flavour))


def true_inputs(method: Method, data: Counts, mc: Counts) -> Inputs:
    """The true factors of the flavours that the method takes as input; 1 where a sample has no jets to tell."""
    return {
        flavour: np.nan_to_num(true_factors(method, data, mc, flavour)[:, :-1], nan=1.0, posinf=1.0)
        for flavour in method.inputs
    }


def _inclusive_efficiency(method: Method, sample: Simulation, tagger: Scorer) -> Array:
    return quantity(method.rate(labelled_counts(sample, tagger, method.flavour, method.axis)[0]), method.flavour)


def judge(
    method: Method,
    pseudo_data: PseudoData,
    simulation: Simulation,
    tagger: Scorer,
    inputs: Given | None = None,
    seed: int = 1,
) -> Closure:
    """Run a method on the unlabelled pseudo-data, and compare. Input factors not given are the true ones."""
    if shared := len(np.intersect1d(pseudo_data.labelled.collision, simulation.collision)):
        raise InputError(f"pseudo-data and simulation share {shared} collisions, so they would agree too well")
    setup, given = Setup(method, simulation, tagger), inputs or {}
    fixed = {flavour: factor for flavour, factor in setup.full_inputs(given).items() if flavour in given}
    labelled = setup.fill_labelled(pseudo_data.labelled)
    weights = setup.mc_weights(pseudo_data.luminosity)

    data, mc = labelled.counts(np.ones(len(labelled.events))), setup.mc.counts(weights)
    measurement = setup.measure(pseudo_data.data, {**true_inputs(method, data, mc), **given})

    def difference(rng: np.random.Generator) -> Array:
        data = labelled.counts(rng.poisson(size=len(labelled.events)))
        mc = setup.mc.counts(weights, rng.poisson(size=len(weights)))
        value = scale_factors(method, without_labels(data), mc, {**true_inputs(method, data, mc), **fixed})
        return np.asarray(value - true_factors(method, data, mc, method.flavour)).ravel()

    rng = np.random.default_rng(named_key(seed, method.name, "bootstrap"))
    with np.errstate(divide="ignore", invalid="ignore"):
        covariance = covariance_of([difference(rng) for _ in range(REPLICAS)])
        in_data, in_mc = (_inclusive_efficiency(method, side, tagger) for side in (pseudo_data.labelled, simulation))
        return Closure(
            measurement,
            np.where(measurement.ok, true_factors(method, data, mc, method.flavour), np.nan),
            np.where(measurement.ok, in_data / in_mc, np.nan),
            np.where(np.outer(measurement.ok, measurement.ok), np.nan_to_num(covariance), np.nan),
            tuple(flavour for flavour in method.inputs if flavour not in given),
        )
