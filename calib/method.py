"""What a calibration method states. Errors, systematics, closure, export and plots are written once for all.

Results are arrays [working point, pT bin], with the inclusive result as one more bin at the end.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, get_args, runtime_checkable

import numpy as np

from tagbed.calib.histograms import Counts, Entries
from tagbed.calib.samples import Simulation
from tagbed.calib.systematics import Inputs, Source
from tagbed.core.tables import Array, Batch

Size = Literal["quick", "standard", "full"]
SIZES: tuple[Size, ...] = get_args(Size)

Selection = Callable[[Batch], dict[str, Entries]]  # from tables without truth to each histogram's entries


class Scorer(Protocol):
    """All that a method knows of a tagger."""

    @property
    def name(self) -> str:
        """Its column in the table of scores."""

    @property
    def working_points(self) -> Mapping[str, float]:
        """The cuts that a tagged jet's score exceeds, the loosest first."""


@dataclass(frozen=True)
class Recipe:
    """The samples on which a method is tried."""

    processes: Mapping[str, Mapping[str, Any]]  # the signal first, each with the settings that enrich it
    tables: tuple[str, ...]  # those that the selection reads
    luminosity: Mapping[Size, float]  # of the pseudo-data, in 1/fb
    simulated: float = 1.0  # simulated events for each one of pseudo-data
    breaking: str | Mapping[str, Any] = ""  # a distortion that violates the key assumption


@runtime_checkable
class Method(Protocol):
    """Labelled counts, those of the simulation, have two axes before the method's own: process and flavour."""

    name: str
    description: str  # one line
    flavour: str  # whose scale factor it measures
    inputs: tuple[str, ...]  # flavours whose scale factors it is given
    pt_edges: tuple[float, ...]
    sources: Sequence[Source]
    recipe: Recipe

    def selection(self, simulation: Simulation, tagger: Scorer) -> Selection:
        """The selection for both samples. Cuts and classifiers are derived here, from the simulation alone."""

    def estimate(self, data: Counts, mc: Counts, inputs: Inputs) -> Array:
        """The efficiency in data. `mc` is labelled, and normalised to the data's luminosity."""

    def efficiency(self, labelled: Counts, flavour: int) -> Array:
        """The same quantity by label, on the same jets: the simulation's efficiency, and the judge's truth."""

    def support(self, counts: Counts) -> Array:
        """The smallest count on which each result rests."""

    def expect(self, efficiency: Array, fractions: Array, jets: float) -> Counts:
        """Labelled counts of a world that obeys the method's assumptions.

        `efficiency` is [flavour, working point], the same at every pT, and `fractions` is [flavour].
        """


def score_interval(scores: Array, tagger: Scorer) -> Array:
    """How many working points each jet passes."""
    cuts = np.array(list(tagger.working_points.values()), scores.dtype)
    return np.searchsorted(cuts, scores, side="left")


def pt_bin(pt: Array, edges: Sequence[float]) -> Array:
    """The bin of each jet; -1 outside the edges."""
    index = np.searchsorted(edges, pt, side="right") - 1
    return np.where(index < len(edges) - 1, index, -1)


def tagged(counts: Array) -> Array:
    """From counts [..., score interval, bin], the jets that pass: [..., working point, bin]."""
    return counts[..., :0:-1, :].cumsum(axis=-2)[..., ::-1, :]


def with_inclusive(counts: Array) -> Array:
    """With the sum over pT bins, the last axis, as one more bin."""
    return np.concatenate([counts, counts.sum(axis=-1, keepdims=True)], axis=-1)


def tag_rate(counts: Array) -> Array:
    """From counts [score interval, bin], the share that passes each working point, inclusive bin appended."""
    counts = with_inclusive(counts)
    return np.asarray(tagged(counts) / counts.sum(axis=0))
