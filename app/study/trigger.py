"""The samples that the trigger's scenarios share."""

from typing import NamedTuple

import numpy as np

from tagbed.core.tables import Array, Batch
from tagbed.plots import Plot
from tagbed.plots import performance as performance_plots
from tagbed.plots.trigger import STEPS
from tagbed.study import Study
from tagbed.taggers.performance import LabelledJets
from tagbed.trigger import rates
from tagbed.trigger.rates import Crossings
from tagbed.trigger.tagging import OnlineScore, online_tagger

# The conditions of CMS section 7.
PAPER = {"pileup.mean": 35, "trigger.paths": "btag_monitor,ht250"}
FLAT_MULTIJETS = {"generator": {"pt_hat_min": 15, "pt_hat_max": 3000, "pt_hat_sampling": "flat"}}
# The rates hold only for these as `rates.sample_settings` chooses them, at each pileup of a scan.
FIXED_SETTINGS = ("pileup.mean", "pileup.profile", "pileup.jet_pt_max", "trigger.paths", "generator.pt_hat_*")
_JET_PT_MIN = 40.0  # GeV offline, where the online threshold of 30 GeV no longer matters much


def crossings(study: Study, pileup: float, events: int) -> Crossings:
    """The whole menu on so many dijets, and on half as many minimum-bias crossings."""
    changes = rates.sample_settings(pileup)
    soft, hard = (
        study.events(process, size, rates.TABLES, changes=changes[process])
        for process, size in (("minbias", events // 2), ("dijet", events))
    )
    return Crossings.stitched(soft, hard, pileup, study.settings().trigger.farm.crossing_rate)


def vertex_residuals(study: Study, events: int) -> dict[str, Array]:
    """The online z less the true one after each step, in multijets with HT > 250 GeV, unweighted as in the paper."""
    tables = ("trigger", "trigger_vertex", "crossing_labels")
    batch = study.events("dijet", events, tables, changes=PAPER | FLAT_MULTIJETS)
    chosen = batch["trigger"]["ht250"] & np.isfinite(batch["trigger_vertex"]["fast_z"])
    return {step: (batch["trigger_vertex"][step] - batch["crossing_labels"]["true_z"])[chosen] for step in STEPS}


def online_score(study: Study) -> OnlineScore:
    settings = study.settings()
    return OnlineScore(online_tagger(settings.trigger, settings.detector).working_points)


class BothScores(NamedTuple):
    """The offline jets of ttbar events with HT > 250 GeV, and what one tagger makes of them at each level."""

    jets: LabelledJets
    online: Array
    offline: Array
    batch: Batch

    @classmethod
    def of(cls, study: Study, events: int) -> "BothScores":
        settings = study.settings()
        taggers = (online_score(study), online_tagger(settings.trigger, settings.detector))
        tables = ("jets", "jet_labels", "trigger", "trigger_objects")
        batch = study.events("ttbar", events, tables, taggers, changes=PAPER)
        counted = batch["trigger"]["ht250"][batch["jets"].event_index] & (batch["jets"]["pt"] > _JET_PT_MIN)
        online, offline = (batch["scores"][tagger.name] for tagger in taggers)
        return cls(LabelledJets.of(batch, settings.detector).where(counted), online, offline, batch)

    def roc(self) -> Plot:
        scores = {"online": self.online, "offline": self.offline}
        return performance_plots.roc("online_roc", scores, self.jets, "b", ("light", "c"))
