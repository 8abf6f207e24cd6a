"""Sources of systematic uncertainty: other weights, recomputed columns or other inputs, on the same events."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from tagbed.calib.samples import Simulation
from tagbed.core.tables import Array, Table

Inputs = Mapping[str, Array]  # other flavours' scale factors, each [working point, pT bin] without the inclusive bin


class Variation(NamedTuple):
    sigmas: float  # how far from nominal, in signed standard deviations
    simulation: Simulation
    inputs: Inputs


class Source(Protocol):
    @property
    def name(self) -> str: ...

    def variations(self, simulation: Simulation, inputs: Inputs) -> Sequence[Variation]:
        """One or two, or none where this simulation cannot represent the source. It is then listed as absent."""


def _up_and_down(simulation: Simulation, inputs: Inputs, factor: Callable[[int], Array]) -> list[Variation]:
    return [Variation(sign, simulation.reweighted(factor(sign)), inputs) for sign in (1, -1)]


def _with_jet_pt(simulation: Simulation, pt: Array) -> Simulation:
    """The jets keep their order and scores, and the missing momentum takes up the change."""
    tables = dict(simulation.tables)
    jets = tables["jets"]
    rows = jets.rows.copy()
    rows["mass"] *= pt / jets["pt"]
    rows["pt"] = pt
    tables["jets"] = Table(rows, jets.offsets)
    if "met" in tables:
        met = tables["met"].rows.copy()
        missing = met["pt"] * np.exp(1j * met["phi"].astype(float))
        np.subtract.at(missing, jets.event_index, (pt - jets["pt"]) * np.exp(1j * jets["phi"]))
        met["pt"], met["phi"] = np.abs(missing), np.angle(missing)
        tables["met"] = Table.per_event(met)
    return replace(simulation, tables=tables)


@dataclass(frozen=True)
class GeneratorWeight:
    """The generator's weights NAME_up and NAME_down."""

    name: str

    def variations(self, simulation: Simulation, inputs: Inputs) -> Sequence[Variation]:
        weights = simulation.tables.get("variations")
        return [
            Variation(sign, simulation.reweighted(weights[column]), inputs)
            for sign, column in ((1, f"{self.name}_up"), (-1, f"{self.name}_down"))
            if weights is not None and column in weights.columns
        ]


@dataclass(frozen=True)
class Normalisation:
    """The cross section of one process."""

    process: str
    relative: float

    @property
    def name(self) -> str:
        return f"norm_{self.process}"

    def variations(self, simulation: Simulation, inputs: Inputs) -> Sequence[Variation]:
        if self.process not in simulation.processes:
            return []
        chosen = simulation.process == simulation.processes.index(self.process)
        return _up_and_down(simulation, inputs, lambda sign: 1.0 + sign * self.relative * chosen)


@dataclass(frozen=True)
class Luminosity:
    relative: float
    name: str = "luminosity"

    def variations(self, simulation: Simulation, inputs: Inputs) -> Sequence[Variation]:
        return _up_and_down(simulation, inputs, lambda sign: np.array(1.0 + sign * self.relative))


@dataclass(frozen=True)
class Pileup:
    """The mean pileup mu times 1 + d: an event with n collisions gains the Poisson ratio (1 + d)^n exp(-d mu)."""

    relative: float
    name: str = "pileup"

    def variations(self, simulation: Simulation, inputs: Inputs) -> Sequence[Variation]:
        if "crossing_labels" not in simulation.tables:
            return []
        n, mean = simulation.tables["crossing_labels"]["n_pileup"], simulation.tables["crossing"]["mean_pileup"]
        return _up_and_down(
            simulation, inputs, lambda sign: (1.0 + sign * self.relative) ** n * np.exp(-sign * self.relative * mean)
        )


@dataclass(frozen=True)
class JetEnergyScale:
    """Downward only: upward would need the jets just below the threshold, which are not stored."""

    relative: float
    name: str = "jes"

    def variations(self, simulation: Simulation, inputs: Inputs) -> Sequence[Variation]:
        return [Variation(-1, _with_jet_pt(simulation, simulation.tables["jets"]["pt"] * (1 - self.relative)), inputs)]


@dataclass(frozen=True)
class JetEnergyResolution:
    """Each jet's distance from its true pT is stretched. Jets that would rise above the threshold are missed."""

    relative: float
    name: str = "jer"

    def variations(self, simulation: Simulation, inputs: Inputs) -> Sequence[Variation]:
        pt, true_pt = simulation.tables["jets"]["pt"], simulation.tables["jet_labels"]["true_pt"]
        stretched = np.maximum(pt + self.relative * (pt - true_pt) * (true_pt > 0), 0.0)
        return [Variation(1, _with_jet_pt(simulation, stretched), inputs)]


@dataclass(frozen=True)
class InputFactor:
    """The scale factor that the method is given for another flavour, in all bins together."""

    flavour: str
    relative: float

    @property
    def name(self) -> str:
        return f"{self.flavour}_tag_rate"

    def moved(self, inputs: Inputs, sigmas: float) -> Inputs:
        return {**inputs, self.flavour: inputs[self.flavour] * (1.0 + sigmas * self.relative)}

    def variations(self, simulation: Simulation, inputs: Inputs) -> Sequence[Variation]:
        return [Variation(sign, simulation, self.moved(inputs, sign)) for sign in (1, -1)]


@dataclass(frozen=True)
class Absent:
    """A source of the paper that the simulation has no handle for."""

    name: str

    def variations(self, simulation: Simulation, inputs: Inputs) -> Sequence[Variation]:
        return []
