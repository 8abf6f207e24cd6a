"""What a calibration method states. Errors, systematics, closure, export and plots are written once for all.

Results are arrays [working point, bin], with the inclusive result as one more bin at the end.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np

from tagbed.calib.axes import Axis
from tagbed.calib.histograms import Counts, Entries
from tagbed.calib.samples import CHARM, LIGHT, Simulation, process_of
from tagbed.calib.samples import Scorer as Scorer
from tagbed.calib.systematics import Inputs, Source
from tagbed.core.errors import InputError
from tagbed.core.tables import Array, Batch

Size = Literal["quick", "standard", "full"]
SIZES: tuple[Size, ...] = get_args(Size)

# Helpers that are made from the tagger under study, or from each side's own tracks.
NEGATIVE, MUON_BLIND, RECALIBRATED_JP = "negative", "muon_blind", "recalibrated_jp"
INPUT = "input:"  # before a name of `tagbed list inputs`, or of the double-b tagger's: that input as a score
SMALL_JET_TAGGER = "csvv2_small_jets"  # beside another collection; it brings the tables of `SMALL_JETS`

Selection = Callable[[Batch], dict[str, Entries]]  # from tables without truth to each histogram's entries


@dataclass(frozen=True)
class Recipe:
    """The samples on which a method is tried. A process may come in slices, named like "dijet 80-120"."""

    processes: Mapping[str, Mapping[str, Any]]  # the signal first, each with the settings that enrich it
    tables: tuple[str, ...]  # those that the selection reads
    luminosity: Mapping[Size, float]  # of the pseudo-data, in 1/fb
    alternatives: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # settings for `Resimulated` sources
    resimulated: Mapping[Size, float] = field(default_factory=lambda: {"full": 1.0})  # their share of the collisions
    helpers: tuple[str, ...] = ()  # further taggers that the selection reads, for `Simulation.helper`
    prescaled: Mapping[str, float] = field(default_factory=dict)  # the pb that a prescale leaves of a process
    tagger: str = "jp"  # the one to try if none is named
    detector: str = "cms2016"  # likewise

    @property
    def kinds(self) -> list[str]:
        """The processes, with the slices of each as one."""
        return list(dict.fromkeys(map(process_of, self.processes)))


class Method(ABC):
    """Labelled counts, those of the simulation, have two axes before the method's own: process and flavour.

    The processes are the signal, then the recipe's backgrounds in its order, then any others.
    """

    name: str
    description: str  # one line
    flavour: str  # whose scale factor it measures
    axis: Axis
    recipe: Recipe
    inputs: tuple[str, ...] = ()  # the flavours whose scale factors it is given
    sources: Sequence[Source] = ()
    breaking: str | Mapping[str, Any] = ""  # a distortion that violates its key assumption
    severe: str | Mapping[str, Any] = "severe"  # a distortion under which its scale factor is far from 1
    collection: str | None = None  # the jets that it needs, if not any will do
    columns: tuple[str, ...] = ()  # the optional columns that it needs in a user's files
    replicas = 0  # if above 0, the statistical errors come from so many replicas of the counts, not from slopes

    @abstractmethod
    def selection(self, simulation: Simulation, tagger: Scorer) -> Selection:
        """The selection for both samples. Cuts and classifiers are derived here, from the simulation alone."""

    @abstractmethod
    def estimate(self, data: Counts, mc: Counts, inputs: Inputs) -> Array:
        """The efficiency in data. `mc` is labelled, and normalised to the data's luminosity."""

    @abstractmethod
    def efficiency(self, labelled: Counts, flavour: int) -> Array:
        """The same quantity by label, on the same jets: the simulation's efficiency, and the judge's truth."""

    @abstractmethod
    def support(self, counts: Counts) -> Array:
        """The smallest count on which each result rests."""

    @abstractmethod
    def expect(self, efficiency: Array, fractions: Array, jets: float) -> Counts:
        """Labelled counts of a world that obeys the method's assumptions.

        `efficiency` is [flavour, working point], the same at every pT, and `fractions` is [flavour].
        """

    def rate(self, counts: Array) -> Array:
        """The tag rates of counts [score interval, bin], with the inclusive one formed as the method's own is."""
        return tag_rate(counts)

    def objection(self, tagger: Any) -> str:
        """Why it cannot calibrate this tagger, or ""."""
        fits = self.collection in (None, getattr(tagger, "collection", self.collection))
        return "" if fits else f"it needs a tagger of {self.collection}"

    def failure(self, mc: Counts) -> Array | str:
        """The status of the results that have enough events and yet no value."""
        return "failed"


def score_interval(scores: Array, tagger: Scorer) -> Array:
    """How many working points each jet passes."""
    cuts = np.array(list(tagger.working_points.values()), scores.dtype)
    return np.searchsorted(cuts, scores, side="left")


def medium(tagger: Scorer) -> int:
    """The position of the middle working point."""
    return len(tagger.working_points) // 2


def medium_point(tagger: Scorer) -> str:
    """Its name."""
    return list(tagger.working_points)[medium(tagger)]


def changed(method: Method, **attributes: Any) -> Method:
    """A copy of a method with other values of some attributes."""
    variant = copy(method)
    vars(variant).update(attributes)
    return variant


def against(method: Method, axis: Axis, name: str) -> Method:
    """The same method in other bins."""
    return changed(method, axis=axis, name=name)


def check_tagger(method: Method, tagger: Scorer) -> None:
    if reason := method.objection(tagger):
        raise InputError(f"{method.name} cannot calibrate {tagger.name}: {reason}")


def tagged(counts: Array) -> Array:
    """From counts [..., score interval, bin], the jets that pass: [..., working point, bin]."""
    return counts[..., :0:-1, :].cumsum(axis=-2)[..., ::-1, :]


def with_inclusive(counts: Array) -> Array:
    """With the sum over bins, the last axis, as one more bin."""
    return np.concatenate([counts, counts.sum(axis=-1, keepdims=True)], axis=-1)


def tag_rate(counts: Array) -> Array:
    """From counts [score interval, bin], the share that passes each working point, inclusive bin appended."""
    counts = with_inclusive(counts)
    return np.asarray(tagged(counts) / counts.sum(axis=0))


def in_intervals(efficiency: Array) -> Array:
    """From efficiencies [..., working point], the share of jets in each score interval."""
    return -np.diff(efficiency, prepend=1.0, append=0.0)


def rising_and_falling(bins: int) -> Array:
    """Templates [flavour, bin] for a world of expected counts: that of b jets rises, and the others' falls."""
    rising = np.arange(1, bins + 1) / np.arange(1, bins + 1).sum()
    return np.array([rising[::-1], rising[::-1], rising])


def share(part: Array, whole: Array, otherwise: float = 0.0) -> Array:
    """part / whole, where the whole is not empty."""
    return np.asarray(np.divide(part, whole, out=np.full(np.broadcast(part, whole).shape, otherwise), where=whole > 0))


def tagged_non_b(counts: Array, inputs: Inputs) -> Array:
    """From counts [..., flavour, score interval, bin], the tagged light and c jets that the input factors predict."""
    passed = tagged(counts)
    predicted = inputs["light"] * passed[..., LIGHT, :, :] + inputs["c"] * passed[..., CHARM, :, :]
    return np.asarray(predicted)


class CountsProbes(Method):
    """The members that a b-jet method has if its histogram "probes" holds each of its jets once.

    That histogram is labelled by the jet's flavour, and its last axes are the score interval and the bin.
    """

    flavour = "b"
    inputs: tuple[str, ...] = ("light", "c")

    def efficiency(self, labelled: Counts, flavour: int) -> Array:
        return tag_rate(last_two(labelled["probes"][:, flavour]))

    def support(self, counts: Counts) -> Array:
        return tagged_or_not(last_two(counts["probes"]))


def last_two(counts: Array) -> Array:
    return np.asarray(counts.reshape(-1, *counts.shape[-2:]).sum(axis=0))


def tagged_or_not(counts: Array) -> Array:
    """From counts [score interval, bin], the fewer of those that pass and fail, inclusive bin appended."""
    counts = with_inclusive(counts)
    return np.asarray(np.minimum(tagged(counts), counts.sum(axis=0) - tagged(counts)))
