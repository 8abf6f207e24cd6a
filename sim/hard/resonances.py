"""Heavy resonances that give boosted Higgs bosons and top quarks. Neither interferes with the Standard Model."""

import math

import numpy as np

from tagbed.core.tables import Array
from tagbed.sim.couplings import HIGGS_MASS
from tagbed.sim.hard.qcd import QUARKS, invariants
from tagbed.sim.hard.reaction import Channel, Reaction, System

# The usual benchmarks: k / M_Planck for the graviton, and the Z' boson's vector coupling to each quark.
_CURVATURE = 0.1
_ZPRIME_COUPLING = 0.25

_FIRST_ZERO_OF_J1 = 3.8317


def graviton_to_higgs_pair(mass: float) -> Reaction:
    """g g -> G -> H H for the Randall-Sundrum graviton, which couples to all matter with the strength 1 / Lambda.

    In units of m^3 / (960 pi Lambda^2) its widths to light products are 96 for g g, 1 for H H and 283 in all.
    Spin 2 gives |M|^2 = s^2 pT^4 / (32 Lambda^4 |s - m^2 + i m Gamma|^2), with the factor for identical bosons.
    """
    scale = mass / (_FIRST_ZERO_OF_J1 * _CURVATURE)
    width = 283.0 * mass**3 / (960.0 * math.pi * scale**2)

    def terms(momenta: Array) -> Array:
        s, _, _ = invariants(momenta)
        pt2 = momenta[:, 2, 1] ** 2 + momenta[:, 2, 2] ** 2
        return np.stack([(s * pt2) ** 2 / (32.0 * scale**4 * ((s - mass**2) ** 2 + (mass * width) ** 2))])

    channels = [Channel((21, 21, 25, 25), ((0, 1), (1, 0)), 0)]
    return Reaction((System(HIGGS_MASS), System(HIGGS_MASS)), terms, channels, 0, s_channel=(mass, width), scale=mass)


def zprime_to_top_pair(mass: float, top_mass: float) -> Reaction:
    """q qbar -> Z' -> t tbar for a vector boson that couples to all six quarks alike, and to nothing else."""
    rho = (2.0 * top_mass / mass) ** 2
    width = _ZPRIME_COUPLING**2 * mass / (4.0 * math.pi) * (len(QUARKS) + math.sqrt(1.0 - rho) * (1.0 + rho / 2.0))

    def terms(momenta: Array) -> Array:
        s, t, u = invariants(momenta)
        peak = (_ZPRIME_COUPLING**2 * s) ** 2 / ((s - mass**2) ** 2 + (mass * width) ** 2)
        return np.stack([2.0 * peak * (t * t + u * u + 2.0 * top_mass**2 / s)])

    channels = [Channel((quark, -quark, 6, -6), ((1, 0), (2, 3)), 0) for quark in QUARKS]
    return Reaction((System(top_mass), System(top_mass)), terms, channels, 0, s_channel=(mass, width), scale=mass)
