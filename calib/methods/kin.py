"""The kinematic selection method in ttbar -> e mu + 2, 3 or 4 jets (CMS-BTV-16-002, section 8.4).

A BDT of each jet's angles and masses with the leptons tells b jets from others without tagging. Its distributions for
the jets that pass and that fail a working point are fitted, with the b-jet efficiency as the only free parameter.
The assumption: the simulation knows the share of b jets at each output of the BDT.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tagbed.calib import systematics
from tagbed.calib.histograms import Counts, Entries
from tagbed.calib.method import CountsProbes, Scorer, Selection, score_interval
from tagbed.calib.methods import cms, recipes
from tagbed.calib.samples import FLAVOURS, Simulation
from tagbed.calib.selections import Events
from tagbed.calib.selections.classifier import Classifier
from tagbed.calib.systematics import Inputs
from tagbed.core.rounding import quantiles
from tagbed.core.tables import Array, Batch

JET_COUNTS = (2, 3, 4)
RANKS = 3  # the leading jet, the second and the others each have their BDT
_DILEPTON_MASS, _MET = 90.0, 40.0
_LEVELS = (0.15, 0.35, 0.6)  # the share of all jets below each edge of the templates

_JET = np.dtype([*((name, "i8") for name in ("row", "event", "category", "rank", "fold")), ("inputs", "f8", 12)])


def _inputs(events: Events) -> Array:
    """The twelve variables, as [event, jet, variable]."""
    leptons, jets = events.lepton_vectors, events.jet_vectors
    first, second = leptons[:, :1], leptons[:, 1:]
    both = first + second

    def separations(a: Any, b: Any) -> list[Array]:
        return [np.abs(a.deltaeta(b)), np.abs(a.deltaphi(b))]

    one, two = (
        np.array([(jets + own).mass, *separations(jets, own), *separations(jets + own, both)])
        for own in (first, second)
    )
    nearer = jets.deltaR(first) < jets.deltaR(second)
    return np.stack([*np.where(nearer, one, two), *np.where(nearer, two, one), *separations(jets, both)], axis=-1)


def _jets(tables: Batch) -> Array:
    """A record of _JET for each jet of the selected events."""
    events = Events.with_leptons(tables, cms.DILEPTON_PT, cms.TRIGGERS)
    events = events.where(
        events.e_mu & events.opposite_sign & (events.dilepton_mass > _DILEPTON_MASS) & (events.met > _MET)
    )
    parts = []
    for category, count in enumerate(JET_COUNTS):
        own = events.with_jets(count, cms.JET_PT)
        jets = np.zeros(own.jets.shape, _JET)
        jets["row"], jets["event"], jets["fold"] = own.jets, own.each_jet(own.index), own.each_jet(own.fold)
        jets["category"], jets["rank"], jets["inputs"] = category, np.minimum(np.arange(count), RANKS - 1), _inputs(own)
        parts.append(jets.ravel())
    return np.concatenate(parts)


def _discriminator(classifiers: Sequence[Classifier], jets: Array) -> Array:
    output = np.empty(len(jets))
    for rank, classifier in enumerate(classifiers):
        own = jets["rank"] == rank
        output[own] = classifier(jets["inputs"][own], jets["fold"][own])
    return output


class Kin(CountsProbes):
    name = "kin"
    description = "b-jet efficiency from a fit of a kinematic BDT in ttbar events with an electron and a muon (CMS)"
    axis = cms.PT_BINS
    sources = (
        *cms.SOURCES,
        *(systematics.Normalisation(process, 0.3) for process in ("single_top", "z_jets", "diboson")),
        systematics.Resimulated("top_mass"),
        systematics.Absent("lepton_efficiency"),
    )
    recipe = recipes.DILEPTON
    breaking = recipes.MORE_LIGHT_JETS

    def selection(self, simulation: Simulation, tagger: Scorer) -> Selection:
        jets = _jets(simulation.tables)
        is_b, weight = simulation.tables["jet_labels"]["flavour"] == FLAVOURS["b"], simulation.weight
        classifiers = [
            Classifier.train(own["inputs"], own["fold"], is_b[own["row"]], weight[own["event"]])
            for own in (jets[jets["rank"] == rank] for rank in range(RANKS))
        ]
        edges = quantiles(_discriminator(classifiers, jets), weight[jets["event"]], _LEVELS)
        return partial(self._probes, tagger, classifiers, edges)

    def _probes(
        self, tagger: Scorer, classifiers: Sequence[Classifier], edges: Array, tables: Batch
    ) -> dict[str, Entries]:
        jets, bins = _jets(tables), self.axis.of_jets(tables)
        jets = jets[bins[jets["row"]] >= 0]
        rows, template_bin = jets["row"], np.searchsorted(edges, _discriminator(classifiers, jets))
        shape = (len(JET_COUNTS), len(_LEVELS) + 1, len(tagger.working_points) + 1, len(self.axis))
        cell = (jets["category"], template_bin, score_interval(tables["scores"][tagger.name][rows], tagger), bins[rows])
        return {"probes": Entries(shape, cell, jets["event"], (rows,))}

    def estimate(self, data: Counts, mc: Counts, inputs: Inputs) -> Array:
        return cms.fit_pass_and_fail(data["probes"], mc["probes"].sum(axis=0), inputs, free_fractions=False)

    def expect(self, efficiency: Array, fractions: Array, jets: float) -> Counts:
        return cms.expected_templates(efficiency, fractions, jets, (len(JET_COUNTS), len(_LEVELS) + 1, len(self.axis)))
