"""The c jets of hadronic W decays in single-lepton ttbar (CMS-BTV-16-002, section 8.3, equation 12).

Kinematics assign the four jets, and only then must the two b candidates be tagged. The other two are the probes: the
more energetic one and the other. In each bin of the assignment's likelihood, the events with none, either or both of
them tagged are fitted to

    sum over flavours f1, f2 of  N(f1, f2) P(tag 1 | f1) P(tag 2 | f2).

Both c-jet efficiencies are free, as are the yields with and without a b jet among the probes. The assumption: the
simulation knows the share of probes that are c jets, about a half of W decays.
"""

from functools import partial

import numpy as np

from tagbed.calib import systematics
from tagbed.calib.axes import Axis
from tagbed.calib.fit.likelihood import Likelihood, free_parameters
from tagbed.calib.fit.minimise import fitted_values
from tagbed.calib.histograms import Counts, Entries, by_flavours, fittable
from tagbed.calib.method import (
    Method,
    Scorer,
    Selection,
    in_intervals,
    score_interval,
    share,
    tag_rate,
    tagged,
    tagged_or_not,
)
from tagbed.calib.methods import cms, recipes
from tagbed.calib.methods.single_lepton_tnp import fitted_assignment, lepton_and_four_jets
from tagbed.calib.samples import BOTTOM, CHARM, FLAVOURS, Simulation
from tagbed.calib.selections.top_reconstruction import JetAssignment
from tagbed.calib.systematics import Inputs
from tagbed.core.rounding import difference
from tagbed.core.tables import Array, Batch

_TRANSVERSE_MASS = 50.0
_LEVELS = (0.2, 0.4, 0.65)  # the share of events below each edge in -ln lambda
# Of a point's four parameters. An efficiency that stopped at 0 or 1 would seem to have no error.
_BOUNDS = ((-0.5, -0.5, 0.0, 0.0), (1.5, 1.5, 10.0, 10.0))
_N_LAMBDA, _N_FLAVOURS = len(_LEVELS) + 1, len(FLAVOURS)


def _each_probe(labelled: Counts) -> Array:
    """[probe, flavour, score interval, the one bin]"""
    pairs = by_flavours(labelled["pairs"])
    return np.stack([pairs.sum(axis=(1, 2, 4)), pairs.sum(axis=(0, 2, 3))])[..., None]


def _factors(points: int) -> Array:
    """For `Likelihood.of_products`, as [point, bin of lambda, fails 1, fails 2, pair of flavours, factor].

    Each point has four parameters: the two c-jet efficiencies, and the yields without and with a b jet.
    """
    point, _, fails_1, fails_2, first, second = np.indices((points, 1, 2, 2, _N_FLAVOURS, _N_FLAVOURS))
    charm = [np.where(first == CHARM, 8 * point + fails_1, -1), np.where(second == CHARM, 8 * point + 2 + fails_2, -1)]
    factors = np.stack([*charm, 8 * point + 4 + 2 * (np.maximum(first, second) == BOTTOM)], axis=-1)
    return factors.reshape(points, 1, 2, 2, -1, 3)


class TtbarCharm(Method):
    name = "ttbar_charm"
    description = "c-jet efficiency from the hadronic W decays of ttbar events with one lepton (CMS)"
    flavour = "c"
    inputs = ("light", "b")
    axis = Axis("pt", (cms.JET_PT, 200.0))
    sources = (
        *(source for source in cms.SOURCES if source.name != "c_tag_rate"),
        *map(systematics.GeneratorWeight, ("pdf_gluon", "pdf_quark", "pdf_heavy")),
        systematics.InputFactor("b", 0.05),
        systematics.Normalisation("ttbar_semileptonic", 0.16),
        systematics.Normalisation("single_top", 0.5),
        systematics.Normalisation("w_jets", 0.2),
        systematics.Resimulated("top_mass"),
        systematics.NonClosure(),
    )
    recipe = recipes.SINGLE_LEPTON_CHARM
    severe = "blurred"
    breaking = recipes.MORE_LIGHT_JETS

    def selection(self, simulation: Simulation, tagger: Scorer) -> Selection:
        assignment, edges = fitted_assignment(simulation, _LEVELS)
        return partial(self._pairs, tagger, simulation.helper("csvv2"), assignment, edges)

    def _pairs(
        self, tagger: Scorer, b_tagger: Scorer, assignment: JetAssignment, edges: Array, tables: Batch
    ) -> dict[str, Entries]:
        events = lepton_and_four_jets(tables)
        events = events.where(events.transverse_mass > _TRANSVERSE_MASS)
        (jets, unlikely), cuts = assignment.best(events), b_tagger.working_points
        b_scores, probes = tables["scores"][b_tagger.name][jets[:, :2]], jets[:, 2:]
        kept = np.isfinite(unlikely) & (b_scores.min(axis=1) > cuts["L"]) & (b_scores.max(axis=1) > cuts["T"])
        kept &= (self.axis.of_jets(tables)[probes] >= 0).all(axis=1)
        momenta = tables["jets"]["pt"][probes] * np.cosh(tables["jets"]["eta"][probes])
        probes = np.take_along_axis(probes, np.argsort(-momenta, axis=1), axis=1)[kept]
        cell = (
            np.searchsorted(edges, unlikely[kept]),
            *score_interval(tables["scores"][tagger.name][probes], tagger).T,
        )
        shape = (_N_LAMBDA, *[len(tagger.working_points) + 1] * 2)
        return {"pairs": Entries(shape, cell, events.index[kept], tuple(probes.T))}

    def estimate(self, data: Counts, mc: Counts, inputs: Inputs) -> Array:
        probes, events = _each_probe(mc), by_flavours(mc["pairs"]).sum(axis=(3, 4))
        rates = share(tagged(probes), probes.sum(axis=2, keepdims=True))[..., 0]  # [probe, flavour, point]
        points, start = rates.shape[-1], rates[:, CHARM].clip(0.02, 0.98)
        rates = np.minimum(rates * [inputs["light"][:, 0], np.ones(points), inputs["b"][:, 0]], 1.0)
        chance = np.stack([rates, difference(1.0, rates)], axis=-1)
        chance[:, CHARM] = 1.0  # the fitted factors stand for these
        nominal = np.einsum("fgl,fwi,gwj->wlijfg", events * data["pairs"].sum() / events.sum(), chance[0], chance[1])
        passes = np.arange(points + 1) > np.arange(points)[:, None]
        outcomes = np.stack([passes, ~passes], axis=1).astype(float)
        seen = fittable(np.einsum("lst,wis,wjt->wlij", data["pairs"], outcomes, outcomes))
        parameters = free_parameters(np.c_[start.T, np.ones((points, 2))].ravel(), *np.tile(_BOUNDS, points))
        likelihood = Likelihood.of_products(parameters, _factors(points), nominal.reshape(*seen.shape, -1), seen)
        charm = probes[:, CHARM].sum(axis=(1, 2))
        efficiency = fitted_values(likelihood).reshape(points, 4)[:, :2] @ charm / charm.sum()
        return np.stack([efficiency, efficiency], axis=1)

    def efficiency(self, labelled: Counts, flavour: int) -> Array:
        return tag_rate(_each_probe(labelled)[:, flavour].sum(axis=0))

    def support(self, counts: Counts) -> Array:
        return tagged_or_not((counts["pairs"].sum(axis=(0, 1)) + counts["pairs"].sum(axis=(0, 2)))[:, None])

    def expect(self, efficiency: Array, fractions: Array, jets: float) -> Counts:
        """Independent probes; a pair with a b jet is the less likely assignment."""
        rising = np.arange(1, _N_LAMBDA + 1) / np.arange(1, _N_LAMBDA + 1).sum()
        shapes = np.where(
            (np.indices((_N_FLAVOURS, _N_FLAVOURS)).max(axis=0) == BOTTOM)[..., None], rising, rising[::-1]
        )
        each = fractions[:, None] * in_intervals(efficiency)
        pairs = jets / 2 * np.einsum("fgl,fs,gt->fglst", shapes, each, each)
        return {"pairs": pairs.reshape(1, -1, *pairs.shape[2:])}
