"""From samples to scale factors with their errors, for any method."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from tagbed.calib.axes import Axis
from tagbed.calib.histograms import Counted, Counts, Histograms, propagate, replicate, without_labels
from tagbed.calib.labels import class_of, labelling
from tagbed.calib.method import Method, Scorer, Selection, changed, check_tagger, share
from tagbed.calib.samples import Data, Simulation, observable
from tagbed.calib.systematics import InputFactor, Inputs, Reselected, Resimulated, Source, Variation
from tagbed.core.errors import InputError, unknown
from tagbed.core.random import named_key
from tagbed.core.rounding import ROUNDING
from tagbed.core.tables import Array

# Below this count a Gaussian error misleads.
MIN_ENTRIES = 10
SIMULATION_STATISTICS = "simulation_statistics"
DIRECTIONS = 1000  # for `propagate`


@dataclass(frozen=True)
class Measurement:
    """Scale factors [working point, bin], the inclusive one last. Covariances are over the flattened array.

    Unless the status is "ok", every number is NaN. It may be "too_few_events", "failed", or a method's `failure(mc)`.
    """

    method: str
    tagger: str
    flavour: str
    working_points: dict[str, float]
    axis: Axis
    status: Array
    efficiency_data: Array
    efficiency_mc: Array
    stat_covariance: Array  # of the data
    simulation_covariance: Array  # of the simulation's statistics
    shifts: dict[str, Array]  # for one standard deviation up of each other source
    absent: tuple[str, ...]  # sources that the simulation cannot represent
    noisy: tuple[str, ...] = ()  # sources that come from other events, so that their shifts hold statistical noise
    combines: tuple[str, ...] = ()  # for a combination, the methods in it, and those in them

    @property
    def ok(self) -> Array:
        return np.asarray(self.status == "ok")

    @property
    def value(self) -> Array:
        return np.asarray(self.efficiency_data / self.efficiency_mc)

    @property
    def stat(self) -> Array:
        return self.errors(self.stat_covariance)

    @property
    def sources(self) -> dict[str, Array]:
        return {SIMULATION_STATISTICS: self.errors(self.simulation_covariance), **self.shifts}

    @property
    def syst_covariance(self) -> Array:
        return sum((np.outer(shift, shift) for shift in self.shifts.values()), self.simulation_covariance)

    @property
    def syst(self) -> Array:
        return self.errors(self.syst_covariance)

    @property
    def covariance(self) -> Array:
        return np.asarray(self.stat_covariance + self.syst_covariance)

    def errors(self, covariance: Array) -> Array:
        """The standard deviations, shaped like the values."""
        return np.asarray(np.sqrt(np.diag(covariance)).reshape(self.status.shape))


Given = Mapping[str, ArrayLike | Measurement]  # other flavours' scale factors, as a user gives them


def efficiency_by_label(method: Method, labelled: Counts, flavour: str) -> Array:
    """NaN for an empty bin."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return method.efficiency(labelled, class_of(flavour))


def scale_factors(method: Method, data: Counts, mc: Counts, inputs: Inputs) -> Array:
    """The method's answer for these counts; NaN or infinite where it has none."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(method.estimate(data, mc, inputs) / efficiency_by_label(method, mc, method.flavour))


def _one_shift(source: Source, sides: Sequence[Array], blank: Array) -> Array | None:
    """The mean of a source's sides, or the largest of its choices. Where none has a result, the shift is 100%."""
    if not sides:
        return None
    known = np.ma.masked_invalid(sides)
    if isinstance(source, Reselected):
        # Equal weights can give two choices opposite shifts of one size. The first then counts.
        largest = np.abs(known) >= np.abs(known).max(axis=0) - ROUNDING
        known = np.ma.masked_where(~largest | (largest.cumsum(axis=0) > 1), known)
    return np.asarray(known.mean(axis=0).filled(1.0) * blank)


@dataclass(frozen=True)
class Setup:
    """A method with its tagger and simulation, selected and filled once."""

    method: Method
    simulation: Simulation
    tagger: Scorer

    def __post_init__(self) -> None:
        check_tagger(self.method, self.tagger)
        cuts = list(self.tagger.working_points.values())
        if not cuts or cuts != sorted(cuts):
            raise InputError(f"tagger {self.tagger.name!r} needs working points, in order from the loosest cut")

    @cached_property
    def selection(self) -> Selection:
        return self.method.selection(self.simulation, self.tagger)

    @cached_property
    def mc(self) -> Histograms:
        return self.fill_labelled(self.simulation)

    def fill_labelled(self, sample: Simulation) -> Histograms:
        backgrounds = self.method.recipe.kinds[1:]
        processes = list(dict.fromkeys([self.simulation.processes[0], *backgrounds, *sample.processes]))
        process = np.array([processes.index(name) for name in sample.processes])[sample.process]
        labels = (labelling(self.method.flavour).of_jets(sample), process, len(processes))
        entries = self.selection(observable(sample.tables))
        return Histograms.fill({name: part.labelled(*labels) for name, part in entries.items()})

    def counts_of(self, varied: Simulation, luminosity: float) -> Counts:
        """Of a varied simulation, which is selected again only if more than its weights differ.

        One with a baseline gives the nominal counts plus its difference from that, in which most noise cancels.
        """
        histograms = self.mc if varied.tables is self.simulation.tables else self.fill_labelled(varied)
        counts = histograms.counts(luminosity * varied.weight[histograms.events])
        if varied.baseline is None:
            return counts
        nominal, baseline = (self.counts_of(sample, luminosity) for sample in (self.simulation, varied.baseline))
        return {name: nominal[name] + own - baseline[name] for name, own in counts.items()}

    def mc_weights(self, luminosity: float) -> Array:
        """Of the selected events."""
        return np.asarray(luminosity * self.simulation.weight[self.mc.events])

    def full_inputs(self, given: Given) -> Inputs:
        """A factor for each input flavour, working point and bin: 1 unless given."""
        shape = (len(self.tagger.working_points), len(self.method.axis))
        inputs = dict.fromkeys(self.method.inputs, np.ones(shape))
        for flavour, factor in given.items():
            if flavour not in inputs:
                raise unknown("input flavour", flavour, inputs)
            if isinstance(factor, Measurement):
                inputs[flavour] = np.maximum(factor.value.ravel()[self._places_in(factor, flavour)], 0.0)
                continue
            try:
                inputs[flavour] = np.broadcast_to(np.asarray(factor, float), shape)
            except ValueError:
                raise InputError(f"the {flavour} factor must be a number or an array of shape {shape}") from None
            if not np.all(np.isfinite(inputs[flavour]) & (inputs[flavour] >= 0)):
                raise InputError(f"the {flavour} factor must be finite and not negative")
        return inputs

    def _places_in(self, given: Measurement, flavour: str) -> Array:
        """For each working point and bin, the given result that holds its centre, or else the inclusive one."""
        if (given.flavour, given.tagger, given.working_points) != (
            flavour,
            self.tagger.name,
            self.tagger.working_points,
        ):
            raise InputError(f"{given.method} did not measure {flavour} jets at {self.tagger.name}'s working points")
        places, axis = np.arange(given.ok.size).reshape(given.ok.shape), self.method.axis
        bins = given.axis.nearest(axis.centres) if given.axis.variable == axis.variable else np.full(len(axis), -1)
        chosen = np.where(given.ok[:, bins], places[:, bins], places[:, -1:])
        if not given.ok.ravel()[chosen].all():
            raise InputError(f"{given.method} has no {flavour} factor for one of the working points")
        return chosen

    def sources(self, given: Given) -> Sequence[Source]:
        """The method's, in which an input that was measured brings its own error."""

        def with_own_error(source: Source) -> Source:
            if not isinstance(source, InputFactor) or not isinstance(factor := given.get(source.flavour), Measurement):
                return source
            relative = factor.errors(factor.covariance) / np.maximum(factor.value, 1e-3)
            return replace(source, relative=relative.ravel()[self._places_in(factor, source.flavour)])

        return [with_own_error(source) for source in self.method.sources]

    def _check_shapes(self, counts: Counts, mc: Counts, inputs: Inputs) -> None:
        method, shape = self.method, (len(self.tagger.working_points), len(self.method.axis) + 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            results = {
                "estimate": method.estimate(counts, mc, inputs),
                "efficiency": efficiency_by_label(method, mc, method.flavour),
                "support": method.support(counts),
            }
        for name, result in results.items():
            if np.shape(result) != shape:
                raise InputError(
                    f"{name} of {method.name} must give [working point, bin] with the inclusive bin last, "
                    f"which is {shape} here, not {np.shape(result)}"
                )

    def _enough(self, counts: Counts) -> Array:
        simulated = without_labels(self.mc.counts(np.ones(len(self.mc.events))))
        return np.asarray(np.minimum(self.method.support(counts), self.method.support(simulated)) >= MIN_ENTRIES)

    def _shift_from(self, value: Array, data: Data, inputs: Inputs) -> Array:
        """Of this setup's scale factors. Where it has too few events it tells nothing, and the shift is 0."""
        filled = Histograms.fill(self.selection(data.tables))
        counts, mc = filled.counts(np.ones(len(filled.events))), self.mc.counts(self.mc_weights(data.luminosity))
        return np.asarray(np.where(self._enough(counts), scale_factors(self.method, counts, mc, inputs), value) - value)

    def measure(self, data: Data, given: Given) -> Measurement:
        method, inputs = self.method, self.full_inputs(given)
        filled = Histograms.fill(self.selection(data.tables))
        once, weights = np.ones(len(filled.events)), self.mc_weights(data.luminosity)
        counts, mc = filled.counts(once), self.mc.counts(weights)
        self._check_shapes(counts, mc, inputs)
        value = scale_factors(method, counts, mc, inputs)

        rng = np.random.default_rng(named_key(method.name, "errors"))

        def covariance(function: Callable[[Counts], Array], sample: Counted) -> Array:
            if method.replicas:
                return replicate(function, sample, method.replicas, rng)
            return propagate(function, [sample], DIRECTIONS, rng)

        of_data = covariance(lambda seen: scale_factors(method, seen, mc, inputs), Counted(filled, once, once))
        of_mc = covariance(
            lambda own: scale_factors(method, counts, own, inputs), Counted(self.mc, weights, weights**2)
        )

        has_errors = np.isfinite(np.diag(of_data + of_mc)).reshape(value.shape)
        solved = np.where(np.isfinite(value) & has_errors, "ok", method.failure(mc))
        efficiency_mc = efficiency_by_label(method, mc, method.flavour)  # a rejection is infinite if no jet passes
        status = np.where(self._enough(counts) & ~np.isinf(efficiency_mc), solved, "too_few_events")
        blank = np.where(status == "ok", 1.0, np.nan)
        value, efficiency_mc = value * blank, efficiency_mc * blank

        def shift(variation: Variation) -> Array:
            if variation.attributes:
                other = Setup(changed(method, **variation.attributes), self.simulation, self.tagger)
                return other._shift_from(value, data, inputs)
            if variation.as_data:
                # With as many events as the data, since a fit's precision and its chi-square depend on their number.
                matched = data.luminosity * float(share(once.sum(), weights.sum(), 1.0))
                seen, nominal = (self.counts_of(sample, matched) for sample in (variation.simulation, self.simulation))
                return np.asarray(scale_factors(method, without_labels(seen), nominal, variation.inputs) - blank)
            varied = self.counts_of(variation.simulation, data.luminosity)
            if variation.denominator_only:
                return np.asarray(value * (efficiency_mc / efficiency_by_label(method, varied, method.flavour) - 1))
            return np.asarray((scale_factors(method, counts, varied, variation.inputs) - value) / variation.sigmas)

        shifts = {
            source.name: _one_shift(source, [shift(own) for own in source.variations(self.simulation, inputs)], blank)
            for source in self.sources(given)
        }
        return Measurement(
            method.name,
            self.tagger.name,
            method.flavour,
            dict(self.tagger.working_points),
            method.axis,
            status,
            value * efficiency_mc,
            efficiency_mc,
            of_data * np.outer(blank, blank),
            of_mc * np.outer(blank, blank),
            {name: own for name, own in shifts.items() if own is not None},
            tuple(name for name, own in shifts.items() if own is None),
            tuple(source.name for source in method.sources if isinstance(source, Reselected | Resimulated)),
        )


def measure(
    method: Method, data: Data, simulation: Simulation, tagger: Scorer, inputs: Given | None = None
) -> Measurement:
    """Run a method. `inputs` are other flavours' scale factors, each a number, [working point, bin] or measured."""
    return Setup(method, simulation, tagger).measure(data, inputs or {})
