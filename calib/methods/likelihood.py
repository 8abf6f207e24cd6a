"""The combinatorial likelihood in dilepton ttbar with two or three jets (ATLAS PERF-2016-05, section 6.2).

An event whose jets lie in the bins k_1..k_n and pass or fail a working point as t_1..t_n has the probability

    sum over flavours f_1..f_n of  P(f_1..f_n, k_1..k_n) prod_i P(t_i | f_i, k_i),

where a flavour is b or not b. P(t | b, k) is fitted, and the rest is simulated. The assumptions: the simulation knows
the flavours of the jets, and given their flavours and bins the jets are tagged independently.
"""

from collections.abc import Mapping
from functools import cache, partial
from itertools import combinations_with_replacement, product

import numpy as np

from tagbed.calib import systematics
from tagbed.calib.fit.likelihood import Likelihood, free_parameters
from tagbed.calib.fit.minimise import fitted_values
from tagbed.calib.histograms import Counts, Entries, fittable
from tagbed.calib.method import (
    CountsProbes,
    Scorer,
    Selection,
    in_intervals,
    score_interval,
    share,
    tagged,
    tagged_non_b,
    with_inclusive,
)
from tagbed.calib.methods import atlas, recipes
from tagbed.calib.samples import BOTTOM, Simulation
from tagbed.calib.selections import Events
from tagbed.calib.systematics import Inputs
from tagbed.core.rounding import difference
from tagbed.core.tables import Array, Batch

JET_COUNTS = (2, 3)
_MET, _LEAST_MASS, _Z_WINDOW = 60.0, 50.0, (80.0, 100.0)
_TTBAR, _Z = 0, 1  # on the axis of processes, as the recipe has them


def _in_z_window(events: Events) -> Array:
    mass = events.dilepton_mass
    return np.asarray(~events.e_mu & (mass > _Z_WINDOW[0]) & (mass < _Z_WINDOW[1]))


def top_like(events: Events) -> Events:
    """Table 2 without the charges and the BDT."""
    same_flavour = (events.met > _MET) & (events.dilepton_mass > _LEAST_MASS) & ~_in_z_window(events)
    return events.where(events.e_mu | same_flavour)


def _control_regions(events: Events) -> Entries:
    """Table 4, as [channel: e mu or same flavour, region: ttbar or Z]."""
    events = events.where(events.opposite_sign)
    top, z = top_like(events), events.where(_in_z_window(events))
    members = [top.index[top.e_mu], z.index, top.index[~top.e_mu], z.index[z.met > _MET]]
    cell = np.divmod(np.repeat(np.arange(4), [len(part) for part in members]), 2)
    return Entries((2, 2), cell, np.concatenate(members), ())


@cache
def _bin_sets(bins: int, jets: int) -> Array:
    """The bins that an event's jets can lie in, as [set, jet] in rising order."""
    return np.array(list(combinations_with_replacement(range(bins), jets)))


@cache
def _patterns(jets: int) -> Array:
    """All rows of 0 and 1, as [pattern, jet]: which jets are b jets, or which are tagged."""
    return np.array(list(product((0, 1), repeat=jets)))


def _for_each_jet(matrix: Array, jets: int) -> Array:
    """The Kronecker power of matrices [..., new, old], which acts on the flattened axes of several jets."""
    power = matrix
    for _ in range(jets - 1):
        joined = power[..., :, None, :, None] * matrix[..., None, :, None, :]
        power = joined.reshape(*matrix.shape[:-2], -1, power.shape[-1] * matrix.shape[-1])
    return power


@cache
def _b_patterns(jets: int) -> Array:
    return _for_each_jet(np.array([[1.0, 1.0, 0.0], [0.0, 0.0, 1.0]]), jets)


@cache
def _tag_patterns(points: int, jets: int) -> Array:
    passes = np.arange(points + 1) > np.arange(points)[:, None]
    return _for_each_jet(np.stack([~passes, passes], axis=1).astype(float), jets)


@cache
def _factors(points: int, bins: int, jets: int) -> Array:
    """The factors eff and 1 - eff of `Likelihood.of_products`, as [point, set, tag pattern, b pattern, jet]."""
    parameter = (bins * np.arange(points)[:, None, None] + _bin_sets(bins, jets))[:, :, None, None, :]
    return np.where(_patterns(jets), 2 * parameter + 1 - _patterns(jets)[:, None], -1)


def _determinant(first: Array, second: Array) -> float:
    """Of the 2 x 2 matrix with these columns."""
    return float(difference(first[0] * second[1], first[1] * second[0]))


def _normalisations(seen: Array, simulated: Array) -> Array:
    """Factors [process, channel] that make ttbar and Z match both control regions; 1 for Z where its is empty."""
    factors, floated = np.ones(simulated.shape[:2]), simulated[[_TTBAR, _Z]]
    rest = difference(seen, simulated[2:].sum(axis=0))
    for channel in range(2):
        ttbar, z = floated[:, channel]
        if (determinant := _determinant(ttbar, z)) > 0:  # Cramer's rule
            factors[_TTBAR, channel] = _determinant(rest[channel], z) / determinant
            factors[_Z, channel] = _determinant(ttbar, rest[channel]) / determinant
        elif ttbar[0] > 0:
            factors[_TTBAR, channel] = difference(rest[channel, 0], z[0]) / ttbar[0]
    return np.maximum(factors, 0.0)


def mistag_rates(jets: Array, inputs: Inputs) -> Array:
    """From counts [flavour, score interval, bin], the tag rates of light and c jets together, of at most 1."""
    rates = share(tagged_non_b(jets, inputs), jets[:BOTTOM].sum(axis=(0, 1)))
    return np.where(difference(1.0, rates) > 0, rates, 1.0)


class CombinatorialLikelihood(CountsProbes):
    name = "likelihood"
    description = "b-jet efficiency from a fit of the tags of all jets in dilepton ttbar events (ATLAS)"
    axis = atlas.PT_BINS
    sources = (*atlas.SOURCES, systematics.NonClosure())
    recipe = recipes.DILEPTON
    breaking = recipes.MORE_LIGHT_JETS

    bdt_efficiency = 0.8  # for events with two b jets

    def selection(self, simulation: Simulation, tagger: Scorer) -> Selection:
        events = top_like(atlas.dileptons(simulation.tables))
        bdts = {
            n: atlas.EventBDT.train(
                atlas.likelihood_inputs,
                events.with_jets(n, atlas.threshold(self.axis)),
                simulation,
                self.bdt_efficiency,
            )
            for n in JET_COUNTS
        }
        return partial(self._histograms, tagger, bdts)

    def _histograms(self, tagger: Scorer, bdts: Mapping[int, atlas.EventBDT], tables: Batch) -> dict[str, Entries]:
        """Jets outside the axis go into one more bin, whose efficiency is fitted but not reported."""
        n_bins, n_intervals = len(self.axis) + 1, len(tagger.working_points) + 1
        bins, intervals = self.axis.of_jets(tables) % n_bins, score_interval(tables["scores"][tagger.name], tagger)
        leptons, entries, selected = atlas.dileptons(tables), {}, []
        for n, bdt in bdts.items():
            events = leptons.with_jets(n, atlas.threshold(self.axis))
            entries[f"control_{n}"] = _control_regions(events)
            events = bdt.passing(top_like(events))
            rows = np.take_along_axis(events.jets, np.argsort(bins[events.jets], axis=1, kind="stable"), axis=1)
            sets = _bin_sets(n_bins, n)
            bin_set = np.searchsorted(*(np.ravel_multi_index(tuple(k.T), (n_bins,) * n) for k in (sets, bins[rows])))
            channel, opposite = (~events.e_mu).astype(int), events.opposite_sign
            entries[f"same_sign_{n}"] = Entries((len(sets),), (bin_set[~opposite],), events.index[~opposite], ())
            rows, bin_set, channel, index = (values[opposite] for values in (rows, bin_set, channel, events.index))
            entries[f"flavours_{n}"] = Entries((2, len(sets)), (channel, bin_set), index, tuple(rows.T))
            scores = np.ravel_multi_index(tuple(intervals[rows].T), (n_intervals,) * n)
            entries[f"tags_{n}"] = Entries((len(sets), n_intervals**n), (bin_set, scores), index, ())
            selected.append(rows.ravel())
        rows = np.concatenate(selected)
        for name, own, size in (
            ("probes", bins[rows] < n_bins - 1, n_bins - 1),
            ("outside", bins[rows] == n_bins - 1, 1),
        ):
            cell = intervals[rows[own]], bins[rows[own]] % (n_bins - 1)
            entries[name] = Entries((n_intervals, size), cell, tables["jets"].event_index[rows[own]], (rows[own],))
        return entries

    def _flavours(self, data: Counts, mc: Counts, inputs: Inputs, n: int) -> Array:
        """The expected events [set, b pattern]. Those with a false lepton have no b jet, as in the paper."""
        factors = _normalisations(data[f"control_{n}"], mc[f"control_{n}"][:, 0])
        events = np.einsum("pc,bpcs->sb", factors, np.tensordot(_b_patterns(n), mc[f"flavours_{n}"], (1, 1)))
        fake_leptons = difference(data[f"same_sign_{n}"], mc[f"same_sign_{n}"].sum(axis=(0, 1)))
        events[:, 0] = difference(events[:, 0], -inputs.get(atlas.FALSE_LEPTONS, 1.0) * fake_leptons)
        return np.asarray(np.maximum(events, 0.0))

    def estimate(self, data: Counts, mc: Counts, inputs: Inputs) -> Array:
        jets = np.concatenate([mc["probes"], mc["outside"]], axis=-1).sum(axis=0)
        padded = {name: np.c_[inputs[name], inputs[name].mean(axis=1)] for name in self.inputs}
        mistag = mistag_rates(jets, padded)
        points, bins = mistag.shape
        start = share(tagged(jets[BOTTOM]), jets[BOTTOM].sum(axis=0), 0.5).clip(0.05, 0.95)
        parameters, parts = free_parameters(start.ravel(), 0.0, 1.0), []
        for n in JET_COUNTS:
            # For each jet, [fails or passes][not b or b]: its probability, or 1 where a fitted factor stands for it.
            chance = np.ones((points, bins, 2, 2))
            chance[..., 0, 0], chance[..., 1, 0] = 1 - mistag, mistag
            nominal = self._flavours(data, mc, inputs, n)[:, None, :]
            for bin_of_jet, bit in zip(_bin_sets(bins, n).T, _patterns(n).T, strict=True):
                nominal = nominal * chance[:, :, bit[:, None], bit][:, bin_of_jet]
            seen = fittable(data[f"tags_{n}"] @ _tag_patterns(points, n).transpose(0, 2, 1))
            parts.append(Likelihood.of_products(parameters, _factors(points, bins, n), nominal, seen))
        efficiency = fitted_values(Likelihood.joint(parts)).reshape(points, bins)[:, :-1]
        simulated = jets[..., :-1].sum(axis=1)
        b_jets = data["probes"].sum(axis=0) * share(simulated[BOTTOM], simulated.sum(axis=0))
        return np.asarray(with_inclusive(efficiency * b_jets) / with_inclusive(b_jets))

    def expect(self, efficiency: Array, fractions: Array, jets: float) -> Counts:
        """Independent jets, of ttbar and of a Z background with a fifth of the odds for a b jet."""
        bins, counts = len(self.axis) + 1, {}
        odds, yields = fractions * np.array([[1, 1, 1], [1, 1, 0.2]]), jets / sum(JET_COUNTS) * np.array([0.9, 0.1])
        shares = odds / odds.sum(axis=1, keepdims=True)
        for n in JET_COUNTS:
            sets = len(_bin_sets(bins, n))
            flavours = yields[:, None] * _for_each_jet(shares[:, None], n)[:, 0] / sets
            scores = flavours @ _for_each_jet(in_intervals(efficiency), n)
            counts[f"flavours_{n}"] = np.multiply.outer(flavours, np.full((2, sets), 0.5))
            counts[f"tags_{n}"] = np.repeat(scores[:, None, None], sets, axis=2)
            counts[f"control_{n}"] = jets * np.array([[[[1.0, 0.1]] * 2], [[[0.1, 1.0]] * 2]])
            counts[f"same_sign_{n}"] = np.zeros((2, 1, sets))
        each = np.einsum(
            "p,pf,fs,b->pfsb", yields, shares, in_intervals(efficiency), np.full(bins, sum(JET_COUNTS) / bins)
        )
        return counts | {"probes": each[..., :-1], "outside": each[..., -1:]}
