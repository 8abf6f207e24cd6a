"""The matrix element weights against vegas, on parton-level events smeared by the transfer functions."""

from functools import cache
from itertools import permutations

import numpy as np
import pytest
import vegas
from scipy.interpolate import interpn
from scipy.special import ndtr

from tagbed.analysis.mem import TransferFunctions, matrix_element_weights
from tagbed.core.errors import InputError
from tagbed.core.random import event_keys
from tagbed.production.workers import LocalExecutor
from tagbed.sim import squared_amplitude
from tagbed.sim.amplitudes.program import Parameters
from tagbed.sim.couplings import ALPHA_S_MZ, TOP_MASS, W_MASS, alpha_s
from tagbed.sim.hard.events import hard_events
from tagbed.sim.hard.exact import _reaction
from tagbed.sim.hard.reaction import System
from tagbed.sim.hard.sampler import Sampler
from tagbed.sim.hard.settings import HardSettings
from tagbed.sim.pdf import SLOT_NAMES, _nodes, density_table

TRANSFER, SQRT_S = TransferFunctions.shipped(), 8000.0
CATEGORIES = ("whole W", "lost quark, six jets", "five jets", "dilepton")


@cache
def events(category, process="tth", higgs_mass=125.0, count=3000):
    """The arguments of the weights for those events whose smeared quarks are jets as the category says."""
    decays, rng = "dilepton" if category == "dilepton" else "semileptonic", np.random.default_rng(1)
    settings = HardSettings(sqrt_s=SQRT_S, decays=decays, forced_taus=False, higgs_decays="bb")
    partons = hard_events(process, event_keys(1, "mc", process, np.arange(count), "test"), settings)["partons"]
    rows = partons.rows[partons["status"] == 1].reshape(count, 8)
    if higgs_mass != 125:  # the same Higgs boson's velocity and decay angles
        own = partons["pdg_id"][partons.rows_of(partons["parent"], partons)][partons["status"] == 1] == 25
        for name in ("px", "py", "pz"):
            rows[name][own.reshape(count, 8)] *= higgs_mass / 125
    p, code = rows["px"] + 1j * rows["py"], np.abs(rows["pdg_id"])
    objects = np.stack([np.abs(p), np.arcsinh(rows["pz"] / np.abs(p)), np.angle(p)], axis=-1)
    b, light, leptons = (objects[mask].reshape(count, -1, 3) for mask in (code == 5, code < 5, np.isin(code, (11, 13))))
    met = np.sum(p * np.isin(code, (12, 14)), axis=1) + rng.normal(0, TRANSFER.recoil, (count, 2)) @ [1, 1j]
    for kind, jets in enumerate((light, b)):
        pt = TRANSFER.smeared(kind, jets[..., 0], jets[..., 1], rng)
        seen = (pt > 30) & (np.abs(jets[..., 1]) < 2.5)
        met += np.sum((jets[..., 0] - pt) * seen * np.exp(1j * jets[..., 2]), axis=1)
        jets[..., 0] = pt * seen
    light = np.take_along_axis(light, np.argsort(-light[..., :1], axis=1), axis=1)
    directions = np.concatenate([b, light], axis=1)[..., 1:]
    gaps = np.linalg.norm(directions[:, :, None] - directions[:, None], axis=-1) + np.eye(directions.shape[1])
    kept = (b[..., 0] > 0).all(axis=1) & (gaps > 0.5).all(axis=(1, 2))
    kept &= np.sum(light[..., 0] > 0, axis=1) == {"whole W": 2, "dilepton": 0}.get(category, 1)
    if category == "lost quark, six jets":
        light[:, 1] = [45.0, 2.4, 0.3]
    return b[kept], light[kept], leptons[kept], np.c_[met.real, met.imag][kept]


def weights(category, rows, process="tth", **options):
    arrays = (own[rows] for own in events(category, process))
    return matrix_element_weights(*arrays, lost_quark=category != "whole W", **options)


def dot(p, q):
    return p[0] * q[0] - np.sum(p[1:] * q[1:], axis=0)


def boosted(p, frame):
    mass = np.sqrt(dot(frame, frame))
    energy = dot(p, frame) / mass
    return np.vstack([energy, p[1:] - (p[0] + energy) / (frame[0] + mass) * frame[1:]])


def unit(own):
    return np.array([np.cosh(own[1]), np.cos(own[2]), np.sin(own[2]), np.sinh(own[1])])[:, None] / np.cosh(own[1])


def gluon_density(x, q2):
    grid, table = (_nodes(2, 0, 28), _nodes(4, -24, 8)), density_table()[..., SLOT_NAMES.index("g")].astype(float)
    return interpn(grid, table, np.c_[q2, x / (1 - x)], bounds_error=False, fill_value=0.0) / x


class Equation3:
    """In the paper's variables: an energy for each free quark, and the direction of each unseen particle."""

    SPACE, GAP, R = 1 / (2 * (2 * np.pi) ** 3), TOP_MASS**2 - W_MASS**2, (W_MASS / TOP_MASS) ** 2

    def __init__(self, category, higgs, b, light, leptons, met):
        self.category, self.higgs, self.b, self.light, self.leptons, self.met = category, higgs, b, light, leptons, met
        self.dimensions = 2 + {"whole W": 1, "dilepton": 2}.get(category, 3) + (1 if higgs else 2)

    def jet(self, jet, kind, energy):
        """Enter a quark's phase space, transfer function and recoil."""
        pt, p = energy / np.cosh(jet[1]), energy * unit(jet)
        share, a, b, s, c = TRANSFER.response[kind, int(abs(jet[1]) > 1), : 1 + kind].T[..., None]
        variance = s**2 * pt + (c * pt) ** 2
        density = np.sum(
            share * np.exp(-0.5 * (jet[0] - a * pt - b) ** 2 / variance) / np.sqrt(2 * np.pi * variance), 0
        )
        self.weight *= self.SPACE * energy * density * (pt > 5)
        self.recoil += p[1:3] * (1 - jet[0] / pt)
        return p

    def free(self, jet, kind):
        energy = jet[0] * np.cosh(jet[1]) * np.exp(3 * next(self.u) - 1.2)
        self.weight *= 3 * energy
        return self.jet(jet, kind, energy)

    def top(self, b_jet, first, other_jet=None, lost=False):
        if other_jet is None:
            u, phi, axis = next(self.u), 2 * np.pi * next(self.u), first[1:] / first[0]  # about the other product
            across = np.cross(axis, unit(b_jet)[1:], axis=0)
            across, cos = across / np.linalg.norm(across, axis=0), 1 - 2 * (u := 1e-3 + 0.999 * u) ** 3
            turned = across * np.cos(phi) + np.cross(axis, across, axis=0) * np.sin(phi)
            along = np.vstack([np.ones_like(cos), axis * cos + turned * np.sqrt(1 - cos**2)])
            second = along * W_MASS**2 / (2 * dot(first, along))
            self.weight *= 12 * np.pi * u**2 * self.SPACE * second[0]
            merged, middle, width = TRANSFER.loss
            chance = merged + (1 - merged) * ndtr((middle - np.hypot(*second[1:3])) / width)
            self.weight *= np.where(np.abs(along[3]) < np.tanh(2.5), chance, 1.0) if lost else 1.0
            self.recoil += second[1:3] * (not lost)
        else:
            second = self.jet(other_jet, 0, W_MASS**2 / (2 * dot(first, unit(other_jet))))
        b = self.jet(b_jet, 1, self.GAP / (2 * dot(first + second, unit(b_jet))))
        total = first + second + b
        shares = [
            2 * dot(total, p) / TOP_MASS**2 for p in ((first, second) if lost or other_jet is not None else (first,))
        ]
        self.weight *= np.mean([6 * x * (1 - x) for x in shares], axis=0) / ((1 - self.R) * (1 + 2 * self.R))
        self.weight *= (16 * np.pi**2) ** 2 / (1 - self.R) * second[0] / W_MASS**2 * b[0] / self.GAP
        return total

    def leptonic(self, b_jet, lepton):
        energy = lepton[0] * np.cosh(lepton[1])
        self.weight *= self.SPACE * energy
        return self.top(b_jet, energy * unit(lepton))

    def __call__(self, order, light, cube):
        self.u, self.weight = iter(cube.T), np.ones(len(cube))
        self.recoil, b = np.zeros((2, len(cube))) - self.met[:, None], self.b[list(order)]
        legs = [self.leptonic(b[0], self.leptons[0])]
        if self.category == "dilepton":
            legs.append(self.leptonic(b[1], self.leptons[1]))
        else:
            whole = self.category == "whole W"
            legs.append(self.top(b[1], self.free(self.light[light], 0), self.light[1] if whole else None, not whole))
        third = self.free(b[2], 1)
        if self.higgs:
            fourth = self.jet(b[3], 1, 125.0**2 / (2 * dot(third, unit(b[3]))))
            self.weight *= 16 * np.pi**2 * fourth[0] / 125.0**2
        legs += [third + fourth] if self.higgs else [third, self.free(b[3], 1)]
        return self.produced(legs)

    def produced(self, legs):
        total, variance = sum(legs), TRANSFER.recoil**2
        xa, xb = (total[0] + total[3]) / SQRT_S, (total[0] - total[3]) / SQRT_S
        value = self.weight * np.exp(-0.5 * np.sum(self.recoil**2, axis=0) / variance) / (2 * np.pi * variance)
        alive = (np.maximum(xa, xb) < 0.95) & (value > 1e-9 * value.max())
        legs, total, xa, xb = [leg[:, alive] for leg in legs], total[:, alive], xa[alive], xb[alive]
        q2 = 2 * TOP_MASS**2 + sum(np.sum(leg[1:3] ** 2, axis=0) for leg in legs)
        q2 = np.full(len(xa), (TOP_MASS + 62.5) ** 2) if self.higgs else q2
        along = total * np.array([1, 0, 0, 1])[:, None]
        legs = [boosted(boosted(leg, along), boosted(total, along)) for leg in legs]
        beams = [np.outer([1, 0, 0, sign], np.sqrt(dot(total, total)) / 2) for sign in (1, -1)]
        momenta = np.array(beams + legs).transpose(2, 0, 1)
        coupling = np.vectorize(alpha_s.py_func, [float])(q2, ALPHA_S_MZ)
        if self.higgs:
            square = squared_amplitude("g g > t t~ h", momenta, coupling, bottom_mass=0)
        else:
            orders = (momenta, momenta[:, [0, 1, 2, 3, 5, 4]])
            square = sum(squared_amplitude("g g > t t~ b b~", own, coupling, bottom_mass=0) for own in orders) / 2
        value[~alive] = 0
        value[alive] *= (
            square * (2 * np.pi) ** 4 * gluon_density(xa, q2) * gluon_density(xb, q2) / (xa * xb * SQRT_S**4)
        )
        return value


def by_vegas(category, event, higgs, points):
    """The sum over assignments. Those that a first look finds to matter get further points."""
    integrand, rng = Equation3(category, higgs, *(own[event] for own in events(category))), np.random.default_rng(event)
    lights = range(2 if category == "lost quark, six jets" else 1)
    runs = []
    for order, light in ((order, k) for order in permutations(range(4)) if order[2] < order[3] for k in lights):
        function = vegas.lbatchintegrand(lambda cube, order=order, light=light: 1e45 * integrand(order, light, cube))
        integrator = vegas.Integrator([[0, 1]] * integrand.dimensions, ran_array_generator=rng.random)
        integrator(function, nitn=3, neval=points // 4)
        runs.append((integrator, function, integrator(function, nitn=1, neval=points // 4, adapt=False)))
    total, results = sum(first.mean for _, _, first in runs), []
    for integrator, function, result in runs:
        if result.mean > 0.003 * total:
            share = 1 + round(10 * result.mean / total)
            integrator(function, nitn=5, neval=points * share, alpha=0.3)
            result = integrator(function, nitn=3, neval=points * share, adapt=False)
        results.append(result)
    return 1e-45 * sum(own.mean for own in results), 1e-45 * np.linalg.norm([own.sdev for own in results])


@pytest.mark.parametrize(
    ("category", "event"),
    [
        pytest.param(category, event, marks=[pytest.mark.validate] * (event > 0 or category not in CATEGORIES[::2]))
        for category in CATEGORIES
        for event in range(3)
    ],
)
def test_both_weights_equal_those_of_vegas(category, event):
    ours = weights(category, [event], precision=0.01)
    for higgs, value, error in ((True, ours.tth[0], ours.tth_error[0]), (False, ours.ttbb[0], ours.ttbb_error[0])):
        reference, own_error = by_vegas(category, event, higgs, 10_000 if event == 0 else 15_000)
        print(f"{category} {event}: {value / reference:.3f} +- {np.hypot(error, own_error) / reference:.3f}")
        assert np.hypot(error, own_error) < 0.05 * reference
        assert abs(value - reference) < 3.5 * np.hypot(error, own_error)


@pytest.mark.parametrize("category", CATEGORIES)
def test_the_errors_match_the_spread_over_seeds(category):
    """Copies of an event get their own random numbers. With 120 of each of 5, the ratio is known to 4%."""
    found = np.array(weights(category, np.repeat(np.arange(5), 120), precision=0.25)).reshape(2, 2, 5, 120)
    ratios = found[0].std(axis=-1, ddof=1) / np.sqrt(np.mean(found[1] ** 2, axis=-1))
    print(category, ratios.mean(axis=1))
    assert np.abs(ratios.mean(axis=1) - 1).max() < 0.15


def gluon_fusion(mass):
    systems, family = (System(TOP_MASS, TOP_MASS), System(mass)), [((21, 21, 6, -6, 25), 1.0)]
    return Sampler(_reaction(systems, [family], Parameters(higgs_mass=mass)), 1.0, HardSettings(sqrt_s=SQRT_S)).integral


def test_a_scan_of_the_higgs_mass_finds_the_generated_one():
    """The likelihood is the product of the weights over the cross section and the acceptance."""
    masses, rows = np.arange(105.0, 146.0, 10.0), np.arange(200)
    scan = np.array([np.log(weights("whole W", rows, higgs_mass=mass, precision=0.3).tth) for mass in masses])
    total = scan.sum(axis=1) - len(rows) * np.log(
        [gluon_fusion(mass) * len(events("whole W", "tth", mass)[0]) for mass in masses]
    )
    curvature, slope, _ = np.polyfit(masses - 125, total, 2)
    best, error = 125 - slope / (2 * curvature), (-2 * curvature) ** -0.5
    print(f"{best:.1f} +- {error:.1f} GeV")
    assert error < 3
    assert abs(best - 125) < 3.5 * error


def test_variations_reuse_the_points_and_agree_with_a_new_integration():
    b, light, leptons, met = (own[:20] for own in events("whole W"))
    jets = np.concatenate([b, light], axis=1)
    moved = met - 0.03 * np.sum(jets[..., :1] * np.stack([np.cos(jets[..., 2]), np.sin(jets[..., 2])], axis=-1), axis=1)
    both = matrix_element_weights(b, light, leptons, met, variations=(1.03 * jets[:, None, :, 0], moved[:, None]))
    anew = matrix_element_weights(b * [1.03, 1, 1], light * [1.03, 1, 1], leptons, moved, seed=2)
    assert both.tth[:, 0] / matrix_element_weights(b, light, leptons, met).tth == pytest.approx(1)
    assert np.abs(both.tth[:, 1] / both.tth[:, 0] - 1).mean() > 0.15
    for value, error in ((0, 2), (1, 3)):
        pulls = (both[value][:, 1] - anew[value]) / np.hypot(both[error][:, 1], anew[error])
        assert np.mean(pulls**2) < 2.5  # 20 terms of chi-square exceed 50 with p = 2e-4


def test_the_weights_tell_tth_from_ttbb_on_any_number_of_workers():
    signal, background = (weights("five jets", np.arange(70), own, precision=0.2) for own in ("tth", "ttbb"))
    assert np.mean((signal.tth / signal.ttbb)[:, None] > background.tth / background.ttbb) > 0.68
    assert np.array_equal(signal, weights("five jets", np.arange(70), precision=0.2, executor=LocalExecutor(2)))


def test_bad_events_are_named():
    b, light, leptons, met = (own[:2] for own in events("whole W"))
    for arguments, cause in (
        ((b[:, :3], light, leptons, met), "b_jets must have the shape"),
        ((b, None, leptons, met), "event 0 has one lepton"),
        ((b, light, leptons * np.nan, met), "leptons must be finite"),
        ((b, b[:, :2], leptons, met), "same direction"),
        ((b, light, leptons, met[:1]), "met must"),
    ):
        with pytest.raises(InputError, match=cause):
            matrix_element_weights(*arguments)
    assert matrix_element_weights(b[:0], light[:0], leptons[:0], met[:0]).tth.shape == (0,)
