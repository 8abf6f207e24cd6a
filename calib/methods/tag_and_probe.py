"""Tag-and-probe in ttbar -> e mu + 2 jets (ATLAS PERF-2016-05, section 6.1).

A jet is a probe if the other jet is tagged at 85% efficiency. After the other processes are subtracted, the share of
probes that pass a working point is

    f_tagged = f_b eff_b + (1 - f_b) eff_j,

which is solved for eff_b. The assumption: the simulation knows the probes' b fraction f_b, and, once corrected by the
light and charm scale factors, the tag rate eff_j of the others.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tagbed.calib import systematics
from tagbed.calib.histograms import Counts, Entries
from tagbed.calib.method import Recipe, Scorer, Selection, pt_bin, score_interval, tag_rate, tagged, with_inclusive
from tagbed.calib.samples import BOTTOM, CHARM, FLAVOURS, LIGHT, Simulation
from tagbed.calib.selections import central_jets, count_in_events, e_mu_events
from tagbed.calib.systematics import Inputs, Source
from tagbed.core.errors import InputError
from tagbed.core.tables import Array, Batch

TAG_EFFICIENCY = 0.85

# Sizes from section 7, but for the jet energy and pileup, which are typical of Run 2.
SOURCES: Sequence[Source] = (
    *map(systematics.GeneratorWeight, ("mu_r", "mu_f", "isr", "fsr", "top_pt", "pdf_gluon", "pdf_quark", "pdf_heavy")),
    systematics.Normalisation("single_top", 0.06),
    systematics.Normalisation("z_jets", 0.2),
    systematics.Normalisation("diboson", 0.5),
    systematics.Luminosity(0.032),
    systematics.Pileup(0.046),
    systematics.JetEnergyScale(0.03),
    systematics.JetEnergyResolution(0.1),
    systematics.InputFactor("light", 0.4),
    systematics.InputFactor("c", 0.15),
    *map(systematics.Absent, ("matrix_element", "hadronisation", "false_leptons", "lepton_efficiency", "jvt")),
)


class TagAndProbe:
    name = "tag_and_probe"
    description = "b-jet efficiency from the second jet of ttbar events with an electron and a muon (ATLAS)"
    flavour = "b"
    inputs: tuple[str, ...] = ("light", "c")
    pt_edges: tuple[float, ...] = (20.0, 30.0, 60.0, 90.0, 140.0, 200.0, 300.0)
    sources = SOURCES
    recipe = Recipe(
        processes={"ttbar_dilepton": {"generator.decays": "e_mu"}},
        tables=("jets", "electrons", "muons"),
        luminosity={"quick": 1.0, "standard": 20.0, "full": 36.1},
    )

    def selection(self, simulation: Simulation, tagger: Scorer) -> Selection:
        jets, scores = simulation.tables["jets"], simulation.tables["scores"][tagger.name]
        b_jets = central_jets(jets) & (simulation.tables["jet_labels"]["flavour"] == FLAVOURS["b"])
        if not b_jets.any():
            raise InputError("the simulation has no b jets, from which tag_and_probe takes the tag's cut")
        weights = np.abs(simulation.weight[jets.event_index[b_jets]])
        cut = np.quantile(scores[b_jets], 1 - TAG_EFFICIENCY, weights=weights, method="inverted_cdf")
        return partial(self._probes, tagger, float(cut))

    def _probes(self, tagger: Scorer, tag_cut: float, tables: Batch) -> dict[str, Entries]:
        jets, scores = tables["jets"], tables["scores"][tagger.name]
        central, event = central_jets(jets), jets.event_index
        chosen = e_mu_events(tables) & (count_in_events(jets, central) == 2)
        pairs = np.flatnonzero(central & chosen[event]).reshape(-1, 2)
        probes, tags = pairs.ravel(), pairs[:, ::-1].ravel()
        probes = probes[(scores[tags] > tag_cut) & (pt_bin(jets["pt"][probes], self.pt_edges) >= 0)]
        shape = (len(tagger.working_points) + 1, len(self.pt_edges) - 1)
        cell = (score_interval(scores[probes], tagger), pt_bin(jets["pt"][probes], self.pt_edges))
        return {"probes": Entries(shape, cell, event[probes], (probes,))}

    def estimate(self, data: Counts, mc: Counts, inputs: Inputs) -> Array:
        """The other processes' b jets share the unknown eff_b, where the paper takes their tag rate as simulated."""
        probes, passed = mc["probes"].sum(axis=2, keepdims=True), tagged(mc["probes"])
        b_jets = with_inclusive(probes[:, BOTTOM])
        others = with_inclusive(inputs["light"] * passed[:, LIGHT] + inputs["c"] * passed[:, CHARM])
        simulated, seen = with_inclusive(probes.sum(axis=1)), with_inclusive(data["probes"])
        ttbar = (seen.sum(axis=0) - simulated[1:].sum(axis=0)) / simulated[0]  # data over simulation
        tagged_b = tagged(seen) - ttbar * others[0] - others[1:].sum(axis=0)
        return np.asarray(tagged_b / (ttbar * b_jets[0] + b_jets[1:].sum(axis=0)))

    def efficiency(self, labelled: Counts, flavour: int) -> Array:
        return tag_rate(labelled["probes"][:, flavour].sum(axis=0))

    def support(self, counts: Counts) -> Array:
        probes = with_inclusive(counts["probes"])
        return np.asarray(np.minimum(tagged(probes), probes.sum(axis=0) - tagged(probes)))

    def expect(self, efficiency: Array, fractions: Array, jets: float) -> Counts:
        """Nine tenths are ttbar, and the rest has the fractions of b and light jets exchanged."""
        intervals = -np.diff(efficiency, prepend=1.0, append=0.0)
        spectrum = np.full(len(self.pt_edges) - 1, jets / (len(self.pt_edges) - 1))
        return {"probes": np.einsum("pf,fs,b->pfsb", [0.9 * fractions, 0.1 * fractions[::-1]], intervals, spectrum)}
