"""Adaptive vertex reconstruction among one jet's selected tracks (CMS section 4.3).

The primary vertex takes its tracks first; the rest are fitted again and again, each vertex removing its own.
"""

from tagbed.core.compile import int64, step
from tagbed.core.tables import Array, Row
from tagbed.reco import perigee, space
from tagbed.reco.secondary.vertex import HOT, fit_and_describe, passes_selection, without_used
from tagbed.reco.vertex_fit import constraint, set_line

_CONE, _MAX_PRIMARY_SHARE, _MIN_SIGNIFICANCE = 0.3, 0.65, 3.0
# The paper gives no cutoffs. These are tuned to its rates of jets with a vertex.
_PRIMARY_CUTOFF, _CUTOFF = 1.5, 6.0


@step
def adaptive_vertices(
    vertices: Array, vertex_of: Array, members: Array, in_jet: Array, tracks: Array, primary: Row
) -> int:
    """Fill `vertices`, and `vertex_of` for their tracks. Returns their number."""
    origin, count, n = space.position_of(primary), int64(0), 0
    for row in in_jet:
        if row.selected and row.delta_r < _CONE:
            members[count].track = row.track
            set_line(members[count], perigee.line_at_vertex(tracks[row.track], primary)[0])
            count += constraint(members[count], origin)[0] > _PRIMARY_CUTOFF**2
    while count >= 2:
        fit_and_describe(vertices[n], members[:count], tracks, origin, _CUTOFF, HOT, primary)
        if vertices[n].n_tracks < 2:
            break
        if passes_selection(vertices[n], _MAX_PRIMARY_SHARE, _MIN_SIGNIFICANCE):
            for member in members[:count]:
                if member.weight > 0.5:
                    vertex_of[member.track] = n
            n += 1
        count = without_used(members[:count])
    return n
