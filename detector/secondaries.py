"""What makes new particles in the tracker: decays in flight, conversions, bremsstrahlung and nuclear interactions.

Particles wait on a stack of `MOVER` rows. Each function pushes its products and returns the new height.
"""

import math
from functools import cache

import numpy as np

from tagbed.core import kinematics
from tagbed.core.compile import inline, int64, step
from tagbed.core.helix import Path
from tagbed.core.kinematics import Momentum
from tagbed.core.pdg import particle_of
from tagbed.core.phase_space import isotropic, two_body
from tagbed.core.random import Stream, bits, exponential, normal, poisson, uniform
from tagbed.core.schema.signals import CONVERSION, DECAY_IN_FLIGHT, INTERACTION
from tagbed.core.species import (
    ELECTRON,
    ELECTRON_MASS,
    NEUTRAL_PION,
    NEUTRAL_PION_MASS,
    NEUTRON,
    NUCLEON_MASS,
    PHOTON,
    PION,
    PION_MASS,
    PROTON,
)
from tagbed.core.tables import Array, Row
from tagbed.core.units import MeV

MOVER = np.dtype(
    [("key", "u8")]
    + [(name, "f8") for name in ("x", "y", "z", "px", "py", "pz", "mass")]
    + [(name, "i4") for name in ("pdg_id", "charge", "particle", "made_by")]
)
STACK_SIZE = 1024

# Two-body modes with their shares (PDG 2024). The last mode of a species stands for all that are left, which gives
# the kaon's three-body decays the one charged track that most of them have.
_MODES = {
    211: [(1.0, -13, 14)],
    321: [(0.636, -13, 14), (0.364, 211, 111)],
    310: [(0.692, 211, -211), (0.308, 111, 111)],
    3122: [(0.641, 2212, -211), (0.359, 2112, 111)],
    3222: [(0.516, 2212, 111), (0.484, 2112, 211)],
    3112: [(1.0, 2112, -211)],
    3312: [(1.0, 3122, -211)],
    3322: [(1.0, 3122, 111)],
    3334: [(0.677, 3122, -321), (0.323, 3322, -211)],
}
_MODE = np.dtype(
    [(name, "f8") for name in ("ctau", "mass", "share", "first_mass", "second_mass")]
    + [(name, "i4") for name in ("pdg_id", "first", "second", "first_charge", "second_charge")],
    align=True,
)


@cache
def decay_modes() -> Array:
    """The decays of the species that the generator leaves to the detector, the commonest species first."""
    rows = []
    for code, modes in _MODES.items():
        parent = particle_of(code)
        for share, *codes in modes:
            products = [particle_of(product) for product in codes]
            masses = [(particle.mass or 0.0) * MeV for particle in (parent, *products)]
            rows.append((parent.ctau, masses[0], share, *masses[1:], code, *codes, *(p.charge for p in products)))
    return np.array(rows, _MODE)


@inline
def first_mode(modes: Array, pdg_id: int) -> int:
    """Where a species' modes start, or -1 if it is stable in the detector."""
    for row in range(len(modes)):
        if modes[row].pdg_id == abs(pdg_id):
            return row
    return -1


@step
def _push(
    stack: Array,
    n: int,
    rng: Stream,
    at: Path,
    p: Momentum,
    mass: float,
    pdg_id: int,
    charge: int,
    origin: tuple[int, int],
) -> int:
    if n == STACK_SIZE:
        return n
    row = stack[n]
    row.key, row.x, row.y, row.z = bits(rng), at[0], at[1], at[2]
    row.px, row.py, row.pz, row.mass = p[1], p[2], p[3], mass
    row.pdg_id, row.charge = pdg_id, charge
    row.particle, row.made_by = origin
    return n + 1


@step
def _emit(
    stack: Array,
    n: int,
    rng: Stream,
    at: Path,
    p: Momentum,
    mass: float,
    pdg_id: int,
    charge: int,
    origin: tuple[int, int],
) -> int:
    """Push a particle; a neutral pion as its two photons, and a neutrino not at all."""
    if abs(pdg_id) == NEUTRAL_PION:
        for photon in two_body(rng, p, mass, 0.0, 0.0):
            n = _push(stack, n, rng, at, photon, 0.0, int64(PHOTON), int64(0), origin)
        return n
    return n if abs(pdg_id) == 14 else _push(stack, n, rng, at, p, mass, pdg_id, charge, origin)


@inline
def _on_shell(px: float, py: float, pz: float, mass: float) -> Momentum:
    return math.sqrt(px * px + py * py + pz * pz + mass * mass), px, py, pz


@inline
def _along(at: Path, pt: float, mass: float) -> Momentum:
    return _on_shell(pt * at[3], pt * at[4], pt * at[5], mass)


@step
def decay(stack: Array, n: int, rng: Stream, at: Path, pt: float, pdg_id: int, particle: int, modes: Array) -> int:
    """An isotropic two-body decay."""
    row, left = first_mode(modes, pdg_id), uniform(rng)
    while left > modes[row].share + 1e-9:
        left -= modes[row].share
        row += 1
    mode: Row = modes[row]
    sign, origin = 1 if pdg_id > 0 else -1, (particle, int64(DECAY_IN_FLIGHT))
    first, second = two_body(rng, _along(at, pt, mode.mass), mode.mass, mode.first_mass, mode.second_mass)
    n = _emit(stack, n, rng, at, first, mode.first_mass, sign * mode.first, sign * mode.first_charge, origin)
    return _emit(stack, n, rng, at, second, mode.second_mass, sign * mode.second, sign * mode.second_charge, origin)


@step
def convert(stack: Array, n: int, rng: Stream, at: Path, pt: float, particle: int) -> int:
    """A collinear pair with the Bethe-Heitler sharing 1 - 4/3 x (1 - x)."""
    share = uniform(rng)
    while uniform(rng) > 1.0 - 4.0 / 3.0 * share * (1.0 - share):
        share = uniform(rng)
    for charge in (-1, 1):
        p = _along(at, pt * (share if charge < 0 else 1.0 - share), ELECTRON_MASS)
        n = _push(stack, n, rng, at, p, ELECTRON_MASS, -charge * ELECTRON, charge, (particle, int64(CONVERSION)))
    return n


_SOFTEST_PHOTON = 0.005  # share of the electron's energy; softer photons carry under 1% of what is radiated
PHOTONS_PER_RADIATION_LENGTH = -4.0 / 3.0 * math.log(_SOFTEST_PHOTON) - 5.0 / 6.0


@step
def radiate(stack: Array, n: int, rng: Stream, at: Path, pt: float, particle: int) -> tuple[int, float]:
    """A collinear photon with the spectrum (4/3 - 4/3 y + y^2) / y. Also returns the share that the electron keeps."""
    while True:
        share = math.exp(math.log(_SOFTEST_PHOTON) * uniform(rng))
        if uniform(rng) < 1.0 - share + 0.75 * share * share:
            p, origin = _along(at, pt * share, 0.0), (particle, int64(CONVERSION))
            return _push(stack, n, rng, at, p, 0.0, int64(PHOTON), int64(0), origin), 1.0 - share


# A toy of inelastic collisions on light nuclei, with the logarithmic multiplicity and limited pT of hadron collisions.
_PIONS_PER_LOG_ENERGY = 1.3
_TRANSVERSE_KICK = 0.25  # GeV in each direction
_RECOIL_MOMENTUM = 0.35  # GeV, mean of the knocked-out proton


@step
def interact(stack: Array, n: int, rng: Stream, at: Path, pt: float, particle: int) -> int:
    """Pions that share the momentum evenly in phase space with a leading neutron, and one slow proton."""
    origin, whole = (particle, int64(INTERACTION)), _along(at, pt, 0.0)
    count, left = 1 + poisson(rng, _PIONS_PER_LOG_ENERGY * math.log(1.0 + whole[0])), 1.0
    kick = min(_TRANSVERSE_KICK, 0.5 * whole[0] / (count + 1))
    for waiting in range(count, 0, -1):
        share = left * (1.0 - math.exp(-exponential(rng) / waiting))
        left -= share
        charge = int(3.0 * uniform(rng)) - 1
        mass, pdg_id = (PION_MASS, charge * PION) if charge else (NEUTRAL_PION_MASS, NEUTRAL_PION)
        _, px, py, pz = kinematics.scale(whole, share)
        p = _on_shell(px + kick * normal(rng), py + kick * normal(rng), pz + kick * normal(rng), mass)
        n = _emit(stack, n, rng, at, p, mass, pdg_id, charge, origin)
    p = _along(at, pt * left, NUCLEON_MASS)
    n = _push(stack, n, rng, at, p, NUCLEON_MASS, int64(NEUTRON), int64(0), origin)
    x, y, z = isotropic(rng)
    size = min(_RECOIL_MOMENTUM * exponential(rng), whole[0])
    p = _on_shell(size * x, size * y, size * z, NUCLEON_MASS)
    return _push(stack, n, rng, at, p, NUCLEON_MASS, int64(PROTON), int64(1), origin)
