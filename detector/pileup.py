"""Pileup by premixing: minimum-bias collisions cross the detector once, and are then laid over many events.

The layers have no preferred azimuth, so each use turns a collision about the beam by a new angle. What depends on
the azimuth or on other collisions comes after the overlay: modules, merged clusters, cells and track finding.
"""

import math
from collections.abc import Callable
from threading import Lock

import numpy as np

from tagbed.core.compile import inline, kernel, step
from tagbed.core.random import poisson, stream, subkey, uniform
from tagbed.core.tables import Array, Batch, Row, Table, offsets_of
from tagbed.detector.conditions import Pileup

# One use of the pool's collision `source`.
_DRAW = np.dtype([("key", "u8"), ("source", "i8"), ("cos", "f8"), ("sin", "f8")])
_HARD = np.array((0, -1, 1.0, 0.0), _DRAW)[()]

# What one collision leaves in the detector. Of a row of "crossings", only the position and `hit` matter here.
TRACES = ("trajectories", "crossings", "hits", "arrivals")
_MADE_AT_A_TIME = 250
_SPARE = 1.1  # the pool reserves this much more room than its first collisions suggest


class PileupPool:
    """The traces of minimum-bias collisions, each made when it is first drawn. Threads may share a pool."""

    def __init__(self, size: int, make: Callable[[Array], Batch]) -> None:
        """`make` gives the traces of the collisions with the numbers that it is handed."""
        self._make, self._lock = make, Lock()
        self._rows: dict[str, Array] = {}
        self._filled = np.zeros(len(TRACES), np.int64)
        self._spans = np.full((size, len(TRACES), 2), -1)

    def holding(self, numbers: Array) -> tuple[tuple[Array, ...], Array]:
        """The rows of each trace, and where those of each collision start and stop, with at least these collisions."""
        with self._lock:
            missing = np.unique(numbers[self._spans[numbers, 0, 0] < 0])
            for first in range(0, len(missing), _MADE_AT_A_TIME):
                self._add(missing[first : first + _MADE_AT_A_TIME])
            return tuple(self._rows.values()), self._spans

    def _add(self, numbers: Array) -> None:
        made, left = self._make(numbers), np.count_nonzero(self._spans[:, 0, 0] < 0)
        for k, name in enumerate(TRACES):
            new, start = made[name], self._filled[k]
            rows = self._rows.get(name, new.rows[:0])
            if start + len(new) >= len(rows):
                grown = np.empty(start + int(_SPARE * len(new) * left / len(numbers)), rows.dtype)
                grown[:start] = rows[:start]
                rows = self._rows[name] = grown
            rows[start : start + len(new)] = new.rows
            self._spans[numbers, k] = start + np.stack([new.offsets[:-1], new.offsets[1:]], axis=1)
            self._filled[k] += len(new)


@kernel
def _draw(keys: Array, means: Array, cumulative: Array, scale: float, n_pool: int) -> tuple[Array, Array, Array]:
    recorded, starts = np.empty(len(keys), np.float32), np.zeros(len(keys) + 1, np.int64)
    for event in range(len(keys)):
        rng = stream(keys[event])
        quantile, entry = uniform(rng), 0
        while entry < len(means) - 1 and cumulative[entry] < quantile:
            entry += 1
        recorded[event] = means[entry]
        starts[event + 1] = starts[event] + min(poisson(rng, scale * means[entry]), n_pool)
    rows, last_used = np.empty(starts[-1], _DRAW), np.full(n_pool, -1)
    for event in range(len(keys)):
        for number in range(starts[event + 1] - starts[event]):
            row = rows[starts[event] + number]
            row.key = subkey(keys[event], number)
            rng = stream(row.key)
            angle, row.source = 2.0 * math.pi * uniform(rng), int(uniform(rng) * n_pool)
            while last_used[row.source] == event:  # its two copies would share one vertex
                row.source = int(uniform(rng) * n_pool)
            row.cos, row.sin, last_used[row.source] = math.cos(angle), math.sin(angle), event
    return rows, starts, recorded


def draw_pileup(keys: Array, pileup: Pileup) -> tuple[Table, Array]:
    """Each event's pileup collisions, and its recorded mean pileup.

    Collision k is the same at any pileup, so more pileup only adds collisions.
    """
    means, shares = np.array(pileup.distribution).T.copy()
    rows, starts, recorded = _draw(keys, means, shares.cumsum() / shares.sum(), pileup.scale, pileup.pool)
    return Table(rows, starts), recorded


@inline
def _turned(draw: Row, x: float, y: float) -> tuple[float, float]:
    return draw.cos * x - draw.sin * y, draw.sin * x + draw.cos * y


@inline
def _copy_turned(source: Array, target: Array, i: int, draw: Row) -> None:
    target[i] = source[i]
    target[i].x, target[i].y = _turned(draw, source[i].x, source[i].y)


@step
def _copy(into: Array, traces: tuple[Array, ...], span: Array, out: tuple[Array, ...], first: Array, draw: Row) -> None:
    """Append one collision's traces at the rows `into`, in an event that starts at the rows `first`."""
    crossing_shift, hit_shift = into[1] - first[1], into[2] - first[2]
    source, target = traces[0][span[0, 0] : span[0, 1]], out[0][into[0] :]
    for i in range(len(source)):
        _copy_turned(source, target, i, draw)
        target[i].px, target[i].py = _turned(draw, source[i].px, source[i].py)
        target[i].key, target[i].first_crossing = source[i].key ^ draw.key, source[i].first_crossing + crossing_shift
        target[i].particle = source[i].particle if draw.source < 0 else -1
    crossings, crossed = traces[1][span[1, 0] : span[1, 1]], out[1][into[1] :]
    for i in range(len(crossings)):
        _copy_turned(crossings, crossed, i, draw)
        crossed[i].hit = crossings[i].hit + hit_shift * (crossings[i].hit >= 0)
    hits, recorded = traces[2][span[2, 0] : span[2, 1]], out[2][into[2] :]
    for i in range(len(hits)):
        _copy_turned(hits, recorded, i, draw)
    arrivals, arrived = traces[3][span[3, 0] : span[3, 1]], out[3][into[3] :]
    for i in range(len(arrivals)):
        _copy_turned(arrivals, arrived, i, draw)
        arrived[i].key = arrivals[i].key ^ draw.key
    for k in range(len(into)):
        into[k] += span[k, 1] - span[k, 0]


@kernel
def _overlay(
    hard: tuple[Array, ...], hard_spans: Array, pool: tuple[Array, ...], spans: Array, draws: Array, offsets: Array,
    out: tuple[Array, ...], starts: Array, unturned: Row,
) -> None:  # fmt: skip
    for event in range(len(offsets) - 1):
        into = starts[event].copy()
        _copy(into, hard, hard_spans[event], out, starts[event], unturned)
        for draw in draws[offsets[event] : offsets[event + 1]]:
            _copy(into, pool, spans[draw.source], out, starts[event], draw)


def overlay(hard: Batch, pool: PileupPool, draws: Table) -> Batch:
    """The traces of each event's hard collision, followed by those of its pileup."""
    if not len(draws):
        return hard
    rows, spans = pool.holding(draws["source"])
    sizes = np.diff(spans[draws["source"]])[:, :, 0]
    offsets = [hard[name].offsets + offsets_of(sizes[:, k])[draws.offsets] for k, name in enumerate(TRACES)]
    out = tuple(np.empty(own[-1], hard[name].rows.dtype) for name, own in zip(TRACES, offsets, strict=True))
    own = np.stack([hard[name].offsets for name in TRACES], axis=1)
    _overlay(
        tuple(hard[name].rows for name in TRACES), np.stack([own[:-1], own[1:]], axis=2), rows, spans,
        draws.rows, draws.offsets, out, np.stack(offsets, axis=1), _HARD,
    )  # fmt: skip
    return dict(zip(TRACES, map(Table, out, offsets), strict=True))
