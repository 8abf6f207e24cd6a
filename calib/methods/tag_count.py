"""Two-tag counting in dilepton ttbar with exactly two jets (CMS-BTV-16-002, section 8.4, equation 19).

The share of events whose jets are both tagged is

    F_2 = f_bb eff_b^2 + F_non-b,

where f_bb is the share with two b jets. The assumption: the simulation knows f_bb and, once corrected by the scale
factors, the double tags F_non-b of the other events. In a bin, both jets lie in that bin.
"""

from functools import partial

import numpy as np

from tagbed.calib import systematics
from tagbed.calib.histograms import Counts, Entries, by_flavours
from tagbed.calib.method import CountsProbes, Scorer, Selection, in_intervals, score_interval, tagged, tagged_or_not
from tagbed.calib.methods import cms, recipes
from tagbed.calib.samples import BOTTOM, FLAVOURS, Simulation
from tagbed.calib.selections import Z_MASS, Events
from tagbed.calib.systematics import Inputs
from tagbed.core.tables import Array, Batch

NON_B = "non_b_double_tags"
_LEAST_MASS, _Z_VETO, _MET = 12.0, 10.0, 50.0


def _by_bin(pairs: Array) -> Array:
    """From counts [..., first jet's bin, second jet's bin]: those with both in one bin, then all."""
    return np.concatenate([np.diagonal(pairs, axis1=-2, axis2=-1), pairs.sum(axis=(-2, -1))[..., None]], axis=-1)


def _both_tagged(pairs: Array) -> Array:
    """From counts [..., the lower of the score intervals, bin, bin]: [..., working point, bin, bin]."""
    return tagged(pairs.reshape(*pairs.shape[:-2], -1)).reshape(*pairs.shape[:-3], -1, *pairs.shape[-2:])


class TagCount(CountsProbes):
    name = "tag_count"
    description = "b-jet efficiency from the share of dilepton ttbar events with two tagged jets (CMS)"
    axis = cms.PT_BINS
    sources = (
        *cms.SOURCES,
        systematics.Parameter(NON_B, 0.5),
        systematics.Normalisation("z_jets", 0.5),
        *(systematics.Normalisation(process, 0.3) for process in ("single_top", "diboson")),
    )
    recipe = recipes.DILEPTON
    breaking = recipes.MORE_LIGHT_JETS

    def selection(self, simulation: Simulation, tagger: Scorer) -> Selection:
        return partial(self._histograms, tagger)

    def _histograms(self, tagger: Scorer, tables: Batch) -> dict[str, Entries]:
        events = Events.with_leptons(tables, cms.DILEPTON_PT, cms.TRIGGERS).with_jets(2, cms.JET_PT)
        mass, bins = events.dilepton_mass, self.axis.of_jets(tables)
        not_z = events.e_mu | ((np.abs(mass - Z_MASS) > _Z_VETO) & (events.met > _MET))
        events = events.where(
            events.opposite_sign & (mass > _LEAST_MASS) & not_z & (bins[events.jets] >= 0).all(axis=1)
        )
        rows, shape = events.jets, (len(tagger.working_points) + 1, len(self.axis))
        intervals, bins = score_interval(tables["scores"][tagger.name][rows], tagger), bins[rows]
        return {
            "pairs": Entries((*shape, len(self.axis)), (intervals.min(axis=1), *bins.T), events.index, tuple(rows.T)),
            "probes": Entries(shape, (intervals.ravel(), bins.ravel()), events.index.repeat(2), (rows.ravel(),)),
        }

    def estimate(self, data: Counts, mc: Counts, inputs: Inputs) -> Array:
        """The b jet of a mixed pair gets the unknown factor too, so the equation is a quadratic in that factor."""
        pairs = by_flavours(mc["pairs"])
        factors = np.array([inputs["light"], inputs["c"], np.ones_like(inputs["c"])])
        double = _by_bin(np.einsum("fgwij,fwi,gwj->fgwij", _both_tagged(pairs), factors, factors))
        square = double[BOTTOM, BOTTOM]
        linear = inputs.get(NON_B, 1.0) * (double[BOTTOM, :BOTTOM] + double[:BOTTOM, BOTTOM]).sum(axis=0)
        constant = inputs.get(NON_B, 1.0) * double[:BOTTOM, :BOTTOM].sum(axis=(0, 1))
        share = _by_bin(_both_tagged(data["pairs"])) / _by_bin(data["pairs"].sum(axis=0))
        excess = share * _by_bin(pairs.sum(axis=(0, 1, 2))) - constant
        factor = (np.sqrt(linear**2 + 4 * square * excess) - linear) / (2 * square)
        return np.asarray(factor * self.efficiency(mc, BOTTOM))

    def efficiency(self, labelled: Counts, flavour: int) -> Array:
        """For b jets, the root of the share of their pairs that is tagged twice."""
        if flavour != BOTTOM:
            return super().efficiency(labelled, flavour)
        pairs = by_flavours(labelled["pairs"])[BOTTOM, BOTTOM]
        return np.asarray(np.sqrt(_by_bin(_both_tagged(pairs)) / _by_bin(pairs.sum(axis=0))))

    def support(self, counts: Counts) -> Array:
        return tagged_or_not(_by_bin(counts["pairs"]))[:, :-1]

    def expect(self, efficiency: Array, fractions: Array, jets: float) -> Counts:
        spectrum = np.full(len(self.axis), 1 / len(self.axis))
        lower = in_intervals(efficiency[:, None] * efficiency) * np.outer(fractions, fractions)[..., None]
        pairs = np.einsum("fs,i,j->fsij", lower.reshape(len(FLAVOURS) ** 2, -1), spectrum, spectrum)
        probes = np.einsum("f,fs,b->fsb", fractions, in_intervals(efficiency), spectrum)
        return {"pairs": jets / 2 * pairs[None], "probes": jets * probes[None]}
