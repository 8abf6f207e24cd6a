"""The Feynman rules, as the ways in which an off-shell current is made of smaller ones.

All legs count as outgoing, and a current is named by the particle that would turn into its legs. The CKM matrix is
the unit, and the Higgs boson is an outer leg that couples to the top quark alone.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, product
from typing import NamedTuple

from tagbed.sim.amplitudes import evaluate as op
from tagbed.sim.amplitudes.colour import Colour, chain, gluon_of, of_leg
from tagbed.sim.couplings import ELECTRIC_COUPLING, HIGGS_VEV, SIN2_THETA_W, WEAK_COUPLING

GLUON, PHOTON, Z, W, HIGGS = 21, 22, 23, 24, 25
_FERMIONS = (1, 2, 3, 4, 5, 6, 11, 12, 13, 14, 15, 16)
_COS_THETA_W = math.sqrt(1.0 - SIN2_THETA_W)
_TO_W_PAIR = {PHOTON: ELECTRIC_COUPLING, Z: WEAK_COUPLING * _COS_THETA_W}


class Current(NamedTuple):
    legs: tuple[int, ...]
    pdg_id: int
    electroweak: int  # how many of its vertices are not those of QCD


class Vertex(NamedTuple):
    """One term of a current. The couplings are those of its operation in `evaluate`, for g_s = 1."""

    code: int
    operands: tuple[tuple[Current, Colour], ...]
    x: float
    y: float = 0.0


class _Rule(NamedTuple):
    code: int
    pdg_ids: tuple[int, ...]
    x: float
    y: float = 0.0


def is_fermion(pdg_id: int) -> bool:
    return abs(pdg_id) < GLUON


def antiparticle(pdg_id: int) -> int:
    return -pdg_id if is_fermion(pdg_id) or abs(pdg_id) == W else pdg_id


def _emissions(fermion: int) -> Iterator[tuple[int, int, float, float]]:
    """The fermion and vector boson that a fermion can turn into, with the left- and right-handed couplings."""
    is_up = fermion % 2 == 0
    charge = (2.0 / 3.0 if fermion <= 6 else 0.0) - (not is_up)
    if fermion <= 6:
        yield fermion, GLUON, 1.0, 1.0
    if charge:
        yield fermion, PHOTON, ELECTRIC_COUPLING * charge, ELECTRIC_COUPLING * charge
    neutral = WEAK_COUPLING / _COS_THETA_W
    yield fermion, Z, neutral * (is_up - 0.5 - charge * SIN2_THETA_W), -neutral * charge * SIN2_THETA_W
    yield (fermion - 1 if is_up else fermion + 1), (W if is_up else -W), WEAK_COUPLING / math.sqrt(2.0), 0.0


def _rules(top_mass: float) -> dict[int, list[_Rule]]:
    """The vertices through which each particle turns into others."""
    rules = defaultdict(list)
    for fermion in _FERMIONS:
        for partner, boson, left, right in _emissions(fermion):
            rules[fermion].append(_Rule(op.ABSORB_VECTOR, (partner, boson), -right, -left))
            rules[-fermion].append(_Rule(op.ABSORB_VECTOR, (-partner, antiparticle(boson)), left, right))
            rules[boson].append(_Rule(op.ANNIHILATE, (fermion, -partner), left, right))
    for top in (6, -6):
        rules[top].append(_Rule(op.ABSORB_SCALAR, (top, HIGGS), -top_mass / HIGGS_VEV))
    for neutral, coupling in _TO_W_PAIR.items():
        rules[neutral].append(_Rule(op.THREE_VECTORS, (-W, W), coupling))
        rules[-W].append(_Rule(op.THREE_VECTORS, (neutral, -W), coupling))
        rules[W].append(_Rule(op.THREE_VECTORS, (neutral, W), -coupling))
    rules[GLUON] += [_Rule(op.THREE_VECTORS, (GLUON,) * 2, 1.0), _Rule(op.FOUR_VECTORS, (GLUON,) * 3, -1.0)]
    return rules


def _partitions(legs: tuple[int, ...], parts: int) -> Iterator[tuple[tuple[int, ...], ...]]:
    """Every way to deal the legs into an ordered list of parts, none empty."""
    if parts == 1:
        yield (legs,)
        return
    for size in range(1, len(legs)):
        for first in combinations(legs, size):
            for rest in _partitions(tuple(leg for leg in legs if leg not in first), parts - 1):
                yield first, *rest


def _colours(pdg_id: int, code: int, parts: tuple[Colour, ...]) -> list[tuple[Colour, float]]:
    """The colour structures that a vertex gives, with their coefficients."""
    if pdg_id != GLUON:
        return [(chain(*(parts[::-1] if is_fermion(pdg_id) and pdg_id < 0 else parts)), 1.0)]
    if code == op.ANNIHILATE:
        return gluon_of(*parts)
    if any(part.is_unit for part in parts):
        return []  # it commutes with everything
    if code == op.THREE_VECTORS:
        return [(chain(*parts), 1.0)]  # the other order of the partition gives the commutator's other half
    a, b, c = parts
    return [(chain(a, b, c), 1.0), (chain(a, c, b), -1.0), (chain(b, c, a), -1.0), (chain(c, b, a), 1.0)]


class Currents:
    """The currents that the outgoing particles `pdg_ids` can form."""

    def __init__(self, pdg_ids: tuple[int, ...], top_mass: float) -> None:
        self._pdg_ids = pdg_ids
        self._rules = _rules(top_mass)
        self._known: dict[Current, dict[Colour, list[Vertex]]] = {
            Current((leg,), pdg_id, 0): {of_leg(leg, pdg_id): []} for leg, pdg_id in enumerate(pdg_ids)
        }

    def vertices(self, current: Current) -> dict[Colour, list[Vertex]]:
        """The terms of each colour structure of a current; no structure if it vanishes, no terms if it is a leg."""
        if current not in self._known:
            found = defaultdict(list)
            for colour, vertex in self._terms(current) if self._is_possible(current) else ():
                found[colour].append(vertex)
            self._known[current] = dict(found)
        return self._known[current]

    def _is_possible(self, current: Current) -> bool:
        """A quick test that spares most of the search: each generation's fermion number is conserved."""
        numbers: dict[int, int] = defaultdict(int)
        for pdg_id in (-current.pdg_id, *(self._pdg_ids[leg] for leg in current.legs)):
            if is_fermion(pdg_id):
                numbers[(abs(pdg_id) + 1) // 2] += 1 if pdg_id > 0 else -1
        return current.electroweak < len(current.legs) and not any(numbers.values())

    def _fermi_sign(self, partition: tuple[tuple[int, ...], ...]) -> int:
        fermions = [leg for part in partition for leg in part if is_fermion(self._pdg_ids[leg])]
        return -1 if sum(a > b for a, b in combinations(fermions, 2)) % 2 else 1

    def _terms(self, current: Current) -> Iterator[tuple[Colour, Vertex]]:
        for code, pdg_ids, x, y in self._rules[current.pdg_id]:
            remaining = current.electroweak - (GLUON not in (current.pdg_id, *pdg_ids))
            orders = [split for split in product(range(remaining + 1), repeat=len(pdg_ids)) if sum(split) == remaining]
            for split, partition in product(orders, _partitions(current.legs, len(pdg_ids))):
                parts = tuple(map(Current, partition, pdg_ids, split))
                if not all(map(self.vertices, parts)):
                    continue
                sign = self._fermi_sign(partition)
                for colours in product(*map(self.vertices, parts)):
                    operands = tuple(zip(parts, colours, strict=True))
                    for colour, factor in _colours(current.pdg_id, code, colours):
                        yield colour, Vertex(code, operands, sign * factor * x, sign * factor * y)
