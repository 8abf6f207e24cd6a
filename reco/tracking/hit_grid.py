"""A batch's hits sorted by surface and azimuth, for the events in which tracking runs."""

import math
from typing import NamedTuple

import numpy as np

from tagbed.core.compile import inline, int64, kernel
from tagbed.core.tables import Array, Row, Table
from tagbed.detector.card import Card
from tagbed.detector.geometry import PIXEL, STRIP, surfaces_of
from tagbed.detector.pixel_grid import GRID_ENTRY, N_BINS, pixel_grid


class HitGrid(NamedTuple):
    """Bin k of an event holds `entries[starts[event, k]:starts[event, k + 1]]`, which point into all of `hits`."""

    hits: Array
    entries: Array
    starts: Array
    surfaces: Array


@kernel
def _sort(hits: Array, offsets: Array, wanted: Array, surfaces: Array) -> tuple[Array, Array]:
    entries, starts = np.empty(len(hits), GRID_ENTRY), np.zeros((len(wanted), len(surfaces) * N_BINS + 1), np.int32)
    n = 0
    for event in range(len(wanted)):
        if wanted[event]:
            event_entries, event_starts, _ = pixel_grid(hits[offsets[event] : offsets[event + 1]], surfaces)
            for k in range(len(event_starts)):
                starts[event, k] = n + event_starts[k]
            for entry in event_entries:
                entries[n] = entry
                entries[n].hit += offsets[event]
                n += 1
    return entries[:n], starts


def hit_grid(hits: Table, events: Array, card: Card, work: Array, *, strips: bool) -> HitGrid:
    """Sort hits into bins of surface and azimuth.

    Parameters
    ----------
    hits, card
        The table "hits", and the detector that recorded them.
    events
        A mask of the events to sort. The others' bins stay empty.
    work
        A row of `TRIGGER_WORK` for each event, to whose `hits` the number sorted is added.
    strips
        Whether to sort strip hits as well as pixel hits.
    """
    surfaces, sorted_as = surfaces_of(card), surfaces_of(card).copy()
    if strips:  # `pixel_grid` sorts the hits of whichever surfaces are marked as pixels
        sorted_as["sensor"][surfaces["sensor"] == STRIP] = PIXEL
    entries, starts = _sort(hits.rows, hits.offsets, events, sorted_as)
    work["hits"] += starts[:, -1] - starts[:, 0]
    return HitGrid(hits.rows, entries, starts, surfaces)


@inline
def spans(starts: Array, surface: int, phi: float, half_width: float) -> tuple[tuple[int, int], tuple[int, int]]:
    """Two ranges of one event's entries that hold a surface's hits near an azimuth; the second is beyond phi = pi."""
    per_angle, base = N_BINS / (2.0 * math.pi), surface * N_BINS
    # The 5 pi are half a turn to the first bin's edge, and two whole turns that keep the angle positive.
    low = int((phi - min(half_width, math.pi) + 5.0 * math.pi) * per_angle)
    count = min(int((phi + min(half_width, math.pi) + 5.0 * math.pi) * per_angle) + 1 - low, N_BINS)
    low %= N_BINS
    return (
        (int64(starts[base + low]), int64(starts[base + min(low + count, N_BINS)])),
        (int64(starts[base]), int64(starts[base + max(low + count - N_BINS, 0)])),
    )


@inline
def radius_and_z(entry: Row, surface: Row, hits: Array) -> tuple[float, float]:
    """Where the hit of a grid's entry lies."""
    if surface.is_disk:
        return np.float64(entry.v), np.float64(hits[entry.hit].z)
    return surface.position, np.float64(entry.v)
