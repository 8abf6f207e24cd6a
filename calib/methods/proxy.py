"""Are g -> bb jets a fair stand-in for H -> bb? The test of CMS-BTV-16-002, section 9.3."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tagbed.calib.by_label import labelled_jets
from tagbed.calib.method import share
from tagbed.calib.methods.boosted import ENERGY_RATIO, FAT_JET_MASS, Z
from tagbed.calib.samples import Simulation
from tagbed.core.rounding import quantiles, summable
from tagbed.core.tables import Array, Batch

_LEVELS = (1 / 3, 2 / 3)  # the share of Higgs jets below each edge
_MOST_WEIGHT = 3.0  # thinning keeps the inverse of it


def higgs_jets(sample: Simulation, pt_min: float) -> Array:
    """A mask of the fat jets with two b hadrons in the mass window."""
    mass = sample.tables["jets"]["pruned_mass"]
    return np.asarray(labelled_jets(sample, "bb", pt_min) & (mass > FAT_JET_MASS[0]) & (mass < FAT_JET_MASS[1]))


@dataclass(frozen=True)
class LikeHiggs:
    """Keeps each jet with the probability that gives g -> bb jets the Higgs jets' z and vertex energy ratio.

    That is the paper's reweighting, in a form that leaves the data unweighted. A missing value has its own bin.
    """

    columns: tuple[str, ...]
    edges: tuple[Array, ...]
    kept: Array  # the probability in each cell

    @classmethod
    def fit(cls, gluons: Simulation, gluon_rows: Array, higgs: Simulation, higgs_rows: Array) -> Self:
        columns = tuple(higgs.helper(name).name for name in (Z, ENERGY_RATIO))
        values = (higgs.tables["scores"][column][higgs_rows] for column in columns)
        edges = tuple(quantiles(own[np.isfinite(own)], np.ones(np.isfinite(own).sum()), _LEVELS) for own in values)
        cells = cls(columns, edges, np.ones((len(_LEVELS) + 2) ** len(columns)))
        wanted, found = (
            np.bincount(cells._cell(sample.tables)[rows], summable(sample.jet_weight[rows]), len(cells.kept))
            for sample, rows in ((higgs, higgs_rows), (gluons, gluon_rows))
        )
        return cls(columns, edges, np.minimum(share(wanted / wanted.sum(), found / found.sum()) / _MOST_WEIGHT, 1.0))

    def _cell(self, tables: Batch) -> Array:
        values = (tables["scores"][column] for column in self.columns)
        bins = [
            np.where(np.isnan(own), 0, 1 + np.searchsorted(e, own)) for own, e in zip(values, self.edges, strict=True)
        ]
        return np.asarray(np.ravel_multi_index(bins, (len(_LEVELS) + 2,) * len(bins)))

    def __call__(self, tables: Batch) -> Array:
        """The draw is the low digits of a jet's azimuth, and so the same under any variation."""
        return np.asarray((1000.0 * tables["jets"]["phi"].astype(float)) % 1 < self.kept[self._cell(tables)])
