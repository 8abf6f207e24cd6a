"""Every method on the toy world, whose scale factors are known in closed form."""

import numpy as np
import pytest
import vector
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from tagbed import testing
from tagbed.calib.axes import Axis
from tagbed.calib.judge import judge
from tagbed.calib.measurement import measure
from tagbed.calib.method import against
from tagbed.calib.methods.iterative_fit import IterativeFit
from tagbed.calib.registry import METHODS
from tagbed.calib.samples import FLAVOURS
from tagbed.calib.selections.top_reconstruction import TOP_MASS, W_MASS, neutrino_distance, neutrino_ellipse

DAMAGED = (0.15, 0.3, 0.8)
WORLDS = {
    "likelihood": {"z": 1.0},
    "iterative_fit": {"z": 1.0},
    "single_lepton_tnp": {"kind": "muon"},
    "joint_likelihood": {"paired": True},
}
VARIANTS = {
    "light": IterativeFit("light"),
    "eta": against(METHODS["likelihood"], Axis("abseta", (0, 1, 2.5)), "likelihood"),
    "pileup": against(METHODS["tag_and_probe"], Axis("pileup", (10, 20, 40), (20, 60)), "tag_and_probe"),
}
ON_TOP_PAIRS = {name: method for name, method in METHODS.items() if method.flavour == "b" and not method.recipe.helpers}
ALL = ON_TOP_PAIRS | VARIANTS
BY_CHANCE = 0.001 / 9  # for each of a test's comparisons: three at each of three working points


def assert_closes(closure):
    """The verdict's own tests, which at its limits fail a sound method in 0.4% of samples."""
    pulls = (closure.measurement.value - closure.truth) / closure.difference_error
    assert np.all(np.abs(pulls[:, -1]) < norm.isf(BY_CHANCE / 2))
    assert np.all(closure.p_values(syst=False) > BY_CHANCE)


@pytest.fixture(autouse=True)
def fewer_replicas(monkeypatch):
    monkeypatch.setattr("tagbed.calib.judge.REPLICAS", 200)
    monkeypatch.setattr("tagbed.calib.measurement.DIRECTIONS", 200)


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_are_exact(name):
    testing.check_exact(VARIANTS[name], examples=20)


@pytest.mark.parametrize("name", ALL)
def test_it_closes_on_the_analytic_scale_factor(toy, name):
    method = ALL[name]
    closure = judge(method, *toy.samples(means=DAMAGED, background=0.1, **WORLDS.get(method.name, {})))
    measured, analytic = closure.measurement, toy.scale_factors(DAMAGED)[list(FLAVOURS).index(method.flavour)]
    error = measured.errors(measured.stat_covariance + measured.simulation_covariance)[:, -1]
    assert_closes(closure)
    assert np.all(np.abs(measured.value[:, -1] - analytic) < norm.isf(BY_CHANCE / 2) * error)
    assert np.max(np.abs(analytic - 1) / error) > 5


@pytest.mark.parametrize("name", ON_TOP_PAIRS)
@pytest.mark.parametrize("events", [1, 30])
def test_a_handful_of_events_gives_no_wild_number(toy, name, events):
    pseudo_data, _, tagger = toy.samples(events, **WORLDS.get(name, {}))
    simulation = toy.samples(30, **WORLDS.get(name, {}))[1]
    measured = measure(METHODS[name], pseudo_data.data, simulation, tagger)
    assert np.array_equal(np.isfinite(measured.value), measured.ok)
    assert np.array_equal(np.isfinite(measured.stat + measured.syst), measured.ok)
    assert events > 1 or not measured.ok.any()


def test_the_likelihood_takes_its_normalisations_from_the_control_regions(toy):
    """Twice the Z events of the simulation, and fewer ttbar."""
    pseudo_data = toy.samples(z=3.0, signal_strength=0.7)[0]
    closure = judge(METHODS["likelihood"], pseudo_data, *toy.samples(z=1.5)[1:])
    assert_closes(closure)
    assert abs(closure.measurement.shifts["norm_z_jets"][1, -1]) < 1e-6


@given(st.integers(0, 2**32))
def test_the_neutrino_ellipse_gives_both_masses_and_the_distance_is_its_least(seed):
    rng = np.random.default_rng(seed)
    lepton, jet = (
        vector.array(
            {
                "pt": rng.uniform(30, 90, 40),
                "eta": rng.normal(size=40),
                "phi": rng.uniform(-3, 3, 40),
                "mass": np.full(40, mass),
            }
        )
        for mass in (0.1, 10.0)
    )
    centre, a, b = neutrino_ellipse(lepton, jet)
    solved, t = np.isfinite(a[:, 0]), np.linspace(0, 2 * np.pi, 4000)[:, None, None]
    x, y, z = np.moveaxis(centre + a * np.cos(t) + b * np.sin(t), -1, 0)
    neutrino = vector.array({"px": x[700], "py": y[700], "pz": z[700], "mass": np.zeros(40)})
    assert (lepton + neutrino).mass[solved] == pytest.approx(W_MASS)
    assert (lepton + neutrino + jet).mass[solved] == pytest.approx(TOP_MASS)
    endpoint = (lepton + jet).mass / np.sqrt(TOP_MASS**2 - W_MASS**2)
    assert np.all(solved[endpoint < 0.98]) and not np.any(solved[endpoint > 1.001])
    met = rng.normal(0, 60, (2, 40))
    distance, scanned = neutrino_distance(lepton, jet, *met), np.hypot(x - met[0], y - met[1]).min(axis=0)
    spacing = np.hypot(np.diff(x, axis=0), np.diff(y, axis=0)).max(axis=0)
    assert np.all((distance <= scanned + 1e-6)[solved]) and np.all((distance >= scanned - spacing)[solved])
    assert np.all(np.isinf(distance[~solved]))
