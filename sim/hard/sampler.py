"""Integrates a reaction and draws its events with equal weights.

Each coordinate of phase space has a piecewise constant density, adapted on a fixed lattice of points, so that nothing
depends on a seed. A point of weight w is accepted with probability w / ceiling. One that exceeds the ceiling keeps the
excess in its event weight, so the sample is unbiased whatever the ceiling.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tagbed.core.compile import kernel
from tagbed.core.errors import InputError
from tagbed.core.random import stream, subkey, uniform
from tagbed.core.tables import Array
from tagbed.sim.couplings import ALPHA_S_MZ, alpha_s
from tagbed.sim.hard.forced import allowed_share
from tagbed.sim.hard.phase_space import POINT, Region, map_points
from tagbed.sim.hard.reaction import Channel, Reaction
from tagbed.sim.hard.settings import HardSettings
from tagbed.sim.pdf import density_table, locate, xf_at

_BINS = 48
_CHUNK = 4096  # points evaluated together: their arrays stay in the processor's cache

# By the number of pairs among the systems: the points of each adaptation, the points of the final integral, and the
# share of the cross section that may lie above the ceiling.
_ADAPT_POINTS = ((4096,) * 4, (8192,) * 5, (16384,) * 6)
_FINAL_POINTS = (32768, 65536, 131072)
_EXCESS = (0.0, 1e-4, 5e-3)

# Below this pT, alpha_s and the massless quarks of a scatter that needs a cut are not to be trusted.
_LEAST_CUT = 5.0

_CHANNEL = np.dtype([("first", "i4"), ("second", "i4"), ("term", "i8"), ("factor", "f8")])


class Scatters(NamedTuple):
    """Points of a reaction's phase space, each with one of its channels."""

    points: Array
    momenta: Array
    channel: Array
    weight: Array


@kernel
def _uniforms(keys: Array, first_try: int, tries: int, count: int) -> Array:
    numbers = np.empty((len(keys) * tries, count))
    for i in range(len(numbers)):
        rng = stream(subkey(keys[i // tries], first_try + i % tries))
        for k in range(count):
            numbers[i, k] = uniform(rng)
    return numbers


@kernel
def _warp(numbers: Array, cumulative: Array, cube: Array, jacobian: Array) -> None:
    """Turn uniform numbers into coordinates of the densities whose integrals at the bin edges are given."""
    for i in range(len(cube)):
        jacobian[i] = 1.0
        for axis in range(len(cumulative)):
            u, low, size = numbers[i, axis], 0, _BINS
            while size > 1:
                low += size // 2 * (cumulative[axis, low + size // 2] <= u)
                size -= size // 2
            share = cumulative[axis, low + 1] - cumulative[axis, low]
            cube[i, axis] = (low + (u - cumulative[axis, low]) / share) / _BINS
            jacobian[i] /= share * _BINS


@kernel
def _sum_channels(
    table: Array, points: Array, terms: Array, channels: Array, power: int, choice: Array
) -> tuple[Array, Array]:
    """The cross section of each point, summed over the channels, and the channel that `choice` in (0, 1) picks."""
    total, picked = np.empty(len(points)), np.empty(len(points), np.int64)
    densities, running = np.empty((2, 11)), np.empty(len(channels))
    for i in range(len(points)):
        point = points[i]
        for side in range(2):
            cell = locate(point.x2 if side else point.x1, point.mu_f2)
            for flavour in range(-5, 6):
                densities[side, flavour + 5] = xf_at(table, flavour if flavour else 21, cell)
        so_far = 0.0
        for k in range(len(channels)):
            channel = channels[k]
            so_far += (
                densities[0, channel.first] * densities[1, channel.second] * terms[channel.term, i] * channel.factor
            )
            running[k] = so_far
        total[i] = so_far * point.measure * (4.0 * math.pi * alpha_s(point.mu_r2, ALPHA_S_MZ)) ** power
        below = 0
        for k in range(len(channels) - 1):
            below += running[k] < choice[i] * so_far
        picked[i] = below
    return total, picked


def _lattice(start: int, count: int, dimensions: int) -> Iterator[Array]:
    """Evenly spread points, in chunks: multiples of the square roots of primes, modulo 1 (Richtmyer's sequence)."""
    steps = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31][:dimensions])
    for first in range(start, start + count, _CHUNK):
        multiples = np.arange(first + 1.0, first + 1.0 + _CHUNK)[:, None] * steps
        yield multiples - np.floor(multiples)


def _region(reaction: Reaction, settings: HardSettings) -> Region:
    pt_min = reaction.pt_hat_min if settings.pt_hat_min is None else settings.pt_hat_min
    pt_max = min(settings.pt_hat_max or math.inf, settings.sqrt_s / 2.0)
    if reaction.pt_hat_min > 0.0 and pt_min < _LEAST_CUT:
        raise InputError(f"pt_hat_min must be at least {_LEAST_CUT:g} GeV for a process with a light jet")
    if pt_min >= pt_max:
        raise InputError(f"pt_hat_min = {pt_min:g} GeV leaves no phase space below {pt_max:g} GeV")
    knee = 0.0 if reaction.pt_hat_min > 0.0 else 50.0
    scale = settings.fixed_scale or reaction.scale
    return Region(settings.sqrt_s, *reaction.systems, pt_min, pt_max, knee, *reaction.s_channel, scale)


def _slot(pdg_id: int) -> int:
    """Where `_sum_channels` keeps a parton's density: the gluon sits between the antiquarks and the quarks."""
    return 5 if pdg_id == 21 else pdg_id + 5


def _flavour_bias(channel: Channel, settings: HardSettings) -> float:
    outgoing = {abs(pdg_id) for pdg_id in channel.pdg_ids[2:]}
    if settings.bottom_pairs and not {5, -5} <= set(channel.pdg_ids[2:]):
        return 0.0
    return settings.bottom_bias if 5 in outgoing else settings.charm_bias if 4 in outgoing else 1.0


class Sampler:
    """A reaction, integrated under some settings.

    `integral` is the biased cross section in pb, with the K factor and the share of the forced decays. `rate` is its
    part below the ceiling: an event's weight is that times the weight that `draw` gives.
    """

    def __init__(self, reaction: Reaction, k_factor: float, settings: HardSettings) -> None:
        self.reaction = reaction
        self.region = _region(reaction, settings)
        self._dimensions = 3 + 3 * self.region.pairs
        self._heights = np.ones((self._dimensions, _BINS))
        self._log_pt_bias = np.zeros(_BINS)
        self._flavour_bias = np.array([_flavour_bias(channel, settings) for channel in reaction.channels])
        self._channels = np.array(
            [(_slot(first), _slot(second), term, factor) for (first, second, *_), _, term, factor in reaction.channels],
            _CHANNEL,
        )
        beam_orders = 1 + (self._channels["first"] != self._channels["second"])
        shares = np.array([allowed_share(channel.pdg_ids[2:], settings) for channel in reaction.channels])
        self._channels["factor"] *= beam_orders * shares * self._flavour_bias * k_factor

        self.integral = self.rate = self._ceiling = 0.0
        if self._channels["factor"].any():
            self._integrate(settings.pt_hat_sampling)

    def _evaluate(self, numbers: Array) -> tuple[Array, Scatters]:
        """The coordinates and biased weights of rows of uniform numbers, whose last column picks the channel."""
        n = len(numbers)
        cumulative = np.zeros((self._dimensions, _BINS + 1))
        np.cumsum(self._heights, axis=1, out=cumulative[:, 1:])
        cube, jacobian = np.empty((n, self._dimensions)), np.empty(n)
        _warp(numbers, cumulative / cumulative[:, -1:], cube, jacobian)
        points, momenta = np.empty(n, POINT), np.empty((n, 4 + self.region.pairs, 4))
        map_points(self.region, cube, points, momenta)
        inside = points["measure"] > 0.0
        if self.reaction.cuts is not None:
            inside &= self.reaction.cuts(momenta)
        rows = np.flatnonzero(inside)
        weight, channel = np.zeros(n), np.zeros(n, np.int64)
        weight[rows], channel[rows] = _sum_channels(
            density_table(),
            points.take(rows),
            self.reaction.terms(momenta.take(rows, axis=0)),
            self._channels,
            self.reaction.alpha_s_power,
            numbers[rows, -1],
        )
        return cube, Scatters(points, momenta, channel, weight * jacobian * self._pt_bias(cube))

    def _pt_bias(self, cube: Array) -> Array:
        return np.asarray(np.exp(np.interp(cube[:, 0] * _BINS - 0.5, np.arange(_BINS), self._log_pt_bias)))

    def _scan(self, start: int, count: int) -> tuple[Array, Array]:
        """Coordinates and biased weights on the lattice."""
        chunks = map(self._evaluate, _lattice(start, count, self._dimensions + 1))
        cubes, weights = zip(*((cube, found.weight) for cube, found in chunks), strict=True)
        return np.concatenate(cubes), np.concatenate(weights)

    def _adapt(self, cube: Array, weight: Array) -> None:
        """Raise each density where weights are large. The cube of the weight aims at its maximum, not its mean."""
        power = (weight / weight.max()) ** 3
        for heights, coordinate in zip(self._heights, cube.T, strict=True):
            bins = np.minimum((coordinate * _BINS).astype(np.int64), _BINS - 1)
            moment = np.bincount(bins, power, _BINS) / np.maximum(np.bincount(bins, minlength=_BINS), 1)
            wanted = heights * np.cbrt(moment)
            padded = np.pad(wanted, 1, mode="edge")
            smooth = np.maximum((padded[:-2] + 2.0 * wanted + padded[2:]) / 4.0, wanted)
            heights[:] = 0.3 * heights / heights.mean() + 0.7 * smooth / smooth.mean()
            heights += 0.003

    def _flatten(self, sampling: str) -> None:
        """Bias the first coordinate by the inverse of the pT spectrum."""
        if self.region.pole > 0.0:
            raise InputError("pt_hat_sampling must be natural for the decay of a resonance")
        cube, weight = self._scan(0, _FINAL_POINTS[self.region.pairs])
        spectrum = np.bincount((cube[:, 0] * _BINS).astype(np.int64), weight, _BINS)
        knee = self.region.pt_knee
        shifted = np.geomspace(self.region.pt_min**2 + knee**2, self.region.pt_max**2 + knee**2, _BINS + 1)
        edges = np.sqrt(np.maximum(shifted - knee**2, 1.0))
        wanted = np.diff(edges if sampling == "flat" else np.log(edges))
        filled = np.flatnonzero((spectrum > 0.0) & (wanted > 0.0))
        if len(filled):
            ratio = wanted[filled] / wanted.sum() * len(weight) / spectrum[filled]
            self._log_pt_bias = np.interp(np.arange(_BINS), filled, np.log(ratio))

    def _integrate(self, sampling: str) -> None:
        if sampling != "natural":
            self._flatten(sampling)
        start, pairs = 0, self.region.pairs
        for count in _ADAPT_POINTS[pairs]:
            cube, weight = self._scan(start, count)
            start += count
            if weight.any():
                self._adapt(cube, weight)
        _, weight = self._scan(start, _FINAL_POINTS[pairs])
        falling = np.sort(weight)[::-1]
        excess = np.cumsum(falling) - falling * np.arange(1, len(falling) + 1)
        cut = falling[np.count_nonzero(excess <= _EXCESS[pairs] * weight.sum()) - 1]
        self._ceiling = float(cut if pairs else 1.1 * cut)
        self.rate = float(np.minimum(weight, self._ceiling).mean())
        self.integral = float(weight.mean())

    @property
    def efficiency(self) -> float:
        """The share of points that is accepted."""
        return self.rate / self._ceiling

    def draw(self, keys: Array) -> Scatters:
        """One scatter for each key: the first of its tries that is accepted."""
        n, legs = len(keys), 4 + self.region.pairs
        drawn = Scatters(np.empty(n, POINT), np.empty((n, legs, 4)), np.empty(n, np.int64), np.empty(n))
        waiting, first_try = np.arange(n), 0
        while len(waiting):
            tries = max(math.ceil(0.3 / self.efficiency), 256 // len(waiting))
            groups = np.array_split(waiting, min(math.ceil(len(waiting) * tries / _CHUNK), len(waiting)))
            waiting = np.concatenate([self._try(keys, group, first_try, tries, drawn) for group in groups])
            first_try += tries
        return drawn

    def _try(self, keys: Array, events: Array, first_try: int, tries: int, drawn: Scatters) -> Array:
        """Fill in those of the events that have an accepted try, and return the others."""
        numbers = _uniforms(keys[events], first_try, tries, self._dimensions + 2)
        cube, found = self._evaluate(numbers)
        accepted = (numbers[:, -2] * self._ceiling < found.weight).reshape(len(events), tries)
        done = accepted.any(axis=1)
        rows = np.flatnonzero(done) * tries + accepted[done].argmax(axis=1)
        for column, values in zip(drawn, found, strict=True):
            column[events[done]] = values.take(rows, axis=0)
        excess = np.maximum(found.weight[rows] / self._ceiling, 1.0)
        drawn.weight[events[done]] = excess / (self._pt_bias(cube[rows]) * self._flavour_bias[found.channel[rows]])
        return events[~done]
