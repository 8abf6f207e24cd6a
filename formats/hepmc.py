"""HepMC2 (IO_GenEvent) and HepMC3 (Asciiv3) text files, streamed into "events", "particles" and "variations".

A block of events is parsed at once, several times faster than through pyhepmc, which is the tests' oracle.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import isclose
from pathlib import Path

import numpy as np

from tagbed.core.errors import InputError
from tagbed.core.schema.collision import EVENTS
from tagbed.core.tables import Array, Batch, Table, offsets_of
from tagbed.core.units import GeV, MeV, cm, mm, pb
from tagbed.formats.census import Census, joined
from tagbed.formats.named_weights import chosen_weight, column_names, nominal_weight, variations, with_columns_of
from tagbed.formats.records import BadEventError, Record, particles_of, require
from tagbed.formats.text import numbers_by_line, numbers_by_text, read_blocks

BLOCK_BYTES = 1 << 23
MAX_EVENT_BYTES = 1 << 27

_LISTING = re.compile(rb"HepMC::(Asciiv3|IO_GenEvent)-START_EVENT_LISTING")
_EVENT, _END = b"\nE ", b"-END_EVENT_LISTING"
_NAMES_2, _NAMES_3 = re.compile(rb"\nN ([^\r\n]*)"), re.compile(rb"\nW ([^\r\n]*)")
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


@dataclass
class _Listing:
    """One part of a file, from its START_EVENT_LISTING line on. Its first events settle the names of its weights."""

    is_version_3: bool
    header: bytes  # what stands before its first event
    names: list[str] = field(default_factory=list)
    nominal: int = 0
    census: Census = field(default_factory=Census)
    sum_of_weights: float = 0.0


class HepMCFile:
    """Iterate over it for batches. Each part of a concatenated file is read under its own header.

    Parameters
    ----------
    path
        The file, plain or gzipped.
    nominal_weight
        The name of the weight to use, if not the one that the generators' conventions point to.
    """

    def __init__(self, path: Path, nominal_weight: str | None = None) -> None:
        self.path, self._nominal_weight = path, nominal_weight
        self._listings: list[_Listing] = []
        if not _LISTING.search(next(read_blocks(path, 1 << 20), b"").partition(_EVENT)[0]):
            raise InputError(f"{path} is not a HepMC2, HepMC3 or Les Houches file, plain or gzipped")

    @property
    def census(self) -> Census:
        """Of the events read so far, with the last cross section that each part has stated."""
        return joined(self.path, [listing.census for listing in self._listings])

    @property
    def cross_section(self) -> float | None:
        """In pb, or None if the file has stated none so far."""
        return self.census.cross_section

    @property
    def states_running_sum(self) -> bool:
        """Whether the stated cross section is the sum of the weights so far, as MadGraph's is: only the last counts."""
        last = self._listings[-1]
        return last.census.events > 1 and isclose(last.census.cross_section or 0.0, last.sum_of_weights, rel_tol=1e-4)

    def __iter__(self) -> Iterator[Batch]:
        self._listings, first, done = [], None, 0
        for listing, text in self._sections():
            try:
                batch = self._parse(listing, text)
            except BadEventError as error:
                raise InputError(f"{self.path}: event {done + error.event + 1} (counted from 1) {error}") from None
            listing.census = _with_cross_section(listing, text).with_events(batch["particles"])
            listing.sum_of_weights += float(batch["events"]["weight"].sum())
            first = first or batch
            done += batch["events"].n_events
            yield with_columns_of(first, batch, self.path)
        self._check_one_sample(self._listings)

    def _check_one_sample(self, listings: list[_Listing]) -> None:
        joined(self.path, [listing.census for listing in listings])

    def _sections(self) -> Iterator[tuple[_Listing, bytes]]:
        """Pieces of whole events, each with the listing that it belongs to."""
        for piece, ends_file in self._pieces():
            continued, *started = _LISTING.split(piece)
            sections = [(b"", continued), *zip(started[::2], started[1::2], strict=True)]
            for place, (version, text) in enumerate(sections):
                header, opening, events = text.partition(_EVENT)
                if version:
                    self._check_one_sample(self._listings[:1] + self._listings[1:][-1:])
                    self._listings.append(_Listing(version == b"Asciiv3", header))
                if self._listings and (ends_file or place < len(sections) - 1) and _END not in text:
                    raise InputError(f"{self.path} is cut short: it lacks an END_EVENT_LISTING line")
                if opening:
                    yield self._listings[-1], opening + events

    def _pieces(self) -> Iterator[tuple[bytes, bool]]:
        """The text, cut before the start of an event now and then, and whether each piece is the last."""
        rest = b""
        for block in read_blocks(self.path, BLOCK_BYTES):
            rest += block
            if (cut := rest.rfind(_EVENT)) > 0:
                yield rest[:cut], False
                rest = rest[cut:]
            if len(rest) > MAX_EVENT_BYTES:
                raise InputError(f"{self.path} has an event of more than {MAX_EVENT_BYTES >> 20} MB of text")
        yield rest, True

    def _parse(self, listing: _Listing, text: bytes) -> Batch:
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
        n_events = len(events.event)
        if listing.is_version_3:
            record = _record_3(events, vertices, particles)
            weights = weights.first_of_each_event()
            first_weight, n_weights = np.zeros(len(weights.event), np.int64), weights.rows["count"]
        else:
            record = _record_2(events, vertices, particles)
            first_weight = 12 + events.integer(10)  # they follow a list of random states
            n_weights = events.integer(first_weight - 1)
            require(first_weight + n_weights <= events.rows["count"], events.event, "has fewer weights than it states")
            given = n_weights > 0
            weights, first_weight, n_weights = events.where(given), first_weight[given], n_weights[given]

        is_first = not listing.names
        if is_first:
            listing.names = _weight_names(listing, text, int(n_weights[0]) if len(n_weights) else 1)
        require(n_weights == len(listing.names), weights.event, "does not have one weight for each name")
        if not listing.is_version_3 and any(_quoted(line) != listing.names for line in set(_NAMES_2.findall(text))):
            raise BadEventError(0, "or one soon after it does not have the first event's names of weights")
        values = np.ones((n_events, len(listing.names)))
        values[weights.event] = weights.reals(first_weight, len(listing.names))
        if is_first:
            listing.nominal = self._nominal(listing, values)

        table = np.zeros(n_events, EVENTS.dtype)
        table["number"], table["weight"], table["trials"] = events.integer(0, 2**53), values[:, listing.nominal], 1
        batch = {"events": Table.per_event(table), "particles": particles_of(record, *_units(text, units, n_events))}
        return batch | variations(column_names(listing.names), values, listing.nominal)

    def _nominal(self, listing: _Listing, values: Array) -> int:
        if self._nominal_weight is not None:
            return chosen_weight(listing.names, self._nominal_weight)
        # HepMC2 sorts the weights by name, and a HepMC3 file in that order may have been converted from it.
        in_given_order = listing.is_version_3 and listing.names != sorted(listing.names)
        return nominal_weight(self.path, listing.names, values, in_given_order)


def _quoted(line: bytes) -> list[str]:
    return re.findall(r'"([^"]*)"', line.decode(errors="replace"))


def _weight_names(listing: _Listing, events: bytes, n_weights: int) -> list[str]:
    """A name for each weight of the first event, which is empty where the file gives none."""
    if not listing.is_version_3:
        names = _quoted(line[1]) if (line := _NAMES_2.search(events)) else []
    elif line := _NAMES_3.search(listing.header):
        # The library writes "\|" between names, which may then hold spaces, and also reads names between spaces.
        text = line[1].decode(errors="replace").strip()
        names = text.split("\\|")
        if len(names) < n_weights:
            names = text.replace("\\|", " ").split()
    else:
        names = []
    return names + [""] * (n_weights - len(names))


def _with_cross_section(listing: _Listing, events: bytes) -> Census:
    """The listing's census with the last cross section that these events state, if they state one.

    HepMC2 has "C value error". HepMC3 has "value error accepted attempted", and may add a pair for each further weight.
    """
    mark = b"\nA 0 GenCrossSection " if listing.is_version_3 else b"\nC "
    if (start := events.rfind(mark)) < 0:
        return listing.census
    lines, numbers = numbers_by_text([events[start + len(mark) :].partition(b"\n")[0]])
    words = np.append(numbers[: lines["count"][0]], [0.0, 0.0])
    place = 2 + 2 * listing.nominal if listing.nominal else 0
    value, error = words[place : place + 2] if place + 1 < len(words) and words[place] > 0.0 else words[:2]
    if not 0.0 < value < np.inf:
        return listing.census
    relative_error = float(error / value) if 0.0 < error < np.inf else 0.0
    return replace(listing.census, cross_section=float(value * pb), relative_error=relative_error)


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
