"""What the two methods of ATLAS PERF-2016-05 share: leptons, the event BDT, bins and systematic sources."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations, permutations
from typing import Self

import numpy as np

from tagbed.calib import systematics
from tagbed.calib.axes import Axis
from tagbed.calib.method import Method, changed
from tagbed.calib.samples import FLAVOURS, Simulation
from tagbed.calib.selections import JET_PT, TRACKER_ETA, Events, count_in_events
from tagbed.calib.selections.classifier import Classifier
from tagbed.calib.systematics import Source
from tagbed.core.rounding import quantiles
from tagbed.core.tables import Array, Batch

PT_BINS = Axis("pt", (20.0, 30.0, 60.0, 90.0, 140.0, 200.0, 300.0))
TRIGGERS = ("muon26", "electron26")
_LEPTON_PT, _FORWARD_ETA = 27.0, 4.5

TRACK_JET_BINS = Axis("pt", (10.0, 20.0, 30.0, 60.0, 100.0, 250.0))

FALSE_LEPTONS = "norm_false_leptons"

# Sizes from section 7, but for the jet energy, soft term and pileup, which are typical of Run 2.
SOURCES: Sequence[Source] = (
    *map(systematics.GeneratorWeight, ("mu_r", "mu_f", "isr", "fsr", "top_pt", "pdf_gluon", "pdf_quark", "pdf_heavy")),
    systematics.Resimulated("hadronisation"),
    systematics.Normalisation("single_top", 0.06),
    systematics.Normalisation("z_jets", 0.2),
    systematics.Normalisation("z_jets", 0.5, heavy_flavour=True),
    systematics.Normalisation("diboson", 0.5),
    systematics.Parameter(FALSE_LEPTONS, 0.5),
    systematics.Luminosity(0.032),
    systematics.Pileup(0.046),
    systematics.JetEnergyScale(0.03, JET_PT),
    systematics.JetEnergyResolution(0.1),
    systematics.UnclusteredEnergy(0.1),
    systematics.InputFactor("light", 0.4),
    systematics.InputFactor("c", 0.15),
    *map(systematics.Absent, ("matrix_element", "wt_interference", "z_modelling", "lepton_efficiency", "jvt")),
)


def dileptons(tables: Batch) -> Events:
    """Events with two signal leptons of any charges, and no third isolated lepton."""
    return Events.with_leptons(tables, (_LEPTON_PT, _LEPTON_PT), TRIGGERS)


def threshold(axis: Axis) -> float:
    """The least pT of a selected jet."""
    return min(JET_PT, axis.edges[0] if axis.variable == "pt" else axis.pt_range[0])


def for_track_jets(method: Method) -> Method:
    """Section 2: the same method from 10 GeV. The calorimeter's energy sources do not apply."""
    sources = [source for source in method.sources if source.name not in ("jes", "jer", "unclustered_energy")]
    return changed(method, axis=TRACK_JET_BINS, sources=sources)


def _common_inputs(events: Events) -> list[Array]:
    leptons, jets = events.lepton_vectors, events.jet_vectors
    pairings = permutations(range(events.jets.shape[1]), 2)
    mean_masses = [((leptons[:, 0] + jets[:, i]).mass + (leptons[:, 1] + jets[:, k]).mass) / 2 for i, k in pairings]
    return [*jets.pt.T, np.min(mean_masses, axis=0), jets.deltaR(leptons[:, :1]).min(axis=1)]


def tag_and_probe_inputs(events: Events) -> Array:
    """Table 3, column T&P, as [event, input]."""
    jets = events.tables["jets"]
    forward = (jets["pt"] > JET_PT) & (np.abs(jets["eta"]) > TRACKER_ETA) & (np.abs(jets["eta"]) < _FORWARD_ETA)
    own = [events.leptons["pt"][:, 0], events.met, count_in_events(jets, forward)[events.index]]
    return np.column_stack([*_common_inputs(events), *own])


def likelihood_inputs(events: Events) -> Array:
    """Table 3, column LH."""
    jets = events.jet_vectors
    first, second = jets[:, 0], jets[:, 1]
    own = [
        np.abs(first.deltaphi(second)),
        np.min([jets[:, i].deltaR(jets[:, k]) for i, k in combinations(range(events.jets.shape[1]), 2)], axis=0),
        (first.pt - second.pt) / (first.pt + second.pt),
        jets.deltaR(events.lepton_vectors[:, 1:]).min(axis=1),
    ]
    return np.column_stack([*_common_inputs(events), *own])


@dataclass(frozen=True)
class EventBDT:
    """Section 5.1: favours events with two b jets, from kinematics alone."""

    inputs: Callable[[Events], Array]
    classifier: Classifier
    cut: float

    @classmethod
    def train(cls, inputs: Callable[[Events], Array], events: Events, simulation: Simulation, kept: float) -> Self:
        """The cut keeps the share `kept` of those events. The paper's cut values belong to its own trees."""
        features, weight = inputs(events), simulation.weight[events.index]
        two_b = np.sum(simulation.tables["jet_labels"]["flavour"][events.jets] == FLAVOURS["b"], axis=1) >= 2
        classifier = Classifier.train(features, events.fold, two_b, weight)
        cut = quantiles(classifier(features, events.fold)[two_b], weight[two_b], 1 - kept) if kept < 1 else -np.inf
        return cls(inputs, classifier, float(cut))

    def passing(self, events: Events) -> Events:
        return events.where(self.classifier(self.inputs(events), events.fold) >= self.cut)
