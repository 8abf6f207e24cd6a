"""The inclusive vertex finder, in the steps of CMS section 4.3. It uses all tracks, and no jets.

The paper gives no values for the clustering. Those here are tuned to its rates of jets with a vertex.
"""

import numpy as np

from tagbed.core.compile import boolean, kernel, step
from tagbed.core.tables import Array, Row, Table
from tagbed.core.units import cm, um
from tagbed.reco import perigee, space
from tagbed.reco.secondary.vertex import VERTEX, fit_and_describe, passes_selection, without_used
from tagbed.reco.space import Point
from tagbed.reco.vertex_fit import MEMBER

_PT_MIN, _MAX_IPZ = 0.8, 0.3 * cm
_SEED_IP3D, _SEED_SIGNIFICANCE = 50 * um, 1.2
_MAX_DISTANCE, _MAX_DISTANCE_SIGNIFICANCE, _MIN_COSINE, _FLIGHT_OVER_DISTANCE = 0.5, 4.5, 0.5, 20.0
_CUTOFF, _TEMPERATURE = 3.0, 4.0
_MAX_DELTA_R, _MAX_PRIMARY_SHARE = 0.4, 0.8
# The share of common tracks and the significance of the distance that make two vertices one (CMS section 4.3).
_FIRST_MERGING, _SECOND_MERGING = (0.7, 2.0), (0.2, 10.0)

# The least 2D and 3D flight significance after the first fit, and the least 2D significance at the end.
FOR_B, FOR_CHARM = (2.5, 0.5, 2.0), (1.25, 0.25, 1.5)

# A track near the primary vertex: where it passes, its direction, its distance, and the variance of that.
_LINE = np.dtype(
    [(name, "f8") for name in ("x", "y", "z", "ux", "uy", "uz", "ip3d", "variance")]
    + [("track", "i8"), ("is_seed", "i8")]
)


@step
def _select(lines: Array, tracks: Array, primary: Row) -> int:
    n = 0
    for i in range(len(tracks)):
        track, row = tracks[i], lines[n]
        if track.pt > _PT_MIN and track.n_pixel_hits > 0 and abs(track.z0 - primary.z) < _MAX_IPZ:
            line, across, vertical = perigee.line_at_vertex(track, primary)
            row.x, row.y, row.z = space.minus(line[:3], space.position_of(primary))
            row.ux, row.uy, row.uz = space.direction_of(line)
            row.ip3d, error = perigee.distance_in_space(line, across, vertical)
            row.variance, row.track = error * error, i
            row.is_seed = row.ip3d > _SEED_IP3D and across * across > _SEED_SIGNIFICANCE**2 * line[6]
            n += 1
    return n


@step
def _cluster(members: Array, lines: Array, index: int) -> tuple[int, Point]:
    """The seed and the tracks that cross it ahead of the primary vertex, and their mean crossing point from there."""
    seed, n, total, mean = lines[index], 0, 1e-30, (0.0, 0.0, 0.0)
    start, direction = (seed.x, seed.y, seed.z), (seed.ux, seed.uy, seed.uz)
    for i in range(len(lines)):
        line = lines[i]
        other_start, other_direction = (line.x, line.y, line.z), (line.ux, line.uy, line.uz)
        if i != index:
            if space.dot(direction, other_direction) < _MIN_COSINE:
                continue
            on_seed, on_other = space.nearest_points(space.minus(start, other_start), direction, other_direction)
            point = space.along(start, direction, on_seed)
            gap = space.minus(point, space.along(other_start, other_direction, on_other))
            distance2, flight2 = space.dot(gap, gap), space.dot(point, point)
            limit2 = min(
                _MAX_DISTANCE**2, _MAX_DISTANCE_SIGNIFICANCE**2 * (seed.variance + line.variance),
                line.ip3d**2, flight2 / _FLIGHT_OVER_DISTANCE**2,
            )  # fmt: skip
            if distance2 > limit2 or space.dot(point, direction) ** 2 < _MIN_COSINE**2 * flight2:
                continue
            weight = line.ip3d**2 / line.variance
            mean, total = space.along(mean, point, weight), total + weight
        members[n].track = line.track
        n += 1
    return n, space.along((0.0, 0.0, 0.0), mean, 1.0 / total)


@kernel
def _fit_clusters(lines: Array, tracks: Array, primary: Row) -> tuple[Array, Array]:
    """Vertices from each seed's cluster, and for each a mask over `lines` of its tracks."""
    most = 4 * len(lines)
    vertices, holds, n = np.zeros(most + 1, VERTEX), np.zeros((most + 1, len(lines)), np.bool_), 0
    members, line_of, seen, n_seen = (
        np.empty(len(lines), MEMBER),
        np.empty(len(tracks), np.int64),
        np.empty(len(lines), np.int64),
        0,
    )
    for i in range(len(lines)):
        line_of[lines[i].track] = i
    for seed in range(len(lines)):
        if not lines[seed].is_seed:
            continue
        count, start = _cluster(members, lines, seed)
        seen[n_seen], first = 0, 0
        for member in members[:count]:
            seen[n_seen] = seen[n_seen] * 1_000_003 + member.track + 1
        while seen[first] != seen[n_seen]:
            first += 1
        if first < n_seen:  # another seed had the same cluster
            continue
        n_seen += 1
        while count >= 2 and n < most:
            vertex = vertices[n]
            fit_and_describe(
                vertex,
                members[:count],
                tracks,
                space.along(space.position_of(primary), start, 1.0),
                _CUTOFF,
                _TEMPERATURE,
                primary,
            )
            if vertex.n_tracks < 2:
                break
            if vertex.flight2d_significance > FOR_CHARM[0]:
                for member in members[:count]:
                    holds[n, line_of[member.track]] = member.weight > 0.5
                n += 1
            count = without_used(members[:count])
    return vertices[:n], holds[:n]


@step
def _drop_duplicates(
    vertices: Array, holds: Array, alive: Array, share: float, significance: float, both: bool
) -> None:
    """Of two vertices that share tracks or lie close, keep that with more tracks. With `both` they must do both."""
    for i in range(len(vertices)):
        for j in range(i if alive[i] else 0):
            if alive[j] and alive[i]:
                a, b, shared = vertices[i], vertices[j], 0
                for k in range(holds.shape[1]):
                    shared += holds[i, k] & holds[j, k]
                covariance = space.accumulated(space.covariance_of(a), 1.0, space.covariance_of(b))
                distance, error = space.separation(space.position_of(a), space.position_of(b), covariance)
                sharing, close = shared >= share * min(a.n_tracks, b.n_tracks), distance < significance * error
                if (sharing and close) if both else (sharing or close):
                    first_is_better = (a.n_tracks, a.flight2d_significance) > (b.n_tracks, b.flight2d_significance)
                    alive[j if first_is_better else i] = False


@step
def _arbitrate(vertex: Row, holds: Array, members: Array, lines: Array, tracks: Array, primary: Row) -> None:
    """Give back each track that is off the line of flight and also nearer to the primary vertex, and refit."""
    at, n = space.position_of(vertex), 0
    flight = space.minus(at, space.position_of(primary))
    for k in range(len(lines)):
        if holds[k]:
            track = tracks[lines[k].track]
            line = perigee.line_near(track, at[0], at[1])
            distance, _ = perigee.distance_in_space(line, *perigee.offsets(line, *at))
            delta_r2 = min(
                space.delta_r2_to(flight, track), space.delta_r2_to(space.along(flight, flight, -2.0), track)
            )
            holds[k] = delta_r2 < _MAX_DELTA_R**2 or distance < lines[k].ip3d
            members[n].track = lines[k].track
            n += holds[k]
    if n != vertex.n_tracks:
        vertex.n_tracks = 0
        if n >= 2:
            fit_and_describe(vertex, members[:n], tracks, at, _CUTOFF, _TEMPERATURE, primary)
            n = 0
            for k in range(len(lines)):
                if holds[k]:
                    holds[k], n = members[n].weight > 0.5, n + 1


@kernel
def _ivf(tracks: Array, offsets: Array, primaries: Array, cuts: Array) -> tuple[Array, Array, Array]:
    rows, starts = np.empty((len(cuts), len(tracks) // 2 + 1), VERTEX), np.zeros((len(cuts), len(offsets)), np.int64)
    vertex_of = np.full((len(cuts), len(tracks)), -1)
    for event in range(len(primaries)):
        own, primary = tracks[offsets[event] : offsets[event + 1]], primaries[event]
        lines = np.empty(len(own) + 1, _LINE)
        lines = lines[: _select(lines, own, primary)]
        fitted, fitted_holds = _fit_clusters(lines, own, primary)
        members, alive = np.empty(len(lines) + 1, MEMBER), np.empty(len(fitted), np.bool_)
        for k in range(len(cuts)):
            vertices, holds, n = fitted.copy(), fitted_holds.copy(), 0
            for i in range(len(vertices)):
                alive[i] = (
                    vertices[i].flight2d_significance > cuts[k, 0] and vertices[i].flight3d_significance > cuts[k, 1]
                )
            _drop_duplicates(vertices, holds, alive, *_FIRST_MERGING, boolean(False))
            for i in range(len(vertices)):
                if alive[i]:
                    _arbitrate(vertices[i], holds[i], members, lines, own, primary)
                    alive[i] = vertices[i].n_tracks >= 2
            _drop_duplicates(vertices, holds, alive, *_SECOND_MERGING, boolean(True))
            for i in range(len(vertices)):
                if alive[i] and passes_selection(vertices[i], _MAX_PRIMARY_SHARE, cuts[k, 2]) and 2 * n + 2 <= len(own):
                    rows[k, starts[k, event] + n] = vertices[i]
                    for j in range(len(lines)):
                        if holds[i, j]:
                            vertex_of[k, offsets[event] + lines[j].track] = n
                    n += 1
            starts[k, event + 1] = starts[k, event] + n
    return rows, starts, vertex_of


def inclusive_vertices(tracks: Table, primaries: Array, *cuts: tuple[float, float, float]) -> list[tuple[Table, Array]]:
    """For each set of cuts, the vertices and each track's vertex in its event or -1."""
    found = zip(*_ivf(tracks.rows, tracks.offsets, primaries, np.array(cuts)), strict=True)
    return [(Table(rows[: starts[-1]].copy(), starts), vertex_of) for rows, starts, vertex_of in found]
