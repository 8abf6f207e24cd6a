"""Making the simulation resemble the data in what is not being measured."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tagbed.calib.method import share
from tagbed.calib.samples import Data, Simulation, observable
from tagbed.calib.selections import central_jets
from tagbed.core.errors import InputError
from tagbed.core.rounding import summable
from tagbed.core.tables import Array, Batch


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
        simulated = np.bincount(own, summable(sample.weight), len(seen))
        if len(missing := np.flatnonzero((seen > 0) & (simulated <= 0))):
            low, high = np.r_[-np.inf, sorted(edges), np.inf][missing[0] : missing[0] + 2]
            raise InputError(f"the data have events from {low:g} to {high:g}, and the simulation none: use wider bins")
        return replace(
            sample.reweighted(share(seen / seen.sum(), simulated / simulated.sum())[own]),
            alternatives={name: reweighted(other) for name, other in sample.alternatives.items()},
            baseline=sample.baseline and reweighted(sample.baseline),
        )

    return reweighted(simulation)
