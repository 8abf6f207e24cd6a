"""System-8 in muon jets (CMS-BTV-16-002, section 8.4, equation 16).

Jets are counted with and without three requirements: a tagged jet on the other side (sample p of sample n), the tag,
and a muon with pTrel above 0.8 GeV. Each of the eight counts is a sum over b jets and others of

    yield in the sample x eff_tag x eff_ptrel x correlation factors,

with a factor for each pair of requirements: beta, delta and kappa_b for b jets, and alpha, gamma and kappa for the
others. The assumption: the simulation knows those six. The eight unknowns are four yields and four efficiencies.
"""

from dataclasses import replace
from functools import partial, reduce

import numpy as np

from tagbed.calib import systematics
from tagbed.calib.axes import Axis
from tagbed.calib.histograms import Counts, Entries
from tagbed.calib.method import Scorer, Selection, in_intervals, tagged
from tagbed.calib.methods import muon_jets
from tagbed.calib.methods.muon_jets import MuonJets, OnMuonJets
from tagbed.calib.samples import BOTTOM, Simulation
from tagbed.calib.systematics import Inputs
from tagbed.core.tables import Array, Batch

KAPPA_B, BETA = "kappa_b", "beta"
_STEPS, _SOLVED, _DAMPING, _MOST_CHI2 = 20, 1e-9, 0.5, 25.0
# From the eight counts to the jets that meet exactly those requirements.
_DISJOINT = reduce(np.kron, [np.array([[1.0, -1.0], [0.0, 1.0]])] * 3)


def _eight(counts: Array) -> Array:
    """From [..., away tag, pTrel, score interval, bin] to [..., working point, bin, away tag, pTrel, tag].

    On each of the last three axes, 0 is without the requirement and 1 with it.
    """
    counts = np.stack(np.broadcast_arrays(counts.sum(axis=-2, keepdims=True), tagged(counts)), axis=-1)
    counts = np.moveaxis(counts, (-5, -4), (-3, -2))
    return np.asarray(np.flip(np.flip(counts, (-3, -2)).cumsum(axis=-3).cumsum(axis=-2), (-3, -2)))


def _correlations(counts: Array, kappa: Array, beta: Array) -> Array:
    """For each of the eight counts, the product of its correlation factors. Two of them can be scaled."""
    n = counts[..., 0, 0, 0]
    away, pt_rel, tag = counts[..., 1, 0, 0], counts[..., 0, 1, 0], counts[..., 0, 0, 1]
    factors = np.ones(counts.shape)
    factors[..., 0, 1, 1] = kappa * counts[..., 0, 1, 1] * n / (pt_rel * tag)
    factors[..., 1, 0, 1] = beta * counts[..., 1, 0, 1] * n / (away * tag)
    factors[..., 1, 1, 0] = counts[..., 1, 1, 0] * n / (away * pt_rel)
    factors[..., 1, 1, 1] = factors[..., 0, 1, 1] * factors[..., 1, 0, 1] * factors[..., 1, 1, 0]
    return np.nan_to_num(factors, nan=1.0, posinf=1.0)


def _uncorrelated(counts: Array) -> Array:
    """The solution [flavour, ..., (n, p, eff_ptrel, eff_tag)] if all six factors are 1, with the b jets first.

    The matrices [pTrel, tag] of the two samples are R diag(n) T' and R diag(p) T', with columns (1, eff) in R and T.
    So R holds the eigenvectors of P N^-1. Of the two ways to name the flavours, the physical one gives b jets the
    larger eff_ptrel.
    """
    n, p = counts[..., 0, :, :], counts[..., 1, :, :]
    ratios, vectors = (part.real for part in np.linalg.eig(np.nan_to_num(p @ np.linalg.pinv(n))))
    vectors = np.nan_to_num(vectors / vectors[..., :1, :], posinf=0.0, neginf=0.0)
    rest = np.linalg.pinv(vectors) @ n
    found = np.stack([rest[..., 0], ratios * rest[..., 0], vectors[..., 1, :], rest[..., 1] / rest[..., 0]], axis=-1)
    return np.moveaxis(np.where(found[..., :1, 2:3] > found[..., 1:, 2:3], found, found[..., ::-1, :]), -2, 0)


def _predicted(unknowns: Array, factors: Array) -> tuple[Array, Array]:
    """Each flavour's eight counts [flavour, ..., 8], and their derivatives [flavour, ..., 8, unknown]."""
    away, pt_rel, tag = np.indices((2, 2, 2)).reshape(3, 8)
    n, p, eff_pt_rel, eff_tag = np.moveaxis(unknowns[..., None], -2, 0)
    size, first, second = np.where(away, p, n), np.where(pt_rel, eff_pt_rel, 1), np.where(tag, eff_tag, 1)
    slopes = [(1 - away) * first * second, away * first * second, pt_rel * size * second, tag * size * first]
    factors = factors.reshape(size.shape)
    return factors * size * first * second, factors[..., None] * np.stack(slopes, axis=-1)


def solve(counts: Array, factors: Array, simulated: Array) -> Array:
    """eff_tag of b jets; NaN where no solution with a share of both flavours describes the counts.

    Noise can leave the equations without a real root, so their chi-square in the eight disjoint cells is minimised,
    by Levenberg-Marquardt steps whose damping vanishes at a root. They start from the solution for counts from which
    the simulation's correlations have been divided out. Sample p holds so few other jets that noise may take their
    yield below 0; refusing that would bias the rest.
    """
    total = counts[..., 0, 0, 0]
    counts = np.nan_to_num(counts / total[..., None, None, None])
    without = np.sum(simulated / np.where(factors > 0, factors, 1), axis=0) / simulated.sum(axis=0)
    unknowns = np.nan_to_num(_uncorrelated(counts * np.nan_to_num(without, nan=1.0))).clip(0.01, 0.99)
    counts = counts.reshape(*total.shape, 8, 1)
    whiten = _DISJOINT / np.sqrt(np.maximum(_DISJOINT @ counts, 1 / np.maximum(total, 1)[..., None, None]))
    for _ in range(_STEPS):
        predicted, slopes = _predicted(unknowns, factors)
        missing = whiten @ (counts - predicted.sum(axis=0)[..., None])
        jacobian = whiten @ np.concatenate([*slopes], axis=-1)
        size = np.linalg.norm(missing, axis=-2, keepdims=True)
        if size.max() < _SOLVED:
            break
        step = np.linalg.solve(jacobian.mT @ jacobian + (_DAMPING * size + 1e-14) * np.eye(8), jacobian.mT @ missing)
        unknowns = unknowns + np.stack(np.split(step[..., 0], 2, axis=-1))
    physical = (total * size[..., 0, 0] ** 2 < _MOST_CHI2) & (unknowns[..., 0].min(axis=0) > 0)
    physical &= (unknowns[0, ..., 1] > 0) & (unknowns[0, ..., 2] > unknowns[1, ..., 2])
    return np.where(physical, unknowns[0, ..., 3], np.nan)


class System8(OnMuonJets):
    name = "system8"
    description = "b-jet efficiency from eight counts of jets with a muon, without templates (CMS)"
    axis = Axis("pt", (20.0, 140.0))  # above 80 GeV alone, pTrel parts the flavours too little for a stable solution
    sources = (
        *muon_jets.SOURCES,
        *muon_jets.SELECTION_SOURCES,
        systematics.Reselected("pt_rel_cut", ({"pt_rel_cut": 0.5}, {"pt_rel_cut": 1.2})),
        systematics.NonClosure(),  # equation 16 has no factor for all three requirements together
    )
    recipe = replace(muon_jets.RECIPE, helpers=("jbp",))
    severe = "blurred"

    pt_rel_cut = 0.8
    scaled = {KAPPA_B: 1.0, BETA: 1.0}

    def selection(self, simulation: Simulation, tagger: Scorer) -> Selection:
        return partial(self._histograms, tagger, simulation.helper("jbp"))

    def _histograms(self, tagger: Scorer, jbp: Scorer, tables: Batch) -> dict[str, Entries]:
        found, shape = MuonJets.of(self, tables, tagger, jbp), (2, 2, len(tagger.working_points) + 1, len(self.axis))
        cell = (1 * found.away_tagged, 1 * (found.pt_rel > self.pt_rel_cut), found.intervals, found.bins)
        return {"probes": Entries(shape, cell, found.event, (found.rows,))}

    def estimate(self, data: Counts, mc: Counts, inputs: Inputs) -> Array:
        probes = mc["probes"].sum(axis=0)
        simulated = _eight(np.stack([probes[BOTTOM], probes[:BOTTOM].sum(axis=0)]))
        kappa, beta = (np.array([self.scaled[name], 1.0])[:, None, None] for name in (KAPPA_B, BETA))
        return self.averaged(solve(_eight(data["probes"]), _correlations(simulated, kappa, beta), simulated))

    def expect(self, efficiency: Array, fractions: Array, jets: float) -> Counts:
        spectrum = np.full((1, len(self.axis)), jets / len(self.axis))
        away, pt_rel = (np.array([[1 - own, own] for own in rates]) for rates in ((0.05, 0.05, 0.3), (0.3, 0.3, 0.7)))
        return {
            "probes": np.einsum("pb,f,fa,fr,fs->pfarsb", spectrum, fractions, away, pt_rel, in_intervals(efficiency))
        }
