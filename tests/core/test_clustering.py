import fastjet
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagbed.core.clustering import ANTI_KT, CAMBRIDGE_AACHEN, GHOST_SCALE, KT, cluster

ALGORITHMS = {
    ANTI_KT: fastjet.antikt_algorithm,
    CAMBRIDGE_AACHEN: fastjet.cambridge_algorithm,
    KT: fastjet.kt_algorithm,
}


@st.composite
def events(draw):
    """Soft particles everywhere, and collimated sprays that may straddle phi = pi."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, spread = draw(st.integers(0, 400)), draw(st.floats(0.01, 3.0))
    centres = rng.uniform((-7, -np.pi), (7, np.pi), (draw(st.integers(1, 8)), 2))
    eta, phi = (centres[rng.integers(len(centres), size=n)] + spread * rng.normal(size=(n, 2))).T
    pt, mass = rng.lognormal(0, 1.5, n), rng.choice([0.14, 0.94, 5.0], n)
    return np.stack([np.hypot(pt * np.cosh(eta), mass), pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta)], axis=1)


@pytest.mark.parametrize("power", ALGORITHMS)
@given(momenta=events(), radius=st.floats(0.1, 1.5), pt_min=st.sampled_from([0.0, 5.0]), n_ghosts=st.integers(0, 5))
def test_jets_and_constituents_equal_fastjet(power, momenta, radius, pt_min, n_ghosts):
    momenta[:n_ghosts] *= GHOST_SCALE
    inputs = [fastjet.PseudoJet(px, py, pz, energy) for energy, px, py, pz in momenta.tolist()]
    for index, particle in enumerate(inputs):
        particle.set_user_index(index)
    sequence = fastjet.ClusterSequence(inputs, fastjet.JetDefinition(ALGORITHMS[power], radius))
    expected = fastjet.sorted_by_pt(sequence.inclusive_jets(pt_min))

    jets, jet_of = cluster(momenta, radius, power, pt_min)

    assert [set(np.flatnonzero(jet_of == j)) for j in range(len(jets))] == [
        {particle.user_index() for particle in jet.constituents()} for jet in expected
    ]
    np.testing.assert_allclose(jets, np.reshape([(j.E(), j.px(), j.py(), j.pz()) for j in expected], (-1, 4)), 1e-9)


def test_particles_along_the_beam_and_twins_are_clustered():
    momenta = np.array([[5.0, 0, 0, 5], [7.0, 0, 0, -7], [30.0, 30, 0, 0], [30.0, 30, 0, 0]])
    jets, jet_of = cluster(momenta, 0.4, ANTI_KT, 1.0)
    assert jets.tolist() == [[60, 60, 0, 0]]
    assert jet_of.tolist() == [-1, -1, 0, 0]
