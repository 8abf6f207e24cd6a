"""Turns the currents of a process into a program for `evaluate`, and runs it."""

import math
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from tagbed.core.errors import InputError
from tagbed.core.tables import Array
from tagbed.sim.amplitudes import evaluate as op
from tagbed.sim.amplitudes.colour import Colour, chain, colour_matrix, of_leg, trace
from tagbed.sim.amplitudes.currents import GLUON, HIGGS, Current, Currents, Vertex, W, Z, antiparticle, is_fermion
from tagbed.sim.amplitudes.lanes import LANES
from tagbed.sim.couplings import HIGGS_MASS, TOP_MASS, W_MASS, W_WIDTH, Z_MASS, Z_WIDTH

# Which halves of a spinor can be non-zero. A vector has both bits set.
_LEFT, _RIGHT, _BOTH = 1, 2, 3

_Operation = tuple[int, int, int, int, int, float, float]


class Parameters(NamedTuple):
    top_mass: float = TOP_MASS
    bottom_mass: float = 0.0
    higgs_mass: float = HIGGS_MASS
    widths: bool = False  # whether W and Z propagators have theirs

    def mass(self, pdg_id: int) -> float:
        masses = {5: self.bottom_mass, 6: self.top_mass, Z: Z_MASS, W: W_MASS, HIGGS: self.higgs_mass}
        return masses.get(abs(pdg_id), 0.0)

    def width(self, pdg_id: int) -> float:
        return {Z: Z_WIDTH, W: W_WIDTH}.get(abs(pdg_id), 0.0) if self.widths else 0.0


def _kind(pdg_id: int) -> int:
    return op.SPINOR if is_fermion(pdg_id) else op.SCALAR if pdg_id == HIGGS else op.VECTOR


def _aligned_zeros(*shape: int) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    padded = np.zeros(size + LANES)
    start = -padded.ctypes.data // padded.itemsize % LANES
    return padded[start : start + size].reshape(shape)


class _Writer:
    """Writes the operations of each current once for each choice of its own legs' helicities."""

    def __init__(self, pdg_ids: tuple[int, ...], currents: Currents, parameters: Parameters) -> None:
        self._currents, self._parameters = currents, parameters
        self.operations: list[_Operation] = []
        self.slots = op.LEG_SLOTS * len(pdg_ids)
        self._momenta: dict[tuple[int, ...], int] = {(leg,): op.LEG_SLOTS * leg for leg in range(len(pdg_ids))}
        self._stored: dict[tuple[Current, Colour, tuple[int, ...]], tuple[int, int]] = {}

    def _new_slot(self) -> int:
        self.slots += 1
        return self.slots - 1

    def _momentum(self, legs: tuple[int, ...]) -> int:
        if legs not in self._momenta:
            parts = self._momentum(legs[:-1]), self._momentum(legs[-1:])
            self._momenta[legs] = self._new_slot()
            self.operations.append((op.ADD_MOMENTA, self._momenta[legs], *parts, 0, 0.0, 0.0))
        return self._momenta[legs]

    def current(self, current: Current, colour: Colour, helicities: tuple[int, ...]) -> tuple[int, int]:
        """The slot of a current with its propagator, and its non-zero halves: none if it vanishes."""
        key = current, colour, tuple(helicities[leg] for leg in current.legs)
        if key not in self._stored:
            mass, is_spinor = self._parameters.mass(current.pdg_id), is_fermion(current.pdg_id)
            if len(current.legs) == 1:
                slot, halves = op.LEG_SLOTS * current.legs[0] + 1 + key[2][0], _LEFT + key[2][0]
            else:
                momentum = self._momentum(current.legs)
                halves = self.add_up(self._currents.vertices(current)[colour], helicities)
                slot = self._new_slot() if halves else 0
                code = op.SPINOR_PROPAGATOR if is_spinor else op.VECTOR_PROPAGATOR
                if halves:
                    self.operations.append((code, slot, momentum, 0, 0, mass, self._parameters.width(current.pdg_id)))
            self._stored[key] = slot, _BOTH if halves and (mass > 0.0 or not is_spinor) else halves
        return self._stored[key]

    def add_up(self, vertices: list[Vertex], helicities: tuple[int, ...]) -> int:
        """Write a current's vertices into the running sum. Gives the halves that a massless propagator would leave."""
        terms, all_halves = [], 0
        for code, operands, x, y in vertices:
            slots, halves = zip(*(self.current(*operand, helicities) for operand in operands), strict=True)
            coupled = _LEFT * (x != 0.0) | _RIGHT * (y != 0.0)
            if code == op.ABSORB_VECTOR:
                own = halves[0] & coupled
            elif code == op.ANNIHILATE:
                own = _BOTH if _mirrored(halves[0]) & halves[1] & coupled else 0
            else:
                own = _BOTH
            if code == op.THREE_VECTORS:
                slots += tuple(self._momentum(part.legs) for part, _ in operands)
            if own and all(halves):
                a, b, c, d, *_ = *slots, 0, 0
                terms.append((code, a, b, c, d, x, y))
                all_halves |= own
        self.operations += terms
        return all_halves


def _mirrored(halves: int) -> int:
    return (0, _RIGHT, _LEFT, _BOTH)[halves]


class Amplitude:
    """The tree-level amplitude of the highest order in g_s for these legs, the incoming pair first."""

    def __init__(self, pdg_ids: tuple[int, ...], parameters: Parameters) -> None:
        legs = (antiparticle(pdg_ids[0]), antiparticle(pdg_ids[1]), *pdg_ids[2:])
        self.masses = np.array([parameters.mass(pdg_id) for pdg_id in legs])
        self._kinds = np.array([_kind(pdg_id) for pdg_id in legs])

        # The amplitude is one leg, the root, contracted with the current of all others.
        root = max(range(len(legs)), key=lambda leg: (is_fermion(legs[leg]), leg))
        currents, others = Currents(legs, parameters.top_mass), tuple(leg for leg in range(len(legs)) if leg != root)
        orders = (currents.vertices(Current(others, antiparticle(legs[root]), order)) for order in range(len(others)))
        self.electroweak_order, structures = next(((n, found) for n, found in enumerate(orders) if found), (0, {}))
        if not structures or not (is_fermion(legs[root]) or set(legs) == {GLUON}):
            raise InputError("the process has no tree diagram with a fermion line, nor one of gluons alone")
        self.alpha_s_power = len(legs) - 2 - self.electroweak_order

        outer = of_leg(root, legs[root])
        self.colours = [
            trace(chain(colour, outer))
            if legs[root] == GLUON
            else chain(*(outer, colour)[:: 1 if legs[root] > 0 else -1])
            for colour in structures
        ]
        states = [
            range(1 if kind == op.SCALAR else 3 if kind == op.VECTOR and mass else 2)
            for kind, mass in zip(self._kinds, self.masses, strict=True)
        ]
        initial_colours = math.prod(8 if pdg_id == GLUON else 3 if abs(pdg_id) <= 6 else 1 for pdg_id in legs[:2])
        factor = (4.0 if legs[root] == GLUON else 1.0) / (initial_colours * len(states[0]) * len(states[1]))
        if self.electroweak_order == legs.count(HIGGS) and len(states[0]) == 2:
            states[0], factor = range(1), 2.0 * factor  # parity gives the other half of the helicities
        gluons = [leg for leg, pdg_id in enumerate(legs) if pdg_id == GLUON]
        self._colour_matrix = factor * colour_matrix(self.colours, gluons)

        writer, self._helicities = _Writer(legs, currents, parameters), 0
        contract = op.CONTRACT_VECTOR if legs[root] == GLUON else op.CONTRACT_SPINOR
        for helicities in product(*states[:root], (0,), *states[root + 1 :]):
            written = False
            for index, vertices in enumerate(structures.values()):
                if not writer.add_up(vertices, helicities):
                    continue
                written = True
                for state in (0, 1):
                    target = (self._helicities + state) * len(structures) + index
                    writer.operations.append((contract, op.LEG_SLOTS * root + 1 + state, target, 0, 0, state, 0.0))
            self._helicities += 2 * written
        self._program, self._slots = np.array(writer.operations, op.OPERATION), writer.slots

    def sums(self, momenta: Array) -> Array:
        """For momenta [point, leg, 4] and g_s = 1: the averaged |M|^2, then the square of each of `colours`."""
        colours, blocks = len(self.colours), -(-len(momenta) // LANES)
        memory = _aligned_zeros(self._slots, 4, 2, LANES)
        amplitudes = _aligned_zeros(self._helicities, colours, 2, LANES)
        sums = np.empty((blocks, 1 + colours, 2, LANES))
        op.evaluate(self._program, self._kinds, self.masses, self._colour_matrix, momenta, memory, amplitudes, sums)
        return sums[:, :, 0].transpose(1, 0, 2).reshape(1 + colours, blocks * LANES)[:, : len(momenta)]

    @property
    def flows(self) -> list[tuple[tuple[int, int], ...]]:
        """The colour lines of each structure that survives for many colours."""
        return [tuple(sorted(colour.lines)) for colour in self.colours if not colour.suppressed]

    def by_flow(self, momenta: Array) -> Array:
        """The averaged |M|^2 for g_s = 1, shared among `flows` as their own squares are: [flow, point]."""
        sums = self.sums(momenta)
        own = sums[1:][[not colour.suppressed for colour in self.colours]]
        return np.asarray(own * (sums[0] / sum(own)))


@lru_cache(maxsize=256)
def amplitude(pdg_ids: tuple[int, ...], parameters: Parameters) -> Amplitude:
    """The amplitude, built once."""
    return Amplitude(pdg_ids, parameters)
