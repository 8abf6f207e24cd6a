"""Scale factors for the whole score distribution, from IterativeFit, with the variations of CMS-BTV-16-002, 8.5."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from tagbed.calib.axes import Axis
from tagbed.calib.by_label import labelled_scores
from tagbed.calib.histograms import Counted, Counts, Histograms, propagate, quantiles
from tagbed.calib.measurement import Setup
from tagbed.calib.method import Scorer, Selection, share
from tagbed.calib.methods.iterative_fit import IterativeFit, iterate, probes_by_label
from tagbed.calib.samples import BOTTOM, CHARM, FLAVOURS, LIGHT, Data, Simulation
from tagbed.calib.systematics import InputFactor, Inputs
from tagbed.core.random import named_key
from tagbed.core.tables import Array
from tagbed.formats.scale_factors import Shapes
from tagbed.taggers.base import UNTAGGABLE

_B_SHARE = 0.1  # of the b jets in each interval, roughly
_LOOSE_INTERVALS = 3  # of equal numbers of light jets, below the loosest working point
_LIGHT_DEGREE = 3  # of the polynomial; the paper's sixth degree needs finer bins than these
_LIGHT_PRIOR = 1.0  # wider than any real light factor's distance from 1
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


def _smoothers(errors: Array, position: Array) -> Array:
    """For each pT bin, the matrix that fits a polynomial to the taggable intervals' distances from 1.

    Each interval also counts as 1 within `_LIGHT_PRIOR`, so that the curve does not run off where there are no jets.
    """
    weights, powers = share(np.ones_like(errors[1:]), errors[1:] ** 2).T, np.vander(position[1:], _LIGHT_DEGREE + 1)
    normal = powers.T @ (powers * (weights[..., None] + _LIGHT_PRIOR**-2))
    matrices = np.tile(np.eye(len(position)), (errors.shape[1], 1, 1))
    matrices[:, 1:, 1:] = powers @ np.linalg.pinv(normal) @ powers.T * weights[:, None]
    return matrices


def shape_factors(data: Data, simulation: Simulation, tagger: Scorer, axis: Axis = IterativeFit.axis) -> Shapes:
    """The factors of b jets as measured in each bin, those of light jets smoothed, and 1 for c jets.

    Each flavour's factors keep its number of probes. Beside the paper's variations, "statistic" is each bin's own
    statistical error, from both samples.
    """
    bins = ScoreBins.of(tagger, simulation)
    setup = Setup(_InFineBins(tagger, axis), simulation, bins)
    filled, weights = Histograms.fill(setup.selection(data.tables)), setup.mc_weights(data.luminosity)
    once, inputs = np.ones(len(filled.events)), setup.full_inputs({})
    seen, mc = filled.counts(once), setup.mc.counts(weights)
    probes = np.array([probes_by_label(mc, flavour) for flavour in range(len(FLAVOURS))])
    position = (np.arange(probes.shape[1]) - 0.5).clip(0) / (probes.shape[1] - 1)  # x from 0 to 1, by rank

    def raw(seen: Counts, mc: Counts, inputs: Inputs = inputs) -> Array:
        return np.nan_to_num(iterate(seen, mc, inputs)[0], nan=1.0)

    samples = Counted(filled, once, once), Counted(setup.mc, weights, weights**2)
    variances = propagate(raw, samples, _DIRECTIONS, np.random.default_rng(named_key("shapes"))).diagonal()
    errors = np.sqrt(variances).reshape(probes.shape)
    # A cell without data has no spread, but it is not measured better than to one event.
    errors = np.where(
        np.arange(len(FLAVOURS))[:, None, None] == CHARM, 0.0, np.maximum(errors, share(np.ones(1), probes))
    )
    smoothers = _smoothers(errors[LIGHT], position)

    def finished(factors: Array) -> Array:
        factors = factors.copy()
        factors[LIGHT] = 1 + np.einsum("bst,tb->sb", smoothers, factors[LIGHT] - 1)
        factors = np.maximum(factors, 0.0)
        return np.asarray(factors * share(probes.sum(axis=1), (probes * factors).sum(axis=1), 1.0)[:, None])

    measured = raw(seen, mc)
    value, sources = finished(measured), {}
    for source in (source for source in setup.method.sources if not isinstance(source, InputFactor)):
        sides = [
            (finished(raw(seen, setup.counts_of(varied.simulation, data.luminosity), varied.inputs)) - value)
            / varied.sigmas
            for varied in source.variations(simulation, inputs)
        ]
        sources[source.name] = np.mean(sides, axis=0)

    def tilted(flavour: int, size: Array, name: str) -> dict[str, Array]:
        """The paper's linear and quadratic distortions of one flavour's factors."""
        own = np.eye(len(FLAVOURS))[flavour][:, None, None] * size
        forms = (1 - 2 * position, 1 - 6 * position * (1 - position))
        return {f"{name}{i}": finished(measured + own * form[:, None]) - value for i, form in enumerate(forms, 1)}

    sources |= tilted(BOTTOM, errors[BOTTOM], "hfstats") | tilted(LIGHT, errors[LIGHT], "lfstats")
    relative = share(np.linalg.norm([shift[BOTTOM] for shift in sources.values()], axis=0), value[BOTTOM])
    sources |= tilted(CHARM, np.minimum(2 * relative, 1.0), "cferr") | {"statistic": errors}
    cuts = tuple(bins.working_points.values())
    return Shapes(tagger.name, tuple(FLAVOURS.values()), cuts, setup.method.axis.edges, value, sources)
