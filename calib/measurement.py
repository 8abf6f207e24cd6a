"""From samples to scale factors with their errors, for any method."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from tagbed.calib.histograms import Counts, Histograms, without_labels
from tagbed.calib.method import Method, Scorer, Selection
from tagbed.calib.samples import FLAVOURS, Data, Simulation, observable
from tagbed.calib.systematics import Inputs, Variation
from tagbed.core.errors import InputError, unknown
from tagbed.core.tables import Array

# Below this count a Gaussian error misleads.
MIN_ENTRIES = 10
SIMULATION_STATISTICS = "simulation_statistics"


@dataclass(frozen=True)
class Measurement:
    """Scale factors [working point, pT bin], the inclusive one last. Covariances are over the flattened array.

    Where the status is not "ok" ("too_few_events" or "failed"), every number is NaN.
    """

    method: str
    tagger: str
    flavour: str
    working_points: dict[str, float]
    pt_edges: tuple[float, ...]
    status: Array
    efficiency_data: Array
    efficiency_mc: Array
    stat_covariance: Array  # of the data
    simulation_covariance: Array  # of the simulation's statistics
    shifts: dict[str, Array]  # for one standard deviation up of each other source
    absent: tuple[str, ...]  # sources that the simulation cannot represent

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

    def errors(self, covariance: Array) -> Array:
        """The standard deviations, shaped like the values."""
        return np.asarray(np.sqrt(np.diag(covariance)).reshape(self.status.shape))


def efficiency_by_label(method: Method, labelled: Counts, flavour: str) -> Array:
    """NaN for an empty bin."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return method.efficiency(labelled, list(FLAVOURS).index(flavour))


def scale_factors(method: Method, data: Counts, mc: Counts, inputs: Inputs) -> Array:
    """The method's answer for these counts; NaN or infinite where it has none."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(method.estimate(data, mc, inputs) / efficiency_by_label(method, mc, method.flavour))


def propagate(function: Callable[[Array], Array], cells: Array, covariance: Array) -> Array:
    """The covariance J C J^T of a function of counts, its slopes J taken over a twentieth of each count's error."""
    nominal = function(cells).ravel()
    steps = 0.05 * np.sqrt(np.diag(covariance))
    slopes = np.zeros((len(nominal), len(cells)))
    with np.errstate(invalid="ignore"):
        for cell in np.flatnonzero(steps):
            moved = cells.copy()
            moved[cell] += steps[cell]
            slopes[:, cell] = (function(moved).ravel() - nominal) / steps[cell]
        return np.asarray(slopes @ covariance @ slopes.T)


@dataclass(frozen=True)
class Setup:
    """A method with its tagger and simulation, selected and filled once."""

    method: Method
    simulation: Simulation
    tagger: Scorer

    def __post_init__(self) -> None:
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
        entries = self.selection(observable(sample.tables))
        return Histograms.fill({name: part.labelled(sample) for name, part in entries.items()})

    def mc_weights(self, luminosity: float) -> Array:
        """Of the selected events."""
        return np.asarray(luminosity * self.simulation.weight[self.mc.events])

    def full_inputs(self, given: Mapping[str, ArrayLike]) -> Inputs:
        """A factor for each input flavour, working point and bin: 1 unless given."""
        shape = (len(self.tagger.working_points), len(self.method.pt_edges) - 1)
        inputs = dict.fromkeys(self.method.inputs, np.ones(shape))
        for flavour, factor in given.items():
            if flavour not in inputs:
                raise unknown("input flavour", flavour, inputs)
            try:
                inputs[flavour] = np.broadcast_to(np.asarray(factor, float), shape)
            except ValueError:
                raise InputError(f"the {flavour} factor must be a number or an array of shape {shape}") from None
            if not np.all(np.isfinite(inputs[flavour]) & (inputs[flavour] >= 0)):
                raise InputError(f"the {flavour} factor must be finite and not negative")
        return inputs

    def covariances(
        self, data: Histograms, seen: Array, weights: Array, simulated: Array, inputs: Inputs
    ) -> tuple[Array, Array]:
        """The statistical covariances from data and simulation, whose events occur `seen` and `simulated` times."""
        data_cells, mc_cells = data.cells(seen), self.mc.cells(weights * simulated)
        counts, mc = data.unpack(data_cells), self.mc.unpack(mc_cells)
        return (
            propagate(
                lambda cells: scale_factors(self.method, data.unpack(cells), mc, inputs),
                data_cells,
                data.covariance(seen),
            ),
            propagate(
                lambda cells: scale_factors(self.method, counts, self.mc.unpack(cells), inputs),
                mc_cells,
                self.mc.covariance(weights**2 * simulated),
            ),
        )

    def measure(self, data: Data, given: Mapping[str, ArrayLike]) -> Measurement:
        method, inputs = self.method, self.full_inputs(given)
        filled = Histograms.fill(self.selection(data.tables))
        once, weights = np.ones(len(filled.events)), self.mc_weights(data.luminosity)
        counts, mc = filled.counts(once), self.mc.counts(weights)
        value = scale_factors(method, counts, mc, inputs)

        simulated = without_labels(self.mc.counts(np.ones(len(weights))))
        enough = np.minimum(method.support(counts), method.support(simulated)) >= MIN_ENTRIES
        status = np.where(enough, np.where(np.isfinite(value), "ok", "failed"), "too_few_events")
        blank = np.where(status == "ok", 1.0, np.nan)
        value = value * blank

        def shift(variation: Variation) -> Array:
            sample = variation.simulation
            histograms = self.mc if sample.tables is self.simulation.tables else self.fill_labelled(sample)
            varied = histograms.counts(data.luminosity * sample.weight[histograms.events])
            return np.asarray((scale_factors(method, counts, varied, variation.inputs) - value) / variation.sigmas)

        shifts = {
            source.name: [shift(variation) for variation in source.variations(self.simulation, inputs)]
            for source in method.sources
        }
        efficiency_mc = efficiency_by_label(method, mc, method.flavour) * blank
        of_data, of_mc = self.covariances(filled, once, weights, np.ones(len(weights)), inputs)
        return Measurement(
            method.name,
            self.tagger.name,
            method.flavour,
            dict(self.tagger.working_points),
            method.pt_edges,
            status,
            value * efficiency_mc,
            efficiency_mc,
            of_data * np.outer(blank, blank),
            of_mc * np.outer(blank, blank),
            {name: np.mean(sides, axis=0) for name, sides in shifts.items() if sides},
            tuple(name for name, sides in shifts.items() if not sides),
        )


def measure(
    method: Method, data: Data, simulation: Simulation, tagger: Scorer, inputs: Mapping[str, ArrayLike] | None = None
) -> Measurement:
    """Run a method. `inputs` are other flavours' scale factors, each a number or [working point, pT bin]."""
    return Setup(method, simulation, tagger).measure(data, inputs or {})
