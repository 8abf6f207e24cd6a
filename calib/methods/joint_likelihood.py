"""The dilepton likelihood with fitted flavour fractions (the idea of ATLAS, EPJC 79 (2019) 970).

Each of an event's two leading jets is paired with a lepton. Top decay limits the mass m of a b jet's pair, and not
that of another. A b quark's own radiation respects that limit too; it matters less in events with a third jet, which
are therefore the only ones taken. With a jet's pT bin k and its interval s between the working points, the
expected events are

    N(k_1, k_2) sum over flavours of  MC(f_1, f_2, m_1, m_2, k_1, k_2) prod_i lambda(f_i, k_i) P(s_i | f_i, k_i),

where lambda is 1 for b jets. Events without a b jet are mostly no top quarks, and have one more factor. It, N, lambda
and P(s | b, k) are fitted, and so is the other jets' chance to pass the loosest point. The assumptions: the simulation
knows each flavour's distribution of m, and given their flavours and bins the jets are tagged independently.
"""

from functools import cache, partial

import numpy as np

from tagbed.calib import systematics
from tagbed.calib.axes import Axis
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
    with_inclusive,
)
from tagbed.calib.methods import atlas, recipes
from tagbed.calib.methods.likelihood import mistag_rates, top_like
from tagbed.calib.samples import BOTTOM, Simulation
from tagbed.calib.selections import central_jets, count_in_events
from tagbed.calib.systematics import Inputs
from tagbed.core.rounding import difference
from tagbed.core.tables import Array, Batch

_MASS_EDGES = (50.0, 140.0, 175.0)  # GeV; a b jet's pair ends at 153
_N_MASS, _MOST_FACTOR = len(_MASS_EDGES) + 1, 20.0
# The pairs of the axes [f_1, f_2, k_1, k_2, m_1, m_2] that stay correlated: those of one jet, and the jets' like ones.
_PAIRS, _SWEEPS = ((0, 4), (1, 5), (0, 2), (1, 3), (2, 4), (3, 5), (0, 1), (4, 5), (2, 3)), 6
_SUMMED = tuple(tuple(axis for axis in range(6) if axis not in pair) for pair in _PAIRS)
_IS_B = np.array([[1.0, 1.0, 0.0], [0.0, 0.0, 1.0]])


@cache
def _factors(points: int, bins: int) -> Array:
    """For `Likelihood.of_products`, as [k_1, k_2, masses, s_1, s_2, flavours, factor].

    The parameters are, for each bin, a b jet's chance to pass each point given that it passed the one before; then
    another jet's to pass the first; then lambda for each bin; then N; then the factor on the events without a b jet.
    """
    k, s, is_b, step = np.indices((bins, points + 1, 2, max(points, 2)))
    of_b = np.where((step <= s) & (step < points), 2 * (k * points + step) + (step == s), -1)
    of_other = np.select(
        [step == 0, step == 1], [2 * (bins * points + k) + (s == 0), 2 * (bins * (points + 1) + k)], -1
    )
    jet = np.where(is_b, of_b, of_other)
    k_1, k_2, s_1, s_2, f_1, f_2 = np.indices((bins, bins, points + 1, points + 1, 2, 2))
    norm = 2 * (bins * (points + 2) + k_1 * bins + k_2)
    no_b = np.where(f_1 + f_2 == 0, 2 * bins * (points + 2 + bins), -1)
    factors = np.concatenate([jet[k_1, s_1, f_1], jet[k_2, s_2, f_2], norm[..., None], no_b[..., None]], axis=-1)
    return factors.reshape(bins, bins, 1, points + 1, points + 1, 4, -1)


def _smoothed(events: Array) -> Array:
    """[f_1, f_2, k_1, k_2, masses], by proportional fitting to the margins of `_PAIRS`.

    Noise in a template makes the fit take too little of it, which would bias the b fraction upward.
    """
    counts = np.maximum(events, 0.0).reshape(*events.shape[:-1], _N_MASS, _N_MASS)
    fitted = np.ones(counts.shape)
    for summed, margin in [(summed, counts.sum(axis=summed, keepdims=True)) for summed in _SUMMED] * _SWEEPS:
        fitted *= share(margin, fitted.sum(axis=summed, keepdims=True))
    return fitted.reshape(events.shape)


def _empty_masses_merged(nominal: Array, seen: Array) -> tuple[Array, Array]:
    """The same likelihood in fewer terms: cells without events enter only through the sum of their expectations."""
    empty = nominal * (seen == 0)[..., None]
    return (
        np.concatenate([nominal - empty, empty.sum(axis=2, keepdims=True)], axis=2),
        np.concatenate([seen, np.zeros_like(seen[:, :, :1])], axis=2),
    )


class JointLikelihood(CountsProbes):
    name = "joint_likelihood"
    description = "b-jet efficiency and flavour fractions from one fit of dilepton ttbar (ATLAS, 2019)"
    axis = Axis("pt", atlas.PT_BINS.edges[1:])  # few b jets below 30 GeV are among the leading two
    sources = (
        *(source for source in atlas.SOURCES if source.name != atlas.FALSE_LEPTONS),
        systematics.Absent(atlas.FALSE_LEPTONS),
        systematics.NonClosure(),
    )
    recipe = recipes.DILEPTON
    # The b jets' pairs get masses that the simulation has only for other jets.
    breaking = recipes.MORE_LIGHT_JETS

    def selection(self, simulation: Simulation, tagger: Scorer) -> Selection:
        return partial(self._histograms, tagger)

    def _histograms(self, tagger: Scorer, tables: Batch) -> dict[str, Entries]:
        events = top_like(atlas.dileptons(tables)).with_jets(2, atlas.threshold(self.axis), or_more=True)
        bins = self.axis.of_jets(tables)
        third_jet = count_in_events(tables["jets"], central_jets(tables["jets"]))[events.index] > 2
        events = events.where(events.opposite_sign & third_jet & (bins[events.jets] >= 0).all(axis=1))
        straight, crossed = ((events.jet_vectors + events.lepton_vectors[:, order]).mass for order in ([0, 1], [1, 0]))
        nearer = np.sum(straight**2, axis=1, keepdims=True) < np.sum(crossed**2, axis=1, keepdims=True)
        masses = np.searchsorted(_MASS_EDGES, np.where(nearer, straight, crossed)) @ [_N_MASS, 1]
        rows, n_bins, n_intervals = events.jets, len(self.axis), len(tagger.working_points) + 1
        intervals, bins = score_interval(tables["scores"][tagger.name][rows], tagger), bins[rows]
        shape, cell = (n_bins, n_bins, _N_MASS**2), (*bins.T, masses)
        return {
            "flavours": Entries(shape, cell, events.index, tuple(rows.T)),
            "tags": Entries((*shape, n_intervals, n_intervals), (*cell, *intervals.T), events.index, ()),
            "probes": Entries(
                (n_intervals, n_bins), (intervals.ravel(), bins.ravel()), events.index.repeat(2), (rows.ravel(),)
            ),
        }

    def estimate(self, data: Counts, mc: Counts, inputs: Inputs) -> Array:
        jets = mc["probes"].sum(axis=0)
        mistag = np.minimum.accumulate(mistag_rates(jets, inputs))
        points, bins = mistag.shape
        chance = np.ones((bins, points + 1, 2))  # 1 where a factor is fitted
        given_loosest = share(mistag, mistag[0]).T
        chance[:, 1:, 0] = difference(given_loosest, np.c_[given_loosest[:, 1:], np.zeros(bins)])
        events = np.tensordot(np.kron(_IS_B, _IS_B), mc["flavours"].sum(axis=0), 1).reshape(2, 2, bins, bins, -1)
        events = _smoothed(events)
        events *= share(data["tags"].sum(), events.sum())  # so that N is near 1, and far from its bounds
        nominal = np.einsum("fgklm,ksf,ltg->klmstfg", events, chance, chance).reshape(*data["tags"].shape, 4)

        passed = np.vstack([jets[BOTTOM].sum(axis=0), tagged(jets[BOTTOM])])
        steps = share(passed[1:], passed[:-1], 0.5).clip(0.05, 0.95).T.ravel()
        norms = share(data["tags"].sum(axis=(2, 3, 4)), events.sum(axis=(0, 1, 4)), 1.0).ravel()
        chances, factors = np.r_[steps, mistag[0].clip(0.01, 0.99)], np.r_[np.ones(bins), np.maximum(norms, 0.01), 1.0]
        upper = np.r_[np.ones(len(chances)), np.full(len(factors), _MOST_FACTOR)]
        parameters = free_parameters(np.r_[chances, factors], 0.0, upper)
        model = _empty_masses_merged(nominal, fittable(data["tags"]))
        fitted = fitted_values(Likelihood.of_products(parameters, _factors(points, bins), *model))
        steps, _, others, norms = np.split(fitted[:-1], len(steps) + bins * np.arange(3))

        weights = np.stack([others, np.ones(bins)])
        pairs = np.einsum("fgklm,fk,gl,kl->fgkl", events, weights, weights, norms.reshape(bins, bins))
        b_jets = pairs[1].sum(axis=(0, 2)) + pairs[:, 1].sum(axis=(0, 1))
        return np.asarray(
            with_inclusive(steps.reshape(bins, points).T.cumprod(axis=0) * b_jets) / with_inclusive(b_jets)
        )

    def expect(self, efficiency: Array, fractions: Array, jets: float) -> Counts:
        """Independent jets, of which the b jets have the lower masses."""
        bins, masses = len(self.axis), np.array([[0.2, 0.3, 0.2, 0.3]] * 2 + [[0.2, 0.7, 0.07, 0.03]])
        jet = np.einsum("f,k,fm,fs->fkms", fractions, np.full(bins, 1 / bins), masses, in_intervals(efficiency))
        pairs = (
            jets
            / 2
            * np.einsum("fkms,glnt->fgklmnst", jet, jet).reshape(1, 9, bins, bins, _N_MASS**2, *jet.shape[-1:] * 2)
        )
        return {
            "flavours": pairs.sum(axis=(-2, -1)),
            "tags": pairs.sum(axis=1, keepdims=True),
            "probes": jets * jet.sum(axis=2).transpose(0, 2, 1)[None],
        }
