"""W + c with a soft muon in the jet (CMS-BTV-16-002, section 8.3, equation 11).

The c quark's charge is opposite to the W's, while a gluon's pair gives both signs alike. So among the events of
opposite sign less those of the same sign, nearly all lone jets are c jets:

    eff_c = (tagged - tagged b and light jets) / (all - b and light jets).

The assumption: the simulation knows the share of b and light jets that is left. The paper also takes their share of
the tagged jets from it; here the input factors correct their tag rates, so that eff_c does not inherit those.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tagbed.calib import systematics
from tagbed.calib.axes import Axis
from tagbed.calib.histograms import Counts, Entries
from tagbed.calib.method import (
    MUON_BLIND,
    Method,
    Scorer,
    Selection,
    in_intervals,
    score_interval,
    share,
    tag_rate,
    tagged,
    tagged_or_not,
    with_inclusive,
)
from tagbed.calib.methods import cms, recipes
from tagbed.calib.samples import BOTTOM, CHARM, LIGHT, Simulation
from tagbed.calib.selections import Events, central_jets, count_in_events, jet_muons
from tagbed.calib.systematics import Inputs, Source
from tagbed.core.pairs import distances
from tagbed.core.rounding import difference
from tagbed.core.tables import Array, Batch

BACKGROUND = "background_subtraction"
_MUON_PT, _ELECTRON_PT, _TRANSVERSE_MASS, _JET_PT, _SEPARATION = 26.0, 34.0, 55.0, 25.0, 0.5
_SOFT_MUON_PT = (4.0, 25.0)  # the paper gives no lower limit; softer muons hardly reach the chambers


def _subtracted(counts: Array) -> Array:
    """From [..., same sign or not, score interval, bin]."""
    return difference(counts[..., 0, :, :], counts[..., 1, :, :])


class WPlusCharm(Method):
    name = "w_plus_c"
    description = "c-jet efficiency from W + c events, with opposite less same charges of the two leptons (CMS)"
    flavour = "c"
    inputs = ("light", "b")
    axis = Axis("pt", (_JET_PT, 30.0, 40.0, 60.0, 200.0))
    sources: Sequence[Source] = (
        systematics.Parameter(BACKGROUND, 0.5),
        *map(systematics.GeneratorWeight, ("c_semileptonic", "charm_species", "mu_r", "mu_f")),
        *map(systematics.GeneratorWeight, ("pdf_gluon", "pdf_quark", "pdf_heavy")),
        systematics.Reselected("soft_muon", ({"muon_blind": True},)),
        systematics.JetEnergyScale(0.03, _JET_PT),
        systematics.Pileup(0.05),
        systematics.InputFactor("light", 0.2),
        systematics.InputFactor("b", 0.05),
        *map(systematics.Absent, ("number_of_tracks", "lepton_efficiency")),
    )
    recipe = recipes.W_CHARM
    severe = "blurred"
    # Twice the b hadrons' muons, and a third of the c hadrons': far more top quarks' b jets than simulated.
    breaking = {"generator.b_semileptonic": 2.0, "generator.c_semileptonic": 0.3}

    muon_blind = False

    def selection(self, simulation: Simulation, tagger: Scorer) -> Selection:
        return partial(self._probes, tagger, simulation.helper(MUON_BLIND).name if self.muon_blind else tagger.name)

    def _probes(self, tagger: Scorer, column: str, tables: Batch) -> dict[str, Entries]:
        events, jets = Events.with_leptons(tables, (_MUON_PT,), cms.TRIGGERS), tables["jets"]
        lepton = events.leptons[:, 0]
        events = events.where(
            (lepton["is_muon"] | (lepton["pt"] > _ELECTRON_PT)) & (events.transverse_mass > _TRANSVERSE_MASS)
        )
        central, bins = central_jets(jets, _JET_PT), self.axis.of_jets(tables)
        events = events.where(count_in_events(jets, central)[events.index] == 1)

        rows, muons = jet_muons(tables, _SOFT_MUON_PT[0])
        event = jets.event_index[rows]
        kept = np.isin(event, events.index) & central[rows] & (bins[rows] >= 0)
        kept &= muons["pt"] < _SOFT_MUON_PT[1]
        rows, muons, lepton = rows[kept], muons[kept], events.leptons[np.searchsorted(events.index, event[kept]), 0]
        apart = distances(jets.rows[rows], lepton) > _SEPARATION
        rows, same_sign = rows[apart], 1 * (muons["charge"] == lepton["charge"])[apart]
        cell = (same_sign, score_interval(tables["scores"][column][rows], tagger), bins[rows])
        return {
            "probes": Entries(
                (2, len(tagger.working_points) + 1, len(self.axis)), cell, jets.event_index[rows], (rows,)
            )
        }

    def estimate(self, data: Counts, mc: Counts, inputs: Inputs) -> Array:
        seen, simulated = _subtracted(data["probes"]), _subtracted(mc["probes"].sum(axis=0))
        excess = difference(*mc["probes"].sum(axis=(0, 1, 3)))
        others = inputs.get(BACKGROUND, 1.0) * simulated * share(seen.sum(axis=0), excess)
        passed = tagged(seen) - inputs["light"] * tagged(others[LIGHT]) - inputs["b"] * tagged(others[BOTTOM])
        return np.asarray(with_inclusive(passed) / with_inclusive((seen - others[LIGHT] - others[BOTTOM]).sum(axis=0)))

    def efficiency(self, labelled: Counts, flavour: int) -> Array:
        """Of c jets after the subtraction; of the others, of which it leaves few, before."""
        counts = labelled["probes"][:, flavour].sum(axis=0)
        return tag_rate(_subtracted(counts) if flavour == CHARM else counts.sum(axis=0))

    def support(self, counts: Counts) -> Array:
        return tagged_or_not(_subtracted(counts["probes"]))

    def expect(self, efficiency: Array, fractions: Array, jets: float) -> Counts:
        signs = np.array([[0.55, 0.45], [0.9, 0.1], [0.6, 0.4]])
        spectrum = np.full((1, len(self.axis)), jets / len(self.axis))
        return {"probes": np.einsum("pb,f,fq,fs->pfqsb", spectrum, fractions, signs, in_intervals(efficiency))}
