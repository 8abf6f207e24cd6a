"""Tag-and-probe in ttbar -> e mu + 2 jets (ATLAS PERF-2016-05, section 6.1).

A jet is a probe if the other jet is tagged at 85% efficiency. After the other processes and the events with a false
lepton, counted among those of equal charges, are subtracted, the share of probes that pass a working point is

    f_tagged = f_b eff_b + (1 - f_b) eff_j,

which is solved for eff_b. The assumption: the simulation knows the probes' b fraction f_b, and, once corrected by the
light and charm scale factors, the tag rate eff_j of the others.
"""

from functools import partial

import numpy as np

from tagbed.calib.axes import Axis
from tagbed.calib.by_label import labelled_scores
from tagbed.calib.histograms import Counts, Entries
from tagbed.calib.method import (
    CountsProbes,
    Scorer,
    Selection,
    in_intervals,
    score_interval,
    tagged,
    tagged_non_b,
    with_inclusive,
)
from tagbed.calib.methods import atlas, recipes
from tagbed.calib.samples import BOTTOM, Simulation
from tagbed.calib.selections import Events
from tagbed.calib.systematics import Inputs
from tagbed.core.errors import InputError
from tagbed.core.rounding import quantiles
from tagbed.core.tables import Array, Batch


def _candidates(tables: Batch, axis: Axis) -> Events:
    events = atlas.dileptons(tables)
    return events.where(events.e_mu).with_jets(2, atlas.threshold(axis))


class TagAndProbe(CountsProbes):
    name = "tag_and_probe"
    description = "b-jet efficiency from the second jet of ttbar events with an electron and a muon (ATLAS)"
    axis = atlas.PT_BINS
    sources = atlas.SOURCES
    recipe = recipes.E_MU
    # Soft jets rise above the threshold, and with all collisions in one place no vertex tells those of pileup apart.
    breaking = {"conditions.jet_energy_scale": 2.0, "conditions.beam_length": 0.03}

    tag_efficiency = 0.85
    bdt_efficiency = 0.9  # for events with two b jets

    def selection(self, simulation: Simulation, tagger: Scorer) -> Selection:
        scores, weight = labelled_scores(simulation, tagger, "b")
        if not len(scores):
            raise InputError("the simulation has no b jets, from which tag_and_probe takes the tag's cut")
        events = _candidates(simulation.tables, self.axis)
        bdt = atlas.EventBDT.train(atlas.tag_and_probe_inputs, events, simulation, self.bdt_efficiency)
        return partial(self._probes, tagger, float(quantiles(scores, weight, 1 - self.tag_efficiency)), bdt)

    def _probes(self, tagger: Scorer, tag_cut: float, bdt: atlas.EventBDT, tables: Batch) -> dict[str, Entries]:
        events = bdt.passing(_candidates(tables, self.axis))
        scores, bins = tables["scores"][tagger.name], self.axis.of_jets(tables)

        def probes(events: Events) -> Entries:
            chosen = (scores[events.jets[:, ::-1]] > tag_cut) & (bins[events.jets] >= 0)
            rows, shape = events.jets[chosen], (len(tagger.working_points) + 1, len(self.axis))
            cell = score_interval(scores[rows], tagger), bins[rows]
            return Entries(shape, cell, events.each_jet(events.index)[chosen], (rows,))

        opposite = events.opposite_sign
        return {"probes": probes(events.where(opposite)), "same_sign": probes(events.where(~opposite))}

    def estimate(self, data: Counts, mc: Counts, inputs: Inputs) -> Array:
        """The other processes' b jets share the unknown eff_b, where the paper takes their tag rate as simulated."""
        false_leptons = inputs.get(atlas.FALSE_LEPTONS, 1.0) * (data["same_sign"] - mc["same_sign"].sum(axis=(0, 1)))
        seen = with_inclusive(data["probes"] - false_leptons)
        probes = with_inclusive(mc["probes"].sum(axis=2, keepdims=True))
        b_jets, simulated = probes[:, BOTTOM], probes.sum(axis=1)
        others = with_inclusive(tagged_non_b(mc["probes"], inputs))
        ttbar = (seen.sum(axis=0) - simulated[1:].sum(axis=0)) / simulated[0]  # data over simulation
        tagged_b = tagged(seen) - ttbar * others[0] - others[1:].sum(axis=0)
        return np.asarray(tagged_b / (ttbar * b_jets[0] + b_jets[1:].sum(axis=0)))

    def expect(self, efficiency: Array, fractions: Array, jets: float) -> Counts:
        """Nine tenths are ttbar, and the rest has the fractions of b and light jets exchanged."""
        shares, spectrum = [0.9 * fractions, 0.1 * fractions[::-1]], np.full(len(self.axis), jets / len(self.axis))
        probes = np.einsum("pf,fs,b->pfsb", shares, in_intervals(efficiency), spectrum)
        return {"probes": probes, "same_sign": np.zeros_like(probes)}
