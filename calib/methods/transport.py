"""A continuous calibration by optimal transport (the idea of Pollard and Windischhofer, arXiv:2107.08648).

In one dimension the cheapest map of simulated scores onto the data's is T = F_data^-1 F_MC. Tag-and-probe gives the b
jets' F_data at any cut, after the other jets are subtracted. Its distance from the simulation's,

    delta = (eff_data - eff_MC) / (eff_MC (1 - eff_MC)),

is fitted by a parabola in ln pT. The assumptions: those of tag-and-probe, and that delta is that smooth.
"""

import numpy as np

from tagbed.calib.by_label import labelled_jets
from tagbed.calib.histograms import Counts, Histograms
from tagbed.calib.measurement import Given, Setup
from tagbed.calib.method import Scorer, share, with_inclusive
from tagbed.calib.methods import recipes
from tagbed.calib.methods.tag_and_probe import TagAndProbe
from tagbed.calib.samples import BOTTOM, FLAVOURS, Data, Simulation
from tagbed.calib.shapes import ScoreBins
from tagbed.calib.systematics import Inputs
from tagbed.core.errors import InputError
from tagbed.core.rounding import quantiles
from tagbed.core.tables import Array
from tagbed.formats.scale_factors import ScoreMap
from tagbed.taggers.performance import passing_shares

_DEGREE, _PT_BINS, _BANDWIDTH = 2, 24, 0.3  # the last in ln pT, over which simulated jets give F_MC


class Transport(TagAndProbe):
    """At working points: the efficiency that the simulation has after the map. `transport_map` gives the map."""

    name = "transport"
    description = "b-jet scores mapped onto the data's by optimal transport, smoothly in pT, from tag-and-probe"
    recipe = recipes.DILEPTON
    breaking = recipes.MORE_LIGHT_JETS

    def displacement(self, data: Counts, mc: Counts, inputs: Inputs, at: Array) -> Array:
        """delta [working point, place], with each bin weighted by its b jets and their purity."""
        measured, simulated = super().estimate(data, mc, inputs)[:, :-1], self.efficiency(mc, BOTTOM)[:, :-1]
        jets, spread = mc["probes"].sum(axis=(0, 2)), np.nan_to_num(simulated * (1 - simulated))
        roots = np.sqrt(np.maximum(spread * jets[BOTTOM] * share(jets[BOTTOM], jets.sum(axis=0)), 0)) * np.isfinite(
            measured
        )
        delta = np.nan_to_num(share(measured - simulated, spread), posinf=0.0, neginf=0.0)
        centres, at = (
            np.log(own / self.axis.centres[0]) if self.axis.variable == "pt" else own for own in (self.axis.centres, at)
        )
        coefficients = np.linalg.pinv(np.vander(centres, _DEGREE + 1) * roots[..., None]) @ (roots * delta)[..., None]
        return np.asarray(coefficients[..., 0] @ np.vander(at, _DEGREE + 1).T)

    def estimate(self, data: Counts, mc: Counts, inputs: Inputs) -> Array:
        simulated, jets = np.nan_to_num(self.efficiency(mc, BOTTOM)[:, :-1]), mc["probes"].sum(axis=(0, 2))
        moved = simulated + self.displacement(data, mc, inputs, self.axis.centres) * simulated * (1 - simulated)
        b_jets = data["probes"].sum(axis=0) * share(jets[BOTTOM], jets.sum(axis=0))
        return np.asarray(with_inclusive(moved * b_jets) / with_inclusive(b_jets))


def transport_map(data: Data, simulation: Simulation, tagger: Scorer, inputs: Given | None = None) -> ScoreMap:
    """The map for b jets, linear between knots at the working points and at further cuts. Untaggable jets stay.

    `inputs` are other flavours' factors at the working points, and are interpolated between those.
    """
    fine = list(ScoreBins.of(tagger, simulation).working_points.values())[1:]
    method, cuts = Transport(), np.array(fine, np.float32)
    setup = Setup(method, simulation, ScoreBins(tagger.name, {str(i): cut for i, cut in enumerate(fine)}))
    points, given = list(tagger.working_points.values()), Setup(method, simulation, tagger).full_inputs(inputs or {})
    factors = {name: np.array([np.interp(cuts, points, column) for column in own.T]).T for name, own in given.items()}
    filled = Histograms.fill(setup.selection(data.tables))
    edges = np.geomspace(method.axis.edges[0], method.axis.edges[-1], _PT_BINS + 1)
    if not len(filled.events):
        raise InputError("the data have no probe jets, onto whose scores the simulation could be mapped")
    counts, centres = filled.counts(np.ones(len(filled.events))), np.sqrt(edges[1:] * edges[:-1])
    with np.errstate(divide="ignore", invalid="ignore"):
        at = centres.clip(*method.axis.centres[[0, -1]])
        delta = method.displacement(counts, setup.counts_of(simulation, data.luminosity), factors, at)

    b_jets, scores = labelled_jets(simulation, "b"), simulation.tables["scores"][tagger.name]
    taggable = scores[simulation.tables["jets"]["taggable"]]
    low, high, knots = min(taggable.min(), cuts[0]) - 1e-3, max(taggable.max(), cuts[-1]) + 1e-3, []
    for centre, own in zip(centres, delta.T, strict=True):
        weight = simulation.jet_weight[b_jets] * np.exp(
            -0.5 * (np.log(simulation.tables["jets"]["pt"][b_jets] / centre) / _BANDWIDTH) ** 2
        )
        above = passing_shares(scores[b_jets], weight, cuts)
        knots.append(
            quantiles(scores[b_jets], weight, np.sort(1 - above - own * above * (1 - above)).clip(0, 1)).clip(low)
        )
    sources = np.c_[np.full(_PT_BINS, low), knots, np.full(_PT_BINS, high)] + 1e-9 * np.arange(
        len(cuts) + 2
    )  # never equal
    return ScoreMap(tagger.name, FLAVOURS["b"], tuple(edges.tolist()), sources, np.r_[low, cuts, high])
