"""Mean effects of thin material, shared by the simulation and the track fit (PDG 2024, section 34)."""

from tagbed.core.compile import inline
from tagbed.core.units import MeV

# Highland's 13.6 MeV (1 + 0.038 ln t), with the logarithm fixed at the t = 0.04 of a typical crossing.
_HIGHLAND = 13.6 * MeV * 0.88

# A minimum-ionising particle in silicon: 1.66 MeV cm^2/g times a radiation length of 21.8 g/cm^2.
_IONISATION = 36.0 * MeV


@inline
def scattering_variance(thickness: float, p2: float, mass: float) -> float:
    """The variance of the projected angle, (13.6 MeV / beta p)^2 t, for t radiation lengths and momentum^2 p2."""
    return _HIGHLAND**2 * thickness * (p2 + mass * mass) / (p2 * p2)


@inline
def ionisation_loss(thickness: float, p2: float, mass: float) -> float:
    """The mean momentum lost, in GeV: the minimum over beta^2, without the relativistic rise."""
    return _IONISATION * thickness * (1.0 + mass * mass / p2)
