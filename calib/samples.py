"""What a calibration is given. Only `Simulation` has labels, and only the closure judge opens `PseudoData`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np

from tagbed.core.errors import InputError
from tagbed.core.random import Role, event_keys
from tagbed.core.rounding import ROUNDING, difference
from tagbed.core.schema import LAYOUTS
from tagbed.core.tables import Array, Batch, Table, concatenate, take_events

FLAVOURS = {"light": 0, "c": 4, "b": 5}  # with their codes; every flavour axis is in this order
LIGHT, CHARM, BOTTOM = range(3)

# The tables "jets" and "scores" of R = 0.4 jets, where another collection has taken their place.
SMALL_JETS = {"small_jets": "jets", "small_scores": "scores"}

_LOST_WEIGHT = 0.01  # the share of a cross section that unweighting may cut off its largest weights
_MOST_TRIES = 20.0  # simulated events for each unweighted one


class Scorer(Protocol):
    """All that a method knows of a tagger."""

    @property
    def name(self) -> str:
        """Its column in the table of scores."""

    @property
    def working_points(self) -> Mapping[str, float]:
        """The cuts that a tagged jet's score exceeds, the loosest first."""


def process_of(name: str) -> str:
    """The process of which a sample may be one slice: "dijet" for "dijet 80-120"."""
    return name.partition(" ")[0]


def flavour_index(codes: Array) -> Array:
    """Positions on a flavour axis, given the codes 0, 4 and 5."""
    return np.maximum(codes.astype(np.int64) - 3, 0)


def observable(tables: Batch) -> Batch:
    """The tables that a real detector could have recorded. Event numbers and weights would betray the process."""
    hidden = [name for name in tables if name == "events" or LAYOUTS[SMALL_JETS.get(name, name)].truth]
    return {name: table for name, table in tables.items() if name not in hidden}


@dataclass(frozen=True)
class Data:
    """Unweighted events and their integrated luminosity in 1/pb: no truth, and nothing of how they were made."""

    tables: Batch
    luminosity: float

    def __post_init__(self) -> None:
        if hidden := self.tables.keys() - observable(self.tables).keys():
            raise InputError(f"data cannot hold the table {min(hidden)!r}: it tells the truth about the events")


@dataclass(frozen=True)
class Simulation:
    """Labelled events of one or more processes, the signal first."""

    tables: Batch
    processes: tuple[str, ...]
    process: Array  # of each event, as a position in `processes`
    weight: Array  # pb
    collision: Array  # equal for two events if they come from the same collision, whatever the detector
    alternatives: Mapping[str, "Simulation"] = field(default_factory=dict)  # with the signal made otherwise
    helpers: Mapping[str, Scorer] = field(default_factory=dict)  # by the names that a recipe gives them
    baseline: "Simulation | None" = None  # of an alternative with fewer collisions: the same ones, made as usual

    @classmethod
    def mix(cls, batches: Mapping[str, Batch], seed: int, role: Role) -> Self:
        """The samples of several processes, whose weights each sum to their cross section."""
        events = {name: batch["events"] for name, batch in batches.items()}
        variations = dict.fromkeys(column for batch in batches.values() for column in _variations(batch))
        tables = concatenate(
            {name: table for name, table in batch.items() if name != "variations"} for batch in batches.values()
        )
        if variations:
            tables["variations"] = Table.from_columns(
                {name: np.concatenate([_variation(batch, name) for batch in batches.values()]) for name in variations}
            )
        processes = tuple(dict.fromkeys(map(process_of, batches)))
        return cls(
            tables,
            processes,
            np.repeat(
                [processes.index(process_of(name)) for name in events], [len(table) for table in events.values()]
            ),
            tables["events"]["weight"],
            np.concatenate([event_keys(seed, role, name, rows["number"], "identity") for name, rows in events.items()]),
        )

    @property
    def jet_weight(self) -> Array:
        return np.asarray(self.weight[self.tables["jets"].event_index])

    def helper(self, name: str) -> Scorer:
        """A further tagger whose scores both samples hold."""
        if name not in self.helpers:
            raise InputError(f"the method needs the scores of {name!r} too: list it among its recipe's helpers")
        return self.helpers[name]

    def reweighted(self, factor: Array) -> Self:
        return replace(self, weight=self.weight * factor)


def _variations(batch: Batch) -> tuple[str, ...]:
    return batch["variations"].columns if "variations" in batch else ()


def _variation(batch: Batch, name: str) -> Array:
    """A variation that a process lacks leaves it as it is."""
    return batch["variations"][name] if name in _variations(batch) else np.ones(len(batch["events"]), np.float32)


def unweighting_ceiling(weights: Array, process: str) -> float:
    """The weight, over the mean, from which an event is always kept: also the events needed for each kept one."""
    if weights.min() < 0 or not weights.any():
        raise InputError(f"pseudo-data are unweighted, so {process} needs weights that are positive")
    relative = np.sort(weights)[::-1] / weights.mean(dtype=np.float64)
    cut_off = relative.cumsum() - relative * np.arange(1, len(relative) + 1)
    ceiling = float(relative[cut_off <= (_LOST_WEIGHT + ROUNDING) * len(relative)][-1])
    if difference(ceiling, _MOST_TRIES) > 0:
        raise InputError(f"the weights of {process} are too uneven to make unweighted pseudo-data from them")
    return ceiling


def unweighted(batch: Batch, events: int, ceiling: float, rng: np.random.Generator) -> Batch:
    """Of the first `events`, each is kept with a probability in proportion to its weight."""
    weights = batch["events"]["weight"]
    kept = take_events(batch, np.flatnonzero(rng.random(events) * ceiling * weights.mean() < weights[:events]))
    kept["events"]["weight"][:] = weights.mean()
    return kept


@dataclass(frozen=True)
class PseudoData:
    """Simulated events that stand in for data, with the labels that a method never sees."""

    labelled: Simulation
    luminosity: float  # 1/pb

    @classmethod
    def mix(cls, batches: Mapping[str, Batch], seed: int, luminosity: float) -> Self:
        """Each batch holds the events that its process yields at this luminosity, so every event counts once."""
        for name, batch in batches.items():
            weight = batch["events"]["weight"]
            if not np.allclose(weight, weight[:1], rtol=1e-6, atol=0.0):
                raise InputError(f"pseudo-data are unweighted, but these settings give {name} events unequal weights")
        mixed = Simulation.mix(batches, seed, "data")
        return cls(replace(mixed, weight=np.full(len(mixed.weight), 1.0 / luminosity)), luminosity)

    @property
    def data(self) -> Data:
        """The events without labels, shuffled so that their order does not give the process away."""
        order = np.argsort(self.labelled.collision)
        tables = {name: table.take_events(order) for name, table in observable(self.labelled.tables).items()}
        return Data(tables, self.luminosity)
