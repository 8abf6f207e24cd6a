"""Leading-order parton densities of the proton: a compact fit to NNPDF2.3 LO, and a table of it for kernels.

    x f(x, Q) = threshold(Q) (1 - x)^4 exp(sum_ij c_ij T_i(u(x)) T_j(v(Q)))

with Chebyshev polynomials T. `tagbed.sim.pdf_fit` finds the coefficients. The fit holds for 1e-6 < x < 0.9 and
2 < Q < 5000 GeV. Beyond, its exponent continues along the tangent, as far as the table goes: x > 6e-8, 1 < Q < 16384.
"""

import json
import math
from functools import cache
from pathlib import Path

import numpy as np
from numpy.polynomial import chebyshev

from tagbed.core.compile import inline
from tagbed.core.tables import Array

COEFFICIENTS = Path(__file__).with_name("pdf_coefficients.json")

# The table's last axis. The s, c and b densities equal those of their antiquarks.
SLOT_NAMES = ("g", "d", "u", "s", "c", "b", "dbar", "ubar")
_SLOTS = (5, 4, 3, 7, 6, 0, 1, 2, 3, 4, 5)  # by PDG code + 5

# The scales at which NNPDF2.3 starts the heavy densities from zero.
CHARM_THRESHOLD = math.sqrt(2.0)
BOTTOM_THRESHOLD = 4.75

# The table's nodes are the floats with only their leading mantissa bits set, in x / (1 - x) and in Q^2. A float's own
# bits then give its cell and its place in it, and a lookup needs no logarithm.
_X_BITS, _X_FIRST, _X_LAST = 4, -24, 8
_Q_BITS, _Q_FIRST, _Q_LAST = 2, 0, 28

Cell = tuple[int, int, float, float]


def _evolution_time(q: Array | float) -> Array:
    """ln ln(Q / Lambda), in which leading-order evolution is nearly linear."""
    return np.asarray(np.log(np.log(q / 0.25)))


def _chebyshev_basis(value: Array, low: float, high: float, terms: int) -> Array:
    """Chebyshev polynomials on [low, high], continued as straight lines outside."""
    scaled = 2.0 * (value - low) / (high - low) - 1.0
    inside = np.clip(scaled, -1.0, 1.0)
    slopes = chebyshev.chebval(inside, chebyshev.chebder(np.eye(terms))).T
    return np.asarray(chebyshev.chebvander(inside, terms - 1) + (scaled - inside)[:, None] * slopes)


def x_basis(x: Array, terms: int) -> Array:
    """T_i(u(x)). The variable u is logarithmic at small x and linear in the valence region."""
    u, (low, high) = (np.log(value) + 12.0 * value for value in (x, np.array([1e-6, 0.9])))
    return _chebyshev_basis(u, low, high, terms)


def q_basis(q: Array, terms: int) -> Array:
    """T_j(v(Q))."""
    low, high = _evolution_time(np.array([2.0, 5000.0]))
    return _chebyshev_basis(_evolution_time(q), low, high, terms)


def prefactor(parton: str, x: Array, q: Array) -> Array:
    """The part of x f that is not fitted: its zeros at x = 1 and at a heavy quark's threshold."""
    threshold = {"c": CHARM_THRESHOLD, "b": BOTTOM_THRESHOLD}.get(parton)
    growth = np.maximum(_evolution_time(q) - _evolution_time(threshold), 0.0) if threshold else np.ones_like(q)
    return np.asarray(growth * (1.0 - x) ** 4)


def _nodes(bits: int, first: int, last: int) -> Array:
    octave, step = np.divmod(np.arange(((last - first) << bits) + 2), 1 << bits)
    return np.asarray(np.ldexp(1.0 + step / (1 << bits), first + octave))


@cache
def density_table() -> Array:
    """x f on the nodes, as [Q^2, x, parton]. Kernels take it as an argument."""
    coefficients = json.loads(COEFFICIENTS.read_text(encoding="utf-8"))
    odds, q = _nodes(_X_BITS, _X_FIRST, _X_LAST), np.sqrt(_nodes(_Q_BITS, _Q_FIRST, _Q_LAST))
    x = odds / (1.0 + odds)
    table = np.empty((len(q), len(x), len(SLOT_NAMES)), np.float32)
    for slot, parton in enumerate(SLOT_NAMES):
        c = np.array(coefficients[parton])
        exponent = np.einsum("xj,qj->qx", np.einsum("xi,ij->xj", x_basis(x, len(c)), c), q_basis(q, c.shape[1]))
        table[:, :, slot] = prefactor(parton, x, q[:, None]) * np.exp(exponent)
    return table


@inline
def _place(value: float, bits: int, first: int, last: int) -> tuple[int, float]:
    word = int(np.float64(min(max(value, 2.0**first), 2.0**last)).view(np.int64))
    rest = 52 - bits
    return (word >> rest) - ((1023 + first) << bits), (word & ((1 << rest) - 1)) / (1 << rest)


@inline
def locate(x: float, q2: float) -> Cell:
    """Where (x, Q^2) lies in the table, for 0 < x < 1. It serves any number of calls of `xf_at`."""
    i, along_q = _place(q2, _Q_BITS, _Q_FIRST, _Q_LAST)
    j, along_x = _place(x / (1.0 - x), _X_BITS, _X_FIRST, _X_LAST)
    return i, j, along_q, along_x


@inline
def xf_at(table: Array, pdg_id: int, cell: Cell) -> float:
    """x f of a gluon (21) or of a quark or antiquark up to b, at a located point."""
    i, j, along_q, along_x = cell
    slot = 0 if pdg_id == 21 else _SLOTS[pdg_id + 5]
    low = table[i, j, slot] + along_x * (table[i, j + 1, slot] - table[i, j, slot])
    high = table[i + 1, j, slot] + along_x * (table[i + 1, j + 1, slot] - table[i + 1, j, slot])
    return float(low + along_q * (high - low))


@inline
def xf(table: Array, pdg_id: int, x: float, q2: float) -> float:
    """x f(x, Q^2) of a gluon (21) or of a quark or antiquark up to b; 0 for x >= 1."""
    return xf_at(table, pdg_id, locate(x, q2)) if x < 1.0 else 0.0


@inline
def conjugated(pdg_id: int, beam_charge: int) -> int:
    """The parton that is to a proton what this one is to a beam of this charge, and the other way round."""
    return pdg_id if pdg_id == 21 else beam_charge * pdg_id


def density_shifts(pdg_id: Array, x: Array) -> dict[str, Array]:
    """ln(varied / central density) for one standard deviation of each independent variation.

    These are a model of the usual sizes, not a propagation of NNPDF's replicas. The gluon tilts about x = 0.01, as
    the momentum sum asks: -2% at 0.001, +3% at 0.1, +11% at 0.5. The light quarks scale by 2%, the light antiquarks
    by more at large x. The s, c and b densities scale by 10%, 5% and 5%.
    """
    flavour = np.abs(pdg_id)
    return {
        "pdf_gluon": (pdg_id == 21) * (0.008 * np.log(x / 0.01) + 0.15 * x),
        "pdf_quark": (flavour <= 2) * (0.02 + 0.3 * x * (pdg_id < 0)),
        "pdf_heavy": 0.10 * (flavour == 3) + 0.05 * ((flavour == 4) | (flavour == 5)),
    }
