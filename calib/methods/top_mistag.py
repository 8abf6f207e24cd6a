"""How often the double-b tagger takes a top quark's jet for H -> bb (CMS-BTV-16-002, section 9.3, equation 21).

In ttbar with a muon, the other hemisphere's two-prong fat jet is nearly always a top quark's, so

    eff_top = (tagged - tagged background) / (all - background),

with the simulation normalised to the data. The assumption: the simulation knows the background's share and tag rate.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tagbed.calib import systematics
from tagbed.calib.axes import Axis
from tagbed.calib.histograms import Counts, Entries
from tagbed.calib.method import (
    SMALL_JET_TAGGER,
    CountsProbes,
    Recipe,
    Scorer,
    Selection,
    in_intervals,
    score_interval,
    share,
    tag_rate,
)
from tagbed.calib.methods import cms, recipes
from tagbed.calib.methods.boosted import BAD_HITS, FAT_JET_ETA, FAT_JET_MASS, FAT_JETS
from tagbed.calib.samples import Simulation
from tagbed.calib.selections import Events, central_jets, count_in_events
from tagbed.calib.systematics import Inputs, Source
from tagbed.core.tables import Array, Batch, Table

_MUON_PT, _MUON_ETA, _HEMISPHERE, _TAU_21 = 50.0, 2.1, 2 * np.pi / 3, 0.6

_BOOSTED = FAT_JETS | recipes.leptons(
    "semileptonic", 1, 48.0, pt_hat_min=200.0, jets=1, jet_pt_min=235.0, jet_radius=0.8
)


class TopMistag(CountsProbes):
    name = "top_mistag"
    description = "top-jet mistag rate of the double-b tagger, in ttbar events with a muon (CMS)"
    flavour = "top"
    collection, columns = "fat_jets", ("jets.pruned_mass", "jets.tau_1", "jets.tau_2")
    inputs = ()
    axis = Axis("pt", (250.0, 350.0, 2000.0))
    sources: Sequence[Source] = (
        *(systematics.Normalisation(process, 0.3) for process in ("single_top", "w_jets")),
        systematics.GeneratorWeight("top_pt"),
    )
    recipe = Recipe(
        dict.fromkeys(("ttbar_semileptonic", "single_top", "w_jets"), _BOOSTED),
        recipes.TABLES,
        {"quick": 0.08, "standard": 0.4, "full": 35.9},
        helpers=(SMALL_JET_TAGGER,),
        tagger="double_b",
    )
    severe = BAD_HITS
    # Lighter jets rise into the mass window and top quarks leave it, so the data have more background than simulated.
    breaking = recipes.MORE_LIGHT_JETS

    def selection(self, simulation: Simulation, tagger: Scorer) -> Selection:
        return partial(self._probes, tagger, simulation.helper(SMALL_JET_TAGGER))

    def _probes(self, tagger: Scorer, b_tagger: Scorer, tables: Batch) -> dict[str, Entries]:
        events = Events.with_leptons(tables, (_MUON_PT,), cms.TRIGGERS)
        fat = tables["jets"]
        small = tables["small_jets"]
        muon, phi = events.leptons[:, 0], np.full(fat.n_events, np.nan)
        phi[events.index] = np.where(muon["is_muon"] & (np.abs(muon["eta"]) < _MUON_ETA), muon["phi"], np.nan)

        def turn(jets: Table) -> Array:
            """From the muon; NaN in an event without one."""
            return np.asarray(np.pi - np.abs(np.pi - np.abs(jets["phi"] - phi[jets.event_index])))

        central = central_jets(small, cms.JET_PT)
        tags = tables["small_scores"][b_tagger.name] > b_tagger.working_points["L"]
        hemispheres = count_in_events(small, central & tags & (turn(small) < _HEMISPHERE)) > 0
        hemispheres &= count_in_events(small, central & (turn(small) >= _HEMISPHERE)) > 0
        bins, mass = self.axis.of_jets(tables), fat["pruned_mass"]
        kept = (
            hemispheres[fat.event_index] & (turn(fat) >= _HEMISPHERE) & (bins >= 0) & (np.abs(fat["eta"]) < FAT_JET_ETA)
        )
        kept &= (mass > FAT_JET_MASS[0]) & (mass < FAT_JET_MASS[1]) & (fat["tau_2"] < _TAU_21 * fat["tau_1"])
        event, hardest = np.unique(fat.event_index[kept], return_index=True)
        rows, shape = np.flatnonzero(kept)[hardest], (len(tagger.working_points) + 1, len(self.axis))
        return {
            "probes": Entries(
                shape, (score_interval(tables["scores"][tagger.name][rows], tagger), bins[rows]), event, (rows,)
            )
        }

    def estimate(self, data: Counts, mc: Counts, inputs: Inputs) -> Array:
        simulated = mc["probes"].sum(axis=1)
        return tag_rate(data["probes"] - share(data["probes"].sum(), simulated.sum()) * simulated[1:].sum(axis=0))

    def expect(self, efficiency: Array, fractions: Array, jets: float) -> Counts:
        """The background's tag rate is the same in every world."""
        probes = np.zeros((2, 3, efficiency.shape[1] + 1, len(self.axis)))
        known = 0.1 ** np.arange(1, efficiency.shape[1] + 1)
        probes[0, 2] = jets * fractions[2] / len(self.axis) * in_intervals(efficiency[2])[:, None]
        probes[1, 1] = jets * fractions[:2].sum() / len(self.axis) * in_intervals(known)[:, None]
        return {"probes": probes}
