"""The kinds of jet whose scale factors are measured. Each is one of the three classes of a labelling."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tagbed.calib.samples import FLAVOURS, Simulation, flavour_index
from tagbed.core.errors import unknown
from tagbed.core.tables import Array

# What stands for each kind in a file of scale factors.
CODES = FLAVOURS | {"quark": 1, "gluon": 21, "bb": 55, "top": 6}

REJECTED = ("gluon",)  # their factor is a ratio of rejections, 1 / efficiency


class Labelling(NamedTuple):
    classes: tuple[str, ...]  # as on a labelled histogram's flavour axis; the one that is tagged most comes last
    of_jets: Callable[[Simulation], Array]  # each jet's position among them


def _by_hadron(sample: Simulation) -> Array:
    return flavour_index(sample.tables["jet_labels"]["flavour"])


def _by_parton(sample: Simulation) -> Array:
    parton = sample.tables["jet_labels"]["parton_flavour"]
    return np.select([parton == CODES["gluon"], parton == 0], [0, 1], 2)


def _by_pair(sample: Simulation) -> Array:
    labels = sample.tables["jet_labels"]
    return np.select([labels["n_b_hadrons"] > 1, (labels["n_b_hadrons"] == 1) | (labels["n_c_hadrons"] > 1)], [2, 1], 0)


def _by_process(sample: Simulation) -> Array:
    return np.asarray(2 - np.minimum(sample.process, 2)[sample.tables["jets"].event_index])


_LABELLINGS = (
    Labelling(tuple(FLAVOURS), _by_hadron),
    Labelling(("gluon", "unlabelled", "quark"), _by_parton),
    Labelling(("c or light", "b or cc", "bb"), _by_pair),
    Labelling(("other", "single top", "top"), _by_process),
)


def labelling(flavour: str) -> Labelling:
    """The one that has this class."""
    for own in _LABELLINGS:
        if flavour in own.classes:
            return own
    raise unknown("flavour", flavour, CODES)


def class_of(flavour: str) -> int:
    """Its position on the flavour axis."""
    return labelling(flavour).classes.index(flavour)


def quantity(efficiency: Array, flavour: str) -> Array:
    """That whose ratio is the flavour's scale factor."""
    return np.asarray(1 / efficiency) if flavour in REJECTED else efficiency
