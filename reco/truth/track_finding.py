"""Offline track finding, emulated: each particle's own hits, spoilt as the local hit density dictates.

- In each pixel layer the track takes the hit nearest to a prediction that is off by the scattering since the next
  layer out. That may be another particle's, also in a layer inside the point where the particle was produced.
- It needs two pixel hits that no other track has taken, or else is found less often.
- A foreign hit in the road at the first pixel layer, with the track's next hits, makes a fake.
"""

import math
from dataclasses import dataclass

import numpy as np

from tagbed.core import elementary
from tagbed.core.compile import inline, int64, kernel, step
from tagbed.core.random import normal, stream, subkey, uniform
from tagbed.core.scratch import LANES, get, get5, put, put5
from tagbed.core.species import PION_MASS
from tagbed.core.tables import Array, Row, Table
from tagbed.detector.card import MAX_SURFACES, Card
from tagbed.detector.conditions import Conditions
from tagbed.detector.geometry import PIXEL, surfaces_of
from tagbed.detector.material import scattering_variance
from tagbed.detector.pixel_grid import Grid, nearest_hit, pixel_grid
from tagbed.reco.kalman import NODE
from tagbed.reco.tracking.candidates import Candidates

_ROAD = 3.5  # half-width of the search window, in standard errors
_PURITY = 0.75  # CMS's definition of a genuine track
_DISPLACED_HITS = 6  # the fewest hits of a track that is found without a pixel seed
_SEED_HITS, _FAKE_SEED_HITS = 2, 3  # pixel hits that no other track has taken: to seed a track, and a fake beside it
_MAX_PHI_ERROR = 0.3  # rad, of the predicted azimuth
_FAKE_ROAD_V = 0.3  # mm; further off in z, a fake would not survive the fit
_FINDING_STREAM = 3

# The search for the hit of one node. Its track's next hit outward is on the node `outer`.
_SEARCH = np.dtype([("node", "i4"), ("outer", "i4"), ("track", "i4")])
# Rows of the scratch array, in groups of five. `_predict` fills the last one and `_LIMIT`.
_CROSSING, _OWN_HIT, _MOTION, _IS_DISK, _LIMIT, _WINDOW, _N_ROWS = 0, 5, 10, 15, 16, 17, 22


@step
def _list_searches(searches: Array, trajectories: Array, nodes: Array, surfaces: Array) -> int:
    """Fill in a search for each pixel node but a trail's last, and return how many there are."""
    n = 0
    for track in range(len(trajectories)):
        first, count = trajectories[track].first_crossing, trajectories[track].n_crossings
        trail, inner = nodes[first : first + count], 0
        for i in range(count - 1):
            inner = max(inner, (i + 1) * (surfaces[np.uint16(trail[i].surface)].sensor == PIXEL))
        outer = inner
        while outer < count - 1 and trail[outer].hit < 0:
            outer += 1
        for i in range(inner - 1, -1, -1):
            searches[n].node, searches[n].outer, searches[n].track = first + i, first + outer, track
            n += surfaces[trail[i].surface].sensor == PIXEL
            outer = i if trail[i].hit >= 0 else outer
    return n


@inline
def _load(s: Array, lane: int, node: Row, outer: Row, trajectory: Row, hits: Array, surface: Row) -> None:
    f, hit = np.float64, hits[max(node.hit, 0)]
    rng = stream(subkey(trajectory.key + np.uint64(_FINDING_STREAM), node.surface))
    put5(s, int64(_CROSSING), lane, (f(node.x), f(node.y), f(node.z), normal(rng), normal(rng)))
    put5(s, int64(_OWN_HIT), lane, (f(hit.x), f(hit.y), f(hit.z), surface.error_u, surface.error_v))
    lever2 = outer.thickness * ((outer.x - node.x) ** 2 + (outer.y - node.y) ** 2)
    motion = (f(trajectory.px), f(trajectory.py), f(trajectory.pz), f(lever2), f(node.hit))
    put5(s, int64(_MOTION), lane, motion)
    put(s, int64(_IS_DISK), lane, f(surface.is_disk))


@step
def _predict(s: Array) -> None:
    """For every lane the window in phi and v, and the own hit's squared distance in units of it, at most 1."""
    for lane in range(LANES):
        x, y, z, draw_u, draw_v = get5(s, int64(_CROSSING), lane)
        hit_x, hit_y, hit_z, error_u, error_v = get5(s, int64(_OWN_HIT), lane)
        px, py, pz, lever2, hit = get5(s, int64(_MOTION), lane)
        is_disk, pt2 = get(s, int64(_IS_DISK), lane) > 0.0, px * px + py * py
        secant2, per_radius = 1.0 + pz * pz / pt2, 1.0 / math.sqrt(x * x + y * y)
        drift2 = scattering_variance(math.sqrt(secant2), pt2 * secant2, PION_MASS) * secant2 * lever2
        width_phi = math.sqrt(drift2 + 4.0 * error_u**2) * per_radius
        width_v = math.sqrt((drift2 + 4.0 * error_v**2) * (1.0 if is_disk else secant2))
        v = (x * x + y * y) * per_radius if is_disk else z
        hit_v = (x * hit_x + y * hit_y) * per_radius if is_disk else hit_z
        off_u, off_v = (x * hit_y - y * hit_x) * per_radius**2 / width_phi - draw_u, (hit_v - v) / width_v - draw_v
        limit = min((off_u**2 + off_v**2) / _ROAD**2, 1.0) if hit >= 0.0 else 1.0
        phi = elementary.arctan2(y, x) + min(width_phi, _MAX_PHI_ERROR) * draw_u
        half_angle = min(_ROAD * width_phi, 1.0)
        window = (phi, v + width_v * draw_v, 1.0 / half_angle, 1.0 / (_ROAD * width_v), half_angle * math.sqrt(limit))
        put5(s, int64(_WINDOW), lane, window)
        put(s, int64(_LIMIT), lane, limit)


@step
def _choose_hits(
    s: Array, searches: Array, trajectories: Array, nodes: Array, wrong: Array, hits: Array, grid: Grid, surfaces: Array
) -> None:
    """Give a node another particle's hit where that is nearer, and count those of each track in `wrong`."""
    for first in range(0, len(searches), LANES):
        block = searches[first : first + LANES]
        for lane, search in enumerate(block):
            node = nodes[search.node]
            _load(s, lane, node, nodes[search.outer], trajectories[search.track], hits, surfaces[node.surface])
        _predict(s)
        for lane, search in enumerate(block):
            node, window, limit = nodes[search.node], get5(s, int64(_WINDOW), lane), get(s, int64(_LIMIT), lane)
            other = nearest_hit(grid, int64(node.surface), window, limit, int64(node.hit))
            if other >= 0:
                node.hit = other
                wrong[search.track] += 1


@inline
def _take_hit(node: Row, hit: Row) -> None:
    node.x, node.y, node.z, node.error_u, node.error_v = hit.x, hit.y, hit.z, hit.error_u, hit.error_v


@step
def _fake(nodes: Array, fake: Array, hits: Array, grid: Grid, surfaces: Array, road: float, n_hits: int) -> int:
    """Fill `fake` with a foreign first hit and the track's next ones. Returns its length, or 0."""
    first = 0
    while nodes[first].hit < 0:
        first += 1
    node, surface = nodes[first], surfaces[nodes[first].surface]
    if surface.sensor != PIXEL:
        return 0
    entries, _, entry_of_hit = grid
    entry = entries[entry_of_hit[node.hit]]
    half_angle = min(road / (entry.v if surface.is_disk else surface.position), 1.0)
    window = (np.float64(entry.phi), np.float64(entry.v), 1.0 / half_angle, 1.0 / _FAKE_ROAD_V, half_angle)
    other = nearest_hit(grid, int64(node.surface), window, 1.0, int64(node.hit))
    if other < 0:
        return 0
    length = 0
    while n_hits > 0:
        fake[length] = nodes[length]
        n_hits, length = n_hits - (nodes[length].hit >= 0), length + 1
    _take_hit(fake[first], hits[other])
    fake[first].hit = other
    return length


@kernel
def _find(
    trajectories: Array, offsets: Array, all_trails: Array, trail_offsets: Array, all_hits: Array, hit_offsets: Array,
    surfaces: Array, tracker: Row, conditions: Row,
) -> tuple[Array, Array, Array, Array]:  # fmt: skip
    nodes, scratch = np.empty(2 * len(all_trails) + MAX_SURFACES, NODE), np.ones(_N_ROWS * LANES)
    starts, sources = np.zeros(2 * len(trajectories) + 1, np.int64), np.empty(2 * len(trajectories), np.int64)
    event_starts, n, road = np.zeros(len(offsets), np.int64), 0, tracker.fake_road * conditions.fake_rate
    for event in range(len(offsets) - 1):
        hits = all_hits[hit_offsets[event] : hit_offsets[event + 1]]
        particles = trajectories[offsets[event] : offsets[event + 1] if len(hits) else 0]
        trails, grid = all_trails[trail_offsets[event] : trail_offsets[event + 1]], pixel_grid(hits, surfaces)
        searches, wrong = np.empty(len(trails), _SEARCH), np.zeros(len(particles), np.int32)
        n_searches = _list_searches(searches, particles, trails, surfaces)
        _choose_hits(scratch, searches[:n_searches], particles, trails, wrong, hits, grid, surfaces)
        free = np.zeros(len(hits) + 1, np.int8)  # pixel hits that no track has taken, after one place for "no hit"
        entries, _, _ = grid
        for entry in entries:
            free[entry.hit + 1] = 1
        for track, trajectory in enumerate(particles):
            trail = trails[trajectory.first_crossing : trajectory.first_crossing + trajectory.n_crossings]
            found, n_hits, n_free = nodes[starts[n] : starts[n] + len(trail)], 0, 0
            for i in range(len(trail)):
                found[i] = trail[i]
                if trail[i].hit >= 0:
                    _take_hit(found[i], hits[trail[i].hit])
                    n_hits, n_free = n_hits + 1, n_free + free[trail[i].hit + 1]
            if n_free >= _SEED_HITS:
                efficiency = tracker.efficiency
            else:
                efficiency = tracker.displaced_efficiency if n_hits >= _DISPLACED_HITS else 0.0
            draw = uniform(stream(subkey(trajectory.key, _FINDING_STREAM)))
            if n_hits < tracker.min_hits or draw > efficiency * (1.0 - conditions.track_loss):
                continue
            for node in trail:
                free[node.hit + 1] = 0
            genuine = wrong[track] <= (1.0 - _PURITY) * n_hits
            sources[n], starts[n + 1] = offsets[event] + track if genuine else -1, starts[n] + len(trail)
            n += 1
            if n_free >= _FAKE_SEED_HITS and road > 0.0:
                length = _fake(found, nodes[starts[n] :], hits, grid, surfaces, road, int(tracker.min_hits))
                sources[n], starts[n + 1] = -1, starts[n] + length
                n += length > 0
        event_starts[event + 1] = n
    return nodes[: starts[n]], starts[: n + 1], event_starts, sources[:n]


@dataclass(frozen=True)
class EmulatedFinder:
    """A `Finder` that knows the truth. A candidate's source is its row among the batch's trajectories; a fake's is -1.

    Attributes
    ----------
    trajectories, trails
        The trajectories and their nodes from `with_trails`, after pileup and readout. Finding overwrites the trails'
        `hit` with the hit that was chosen, so a finder runs once.
    conditions
        Their `track_loss` lowers the efficiency, and their `fake_rate` widens the road that makes fakes.
    """

    trajectories: Table
    trails: Table
    conditions: Conditions

    def find_candidates(self, hits: Table, card: Card) -> Candidates:
        """Each event's candidates in the order of their particles. A fake follows the track whose hits it borrows."""
        nodes, starts, offsets, sources = _find(
            self.trajectories.rows, self.trajectories.offsets, self.trails.rows, self.trails.offsets,
            hits.rows, hits.offsets, surfaces_of(card), card.tracker.record(), self.conditions.record(),
        )  # fmt: skip
        return Candidates(nodes, starts, Table(sources, offsets))
