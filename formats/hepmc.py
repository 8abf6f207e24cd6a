"""HepMC2 (IO_GenEvent) and HepMC3 (Asciiv3) text files, streamed into "events", "particles" and "variations".

A block of events is parsed at once, several times faster than through pyhepmc, which is the tests' oracle.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tagbed.core.errors import InputError
from tagbed.core.schema.collision import EVENTS
from tagbed.core.tables import Array, Batch, Table, offsets_of
from tagbed.core.units import GeV, MeV, cm, mm, pb
from tagbed.formats.records import BadEventError, Record, particles_of, require
from tagbed.formats.text import numbers_by_line, read_blocks

BLOCK_BYTES = 1 << 23
MAX_EVENT_BYTES = 1 << 27

_LISTING = re.compile(rb"HepMC::(Asciiv3|IO_GenEvent)-START_EVENT_LISTING")
_END = b"-END_EVENT_LISTING"
_UNITS = {b"GEV MM": (GeV, mm), b"GEV CM": (GeV, cm), b"MEV MM": (MeV, mm), b"MEV CM": (MeV, cm)}


@dataclass(frozen=True)
class _Lines:
    """The lines of one kind in a block, with the position of the event that each belongs to."""

    kind: str
    rows: Array
    event: Array
    numbers: Array

    def where(self, keep: Array) -> "_Lines":
        return _Lines(self.kind, self.rows[keep], self.event[keep], self.numbers)

    def real(self, word: int | Array) -> Array:
        """Each line's number at this place, counted from 0 after the letter."""
        require((word >= 0) & (word < self.rows["count"]), self.event, f"has a {self.kind} line that is too short")
        values: Array = self.numbers[self.rows["first"] + word]
        require(np.isfinite(values), self.event, f"has a {self.kind} line with a value that is not a finite number")
        return values

    def reals(self, first: int | Array, count: int) -> Array:
        return np.stack([self.real(first + word) for word in range(count)], axis=1)

    def integer(self, word: int | Array, limit: int = 2**31) -> Array:
        values = self.real(word)
        whole = (values == np.rint(values)) & (np.abs(values) < limit)
        require(whole, self.event, f"has a {self.kind} line with a bad code, index or count")
        return values.astype(np.int64)

    def marked_position(self) -> Array:
        """x, y, z after the "@" of each line, or zeros."""
        given = self.rows["marked"] < self.rows["count"]
        position = np.zeros((len(given), 3))
        position[given] = self.where(given).reals(self.rows["marked"][given], 3)
        return position

    def first_of_each_event(self) -> "_Lines":
        return self.where(np.diff(self.event, prepend=-1) > 0)

    def counts(self, n_events: int) -> Array:
        return np.bincount(self.event, minlength=n_events)


class HepMCFile:
    """Iterate over it for batches. `cross_section` is the last that the file has stated so far, in pb, or None."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.cross_section: float | None = None
        opening = next(read_blocks(path, 1 << 20), b"")
        listing = _LISTING.search(opening)
        if listing is None:
            raise InputError(f"{path} is not a HepMC2, HepMC3 or Les Houches file, plain or gzipped")
        self._is_version_3 = listing[1] == b"Asciiv3"
        self._weight_names = _weight_names(opening, self._is_version_3)

    def __iter__(self) -> Iterator[Batch]:
        done = 0
        for text in self._whole_events():
            try:
                batch = self._parse(text)
            except BadEventError as error:
                raise InputError(f"{self.path}: event {done + error.event + 1} (counted from 1) {error}") from None
            self._note_cross_section(text)
            done += batch["events"].n_events
            yield batch

    def _whole_events(self) -> Iterator[bytes]:
        """Pieces of the text that each start with an event and end with a whole one."""
        rest = b""
        for block in read_blocks(self.path, BLOCK_BYTES):
            text = rest + block
            first, last = text.find(b"\nE "), text.rfind(b"\nE ")
            if last > first:
                yield text[first:last]
            rest = text[max(last, 0) :]
            if len(rest) > MAX_EVENT_BYTES:
                raise InputError(f"{self.path} has an event of more than {MAX_EVENT_BYTES >> 20} MB of text")
        if _END not in rest:
            raise InputError(f"{self.path} is cut short: it does not end with an END_EVENT_LISTING line")
        if rest.startswith(b"\nE "):
            yield rest

    def _note_cross_section(self, text: bytes) -> None:
        start = text.rfind(b"\nA 0 GenCrossSection " if self._is_version_3 else b"\nC ")
        if start >= 0:
            _, numbers = numbers_by_line(text[start + 1 :].partition(b"\n")[0] + b" 0", b"AC")
            value = float(numbers[2 if self._is_version_3 else 0])
            self.cross_section = value * pb if 0.0 < value < np.inf else self.cross_section

    def _parse(self, text: bytes) -> Batch:
        rows, numbers = numbers_by_line(text, b"EPUVW")
        event = np.cumsum(rows["letter"] == ord("E")) - 1
        events, particles, units, vertices, weights = (
            _Lines(kind, rows[picked], event[picked], numbers)
            for kind, picked in zip(
                ("event", "particle", "unit", "vertex", "weight"),
                (np.flatnonzero(rows["letter"] == letter) for letter in b"EPUVW"),
                strict=True,
            )
        )
        n_events, n_weights = len(events.event), max(1, len(self._weight_names))
        if self._is_version_3:
            record = _record_3(events, vertices, particles)
            weights, first_weight = weights.first_of_each_event(), np.zeros(n_events, np.int64)
            has_weights = weights.counts(n_events) > 0
        else:
            record = _record_2(events, vertices, particles)
            first_weight = 12 + events.integer(10)  # they follow a list of random states
            has_weights = events.integer(first_weight - 1) > 0
            weights = events.where(has_weights)
        values = np.ones((n_events, n_weights))
        values[has_weights] = weights.reals(first_weight[has_weights], n_weights)

        table = np.zeros(n_events, EVENTS.dtype)
        table["number"], table["weight"], table["trials"] = events.integer(0, 2**53), values[:, 0], 1
        batch = {"events": Table.per_event(table), "particles": particles_of(record, *_units(text, units, n_events))}
        if n_weights > 1:
            factors = np.divide(values, values[:, :1], out=np.ones_like(values), where=values[:, :1] != 0.0)
            columns = zip(self._weight_names[1:], factors.astype(np.float32).T[1:], strict=True)
            batch["variations"] = Table.from_columns(dict(columns))
        return batch


def _weight_names(opening: bytes, is_version_3: bool) -> list[str]:
    """The names that the file gives its weights, made fit to name columns."""
    if is_version_3:
        line = re.search(rb"\nW ([^\r\n]*)", opening.partition(b"\nE ")[0])
        names = line[1].strip().split(rb"\|") if line else []
    else:
        line = re.search(rb"\nN ([^\r\n]*)", opening)
        names = re.findall(rb'"([^"]*)"', line[1]) if line else []
    texts = [name.decode(errors="replace").replace("/", "_") for name in names]
    return [text if text.strip(".") and texts.count(text) == 1 else f"{text}#{i}" for i, text in enumerate(texts)]


def _units(text: bytes, lines: _Lines, n_events: int) -> tuple[Array, Array]:
    """Each event's units of momentum and of length. Without a unit line they are GeV and mm."""
    places = lines.rows["start"][:, None] + np.arange(2, 8)
    names = np.frombuffer(text, np.uint8).take(places, mode="clip").view("S6")[:, 0]
    require(np.isin(names, list(_UNITS)), lines.event, "has units other than GEV or MEV, and MM or CM")
    units = np.tile(_UNITS[b"GEV MM"], (n_events, 1))
    for name, pair in _UNITS.items():
        units[lines.event[names == name]] = pair
    return units[:, 0], units[:, 1]


def _find(vertices: _Lines, wanted: Array, event: Array) -> Array:
    """The line of the vertex with each `wanted` identifier in its event."""
    keys, wanted_keys = (vertices.event << 32) + vertices.integer(0), (event << 32) + wanted
    order = np.argsort(keys, kind="stable")
    place = np.searchsorted(keys[order], wanted_keys)
    require(np.append(keys[order], 2**62)[place] == wanted_keys, event, "refers to a vertex that it does not have")
    return np.asarray(order.take(place))


def _record_3(events: _Lines, vertices: _Lines, particles: _Lines) -> Record:
    """From "E number vertices particles", "V id status [incoming] @ x y z t", "P id from pdg px py pz e m status".

    `from` is a vertex if negative. If positive it is the parent, whose vertex has no position of its own.
    """
    counts = particles.counts(len(events.event))
    require(counts == events.integer(2), events.event, "does not have as many particles as it states")
    offsets = offsets_of(counts)
    place = np.arange(offsets[-1]) - offsets[particles.event]
    require(particles.integer(0) == place + 1, particles.event, "has particles that are not numbered 1, 2, 3, ...")

    incoming = np.zeros(len(vertices.event), np.int64)
    has_incoming = vertices.rows["marked"] > 2
    incoming[has_incoming] = vertices.where(has_incoming).integer(2)

    parent, position = particles.integer(1), np.zeros((offsets[-1], 3))
    from_vertex = parent < 0
    vertex = _find(vertices, parent[from_vertex], particles.event[from_vertex])
    parent[from_vertex], position[from_vertex] = incoming[vertex], vertices.marked_position()[vertex]
    is_known = (parent >= 0) & (parent <= counts[particles.event])
    require(is_known, particles.event, "refers to a particle that it does not have")
    unplaced_root = (parent == 0) & ~position.any(axis=1)
    position[unplaced_root] = events.marked_position()[particles.event[unplaced_root]]
    return Record(offsets, particles.integer(2), particles.integer(8), parent - 1, particles.reals(3, 4), position)


def _record_2(events: _Lines, vertices: _Lines, particles: _Lines) -> Record:
    """From "V barcode id x y z t orphans outgoing", followed by "P barcode pdg px py pz e m status theta phi end".

    The orphans, which enter a vertex from nowhere, come first; `end` is the barcode of the vertex that ends a particle.
    """
    n_events = len(events.event)
    require(vertices.counts(n_events) == events.integer(7), events.event, "does not have as many vertices as it states")
    orphans = vertices.integer(6)
    listed, counts = orphans + vertices.integer(7), particles.counts(n_events)
    lines_before = np.searchsorted(particles.rows["start"], vertices.rows["start"])
    too_few = "does not have as many particles as it states"
    require(np.diff(lines_before, append=len(particles.event)) == listed, vertices.event, too_few)
    require(np.bincount(vertices.event, listed, n_events) == counts, events.event, too_few)

    offsets, vertex = offsets_of(counts), np.repeat(np.arange(len(listed)), listed)
    row = np.arange(offsets[-1])
    is_orphan = row - lines_before[vertex] < orphans[vertex]
    end = particles.integer(10)
    ending = np.flatnonzero(end)
    ended, first = np.unique(_find(vertices, end[ending], particles.event[ending]), return_index=True)
    incoming = np.full(len(listed), -1)
    incoming[ended] = (row - offsets[particles.event])[ending[first]]
    parent = np.where(is_orphan, -1, incoming[vertex])
    position = np.where(is_orphan[:, None], 0.0, vertices.reals(2, 3)[vertex])
    return Record(offsets, particles.integer(1), particles.integer(7), parent, particles.reals(2, 4), position)
