"""Offline track finding, emulated: each particle's own hits, spoilt as the local hit density dictates.

- In each pixel layer the track takes the hit nearest to a prediction that is off by the scattering since the next
  layer out. That may be another particle's, also in a layer inside the point where the particle was produced.
- It needs two pixel hits that no other track has taken, or else is found less often.
- A foreign hit in the road at the first pixel layer, with the track's next hits, makes a fake.
"""

import math

import numpy as np

from tagbed.core import helix
from tagbed.core.compile import inline, int64, kernel, step
from tagbed.core.helix import Path
from tagbed.core.random import normal, stream, subkey, uniform
from tagbed.core.tables import Array, Batch, Row
from tagbed.detector.card import MAX_SURFACES, Card
from tagbed.detector.conditions import Conditions
from tagbed.detector.geometry import PIXEL, surfaces_of, thickness_at
from tagbed.detector.material import scattering_variance
from tagbed.detector.pixel_grid import nearest_hit, pixel_grid
from tagbed.reco import perigee
from tagbed.reco.kalman import NODE
from tagbed.reco.tracks import Candidates

_ROAD = 3.5  # half-width of the search window, in standard errors
_PURITY = 0.75  # CMS's definition of a genuine track
_DISPLACED_HITS = 6
_STEEPEST = 1.7  # hits end where the track runs round the beam this much faster than outward
_FAKE_ROAD_V = 0.3  # mm; further off in z, a fake would not survive the fit
_FINDING_STREAM = 3


@inline
def path_at_production(trajectory: Row, field: float) -> tuple[Path, float]:
    """The path on which it set out, and its pT."""
    f = np.float64
    pt = math.sqrt(f(trajectory.px) ** 2 + f(trajectory.py) ** 2)
    direction = (trajectory.px / pt, trajectory.py / pt, trajectory.pz / pt)
    return (
        f(trajectory.x),
        f(trajectory.y),
        f(trajectory.z),
        *direction,
        helix.curvature_of(trajectory.charge, pt, field),
    ), pt


@inline
def _set_node(node: Row, index: int, surface: Row, x: float, y: float, z: float, hit: int) -> None:
    node.x, node.y, node.z, node.error_u, node.error_v = x, y, z, 1.0, 1.0
    node.thickness, node.hit, node.surface, node.is_disk = thickness_at(surface, z), hit, index, surface.is_disk


@step
def _own_nodes(nodes: Array, path: Path, crossings: Array, surfaces: Array) -> int:
    """The barrels that the helix crosses before the particle exists, then its crossings up to the last hit."""
    n, r2 = 0, path[0] ** 2 + path[1] ** 2
    if r2 > surfaces[0].position ** 2:
        start, d0 = perigee.perigee_of(path)
        for index in range(len(surfaces)):
            surface = surfaces[index]
            if surface.is_disk or surface.position + 1e-2 >= math.sqrt(r2):
                break
            reach = helix.reach_to_radius(start, surface.position) if abs(d0) < 0.8 * surface.position else math.inf
            if reach < math.inf:
                at = helix.moved(start, reach, helix.length_of(start, reach))
                _set_node(nodes[n], index, surface, at[0], at[1], at[2], int64(-1))
                n += abs(at[2]) < surface.high
    last = 0
    for crossing in crossings:
        surface = surfaces[crossing.surface]
        outward = crossing.slope_v * math.copysign(1.0, crossing.z) if surface.is_disk else 1.0
        if abs(crossing.slope_u) > _STEEPEST * outward:
            break
        x, y, z = np.float64(crossing.x), np.float64(crossing.y), np.float64(crossing.z)
        _set_node(nodes[n], int64(crossing.surface), surface, x, y, z, int64(crossing.hit))
        n += 1
        last = n if crossing.hit >= 0 else last
    return last


@inline
def _take_hit(node: Row, hits: Array, index: int) -> None:
    hit = hits[index]
    node.x, node.y, node.z, node.error_u, node.error_v, node.hit = hit.x, hit.y, hit.z, hit.error_u, hit.error_v, index


@step
def _choose_hits(
    nodes: Array, trajectory: Row, pt: float, cot: float, hits: Array, grid: tuple[Array, Array], surfaces: Array
) -> int:
    """Give each node its hit, from the outside in. Returns how many are not the particle's own."""
    secant2, outer, wrong = 1.0 + cot * cot, nodes[len(nodes) - 1], 0
    kink2 = scattering_variance(math.sqrt(secant2), pt * pt * secant2, 0.14) * secant2
    for i in range(len(nodes) - 1, -1, -1):
        node, surface, chosen = nodes[i], surfaces[nodes[i].surface], int64(nodes[i].hit)
        if surface.sensor == PIXEL and i < len(nodes) - 1:
            rng = stream(subkey(subkey(trajectory.key, _FINDING_STREAM), node.surface))
            drift2 = kink2 * outer.thickness * ((outer.x - node.x) ** 2 + (outer.y - node.y) ** 2)
            width_u = math.sqrt(drift2 + 4.0 * surface.error_u**2)
            width_v = math.sqrt((drift2 + 4.0 * surface.error_v**2) * (1.0 if surface.is_disk else secant2))
            x, y, z = np.float64(node.x), np.float64(node.y), np.float64(node.z)
            road = (_ROAD * width_u, _ROAD * width_v)
            other, _ = nearest_hit(
                grid, int64(node.surface), surface, (x, y, z), (2.0 * road[0], 2.0 * road[1]), chosen
            )
            if other >= 0:
                du, dv = width_u * normal(rng) / math.sqrt(x * x + y * y), width_v * normal(rng)
                scale, dz = (1.0 + dv / math.sqrt(x * x + y * y), 0.0) if surface.is_disk else (1.0, dv)
                predicted = (scale * (x - du * y), scale * (y + du * x), z + dz)
                other, _ = nearest_hit(grid, int64(node.surface), surface, predicted, road, int64(-1))
                if other >= 0 and other != chosen:
                    chosen, wrong = other, wrong + 1
        if chosen >= 0:
            _take_hit(node, hits, chosen)
            outer = node
    return wrong


@step
def _fake(
    nodes: Array, fake: Array, hits: Array, grid: tuple[Array, Array], surfaces: Array, road: float, n_hits: int
) -> int:
    """Fill `fake` with a foreign first hit and the track's next ones. Returns its length, or 0."""
    taken = 0
    for i in range(len(nodes)):
        fake[i], node = nodes[i], nodes[i]
        if node.hit >= 0:
            if taken == 0:
                point = (np.float64(node.x), np.float64(node.y), np.float64(node.z))
                surface = surfaces[node.surface]
                other, _ = nearest_hit(grid, int64(node.surface), surface, point, (road, _FAKE_ROAD_V), int64(node.hit))
                if other < 0:
                    return 0
                _take_hit(fake[i], hits, other)
            taken += 1
            if taken == n_hits:
                return i + 1
    return 0


@kernel
def _find(
    trajectories: Array, offsets: Array, crossings: Array, crossing_offsets: Array, all_hits: Array, hit_offsets: Array,
    surfaces: Array, n_barrels: int, tracker: Row, conditions: Row,
) -> tuple[Array, Array, Array, Array]:  # fmt: skip
    nodes = np.empty(2 * (len(crossings) + len(trajectories) * n_barrels) + MAX_SURFACES, NODE)
    starts, sources = np.zeros(2 * len(trajectories) + 1, np.int64), np.empty(2 * len(trajectories), np.int64)
    event_starts, n, road = np.zeros(len(offsets), np.int64), 0, tracker.fake_road * conditions.fake_rate
    for event in range(len(offsets) - 1):
        hits = all_hits[hit_offsets[event] : hit_offsets[event + 1]]
        grid, taken = pixel_grid(hits, surfaces), np.zeros(len(hits), np.bool_)
        for index in range(offsets[event], offsets[event + 1]):
            trajectory = trajectories[index]
            path, pt = path_at_production(trajectory, tracker.field)
            if pt < 0.9 * tracker.pt_min or trajectory.n_crossings < tracker.min_hits:
                continue
            first = crossing_offsets[event] + trajectory.first_crossing
            length = _own_nodes(nodes[starts[n] :], path, crossings[first : first + trajectory.n_crossings], surfaces)
            if length < tracker.min_hits:
                continue
            own = nodes[starts[n] : starts[n] + length]
            wrong = _choose_hits(own, trajectory, pt, path[5], hits, grid, surfaces)
            n_hits = n_free = 0
            for node in own:
                if node.hit >= 0:
                    n_hits += 1
                    n_free += (surfaces[node.surface].sensor == PIXEL) & ~taken[node.hit]
            efficiency = (
                tracker.efficiency if n_free >= 2 else tracker.displaced_efficiency * (n_hits >= _DISPLACED_HITS)
            )
            draw = uniform(stream(subkey(trajectory.key, _FINDING_STREAM)))
            if n_hits < tracker.min_hits or draw > efficiency * (1.0 - conditions.track_loss):
                continue
            for node in own:
                if node.hit >= 0:
                    taken[node.hit] = True
            sources[n], starts[n + 1] = index if wrong <= (1.0 - _PURITY) * n_hits else -1, starts[n] + length
            n += 1
            if n_free >= 3 and road > 0.0:
                length = _fake(own, nodes[starts[n] :], hits, grid, surfaces, road, int(tracker.min_hits))
                sources[n], starts[n + 1] = -1, starts[n] + length
                n += length > 0
        event_starts[event + 1] = n
    return nodes[: starts[n]], starts[: n + 1], event_starts, sources[:n]


def find_tracks(signals: Batch, card: Card, conditions: Conditions) -> tuple[Candidates, Array]:
    """The candidates, and for each its row among all the batch's trajectories, or -1 for a fake."""
    trajectories, crossings, hits = signals["trajectories"], signals["crossings"], signals["hits"]
    *found, sources = _find(
        trajectories.rows, trajectories.offsets, crossings.rows, crossings.offsets, hits.rows, hits.offsets,
        surfaces_of(card), len(card.barrels), card.tracker.record(), conditions.record(),
    )  # fmt: skip
    return Candidates(*found), sources
