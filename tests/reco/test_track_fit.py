"""The Kalman filter against a global least-squares fit, on hits that plain NumPy puts on the card's surfaces."""

import numpy as np
import pytest
from scipy import stats

from tagbed.core.schema.signals import HITS
from tagbed.core.tables import Table
from tagbed.detector.geometry import PASSIVE, surfaces_of
from tagbed.reco.kalman import NODE
from tagbed.reco.tracking.tracks import Candidates, fit_candidates

PION_MASS, HIGHLAND, IONISATION = 0.13957, 0.0136, 0.036  # GeV; the last is per radiation length of silicon
STRAGGLING = 0.2  # the relative width of the energy loss that the fit assumes

# The pT, eta, phi and charge of tracks through the barrel, through both barrel and disks, and through the disks.
PARTICLES = [(1.0, 0.2, 0.5, 1), (100.0, -0.6, np.pi, -1), (3.0, 1.4, -2.0, -1), (2.0, -2.2, 2.0, 1)]
each_particle = pytest.mark.parametrize("particle", PARTICLES, ids=str)


class Flight:
    """One pion's way through the tracker, whose material is scaled by a factor."""

    def __init__(self, helices, card, particle, material, origin=(0.7, -0.4, 12.0)):
        self.helices, self.card, self.helix = helices, card, helices.of_particles(origin, *particle)
        surfaces = surfaces_of(card)
        lengths = self._length(self.helix, surfaces)
        x, y, z = helices.point(self.helix, lengths).T
        extent = np.where(surfaces["is_disk"], np.hypot(x, y), z)
        outward = np.abs(self.helix[2] * lengths) < np.pi
        crossed = np.flatnonzero(outward & (surfaces["low"] < extent) & (extent < surfaces["high"]))
        self.numbers = crossed[np.argsort(lengths[crossed])]
        self.surfaces = surfaces[self.numbers]
        self.surfaces["thickness"] *= material
        self.has_hit = self.surfaces["sensor"] != PASSIVE
        self.hit_errors = np.stack([self.surfaces["error_u"], self.surfaces["error_v"]], -1)
        self.no_kicks = np.zeros((len(crossed), 3))

    def _length(self, helix, surface):
        to_disk = (np.sign(helix[..., 4]) * surface["position"] - helix[..., 3]) / helix[..., 4]
        return np.where(surface["is_disk"], to_disk, self.helices.length_to_radius(helix, surface["position"]))

    def crossings(self, helix, kicks):
        """Points [..., surface, xyz]. The kicks [..., surface, 3] are both angles and the loss, in standard errors."""
        points, helix = [], np.broadcast_to(helix, np.broadcast_shapes(helix.shape, (*kicks.shape[:-2], 5)))
        for surface, kick in zip(self.surfaces, np.moveaxis(kicks, (-2, -1), (0, 1)), strict=True):
            length = self._length(helix, surface)
            point, curvature = self.helices.point(helix, length), helix[..., 2]
            phi, theta = helix[..., 1] + curvature * length, np.arctan2(1, helix[..., 4])
            outward = np.sin(theta) * np.cos(phi - np.arctan2(point[..., 1], point[..., 0]))
            crossed = surface["thickness"] / np.abs(np.cos(theta) if surface["is_disk"] else outward)
            p = self.helices.bending / np.abs(curvature) / np.sin(theta)
            beta = p / np.hypot(p, PION_MASS)
            width = HIGHLAND / (beta * p) * np.sqrt(crossed * surface["highland"])
            phi, theta = phi + kick[0] * width / np.sin(theta), theta + kick[1] * width
            p = p - IONISATION * crossed / beta**2 * (1 + STRAGGLING * kick[2])
            curvature = np.sign(curvature) * self.helices.bending / (p * np.sin(theta))
            helix = self.helices.through(point, phi, curvature, 1 / np.tan(theta))
            points.append(point)
        return np.stack(points, -2)

    def random_hits(self, rng, count, scale=1.0):
        points = self.crossings(self.helix, rng.normal(scale=scale, size=(count, *self.no_kicks.shape)))
        u, v = np.moveaxis(self.hit_errors * rng.normal(scale=scale, size=(count, *self.hit_errors.shape)), -1, 0)
        xy, is_disk = points[..., 0] + 1j * points[..., 1], self.surfaces["is_disk"]
        xy = (np.abs(xy) + np.where(is_disk, v, 0)) * np.exp(1j * (np.angle(xy) + u / np.abs(xy)))
        return np.stack([xy.real, xy.imag, points[..., 2] + np.where(is_disk, 0, v)], -1)

    def exact_hits(self):
        return self.crossings(self.helix, self.no_kicks[None])

    def fit(self, points):
        """The rows of the tracks that the reconstruction makes of points [track, surface, xyz]."""
        nodes = np.zeros(points.shape[:2], NODE)
        nodes["x"], nodes["y"], nodes["z"] = np.moveaxis(points, -1, 0)
        for column in ("error_u", "error_v", "thickness", "is_disk"):
            nodes[column] = self.surfaces[column]
        nodes["surface"] = self.numbers
        nodes["hit"] = np.where(self.has_hit, np.arange(nodes.size).reshape(nodes.shape), -1)
        starts = nodes.shape[1] * np.arange(len(nodes) + 1)
        hits = Table(np.zeros(nodes.size, HITS.dtype), np.array([0, nodes.size]))
        return fit_candidates(
            Candidates(nodes.ravel(), starts, Table(np.arange(len(nodes)), np.array([0, len(nodes)]))), hits, self.card
        )[0].rows

    def _residuals(self, points):
        """The u and v of each hit, from where a pion without kicks crosses, flattened to [track, 2 * hits]."""
        exact = self.exact_hits()
        xy, exact_xy = points[..., 0] + 1j * points[..., 1], exact[..., 0] + 1j * exact[..., 1]
        v = np.where(self.surfaces["is_disk"], np.abs(xy) - np.abs(exact_xy), points[..., 2] - exact[..., 2])
        return np.stack([np.abs(exact_xy) * np.angle(xy / exact_xy), v], -1)[:, self.has_hit].reshape(len(points), -1)

    def least_squares(self, points):
        """The helices, their covariance and each chi-square per degree of freedom, with all hits fitted at once.

        Scattering correlates the hits: V = diag(errors^2) + K^T K, where K holds their derivatives by the kicks.
        """
        steps = np.array([1e-4, 1e-7, 1e-10, 1e-4, 1e-7])
        design = self._residuals(self.crossings(self.helix + np.diag(steps), self.no_kicks)) / steps[:, None]
        small_kicks = 0.01 * np.eye(self.no_kicks.size).reshape(-1, *self.no_kicks.shape)
        by_kick = self._residuals(self.crossings(self.helix, small_kicks)) / 0.01
        weight = np.linalg.inv(np.diag(self.hit_errors[self.has_hit].ravel() ** 2) + by_kick.T @ by_kick)
        covariance, residuals = np.linalg.inv(design @ weight @ design.T), self._residuals(points)
        shift = residuals @ weight @ design.T @ covariance
        left = residuals - shift @ design
        return self.helix + shift, covariance, np.sum(left @ weight * left, axis=1) / (left.shape[1] - 5)


def errors_of(covariance):
    return np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))


@each_particle
@pytest.mark.parametrize("origin", [(0.0, 0.0, 0.0), (8.0, -15.0, -60.0)], ids=["prompt", "displaced"])
def test_hits_on_an_exact_helix_give_that_helix(helices, card, particle, origin):
    flight = Flight(helices, card, particle, material=0.0, origin=origin)
    (track,) = flight.fit(flight.exact_hits())
    helix, covariance = helices.measured(track)
    # Single precision rounds a hit at one metre by up to 0.06 um, a few thousandths of its error.
    assert np.abs(helices.difference(helix, flight.helix) / errors_of(covariance)).max() < 0.05
    assert [track["pt"], track["eta"], track["charge"]] == pytest.approx([*particle[:2], particle[3]], rel=1e-4)
    assert track["chi2"] < 1e-3
    assert track["n_pixel_hits"] + track["n_strip_hits"] == flight.has_hit.sum()


@each_particle
@pytest.mark.parametrize("material", [0.0, 1.0])
def test_the_filter_agrees_with_weighted_least_squares(helices, card, rng, particle, material):
    """The two are linearised about different helices. That is of second order in the noise, which is so kept small."""
    flight = Flight(helices, card, particle, material)
    points = flight.random_hits(rng, 200, scale=0.3)
    tracks, (expected, expected_covariance, expected_chi2) = flight.fit(points), flight.least_squares(points)
    (helix, covariance), errors = helices.measured(tracks), errors_of(expected_covariance)
    off = np.sqrt(np.mean((helices.difference(helix, expected) / errors) ** 2, axis=0))
    off_covariance = (np.median(covariance, axis=0) - expected_covariance) / np.outer(errors, errors)
    assert off.max() < 0.03
    # The filter takes one momentum for all the scattering, though a 1 GeV pion loses 1.5% of it on the way.
    assert np.abs(off_covariance).max() < 0.05
    assert np.median(np.abs(tracks["chi2"] / expected_chi2 - 1)) < 0.03


@each_particle
def test_pulls_are_standard_and_the_chi_square_is_one_per_degree_of_freedom(helices, card, rng, particle):
    flight, count = Flight(helices, card, particle, material=1.0), 4000
    tracks = flight.fit(flight.random_hits(rng, count))
    helix, covariance = helices.measured(tracks)
    pulls = helices.difference(helix, flight.helix) / errors_of(covariance)
    assert len(tracks) == count
    # Standard errors for 99.9% over all 44 comparisons, and the 2% to which the filter is linear.
    sigmas, linearity = stats.norm.isf(0.001 / 2 / 44), 0.02
    assert pulls.mean(axis=0) == pytest.approx(0, abs=sigmas / np.sqrt(count) + linearity)
    assert pulls.std(axis=0) == pytest.approx(1, abs=sigmas / np.sqrt(2 * count) + linearity)
    degrees = 2 * flight.has_hit.sum() - 5
    assert tracks["chi2"].mean() == pytest.approx(1, abs=sigmas * np.sqrt(2 / degrees / count) + linearity)


@each_particle
def test_more_material_gives_larger_errors(helices, card, particle):
    flights = [Flight(helices, card, particle, material) for material in (0.0, 0.5, 1.0, 2.0)]
    errors = np.concatenate([errors_of(helices.measured(flight.fit(flight.exact_hits()))[1]) for flight in flights])
    assert np.all(errors[1:] > errors[:-1])
    assert errors[3, 0] < 2 * errors[1, 0]  # from scattering alone, that of d0 would grow as the root of the material


def test_a_track_with_a_hit_far_off_is_dropped(helices, card):
    flight = Flight(helices, card, PARTICLES[1], material=1.0)
    points = np.repeat(flight.exact_hits(), 2, axis=0)
    points[1, np.flatnonzero(flight.has_hit)[1], 2] += 1.0  # mm, fifty times a pixel's error
    (track,) = flight.fit(points)
    assert track["chi2"] < 0.01
