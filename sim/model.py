"""A tune at one collision energy, with all its tables, as the one record that kernels read."""

import math
from dataclasses import asdict
from functools import lru_cache

import numpy as np

from tagbed.core.tables import Array
from tagbed.core.units import TeV, mb
from tagbed.sim.couplings import Z_MASS
from tagbed.sim.hadrons.tables import hadron_tables
from tagbed.sim.pdf import density_table
from tagbed.sim.shower.trials import COUPLING, VARIED_ABOVE
from tagbed.sim.tune import Tune
from tagbed.sim.underlying import MAX_INTERACTIONS, PT_CELLS, RAPIDITY_CELLS, tabulate_scatterings

# Showers and further interactions leave each proton's remnant at least the rest of its momentum; a toy value.
_MAX_X = 0.98


def inelastic_cross_section(sqrt_s: float) -> float:
    """In pb: Pythia 8's value at 13 TeV, growing as s^0.07."""
    return float(78.05 * mb * (sqrt_s / (13.0 * TeV)) ** 0.14)


def _interaction_counts(mean: float, tune: Tune) -> Array:
    """Running sums of the probability of n interactions: beside a hard process, and in a non-diffractive collision.

    At impact parameter b the number is Poisson with the mean k exp(-b^power). A collision needs at least one, and k
    is such that it has `mean` of them. A hard process picks b in proportion to the overlap.
    """
    b = np.linspace(0.01, 5.0, 250)
    overlap = np.exp(-(b**tune.overlap_power))
    peaks = np.geomspace(0.01, 60.0, 200)[:, None]
    means = (b * peaks * overlap).sum(axis=1) / (b * -np.expm1(-peaks * overlap)).sum(axis=1)
    expected = np.interp(mean, means, peaks[:, 0]) * np.outer([tune.beside_hard, 1.0], overlap)[:, None]
    n = np.arange(MAX_INTERACTIONS)[:, None]
    hard, soft = np.exp(n * np.log(expected) - expected - np.cumsum(np.log(np.maximum(n, 1)), axis=0))
    return np.cumsum([(hard * b * overlap).sum(axis=1), (soft * b * (n > 0)).sum(axis=1)], axis=1)


@lru_cache(maxsize=8)
def build_model(tune: Tune, sqrt_s: float, beams: tuple[int, int]) -> Array:
    """An array of one record: the fields of the tune and what follows from them. `beams` are PDG codes, +z first."""
    lambda2 = Z_MASS**2 * math.exp(-2.0 * math.pi * COUPLING / tune.alpha_s)
    scales = {"final_level": tune.final_cutoff, "initial_level": tune.initial_cutoff, "varied_level": VARIED_ABOVE}
    fields = {
        **{name: float(value) for name, value in asdict(tune).items()},
        **{name: math.log(math.log(pt**2 / lambda2)) for name, pt in scales.items()},
        "lambda2": lambda2,
        "beam_energy": 0.5 * sqrt_s,
        "beam_charge": np.sign(beams),
        "max_x": _MAX_X,
        "pt0": tune.pt0 * (sqrt_s / (13.0 * TeV)) ** tune.pt0_growth,
        "scatterings": np.zeros(PT_CELLS * RAPIDITY_CELLS**2),
        "interactions": np.zeros((2, MAX_INTERACTIONS)),
        **hadron_tables(tune),
    }
    layout = [(name, np.asarray(value).dtype, np.shape(value)) for name, value in fields.items()]
    model = np.zeros(1, np.dtype(layout, align=True))
    for name, value in fields.items():
        model[name] = value
    tabulate_scatterings(model, density_table())
    cross_section = tune.interaction_factor * model["scatterings"][0, -1]
    mean = cross_section / (tune.non_diffractive * inelastic_cross_section(sqrt_s))
    model["interactions"] = _interaction_counts(mean, tune)
    return model
