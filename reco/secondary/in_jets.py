"""Each jet's secondary vertices, from every finder of the card's experiment."""

import math
from collections.abc import Mapping

import numpy as np

from tagbed.core.compile import inline, kernel, step
from tagbed.core.schema.tagging import FINDERS, JET_VERTICES
from tagbed.core.tables import Array, Row, Table, offsets_of
from tagbed.detector.card import Card
from tagbed.reco import space
from tagbed.reco.secondary.avr import adaptive_vertices
from tagbed.reco.secondary.chain import decay_chain
from tagbed.reco.secondary.single import pair_tracks, single_vertex
from tagbed.reco.secondary.vertex import VERTEX
from tagbed.reco.vertex_fit import MEMBER

# Vertices, and each track's vertex in its event or -1.
Found = tuple[Table, Array]

# How far from the axis an R = 0.4 jet's vertex may fly (CMS section 4.3). It grows with the jet's radius.
_MAX_DELTA_R = {"ivf": 0.3, "ivf_charm": 0.3, "avr": 0.4, "single": 0.4, "chain": 0.4}


@inline
def _end_of_jet(in_jets: Array, row: int, end_of_event: int, jet: int) -> int:
    while row < end_of_event and in_jets[row].jet == jet:
        row += 1
    return row


@step
def _claim(vertices: Array, jet: int, first: int, vertex_of: Array, in_jet: Array) -> None:
    """Mark vertices as a jet's, and count them from `first` in its tracks."""
    for vertex in vertices:
        vertex.jet = jet
    for row in in_jet:
        vertex_of[row.track] += first if vertex_of[row.track] >= 0 else 0


@kernel
def _avr(
    n_jets: Array, in_jets: Array, in_offsets: Array, tracks: Array, offsets: Array, primaries: Array
) -> tuple[Array, Array, Array]:
    rows, counts, vertex_of = (
        np.zeros(len(in_jets) + 1, VERTEX),
        np.zeros(len(n_jets), np.int64),
        np.full(len(tracks), -1),
    )
    members, n = np.empty(len(in_jets) + 1, MEMBER), 0
    for event in range(len(n_jets)):
        span, cursor = slice(offsets[event], offsets[event + 1]), in_offsets[event]
        for jet in range(n_jets[event]):
            first, cursor = cursor, _end_of_jet(in_jets, cursor, in_offsets[event + 1], jet)
            in_jet = in_jets[first:cursor]
            new = adaptive_vertices(rows[n:], vertex_of[span], members, in_jet, tracks[span], primaries[event])
            _claim(rows[n : n + new], jet, counts[event], vertex_of[span], in_jet)
            n, counts[event] = n + new, counts[event] + new
    return rows[:n].copy(), counts, vertex_of


@kernel
def _atlas(
    jets: Array,
    jet_offsets: Array,
    in_jets: Array,
    in_offsets: Array,
    tracks: Array,
    offsets: Array,
    primaries: Array,
    layer_radii: Array,
) -> tuple[Array, Array, Array]:
    """The single vertices and the chains, as rows 0 and 1 of each result."""
    rows, counts = np.zeros((2, len(in_jets) + 1), VERTEX), np.zeros((2, len(primaries)), np.int64)
    vertex_of, members, n = np.full((2, len(tracks)), -1), np.empty(len(in_jets) + 1, MEMBER), np.zeros(2, np.int64)
    for event in range(len(primaries)):
        span, cursor, primary = slice(offsets[event], offsets[event + 1]), in_offsets[event], primaries[event]
        for jet in range(jet_offsets[event + 1] - jet_offsets[event]):
            first, cursor = cursor, _end_of_jet(in_jets, cursor, in_offsets[event + 1], jet)
            in_jet = in_jets[first:cursor]
            axis = space.axis_of(jets[jet_offsets[event] + jet])
            chosen, sides = pair_tracks(rows[0, n[0]], in_jet, tracks[span], primary, axis, layer_radii)
            singles = 0
            for side in range(-1, 2, 2):
                count = single_vertex(rows[0, n[0] + singles], members, chosen, sides, side, tracks[span], primary)
                for member in members[:count]:
                    vertex_of[0, offsets[event] + member.track] = singles
                singles += count > 0
            links = decay_chain(rows[1][n[1] :], vertex_of[1][span], members, chosen, tracks[span], primary, axis)
            for k, new in enumerate((singles, links)):
                _claim(rows[k][n[k] : n[k] + new], jet, counts[k, event], vertex_of[k][span], in_jet)
                n[k], counts[k, event] = n[k] + new, counts[k, event] + new
    return rows, counts, vertex_of


@step
def _attach(vertex: Row, jets: Array, primary: Row, max_delta_r: float) -> None:
    """Give a vertex to its own jet, or if it has none to the nearest, ahead or else behind; to none if too far."""
    flight, own = space.minus(space.position_of(vertex), space.position_of(primary)), vertex.jet
    vertex.jet, least = -1, max_delta_r**2
    for side in (1.0, -1.0):
        for jet in range(len(jets)):
            # Seen from the back-to-back jet a vertex lies behind, but its tracks go the other way.
            if own in (-1, jet) and space.dot(space.axis_of(vertex), space.axis_of(jets[jet])) > 0.0:
                delta_r2 = space.delta_r2_to(space.along((0.0, 0.0, 0.0), flight, side), jets[jet])
                if delta_r2 < least:
                    vertex.jet, vertex.delta_r, least = jet, math.sqrt(delta_r2), delta_r2
        if vertex.jet >= 0:
            vertex.flight2d, vertex.flight2d_significance = side * vertex.flight2d, side * vertex.flight2d_significance
            vertex.flight3d, vertex.flight3d_significance = side * vertex.flight3d, side * vertex.flight3d_significance
            return


@kernel
def _attached(
    vertices: Array, offsets: Array, jets: Array, jet_offsets: Array, primaries: Array, max_delta_r: float
) -> Array:
    rows = vertices.copy()
    for event in range(len(primaries)):
        for vertex in rows[offsets[event] : offsets[event + 1]]:
            _attach(vertex, jets[jet_offsets[event] : jet_offsets[event + 1]], primaries[event], max_delta_r)
    return rows


def _found_in_jets(jets: Table, in_jets: Table, tracks: Table, primaries: Array, card: Card) -> dict[str, Found]:
    inputs = (in_jets.rows, in_jets.offsets, tracks.rows, tracks.offsets, primaries)
    found = {"avr": _avr(jets.counts, *inputs)}
    if wanted := [name for name in ("single", "chain") if name in card.jets.further_finders]:
        radii = np.array([barrel.radius for barrel in card.barrels])
        single, chain = zip(*_atlas(jets.rows, jets.offsets, *inputs, radii), strict=True)
        found |= {name: single if name == "single" else chain for name in wanted}
    return {
        name: (Table(rows[: counts.sum()], offsets_of(counts)), vertex_of)
        for name, (rows, counts, vertex_of) in found.items()
    }


def jet_vertices(
    jets: Table,
    radius: float,
    in_jets: Table,
    tracks: Table,
    primaries: Array,
    card: Card,
    inclusive: Mapping[str, Found],
) -> Table:
    """The jets' vertices. The jets' counts of them, and each of their tracks' vertices, are filled in."""
    found = {**inclusive, **_found_in_jets(jets, in_jets, tracks, primaries, card)}
    parts = []
    for name, (vertices, _) in found.items():
        cone = _MAX_DELTA_R[name] + max(radius - 0.4, 0.0)
        parts.append(_attached(vertices.rows, vertices.offsets, jets.rows, jets.offsets, primaries, cone))
        parts[-1]["finder"] = FINDERS.index(name)
    rows = np.concatenate(parts, dtype=VERTEX)
    events = np.concatenate([vertices.event_index for vertices, _ in found.values()])
    order = np.lexsort((rows["flight3d"] / rows["flight3d_significance"], rows["jet"], rows["finder"], events))
    order = order[rows["jet"][order] >= 0]
    table = Table(rows.take(order), offsets_of(np.bincount(events[order], minlength=jets.n_events))).as_dtype(
        JET_VERTICES.dtype
    )

    place, first = np.full(len(rows) + 1, -1), 0
    place[order], track_rows = table.local_index, tracks.rows_of(in_jets["track"], in_jets)
    for name in FINDERS:
        in_jets.rows[f"vertex_{name}"] = -1
    for name, (vertices, vertex_of) in found.items():
        own = vertex_of[track_rows]
        in_jets.rows[f"vertex_{name}"] = place[np.where(own < 0, -1, first + vertices.rows_of(own, in_jets))]
        first += len(vertices)
    for column, name in (("n_sv", "ivf"), ("n_sv_avr", "avr")):
        counted = (table["finder"] == FINDERS.index(name)) & (table["flight3d"] > 0)
        jets.rows[column] = np.bincount(jets.rows_of(table["jet"], table)[counted], minlength=len(jets))
    return table
