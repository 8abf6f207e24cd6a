"""Masses, widths and couplings of the Standard Model, and the running of alpha_s."""

import math

from tagbed.core.compile import inline

# Electroweak inputs at tree level: alpha, G_F and m_Z, with the values of MadGraph5_aMC@NLO's `sm` model.
ALPHA = 1.0 / 132.507
FERMI_CONSTANT = 1.16639e-5
Z_MASS = 91.188
W_MASS = math.sqrt(
    Z_MASS**2 / 2.0 + math.sqrt(Z_MASS**4 / 4.0 - math.pi * ALPHA * Z_MASS**2 / (math.sqrt(2.0) * FERMI_CONSTANT))
)
SIN2_THETA_W = 1.0 - (W_MASS / Z_MASS) ** 2
ELECTRIC_COUPLING = math.sqrt(4.0 * math.pi * ALPHA)
WEAK_COUPLING = ELECTRIC_COUPLING / math.sqrt(SIN2_THETA_W)
HIGGS_VEV = 2.0 * W_MASS / WEAK_COUPLING

# Pole masses as generators use them; u, d and s are massless.
CHARM_MASS = 1.5
BOTTOM_MASS = 4.75
TOP_MASS = 172.5
HIGGS_MASS = 125.0

# PDG 2022.
ELECTRON_MASS = 0.000510999
MUON_MASS = 0.105658
TAU_MASS = 1.77686
W_WIDTH = 2.085
Z_WIDTH = 2.4952

# |V_us|^2 = |V_cd|^2 (PDG 2022). The third generation does not mix.
CABIBBO = 0.0506

# The value that the parton densities were fitted with, for leading-order hard processes.
ALPHA_S_MZ = 0.130

# 4 pi / alpha_s grows by beta_0 = 11 - 2 n_f / 3 for each unit of ln Q^2.
_BETA_3, _BETA_4, _BETA_5, _BETA_6 = (11.0 - 2.0 * flavours / 3.0 for flavours in (3, 4, 5, 6))
_LOG_CHARM, _LOG_BOTTOM, _LOG_TOP = (2.0 * math.log(mass / Z_MASS) for mass in (CHARM_MASS, BOTTOM_MASS, TOP_MASS))


@inline
def alpha_s(q2: float, at_mz: float) -> float:
    """The one-loop coupling at the squared scale q2, continuous at the c, b and t masses.

    `at_mz` is its value at m_Z. The caller stays above the Landau pole, which is at 0.25 GeV for 0.130.
    """
    log = math.log(q2 / Z_MASS**2)
    running = (
        _BETA_5 * log
        + (_BETA_6 - _BETA_5) * max(log - _LOG_TOP, 0.0)
        + (_BETA_4 - _BETA_5) * min(log - _LOG_BOTTOM, 0.0)
        + (_BETA_3 - _BETA_4) * min(log - _LOG_CHARM, 0.0)
    )
    return at_mz / (1.0 + at_mz * running / (4.0 * math.pi))


_FERMION_MASSES = (
    0.0,
    0.0,
    0.0,
    0.0,
    CHARM_MASS,
    BOTTOM_MASS,
    *(0.0,) * 5,
    ELECTRON_MASS,
    0.0,
    MUON_MASS,
    0.0,
    TAU_MASS,
)


@inline
def light_mass(pdg_id: int) -> float:
    """The mass with which a lepton, a gluon, a photon or a quark other than top leaves the hard process."""
    return _FERMION_MASSES[abs(pdg_id)] if abs(pdg_id) <= 15 else 0.0
