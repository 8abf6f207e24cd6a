"""The negative-tag method in inclusive multijets (CMS-BTV-16-002, section 8.2, equation 10).

Resolution puts a light jet's tracks behind the primary vertex as often as ahead of it. So the share eff_neg of all
jets that the negative tagger passes measures the mistag rate,

    eff_light = eff_neg R_LF,    R_LF = eff_light / eff_neg in simulation.

The assumption: the simulation knows R_LF, that is, the heavy flavour among the negative tags and the real decays and
interactions among the positive ones.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from tagbed.calib import systematics
from tagbed.calib.axes import Axis
from tagbed.calib.histograms import Counts, Entries
from tagbed.calib.method import NEGATIVE, Recipe, Scorer, Selection, in_intervals, score_interval, tagged, tagged_or_not
from tagbed.calib.methods import multijets
from tagbed.calib.samples import LIGHT, Simulation
from tagbed.calib.selections import central_jets, triggered
from tagbed.calib.systematics import Inputs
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
    inputs = ()
    axis = Axis("pt", (20.0, 40.0, 80.0, 160.0, 400.0, 1000.0))
    sources = (
        *multijets.SOURCES,
        systematics.JetFraction("heavy_flavour_fraction", "flavour", (4, 5), 0.2),
        systematics.JetFraction("gluon_fraction", "parton_flavour", (21,), 0.2, jets=1),
        *map(systematics.GeneratorWeight, ("k0s", "lambda")),
        *map(systematics.Resimulated, RECIPE.alternatives),
        *map(systematics.Absent, ("sign_flip", "sampling")),
    )
    recipe = RECIPE
    # Far more heavy flavour among the negative tags, and no strange decays among the positive ones.
    breaking: Mapping[str, Any] = {"generator": {"gluon_splitting": 4, "k0s_rate": 0, "lambda_rate": 0}}

    def selection(self, simulation: Simulation, tagger: Scorer) -> Selection:
        return partial(self._histograms, tagger, simulation.helper(NEGATIVE).name)

    def _histograms(self, tagger: Scorer, negative: str, tables: Batch) -> dict[str, Entries]:
        jets, bins = tables["jets"], self.axis.of_jets(tables)
        rows = np.flatnonzero(
            central_jets(jets) & (bins >= 0) & triggered(tables, multijets.JET_TRIGGERS)[jets.event_index]
        )
        shape, event = (len(tagger.working_points) + 1, len(self.axis)), jets.event_index[rows]
        return {
            name: Entries(shape, (score_interval(tables["scores"][column][rows], tagger), bins[rows]), event, (rows,))
            for name, column in (("probes", tagger.name), ("negative", negative))
        }

    def estimate(self, data: Counts, mc: Counts, inputs: Inputs) -> Array:
        r_lf = self.efficiency(mc, LIGHT)[:, :-1] / _negative_rate(mc["negative"].sum(axis=(0, 1)))
        return multijets.averaged(_negative_rate(data["negative"]) * r_lf)

    def support(self, counts: Counts) -> Array:
        return tagged_or_not(counts["negative"])

    def expect(self, efficiency: Array, fractions: Array, jets: float) -> Counts:
        """Negative tags of any flavour are resolution, and follow the light jets' rate."""
        spectrum = np.full((1, len(self.axis)), jets / len(self.axis))
        rates = {"probes": efficiency, "negative": np.outer([0.8, 1.5, 2.5], efficiency[LIGHT])}
        return {name: np.einsum("pb,f,fs->pfsb", spectrum, fractions, in_intervals(own)) for name, own in rates.items()}
