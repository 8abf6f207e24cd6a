"""ATLAS's decay-chain fit (JetFitter; ATLAS b section 3).

It assumes that the b and c hadrons decay on one line through the primary vertex, so that even a single track makes a
vertex where it crosses that line. Vertex k is at x_k = PV + L_k d. The direction d, which the jet's axis constrains,
and the distances L_k are fitted together. Each track starts as its own vertex, and the two most compatible vertices
are merged until none are. The paper gives no cuts, so those here are toy values.
"""

import math

import numpy as np

from tagbed.core.compile import kernel, step
from tagbed.core.tables import Array, Row
from tagbed.reco import perigee, space
from tagbed.reco.secondary.vertex import describe
from tagbed.reco.space import Point
from tagbed.reco.vertex_fit import constraint, set_line

_AXIS_ERROR = 0.04  # radians: about the angle between a jet and its b hadron
_MERGE_CHI2, _TRACK_CHI2, _MIN_SIGNIFICANCE, _MAX_FLIGHT = 6.0, 9.0, 2.5, 150.0

# A vertex on the line: its distance and the inverse variance of that, its chi-square, and its number of tracks.
_LINK = np.dtype([(name, "f8") for name in ("length", "information", "chi2")] + [("n_tracks", "i8")])


@step
def _fit_line(
    links: Array, link_of: Array, members: Array, tracks: Array, origin: Point, axis: Point, direction: Point
) -> Point:
    """Gauss-Newton steps in the direction, with each distance eliminated. Returns the new direction."""
    for _ in range(3):
        # The prior holds the direction near the axis, and its length at 1.
        prior = 1.0 / _AXIS_ERROR**2
        normal = space.accumulated((prior, prior, prior, 0.0, 0.0, 0.0), 1e4 * prior, space.outer(direction))
        gradient = space.along((0.0, 0.0, 0.0), space.along(axis, direction, -space.dot(axis, direction)), prior)
        for k in range(len(links)):
            link = links[k]
            if link.n_tracks:
                at, pull, information = (
                    space.along(origin, direction, link.length),
                    (0.0, 0.0, 0.0),
                    (0.0, 0.0, 0.0, 0.0, 0.0, 0.0),
                )
                link.chi2 = 0.0
                for i in range(len(members)):
                    if link_of[i] == k:
                        set_line(members[i], perigee.line_near(tracks[members[i].track], at[0], at[1]))
                        chi2, own_pull, own = constraint(members[i], at)
                        link.chi2, pull, information = (
                            link.chi2 + chi2,
                            space.along(pull, own_pull, 1.0),
                            space.accumulated(information, 1.0, own),
                        )
                coupling = space.product(information, direction)
                link.information = space.dot(coupling, direction) + 1.0 / _MAX_FLIGHT**2
                shift = space.dot(pull, direction) / link.information
                link.chi2 -= shift * shift * link.information
                link.length = min(max(link.length + shift, -_MAX_FLIGHT), _MAX_FLIGHT)
                reduced = space.accumulated(information, -1.0 / link.information, space.outer(coupling))
                normal = space.accumulated(normal, link.length**2, reduced)
                gradient = space.along(gradient, space.along(pull, coupling, -shift), link.length)
        direction = space.along(direction, space.product(space.inverse(normal), gradient), 1.0)
        direction = space.along((0.0, 0.0, 0.0), direction, 1.0 / math.sqrt(space.dot(direction, direction)))
    return direction


@step
def _simplify(links: Array, link_of: Array) -> bool:
    """Drop the worst single track if it misses the line, or else merge the best pair. False if neither is due."""
    worst, first, second, largest, least = -1, -1, -1, _TRACK_CHI2, _MERGE_CHI2
    for k in range(len(links)):
        if links[k].n_tracks == 1 and links[k].chi2 > largest:
            worst, largest = k, links[k].chi2
        for j in range(k if links[k].n_tracks else 0):
            chi2 = (links[k].length - links[j].length) ** 2 / (1.0 / links[k].information + 1.0 / links[j].information)
            if links[j].n_tracks and chi2 < least:
                first, second, least = k, j, chi2
    if worst >= 0:
        links[worst].n_tracks = 0
    elif first >= 0:
        links[first].n_tracks, links[second].n_tracks = links[first].n_tracks + links[second].n_tracks, 0
        for i in range(len(link_of)):
            link_of[i] = first if link_of[i] == second else link_of[i]
    return worst >= 0 or first >= 0


@kernel
def decay_chain(
    vertices: Array, vertex_of: Array, members: Array, chosen: Array, tracks: Array, primary: Row, axis: Point
) -> int:
    """Fill `vertices` from the tracks `chosen` (-1 is passed over), and `vertex_of` for their tracks."""
    count = 0
    for track in chosen:
        members[count].track = track
        count += track >= 0
    members, links, link_of = members[:count], np.zeros(count, _LINK), np.arange(count)
    origin, n = space.position_of(primary), 0
    for i in range(count):
        links[i].n_tracks = 1
    direction = _fit_line(links, link_of, members, tracks, origin, axis, axis)
    while _simplify(links, link_of):
        direction = _fit_line(links, link_of, members, tracks, origin, axis, direction)

    for k in range(count):
        link = links[k]
        if link.n_tracks and _MIN_SIGNIFICANCE / math.sqrt(link.information) < abs(link.length) < _MAX_FLIGHT:
            for i in range(count):
                members[i].weight = link_of[i] == k
                if link_of[i] == k:
                    vertex_of[members[i].track] = n
            covariance = space.accumulated(
                (0.0, 0.0, 0.0, 0.0, 0.0, 0.0), 1.0 / link.information, space.outer(direction)
            )
            describe(
                vertices[n],
                members,
                tracks,
                space.along(origin, direction, link.length),
                covariance,
                max(link.chi2, 0.0),
                primary,
            )
            n += 1
    return n
