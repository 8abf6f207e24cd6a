"""Squared amplitudes by the name of their process."""

import math

import numpy as np
from numpy.typing import ArrayLike

from tagbed.core.errors import InputError, choose
from tagbed.core.tables import Array
from tagbed.sim.amplitudes.currents import HIGGS, is_fermion
from tagbed.sim.amplitudes.program import Parameters, amplitude
from tagbed.sim.couplings import BOTTOM_MASS, HIGGS_MASS, TOP_MASS

_WITH_BAR = {"d": 1, "u": 2, "s": 3, "c": 4, "b": 5, "t": 6, "ve": 12, "vm": 14, "vt": 16}
_CHARGED = {"e": 11, "mu": 13, "ta": 15, "w": -24}
_PDG_IDS = {
    **{"g": 21, "a": 22, "z": 23, "h": 25},
    **{name + bar: sign * code for name, code in _WITH_BAR.items() for bar, sign in (("", 1), ("~", -1))},
    **{name + charge: sign * code for name, code in _CHARGED.items() for charge, sign in (("-", 1), ("+", -1))},
}
_MOST_LEGS = 6

# Momenta may miss conservation and their mass shells by this much, relative to the energies: single precision passes.
_TOLERANCE = 1e-5


def _parse(process: str) -> tuple[int, ...]:
    incoming, _, outgoing = (side.split() for side in process.partition(">"))
    if len(incoming) != 2 or not 2 <= len(outgoing) <= _MOST_LEGS - 2:
        raise InputError(
            f"a process is two particles, '>', and two to four more, as in 'g g > t t~ h'; not {process!r}"
        )
    return tuple(_PDG_IDS[choose("particle", name, _PDG_IDS)] for name in (*incoming, *outgoing))


def _check_momenta(momenta: Array, masses: Array) -> None:
    if momenta.ndim != 3 or momenta.shape[1:] != (len(masses), 4):
        raise InputError(f"momenta must have the shape (points, {len(masses)}, 4), not {momenta.shape}")
    p = np.ascontiguousarray(momenta.transpose(2, 1, 0))
    conserved = np.abs(p[:, 0] + p[:, 1] - p[:, 2:].sum(axis=1)) <= _TOLERANCE * np.abs(p[:, :2]).sum(axis=(0, 1))
    if not conserved.all():
        raise InputError(f"point {conserved.all(axis=0).argmin()} does not conserve (E, px, py, pz)")
    on_shell = np.abs(np.sqrt(p[1] ** 2 + p[2] ** 2 + p[3] ** 2 + masses[:, None] ** 2) - p[0]) < _TOLERANCE * p[0]
    if not on_shell.all():
        leg, point = np.argwhere(~on_shell)[0]
        raise InputError(f"leg {leg} of point {point} is not on its mass shell of {masses[leg]:g} GeV")


def squared_amplitude(
    process: str,
    momenta: ArrayLike,
    alpha_s: ArrayLike = 0.118,
    *,
    top_mass: float = TOP_MASS,
    bottom_mass: float | None = None,
    higgs_mass: float = HIGGS_MASS,
) -> Array:
    """|M|^2 at tree level, summed over final and averaged over initial helicities and colours, for each point.

    `process` is written as in MadGraph: "g g > t t~ h". `momenta` is [point, leg, (E, px, py, pz)] in GeV, with the
    incoming pair first and all energies positive. `alpha_s` is one number, or one for each point. Only the diagrams of
    the highest order in g_s count. Widths are zero, and no factor is applied for identical outgoing particles.
    The b quark has no mass if one comes in, and 4.75 GeV otherwise, unless `bottom_mass` says so.
    """
    pdg_ids = _parse(process)
    if bottom_mass is None:
        bottom_mass = 0.0 if 5 in map(abs, pdg_ids[:2]) else BOTTOM_MASS
    masses = float(top_mass), float(bottom_mass), float(higgs_mass)
    if not all(0.0 <= mass < math.inf for mass in masses):
        raise InputError("masses must be finite and not negative")
    found = amplitude(pdg_ids, Parameters(*masses))

    # Beyond this order, Higgs exchange, a propagator's longitudinal part or a four-boson vertex could matter.
    heavy = sum(is_fermion(pdg_id) and mass > 0.0 for pdg_id, mass in zip(pdg_ids, found.masses, strict=True))
    bosons = sum(abs(pdg_id) > 21 for pdg_id in pdg_ids)
    exact_up_to = 1 if HIGGS in pdg_ids or heavy > (0 if bosons else 1) else 2
    if found.electroweak_order > exact_up_to:
        raise InputError(f"{process!r} needs more of the electroweak theory than these amplitudes include")

    try:
        points, coupling = np.array(momenta, np.float64, order="C"), np.asarray(alpha_s, np.float64)
    except (TypeError, ValueError):
        raise InputError("momenta and alpha_s must be rectangular arrays of numbers") from None
    _check_momenta(points, found.masses)
    if coupling.shape not in ((), (len(points),)) or not np.all(coupling > 0.0):
        raise InputError("alpha_s must be one positive number, or one for each point")
    return np.asarray(found.sums(points)[0] * (4.0 * math.pi * coupling) ** found.alpha_s_power)
