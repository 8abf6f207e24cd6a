"""Crossings to tracker hits: inefficiency, resolution, misalignment, cluster shapes, noise and merged clusters."""

import math

import numpy as np

from tagbed.core import elementary
from tagbed.core.compile import inline, kernel, step
from tagbed.core.random import Key, Stream, normal, poisson, stream, subkey, uniform
from tagbed.core.schema.signals import HITS
from tagbed.core.tables import Array, Row, Table
from tagbed.detector.card import Card
from tagbed.detector.conditions import Conditions
from tagbed.detector.geometry import PASSIVE, PIXEL, local_v, surfaces_of
from tagbed.detector.pixel_grid import N_BINS, pixel_grid
from tagbed.detector.transport import core_width, stretch

_HIT = HITS.dtype

_MODULE_WIDTH, _MODULE_LENGTH = 16.2, 64.8  # mm, a CMS pixel module
_MODULE_KEY = np.uint64(0)  # dead and shifted modules are the same in every event and sample

# A long cluster measures z less well: the error grows as sqrt(1 + (slope / this)^2). Tuned to the eta dependence of
# the z0 resolution at 100 GeV (arXiv:1405.6569).
_LONG_CLUSTER_SLOPE = 1.8

# A delta ray stretches a pixel hit's error by a factor s with P(s > x) = share / x, like its energy, up to this.
_LONGEST_DELTA_RAY = 30.0

_MAX_CLUSTER_SIZE = 60
_FIRST_HIT_STREAM = 1 << 20  # a particle's streams for hits, apart from any other use of its key


@inline
def _module_stream(surface: Row, index: int, crossing: Row) -> Key:
    x, y = np.float64(crossing.x), np.float64(crossing.y)
    radius = 0.5 * (surface.low + surface.high) if surface.is_disk else surface.position
    around = int((elementary.arctan2(y, x) + math.pi) * radius / _MODULE_WIDTH)
    along = int((local_v(surface, crossing) - surface.low) / _MODULE_LENGTH)
    side = 1 if surface.is_disk and crossing.z < 0.0 else 0
    return subkey(_MODULE_KEY, ((2 * index + side) * 4096 + around) * 4096 + along)


@inline
def _cluster_size(rng: Stream, slope: float, depth: float, pitch: float) -> int:
    """Pixels touched by a path that enters at a uniform place in the first one."""
    return int(min(1.0 + abs(slope) * depth / pitch + uniform(rng), _MAX_CLUSTER_SIZE))


@inline
def _measure(hit: Row, crossing: Row, key: Key, surface: Row, tracker: Row, conditions: Row) -> bool:
    rng = stream(subkey(key, _FIRST_HIT_STREAM + crossing.surface))
    draw, efficiency = uniform(rng), surface.efficiency
    hit.error_u, hit.error_v, hit.surface, hit.split = surface.error_u, surface.error_v, crossing.surface, False
    hit.size_u = hit.size_v = 0
    tail = stretch(rng, tracker.hit_tails * conditions.hit_tails)
    tail = min(tail * tail, _LONGEST_DELTA_RAY) if surface.sensor == PIXEL else tail
    width = conditions.hit_resolution * core_width(tracker.hit_tails) * tail
    pull_u, pull_v, du, dv = width * normal(rng), width * normal(rng), 0.0, 0.0
    if surface.sensor == PIXEL:
        efficiency *= 1.0 - conditions.pixel_hit_loss
        hit.error_v *= math.sqrt(1.0 + (min(abs(crossing.slope_v), 10.0) / _LONG_CLUSTER_SLOPE) ** 2)
        hit.size_u = _cluster_size(rng, crossing.slope_u, tracker.sensor_thickness, surface.pitch_u)
        hit.size_v = _cluster_size(rng, crossing.slope_v, tracker.sensor_thickness, surface.pitch_v)
        module = stream(_module_stream(surface, crossing.surface, crossing))
        efficiency *= uniform(module) > conditions.dead_modules
        du = tracker.misalignment * normal(module) + conditions.misalignment * normal(module)
        dv = tracker.misalignment * normal(module) + conditions.misalignment * normal(module)
        pull_u *= math.sqrt(max(1.0 - (tracker.misalignment / hit.error_u) ** 2, 0.0))
        pull_v *= math.sqrt(max(1.0 - (tracker.misalignment / hit.error_v) ** 2, 0.0))
    du, dv = du + hit.error_u * pull_u, dv + hit.error_v * pull_v
    x, y = np.float64(crossing.x), np.float64(crossing.y)
    per_radius = 1.0 / math.sqrt(x * x + y * y)
    radial, turn = 1.0 + (dv * per_radius if surface.is_disk else 0.0), du * per_radius
    hit.x, hit.y = radial * (x - turn * y), radial * (y + turn * x)
    hit.z = crossing.z + (0.0 if surface.is_disk else dv)
    return bool(draw < efficiency)


@step
def _add_noise(hits: Array, n: int, key: Key, surfaces: Array, mean: float) -> int:
    for index in range(len(surfaces)):
        surface = surfaces[index]
        if surface.sensor == PIXEL:
            rng = stream(subkey(key, index))
            for _ in range(min(poisson(rng, mean), _noise_limit(mean))):
                hit, phi, v = (
                    hits[n],
                    2.0 * math.pi * uniform(rng),
                    surface.low + uniform(rng) * (surface.high - surface.low),
                )
                side = 1.0 if uniform(rng) < 0.5 else -1.0
                radius, hit.z = (v, side * surface.position) if surface.is_disk else (surface.position, v)
                hit.x, hit.y = radius * math.cos(phi), radius * math.sin(phi)
                hit.error_u, hit.error_v = surface.pitch_u / math.sqrt(12.0), surface.pitch_v / math.sqrt(12.0)
                hit.surface, hit.size_u, hit.size_v, hit.split = index, 1, 1, False
                n += 1
    return n


@inline
def _noise_limit(mean: float) -> int:
    return int(2.0 * mean) + 30


@step
def _join(kept: Row, other: Row, parts: int, size_u: float, size_v: float) -> None:
    """The centroid of equal charges, in a cluster that covers both."""
    share = 1.0 / (parts + 1)
    kept.x, kept.y, kept.z = (
        kept.x + share * (other.x - kept.x),
        kept.y + share * (other.y - kept.y),
        kept.z + share * (other.z - kept.z),
    )
    kept.size_u = min(max(kept.size_u, other.size_u, int(size_u + 0.5)), _MAX_CLUSTER_SIZE)
    kept.size_v = min(max(kept.size_v, other.size_v, int(size_v + 0.5)), _MAX_CLUSTER_SIZE)


@kernel
def _merge_clusters(hits: Array, keys: Array, surfaces: Array, split_efficiency: float) -> Array:
    """Join pixel clusters that touch, unless they are split again. Returns for each hit the one that holds it."""
    entries, starts = pixel_grid(hits, surfaces)
    holder, parts = np.arange(len(hits)), np.ones(len(hits), np.int64)
    for i in range(len(entries)):
        first, hit = entries[i], hits[entries[i].hit]
        if holder[first.hit] != first.hit:
            continue
        surface = surfaces[hit.surface]
        radius = first.v if surface.is_disk else surface.position
        next_bin = min(int((first.phi + math.pi) * (N_BINS / (2.0 * math.pi))) + 2, N_BINS)
        for j in range(i + 1, starts[hit.surface * N_BINS + next_bin]):
            second = entries[j]
            gap_v = abs(second.v - first.v) / surface.pitch_v
            if gap_v < _MAX_CLUSTER_SIZE / 4 and holder[second.hit] == second.hit:
                other, gap_u = hits[second.hit], abs(second.phi - first.phi) * radius / surface.pitch_u
                half_u, half_v = 0.5 * (hit.size_u + other.size_u), 0.5 * (hit.size_v + other.size_v)
                if gap_u < half_u + 0.5 and gap_v < half_v + 0.5 and (not surface.is_disk or hit.z == other.z):
                    if uniform(stream(keys[first.hit] ^ keys[second.hit])) < split_efficiency:
                        hit.split = other.split = True
                    else:
                        _join(hit, other, parts[first.hit], half_u + gap_u, half_v + gap_v)
                        holder[second.hit] = first.hit
                        parts[first.hit] += 1
    return holder


@kernel
def _digitise(
    trajectories: Array, trajectory_offsets: Array, crossings: Array, offsets: Array, event_keys: Array,
    surfaces: Array, tracker: Row, conditions: Row,
) -> tuple[Array, Array]:  # fmt: skip
    most_noise = len(surfaces) * _noise_limit(tracker.noise_hits)
    rows, starts = np.empty(len(crossings) + len(event_keys) * most_noise, _HIT), np.zeros(len(offsets), np.int64)
    for event in range(len(event_keys)):
        own, hits, n = crossings[offsets[event] : offsets[event + 1]], rows[starts[event] :], np.int64(0)
        keys = np.zeros(len(own) + most_noise, np.uint64)
        for crossing in own:
            surface = surfaces[crossing.surface]
            if surface.sensor != PASSIVE:
                keys[n] = trajectories[trajectory_offsets[event] + crossing.trajectory].key
                if _measure(hits[n], crossing, keys[n], surface, tracker, conditions):
                    crossing.hit = n
                    n += 1
        n = _add_noise(hits, n, event_keys[event], surfaces, tracker.noise_hits)
        holder = _merge_clusters(hits[:n], keys, surfaces, tracker.split_efficiency)
        place, kept = np.empty(n, np.int32), 0
        for i in range(n):
            if holder[i] == i:
                place[i], hits[kept] = kept, hits[i]
                kept += 1
        for crossing in own:
            if crossing.hit >= 0:
                crossing.hit = place[holder[crossing.hit]]
        starts[event + 1] = starts[event] + kept
    return rows[: starts[-1]], starts


def digitise(trajectories: Table, crossings: Table, keys: Array, card: Card, conditions: Conditions) -> Table:
    """The hits. Each crossing's `hit` is filled in."""
    return Table(
        *_digitise(
            trajectories.rows, trajectories.offsets, crossings.rows, crossings.offsets, keys,
            surfaces_of(card), card.tracker.record(), conditions.record(),
        )
    )  # fmt: skip
