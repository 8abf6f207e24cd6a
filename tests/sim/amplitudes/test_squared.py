import json
import math
from itertools import combinations, permutations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagbed.core.errors import InputError
from tagbed.sim import squared_amplitude

MADGRAPH = json.loads(Path(__file__).with_name("madgraph_points.json").read_text())["processes"]
UNIT_COUPLING = 1.0 / (4.0 * math.pi)

# Ellis, Stirling and Webber, QCD and Collider Physics, table 7.1.
TEXTBOOK = {
    "u d > u d": lambda s, t, u: 4 / 9 * (s * s + u * u) / t**2,
    "u d~ > u d~": lambda s, t, u: 4 / 9 * (s * s + u * u) / t**2,
    "u u > u u": lambda s, t, u: 4 / 9 * ((s * s + u * u) / t**2 + (s * s + t * t) / u**2) - 8 / 27 * s * s / (u * t),
    "u u~ > d d~": lambda s, t, u: 4 / 9 * (t * t + u * u) / s**2,
    "u u~ > u u~": lambda s, t, u: 4 / 9 * ((s * s + u * u) / t**2 + (t * t + u * u) / s**2) - 8 / 27 * u * u / (s * t),
    "u u~ > g g": lambda s, t, u: (t * t + u * u) * (32 / 27 / (t * u) - 8 / 3 / s**2),
    "g g > u u~": lambda s, t, u: (t * t + u * u) * (1 / 6 / (t * u) - 3 / 8 / s**2),
    "g b > g b": lambda s, t, u: (s * s + u * u) * (1 / t**2 - 4 / 9 / (s * u)),
    "g g > g g": lambda s, t, u: 9 / 2 * (3 - t * u / s**2 - s * u / t**2 - s * t / u**2),
}


def dot(p, q):
    return p[..., 0] * q[..., 0] - np.sum(p[..., 1:] * q[..., 1:], axis=-1)


def scatter(cos, phi=0.3, energy=100.0, mass=0.0):
    k = math.sqrt(energy**2 - mass**2) * np.array([math.cos(phi), math.sin(phi), 0.0]) * math.sqrt(1.0 - cos * cos)
    k[2] = math.sqrt(energy**2 - mass**2) * cos
    return np.array([[[energy, 0, 0, energy], [energy, 0, 0, -energy], [energy, *k], [energy, *-k]]])


def assert_madgraph(name, entry):
    momenta, expected = zip(*((point["momenta"], point["me2"]) for point in entry["points"]), strict=True)
    options = {"bottom_mass": 4.75} if name == "gb_twm_massive_b" else {}
    np.testing.assert_allclose(squared_amplitude(entry["process"], momenta, **options), expected, rtol=1e-10)


@pytest.mark.parametrize("name", MADGRAPH)
def test_equals_madgraph(name):
    assert_madgraph(name, MADGRAPH[name])


def test_equals_madgraph_at_every_reference_point(reference):
    for name, entry in json.loads((reference / "matrix_elements.json").read_text())["processes"].items():
        assert_madgraph(name, entry)


@given(st.sampled_from(list(TEXTBOOK)), st.floats(-0.999, 0.999), st.floats(-math.pi, math.pi))
def test_two_to_two_qcd_equals_the_textbook(process, cos, phi):
    expected = TEXTBOOK[process](1.0, (cos - 1.0) / 2.0, -(cos + 1.0) / 2.0)
    assert squared_amplitude(process, scatter(cos, phi), UNIT_COUPLING)[0] == pytest.approx(expected, rel=1e-10)


def test_five_gluons_equal_the_parke_taylor_formula():
    outgoing = np.array([[30.0, -10.0, 55.0], [-70.0, 25.0, -5.0], [40.0, -15.0, -50.0]])
    outgoing = np.column_stack([np.linalg.norm(outgoing, axis=1), outgoing])
    half = outgoing[:, 0].sum() / 2.0
    p = np.array([[-half, 0, 0, -half], [-half, 0, 0, half], *outgoing])
    s = 2.0 * dot(p[:, None], p[None])
    rings = sum(1.0 / s[(0, *order), (*order, 0)].prod() for order in permutations(range(1, 5)))
    expected = 2 * 27 * 8 / 256 * sum(s[pair] ** 4 for pair in combinations(range(5), 2)) * rings
    p[:2] *= -1.0
    assert squared_amplitude("g g > g g g", [p], UNIT_COUPLING)[0] == pytest.approx(expected, rel=1e-10)


def test_the_gauge_cancellation_keeps_w_pairs_from_growing_with_energy():
    low, high = (
        squared_amplitude("u u~ > w+ w-", scatter(0.2, energy=energy, mass=80.41900244575616))[0]
        for energy in (1e4, 1e5)
    )
    assert high == pytest.approx(low, rel=1e-3)


@given(st.sampled_from(["gg_ttxh", "gg_ttxbbx", "gg_ttxg", "gb_twm", "ug_zu"]), st.tuples(*[st.floats(-3, 3)] * 3))
def test_lorentz_invariance(name, gamma_beta):
    point, w = MADGRAPH[name]["points"][0], np.array(gamma_beta)
    gamma = math.sqrt(1.0 + w @ w)
    boost = np.block([[gamma, w], [w[:, None], np.eye(3) + np.outer(w, w) / (1.0 + gamma)]])
    boosted = np.array([point["momenta"]]) @ boost
    assert squared_amplitude(MADGRAPH[name]["process"], boosted)[0] == pytest.approx(point["me2"], rel=1e-8)


def test_a_point_has_the_same_bits_in_any_batch_and_its_own_alpha_s():
    momenta = np.concatenate([scatter(cos, energy=300.0, mass=172.5) for cos in np.linspace(-1.0, 1.0, 21)])
    together = squared_amplitude("g g > t t~", momenta)
    assert together.tolist() == [squared_amplitude("G g > T t~", [point])[0] for point in momenta]
    alpha_s = np.linspace(0.1, 0.2, 21)
    np.testing.assert_allclose(squared_amplitude("g g > t t~", momenta, alpha_s), together * (alpha_s / 0.118) ** 2)
    assert squared_amplitude("g g > t t~", momenta[:0]).shape == (0,)


def test_the_top_mass_is_an_argument():
    t, u, rho = 0.5 - 0.2, 0.5 + 0.2, 0.36  # for beta = 0.8 and cos(theta) = 0.5
    found = squared_amplitude("u u~ > t t~", scatter(0.5, energy=250.0, mass=150.0), UNIT_COUPLING, top_mass=150)
    assert found[0] == pytest.approx(4 / 9 * (t * t + u * u + rho / 2))


@pytest.mark.parametrize(
    ("process", "momenta", "options", "message"),
    [
        ("g g t t~", scatter(0.1), {}, "two particles"),
        ("g g > t tbar", scatter(0.1), {}, "unknown particle 'tbar'"),
        ("g g > u d~", scatter(0.1), {}, "no tree diagram"),
        ("g g > h h", scatter(0.1), {}, "no tree diagram"),
        ("g g > t t~ h h", scatter(0.1), {}, "electroweak"),
        ("g g > t t~ h", scatter(0.1), {}, r"shape \(points, 5, 4\)"),
        ("g g > g g", "none", {}, "numbers"),
        ("g g > t t~", scatter(0.1), {}, "leg 2 of point 0 is not on its mass shell of 172.5"),
        ("g g > g g", scatter(0.1)[:, :, [1, 2, 3, 0]], {}, "mass shell"),
        ("g g > g g", scatter(0.1)[:, [0, 1, 2, 2]], {}, "does not conserve"),
        ("g g > g g", scatter(0.1) * np.nan, {}, "does not conserve"),
        ("g g > g g", scatter(0.1), {"alpha_s": [0.1, 0.2]}, "alpha_s"),
        ("g g > t t~", scatter(0.1), {"top_mass": -172.5}, "negative"),
    ],
)
def test_bad_input_is_refused(process, momenta, options, message):
    with pytest.raises(InputError, match=message):
        squared_amplitude(process, momenta, **options)
