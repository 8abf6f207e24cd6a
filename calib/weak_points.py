"""How far a method goes wrong when the data are not as it assumes, from weights on the simulation alone."""

import numpy as np

from tagbed.calib.histograms import without_labels
from tagbed.calib.judge import true_factors, true_inputs
from tagbed.calib.measurement import Setup, scale_factors
from tagbed.core.tables import Array


def bias(setup: Setup, variation: str | None = None) -> Array:
    """Value less truth [working point, bin], with the simulation under a generator's weight in the data's place.

    Both sides are the same events, so the noise is only that of the weights.
    """
    simulation, method = setup.simulation, setup.method
    varied = simulation if variation is None else simulation.reweighted(simulation.tables["variations"][variation])
    data, mc = setup.counts_of(varied, 1.0), setup.counts_of(simulation, 1.0)
    value = scale_factors(method, without_labels(data), mc, true_inputs(method, data, mc))
    return np.asarray(value - true_factors(method, data, mc, method.flavour))
