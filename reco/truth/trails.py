"""What track finding knows of a particle before it meets other collisions: the surfaces on which to look for hits.

That does not change when a collision is turned about the beam, so it is worked out once for each pileup collision.
"""

import math

import numpy as np

from tagbed.core import helix
from tagbed.core.compile import inline, int64, kernel, step
from tagbed.core.helix import Path
from tagbed.core.tables import Array, Batch, Row, Table
from tagbed.detector.card import TRACKABLE, Card
from tagbed.detector.geometry import surfaces_of, thickness_at
from tagbed.reco import perigee
from tagbed.reco.kalman import NODE

_STEEPEST = 1.7  # hits end where the track runs round the beam this much faster than outward


@inline
def path_at_production(trajectory: Row, field: float) -> tuple[Path, float]:
    """The path on which it set out, and its pT."""
    f = np.float64
    pt = math.sqrt(f(trajectory.px) ** 2 + f(trajectory.py) ** 2)
    direction = (trajectory.px / pt, trajectory.py / pt, trajectory.pz / pt)
    curvature = helix.curvature_of(trajectory.charge, pt, field)
    return (f(trajectory.x), f(trajectory.y), f(trajectory.z), *direction, curvature), pt


@inline
def _set_node(node: Row, index: int, surface: Row, x: float, y: float, z: float, hit: int) -> None:
    node.x, node.y, node.z, node.error_u, node.error_v = x, y, z, 1.0, 1.0
    node.thickness, node.hit, node.surface, node.is_disk = thickness_at(surface, z), hit, index, surface.is_disk


@step
def _trail(nodes: Array, path: Path, crossings: Array, surfaces: Array) -> int:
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


@kernel
def _trails(
    trajectories: Array, offsets: Array, crossings: Array, crossing_offsets: Array, surfaces: Array, tracker: Row
) -> tuple[Array, Array, Array]:
    kept, nodes = np.empty_like(trajectories), np.empty(len(crossings) + len(trajectories) * len(surfaces), NODE)
    starts, n, n_nodes = np.zeros((2, len(offsets)), np.int64), 0, 0
    for event in range(len(offsets) - 1):
        for trajectory in trajectories[offsets[event] : offsets[event + 1]]:
            path, pt = path_at_production(trajectory, tracker.field)
            if pt < TRACKABLE * tracker.pt_min or trajectory.n_crossings < tracker.min_hits:
                continue
            first = crossing_offsets[event] + trajectory.first_crossing
            length = _trail(nodes[n_nodes:], path, crossings[first : first + trajectory.n_crossings], surfaces)
            if length >= tracker.min_hits:
                kept[n] = trajectory
                kept[n].first_crossing, kept[n].n_crossings = n_nodes - starts[1, event], length
                n, n_nodes = n + 1, n_nodes + length
        starts[0, event + 1], starts[1, event + 1] = n, n_nodes
    return kept[:n], nodes[:n_nodes], starts


def with_trails(traces: Batch, card: Card) -> Batch:
    """The traces with only the trajectories that could give a track, and the fit's nodes as their crossings."""
    trajectories, crossings = traces["trajectories"], traces["crossings"]
    kept, nodes, starts = _trails(
        trajectories.rows, trajectories.offsets, crossings.rows, crossings.offsets,
        surfaces_of(card), card.tracker.record(),
    )  # fmt: skip
    return traces | {"trajectories": Table(kept, starts[0]), "crossings": Table(nodes, starts[1])}
