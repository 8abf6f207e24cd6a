"""Collision vertices: annealing in z, then an adaptive fit of each cluster (CMS section 2).

The primary vertex has the largest sum of its tracks' pT^2, as in ATLAS; CMS sums track jets instead.
"""

import numpy as np

from tagbed.core.compile import kernel
from tagbed.core.ranking import insert_falling
from tagbed.core.schema.tracking import VERTICES
from tagbed.core.tables import Array, Row, Table
from tagbed.detector.card import Beam
from tagbed.reco import perigee
from tagbed.reco.annealing import cluster_in_z
from tagbed.reco.space import set_vertex
from tagbed.reco.vertex_fit import MEMBER, fit_vertex

_VERTEX = VERTICES.dtype

# The track selection and fit of arXiv:1405.6569, section 6.1; the limit on the z0 error in mm is a toy value.
_MIN_PIXEL_HITS, _MIN_HITS, _MAX_D0_SIGNIFICANCE, _MAX_Z0_ERROR = 2, 5, 5.0, 1.0
_VERTEX_SIZE = 0.06  # mm, added to each z0 error: it keeps charm and beauty tracks with their collision
_CUTOFF = 3.2  # tuned to the vertex resolution of 10-12 um in that paper
_MAX_PT = 200.0  # GeV; no single track, perhaps mismeasured, counts for more


@kernel
def _fit(tracks: Array, offsets: Array, order: Array, order_offsets: Array, beam: Row) -> tuple[Array, Array]:
    rows, starts = np.zeros(len(order) + len(offsets), _VERTEX), np.zeros(len(offsets), np.int64)
    for event in range(len(offsets) - 1):
        own, used = tracks[offsets[event] : offsets[event + 1]], order[order_offsets[event] : order_offsets[event + 1]]
        z, w = np.empty(len(used)), np.empty(len(used))
        for i in range(len(used)):
            track = own[used[i]]
            z[i], w[i] = track.z0, 1.0 / (track.z0_error**2 + (beam.width * track.cot_theta) ** 2 + _VERTEX_SIZE**2)
        positions, cluster_of = cluster_in_z(z, w)

        # Each cluster's tracks as a linked list.
        head, following = np.full(len(positions) + 1, -1), np.empty(len(used), np.int64)
        for i in range(len(used)):
            following[i], head[cluster_of[i]] = head[cluster_of[i]], i
        found, members = np.zeros(len(positions), _VERTEX), np.empty(len(used), MEMBER)
        scores, ranking, n = np.zeros(len(positions)), np.empty(len(positions), np.int64), 0
        for track in own:
            track.vertex = -1
        for k in range(len(positions)):
            i, count = head[k], 0
            while i >= 0:
                members[count].track, count, i = used[i], count + 1, following[i]
            start = (0.0, 0.0, positions[k])
            at, covariance, _ = fit_vertex(members[:count], own, start, _CUTOFF, 4.0)
            for member in members[:count]:
                if member.weight > 0.5:
                    track = own[member.track]
                    scores[k] += min(max(track.pt - perigee.pt_error(track), 0.0), _MAX_PT) ** 2
                    track.vertex, found[k].n_tracks = k, found[k].n_tracks + 1
            if found[k].n_tracks >= 2:
                set_vertex(found[k], at, covariance)
                found[k].sum_pt2 = scores[k]
                insert_falling(ranking, n, k, scores)
                n += 1

        rank = np.full(len(positions) + 1, -1)
        set_vertex(rows[starts[event]], (0.0, 0.0, 0.0), (beam.width**2, beam.width**2, beam.length**2, 0.0, 0.0, 0.0))
        for place in range(n):
            rows[starts[event] + place], rank[ranking[place]] = found[ranking[place]], place
        for track in own:
            track.vertex = rank[track.vertex]
        starts[event + 1] = starts[event] + max(n, 1)
    return rows[: starts[-1]].copy(), starts


def find_primary_vertices(tracks: Table, beam: Beam, min_hits: int = _MIN_HITS) -> Table:
    """Each event's vertices, at least one. Each track's `vertex` is filled in."""
    usable = (tracks["n_pixel_hits"] >= _MIN_PIXEL_HITS) & (tracks["n_pixel_hits"] + tracks["n_strip_hits"] >= min_hits)
    usable &= tracks["d0"] ** 2 < _MAX_D0_SIGNIFICANCE**2 * (tracks["d0_error"] ** 2 + beam.width**2)
    usable &= tracks["z0_error"] < _MAX_Z0_ERROR
    order = tracks.sorted_within_events(tracks["z0"], usable)
    return Table(*_fit(tracks.rows, tracks.offsets, order.rows, order.offsets, beam.record()))
