"""The combinatorial track finder: pattern recognition among all hits, in iterations (arXiv:1405.6569).

Each iteration makes seeds, follows them outward, and lets the candidates compete for their hits. The winners' hits are
hidden from later iterations, which can therefore afford looser searches.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tagbed.core.tables import Array, Table
from tagbed.detector.card import Card
from tagbed.reco.tracking.candidates import Candidates, joined_candidates
from tagbed.reco.tracking.following import Following, follow_seeds
from tagbed.reco.tracking.hit_grid import HitGrid
from tagbed.reco.tracking.seeds import Search, find_seeds


class Iteration(NamedTuple):
    """An iteration that searches for its seeds in each event's `regions`, which are rows of `REGION`."""

    regions: Table
    search: Search
    following: Following


class SeededIteration(NamedTuple):
    """An iteration that follows seeds which are already known, such as those of pixel tracks."""

    seeds: Table
    following: Following


@dataclass(frozen=True)
class CombinatorialFinder:
    """A `Finder` that reads only hits. The source of a candidate is its seed, a row of `SEED`.

    Attributes
    ----------
    iterations
        One or more, in the order in which they run.
    grid
        The batch's hits as `hit_grid` sorts them, with the strips if an iteration follows seeds there.
        Several finders may share it.
    work
        A row of `TRIGGER_WORK` for each event, to whose `comparisons`, `surfaces` and `fits` the finder adds.
    """

    iterations: Sequence[Iteration | SeededIteration]
    grid: HitGrid
    work: Array

    def find_candidates(self, hits: Table, card: Card) -> Candidates:
        """Each event's candidates, iteration by iteration, and within one from the best to the worst."""
        used, found = np.zeros(len(hits), bool), []
        for iteration in self.iterations:
            if isinstance(iteration, SeededIteration):
                seeds = iteration.seeds
            else:
                seeds = find_seeds(iteration.regions, iteration.search, self.grid, used, card, self.work)
            found.append(follow_seeds(seeds, iteration.following, self.grid, hits, used, card, self.work))
        candidates = joined_candidates(found)
        self.work["fits"] += candidates.sources.counts
        return candidates
