"""What the multijet methods of CMS-BTV-16-002 share: sliced samples and the inclusive result."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from tagbed.calib import systematics
from tagbed.calib.axes import Axis
from tagbed.calib.histograms import Counts
from tagbed.calib.method import Method, last_two, tag_rate, tagged_or_not
from tagbed.calib.selections import JET_PT
from tagbed.calib.systematics import Source
from tagbed.core.tables import Array

JET_TRIGGERS = tuple(f"jet{pt}" for pt in (40, 60, 80, 140, 200, 260, 320, 400, 450))
MUON_JET_TRIGGERS = ("dijet40_muon5", "dijet110_muon5", "jet300_muon5")

SOURCES: Sequence[Source] = (systematics.JetEnergyScale(0.03, JET_PT), systematics.Pileup(0.05))

# The share of b jets below each pT in the simulation of `recipes.DILEPTON`, at the size standard.
_TOP_PAIR_SPECTRUM = {20: 0.0, 30: 0.107, 50: 0.344, 80: 0.634, 140: 0.898, 300: 0.994, 1000: 1.0}


def slices(process: str, edges: Sequence[float], **settings: Any) -> dict[str, dict[str, Any]]:
    """A recipe's processes, one for each range of pT-hat, with further settings of the generator.

    Jets are stored from 18 GeV, for the energy variations.
    """
    return {
        f"{process} {low:g}-{high:g}": {"reco.jet_pt_min": 18.0}
        | {f"generator.{key}": own for key, own in {"pt_hat_min": low, "pt_hat_max": high, **settings}.items()}
        for low, high in pairwise(edges)
    }


def top_pair_shares(axis: Axis) -> Array:
    """The share of ttbar's b jets in each pT bin, by which section 8.6 averages. Other bins get equal shares."""
    if axis.variable != "pt":
        return np.ones(len(axis))
    below = np.interp(np.log(axis.edges), np.log(list(_TOP_PAIR_SPECTRUM)), list(_TOP_PAIR_SPECTRUM.values()))
    return np.diff(below)


class CountsMultijets(Method):
    """As `CountsProbes`, with an average over the bins as the inclusive result.

    Its weights are fixed, since prescales leave multijets no spectrum of their own to follow.
    """

    @property
    def bin_weights(self) -> Array:
        return np.ones(len(self.axis))

    def averaged(self, efficiency: Array) -> Array:
        """With the inclusive result appended."""
        weights = self.bin_weights
        return np.concatenate([efficiency, (efficiency @ weights)[..., None] / weights.sum()], axis=-1)

    def rate(self, counts: Array) -> Array:
        return self.averaged(tag_rate(counts)[:, :-1])

    def efficiency(self, labelled: Counts, flavour: int) -> Array:
        return self.rate(last_two(labelled["probes"][:, flavour]))

    def support(self, counts: Counts) -> Array:
        return self.averaged_support(tagged_or_not(last_two(counts["probes"])))

    def averaged_support(self, support: Array) -> Array:
        """With the inclusive one replaced by the count that has the average's relative error: 1 / sum w^2 / n."""
        weights, bins = self.bin_weights / self.bin_weights.sum(), support[..., :-1]
        return np.column_stack([bins, np.minimum(support[..., -1], 1 / (1 / np.maximum(bins, 1) @ weights**2))])
