"""Tag-and-probe in ttbar -> one lepton + 4 jets (CMS-BTV-16-002, section 8.4).

Kinematics pick the two b-jet candidates. Each is a probe if the other passes the medium working point, of CSVv2
if the recipe has that helper. The distributions of the assignment's likelihood and of the missing momentum, for the
probes that pass and that fail, are fitted for the b-jet efficiency. The assumption: the simulation knows the share of b
jets in each of their bins. The paper fits that share too, which `free_fractions` does at twice the error.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tagbed.calib import systematics
from tagbed.calib.histograms import Counts, Entries
from tagbed.calib.method import CountsProbes, Scorer, Selection, medium, score_interval
from tagbed.calib.methods import cms, recipes
from tagbed.calib.samples import Simulation
from tagbed.calib.selections import Events
from tagbed.calib.selections.top_reconstruction import JetAssignment
from tagbed.calib.systematics import Inputs
from tagbed.core.rounding import quantiles
from tagbed.core.tables import Array, Batch

SIDES = 2  # the probe is the leptonic or the hadronic top quark's b jet
_LEPTON_PT = 30.0
_LEVELS = (0.25, 0.5, 0.75)  # the share of events below each edge in -ln lambda
_MET_EDGE = 50.0  # GeV, between the two bins of missing momentum
_TEMPLATE_BINS = 2 * (len(_LEVELS) + 1)


def lepton_and_four_jets(tables: Batch) -> Events:
    return Events.with_leptons(tables, (_LEPTON_PT,), cms.TRIGGERS).with_jets(4, cms.JET_PT)


def fitted_assignment(simulation: Simulation, levels: Sequence[float]) -> tuple[JetAssignment, Array]:
    """With the values of -ln lambda below which these shares of the simulated events lie."""
    events = lepton_and_four_jets(simulation.tables)
    assignment = JetAssignment.fit(events, simulation)
    unlikely = assignment.best(events)[1]
    solved = np.isfinite(unlikely)
    return assignment, quantiles(unlikely[solved], simulation.weight[events.index[solved]], levels)


class SingleLeptonTagAndProbe(CountsProbes):
    name = "single_lepton_tnp"
    description = "b-jet efficiency from the reconstructed top quarks of ttbar events with one lepton (CMS)"
    axis = cms.PT_BINS
    sources = (
        *cms.SOURCES,
        *map(
            systematics.GeneratorWeight, ("gluon_splitting_c", "gluon_splitting_b", "b_fragmentation", "b_semileptonic")
        ),
        systematics.Normalisation("single_top", 0.2),
        systematics.Normalisation("w_jets", 0.5),
        systematics.UnclusteredEnergy(0.1),
        systematics.Resimulated("top_mass"),
        systematics.Absent("multijet_template"),
    )
    recipe = recipes.SINGLE_LEPTON
    breaking = recipes.MORE_LIGHT_JETS

    free_fractions = False

    def selection(self, simulation: Simulation, tagger: Scorer) -> Selection:
        assignment, edges = fitted_assignment(simulation, _LEVELS)
        return partial(self._probes, tagger, simulation.helpers.get("csvv2", tagger), assignment, edges)

    def _probes(
        self, tagger: Scorer, tag: Scorer, assignment: JetAssignment, edges: Array, tables: Batch
    ) -> dict[str, Entries]:
        events = lepton_and_four_jets(tables)
        jets, unlikely = assignment.best(events)
        candidates, bins = jets[:, :SIDES], self.axis.of_jets(tables)
        intervals = score_interval(tables["scores"][tagger.name], tagger)
        is_tag = score_interval(tables["scores"][tag.name][candidates], tag) > medium(tag)
        is_probe = is_tag[:, ::-1] & (bins[candidates] >= 0)
        event, side = np.nonzero(is_probe & np.isfinite(unlikely)[:, None])
        rows, template_bin = candidates[event, side], 2 * np.searchsorted(edges, unlikely) + (events.met > _MET_EDGE)
        shape = (SIDES, _TEMPLATE_BINS, len(tagger.working_points) + 1, len(self.axis))
        cell = (side, template_bin[event], intervals[rows], bins[rows])
        return {"probes": Entries(shape, cell, events.index[event], (rows,))}

    def estimate(self, data: Counts, mc: Counts, inputs: Inputs) -> Array:
        return cms.fit_pass_and_fail(data["probes"], mc["probes"].sum(axis=0), inputs, self.free_fractions)

    def expect(self, efficiency: Array, fractions: Array, jets: float) -> Counts:
        return cms.expected_templates(efficiency, fractions, jets, (SIDES, _TEMPLATE_BINS, len(self.axis)))
