"""Runs a program of vertices and propagators on blocks of phase-space points.

The currents are the terms of the perturbative solution of the field equations (Berends and Giele, Nucl. Phys. B 306
(1988) 759), with D = d - i g A and all momenta outgoing, so that every coupling is real:

    spinor      psi = (P-slash - m) S / (P^2 - m^2),     S = (g A-slash - y H) psi
    vector      A = J / (P^2 - M^2 + i M Gamma),         J = g psi-bar gamma psi + the Yang-Mills terms

Spinors are in the Weyl basis, left-handed components first. A row spinor is kept as its charge conjugate, so one
vertex and one propagator serve both ends of a fermion line.

Memory is a list of slots of four complex components. Vertices add to a running sum, which the next propagator or
contraction takes.
"""

import math

import numpy as np

from tagbed.core.compile import inline, kernel, step
from tagbed.core.tables import Array
from tagbed.sim.amplitudes.lanes import LANES, Lanes, broadcast, conjugate, load, real_part, reciprocal, store, times_i

Four = tuple[Lanes, Lanes, Lanes, Lanes]

# Operations, with the slots a, b, c, d and the numbers x, y that they use.
(
    ABSORB_VECTOR,  # spinor a, vector b; couplings x and y to a's left- and right-handed parts
    ABSORB_SCALAR,  # spinor a; coupling x
    ANNIHILATE,  # fermion a, antifermion b; couplings x and y to b's left- and right-handed parts
    THREE_VECTORS,  # vectors a and b with momenta c and d; coupling x
    FOUR_VECTORS,  # x (a . b) c
    SPINOR_PROPAGATOR,  # into a, with momentum b and mass x
    VECTOR_PROPAGATOR,  # into a, with momentum b, mass x and width y
    CONTRACT_SPINOR,  # with the spinor a into amplitude b; the sum is cleared if x is 1
    CONTRACT_VECTOR,  # the same with a vector
    ADD_MOMENTA,  # a = b + c
) = range(10)

OPERATION = np.dtype(
    [("code", "i4"), ("a", "i4"), ("b", "i4"), ("c", "i4"), ("d", "i4"), ("x", "f8"), ("y", "f8")], align=True
)

# Leg n has its momentum in slot LEG_SLOTS * n, followed by its wavefunctions for helicity -, + and 0.
LEG_SLOTS = 4
SCALAR, SPINOR, VECTOR = range(3)


@inline
def _get(memory: Array, slot: int) -> Four:
    return load(memory, 4 * slot), load(memory, 4 * slot + 1), load(memory, 4 * slot + 2), load(memory, 4 * slot + 3)


@inline
def _momentum(memory: Array, slot: int) -> Four:
    p = _get(memory, slot)
    return real_part(p[0]), real_part(p[1]), real_part(p[2]), real_part(p[3])


@inline
def _put(memory: Array, slot: int, a: Four) -> None:
    store(memory, 4 * slot, a[0])
    store(memory, 4 * slot + 1, a[1])
    store(memory, 4 * slot + 2, a[2])
    store(memory, 4 * slot + 3, a[3])


@inline
def _plus(total: Four, factor: Lanes, a: Four) -> Four:
    return total[0] + factor * a[0], total[1] + factor * a[1], total[2] + factor * a[2], total[3] + factor * a[3]


@inline
def _dot(a: Four, b: Four) -> Lanes:
    return a[0] * b[0] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3]


@inline
def _slash(v: Four, psi: Four) -> Four:
    plus, minus, raising, lowering = v[0] + v[3], v[0] - v[3], v[1] + times_i(v[2]), v[1] - times_i(v[2])
    return (
        minus * psi[2] - lowering * psi[3],
        plus * psi[3] - raising * psi[2],
        plus * psi[0] + lowering * psi[1],
        minus * psi[1] + raising * psi[0],
    )


@inline
def _bilinear(a: Four, b: Four, left: Lanes, right: Lanes) -> Four:
    """a-bar gamma^mu (left P_L + right P_R) b, where the row a-bar is (a1, -a0, -a3, a2)."""
    l0, l1, r0, r1 = left * b[0], left * b[1], right * b[2], right * b[3]
    up, down = a[1] * r0 + a[2] * l1, a[0] * r1 + a[3] * l0
    raising, lowering = a[1] * r1 + a[3] * l1, a[0] * r0 + a[2] * l0
    return up - down, raising - lowering, times_i(broadcast(-1.0, 0.0) * (raising + lowering)), up + down


@step
def _run(program: Array, memory: Array, amplitudes: Array) -> None:
    zero, one = broadcast(0.0, 0.0), broadcast(1.0, 0.0)
    total = nothing = zero, zero, zero, zero
    for index in range(len(program)):
        op = program[index]
        a, b, c, d = op.a, op.b, op.c, op.d
        x, y = broadcast(op.x, 0.0), broadcast(op.y, 0.0)
        if op.code == ABSORB_VECTOR:
            s = _slash(_get(memory, b), _get(memory, a))
            total = total[0] + y * s[0], total[1] + y * s[1], total[2] + x * s[2], total[3] + x * s[3]
        elif op.code == ABSORB_SCALAR:
            total = _plus(total, x, _get(memory, a))
        elif op.code == ANNIHILATE:
            total = _plus(total, one, _bilinear(_get(memory, a), _get(memory, b), x, y))
        elif op.code == THREE_VECTORS:
            u, v, p, q = _get(memory, a), _get(memory, b), _momentum(memory, c), _momentum(memory, d)
            total = _plus(total, x * _dot(_plus(p, one + one, q), u), v)
            total = _plus(total, zero - x * _dot(_plus(q, one + one, p), v), u)
            total = _plus(total, x * _dot(u, v), _plus(p, zero - one, q))
        elif op.code == FOUR_VECTORS:
            total = _plus(total, x * _dot(_get(memory, a), _get(memory, b)), _get(memory, c))
        elif op.code == SPINOR_PROPAGATOR or op.code == VECTOR_PROPAGATOR:
            p = _momentum(memory, b)
            if op.code == SPINOR_PROPAGATOR:
                total = _plus(_slash(p, total), zero - x, total)
            _put(memory, a, _plus(nothing, reciprocal(_dot(p, p) - x * x + times_i(x * y)), total))
            total = nothing
        elif op.code == ADD_MOMENTA:
            _put(memory, a, _plus(_get(memory, b), one, _get(memory, c)))
        else:
            w = _get(memory, a)
            if op.code == CONTRACT_SPINOR:
                store(amplitudes, b, w[1] * total[0] - w[0] * total[1] - w[3] * total[2] + w[2] * total[3])
            else:
                store(amplitudes, b, _dot(w, total))
            if op.x == 1.0:
                total = nothing


@inline
def _set(memory: Array, slot: int, lane: int, values: tuple[complex, complex, complex, complex]) -> None:
    for k in range(4):
        memory[slot, k, 0, lane], memory[slot, k, 1, lane] = values[k].real, values[k].imag


@step
def _set_leg(memory: Array, leg: int, lane: int, p: Array, kind: int, mass: float) -> None:
    """A leg's outgoing momentum and its helicity states. Their phases cancel in the sum of squares."""
    slot, sign = LEG_SLOTS * leg, -1.0 if leg < 2 else 1.0
    _set(memory, slot, lane, (complex(sign * p[0]), complex(sign * p[1]), complex(sign * p[2]), complex(sign * p[3])))
    if kind == SCALAR:
        return
    across2 = p[1] * p[1] + p[2] * p[2]
    across, size = math.sqrt(across2), math.sqrt(across2 + p[3] * p[3])
    cx, cy = (p[1] / across, p[2] / across) if across > 0.0 else (1.0, 0.0)
    cos, sin = (p[3] / size, across / size) if size > 0.0 else (1.0, 0.0)
    if kind == SPINOR:
        larger = math.sqrt(0.5 + 0.5 * abs(cos))
        half_cos, half_sin = (larger, 0.5 * sin / larger) if cos > 0.0 else (0.5 * sin / larger, larger)
        large = math.sqrt(p[0] + size)
        small, turned = mass / large, complex(half_sin * cx, half_sin * cy)
        down, up = (-turned.conjugate(), complex(half_cos)), (complex(half_cos), turned)
        _set(
            memory, slot + 1, lane, (large * down[0], large * down[1], -sign * small * down[0], -sign * small * down[1])
        )
        _set(memory, slot + 2, lane, (small * up[0], small * up[1], -sign * large * up[0], -sign * large * up[1]))
        return
    r = math.sqrt(0.5)
    ex, ey, ez = complex(r * cos * cx, r * cy), complex(r * cos * cy, -r * cx), complex(-r * sin)
    _set(memory, slot + 1, lane, (0j, ex, ey, ez))
    _set(memory, slot + 2, lane, (0j, ex.conjugate(), ey.conjugate(), ez))
    if mass > 0.0:
        e = p[0] / mass
        _set(
            memory,
            slot + 3,
            lane,
            (complex(size / mass), complex(e * sin * cx), complex(e * sin * cy), complex(e * cos)),
        )


@kernel
def evaluate(
    program: Array,
    kinds: Array,
    masses: Array,
    colour_matrix: Array,
    momenta: Array,
    memory: Array,
    amplitudes: Array,
    sums: Array,
) -> None:
    """Fill `sums` [block, 1 + colours, 2, lane] with the sum of |M|^2, and of each colour structure's own square.

    `memory` is [slot, 4, 2, lane] and `amplitudes` is [helicity, colour, 2, lane], zero where the program skips it.
    """
    colours = len(colour_matrix)
    for block in range(len(sums)):
        for lane in range(LANES):
            point = momenta[min(block * LANES + lane, len(momenta) - 1)]
            for leg in range(len(kinds)):
                _set_leg(memory, leg, lane, point[leg], kinds[leg], masses[leg])
        _run(program, memory, amplitudes)
        first, total = block * (1 + colours), broadcast(0.0, 0.0)
        for i in range(colours):
            own = broadcast(0.0, 0.0)
            for helicity in range(len(amplitudes)):
                mixed = broadcast(0.0, 0.0)
                for j in range(i + 1):
                    weight = colour_matrix[i, j] * (1.0 if i == j else 2.0)
                    mixed = mixed + broadcast(weight, 0.0) * load(amplitudes, helicity * colours + j)
                amplitude = load(amplitudes, helicity * colours + i)
                total = total + real_part(conjugate(amplitude) * mixed)
                own = own + real_part(conjugate(amplitude) * amplitude)
            store(sums, first + 1 + i, own)
        store(sums, first, total)
