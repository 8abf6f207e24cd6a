"""The LifeTime method in muon jets (CMS-BTV-16-002, section 8.4, equations 14 and 15).

Templates of JP are fitted to the jets that have a JP value, before and after the tag:

    eff_b = C_b N_b(tagged) / N_b,

where C_b, from simulation, extends the result to the jets without one. Each sample calibrates JP on its own negative
tracks. The assumption: JP then has the same shape in both, for b jets and for the others.
"""

from functools import partial
from typing import Any

import numpy as np

from tagbed.calib import systematics
from tagbed.calib.histograms import Counts, Entries
from tagbed.calib.method import RECALIBRATED_JP, Scorer, Selection, in_intervals, tagged
from tagbed.calib.methods import multijets, muon_jets
from tagbed.calib.methods.muon_jets import MuonJets, OnMuonJets
from tagbed.calib.samples import BOTTOM, Simulation
from tagbed.calib.systematics import Inputs
from tagbed.core.tables import Array, Batch

_JP_EDGES = (0.0, 0.2, 0.45, 0.8, 1.3, 2.0)  # the first bin holds the jets without a value
_N_JP = len(_JP_EDGES) + 1
C_B = "c_b"


class LifeTime(OnMuonJets):
    name = "lifetime"
    description = "b-jet efficiency from a fit of JP in jets with a muon, before and after the tag (CMS)"
    sources = (
        *muon_jets.SOURCES,
        *map(systematics.GeneratorWeight, ("gluon_splitting_c", "c_semileptonic", "charm_species", "k0s", "lambda")),
        systematics.Parameter(C_B, 0.5),
        systematics.Reselected("jp_calibration", ({"jp": "jp"},)),
        systematics.Absent("jp_bin_correlation"),
    )
    # Lost tracks make b jets look like others to JP, which no calibration of the resolution undoes.
    breaking = {"conditions.track_loss": 0.4}

    jp = RECALIBRATED_JP  # "jp" keeps the simulation's calibration on both sides

    def objection(self, tagger: Any) -> str:
        if tagger.name.partition("_")[0] in ("jp", "jbp"):
            return "it is the very score whose distribution the method fits"
        return super().objection(tagger)

    def selection(self, simulation: Simulation, tagger: Scorer) -> Selection:
        return partial(self._histograms, tagger, simulation.helper("jbp"), simulation.helper(self.jp).name)

    def _histograms(self, tagger: Scorer, jbp: Scorer, jp: str, tables: Batch) -> dict[str, Entries]:
        found, shape = MuonJets.of(self, tables, tagger, jbp), (_N_JP, len(tagger.working_points) + 1, len(self.axis))
        cell = (np.searchsorted(_JP_EDGES, tables["scores"][jp][found.rows]), found.intervals, found.bins)
        return {"probes": Entries(shape, cell, found.event, (found.rows,))}

    def estimate(self, data: Counts, mc: Counts, inputs: Inputs) -> Array:
        probes = mc["probes"].sum(axis=0)
        counts = np.stack([data["probes"], probes[BOTTOM], probes[:BOTTOM].sum(axis=0)])[:, 1:]
        with_jp = counts[1].sum(axis=0)
        c_b = self.efficiency(mc, BOTTOM)[:, :-1] * with_jp.sum(axis=0) / tagged(with_jp)
        c_b = 1 - inputs.get(C_B, 1.0) * (1 - c_b)
        return multijets.averaged(c_b * muon_jets.b_yield(*tagged(counts)) / muon_jets.b_yield(*counts.sum(axis=2)))

    def expect(self, efficiency: Array, fractions: Array, jets: float) -> Counts:
        spectrum, templates = np.full((1, len(self.axis)), jets / len(self.axis)), muon_jets.rising_and_falling(_N_JP)
        return {"probes": np.einsum("pb,f,ft,fs->pftsb", spectrum, fractions, templates, in_intervals(efficiency))}
