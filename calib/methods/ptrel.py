"""PtRel in muon jets with a tagged jet on the other side (CMS-BTV-16-002, section 8.4, equation 13).

A b hadron's mass gives its muon more momentum across the jet's axis than other jets' muons have. Templates of that
momentum are fitted to the jets that pass and to those that fail, and

    eff_b = N_b(pass) / (N_b(pass) + N_b(fail)).

The b template is corrected by data over simulation among jets that JP tags tightly, and the others by the number of
tracks in jets without a muon. The assumption: after that, the simulation knows both templates' shapes.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from tagbed.calib import systematics
from tagbed.calib.histograms import Counts, Entries
from tagbed.calib.method import Scorer, Selection, in_intervals, rising_and_falling, share, tagged
from tagbed.calib.methods import muon_jets
from tagbed.calib.methods.muon_jets import MuonJets, OnMuonJets
from tagbed.calib.samples import BOTTOM, CHARM, LIGHT, Simulation
from tagbed.calib.selections import central_jets
from tagbed.calib.systematics import Inputs
from tagbed.core.rounding import difference
from tagbed.core.tables import Array, Batch

_PT_REL_EDGES = (0.3, 0.5, 0.7, 0.9, 1.15, 1.45, 1.8, 2.3, 3.2)  # GeV
_TRACK_EDGES = (8, 14)
_N_PT_REL, _N_TRACK = len(_PT_REL_EDGES) + 1, len(_TRACK_EDGES) + 1
LIGHT_TO_CHARM = "light_to_charm_ratio"


def _shape_ratio(seen: Array, simulated: Array) -> Array:
    """Along the first axis."""
    return share(share(seen, seen.sum(axis=0)), share(simulated, simulated.sum(axis=0)), 1.0)


def _passed_and_failed(counts: Array) -> Array:
    """From [..., score interval, bin], the jets that pass each working point, followed by those that fail each."""
    return np.concatenate([tagged(counts), counts[..., :-1, :].cumsum(axis=-2)], axis=-2)


class PtRel(OnMuonJets):
    name = "ptrel"
    description = "b-jet efficiency from a fit of the muon's momentum across its jet (CMS)"
    sources = (
        *muon_jets.SOURCES,
        *muon_jets.SELECTION_SOURCES,
        systematics.Parameter(LIGHT_TO_CHARM, 0.3),
        systematics.Reselected("b_template_correction", ({"corrects_b": False},)),
        systematics.Reselected("non_b_template_correction", ({"corrects_others": False},)),
    )
    recipe = replace(muon_jets.RECIPE, helpers=("jp", "jbp"))

    columns = ("jets.n_track",)
    corrects_b = corrects_others = True

    def selection(self, simulation: Simulation, tagger: Scorer) -> Selection:
        return partial(self._histograms, tagger, simulation.helper("jbp"), simulation.helper("jp"))

    def _histograms(self, tagger: Scorer, jbp: Scorer, jp: Scorer, tables: Batch) -> dict[str, Entries]:
        found, jets, bins = MuonJets.of(self, tables, tagger, jbp), tables["jets"], self.axis.of_jets(tables)
        pt_rel, n_track = np.searchsorted(_PT_REL_EDGES, found.pt_rel), np.searchsorted(_TRACK_EDGES, jets["n_track"])
        away, pure = found.away_tagged, tables["scores"][jp.name][found.rows] > jp.working_points["T"]
        shape = (_N_PT_REL, _N_TRACK, len(tagger.working_points) + 1, len(self.axis))
        cell = tuple(own[away] for own in (pt_rel, n_track[found.rows], found.intervals, found.bins))
        plain = np.setdiff1d(np.flatnonzero(central_jets(jets) & (bins >= 0)), found.rows)
        return {
            "probes": Entries(shape, cell, found.event[away], (found.rows[away],)),
            "pure": Entries((_N_PT_REL,), (pt_rel[pure],), found.event[pure], (found.rows[pure],)),
            "plain": Entries((_N_TRACK, len(self.axis)), (n_track[plain], bins[plain]), jets.event_index[plain], ()),
        }

    def estimate(self, data: Counts, mc: Counts, inputs: Inputs) -> Array:
        # The jets are summed over score intervals before any correction, so that an empty template stays empty.
        seen, probes = _passed_and_failed(data["probes"]), _passed_and_failed(mc["probes"].sum(axis=0))
        pure = mc["pure"].sum(axis=0)
        b_jets = probes[BOTTOM].sum(axis=1)
        others = probes[CHARM] + inputs.get(LIGHT_TO_CHARM, 1.0) * probes[LIGHT]
        if self.corrects_b:
            impurity = pure[:BOTTOM].sum(axis=0) * share(data["pure"].sum(), pure.sum())
            b_jets = b_jets * _shape_ratio(difference(data["pure"], impurity), pure[BOTTOM])[:, None, None]
        if self.corrects_others:
            others = others * _shape_ratio(data["plain"], mc["plain"].sum(axis=(0, 1)))[:, None]
        passed, failed = np.split(muon_jets.b_yield(seen.sum(axis=1), b_jets, others.sum(axis=1)), 2)
        return self.averaged(passed / (passed + failed))

    def expect(self, efficiency: Array, fractions: Array, jets: float) -> Counts:
        templates = rising_and_falling(_N_PT_REL)
        plain = np.full((1, 1, _N_TRACK, len(self.axis)), jets / _N_TRACK / len(self.axis))
        probes = np.einsum("pnb,f,ft,fs->pftnsb", plain[0], fractions, templates, in_intervals(efficiency))
        return {"probes": probes, "pure": (jets * np.array([[0.01], [0.02], [0.3]]) * templates)[None], "plain": plain}
