"""The LifeTime method in muon jets (CMS-BTV-16-002, section 8.4, equations 14 and 15).

Templates of JP are fitted to the jets that have a JP value, before and after the tag:

    eff_b = C_b N_b(tagged) / N_b,

where C_b, from simulation, extends the result to the jets without one. Each sample calibrates JP on its own negative
tracks. The assumption: JP then has the same shape in both, for b jets and for the others.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tagbed.calib import systematics
from tagbed.calib.histograms import Counts, Entries
from tagbed.calib.method import (
    RECALIBRATED_JP,
    Scorer,
    Selection,
    in_intervals,
    rising_and_falling,
    score_interval,
    tagged,
)
from tagbed.calib.methods import muon_jets
from tagbed.calib.methods.muon_jets import OnMuonJets
from tagbed.calib.samples import BOTTOM, CHARM, LIGHT, Simulation
from tagbed.calib.systematics import Inputs, Source, Variation
from tagbed.core.rounding import quantiles
from tagbed.core.tables import Array, Batch

_LEVELS = (0.15, 0.3, 0.45, 0.6, 0.72, 0.85)  # the share of the simulated jets with a JP value below each edge
_N_JP = len(_LEVELS) + 2  # the first bin holds the jets without a value
_MOST_EFFICIENCY = 2.0  # in a thin bin the fitted total can be near 0; a bound at 1 would bias loose points
C_B, COMPOSITION = "c_b", "background_composition"

SOURCES: Sequence[Source] = (
    *muon_jets.SOURCES,
    *map(systematics.GeneratorWeight, ("gluon_splitting_c", "c_semileptonic", "charm_species", "k0s", "lambda")),
    systematics.Parameter(C_B, 0.5),
    systematics.Absent("jp_bin_correlation"),
)


class OtherJP(systematics.Reselected):
    """JP with the other calibration. It is absent where the samples bring a single one."""

    def variations(self, simulation: Simulation, inputs: Inputs) -> Sequence[Variation]:
        single = simulation.helper("jp").name == simulation.helper(RECALIBRATED_JP).name
        return [] if single else super().variations(simulation, inputs)


class LifeTime(OnMuonJets):
    name = "lifetime"
    description = "b-jet efficiency from a fit of JP in jets with a muon, before and after the tag (CMS)"
    sources: Sequence[Source] = (*SOURCES, OtherJP("jp_calibration", ({"jp": "jp"},)))
    recipe = replace(muon_jets.RECIPE, helpers=("jp", RECALIBRATED_JP))

    jp = RECALIBRATED_JP  # "jp" keeps the simulation's calibration on both sides

    def objection(self, tagger: Any) -> str:
        if tagger.name.partition("_")[0] in ("jp", "jbp"):
            return "it is the very score whose distribution the method fits"
        return super().objection(tagger)

    def selection(self, simulation: Simulation, tagger: Scorer) -> Selection:
        jp, rows = simulation.helper(self.jp).name, self.muon_jets(simulation.tables)[0]
        scores = simulation.tables["scores"][jp][rows]
        edges = quantiles(scores[scores > 0], simulation.jet_weight[rows][scores > 0], _LEVELS)
        return partial(self._histograms, tagger, jp, np.r_[0.0, np.maximum(edges, 0.0)])

    def _histograms(self, tagger: Scorer, jp: str, edges: Array, tables: Batch) -> dict[str, Entries]:
        rows, bins, scores = self.muon_jets(tables)[0], self.axis.of_jets(tables), tables["scores"]
        rows, shape = rows[bins[rows] >= 0], (_N_JP, len(tagger.working_points) + 1, len(self.axis))
        cell = (np.searchsorted(edges, scores[jp][rows]), score_interval(scores[tagger.name][rows], tagger), bins[rows])
        return {"probes": Entries(shape, cell, tables["jets"].event_index[rows], (rows,))}

    def estimate(self, data: Counts, mc: Counts, inputs: Inputs) -> Array:
        probes = mc["probes"].sum(axis=0)
        others = probes[LIGHT] + inputs.get(COMPOSITION, 1.0) * probes[CHARM]
        counts = np.stack([data["probes"], probes[BOTTOM], others])[:, 1:]
        with_jp = counts[1].sum(axis=0)
        c_b = self.efficiency(mc, BOTTOM)[:, :-1] * with_jp.sum(axis=0) / tagged(with_jp)
        c_b = 1 - inputs.get(C_B, 1.0) * (1 - c_b)
        passed = muon_jets.b_yield(*tagged(counts))
        return self.averaged(
            c_b * passed / np.maximum(muon_jets.b_yield(*counts.sum(axis=2)), passed / _MOST_EFFICIENCY)
        )

    def expect(self, efficiency: Array, fractions: Array, jets: float) -> Counts:
        spectrum, templates = np.full((1, len(self.axis)), jets / len(self.axis)), rising_and_falling(_N_JP)
        return {"probes": np.einsum("pb,f,ft,fs->pftsb", spectrum, fractions, templates, in_intervals(efficiency))}
