import numpy as np
import pytest
from numba import njit

from tagbed.core.errors import InputError
from tagbed.core.kinematics import momentum_of
from tagbed.core.schema.collision import EVENTS, INCOMING, OUTGOING, PARTONS
from tagbed.core.tables import Table
from tagbed.sim.amplitudes.program import Amplitude, Parameters, amplitude
from tagbed.sim.couplings import BOTTOM_MASS, TOP_MASS, W_MASS, W_WIDTH
from tagbed.sim.hard import qcd
from tagbed.sim.hard.decays import decay_resonances
from tagbed.sim.hard.forced import HIGGS_DECAYS
from tagbed.sim.hard.sampler import Sampler
from tagbed.sim.hard.settings import HardSettings
from tagbed.sim.hard.spin import pair_analyser, projection

KEYS = np.arange(100_000, dtype=np.uint64)


def dot(p, q):
    return p[..., 0] * q[..., 0] - np.sum(p[..., 1:] * q[..., 1:], axis=-1)


def cosine(p, q, frame):
    """Of the angle between p and q in the rest frame of `frame`."""
    a, b = (v - frame * (dot(v, frame) / dot(frame, frame))[:, None] for v in (p, q))
    return -dot(a, b) / np.sqrt(dot(a, a) * dot(b, b))


def undecayed(pdg_ids, momenta):
    """A batch as a file would give it."""
    rows = np.zeros(momenta.shape[:2], PARTONS.dtype)
    rows["energy"], rows["px"], rows["py"], rows["pz"] = np.moveaxis(momenta, 2, 0)
    rows["pdg_id"], rows["parent"], rows["mass"] = pdg_ids, -1, np.sqrt(np.maximum(dot(momenta, momenta), 0.0))
    rows["status"] = [INCOMING] * 2 + [OUTGOING] * (len(pdg_ids) - 2)
    partons = Table(rows.ravel(), np.arange(len(rows) + 1) * len(pdg_ids))
    return {"events": Table.per_event(np.ones(len(rows), EVENTS.dtype)), "partons": partons}


def at_rest(pdg_id, mass, n=100_000, **settings):
    legs = np.array([[0.5, 0, 0, 0.5], [0.5, 0, 0, -0.5], [1, 0, 0, 0]]) * mass
    return decay_resonances(undecayed((21, 21, pdg_id), np.tile(legs, (n, 1, 1))), KEYS[:n], HardSettings(**settings))


def assert_fraction(picked, expected):
    assert abs(picked.mean() - expected) < 4.0 * np.sqrt(expected * (1.0 - expected) / len(picked))


@pytest.mark.parametrize("top", [6, -6])
def test_the_w_of_a_top_has_the_standard_helicity_fractions_and_width(vectors, top):
    rows = at_rest(top, TOP_MASS)["partons"].rows.reshape(-1, 7)
    bottom, w, lepton = (vectors(rows[:, k]) for k in (3, 4, 6 if top > 0 else 5))
    cos = -cosine(lepton, bottom, w)
    longitudinal = TOP_MASS**2 / (TOP_MASS**2 + 2.0 * W_MASS**2)
    assert 2.0 - 5.0 * np.mean(cos**2) == pytest.approx(longitudinal, abs=0.016)  # 4 standard errors
    assert -2.0 * np.mean(cos) == pytest.approx(1.0 - longitudinal, abs=0.012)  # left- minus right-handed
    low, middle, high = np.percentile(rows["mass"][:, 4], [25, 50, 75])
    assert middle == pytest.approx(W_MASS, abs=0.1) and high - low == pytest.approx(W_WIDTH, rel=0.05)


def test_tops_have_the_set_mass_and_their_width(draw):
    partons = draw("ttbar", 20_000, top_mass=175.0)["partons"]
    low, middle, high = np.percentile(partons["mass"][np.abs(partons["pdg_id"]) == 6], [25, 50, 75])
    assert middle == pytest.approx(175.0, abs=0.03) and high - low == pytest.approx(1.39, rel=0.06)


@njit
def _spin_weight(rows):
    analyser = pair_analyser(rows, momentum_of(rows[7]))
    return 1.0 + projection(analyser, momentum_of(rows[3]), rows[3].mass, momentum_of(rows[10]))


@pytest.mark.parametrize("incoming", [(21, 21), (2, -2), (-2, 2)])
def test_decay_and_spin_correlation_equal_the_full_amplitude_on_the_top_poles(vectors, incoming):
    momenta = Sampler(qcd.top_pair(TOP_MASS), 1.0, HardSettings()).draw(KEYS[:24]).momenta
    batch = decay_resonances(undecayed((*incoming, 6, -6), momenta), KEYS[:24], HardSettings(decays="e_mu"))
    rows = batch["partons"].rows.reshape(-1, 12)
    p = vectors(rows)
    factorised = amplitude((*incoming, 6, -6), Parameters()).sums(momenta)[0] * [_spin_weight(row) for row in rows]
    for top, bottom, w, lepton, neutrino in ((2, 4, 5, 7, 6), (3, 8, 9, 10, 11)):
        propagator = (rows["mass"][:, w] ** 2 - W_MASS**2) ** 2 + (W_MASS * W_WIDTH) ** 2
        factorised *= dot(p[:, top], p[:, lepton]) * dot(p[:, bottom], p[:, neutrino]) / propagator
    near_the_pole = Parameters(TOP_MASS * (1.0 + 1e-7), BOTTOM_MASS, widths=True)
    full = Amplitude((*incoming, 5, 12, -11, -5, 13, -14), near_the_pole)
    ratio = full.sums(p.take([0, 1, 4, 6, 7, 8, 10, 11], axis=1))[0] / factorised
    np.testing.assert_allclose(ratio, ratio.mean(), rtol=2e-3)  # the amplitude's muon is massless


def test_generated_top_pairs_have_the_known_spin_correlation(draw, vectors):
    p = vectors(draw("ttbar", 100_000, decays="e_mu")["partons"].rows.reshape(-1, 12))

    def seen_from(q, frame):
        mass = np.sqrt(dot(frame, frame))[:, None]
        energy = dot(q, frame)[:, None] / mass
        return np.hstack([energy, q[:, 1:] - (q[:, :1] + energy) / (frame[:, :1] + mass) * frame[:, 1:]])

    pair = p[:, 0] + p[:, 1]
    a, b = (seen_from(seen_from(p[:, lepton], pair), seen_from(p[:, top], pair)) for lepton, top in ((7, 2), (10, 3)))
    # CMS measures D = -0.237 +- 0.011 (Phys. Rev. D 100 (2019) 072002); the statistical error here is 0.005.
    assert -3.0 * np.mean(1.0 - dot(a, b) / (a[:, 0] * b[:, 0])) == pytest.approx(-0.237, abs=3.0 * 0.012)


def test_t_channel_tops_are_polarised_along_the_down_type_quark(draw, vectors):
    partons = draw("single_top", 20_000, decays="semileptonic")["partons"]
    rows = partons.take_events(partons.counts == 8).rows.reshape(-1, 8)
    event, p = np.arange(len(rows)), vectors(rows)
    down = np.isin(np.abs(rows["pdg_id"][:, :4]), (1, 3)).argmax(axis=1)
    cos = cosine(p[event, np.where(rows["pdg_id"][:, 2] > 0, 7, 6)], p[event, down], p[:, 2])
    assert cos.mean() == pytest.approx(1 / 3, abs=4.0 * cos.std() / np.sqrt(len(cos)))


def test_branching_fractions():
    def products(pdg_id, mass):
        partons = at_rest(pdg_id, mass)["partons"]
        return np.abs(partons["pdg_id"][partons.offsets[:-1] + 3])

    w, z, higgs = products(24, 80.4), products(23, 91.2), products(25, 125.0)
    assert_fraction(w == 14, 0.1086)
    assert_fraction(w == 4, 0.6742 / 2.0)
    assert_fraction(z == 15, 0.03366)
    assert_fraction(z == 5, 0.1512)
    assert_fraction(np.isin(z, (12, 14, 16)), 0.2)
    for code, fraction in HIGGS_DECAYS.items():
        assert_fraction(higgs == code, fraction)


def test_forced_decays_of_given_events_scale_their_weights():
    batch = at_rest(25, 125.0, 50, higgs_decays="bb")
    assert np.all(batch["events"]["weight"] == 0.5824)
    assert np.all(batch["partons"]["pdg_id"].reshape(-1, 5)[:, 3:] == [5, -5])
    assert at_rest(6, TOP_MASS, 50, decays="leptonic")["events"]["weight"] == pytest.approx(3 * 0.1086)


def test_decayed_events_pass_unchanged(draw, same_bits):
    batch = draw("tth", 200)
    same_bits(decay_resonances(batch, KEYS[:200], HardSettings()), batch)


def test_impossible_decays_are_refused():
    with pytest.raises(InputError, match="mass is below"):
        at_rest(6, 3.0, 1)
    with pytest.raises(InputError, match="cannot decay as decays = 'dilepton'"):
        at_rest(6, TOP_MASS, 1, decays="dilepton")
