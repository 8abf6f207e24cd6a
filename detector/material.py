"""Mean effects of thin material, shared by the simulation and the track fit (PDG 2024, section 34)."""

import numpy as np

from tagbed.core.compile import inline
from tagbed.core.tables import Array
from tagbed.core.units import MeV

_HIGHLAND = 13.6 * MeV

# A minimum-ionising particle in silicon: 1.66 MeV cm^2/g times a radiation length of 21.8 g/cm^2.
_IONISATION = 36.0 * MeV


def highland_factor(crossed: Array, thickness: Array) -> Array:
    """What a layer adds to t (1 + 0.038 ln t)^2, over its thickness, after `crossed` radiation lengths of others.

    Highland's logarithm holds for all the material together; each layer's own would give too little.
    """
    correction = 1 + 0.038 * np.log(crossed + 0.5 * thickness + 1e-6)
    factor: Array = correction * (correction + 2 * 0.038)
    return factor


@inline
def scattering_variance(thickness: float, p2: float, mass: float) -> float:
    """The variance of the projected angle, (13.6 MeV / beta p)^2 t, for t radiation lengths times `highland_factor`."""
    return _HIGHLAND**2 * thickness * (p2 + mass * mass) / (p2 * p2)


@inline
def ionisation_loss(thickness: float, p2: float, mass: float) -> float:
    """The mean momentum lost, in GeV: the minimum over beta^2, without the relativistic rise."""
    return _IONISATION * thickness * (1.0 + mass * mass / p2)
