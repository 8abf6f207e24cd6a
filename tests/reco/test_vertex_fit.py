"""The adaptive vertex fit against least squares in NumPy. Only kernels can call it, so two finders stand before it."""

import numpy as np
import pytest
from scipy import special

from tagbed.reco.primary_vertices import find_primary_vertices
from tagbed.reco.secondary.ivf import FOR_B, inclusive_vertices

PRIMARY_CUTOFF = 3.2  # standard errors at which a track's weight is one half
CONVERGED = 0.002  # mm, the step at which the fit stops


class Vertices:
    """One true vertex in each event, with tracks whose directions at it are [event, track]."""

    def __init__(self, helices, rng, position, eta, phi):
        pt, charge = rng.uniform(1, 6, eta.shape), rng.choice([-1, 1], eta.shape)
        self.helices, self.position = helices, position
        self.helix = helices.of_particles(position[:, None], pt, eta, phi, charge)
        places = np.moveaxis(np.broadcast_to(position[:, None], (*eta.shape, 3)), -1, 0)
        self._unknowns = np.stack([*places, phi, self.helix[..., 2], self.helix[..., 4]], -1)

    def least_squares(self, tracks, cutoff=np.inf):
        """The position, its covariance and the tracks' weights (Billoir and Qian, NIM A 311 (1992) 139).

        All five parameters of each track are fitted by a common point and the track's own momentum there. A finite
        cutoff reweights the tracks by 1 / (1 + exp((chi2 - cutoff^2) / 2)) until nothing moves.
        """
        measured, covariance = self.helices.measured(tracks.rows.reshape(self.helix.shape[:2]))
        steps = np.array([1e-4, 1e-4, 1e-4, 1e-6, 1e-9, 1e-6])
        moved = self._unknowns[..., None, :] + np.diag(steps)
        moved = self.helices.through(moved[..., :3], *np.moveaxis(moved[..., 3:], -1, 0))
        jacobian = (self.helices.difference(moved, self.helix[..., None, :]) / steps[:, None]).swapaxes(-1, -2)
        whiten = np.linalg.inv(np.linalg.cholesky(covariance))
        # A track's momentum absorbs three directions of its residual. The other two constrain the position.
        constraining = np.linalg.qr(whiten @ jacobian[..., 3:], mode="complete")[0][..., 3:].swapaxes(-1, -2) @ whiten
        design = constraining @ jacobian[..., :3]
        residual = np.einsum("etij,etj->eti", constraining, self.helices.difference(measured, self.helix))
        shift = np.zeros_like(self.position)
        for _ in range(30):
            chi2 = np.sum((residual - np.einsum("etij,ej->eti", design, shift)) ** 2, axis=-1)
            weights = special.expit((cutoff**2 - chi2) / 2)
            spread = np.linalg.inv(np.einsum("et,etij,etik->ejk", weights, design, design))
            shift = np.einsum("ejk,ek->ej", spread, np.einsum("et,etij,eti->ej", weights, design, residual))
        return self.position + shift, spread, weights


def collisions(helices, rng, n_events, n_tracks=20):
    position, shape = rng.normal(size=(n_events, 3)) * [0.015, 0.015, 40.0], (n_events, n_tracks)
    return Vertices(helices, rng, position, rng.uniform(-1.5, 1.5, shape), rng.uniform(-np.pi, np.pi, shape))


def fit_primaries(helices, tracks, card):
    vertices = find_primary_vertices(tracks, card.beam)
    return helices.measured(vertices.rows[vertices.offsets[:-1]], "xyz")


def distance_in_errors(offset, covariance):
    return np.sqrt(np.einsum("ei,eij,ej->e", offset, np.linalg.inv(covariance), offset))


def covariance_mismatch(covariance, expected):
    """For each event, the largest relative difference between the variances in any direction."""
    return np.abs(np.linalg.eigvals(np.linalg.solve(expected, covariance)) - 1).max(axis=1)


def test_without_outliers_the_fit_is_least_squares(helices, card, rng):
    """At 0.3 of the tracks' errors, the noise leaves all weights within about 1% of one."""
    truth = collisions(helices, rng, 100)
    tracks = helices.tracks(truth.helix, 0.3 * rng.normal(size=truth.helix.shape))
    position, covariance = fit_primaries(helices, tracks, card)
    expected, expected_covariance, _ = truth.least_squares(tracks)
    assert distance_in_errors(position - expected, expected_covariance).max() < 0.03
    assert covariance_mismatch(covariance, expected_covariance).max() < 0.02
    assert np.all(tracks["vertex"] == 0)


@pytest.mark.parametrize("flight", [3.0, 10.0])
def test_far_from_the_beam_the_fit_is_least_squares_too(helices, primaries_at, rng, flight):
    """There the tracks' curvature matters, and their errors are no longer those at the perigee."""
    eta, phi = rng.uniform(-1, 1, (50, 1)), rng.uniform(-np.pi, np.pi, (50, 1))
    position = flight * np.hstack([np.cos(phi), np.sin(phi), np.sinh(eta)])
    truth = Vertices(helices, rng, position, eta + np.array([0.15, 0.05, -0.15]), phi + np.array([0.15, -0.2, 0.1]))
    tracks = helices.tracks(truth.helix, 0.3 * rng.normal(size=truth.helix.shape))
    ((found, _),) = inclusive_vertices(tracks, primaries_at(0 * position), FOR_B)
    assert np.all(found.counts == 1) and np.all(found["n_tracks"] == 3)
    position, covariance = helices.measured(found.rows, "xyz")
    expected, expected_covariance, _ = truth.least_squares(tracks)
    assert distance_in_errors(position - expected, expected_covariance).max() < 0.05
    assert covariance_mismatch(covariance, expected_covariance).max() < 0.05


def test_with_real_noise_the_fit_is_reweighted_least_squares(helices, card, rng):
    truth = collisions(helices, rng, 300)
    tracks = helices.tracks(truth.helix, rng.normal(size=truth.helix.shape))
    position, covariance = fit_primaries(helices, tracks, card)
    expected, expected_covariance, weights = truth.least_squares(tracks, PRIMARY_CUTOFF)
    # The weights can have a second solution, so a rare event may differ by more.
    assert np.quantile(np.linalg.norm(position - expected, axis=1), 0.9) < CONVERGED
    assert np.quantile(covariance_mismatch(covariance, expected_covariance), 0.9) < 0.03
    assert np.mean((tracks["vertex"] == 0) != (weights.ravel() > 0.5)) < 0.003


def test_pulls_are_standard(helices, card, rng):
    truth = collisions(helices, rng, 2000)
    position, covariance = fit_primaries(helices, helices.tracks(truth.helix, rng.normal(size=truth.helix.shape)), card)
    pulls = np.linalg.solve(np.linalg.cholesky(covariance), (position - truth.position)[..., None])
    assert pulls.mean(axis=0) == pytest.approx(0, abs=4 / np.sqrt(len(pulls)))
    assert pulls.std() == pytest.approx(1, abs=4 / np.sqrt(2 * pulls.size))


def test_outliers_lose_their_weight_and_do_not_pull_the_vertex(helices, card, rng):
    """Three tracks miss by 0.25 mm in z: near enough to join the cluster, but six standard errors away."""
    truth = collisions(helices, rng, 50)
    helix = truth.helix.copy()
    helix[:, :3, 3] += 0.25
    tracks = helices.tracks(helix)
    position, covariance = fit_primaries(helices, tracks, card)
    assert distance_in_errors(truth.least_squares(tracks)[0] - truth.position, covariance).min() > 2
    assert distance_in_errors(position - truth.position, covariance).max() < 0.01
    assert np.all((tracks["vertex"].reshape(50, -1) == 0) == (np.arange(20) >= 3))
