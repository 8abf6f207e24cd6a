"""How far a method goes wrong when the data are not as it assumes, from the simulation alone.

The simulation, varied, takes the data's place. Both sides are then the same collisions, so most noise cancels.
"""

from collections.abc import Mapping

import numpy as np

from tagbed.calib.histograms import covariance_of, without_labels
from tagbed.calib.judge import true_factors, true_inputs
from tagbed.calib.measurement import Setup, scale_factors
from tagbed.calib.samples import Simulation
from tagbed.core.errors import InputError
from tagbed.core.random import named_key
from tagbed.core.tables import Array


def bias(setup: Setup, varied: Simulation | None = None, seed: int = 1, replicas: int = 100) -> tuple[Array, Array]:
    """Value less truth [working point, bin], and its error from a bootstrap of the shared collisions.

    Without `varied`, it is the method's bias on the simulation itself. With it, it is the further bias.
    Where `varied` moves events between cells, only the nominal side would share the templates' noise, and a fit's bias
    from that noise would pass for the variation's. So there each half of the collisions meets the other's templates.
    """
    method, nominal = setup.method, setup.simulation
    if varied is not None and not np.array_equal(varied.collision, nominal.collision):
        raise InputError("a varied simulation must show the same collisions as the nominal one")
    histograms = setup.mc if varied is None or varied.tables is nominal.tables else setup.fill_labelled(varied)

    def against(in_mc: Array, in_data: Array) -> Array:
        mc = setup.mc.counts((in_mc * nominal.weight)[setup.mc.events])
        sides = [setup.mc.counts((in_data * nominal.weight)[setup.mc.events])]
        sides += [] if varied is None else [histograms.counts((in_data * varied.weight)[histograms.events])]
        found = [
            scale_factors(method, without_labels(data), mc, true_inputs(method, data, mc))
            - true_factors(method, data, mc, method.flavour)
            for data in sides
        ]
        return np.asarray(found[0] if varied is None else found[1] - found[0])

    def difference(counts: Array) -> Array:
        if histograms is setup.mc:
            return against(counts, counts)
        odd = 2 * counts * (np.arange(len(counts)) % 2)
        return np.asarray(0.5 * (against(odd, 2 * counts - odd) + against(2 * counts - odd, odd)))

    # Fits want counts of a natural size, and weights are in pb.
    rng, scale = np.random.default_rng(named_key(seed, method.name, "weak point")), 1 / np.abs(nominal.weight).mean()
    with np.errstate(invalid="ignore"):
        value = difference(np.full(len(nominal.weight), scale))
        draws = [difference(scale * rng.poisson(size=len(nominal.weight))).ravel() for _ in range(replicas)]
        return value, np.sqrt(covariance_of(draws).diagonal()).reshape(value.shape)


def generator_weights(setup: Setup, *names: str) -> dict[str, Simulation]:
    """The simulation under each of these columns of its variations."""
    return {name: setup.simulation.reweighted(setup.simulation.tables["variations"][name]) for name in names}


def bias_figures(setup: Setup, variations: Mapping[str, Simulation | None], seed: int = 1) -> dict[str, float]:
    """The inclusive bias and its error at each working point, by name."""
    return {
        f"bias_{setup.method.name}_{point}_{name}{suffix}": float(value)
        for name, varied in variations.items()
        for suffix, values in zip(("", "_error"), bias(setup, varied, seed), strict=True)
        for point, value in zip(setup.tagger.working_points, values[:, -1], strict=True)
    }
