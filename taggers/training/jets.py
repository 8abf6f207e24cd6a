"""The jets of a training, and the weights that hide their flavours' spectra from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tagbed.core.errors import InputError
from tagbed.core.tables import Array, Batch
from tagbed.detector.card import Card
from tagbed.taggers.algorithms import Jets, inputs_of
from tagbed.taggers.model import Model
from tagbed.taggers.performance import LabelledJets

PT_RANGE = (20.0, 1000.0)  # CMS section 5.1
_PT_EDGES = np.array([25, 30, 37, 45, 55, 70, 90, 120, 160, 220, 300, 420, 600, 800])
_ETA_EDGES = np.array([0.6, 1.2, 1.7, 2.1])
_LARGEST_WEIGHT = 5.0  # times the mean of its class, so that a few jets in a thin bin do not steer the fit
_LEAST_JETS = 10


@dataclass(frozen=True)
class Task:
    """What a training is given. Each sample has a purpose's name, and its tables are named as those of "jets"."""

    algorithm: str
    card: Card
    seed: int
    sample: Callable[[str], Batch]
    parents: Mapping[str, Model]

    @property
    def untrained(self) -> Model:
        return Model(self.algorithm, parents=self.parents)

    def labelled(self, name: str) -> LabelledJets:
        return LabelledJets.of(self.sample(name), self.card)

    def jets(self, name: str) -> Jets:
        return Jets(self.sample(name), "fat_jets" if self.algorithm == "double_b" else "jets")


class Examples(NamedTuple):
    """Jets to learn from. Generator weights are left out: the samples are enriched on purpose."""

    names: tuple[str, ...]
    inputs: Array
    jets: Array
    labels: Array
    flavour: Array  # 0 b, 1 c, 2 light

    def where(self, mask: Array) -> "Examples":
        return Examples(self.names, *(values[mask] for values in self[1:]))

    def column(self, name: str) -> Array:
        return self.inputs[:, self.names.index(name)]


def flavour_classes(labelled: LabelledJets) -> Array:
    """0 for b, 1 for c and 2 for light jets that are fit to train on; -1 for the rest."""
    usable = labelled.jets["taggable"] & (labelled.jets["pt"] < PT_RANGE[1])
    return np.select([labelled.having(kind) & usable for kind in ("b", "c", "light")], range(3), -1)


def examples(
    task: Task, model: Model, samples: Sequence[str], classes: Callable[[LabelledJets], Array] = flavour_classes
) -> Examples:
    """The model's inputs for the jets of these samples that have a class."""
    parts = []
    for name in samples:
        labelled, inputs = task.labelled(name), inputs_of(task.jets(name), model)
        flavour = classes(labelled)
        parts.append([values[flavour >= 0] for values in (inputs.values, labelled.jets, labelled.labels, flavour)])
    return Examples(inputs.names, *map(np.concatenate, zip(*parts, strict=True)))


def spectrum_bins(jets: Array) -> Array:
    eta_bin = np.searchsorted(_ETA_EDGES, np.abs(jets["eta"]))
    bins: Array = np.searchsorted(_PT_EDGES, jets["pt"]) * (len(_ETA_EDGES) + 1) + eta_bin
    return bins


def balanced(bins: Array, classes: Array, shares: Sequence[float], target: Array | None = None) -> Array:
    """Weights, with a mean of 1, that give each class its share and all the same spectrum over the bins.

    That is `target`, or else the mean of the classes' own spectra.
    """
    size = max(bins.max(initial=0) + 1, 0 if target is None else len(target))
    counts = np.array([np.bincount(bins[classes == k], minlength=size) for k in range(len(shares))])
    if counts.sum(axis=1).min() < _LEAST_JETS:
        raise InputError(f"too few jets to train on, {counts.sum(axis=1).tolist()} by class: use a larger size")
    spectra = counts / counts.sum(axis=1, keepdims=True)
    target = spectra.mean(axis=0) if target is None else np.pad(target / target.sum(), (0, size - len(target)))
    ratio = np.minimum(target / np.maximum(spectra, 1e-12), _LARGEST_WEIGHT)
    ratio *= (np.array(shares) / np.sum(ratio * counts, axis=1))[:, None]
    weight: Array = ratio[classes, bins]
    return np.asarray(weight / weight.mean(), np.float32)
