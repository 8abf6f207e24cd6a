"""The negative-tag method in inclusive multijets (CMS-BTV-16-002, section 8.2, equation 10).

Resolution puts a light jet's tracks behind the primary vertex as often as ahead of it. So the share eff_neg of all
jets that the negative tagger passes measures the mistag rate,

    eff_light = eff_neg R_LF,    R_LF = eff_light / eff_neg in simulation.

The assumption: the simulation knows R_LF, that is, the heavy flavour among the negative tags and the real decays and
interactions among the positive ones.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tagbed.calib import systematics
from tagbed.calib.axes import Axis
from tagbed.calib.histograms import Counts, Entries
from tagbed.calib.method import NEGATIVE, Recipe, Scorer, Selection, in_intervals, score_interval, tagged, tagged_or_not
from tagbed.calib.methods import multijets
from tagbed.calib.samples import FLAVOURS, LIGHT, Simulation
from tagbed.calib.selections import central_jets, triggered
from tagbed.calib.systematics import Inputs, Source
from tagbed.core.rounding import quantiles
from tagbed.core.tables import Array, Batch

_SLICES = multijets.slices("dijet", (35, 70, 140, 280, 560, 1100))

RECIPE = Recipe(
    _SLICES,
    ("jets",),
    {"quick": 1.0, "standard": 9.0, "full": 200.0},
    alternatives={"interactions": {"conditions.material": 1.05}, "fake_tracks": {"conditions.fake_rate": 1.5}},
    helpers=(NEGATIVE,),
    prescaled=dict.fromkeys(_SLICES, 2.0),
    tagger="deepcsv",
)


def _negative_rate(counts: Array) -> Array:
    return np.asarray(tagged(counts) / counts.sum(axis=0))


class NegativeTag(multijets.CountsMultijets):
    name = "negative_tag"
    description = "light-jet mistag rate from the jets that tracks behind the primary vertex tag (CMS)"
    flavour = "light"
    axis = Axis("pt", (20.0, 40.0, 80.0, 160.0, 400.0, 1000.0))
    sources: Sequence[Source] = (
        *multijets.SOURCES,
        systematics.JetFraction("heavy_flavour_fraction", "flavour", (4, 5), 0.2),
        systematics.JetFraction("gluon_fraction", "parton_flavour", (21,), 0.2, jets=1),
        *map(systematics.GeneratorWeight, ("k0s", "lambda")),
        *map(systematics.Resimulated, RECIPE.alternatives),
        systematics.Reselected("sampling", ({"ranks": (0, 1)}, {"ranks": (1, np.inf)})),
        systematics.Reselected("one_sided_cuts", ({"matches_rates": True},)),
        systematics.Absent("sign_flip"),
    )
    recipe = RECIPE
    # Far more heavy flavour among the negative tags, and no strange decays among the positive ones.
    breaking: Mapping[str, Any] = {"generator": {"gluon_splitting": 4, "k0s_rate": 0, "lambda_rate": 0}}

    ranks = (0.0, np.inf)  # the places in their event's pT order of the jets that count, from 0 and without the last
    matches_rates = False  # whether the negative tagger gets the cuts at which it tags as many simulated light jets

    def accepted(self, tables: Batch) -> Array:
        """A mask of the jets to count."""
        return central_jets(tables["jets"])

    def _rows(self, tables: Batch) -> Array:
        jets = tables["jets"]
        kept = self.accepted(tables) & (jets.local_index >= self.ranks[0]) & (jets.local_index < self.ranks[1])
        kept &= (self.axis.of_jets(tables) >= 0) & triggered(tables, multijets.JET_TRIGGERS)[jets.event_index]
        return np.flatnonzero(kept)

    def selection(self, simulation: Simulation, tagger: Scorer) -> Selection:
        negative, tables = simulation.helper(NEGATIVE).name, simulation.tables
        cuts = np.tile(np.array(list(tagger.working_points.values()), np.float32), (len(self.axis), 1))
        if self.matches_rates:
            light = (rows := self._rows(tables))[tables["jet_labels"]["flavour"][rows] == FLAVOURS["light"]]
            for k in np.unique(bins := self.axis.of_jets(tables)[light]):
                scores, weight = tables["scores"].rows[light[bins == k]], simulation.jet_weight[light[bins == k]]
                failing = np.average(scores[tagger.name][:, None] <= cuts[k], axis=0, weights=np.abs(weight))
                cuts[k] = quantiles(scores[negative], weight, failing)
        return partial(self._histograms, tagger, negative, cuts)

    def _histograms(self, tagger: Scorer, negative: str, cuts: Array, tables: Batch) -> dict[str, Entries]:
        rows, shape = self._rows(tables), (len(tagger.working_points) + 1, len(self.axis))
        scores, bins, event = tables["scores"].rows[rows], self.axis.of_jets(tables)[rows], tables["jets"].event_index
        intervals = {
            "probes": score_interval(scores[tagger.name], tagger),
            "negative": np.sum(scores[negative][:, None] > cuts[bins], axis=1),
        }
        return {name: Entries(shape, (own, bins), event[rows], (rows,)) for name, own in intervals.items()}

    def estimate(self, data: Counts, mc: Counts, inputs: Inputs) -> Array:
        r_lf = self.efficiency(mc, LIGHT)[:, :-1] / _negative_rate(mc["negative"].sum(axis=(0, 1)))
        return self.averaged(_negative_rate(data["negative"]) * r_lf)

    def support(self, counts: Counts) -> Array:
        return self.averaged_support(tagged_or_not(counts["negative"]))

    def expect(self, efficiency: Array, fractions: Array, jets: float) -> Counts:
        """Negative tags of any flavour are resolution, and follow the light jets' rate."""
        spectrum = np.full((1, len(self.axis)), jets / len(self.axis))
        rates = {"probes": efficiency, "negative": np.outer([0.8, 1.5, 2.5], efficiency[LIGHT])}
        return {name: np.einsum("pb,f,fs->pfsb", spectrum, fractions, in_intervals(own)) for name, own in rates.items()}
