"""Colour structures as lines between legs, and their sums for SU(3) with Tr(T^a T^b) = 1/2."""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np

from tagbed.core.tables import Array


class Colour(NamedTuple):
    """A product of generators and Kronecker deltas, as a matrix in colour space.

    A gluon is a matrix, a quark a row and an antiquark a column. Without head and tail it is a multiple of the unit.
    """

    head: int | None = None  # the leg whose row index is open
    tail: int | None = None  # the leg whose column index is open
    lines: frozenset[tuple[int, int]] = frozenset()  # (leg with the colour, leg with the anticolour)
    suppressed: bool = False  # whether it comes from the -1/3 term of a gluon's propagator

    @property
    def is_unit(self) -> bool:
        return self.head is None and self.tail is None


def of_leg(leg: int, pdg_id: int) -> Colour:
    """The colour of an outgoing particle."""
    return Colour(leg if pdg_id == 21 or -6 <= pdg_id < 0 else None, leg if pdg_id == 21 or 0 < pdg_id <= 6 else None)


def _times(a: Colour, b: Colour) -> Colour:
    joint = {(a.tail, b.head)} if a.tail is not None and b.head is not None else set()
    head, tail = b.head if a.is_unit else a.head, a.tail if b.is_unit else b.tail
    return Colour(head, tail, a.lines | b.lines | joint, a.suppressed or b.suppressed)


def chain(*factors: Colour) -> Colour:
    """The matrix product."""
    return reduce(_times, factors)


def trace(matrix: Colour) -> Colour:
    """The trace of a matrix that is not the unit."""
    assert matrix.head is not None and matrix.tail is not None
    return Colour(None, None, matrix.lines | {(matrix.tail, matrix.head)}, matrix.suppressed)


def gluon_of(quark: Colour, antiquark: Colour) -> list[tuple[Colour, float]]:
    """T^a (quark T^a antiquark), by the Fierz identity."""
    outer = Colour(antiquark.head, quark.tail, quark.lines | antiquark.lines, quark.suppressed or antiquark.suppressed)
    return [(outer, 0.5), (chain(quark, antiquark)._replace(suppressed=True), -1.0 / 6.0)]


def _without(lines: frozenset[tuple[int, int]], gluons: Sequence[int]) -> tuple[dict[int, int], int]:
    """Each line's end by its start once these gluons are replaced by the unit, and the empty loops that this leaves."""
    ends, loops = dict(lines), 0
    for gluon in gluons:
        after = ends.pop(gluon)
        loops += after == gluon
        ends = {start: after if end == gluon else end for start, end in ends.items()}
    return ends, loops


def _loops(first: dict[int, int], second: dict[int, int]) -> int:
    starts = {end: start for start, end in second.items()}
    following, loops = {start: starts[end] for start, end in first.items()}, 0
    while following:
        loops += 1
        leg = next(iter(following))
        while leg in following:
            leg = following.pop(leg)
    return loops


def colour_matrix(structures: Sequence[Colour], gluons: Sequence[int]) -> Array:
    """The sum over colours of each structure times the conjugate of each other: Fierz for every outer gluon."""
    matrix = np.zeros((len(structures), len(structures)))
    for count in range(len(gluons) + 1):
        for removed in combinations(gluons, count):
            reduced = [_without(structure.lines, removed) for structure in structures]
            loops = [[_loops(a, b) + empty_a + empty_b for b, empty_b in reduced] for a, empty_a in reduced]
            matrix += (-1.0 / 3.0) ** count * 3.0 ** np.array(loops)
    return matrix / 2.0 ** len(gluons)
