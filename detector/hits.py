"""Crossings to tracker hits, each on its own: inefficiency, resolution and cluster shapes."""

import math

import numpy as np

from tagbed.core.compile import inline, kernel
from tagbed.core.random import Key, Stream, normal, stream, subkey, uniform
from tagbed.core.schema.signals import HITS
from tagbed.core.tables import Array, Row, Table
from tagbed.detector.card import Card
from tagbed.detector.conditions import Conditions
from tagbed.detector.geometry import PASSIVE, PIXEL, shift, surfaces_of
from tagbed.detector.tails import core_width, stretch

_HIT = HITS.dtype

# A long cluster measures z less well: the error grows as sqrt(1 + (slope / this)^2). Tuned to the eta dependence of
# the z0 resolution at 100 GeV (arXiv:1405.6569).
_LONG_CLUSTER_SLOPE = 1.8

# A delta ray stretches a pixel hit's error by a factor s with P(s > x) = share / x, like its energy, up to this.
# The other hits' errors shrink by 1 - share, which keeps the width of track pulls at 1.
_LONGEST_DELTA_RAY = 30.0

MAX_CLUSTER_SIZE = 60
_FIRST_HIT_STREAM = 1 << 20  # a particle's streams for hits, apart from any other use of its key


@inline
def _cluster_size(rng: Stream, slope: float, depth: float, pitch: float) -> int:
    """Pixels touched by a path that enters at a uniform place in the first one."""
    return int(min(1.0 + abs(slope) * depth / pitch + uniform(rng), MAX_CLUSTER_SIZE))


@inline
def _measure(hit: Row, crossing: Row, key: Key, surface: Row, tracker: Row, conditions: Row) -> bool:
    rng = stream(subkey(key, _FIRST_HIT_STREAM + crossing.surface))
    draw, efficiency = uniform(rng), surface.efficiency
    hit.error_u, hit.error_v, hit.surface, hit.split = surface.error_u, surface.error_v, crossing.surface, False
    hit.size_u = hit.size_v = 0
    tail, core = stretch(rng, tracker.hit_tails * conditions.hit_tails), core_width(tracker.hit_tails)
    longer = 1.0
    if surface.sensor == PIXEL:
        efficiency *= 1.0 - conditions.pixel_hit_loss
        longer = math.sqrt(1.0 + (min(abs(crossing.slope_v), 10.0) / _LONG_CLUSTER_SLOPE) ** 2)
        hit.error_v *= longer
        hit.size_u = _cluster_size(rng, crossing.slope_u, tracker.sensor_thickness, surface.pitch_u)
        hit.size_v = _cluster_size(rng, crossing.slope_v, tracker.sensor_thickness, surface.pitch_v)
        tail, core = min(tail * tail, _LONGEST_DELTA_RAY), 1.0 - tracker.hit_tails
    # The rest of a pixel's nominal resolution comes with its module's shift.
    tail, shifted = tail * conditions.hit_resolution, tracker.misalignment if surface.sensor == PIXEL else 0.0
    shifted *= min(conditions.hit_resolution, 1.0)
    du = core * surface.error_u * math.sqrt(max(tail**2 - shifted**2, 0.0)) * normal(rng)
    dv = core * surface.error_v * math.sqrt(max((tail * longer) ** 2 - shifted**2, 0.0)) * normal(rng)
    hit.x, hit.y, hit.z = crossing.x, crossing.y, crossing.z
    shift(hit, surface, math.sqrt(np.float64(hit.x) ** 2 + np.float64(hit.y) ** 2), du, dv)
    return bool(draw < efficiency)


@kernel
def _measure_hits(
    trajectories: Array, trajectory_offsets: Array, crossings: Array, offsets: Array,
    surfaces: Array, tracker: Row, conditions: Row,
) -> tuple[Array, Array]:  # fmt: skip
    hits, starts, n = np.empty(len(crossings), _HIT), np.zeros(len(offsets), np.int64), 0
    for event in range(len(offsets) - 1):
        for crossing in crossings[offsets[event] : offsets[event + 1]]:
            surface, key = surfaces[crossing.surface], trajectories[trajectory_offsets[event] + crossing.trajectory].key
            if surface.sensor != PASSIVE and _measure(hits[n], crossing, key, surface, tracker, conditions):
                crossing.hit = n - starts[event]
                n += 1
        starts[event + 1] = n
    return hits[:n], starts


def measure_hits(trajectories: Table, crossings: Table, card: Card, conditions: Conditions) -> Table:
    """The hits in ideal modules. Each crossing's `hit` is filled in."""
    return Table(
        *_measure_hits(
            trajectories.rows, trajectories.offsets, crossings.rows, crossings.offsets,
            surfaces_of(card), card.tracker.record(), conditions.record(),
        )
    )  # fmt: skip
