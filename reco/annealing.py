"""Clustering tracks in z by deterministic annealing (Rose, Proc. IEEE 86 (1998) 2210; CMS, arXiv:1405.6569).

Track i belongs to prototype k with probability p_ik, proportional to rho_k exp(-(z_i - z_k)^2 / (T sigma_i^2)). As T
falls, a prototype splits where T is below its critical value 2 sum(p w^2 dz^2) / sum(p w), with w = 1 / sigma^2.
Tracks are sorted in z, and a prototype sees only those within a window, which keeps the cost near linear.
"""

import math

import numpy as np

from tagbed.core import elementary
from tagbed.core.compile import kernel, step
from tagbed.core.tables import Array

_TEMPERATURES = (256.0, 64.0, 24.0, 10.0, 4.0, 4.0, 2.0)  # CMS stops splitting near 4, and assigns tracks below
_SPLIT_ABOVE = 3.0
_ITERATIONS = 4
_WINDOW = 3.0  # mm; three standard errors of the worst track that is used
_MERGE_DISTANCE = 0.1  # mm, CMS's
_OUTLIER = 3.0  # standard errors beyond which a track belongs to no prototype, CMS's
_LEAST_TRACKS = 1.5

_PROTOTYPE = np.dtype(
    [("z", "f8"), ("mass", "f8"), ("critical", "f8"), ("spread", "f8"), ("low", "i8"), ("high", "i8")]
)


@step
def _iterate(prototypes: Array, z: Array, w: Array, norm: Array, terms: Array, temperature: float) -> None:
    """One step of expectation and maximisation."""
    for i in range(len(z)):
        norm[i] = math.exp(-(_OUTLIER**2))
    used, beta = np.uint64(0), -1.0 / temperature
    for prototype in prototypes:
        centre, mass, low = prototype.z, prototype.mass, np.uint64(prototype.low)
        for i in range(np.uint64(prototype.high - prototype.low)):
            term = mass * elementary.exp(beta * w[low + i] * (z[low + i] - centre) ** 2)
            terms[used + i] = term
            norm[low + i] += term
        used += np.uint64(prototype.high - prototype.low)
    for i in range(len(z)):
        norm[i] = 1.0 / norm[i]
    used = np.uint64(0)
    for prototype in prototypes:
        centre, low = prototype.z, np.uint64(prototype.low)
        mass = weight = first = second = critical = 0.0
        for i in range(np.uint64(prototype.high - prototype.low)):
            p, dz, own = terms[used + i] * norm[low + i], z[low + i] - centre, w[low + i]
            mass, weight, first = mass + p, weight + p * own, first + p * own * dz
            second, critical = second + p * own * dz * dz, critical + p * (own * dz) ** 2
        used += np.uint64(prototype.high - prototype.low)
        weight += 1e-100
        prototype.z, prototype.mass = centre + first / weight, mass
        prototype.critical, prototype.spread = 2.0 * critical / weight, math.sqrt(second / weight)


@step
def _set_windows(prototypes: Array, z: Array) -> int:
    low = high = total = 0
    for prototype in prototypes:
        while low < len(z) and z[low] < prototype.z - _WINDOW:
            low += 1
        while high < len(z) and z[high] < prototype.z + _WINDOW:
            high += 1
        prototype.low, prototype.high = low, high
        total += high - low
    return total


@step
def _split_and_merge(old: Array, new: Array, temperature: float) -> int:
    """Split the prototypes that are unstable at this temperature, drop the empty, and merge those that coincide."""
    n = 0
    for prototype in old:
        if prototype.mass < _LEAST_TRACKS:
            continue
        splits = (
            temperature > _SPLIT_ABOVE and prototype.critical > temperature and prototype.mass > 2.0 * _LEAST_TRACKS
        )
        shift = max(0.8 * prototype.spread, 0.51 * _MERGE_DISTANCE) if splits else 0.0
        for part in range(1 + splits):
            z, mass = prototype.z + (2 * part - 1) * shift, prototype.mass / (1 + splits)
            if n > 0 and z - new[n - 1].z < _MERGE_DISTANCE:
                new[n - 1].z += (z - new[n - 1].z) * mass / (mass + new[n - 1].mass)
                new[n - 1].mass += mass
            elif n < len(new):
                new[n].z, new[n].mass = z, mass
                n += 1
    return n


@kernel
def cluster_in_z(z: Array, w: Array) -> tuple[Array, Array]:
    """For tracks in rising z with weights 1 / sigma^2: the clusters' positions, and each track's cluster or -1."""
    prototypes, spare, norm = np.zeros(len(z), _PROTOTYPE), np.zeros(len(z), _PROTOTYPE), np.empty(len(z))
    n = first = 0
    for i in range(1, len(z) + 1):
        if i == len(z) or z[i] - z[first] > _WINDOW:
            prototypes[n].z, prototypes[n].mass = z[(first + i) // 2], i - first
            n, first = n + 1, i
    terms = np.empty(0)
    for temperature in (*_TEMPERATURES, 1.0):
        n = _split_and_merge(prototypes[:n], spare, temperature)
        prototypes, spare = spare, prototypes
        terms = np.empty(_set_windows(prototypes[:n], z))
        for _ in range(_ITERATIONS if temperature > 1.0 else 1):
            _iterate(prototypes[:n], z, w, norm, terms, temperature)

    positions, cluster_of, used = np.empty(n), np.full(len(z), -1), 0
    for k in range(n):
        positions[k] = prototypes[k].z
        for i in range(prototypes[k].low, prototypes[k].high):
            if terms[used] * norm[i] > 0.5:
                cluster_of[i] = k
            used += 1
    return positions, cluster_of
