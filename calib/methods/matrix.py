"""The matrix method for quark/gluon taggers (ATLAS, quark/gluon taggers with 140/fb, sections 4 and 6).

Of two balanced jets, the more forward one is more often a quark's. With the simulation's quark fractions f,

    p_forward = f_forward p_quark + (1 - f_forward) p_gluon,    and likewise p_central,

is solved in each pT bin for the two distributions of the score. Central jets are first weighted by the ratio of
p_forward to p_central for simulated quark jets. The assumptions: the simulation knows both fractions, and that one
weight makes both kinds of jet look as they do in the forward region.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tagbed.calib import systematics
from tagbed.calib.axes import Axis
from tagbed.calib.histograms import Counts, Entries, without_labels
from tagbed.calib.labels import class_of, quantity
from tagbed.calib.method import Recipe, Scorer, Selection, in_intervals, score_interval, share, tagged, tagged_or_not
from tagbed.calib.methods import multijets
from tagbed.calib.samples import Simulation
from tagbed.calib.selections import count_in_events, triggered
from tagbed.calib.systematics import Inputs, Source
from tagbed.core.errors import choose
from tagbed.core.pairs import distances, pairs
from tagbed.core.tables import Array, Batch

FORWARD, CENTRAL = range(2)
GLUON, QUARK = class_of("gluon"), class_of("quark")
LEAST_DETERMINANT = 0.03  # f_forward - f_central; below it the inversion magnifies errors over thirty times

_JET_PT, _ETA, _BALANCE, _ISOLATION = 500.0, 2.1, 1.5, 0.7
_ETA_EDGES = (0.7, 1.4)
_MOST_FLATTENING = 4.0  # weight of an eta bin; the highest pT leaves hardly any central jet at large eta
# Of the pT bins in the inclusive result: roughly the shares of the jets that the slices give them.
_BIN_WEIGHTS = (0.22, 0.34, 0.2, 0.12, 0.09, 0.03)

_SLICES = {
    name: settings | {"reco.jet_constituents": "particle_flow"}
    for name, settings in multijets.slices(
        "dijet", (490, 600, 800, 1000, 1200, 1500, 2100), jets=2, jet_pt_min=480.0, filter_eta_max=2.15
    ).items()
}
RECIPE = Recipe(
    _SLICES,
    ("jets",),
    {"quick": 1.2, "standard": 22.0, "full": 440.0},
    alternatives={
        "track_efficiency": {"conditions.track_loss": 0.01},
        "fake_tracks": {"conditions.fake_rate": 1.5},
        "hadronisation": {"generator.tune": "alternative"},
    },
    resimulated={"standard": 0.08, "full": 1.0},
    prescaled=dict(zip(_SLICES, (1.6, 1.6, 1.1, 0.8, 0.6, 0.3), strict=True)),
    tagger="qg_bdt",
    detector="atlas_run2",
)


def _jet_pairs(tables: Batch) -> Array:
    """The rows [event, (forward, central)] of the two leading jets of the selected events."""
    jets = tables["jets"]
    passed = (count_in_events(jets, jets["pt"] > _JET_PT) >= 2) & triggered(tables, multijets.JET_TRIGGERS)
    rows = jets.offsets[:-1][passed, None] + np.arange(2)
    pt, eta = jets["pt"][rows], np.abs(jets["eta"][rows])
    kept = (pt.min(axis=1) > _JET_PT) & (pt.max(axis=1) < _BALANCE * pt.min(axis=1)) & (eta.max(axis=1) < _ETA)
    return np.asarray(np.take_along_axis(rows, np.argsort(-eta, axis=1), axis=1)[kept])


def _isolated(tables: Batch) -> Array:
    jets = tables["jets"]
    first, second = pairs(jets, jets)
    near = (first != second) & (distances(jets.rows[first], jets.rows[second]) < _ISOLATION)
    return ~np.isin(np.arange(len(jets)), first[near])


def _shapes(counts: Array) -> Array:
    """Normalised along the score intervals, the last axis but one."""
    return share(counts, counts.sum(axis=-2, keepdims=True), np.nan)


class MatrixMethod(multijets.CountsMultijets):
    name = "matrix"
    description = "quark-jet efficiency and gluon-jet rejection from forward and central jets (ATLAS)"
    collection = "jets"
    axis = Axis("pt", (_JET_PT, 600.0, 800.0, 1000.0, 1200.0, 1500.0, 2000.0))
    sources: Sequence[Source] = (
        *map(systematics.GeneratorWeight, ("mu_r", "mu_f", "isr", "fsr", "pdf_gluon", "pdf_quark", "pdf_heavy")),
        *(systematics.Resimulated(name, denominator_only=True) for name in RECIPE.alternatives),
        systematics.JetEnergyScale(0.01, _JET_PT),
        systematics.JetEnergyResolution(0.1),
        systematics.Reselected("reweighting", ({"weights_from": "gluon"},)),
        systematics.NonClosure(),
        *map(systematics.Absent, ("matrix_element", "parton_shower", "splitting_kernels")),
    )
    recipe = RECIPE
    # Forward jets cross more material and so lose more tracks, which the simulation's weights do not undo.
    breaking = {"conditions.material": 3.0}
    replicas = 5000

    weights_from: str | None = "quark"  # None: central jets are not reweighted
    flattens_eta = False

    def __init__(self, flavour: str = "quark") -> None:
        self.flavour = choose("flavour for matrix", flavour, ("quark", "gluon"))

    @property
    def bin_weights(self) -> Array:
        return np.array(_BIN_WEIGHTS) if self.axis == MatrixMethod.axis else super().bin_weights

    def selection(self, simulation: Simulation, tagger: Scorer) -> Selection:
        return partial(self._probes, tagger)

    def _probes(self, tagger: Scorer, tables: Batch) -> dict[str, Entries]:
        jets, both, bins = tables["jets"], _jet_pairs(tables), self.axis.of_jets(tables)
        event, region = np.nonzero(((bins >= 0) & _isolated(tables))[both])
        rows, shape = both[event, region], (2, len(_ETA_EDGES) + 1, len(tagger.working_points) + 1, len(self.axis))
        eta, scores = np.searchsorted(_ETA_EDGES, np.abs(jets["eta"][rows])), tables["scores"][tagger.name][rows]
        cell = (region, eta, score_interval(scores, tagger), bins[rows])
        return {"probes": Entries(shape, cell, jets.event_index[rows], (rows,))}

    def _over_eta(self, counts: Array) -> Array:
        """From [..., region, eta, score interval, bin], without that second axis."""
        spectrum = counts.reshape(-1, *counts.shape[-4:]).sum(axis=(0, 3), keepdims=True)[0]
        weight = np.minimum(share(spectrum.mean(axis=1, keepdims=True), spectrum), _MOST_FLATTENING)
        return np.asarray((counts * weight if self.flattens_eta else counts).sum(axis=-3))

    def by_label(self, labelled: Counts) -> Array:
        """[flavour, region, score interval, bin]"""
        return self._over_eta(labelled["probes"].sum(axis=0))

    def extracted(self, data: Counts, mc: Counts) -> tuple[Array, Array]:
        """The distributions [(gluon, quark), score interval, bin], and the quark fractions [region, bin]."""
        seen, simulated = self._over_eta(data["probes"]), self.by_label(mc)
        if self.weights_from:
            forward, central = _shapes(simulated[class_of(self.weights_from)])
            weight = np.stack([np.ones(forward.shape), share(forward, central, 1.0)])
            seen, simulated = seen * weight, simulated * weight
        jets = simulated.sum(axis=2)
        fractions, (forward, central) = share(jets[QUARK], jets.sum(axis=0), np.nan), _shapes(seen)
        determinant = fractions[FORWARD] - fractions[CENTRAL]
        step = (forward - central) / np.where(np.abs(determinant) >= LEAST_DETERMINANT, determinant, np.nan)
        return np.stack([forward - fractions[FORWARD] * step, forward + (1 - fractions[FORWARD]) * step]), fractions

    def estimate(self, data: Counts, mc: Counts, inputs: Inputs) -> Array:
        own = self.extracted(data, mc)[0][int(self.flavour == "quark")]
        efficiency = self.averaged(tagged(own))
        return quantity(np.where(efficiency > 0, efficiency, np.nan), self.flavour)

    def failure(self, mc: Counts) -> Array:
        """The status of each bin that has no result."""
        forward, central = self.extracted(without_labels(mc), mc)[1]
        singular = ~(np.abs(forward - central) >= LEAST_DETERMINANT)
        return np.where(np.append(singular, singular.any()), "singular_matrix", "failed")

    def efficiency(self, labelled: Counts, flavour: int) -> Array:
        """Of the forward jets, which the central ones are made to resemble."""
        return quantity(self.averaged(tagged(_shapes(self.by_label(labelled)[flavour, FORWARD]))), self.flavour)

    def support(self, counts: Counts) -> Array:
        return self.averaged_support(np.minimum(*map(tagged_or_not, counts["probes"].sum(axis=1))))

    def expect(self, efficiency: Array, fractions: Array, jets: float) -> Counts:
        quarks = 0.3 + 0.4 * fractions[QUARK] + np.array([0.1, -0.1])
        shares, spectrum = np.array([1 - quarks, 0 * quarks, quarks]), np.ones((1, len(_ETA_EDGES) + 1, len(self.axis)))
        probes = np.einsum("peb,fr,fs->pfresb", spectrum, shares, in_intervals(efficiency))
        return {"probes": jets * probes / probes.sum()}
