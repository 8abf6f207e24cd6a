"""Do exported scale factors make the simulation match the pseudo-data, in a sample that they were not measured on?"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import chdtrc

from tagbed.calib.axes import Axis
from tagbed.calib.by_label import labelled_jets
from tagbed.calib.event_weights import JetWeights
from tagbed.calib.histograms import Entries, Histograms
from tagbed.calib.measurement import MIN_ENTRIES
from tagbed.calib.method import Scorer, medium, score_interval, share
from tagbed.calib.methods.single_lepton_tnp import lepton_and_four_jets
from tagbed.calib.samples import PseudoData, Simulation, flavour_index
from tagbed.calib.selections import count_in_events
from tagbed.core.rounding import difference
from tagbed.core.tables import Array

Distribution = Callable[[Simulation], Entries]


@dataclass(frozen=True)
class Comparison:
    """A distribution in pseudo-data, and in simulation normalised to it."""

    seen: Array
    simulated: Array
    covariance: Array  # of their difference

    @property
    def errors(self) -> Array:
        return np.asarray(np.sqrt(self.covariance.diagonal()))

    @property
    def p_value(self) -> float:
        """Of the chi-square, over the bins with enough entries; NaN without two of them."""
        bins = np.flatnonzero(difference(np.minimum(self.seen, self.simulated), MIN_ENTRIES) >= 0)
        bins = bins[:-1] if len(bins) == np.count_nonzero(self.seen + self.simulated) else bins  # the sum is fixed
        if not len(bins):
            return float("nan")
        excess = (self.seen - self.simulated)[bins]
        return float(chdtrc(len(bins), excess @ np.linalg.solve(self.covariance[np.ix_(bins, bins)], excess)))


class Weights(NamedTuple):
    """Scale factors on a simulation's jets, with their statistical errors."""

    central: JetWeights
    up: JetWeights  # the variation "up_statistic"
    cell: Array  # for each jet, a number that jets with the same measured factor share


def cells(simulation: Simulation, axis: Axis, binning: Scorer | None = None) -> Array:
    """Numbers for `Weights`: by flavour, by pT bin and, for shape factors, by score interval."""
    tables = simulation.tables
    cell = 3 * axis.nearest(tables["jets"]["pt"]) + flavour_index(tables["jet_labels"]["flavour"])
    intervals = 0 if binning is None else score_interval(tables["scores"][binning.name], binning)
    return np.asarray(cell + 3 * len(axis) * intervals)


def compare(
    distribution: Distribution, pseudo_data: PseudoData, simulation: Simulation, weights: Weights | None = None
) -> Comparison:
    """The errors are the statistical ones of both samples, as whole events, and of the scale factors."""
    data, mc = (Histograms.fill({"": distribution(sample)}) for sample in (pseudo_data.labelled, simulation))
    weight = simulation.weight if weights is None else simulation.weight * weights.central.per_event
    seen, simulated = data.cells(np.ones(len(data.events))), mc.cells(weight[mc.events])
    norm = share(seen.sum(), simulated.sum())
    weighted = norm * mc.matrix.multiply(weight[mc.events]).tocsr()
    roots = [data.matrix, weighted]
    if weights is not None:
        change = share(weights.up.per_jet, weights.central.per_jet, 1.0) - 1
        place = (simulation.tables["jets"].event_index, weights.cell)
        by_cell = sparse.csr_array((change, place), shape=(len(weight), weights.cell.max(initial=0) + 1))
        roots.append(weighted @ by_cell[mc.events])
    normalising = np.eye(len(seen)) - share(seen, seen.sum())[:, None]
    covariance = normalising @ sum((root @ root.T).toarray() for root in roots) @ normalising.T
    return Comparison(seen, norm * simulated, covariance)


def b_tag_multiplicity(tagger: Scorer) -> Distribution:
    """In events with two b jets by label, how many of them pass the medium point."""

    def fill(sample: Simulation) -> Entries:
        jets, is_b = sample.tables["jets"], labelled_jets(sample, "b")
        passes = score_interval(sample.tables["scores"][tagger.name], tagger) > medium(tagger)
        events = np.flatnonzero(count_in_events(jets, is_b) == 2)
        return Entries((3,), (count_in_events(jets, is_b & passes)[events],), events, ())

    return fill


def _scores(sample: Simulation, binning: Scorer, rows: Array) -> Entries:
    intervals = score_interval(sample.tables["scores"][binning.name][rows], binning)
    return Entries((len(binning.working_points) + 1,), (intervals,), sample.tables["jets"].event_index[rows], ())


def b_scores(binning: Scorer) -> Distribution:
    """The scores of all b jets by label."""
    return lambda sample: _scores(sample, binning, np.flatnonzero(labelled_jets(sample, "b")))


def single_lepton_scores(tagger: Scorer, binning: Scorer) -> Distribution:
    """CMS figure 52, which needs no label: the scores in events with a lepton and four jets, two of them tagged."""

    def fill(sample: Simulation) -> Entries:
        jets = lepton_and_four_jets(sample.tables).jets
        passes = score_interval(sample.tables["scores"][tagger.name][jets], tagger) > medium(tagger)
        return _scores(sample, binning, jets[passes.sum(axis=1) == 2].ravel())

    return fill
