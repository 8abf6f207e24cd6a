"""Assigning four jets to the quarks of single-lepton ttbar, without tagging (CMS-BTV-16-002, equation 20)."""

from dataclasses import dataclass
from itertools import permutations
from typing import Self

import numpy as np

from tagbed.calib.samples import FLAVOURS, Simulation
from tagbed.calib.selections import Events, Vectors, four_vectors
from tagbed.core.tables import Array

W_MASS, TOP_MASS = 80.4, 172.5

# Each row gives the leptonic b jet, the hadronic b jet and the two jets of the W boson.
ASSIGNMENTS = np.array([order for order in permutations(range(4)) if order[2] < order[3]])

# An assignment counts as right if its flavours are, and its particle jets have these masses to within this share.
_MATCHED = 0.2
_LEAST_MATCHED = 20  # with fewer, these stand in for the simulation's: widths in ln m2 and ln m3, and a distance in GeV
_TYPICAL_WIDTH, _TYPICAL_DISTANCE = 0.15, 20.0


def neutrino_ellipse(lepton: Vectors, b_jet: Vectors) -> tuple[Array, Array, Array]:
    """The neutrino momenta c + a cos t + b sin t that give the W and top masses; each [..., 3], or NaN if none do.

    Betchart, Demina and Harel, NIM A 736 (2014) 169. Both mass constraints are linear in the neutrino's four-momentum,
    so its momentum in the plane of the lepton and the jet is u0 + E u1. Having no mass fixes the rest.
    """
    along_l, along_b = (
        np.stack(np.broadcast_arrays(p.x, p.y, p.z, lepton.x + b_jet.x)[:3], -1) for p in (lepton, b_jet)
    )
    normal = np.cross(along_l, along_b)
    area = np.linalg.norm(normal, axis=-1, keepdims=True)
    dual_l, dual_b = np.cross(along_b, normal) / area**2, np.cross(normal, along_l) / area**2
    with_l = (W_MASS**2 - lepton.mass2) / 2  # the Minkowski products with the neutrino
    with_b = (TOP_MASS**2 - W_MASS**2 - b_jet.mass2) / 2 - lepton.dot(b_jet)
    u0 = -with_l[..., None] * dual_l - with_b[..., None] * dual_b
    u1 = lepton.energy[..., None] * dual_l + b_jet.energy[..., None] * dual_b
    steepness = np.sum(u1**2, axis=-1, keepdims=True) - 1
    energy = -np.sum(u0 * u1, axis=-1, keepdims=True) / steepness
    height2 = steepness * energy**2 - np.sum(u0**2, axis=-1, keepdims=True)
    height2 = np.where((height2 > 0) & (steepness > 0) & (energy > 0), height2, np.nan)
    return u0 + energy * u1, u1 * np.sqrt(height2 / steepness), normal / area * np.sqrt(height2)


def neutrino_distance(lepton: Vectors, b_jet: Vectors, met_x: Array, met_y: Array) -> Array:
    """D_min, from the missing momentum to that ellipse in the transverse plane; infinite without an ellipse.

    The distance is stationary at the roots of a quartic in tan(t / 2), the eigenvalues of its companion matrix.
    """
    centre, a, b = (part[..., 0] + 1j * part[..., 1] for part in neutrino_ellipse(lepton, b_jet))
    solved = np.isfinite(a)
    c, a, b = (centre - met_x - 1j * met_y)[solved], a[solved], b[solved]
    cb, ca, ab, stretch = (c * b.conj()).real, (c * a.conj()).real, (a * b.conj()).real, abs(b) ** 2 - abs(a) ** 2
    leading = np.where(np.abs(ab - cb) > 1e-9, ab - cb, 1e-9)
    companion = np.tile(np.eye(4, k=-1), (len(c), 1, 1))
    companion[:, 0] = np.stack([2 * (ca + stretch), 6 * ab, 2 * (ca - stretch), -cb - ab], axis=-1) / leading[:, None]
    t = 2 * np.arctan(np.linalg.eigvals(companion).real.T)
    distance = np.full(solved.shape, np.inf)
    distance[solved] = np.abs(c + a * np.cos(t) + b * np.sin(t)).min(axis=0)
    return distance


def _log_masses(jets: Vectors) -> Array:
    """ln m2 and ln m3 of the hadronic side, as [event, assignment, 2]."""
    w_boson = jets[:, ASSIGNMENTS[:, 2]] + jets[:, ASSIGNMENTS[:, 3]]
    masses = np.stack([w_boson.mass, (w_boson + jets[:, ASSIGNMENTS[:, 1]]).mass], axis=-1)
    return np.asarray(np.log(np.maximum(masses, 1.0)))


def _distances(events: Events) -> Array:
    """[event, assignment]"""
    phi, met = events.tables["met"]["phi"][events.index, None], events.met[:, None]
    distances = neutrino_distance(events.lepton_vectors, events.jet_vectors, met * np.cos(phi), met * np.sin(phi))
    return distances[:, ASSIGNMENTS[:, 0]]


@dataclass(frozen=True)
class JetAssignment:
    """lambda = P(m2, m3) P(D_min): a Gaussian in the masses' logarithms, and an exponential."""

    mean: Array
    covariance: Array
    distance: float  # GeV

    @classmethod
    def fit(cls, events: Events, simulation: Simulation) -> Self:
        """To the right assignments of simulated events with one lepton and four jets."""
        labels, nominal = simulation.tables["jet_labels"].rows[events.jets], np.log([W_MASS, TOP_MASS])
        particle_jets = events.tables["jets"].rows[events.jets]
        particle_jets["mass"] *= labels["true_pt"] / particle_jets["pt"]
        particle_jets["pt"] = labels["true_pt"]
        distances = _distances(events)
        right = np.all((labels["flavour"] == FLAVOURS["b"])[:, ASSIGNMENTS] == [True, True, False, False], axis=-1)
        right &= np.all(np.abs(_log_masses(four_vectors(particle_jets)) - nominal) < _MATCHED, axis=-1)
        right &= np.isfinite(distances)
        if right.sum() < _LEAST_MATCHED:
            return cls(nominal, _TYPICAL_WIDTH**2 * np.eye(2), _TYPICAL_DISTANCE)
        masses = _log_masses(events.jet_vectors)[right]
        return cls(masses.mean(axis=0), np.cov(masses.T), float(distances[right].mean()))

    def best(self, events: Events) -> tuple[Array, Array]:
        """The likeliest assignment's jets [event, 4], and its -ln lambda less a constant; infinite if there is none."""
        offsets = _log_masses(events.jet_vectors) - self.mean
        unlikely = np.sum(offsets @ np.linalg.inv(self.covariance) * offsets, axis=-1) / 2
        unlikely += _distances(events) / self.distance
        return np.take_along_axis(events.jets, ASSIGNMENTS[unlikely.argmin(axis=1)], axis=1), unlikely.min(axis=1)
