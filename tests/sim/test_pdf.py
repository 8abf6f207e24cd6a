import json

import numpy as np
import pytest
from numba import njit

from tagbed.sim import pdf, pdf_fit
from tagbed.sim.couplings import ALPHA_S_MZ, BOTTOM_MASS, CHARM_MASS, TOP_MASS, Z_MASS, alpha_s
from tagbed.sim.pdf import xf

PDG_IDS = dict(zip(pdf.SLOT_NAMES, (21, 1, 2, 3, 4, 5, -1, -2), strict=True))

# NNPDF2.3 LO as Pythia 8.312 evaluates it: x, Q, and x f in the order of pdf.SLOT_NAMES.
NNPDF = [
    (1e-4, 6.0, 42.185, 1.3590, 1.3644, 1.0200, 0.72817, 0.16284, 1.3521, 1.3515),
    (0.01, 80.0, 7.9163, 0.64807, 0.73660, 0.32956, 0.28401, 0.19293, 0.51609, 0.49304),
    (0.1, 160.0, 0.83660, 0.35148, 0.58062, 0.044768, 0.035781, 0.021520, 0.095341, 0.070810),
    (0.4, 1250.0, 0.020579, 0.049466, 0.14824, 0.0022059, 0.0011877, 0.00054756, 0.0026368, 0.0023914),
]


@njit
def _densities(table, pdg_id, x, q):
    return np.array([xf(table, pdg_id, x[i], q[i] ** 2) for i in range(len(x))])


def densities(pdg_id, x, q):
    x, q = (np.array(values, float) for values in np.broadcast_arrays(np.atleast_1d(x), q))
    return _densities(pdf.density_table(), pdg_id, x, q)


@njit
def coupling(q):
    return alpha_s(q * q, ALPHA_S_MZ)


@pytest.mark.parametrize("row", NNPDF)
def test_densities_are_those_of_nnpdf(row):
    x, q, *expected = row
    assert [densities(pdg_id, x, q)[0] for pdg_id in PDG_IDS.values()] == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("parton", pdf.SLOT_NAMES)
def test_the_fit_follows_the_whole_table_and_can_be_made_again(reference, parton):
    table = pdf_fit.read_densities(reference / "pdf_lo_table.csv")
    probed = table[(table["x"] >= 1e-5) & (table["x"] <= 0.7) & (table["Q"] >= 6.0)]
    deviation = densities(PDG_IDS[parton], probed["x"], probed["Q"]) / probed[parton] - 1.0
    assert np.sqrt(np.mean(deviation**2)) < 0.01
    assert np.abs(deviation).max() < 0.03
    np.testing.assert_allclose(pdf_fit.fit(table, parton), json.loads(pdf.COEFFICIENTS.read_text())[parton], atol=1e-5)


@pytest.mark.parametrize("q", [3.0, 100.0, 3000.0])
def test_the_partons_carry_the_protons_momentum(q):
    x = np.geomspace(1e-6, 1.0, 4000)
    total = sum(densities(pdg_id, x, q) for pdg_id in (21, 1, 2, 3, 4, 5, -1, -2, -3, -4, -5))
    assert np.trapezoid(total, x) == pytest.approx(1.0, abs=0.02)


def test_densities_vanish_at_x_of_one_and_below_thresholds_and_are_finite_everywhere():
    assert densities(21, [1.0, 1.5], 100.0).tolist() == [0.0, 0.0]
    assert densities(5, 0.01, 4.0) == densities(-4, 0.01, 1.2) == 0.0
    x, q = (grid.ravel() for grid in np.meshgrid([1e-30, 1e-8, 0.5, 1.0 - 1e-12], [0.0, 1.0, 1e4, 1e9]))
    for pdg_id in PDG_IDS.values():
        assert np.all((densities(pdg_id, x, q) >= 0.0) & (densities(pdg_id, x, q) < 1e5))


def test_alpha_s_solves_the_one_loop_equation_with_the_active_flavours():
    assert coupling(Z_MASS) == pytest.approx(ALPHA_S_MZ)
    for q, flavours in ((1.0, 3), (3.0, 4), (30.0, 5), (1000.0, 6)):
        slope = (1.0 / coupling(1.01 * q) - 1.0 / coupling(q)) / np.log(1.01)
        assert slope == pytest.approx((33 - 2 * flavours) / (6.0 * np.pi))
    for mass in (CHARM_MASS, BOTTOM_MASS, TOP_MASS):
        assert coupling(mass * (1.0 + 1e-9)) == pytest.approx(coupling(mass * (1.0 - 1e-9)))
