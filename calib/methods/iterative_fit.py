"""IterativeFit: the score's distribution for b and light jets together (CMS-BTV-16-002, section 8.5).

In dilepton events with two jets, one jet is the tag and the other the probe. With a tagged tag, away from the Z peak,
the probes are mostly b jets. With a vetoed tag, on the peak, they are mostly light. In each region the simulation is
normalised to the data and the other flavours are subtracted:

    SF_b(score, pT) = (data - MC_c - MC_light) / MC_b,    and likewise SF_light.

Each needs the other, so both are iterated. The assumption: the simulation knows the probes' flavours.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from tagbed.calib import systematics
from tagbed.calib.axes import Axis
from tagbed.calib.histograms import Counts, Entries, by_flavours
from tagbed.calib.method import (
    Method,
    Scorer,
    Selection,
    in_intervals,
    medium,
    score_interval,
    share,
    tag_rate,
    tagged,
    tagged_or_not,
)
from tagbed.calib.methods import cms, recipes
from tagbed.calib.samples import BOTTOM, CHARM, FLAVOURS, LIGHT, Simulation
from tagbed.calib.selections import JET_PT, Z_MASS, Events
from tagbed.calib.systematics import Inputs, Source
from tagbed.core.errors import choose
from tagbed.core.tables import Array, Batch

REGIONS = {BOTTOM: "top", LIGHT: "z"}  # the histogram that measures each flavour
CONTAMINATION = {BOTTOM: "lf", LIGHT: "hf"}  # the source that varies the other flavours in it, by CMS's name

_LEPTON_PT, _Z_WINDOW, _MET = (25.0, 15.0), 10.0, 30.0
_ITERATIONS, _STABLE = 200, 1e-9
_FULL_STEPS = 20  # later ones go half the way, which has the same solution and calms thin bins that swing about it
_LARGEST_FACTOR = 1e3  # that a bin may hand to the next iteration, should a thin one run away


def probes_by_label(labelled: Counts, flavour: int) -> Array:
    """[score interval, bin], from the flavour's own region; c jets from both."""
    regions = [REGIONS[flavour]] if flavour in REGIONS else REGIONS.values()
    return np.asarray(sum(by_flavours(labelled[name])[:, flavour].sum(axis=(0, 1, 2)) for name in regions))


def _tags_of_probes(labelled: Array) -> Array:
    """A region's pairs as [tag's cell, probe's cell], where a cell is a flavour, score interval and bin.

    Each cell of probes keeps its count, and shares it among the tags by the sizes of their counts. That changes nothing
    unless negative weights leave a count below 0, with which the tags' factors could turn the probes' count through 0
    and make the iteration chaotic.
    """
    pairs = by_flavours(labelled).transpose(0, 2, 3, 1, 4, 5)
    pairs = pairs.reshape(math.prod(pairs.shape[:3]), -1)
    return np.asarray(np.abs(pairs) * share(pairs.sum(axis=0), np.abs(pairs).sum(axis=0)))


def iterate(data: Counts, mc: Counts, inputs: Inputs) -> tuple[Array, Array]:
    """The scale factors [flavour, score interval, bin], and the probes of that flavour in data.

    A factor is NaN where the simulation has no probe of its flavour.
    """
    charm = probes_by_label(mc, CHARM)
    passing = np.minimum.accumulate(np.vstack([charm.sum(axis=0), inputs["c"] * tagged(charm)]))
    factors, found = np.ones((len(FLAVOURS), *charm.shape)), np.zeros((len(FLAVOURS), *charm.shape))
    factors[CHARM] = share(-np.diff(passing, axis=0, append=0.0), charm, 1.0)
    used = factors.copy()
    pairs = {f: _tags_of_probes(mc[name]) for f, name in REGIONS.items()}
    seen = {f: data[name].sum(axis=(0, 1)) for f, name in REGIONS.items()}
    for iteration in range(_ITERATIONS):
        before = used.copy()
        for f in REGIONS:
            simulated = (used.ravel() @ pairs[f]).reshape(used.shape)  # with the tags' factors
            others = inputs.get(CONTAMINATION[f], 1.0) * ((used * simulated).sum(axis=0) - used[f] * simulated[f])
            norm = share(seen[f].sum(axis=0), (simulated[f] + others).sum(axis=0))
            found[f] = seen[f] - norm * others
            factors[f] = share(found[f], norm * simulated[f], np.nan)
            limited = np.where(np.isnan(factors[f]), 1.0, factors[f].clip(0.0, _LARGEST_FACTOR))
            used[f] = limited if iteration < _FULL_STEPS else (used[f] + limited) / 2
        if np.abs(used - before).max() < _STABLE:
            break
    return factors, found


class IterativeFit(Method):
    """At working points, as section 8.6 compares it with other methods. `tagbed.calib.shapes` gives the whole shape."""

    name = "iterative_fit"
    description = "b-jet and light-jet score distributions from dilepton ttbar and Z + jets together (CMS)"
    inputs: tuple[str, ...] = ("c",)
    axis = Axis("pt", (20.0, 30.0, 50.0, 70.0, 100.0, 1000.0))
    sources: Sequence[Source] = (
        *(systematics.Parameter(name, 0.2) for name in CONTAMINATION.values()),
        systematics.JetEnergyScale(0.03, JET_PT),
        systematics.InputFactor("c", 0.1),
    )
    recipe = recipes.DILEPTON
    breaking = recipes.MORE_LIGHT_JETS

    def __init__(self, flavour: str = "b") -> None:
        self.flavour = choose("flavour for iterative_fit", flavour, ("b", "light"))
        self._index = list(FLAVOURS).index(self.flavour)

    def selection(self, simulation: Simulation, tagger: Scorer) -> Selection:
        return partial(self.histograms, tagger, tagger)

    def histograms(self, tagger: Scorer, binning: Scorer, tables: Batch) -> dict[str, Entries]:
        """The tags are cut at the tagger's working points, and both jets are counted between those of `binning`."""
        events = Events.with_leptons(tables, _LEPTON_PT, cms.TRIGGERS).with_jets(2)
        scores, bins = tables["scores"][tagger.name], self.axis.of_jets(tables)
        events = events.where(events.opposite_sign & (bins[events.jets] >= 0).all(axis=1))
        on_peak, points = np.abs(events.dilepton_mass - Z_MASS) < _Z_WINDOW, score_interval(scores[events.jets], tagger)
        tags = {
            "top": (points > medium(tagger)) & events.each_jet(events.e_mu | (~on_peak & (events.met > _MET))),
            "z": (points == 0) & events.each_jet(~events.e_mu & on_peak & (events.met < _MET)),
        }

        def pairs(is_tag: Array) -> Entries:
            tag, probe = events.jets[is_tag], events.jets[:, ::-1][is_tag]
            cell = [part for rows in (tag, probe) for part in (score_interval(scores[rows], binning), bins[rows])]
            shape = (len(binning.working_points) + 1, len(self.axis)) * 2
            return Entries(shape, tuple(cell), events.each_jet(events.index)[is_tag], (tag, probe))

        return {name: pairs(is_tag) for name, is_tag in tags.items()}

    def estimate(self, data: Counts, mc: Counts, inputs: Inputs) -> Array:
        return tag_rate(iterate(data, mc, inputs)[1][self._index])

    def efficiency(self, labelled: Counts, flavour: int) -> Array:
        return tag_rate(probes_by_label(labelled, flavour))

    def support(self, counts: Counts) -> Array:
        return tagged_or_not(counts[REGIONS[self._index]].sum(axis=(0, 1)))

    def expect(self, efficiency: Array, fractions: Array, jets: float) -> Counts:
        """Independent jets. Each region has ten times the drawn share of its own flavour."""
        intervals, spectrum = np.arange(efficiency.shape[1] + 1), np.full(len(self.axis), 1 / len(self.axis))
        is_tag, counts = {BOTTOM: intervals > efficiency.shape[1] // 2, LIGHT: intervals == 0}, {}
        for flavour, name in REGIONS.items():
            shares = fractions * np.where(np.arange(len(FLAVOURS)) == flavour, 10, 1)
            jet = np.einsum("f,fs,b->fsb", shares / shares.sum(), in_intervals(efficiency), spectrum)
            pairs = jets * np.einsum("fsb,s,gtc->fgsbtc", jet, is_tag[flavour], jet)
            counts[name] = pairs.reshape(1, -1, *pairs.shape[2:])
        return counts
