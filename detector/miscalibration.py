"""A jet energy scale and resolution that differ from what the corrections assume."""

import math

import numpy as np

from tagbed.core.compile import kernel
from tagbed.core.random import normal, stream, subkey
from tagbed.core.tables import Array, Table
from tagbed.detector.conditions import Conditions


@kernel
def _factors(offsets: Array, keys: Array, scale: float, smearing: float) -> Array:
    factors = np.empty(offsets[-1])
    for event in range(len(keys)):
        for jet in range(offsets[event + 1] - offsets[event]):
            deviate = normal(stream(subkey(keys[event], jet)))
            factors[offsets[event] + jet] = scale * math.exp(smearing * (deviate - 0.5 * smearing))
    return factors


def jet_energy_factors(keys: Array, conditions: Conditions, jets: Table) -> Array:
    """A log-normal factor for each jet, whose mean is the energy scale."""
    return _factors(jets.offsets, keys, conditions.jet_energy_scale, conditions.jet_energy_smearing)
