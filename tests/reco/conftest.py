"""Helices in plain NumPy, and tracks made from them without any detector."""

from itertools import combinations

import numpy as np
import pytest
from scipy.constants import speed_of_light

from tagbed.core.schema.tracking import PARAMETERS, TRACKS, VERTICES
from tagbed.core.tables import Table
from tagbed.detector.card import load_card

# About those of a central 3 GeV track in CMS, in the order of PARAMETERS. The curvature's error is relative.
ERRORS = np.array([0.025, 4e-4, 0.007, 0.04, 6e-4])
CORRELATIONS = np.array(
    [
        [1.0, -0.8, 0.3, 0.2, -0.1],
        [-0.8, 1.0, -0.4, -0.1, 0.1],
        [0.3, -0.4, 1.0, 0.05, -0.05],
        [0.2, -0.1, 0.05, 1.0, -0.8],
        [-0.1, 0.1, -0.05, -0.8, 1.0],
    ]
)


class Helices:
    """A helix in a uniform field is an array [..., (d0, phi, curvature, z0, cot_theta)]."""

    def __init__(self, field):
        self.bending = speed_of_light * 1e-12 * field  # pT in GeV over the radius in mm

    def of_particles(self, origin, pt, eta, phi, charge):
        """In a field along +z, a positive particle turns clockwise."""
        return self.through(np.asarray(origin), phi, -charge * self.bending / pt, np.sinh(eta))

    @staticmethod
    def through(point, phi, curvature, cot_theta):
        """The helix that has this direction and curvature at a point [..., xyz]."""
        centre = point[..., 0] + 1j * point[..., 1] + 1j * np.exp(1j * phi) / curvature
        d0, phi0 = np.sign(curvature) * np.abs(centre) - 1 / curvature, np.angle(-1j * centre * curvature)
        length = np.angle(np.exp(1j * (phi - phi0))) / curvature
        return np.stack(np.broadcast_arrays(d0, phi0, curvature, point[..., 2] - cot_theta * length, cot_theta), -1)

    @staticmethod
    def point(helix, length):
        """The position [..., xyz] at a transverse path length from the perigee."""
        d0, phi, curvature, z0, cot_theta = np.moveaxis(helix, -1, 0)
        xy = 1j * np.exp(1j * phi) * (d0 + (1 - np.exp(1j * curvature * length)) / curvature)
        return np.stack([xy.real, xy.imag, z0 + cot_theta * length], -1)

    @staticmethod
    def length_to_radius(helix, radius):
        """By the law of cosines. It is NaN where the helix does not get that far."""
        d0, curvature = helix[..., 0], helix[..., 2]
        with np.errstate(invalid="ignore"):
            return 2 / curvature * np.arcsin(curvature / 2 * np.sqrt((radius**2 - d0**2) / (1 + curvature * d0)))

    @staticmethod
    def difference(first, second):
        """With the azimuths' difference between -pi and pi."""
        difference = first - second
        difference[..., 1] = np.angle(np.exp(1j * difference[..., 1]))
        return difference

    def tracks(self, helix, noise=0.0):
        """A table of tracks from helices [event, track, 5], each moved by `noise` in units of its errors."""
        errors = np.broadcast_to(ERRORS, helix.shape).copy()
        errors[..., 2] *= np.abs(helix[..., 2])
        helix = helix + errors * (np.broadcast_to(noise, helix.shape) @ np.linalg.cholesky(CORRELATIONS).T)
        rows = np.zeros(helix.shape[:-1], TRACKS.dtype)
        for i, name in enumerate(PARAMETERS):
            rows[name], rows[f"{name}_error"] = helix[..., i], errors[..., i]
        for i, j in combinations(range(5), 2):
            rows[f"cov_{PARAMETERS[i]}_{PARAMETERS[j]}"] = CORRELATIONS[i, j] * errors[..., i] * errors[..., j]
        rows["pt"], rows["eta"] = self.bending / np.abs(helix[..., 2]), np.arcsinh(helix[..., 4])
        rows["phi"], rows["charge"] = np.angle(np.exp(1j * helix[..., 1])), -np.sign(helix[..., 2])
        rows["n_pixel_hits"], rows["n_strip_hits"], rows["vertex"] = 3, 10, -1
        return Table(rows.ravel(), rows.shape[1] * np.arange(len(rows) + 1))

    @staticmethod
    def measured(rows, names=PARAMETERS):
        """The values [..., n] and the covariance [..., n, n] in rows of tracks or, with names "xyz", of vertices."""
        covariance = np.zeros((*rows.shape, len(names), len(names)))
        separator = "" if names == "xyz" else "_"
        for i, name in enumerate(names):
            covariance[..., i, i] = rows[f"{name}_error"].astype(float) ** 2
        for i, j in combinations(range(len(names)), 2):
            covariance[..., i, j] = covariance[..., j, i] = rows[f"cov_{names[i]}{separator}{names[j]}"]
        return np.stack([rows[name] for name in names], -1).astype(float), covariance


@pytest.fixture(scope="session")
def card():
    return load_card("cms2016")


@pytest.fixture(scope="session")
def helices(card):
    return Helices(card.tracker.field)


@pytest.fixture(scope="session")
def primaries_at():
    """Makes a primary vertex, known to 10 um, at each position [event, xyz]."""

    def make(positions):
        rows = np.zeros(len(positions), VERTICES.dtype)
        for axis, values in zip("xyz", np.transpose(positions), strict=True):
            rows[axis], rows[f"{axis}_error"] = values, 0.01
        return rows

    return make


@pytest.fixture
def rng():
    return np.random.default_rng(1)
