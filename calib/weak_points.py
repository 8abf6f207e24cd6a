"""How far a method goes wrong when the data are not as it assumes, from weights on the simulation alone."""

from collections.abc import Mapping

import numpy as np

from tagbed.calib.histograms import without_labels
from tagbed.calib.judge import true_factors, true_inputs
from tagbed.calib.measurement import Setup, scale_factors
from tagbed.core.random import named_key
from tagbed.core.tables import Array

_REPLICAS = 100


def bias(setup: Setup, factors: Array | None = None, seed: int = 1) -> tuple[Array, Array]:
    """Value less truth [working point, bin], with the simulation times these event weights in the data's place.

    Both sides are the same events, so the noise is only that of the weights. Its error, from a bootstrap, comes second.
    """
    method, histograms, weights = setup.method, setup.mc, setup.mc_weights(1.0)
    moved = weights if factors is None else weights * factors[histograms.events]

    def difference(counts: Array | float) -> Array:
        data, mc = histograms.counts(counts * moved), histograms.counts(counts * weights)
        value = scale_factors(method, without_labels(data), mc, true_inputs(method, data, mc))
        return np.asarray(value - true_factors(method, data, mc, method.flavour))

    rng = np.random.default_rng(named_key(seed, method.name, "weak point"))
    replicas = np.ma.masked_invalid([difference(rng.poisson(size=len(weights))) for _ in range(_REPLICAS)])
    return difference(1.0), replicas.std(axis=0, ddof=1).filled(np.nan)


def generator_weights(setup: Setup, *names: str) -> dict[str, Array]:
    return {name: setup.simulation.tables["variations"][name] for name in names}


def bias_figures(setup: Setup, variations: Mapping[str, Array | None], seed: int = 1) -> dict[str, float]:
    """The inclusive bias and its error at each working point, by name."""
    return {
        f"bias_{setup.method.name}_{point}_{variation}{suffix}": float(value)
        for variation, factors in variations.items()
        for suffix, values in zip(("", "_error"), bias(setup, factors, seed), strict=True)
        for point, value in zip(setup.tagger.working_points, values[:, -1], strict=True)
    }
