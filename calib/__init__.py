"""Tables to scale factors. The author of a method finds here all that docs/own_method.md uses."""

from tagbed.calib import systematics
from tagbed.calib.axes import Axis
from tagbed.calib.fit.inference import fit_workspace
from tagbed.calib.histograms import Counts, Entries, by_flavours
from tagbed.calib.method import (
    CountsProbes,
    Method,
    Recipe,
    in_intervals,
    score_interval,
    tagged,
    tagged_non_b,
    with_inclusive,
)
from tagbed.calib.methods import recipes
from tagbed.calib.samples import BOTTOM, CHARM, LIGHT
from tagbed.calib.selections import Events

__all__ = [
    "BOTTOM",
    "CHARM",
    "LIGHT",
    "Axis",
    "Counts",
    "CountsProbes",
    "Entries",
    "Events",
    "Method",
    "Recipe",
    "by_flavours",
    "fit_workspace",
    "in_intervals",
    "recipes",
    "score_interval",
    "systematics",
    "tagged",
    "tagged_non_b",
    "with_inclusive",
]
