"""Scale factors for the whole score distribution, from IterativeFit, with the variations of CMS-BTV-16-002, 8.5.

A bin's measured factor f, of variance v, is drawn towards a prior of 1 with the variance P:

    SF = 1 + (f - 1) P / (P + v).

That leaves a well measured bin as it is, and keeps one without jets in data above 0. The factors are then scaled so
that they keep the number of all simulated jets of each flavour and pT bin, of which the probes are a small, noisy part.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from tagbed.calib.axes import Axis
from tagbed.calib.by_label import labelled_scores
from tagbed.calib.histograms import Counted, Counts, Histograms, propagate
from tagbed.calib.measurement import Setup
from tagbed.calib.method import Scorer, Selection, share
from tagbed.calib.methods.iterative_fit import IterativeFit, iterate, probes_by_label
from tagbed.calib.samples import BOTTOM, CHARM, FLAVOURS, LIGHT, Data, Simulation
from tagbed.calib.score_shares import WHOLE_TRACKER, score_shares
from tagbed.calib.systematics import InputFactor, Inputs
from tagbed.core.errors import InputError
from tagbed.core.random import named_key
from tagbed.core.rounding import quantiles
from tagbed.core.tables import Array
from tagbed.formats.scale_factors import Shapes, keeping_yield
from tagbed.taggers.base import UNTAGGABLE

_B_SHARE = 0.1  # of the b jets in each interval, roughly
_LOOSE_INTERVALS = 3  # of equal numbers of light jets, below the loosest working point
_LIGHT_DEGREE = 3  # of the polynomial; the paper's sixth degree needs finer bins than these
_PRIOR = 1.0  # the root of P: wider than any real factor's distance from 1
_DIRECTIONS = 200


@dataclass(frozen=True)
class ScoreBins:
    """Cuts that split a tagger's score finely: at its working points, and above the untaggable jets."""

    name: str
    working_points: Mapping[str, float]

    @classmethod
    def of(cls, tagger: Scorer, simulation: Simulation) -> "ScoreBins":
        scores, taggable = simulation.tables["scores"][tagger.name], simulation.tables["jets"]["taggable"]
        floor = min(UNTAGGABLE, float(scores.min(where=taggable, initial=np.inf)) - 1e-3)  # a user's may be lower
        anchors, cuts = [floor, *tagger.working_points.values(), np.inf], {floor}
        for i, (low, high) in enumerate(pairwise(anchors)):
            scores, weight = labelled_scores(simulation, tagger, "b" if i else "light")
            inside = (scores > low) & (scores <= high)
            parts = round(inside.sum() / max(len(scores), 1) / _B_SHARE) if i else _LOOSE_INTERVALS
            cuts |= {high, *quantiles(scores[inside], weight[inside], np.arange(1, parts) / max(parts, 1)).tolist()}
        finite = np.unique(np.array([cut for cut in cuts if np.isfinite(cut)], np.float32))
        return cls(tagger.name, {str(i): cut for i, cut in enumerate(finite.tolist())})


class _InFineBins(IterativeFit):
    def __init__(self, tagger: Scorer, axis: Axis) -> None:
        super().__init__()
        self._tagger, self.axis = tagger, axis

    def selection(self, simulation: Simulation, tagger: Scorer) -> Selection:
        return partial(self.histograms, self._tagger, tagger)


def _smoothers(precision: Array, position: Array) -> Array:
    """For each pT bin, the matrix that fits a polynomial to the taggable intervals' distances from 1.

    Each interval also counts as 1 within `_PRIOR`, so that the curve does not run off where there are no jets.
    """
    weights, powers = precision[1:].T, np.vander(position[1:], _LIGHT_DEGREE + 1)
    normal = powers.T @ (powers * (weights[..., None] + _PRIOR**-2))
    return np.asarray(powers @ np.linalg.pinv(normal) @ powers.T * weights[:, None])


def _smoothed(smoothers: Array, distances: Array) -> Array:
    """From distances from 1 as [score interval, pT bin], the polynomial's in the taggable intervals."""
    return np.asarray(np.einsum("bst,tb->sb", smoothers, distances[1:]))


def _towards_high_scores(errors: Array, shares: Array) -> Array:
    """Each bin's error, up at high scores and down at low ones, with the turn where the two nearly balance."""
    moved = errors * shares
    below = moved.cumsum(axis=1) - moved / 2
    return np.where(below > moved.sum(axis=1, keepdims=True) / 2, errors, -errors)


def shape_factors(data: Data, simulation: Simulation, tagger: Scorer, axis: Axis = IterativeFit.axis) -> Shapes:
    """The factors of b jets bin by bin, those of light jets smoothed, and 1 for c jets.

    All are positive and keep the yield before tagging, under every variation. Beside the paper's variations,
    "statistic" moves each bin by its own statistical error from both samples, up at high scores and down at low ones.

    Parameters
    ----------
    data, simulation
        Dilepton events, from ttbar and from Z + jets.
    tagger
        Its working points select the tags, and are among the edges of the score bins.
    axis
        The pT bins.
    """
    if axis.variable != "pt":
        raise InputError(f"shape factors are measured in bins of pT, not of {axis.variable}")
    bins = ScoreBins.of(tagger, simulation)
    setup = Setup(_InFineBins(tagger, axis), simulation, bins)
    filled, weights = Histograms.fill(setup.selection(data.tables)), setup.mc_weights(data.luminosity)
    once, inputs = np.ones(len(filled.events)), setup.full_inputs({})
    seen, mc = filled.counts(once), setup.mc.counts(weights)
    probes = np.array([probes_by_label(mc, flavour) for flavour in range(len(FLAVOURS))])
    position = (np.arange(probes.shape[1]) - 0.5).clip(0) / (probes.shape[1] - 1)  # x from 0 to 1, by rank
    shares = np.array([score_shares(simulation, bins, flavour, WHOLE_TRACKER, axis)[0].T for flavour in FLAVOURS])

    def raw(seen: Counts, mc: Counts, inputs: Inputs = inputs) -> Array:
        return np.nan_to_num(iterate(seen, mc, inputs)[0], nan=1.0)

    samples = Counted(filled, once, once), Counted(setup.mc, weights, weights**2)
    variances = propagate(raw, samples, _DIRECTIONS, np.random.default_rng(named_key("shapes"))).diagonal()
    # A bin with few jets in data shows little spread, but is known no better than the count that is expected in it.
    precision = 1 / np.fmax(variances.reshape(probes.shape), share(np.ones(1), probes, np.inf))
    trust, errors = precision / (precision + _PRIOR**-2), 1 / np.sqrt(precision + _PRIOR**-2)
    errors[CHARM] = 0.0
    smoothers = _smoothers(precision[LIGHT], position)

    def regularised(factors: Array) -> Array:
        drawn = 1 + trust * (np.maximum(factors, 0.0) - 1)
        drawn[CHARM] = factors[CHARM]
        drawn[LIGHT, 1:] = 1 + _smoothed(smoothers, factors[LIGHT] - 1)
        return np.asarray(drawn)

    measured = regularised(raw(seen, mc))
    value, sources = keeping_yield(measured, shares), {}
    for source in (source for source in setup.method.sources if not isinstance(source, InputFactor)):
        sides = []
        for varied in source.variations(simulation, inputs):
            factors = regularised(raw(seen, setup.counts_of(varied.simulation, data.luminosity), varied.inputs))
            sides.append((keeping_yield(factors, shares) - value) / varied.sigmas)
        sources[source.name] = np.mean(sides, axis=0)

    def tilted(flavour: int, size: Array, name: str) -> dict[str, Array]:
        """The paper's linear and quadratic distortions of one flavour's factors."""
        shifts = {}
        for number, form in enumerate((1 - 2 * position, 1 - 6 * position * (1 - position)), 1):
            factors = measured.copy()
            factors[flavour] += size * form[:, None]
            if flavour == LIGHT:
                factors[LIGHT, 1:] = measured[LIGHT, 1:] + _smoothed(smoothers, size * form[:, None])
            shifts[f"{name}{number}"] = keeping_yield(factors, shares) - value
        return shifts

    sources |= tilted(BOTTOM, errors[BOTTOM], "hfstats") | tilted(LIGHT, errors[LIGHT], "lfstats")
    relative = np.linalg.norm([shift[BOTTOM] for shift in sources.values()], axis=0) / value[BOTTOM]
    sources |= tilted(CHARM, np.minimum(2 * relative, 1.0), "cferr")
    sources["statistic"] = _towards_high_scores(errors, shares)
    scores, cuts = simulation.tables["scores"][tagger.name], tuple(bins.working_points.values())
    scores = np.append(scores[np.isfinite(scores)], cuts)
    score_range = float(scores.min()), float(scores.max())
    return Shapes(tagger.name, tuple(FLAVOURS.values()), cuts, axis.edges, value, sources, shares, score_range)
