"""Making the simulation resemble the data in what is not being measured, and working points of flat efficiency."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tagbed.calib.axes import Axis
from tagbed.calib.by_label import labelled_jets
from tagbed.calib.classifier import quantiles
from tagbed.calib.method import Scorer, share
from tagbed.calib.samples import Data, PseudoData, Simulation, observable
from tagbed.calib.selections import central_jets
from tagbed.core.errors import InputError
from tagbed.core.tables import Array, Batch, Table

_FLAT_PT_BINS = 8  # of equal numbers of b jets, between whose medians a flat point's cut is interpolated


def mean_pileup(tables: Batch) -> Array:
    return tables["crossing"]["mean_pileup"]


def leading_jet_pt(tables: Batch) -> Array:
    """Of the central jets; 0 without any."""
    jets, leading = tables["jets"], np.zeros(tables["jets"].n_events)
    np.maximum.at(leading, jets.event_index, jets["pt"] * central_jets(jets))
    return leading


def matched(
    simulation: Simulation, data: Data, variable: Callable[[Batch], Array], edges: Sequence[float]
) -> Simulation:
    """Reweighted to the data's distribution of an event variable, at the same cross section.

    The bins are those between the edges, and one beyond each end. Data in a bin without simulation are refused.
    """

    def bins(tables: Batch) -> Array:
        return np.searchsorted(sorted(edges), variable(observable(tables)), side="right")

    seen = np.bincount(bins(data.tables), minlength=len(edges) + 1)
    if not seen.any():
        raise InputError("there are no data to reweight the simulation to")

    def reweighted(sample: Simulation) -> Simulation:
        own = bins(sample.tables)
        simulated = np.bincount(own, sample.weight, len(seen))
        if len(missing := np.flatnonzero((seen > 0) & (simulated <= 0))):
            low, high = np.r_[-np.inf, sorted(edges), np.inf][missing[0] : missing[0] + 2]
            raise InputError(f"the data have events from {low:g} to {high:g}, and the simulation none: use wider bins")
        return sample.reweighted(share(seen / seen.sum(), simulated / simulated.sum())[own])

    return replace(reweighted(simulation), alternatives={k: reweighted(v) for k, v in simulation.alternatives.items()})


@dataclass(frozen=True)
class FlatPoints:
    """Cuts that vary with pT, so that the simulation's b-jet efficiency does not (ATLAS PERF-2016-05, section 1).

    Its score is the number of those cuts that a jet passes.
    """

    tagger: str
    names: tuple[str, ...]
    pt: Array
    cuts: Array  # [working point, pT]

    @classmethod
    def like(cls, tagger: Scorer, simulation: Simulation) -> "FlatPoints":
        """With the efficiencies that the tagger's own points have on average."""
        chosen = labelled_jets(simulation, "b")
        pt, weight = simulation.tables["jets"]["pt"][chosen], simulation.jet_weight[chosen]
        scores = simulation.tables["scores"][tagger.name][chosen]
        edges = np.unique(quantiles(pt, weight, np.linspace(0, 1, _FLAT_PT_BINS + 1)))
        if len(edges) <= _FLAT_PT_BINS:
            raise InputError("the simulation has too few b jets to set working points of flat efficiency")
        failing = [np.average(scores <= cut, weights=np.abs(weight)) for cut in tagger.working_points.values()]
        bins = Axis("pt", tuple(edges)).nearest(pt) == np.arange(_FLAT_PT_BINS)[:, None]
        medians = np.array([quantiles(pt[own], weight[own], 0.5) for own in bins])
        cuts = np.array([quantiles(scores[own], weight[own], failing) for own in bins]).T
        return cls(tagger.name, tuple(tagger.working_points), medians, cuts)

    @property
    def name(self) -> str:
        return f"{self.tagger}_flat"

    @property
    def working_points(self) -> Mapping[str, float]:
        return {name: passed + 0.5 for passed, name in enumerate(self.names)}

    def _scored(self, sample: Simulation) -> Simulation:
        scores, log_pt = sample.tables["scores"], np.log(sample.tables["jets"]["pt"])
        passed = np.sum([scores[self.tagger] > np.interp(log_pt, np.log(self.pt), cuts) for cuts in self.cuts], axis=0)
        columns = {name: scores[name] for name in scores.columns} | {self.name: passed.astype(np.float32)}
        tables = sample.tables | {"scores": Table.from_columns(columns, scores.offsets)}
        return replace(sample, tables=tables, alternatives={k: self._scored(v) for k, v in sample.alternatives.items()})

    def applied(self, pseudo_data: PseudoData, simulation: Simulation) -> tuple[PseudoData, Simulation, Scorer]:
        """The samples with this score, and itself as their tagger."""
        return replace(pseudo_data, labelled=self._scored(pseudo_data.labelled)), self._scored(simulation), self
