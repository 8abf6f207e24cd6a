"""Sources of systematic uncertainty: other weights, recomputed columns or other inputs, on the same events."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from tagbed.calib.samples import Simulation
from tagbed.core.tables import Array, Table

# Other flavours' scale factors, each [working point, bin] without the inclusive bin, and any varied `Parameter`.
Inputs = Mapping[str, Array]


class Variation(NamedTuple):
    sigmas: float  # how far from nominal, in signed standard deviations
    simulation: Simulation
    inputs: Inputs
    as_data: bool = False  # whether that simulation takes the data's place
    attributes: Mapping[str, Any] = {}  # those of the method that are changed, for both samples
    denominator_only: bool = False  # whether only the simulation's own efficiency is taken from it


class Source(Protocol):
    @property
    def name(self) -> str: ...

    def variations(self, simulation: Simulation, inputs: Inputs) -> Sequence[Variation]:
        """One or two, or none where this simulation cannot represent the source. It is then listed as absent."""


def _up_and_down(simulation: Simulation, inputs: Inputs, factor: Callable[[int], Array]) -> list[Variation]:
    return [Variation(sign, simulation.reweighted(factor(sign)), inputs) for sign in (1, -1)]


def _transverse_sum(table: Table, pt: Array) -> Array:
    """For each event, px + i py of its rows if they had this pT."""
    total = np.zeros(table.n_events, complex)
    np.add.at(total, table.event_index, pt * np.exp(1j * table["phi"].astype(float)))
    return total


def _moved_met(met: Table, shift: Array) -> Table:
    rows, moved = met.rows.copy(), _transverse_sum(met, met["pt"]) + shift
    rows["pt"], rows["phi"] = np.abs(moved), np.angle(moved)
    return Table.per_event(rows)


def with_jet_pt(simulation: Simulation, pt: Array) -> Simulation:
    """The jets keep their order and scores, and the missing momentum takes up the change."""
    tables = dict(simulation.tables)
    jets = tables["jets"]
    rows = jets.rows.copy()
    rows["mass"] *= pt / jets["pt"]
    rows["pt"] = pt
    tables["jets"] = Table(rows, jets.offsets)
    if "met" in tables:
        tables["met"] = _moved_met(tables["met"], -_transverse_sum(jets, pt - jets["pt"]))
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
    """The cross section of one process, or of its events with a b or c jet."""

    process: str
    relative: float
    heavy_flavour: bool = False

    @property
    def name(self) -> str:
        return f"norm_{self.process}" + "_heavy" * self.heavy_flavour

    def variations(self, simulation: Simulation, inputs: Inputs) -> Sequence[Variation]:
        if self.process not in simulation.processes:
            return []
        chosen = simulation.process == simulation.processes.index(self.process)
        if self.heavy_flavour:
            labels = simulation.tables["jet_labels"]
            chosen &= labels.where(labels["flavour"] > 0).counts > 0
        return _up_and_down(simulation, inputs, lambda sign: 1.0 + sign * self.relative * chosen)


@dataclass(frozen=True)
class JetFraction:
    """The rate of events in which one of the leading `jets` has one of some values of a label."""

    name: str
    label: str
    values: tuple[int, ...]
    relative: float
    jets: int = 1000

    def variations(self, simulation: Simulation, inputs: Inputs) -> Sequence[Variation]:
        labels = simulation.tables["jet_labels"]
        if not labels[self.label].any():
            return []
        own = labels.where(np.isin(labels[self.label], self.values) & (labels.local_index < self.jets)).counts
        return _up_and_down(simulation, inputs, lambda sign: 1.0 + sign * self.relative * (own > 0))


@dataclass(frozen=True)
class Reselected:
    """The whole measurement again with other attributes of the method, such as a cut. The largest shift counts."""

    name: str
    choices: Sequence[Mapping[str, Any]]

    def variations(self, simulation: Simulation, inputs: Inputs) -> Sequence[Variation]:
        return [Variation(1, simulation, inputs, attributes=choice) for choice in self.choices]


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
    """Upward only if the sample holds the jets that would then rise above the method's threshold."""

    relative: float
    threshold: float  # GeV
    name: str = "jes"

    def variations(self, simulation: Simulation, inputs: Inputs) -> Sequence[Variation]:
        pt = simulation.tables["jets"]["pt"]
        signs = (1, -1) if np.any(pt * (1 + self.relative) < self.threshold) else (-1,)
        return [Variation(sign, with_jet_pt(simulation, pt * (1 + sign * self.relative)), inputs) for sign in signs]


@dataclass(frozen=True)
class JetEnergyResolution:
    """Each jet's distance from its true pT is stretched. Jets too soft to be stored cannot rise."""

    relative: float
    name: str = "jer"

    def variations(self, simulation: Simulation, inputs: Inputs) -> Sequence[Variation]:
        pt, true_pt = simulation.tables["jets"]["pt"], simulation.tables["jet_labels"]["true_pt"]
        if not true_pt.any():
            return []
        stretched = np.maximum(pt + self.relative * (pt - true_pt) * (true_pt > 0), 0.0)
        return [Variation(1, with_jet_pt(simulation, stretched), inputs)]


@dataclass(frozen=True)
class InputFactor:
    """The scale factor that the method is given for another flavour, in all bins together."""

    flavour: str
    relative: float | Array

    @property
    def name(self) -> str:
        return f"{self.flavour}_tag_rate"

    def moved(self, inputs: Inputs, sigmas: float) -> Inputs:
        return {**inputs, self.flavour: inputs[self.flavour] * (1.0 + sigmas * self.relative)}

    def variations(self, simulation: Simulation, inputs: Inputs) -> Sequence[Variation]:
        return [Variation(sign, simulation, self.moved(inputs, sign)) for sign in (1, -1)]


@dataclass(frozen=True)
class UnclusteredEnergy:
    """The part of the missing momentum that balances neither jets nor isolated leptons."""

    relative: float
    name: str = "unclustered_energy"

    def variations(self, simulation: Simulation, inputs: Inputs) -> Sequence[Variation]:
        tables = simulation.tables
        if "met" not in tables:
            return []
        leptons = [tables[name].where(tables[name]["isolated"]) for name in ("electrons", "muons")]
        soft = np.sum([_transverse_sum(part, part["pt"]) for part in (tables["met"], tables["jets"], *leptons)], axis=0)
        moved = {sign: tables | {"met": _moved_met(tables["met"], sign * self.relative * soft)} for sign in (1, -1)}
        return [Variation(sign, replace(simulation, tables=varied), inputs) for sign, varied in moved.items()]


@dataclass(frozen=True)
class Parameter:
    """A factor that the method's estimator reads as `inputs.get(name, 1.0)`."""

    name: str
    relative: float

    def variations(self, simulation: Simulation, inputs: Inputs) -> Sequence[Variation]:
        moved = {sign: {**inputs, self.name: np.array(1 + sign * self.relative)} for sign in (1, -1)}
        return [Variation(sign, simulation, varied) for sign, varied in moved.items()]


@dataclass(frozen=True)
class Resimulated:
    """The signal simulated again with the recipe's alternative of this name. The shift includes that sample's noise.

    Where the estimator would magnify that noise, `denominator_only` varies the simulated efficiency alone.
    """

    name: str
    denominator_only: bool = False

    def variations(self, simulation: Simulation, inputs: Inputs) -> Sequence[Variation]:
        other = simulation.alternatives.get(self.name)
        return [] if other is None else [Variation(1, other, inputs, denominator_only=self.denominator_only)]


@dataclass(frozen=True)
class NonClosure:
    """How far from 1 the method is when the simulation itself is its data."""

    name: str = "non_closure"

    def variations(self, simulation: Simulation, inputs: Inputs) -> Sequence[Variation]:
        return [Variation(1, simulation, {name: np.ones_like(factor) for name, factor in inputs.items()}, as_data=True)]


@dataclass(frozen=True)
class Absent:
    """A source of the paper that the simulation has no handle for."""

    name: str

    def variations(self, simulation: Simulation, inputs: Inputs) -> Sequence[Variation]:
        return []
