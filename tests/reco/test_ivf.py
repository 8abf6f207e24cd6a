"""The inclusive vertex finder on made-up jets: prompt tracks, and decays at known places."""

import numpy as np
import pytest
from scipy import stats

from tagbed.reco.primary_vertices import find_primary_vertices
from tagbed.reco.secondary.ivf import FOR_B, FOR_CHARM, inclusive_vertices

PION_MASS, K_SHORT_MASS = 0.13957, 0.49761
N_PROMPT = 8

# The pT of a decay's pions, their eta and phi from its line of flight, and their charges. The mass is 2.3 GeV.
FOUR_PIONS = np.array([(3.0, 0.15, 0.12, 1), (4.0, -0.1, 0.1, -1), (2.0, -0.12, -0.2, 1), (3.5, 0.1, -0.13, -1)])


class Jets:
    """Prompt tracks, then the products of decays at given transverse distances. The first decay is inside their jet."""

    def __init__(self, helices, rng, n_events, flights=(), products=FOUR_PIONS):
        eta, phi = rng.uniform(-1, 1, (n_events, 1)), rng.uniform(-np.pi, np.pi, (n_events, 1))
        self.primary, shape = rng.normal(size=(n_events, 3)) * [0.015, 0.015, 40.0], (n_events, N_PROMPT)
        prompt = rng.uniform(1, 8, shape), rng.normal(eta, 0.2, shape), rng.normal(phi, 0.2, shape)
        parts = [helices.of_particles(self.primary[:, None], *prompt, rng.choice([-1, 1], shape))]
        (pt, from_eta, from_phi, charge), self.decays = products.T, []
        for flight in flights:
            self.decays.append(self.primary + flight * np.hstack([np.cos(phi), np.sin(phi), np.sinh(eta)]))
            parts.append(helices.of_particles(self.decays[-1][:, None], pt, eta + from_eta, phi + from_phi, charge))
            phi = phi + 1.0
        self.helix = np.concatenate(parts, axis=1)
        momenta = pt * np.stack([np.cos(phi + from_phi), np.sin(phi + from_phi), np.sinh(eta + from_eta)])
        energy = np.sqrt(np.sum(momenta**2, axis=0) + PION_MASS**2).sum(axis=1)
        self.mass = np.sqrt(energy**2 - np.sum(momenta.sum(axis=2) ** 2, axis=0))


def found_in(tracks, primaries, cuts=FOR_B):
    """The vertices, and each track's vertex as [event, track]."""
    ((vertices, vertex_of),) = inclusive_vertices(tracks, primaries, cuts)
    return vertices, vertex_of.reshape(len(primaries), -1)


@pytest.mark.parametrize("flight", [3.0, 10.0])
def test_a_decay_is_found_where_it_is_with_its_tracks_and_mass(helices, primaries_at, rng, flight):
    """From much farther out, these tracks would pass the primary vertex by more than the 3 mm allowed in z."""
    jets = Jets(helices, rng, 100, [flight])
    vertices, vertex_of = found_in(helices.tracks(jets.helix), primaries_at(jets.primary))
    assert np.all(vertices.counts == 1)
    assert np.all(vertex_of == [-1] * N_PROMPT + [0] * 4)
    assert helices.measured(vertices.rows, "xyz")[0] == pytest.approx(jets.decays[0], abs=0.002)
    assert vertices["flight2d"] == pytest.approx(flight, abs=0.002)
    assert vertices["flight3d"] == pytest.approx(np.linalg.norm(jets.decays[0] - jets.primary, axis=1), abs=0.002)
    assert vertices["mass"] == pytest.approx(jets.mass, rel=1e-3)


def test_with_noise_nearly_all_decays_are_found_within_their_errors(helices, primaries_at, rng):
    jets = Jets(helices, rng, 1000, [5.0])
    vertices, _ = found_in(helices.tracks(jets.helix, rng.normal(size=jets.helix.shape)), primaries_at(jets.primary))
    whole = vertices.where(vertices["n_tracks"] == 4)
    position, covariance = helices.measured(whole.rows, "xyz")
    offset = position - jets.decays[0][whole.event_index]
    chi2 = np.einsum("ei,eij,ej->e", offset, np.linalg.inv(covariance), offset)
    assert len(whole) > 900
    assert stats.kstest(chi2, stats.chi2(3).cdf).pvalue > 1e-4


def test_two_decays_a_radian_apart_each_keep_their_tracks(helices, primaries_at, rng):
    jets = Jets(helices, rng, 50, [3.0, 10.0])
    vertices, vertex_of = found_in(helices.tracks(jets.helix), primaries_at(jets.primary))
    assert np.all(vertices.counts == 2)
    flights = np.take_along_axis(vertices["flight2d"].reshape(-1, 2), vertex_of[:, N_PROMPT:], axis=1)
    assert np.all(np.abs(flights - np.repeat([3.0, 10.0], 4)) < 0.002)


@pytest.mark.parametrize("cuts", [FOR_B, FOR_CHARM], ids=["b", "charm"])
def test_prompt_tracks_give_no_vertex(helices, card, rng, cuts):
    """Unless the primary vertex's fit rejects one of them by chance, as it does beyond 3.2 standard errors."""
    jets = Jets(helices, rng, 2000)
    tracks = helices.tracks(jets.helix, rng.normal(size=jets.helix.shape))
    collisions = find_primary_vertices(tracks, card.beam)
    vertices, _ = found_in(tracks, collisions.rows[collisions.offsets[:-1]], cuts)
    all_kept = np.all(tracks["vertex"].reshape(-1, N_PROMPT) == 0, axis=1)
    assert not vertices.counts[all_kept].any()
    assert len(vertices) < len(tracks) * stats.chi2.sf(3.2**2, 2)


@pytest.mark.parametrize(("mass", "expected"), [(K_SHORT_MASS, 0), (K_SHORT_MASS + 0.1, 1)])
def test_two_pions_with_the_mass_of_a_k_short_are_left_out(helices, primaries_at, rng, mass, expected):
    half_angle = np.arcsin(np.sqrt(mass**2 / 4 - PION_MASS**2) / 2.0)
    jets = Jets(helices, rng, 20, [10.0], np.array([(2.0, 0, half_angle, 1), (2.0, 0, -half_angle, -1)]))
    assert jets.mass == pytest.approx(mass)
    assert np.all(found_in(helices.tracks(jets.helix), primaries_at(jets.primary))[0].counts == expected)


def test_vertices_follow_a_rotation_about_the_beam_and_a_shift_along_it(helices, primaries_at, rng):
    """The decay is so near that noise decides which vertices are found, and which tracks they take."""
    jets, angle, shift = Jets(helices, rng, 300, [0.5]), 2.0, 7.0
    noise = rng.normal(size=jets.helix.shape)
    rotation = np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])
    before, tracks_before = found_in(helices.tracks(jets.helix, noise), primaries_at(jets.primary))
    after, tracks_after = found_in(
        helices.tracks(jets.helix + np.array([0, angle, 0, shift, 0]), noise),
        primaries_at(jets.primary @ rotation.T + [0, 0, shift]),
    )
    same = np.all(tracks_before == tracks_after, axis=1)
    assert np.sum(~same) <= 3  # rounding may take a track across a cut
    position, covariance = helices.measured(before.take_events(same).rows, "xyz")
    moved_position, moved_covariance = helices.measured(after.take_events(same).rows, "xyz")
    assert len(position) > 100
    assert np.quantile(np.abs(moved_position - position @ rotation.T - [0, 0, shift]), 0.99) < 1e-4
    assert np.quantile(np.abs(moved_covariance - rotation @ covariance @ rotation.T), 0.99) < 1e-5
