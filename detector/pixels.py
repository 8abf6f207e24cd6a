"""What the pixels make of all the hits of a crossing: dead and shifted modules, noise and merged clusters."""

import math
from functools import lru_cache

import numpy as np

from tagbed.core.compile import inline, int64, kernel, step
from tagbed.core.random import Key, normal, poisson, stream, subkey, to_uniform, uniform
from tagbed.core.schema.signals import HITS
from tagbed.core.tables import Array, Row, Table
from tagbed.detector.card import Card
from tagbed.detector.conditions import Conditions
from tagbed.detector.geometry import PIXEL, shift, surfaces_of
from tagbed.detector.hits import MAX_CLUSTER_SIZE
from tagbed.detector.pixel_grid import N_BINS, pixel_grid, polar

_HIT = HITS.dtype

_MODULE_WIDTH, _MODULE_LENGTH = 16.2, 64.8  # mm, a CMS pixel module
_MODULE_KEY = np.uint64(0)  # dead and shifted modules are the same in every event and sample
_MODULE = np.dtype([("du", "f4"), ("dv", "f4"), ("alive", "i4")])


@kernel
def _draw_modules(shape: tuple[int, int, int, int], dead: float, nominal: Array, further: float) -> Array:
    modules: Array = np.empty(shape, _MODULE)
    for place in np.ndindex(shape):
        index, side, around, along = place
        module: Row = modules[place]
        rng = stream(subkey(_MODULE_KEY, ((2 * index + side) * 4096 + around) * 4096 + along))
        module.alive = uniform(rng) > dead
        module.du = nominal[index, 0] * normal(rng) + further * normal(rng)
        module.dv = nominal[index, 1] * normal(rng) + further * normal(rng)
    return modules


@lru_cache(maxsize=4)
def _modules(card: Card, conditions: Conditions) -> Array:
    """By surface, sign of a disk's z, and place in u and in v."""
    surfaces = surfaces_of(card)
    pixels = surfaces[surfaces["sensor"] == PIXEL]
    around = 2 * math.pi * np.where(pixels["is_disk"], pixels["high"], pixels["position"]).max() / _MODULE_WIDTH
    shape = (len(surfaces), 2, int(around) + 1, int((pixels["high"] - pixels["low"]).max() / _MODULE_LENGTH) + 1)
    share = card.tracker.misalignment * (1.0 - card.tracker.hit_tails) * min(conditions.hit_resolution, 1.0)
    nominal = share * np.stack([surfaces["error_u"], surfaces["error_v"]], axis=1)
    return _draw_modules(shape, conditions.dead_modules, nominal, conditions.misalignment)


@inline
def _in_module(hit: Row, surface: Row, radius: float, phi: float, modules: Array, weak_mode: float) -> bool:
    """Shift a pixel hit with its module, and say whether that is alive."""
    middle = 0.5 * (surface.low + surface.high) if surface.is_disk else surface.position
    along = ((radius if surface.is_disk else hit.z) - surface.low) / _MODULE_LENGTH
    around, along = np.uint64((phi + math.pi) * middle / _MODULE_WIDTH), min(max(along, 0.0), modules.shape[3] - 1.0)
    module = modules[np.uint8(hit.surface), np.uint8(surface.is_disk & (hit.z < 0.0)), around, np.uint64(along)]
    shared = math.sqrt(8.0) * weak_mode * hit.x * hit.y * (1.0 / radius) ** 2
    shift(hit, surface, radius, module.du + shared, np.float64(module.dv))
    return bool(module.alive)


@inline
def _noise_limit(mean: float) -> int:
    return int(2.0 * mean) + 30


@step
def _add_noise(hits: Array, n: int, key: Key, surfaces: Array, mean: float) -> int:
    for index in range(len(surfaces)):
        surface = surfaces[index]
        if surface.sensor == PIXEL:
            rng = stream(subkey(key, index))
            for _ in range(min(poisson(rng, mean), _noise_limit(mean))):
                hit, phi = hits[n], 2.0 * math.pi * uniform(rng)
                v = surface.low + uniform(rng) * (surface.high - surface.low)
                side = 1.0 if uniform(rng) < 0.5 else -1.0
                radius, hit.z = (v, side * surface.position) if surface.is_disk else (surface.position, v)
                hit.x, hit.y = radius * math.cos(phi), radius * math.sin(phi)
                hit.error_u, hit.error_v = surface.pitch_u / math.sqrt(12.0), surface.pitch_v / math.sqrt(12.0)
                hit.surface, hit.size_u, hit.size_v, hit.split = index, 1, 1, False
                n += 1
    return n


@step
def _join(kept: Row, other: Row, parts: int, size_u: float, size_v: float) -> None:
    """The centroid of equal charges, in a cluster that covers both."""
    share = 1.0 / (parts + 1)
    kept.x += share * (other.x - kept.x)
    kept.y += share * (other.y - kept.y)
    kept.z += share * (other.z - kept.z)
    kept.size_u = min(max(kept.size_u, other.size_u, int(size_u + 0.5)), MAX_CLUSTER_SIZE)
    kept.size_v = min(max(kept.size_v, other.size_v, int(size_v + 0.5)), MAX_CLUSTER_SIZE)


@kernel
def _merge_clusters(hits: Array, key: Key, surfaces: Array, split_efficiency: float) -> Array:
    """Join pixel clusters that touch, unless they are split again. Returns for each hit the one that holds it."""
    entries, starts, _ = pixel_grid(hits, surfaces)
    holder, parts = np.arange(len(hits)), np.ones(len(hits), np.int64)
    for index in range(len(surfaces)):
        surface = surfaces[index]
        reach_v = surface.pitch_v * MAX_CLUSTER_SIZE / 4
        for k in range(N_BINS if surface.sensor == PIXEL else 0):
            stop = starts[index * N_BINS + min(k + 2, N_BINS)]
            for i in range(starts[index * N_BINS + k], starts[index * N_BINS + k + 1]):
                first, hit = entries[i], hits[entries[i].hit]
                for j in range(i + 1, stop):
                    second = entries[j]
                    if abs(second.v - first.v) >= reach_v or holder[second.hit] != second.hit:
                        continue
                    other, radius = hits[second.hit], first.v if surface.is_disk else surface.position
                    gap_u = abs(second.phi - first.phi) * radius / surface.pitch_u
                    gap_v = abs(second.v - first.v) / surface.pitch_v
                    half_u, half_v = 0.5 * (hit.size_u + other.size_u), 0.5 * (hit.size_v + other.size_v)
                    touching = gap_u < half_u + 0.5 and gap_v < half_v + 0.5
                    if touching and holder[first.hit] == first.hit and (not surface.is_disk or hit.z == other.z):
                        if to_uniform(subkey(subkey(key, -1 - first.hit), second.hit)) < split_efficiency:
                            hit.split = other.split = True
                        else:
                            _join(hit, other, parts[first.hit], half_u + gap_u, half_v + gap_v)
                            holder[second.hit] = first.hit
                            parts[first.hit] += 1
    return holder


@kernel
def _read_out(
    made: Array, offsets: Array, crossings: Array, crossing_offsets: Array, keys: Array,
    surfaces: Array, modules: Array, tracker: Row,
) -> tuple[Array, Array]:  # fmt: skip
    most_noise = len(surfaces) * _noise_limit(tracker.noise_hits)
    rows, starts = np.empty(len(made) + len(keys) * most_noise, _HIT), np.zeros(len(offsets), np.int64)
    for event in range(len(keys)):
        own, out = made[offsets[event] : offsets[event + 1]], rows[starts[event] :]
        place, pixels = np.empty(len(own) + 1, np.int32), np.empty(len(own) + most_noise, _HIT)
        which, n_strips, n_pixels = np.empty(len(own), np.uint32), 0, 0
        for i in range(len(own)):
            is_pixel = surfaces[np.uint8(own[i].surface)].sensor == PIXEL
            out[np.uint64(n_strips)], place[i], which[np.uint64(n_pixels)] = own[i], n_strips, i
            n_strips, n_pixels = n_strips + (not is_pixel), n_pixels + is_pixel
        which, n = which[:n_pixels], int64(0)
        (radius, phi), alive = polar(own, which), np.empty(n_pixels, np.bool_)
        for i in range(n_pixels):
            pixels[i] = own[which[i]]
        for i in range(n_pixels):
            surface = surfaces[np.uint8(pixels[i].surface)]
            alive[i] = _in_module(pixels[i], surface, radius[i], phi[i], modules, tracker.weak_mode)
        for i in range(n_pixels):
            pixels[np.uint64(n)], place[which[i]] = pixels[i], n if alive[i] else -1
            n += alive[i]
        n = _add_noise(pixels, n, keys[event], surfaces, tracker.noise_hits)
        holder = _merge_clusters(pixels[:n], keys[event], surfaces, tracker.split_efficiency)
        final, kept = np.empty(n, np.int32), n_strips
        for i in range(n):
            final[i], out[kept] = kept, pixels[i]
            kept += holder[i] == i
        for k in which:
            place[k] = final[holder[place[k]]] if place[k] >= 0 else -1
        place[-1] = -1
        for crossing in crossings[crossing_offsets[event] : crossing_offsets[event + 1]]:
            crossing.hit = place[crossing.hit]
        starts[event + 1] = starts[event] + kept
    return rows[: starts[-1]], starts


def read_out(hits: Table, crossings: Table, keys: Array, card: Card, conditions: Conditions) -> Table:
    """The hits as recorded, those of strips first. Each crossing's `hit` is changed to match."""
    return Table(
        *_read_out(
            hits.rows, hits.offsets, crossings.rows, crossings.offsets, keys,
            surfaces_of(card), _modules(card, conditions), card.tracker.record(),
        )
    )  # fmt: skip
