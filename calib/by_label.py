"""Jets counted by their labels: all of a sample's, not a method's selection."""

import numpy as np

from tagbed.calib.axes import Axis
from tagbed.calib.labels import class_of, labelling
from tagbed.calib.method import Scorer, score_interval, share, tagged
from tagbed.calib.samples import Simulation
from tagbed.calib.selections import JET_PT, TRACKER_ETA
from tagbed.core.errors import InputError
from tagbed.core.rounding import ROUNDING, quantiles, summable
from tagbed.core.tables import Array
from tagbed.taggers.performance import LIGHT_PT_MIN, LIGHT_RATES, Rate, cuts_for, efficiency


def labelled_jets(sample: Simulation, flavour: str, pt_min: float = JET_PT) -> Array:
    """A mask of a sample's jets of one flavour inside the tracker, pileup jets apart."""
    jets, labels = sample.tables["jets"], sample.tables["jet_labels"]
    accepted = (jets["pt"] > pt_min) & (np.abs(jets["eta"]) < TRACKER_ETA)
    return np.asarray(accepted & (labelling(flavour).of_jets(sample) == class_of(flavour)) & ~labels["is_pileup"])


def labelled_scores(sample: Simulation, tagger: Scorer, flavour: str) -> tuple[Array, Array]:
    """The scores and weights of those jets."""
    chosen = labelled_jets(sample, flavour)
    return sample.tables["scores"][tagger.name][chosen], sample.jet_weight[chosen]


def usual_points(sample: Simulation, column: str) -> dict[str, float]:
    """The cuts at which a score has CMS's mistag rates; none without light jets."""
    scores, weight = sample.tables["scores"][column], sample.jet_weight
    light, *heavy = (labelled_jets(sample, flavour, LIGHT_PT_MIN) for flavour in ("light", "c", "b"))
    if not light.any():
        return {}
    median = float(quantiles(scores[light], weight[light], 0.5))
    below = [efficiency(scores[jets] < median, weight[jets]) for jets in heavy if jets.any()]
    half = 0.5 + ROUNDING
    if below and all(rate.value > half for rate in below) and any(rate.value - 5 * rate.error > half for rate in below):
        raise InputError(
            f"{column} gives b and c jets lower scores than light jets: "
            "turn its sign or, if it looks for other jets, give its working points"
        )
    return cuts_for(scores[light], weight[light], LIGHT_RATES)


def labelled_counts(sample: Simulation, tagger: Scorer, flavour: str, *axes: Axis) -> Array:
    """Their sums of weights and of squared weights, as [2, ..., score interval, bin of the last axis]."""
    bins = np.array([axis.of_jets(sample.tables) for axis in axes])
    chosen = labelled_jets(sample, flavour, 0.0) & (bins >= 0).all(axis=0)
    cell = (score_interval(sample.tables["scores"][tagger.name][chosen], tagger), *bins[:, chosen])
    counts = np.zeros((len(tagger.working_points) + 1, *map(len, axes), 2))
    np.add.at(counts, cell, summable(sample.jet_weight[chosen, np.newaxis]) ** [1, 2])
    return np.moveaxis(counts, [-1, 0], [0, -2])


def labelled_efficiency(sample: Simulation, tagger: Scorer, flavour: str, *axes: Axis) -> tuple[Array, Array]:
    """Their efficiency [..., working point, bin of the last axis] and its error; NaN where there is no jet."""
    counts = labelled_counts(sample, tagger, flavour, *axes)
    (total, squares), (passed, passed_squares) = counts.sum(axis=-2, keepdims=True), tagged(counts)
    rate = share(passed, total, np.nan)
    variance = (1 - 2 * rate) * passed_squares + rate**2 * squares
    return rate, share(np.sqrt(np.maximum(variance, 0.0)), total, np.nan)


def true_factor(data: Simulation, mc: Simulation, tagger: Scorer, point: str, in_data: Array, in_mc: Array) -> Rate:
    """The ratio of two samples' efficiencies for the jets that a mask picks in each."""
    first, second = (
        efficiency(sample.tables["scores"][tagger.name][own] > tagger.working_points[point], sample.jet_weight[own])
        for sample, own in ((data, in_data), (mc, in_mc))
    )
    ratio = np.divide(first.value, second.value)
    return Rate(float(ratio), float(np.hypot(first.error, ratio * second.error) / second.value))
