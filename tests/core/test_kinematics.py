import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pylorentz import Momentum4

from tagbed.core import elementary, kinematics
from tagbed.core.compile import kernel
from tagbed.core.phase_space import two_body
from tagbed.core.random import stream

vectors = st.tuples(st.floats(0.1, 2000), st.floats(-4, 4), st.floats(-3.14, 3.14), st.floats(1, 200))


@kernel
def combine(first, second):
    p, q = kinematics.from_pt_eta_phi_mass(*first), kinematics.from_pt_eta_phi_mass(*second)
    total = kinematics.add(p, q)
    return (
        p,
        (kinematics.pt(p), kinematics.eta(p), kinematics.phi(p), kinematics.mass(total)),
        kinematics.rapidity(p),
        kinematics.boost_to_rest(p, q, second[3]),
        kinematics.boost_from_rest(p, q, second[3]),
    )


def oracle(pt, eta, phi, mass):
    return Momentum4.m_eta_phi_pt(mass, eta, phi, pt)


@given(vectors, vectors)
def test_four_vectors_equal_pylorentz(first, second):
    p, q = oracle(*first), oracle(*second)
    components, derived, rapidity, at_rest, from_rest = combine(first, second)
    rounding = 1e-14 * (q.e / q.m) ** 2 + 1e-12  # pylorentz takes gamma from 1 - beta^2
    assert components == pytest.approx(tuple(p.components), rel=1e-12, abs=1e-9)
    assert derived[:3] == pytest.approx((p.p_t, p.eta, p.phi), rel=1e-9, abs=1e-9)
    assert derived[3] ** 2 == pytest.approx((p + q).m2, abs=1e-13 * (p + q).e ** 2)
    assert rapidity == pytest.approx(np.arctanh(p.p_z / p.e), abs=1e-9)
    mirrored = Momentum4(q.e, -q.p_x, -q.p_y, -q.p_z)
    scale = p.e * q.e / q.m
    assert from_rest == pytest.approx(tuple(p.boost_particle(q).components), abs=rounding * scale)
    assert at_rest == pytest.approx(tuple(p.boost_particle(mirrored).components), abs=rounding * scale)


@kernel
def decay(key, parent, first, second):
    return two_body(stream(key), kinematics.from_pt_eta_phi_mass(*parent), parent[3], first, second)


@given(st.integers(0, 2**62), vectors, st.floats(0, 0.49), st.floats(0, 0.49))
def test_a_two_body_decay_conserves_momentum(key, parent, first, second):
    p = oracle(*parent)
    one, two = (Momentum4(*q) for q in decay(np.uint64(key), parent, first * p.m, second * p.m))
    assert tuple((one + two).components) == pytest.approx(tuple(p.components), abs=1e-6 * p.e)
    assert one.m2 == pytest.approx((first * p.m) ** 2, abs=1e-12 * p.e**2)


@kernel
def series(x, y):
    return (
        elementary.arctan2(y, x),
        elementary.log(abs(x) + 1e-30),
        elementary.exp(x),
        elementary.arcsinh(y),
        *elementary.sinc_cos(x / 400),
    )


@given(st.floats(-600, 600).filter(lambda x: abs(x) > 1e-200), st.floats(-600, 600))
def test_series_equal_numpy(x, y):
    exact = (
        np.arctan2(y, x),
        np.log(abs(x) + 1e-30),
        np.exp(x),
        np.arcsinh(y),
        np.sinc(x / 400 / np.pi),
        np.cos(x / 400),
    )
    assert series(x, y) == pytest.approx(exact, rel=1e-10, abs=1e-10)
