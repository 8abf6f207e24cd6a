"""Counter-based random numbers.

Draw n of a stream is mix(key + n * GAMMA), the SplitMix64 generator (Steele, Lea and Flood, OOPSLA 2014). A key is a
hash of (seed, role, process, event number, stage), so an event is the same bits in any batch and on any worker.
"""

import hashlib
import math
from collections.abc import Callable
from typing import Any, Literal, get_args

import numpy as np

from tagbed.core.compile import inline, kernel, step
from tagbed.core.numba_internals import on_stack
from tagbed.core.tables import Array

Role = Literal["mc", "data", "train"]
ROLES: tuple[Role, ...] = get_args(Role)

Key = Any  # a uint64
Stream = Any  # a pointer to the uint64 counter

_GAMMA = np.uint64(0x9E3779B97F4A7C15)


@inline
def _mix(z: Key) -> Key:
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inline
def subkey(key: Key, index: int) -> Key:
    """The key of an independent stream below `key`: one for each particle, layer or attempt."""
    return _mix(_mix(np.uint64(key) ^ _GAMMA) + np.uint64(index) * _GAMMA)


@kernel
def keys_below(keys: Array, first: int, count: int) -> Array:
    """The keys first, ..., first + count - 1 below each key, joined."""
    below = np.empty(len(keys) * count, np.uint64)
    for i in range(len(below)):
        below[i] = subkey(keys[i // count], first + i % count)
    return below


@kernel
def _subkeys(key: Key, indices: Array) -> Array:
    keys = np.empty(len(indices), np.uint64)
    for i in range(len(indices)):
        keys[i] = subkey(key, indices[i])
    return keys


def named_key(*names: str | int) -> np.uint64:
    """The key that a list of names and numbers stands for."""
    text = "\0".join(map(str, names))
    return np.uint64(int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()))


def event_keys(seed: int, role: Role, process: str, numbers: Array, stage: str) -> Array:
    """One key for each event number."""
    return _subkeys(named_key(seed, role, process, stage), np.ascontiguousarray(numbers, np.int64))


# stream(key) opens a stream inside a kernel. Its counter lives on that function's stack and so costs no allocation:
# pass it to the functions that you call, and never return or store it.
stream: Callable[[Key], Stream] = on_stack


@inline
def bits(rng: Stream) -> Key:
    """64 random bits, also fit to be the key of another stream."""
    rng[0] += _GAMMA
    return _mix(rng[0])


@inline
def to_uniform(word: Key) -> float:
    """The number in (0, 1) that 64 random bits stand for."""
    return (float(np.int64(word >> np.uint64(12))) + 0.5) * 2.0**-52


@inline
def uniform(rng: Stream) -> float:
    """Uniform in (0, 1), ends excluded."""
    return to_uniform(bits(rng))


@inline
def exponential(rng: Stream) -> float:
    """Exponential with mean 1."""
    return -math.log(uniform(rng))


def _ziggurat_edges() -> Array:
    """Widths of 256 layers of equal area under exp(-x^2 / 2) (Marsaglia and Tsang, J. Stat. Softw. 5 (2000) 8)."""
    tail, area = 3.6541528853610088, 0.00492867323399
    edges = [area / math.exp(-0.5 * tail**2), tail]
    while len(edges) < 256:
        edges.append(math.sqrt(-2.0 * math.log(area / edges[-1] + math.exp(-0.5 * edges[-1] ** 2))))
    return np.array([*edges, 0.0])


_EDGES = _ziggurat_edges()
_HEIGHTS = np.exp(-0.5 * _EDGES**2)


@inline
def _ziggurat_point(word: Key) -> tuple[int, float]:
    layer = word & np.uint64(255)
    return np.int64(layer), float(np.int64(word) >> 11) * 2.0**-52 * _EDGES[layer]  # type: ignore[return-value]


@step
def _normal_at_edge(key: Key, layer: int, x: float) -> float:
    rng = stream(subkey(key, 0))
    while abs(x) >= _EDGES[layer + 1]:
        if layer == 0:
            while True:
                excess = exponential(rng) / _EDGES[1]
                if 2.0 * exponential(rng) > excess * excess:
                    return math.copysign(_EDGES[1] + excess, x)
        if _HEIGHTS[layer] + uniform(rng) * (_HEIGHTS[layer + 1] - _HEIGHTS[layer]) < math.exp(-0.5 * x * x):
            break
        layer, x = _ziggurat_point(bits(rng))
    return x


@inline
def normal(rng: Stream) -> float:
    """A standard normal deviate. It always advances the stream by one draw."""
    word = bits(rng)
    layer, x = _ziggurat_point(word)
    return x if abs(x) < _EDGES[layer + 1] else _normal_at_edge(word, layer, x)


@step
def poisson(rng: Stream, mean: float) -> int:
    """Poisson by inversion, so that one draw gives nearby counts for nearby means. For means up to 700."""
    left, term, count = uniform(rng), math.exp(-mean), 0
    while left > term > 0.0:
        left -= term
        count += 1
        term *= mean / count
    return count


@kernel
def uniforms_below(keys: Array, index: int) -> Array:
    """One uniform number below each key."""
    numbers = np.empty(len(keys))
    for i in range(len(keys)):
        numbers[i] = to_uniform(subkey(keys[i], index))
    return numbers
