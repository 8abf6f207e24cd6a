"""Les Houches event files (hep-ph/0609017), streamed into "events", "partons" and "variations".

A block of events is parsed at once, over twice as fast as through pylhe, which is the tests' oracle.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from tagbed.core.errors import InputError
from tagbed.core.schema.collision import EVENTS, INCOMING, OUTGOING, PARTONS, RESONANCE
from tagbed.core.tables import Array, Batch, Table, offsets_of, ranges
from tagbed.formats.census import Census, joined
from tagbed.formats.lhe_header import Header, WeightSums, check_unmerged, read_header, weight_name
from tagbed.formats.named_weights import chosen_weight, column_names, variations, with_columns_of
from tagbed.formats.records import BadEventError, require
from tagbed.formats.text import numbers_by_text, read_blocks

BLOCK_BYTES = 1 << 22
MAX_SECTION_BYTES = 1 << 27  # of the header, or of one event
MAX_PARTONS = 500  # the format's own limit

# Numbers are printed with six digits or more.
_TOLERANCE = 1e-4

_START, _END = b"<LesHouchesEvents", b"</LesHouchesEvents>"
_EVENT = re.compile(rb"<event(?:\s[^>]*)?>([^<#]*)")
_NAMED_WEIGHT = re.compile(rb"<(?:wgt|weight)\b([^>]*)>([^<]*)")
_WEIGHT_LIST = re.compile(rb"<weights(?:\s[^>]*)?>([^<]*)")
_FIRST_WEIGHT = "XWGTUP"  # the format's name for the weight on an event's first line

# The words of an event's first line and of each particle's line.
_COUNT, _PROCESS, _WEIGHT, _SCALE, _, _, _EVENT_WORDS = range(7)
_PDG_ID, _STATUS, _MOTHER, _, _COLOUR, _ANTICOLOUR, _PX, _PY, _PZ, _ENERGY, _MASS, _, _, _PARTON_WORDS = range(14)


def is_lhe(path: Path) -> bool:
    """Whether a file, plain or gzipped, opens as a Les Houches file does."""
    return _START in next(read_blocks(path, 1 << 16), b"")


class _FurtherWeights:
    """Those that an event has in <wgt> tags and in a <weights> list. All under one header must be like the first."""

    def __init__(self, header: Header, events: bytes) -> None:
        event = events.partition(b"</event>")[0]
        self._tags = [attributes for attributes, _ in _NAMED_WEIGHT.findall(event)]
        self._listed = sum(len(text.split()) for text in _WEIGHT_LIST.findall(event))
        is_declared = len(header.weight_names) == self._listed
        listed = header.weight_names if is_declared else [str(place + 1) for place in range(self._listed)]
        self.names = [*map(weight_name, self._tags), *listed]

    def values(self, text: bytes, n_events: int) -> Array:
        """[event, name]."""
        pieces, lists = _NAMED_WEIGHT.split(text), _WEIGHT_LIST.findall(text)
        tags, tagged = pieces[1::3], pieces[2::3]
        lines, numbers = numbers_by_text([*tagged, *lists])
        sizes = np.repeat([1, self._listed], [len(tagged), len(lists)])
        is_listed = sizes[len(tagged) :].sum() == n_events * self._listed
        if tags != self._tags * n_events or not is_listed or not np.array_equal(lines["count"], sizes):
            raise BadEventError(0, "or one soon after it does not have the first event's list of weights")
        from_tags = numbers[: len(tagged)].reshape(n_events, len(self._tags))
        values = np.hstack([from_tags, numbers[len(tagged) : sizes.sum()].reshape(n_events, self._listed)])
        require(np.isfinite(values).all(axis=1), np.arange(n_events), "has a weight that is not a finite number")
        return values


class LHEFile:
    """Iterate over it for batches, whose events are numbered from 0 and whose weights average to the cross section.

    Opening reads the file through once, to normalise the weights and to refuse a bad file before any work is done.
    Each part of a concatenated file is read under its own header.

    Parameters
    ----------
    path
        The file, plain or gzipped.
    nominal_weight
        The id of a further weight to use in place of that on each event's first line.
    """

    def __init__(self, path: Path, nominal_weight: str | None = None) -> None:
        self.path, self._nominal_weight = path, nominal_weight
        if not is_lhe(path):
            raise InputError(f"{path} is not a Les Houches file, plain or gzipped")
        parts: list[WeightSums] = []
        done = 0
        for header, text in self._sections():
            if not parts or header is not parts[-1].header:
                parts.append(WeightSums(header))
            check_unmerged(path, header, text)
            with self._naming_events(done):
                _, first, numbers = _events(text)
                parts[-1].add(numbers[first + _PROCESS], numbers[first + _WEIGHT])
            done += len(first)
        if not parts:
            raise InputError(f"{path} holds no events")
        if len({(part.header.beams, part.header.sqrt_s) for part in parts}) > 1:
            raise InputError(f"{path} joins parts with different beams: simulate each part as a file of its own")
        self.beams, self.sqrt_s = parts[0].header.beams, parts[0].header.sqrt_s  # PDG codes, and GeV
        self._parts = [part.normalisation(path) for part in parts]
        self._read: list[Census] = []
        joined(path, [census for _, census in self._parts])  # refuses parts whose cross sections differ

    @property
    def census(self) -> Census:
        """Of the events read so far."""
        return joined(self.path, self._read)

    def __iter__(self) -> Iterator[Batch]:
        parts, current, first, done = iter(self._parts), None, None, 0
        self._read = []
        for header, text in self._sections():
            if header is not current:
                current, further, (scale, census) = header, _FurtherWeights(header, text), next(parts)
                self._read.append(replace(census, events=0))
            with self._naming_events(done):
                batch = self._parse(text, done, header, scale, further)
            first = first or batch
            self._read[-1] = self._read[-1].with_events(batch["partons"])
            done += batch["events"].n_events
            yield with_columns_of(first, batch, self.path)
        joined(self.path, self._read)  # refuses parts whose particles differ

    @contextmanager
    def _naming_events(self, done: int) -> Iterator[None]:
        try:
            yield
        except BadEventError as error:
            raise InputError(f"{self.path}: event {done + error.event + 1} (counted from 1) {error}") from None

    def _sections(self) -> Iterator[tuple[Header, bytes]]:
        """Pieces of whole events, each with the header that it stands under."""
        rest, header = b"", None
        for block in read_blocks(self.path, BLOCK_BYTES):
            rest += block
            while header is not None or b"</init>" in rest:
                if header is None:
                    text, _, rest = rest.partition(b"</init>")
                    header = read_header(self.path, text)
                body, next_part, rest = rest.partition(_START)
                events, closing, tail = body.rpartition(b"</event>")
                if b"</init>" in events:
                    raise InputError(f"{self.path} has a second <init> block among its events")
                if closing:
                    yield header, events + closing
                if not next_part:
                    rest = tail
                    break
                self._check_closed(tail)
                header = None
            if len(rest) > MAX_SECTION_BYTES:
                raise InputError(f"{self.path} has a header or an event of more than {MAX_SECTION_BYTES >> 20} MB")
        self._check_closed(b"" if header is None else rest)

    def _check_closed(self, after_last_event: bytes) -> None:
        if _END not in after_last_event or _EVENT.search(after_last_event):
            raise InputError(f"{self.path} is cut short: it lacks a closing </init>, </event> or </LesHouchesEvents>")

    def _parse(self, text: bytes, first_number: int, header: Header, scale: Array, further: _FurtherWeights) -> Batch:
        counts, first, numbers = _events(text)
        event = np.repeat(np.arange(len(counts)), counts)
        words = numbers[ranges(first + _EVENT_WORDS, counts * _PARTON_WORDS)].reshape(-1, _PARTON_WORDS)
        names = [_FIRST_WEIGHT, *further.names]
        weights = np.column_stack([numbers[first + _WEIGHT], further.values(text, len(counts))])
        nominal = 0 if self._nominal_weight is None else chosen_weight(names, self._nominal_weight)
        events = np.zeros(len(counts), EVENTS.dtype)
        events["number"], events["trials"] = first_number + np.arange(len(counts)), 1
        events["weight"] = weights[:, nominal] * scale[header.process_index(numbers[first + _PROCESS])]
        batch = {"events": Table.per_event(events), "partons": _partons(words, event, numbers[first + _SCALE])}
        return batch | variations([f"lhe_{column}" for column in column_names(names)], weights, nominal)


def _events(text: bytes) -> tuple[Array, Array, Array]:
    """Each event's number of particles and where its words start, and all words."""
    lines, numbers = numbers_by_text(_EVENT.findall(text))
    event, first = np.arange(len(lines)), lines["first"]
    if len(lines) != text.count(b"</event>"):
        raise BadEventError(0, "or one soon after it lacks its opening or its closing tag")
    require(lines["count"] >= _EVENT_WORDS, event, "has a first line that is too short")
    counts = numbers[first + _COUNT]
    require(np.isin(counts, np.arange(3, MAX_PARTONS + 1)), event, f"does not state 3 to {MAX_PARTONS} particles")
    require(lines["count"] >= _EVENT_WORDS + _PARTON_WORDS * counts, event, "has fewer particles than it states")
    require(np.isfinite(numbers[first + _WEIGHT] + numbers[first + _SCALE]), event, "has a bad weight or scale")
    return counts.astype(np.int64), first, numbers


def _partons(words: Array, event: Array, scale: Array) -> Table:
    """The table of the particles' words. Beams, space-like lines and entries for documentation are dropped."""
    require(np.isfinite(words[:, : _MASS + 1].sum(axis=1)), event, "has a value that is not a finite number")
    codes = words[:, :_PX]
    require(np.all((codes == np.rint(codes)) & (np.abs(codes) < 2**31), axis=1), event, "has a bad code or index")
    status, mother = words[:, _STATUS], words[:, _MOTHER].astype(np.int64)
    counts = np.bincount(event)
    require((mother >= 0) & (mother <= counts[event]), event, "names a mother that it does not have")
    parent = offsets_of(counts)[event] + mother - 1
    parent[(mother == 0) | (status[parent] != RESONANCE)] = -1

    # Rows are sorted by the number of resonances above them, after the incoming pair.
    rank, ancestor = np.where(status == INCOMING, -1 - (words[:, _PZ] > 0.0), 0), parent
    while np.any(ancestor >= 0):
        rank += ancestor >= 0
        require(rank <= counts[event], event, "has a particle that is its own ancestor")
        ancestor = np.where(ancestor >= 0, parent[ancestor], -1)
    order = np.lexsort((rank, event))
    order = order[np.isin(status[order], (INCOMING, OUTGOING, RESONANCE))]
    offsets = offsets_of(np.bincount(event[order], minlength=len(counts)))
    place = np.full(len(words) + 1, -1)  # the last entry serves the parent -1
    place[order] = np.arange(len(order)) - offsets[event[order]]

    rows, words, event = np.zeros(len(order), PARTONS.dtype), words[order], event[order]
    for name, word in (("pdg_id", _PDG_ID), ("status", _STATUS), ("mass", _MASS), ("energy", _ENERGY)):
        rows[name] = words[:, word]
    rows["px"], rows["py"], rows["pz"] = words[:, _PX:_ENERGY].T
    rows["parent"] = place[parent[order]]
    rows["colour"], rows["anticolour"] = _renumbered(words[:, _COLOUR:_PX].astype(np.int64), event).T
    table = Table(rows, offsets)
    _check_physics(table)
    energies = rows["energy"][offsets[:-1]], rows["energy"][offsets[:-1] + 1]
    rows["scale"] = np.where(scale > 0.0, scale, 2.0 * np.sqrt(energies[0] * energies[1]))[event]
    return table


def _renumbered(tags: Array, event: Array) -> Array:
    """Colour tags [row, 2], counted from 1 in each event."""
    require(np.all(tags >= 0, axis=1), event, "has a colour sextet")
    keys = (event[:, None] << 32) + tags
    distinct = np.unique(keys[tags > 0])
    return np.where(tags > 0, np.searchsorted(distinct, keys) - np.searchsorted(distinct, event << 32)[:, None] + 1, 0)


def _check_physics(partons: Table) -> None:
    """Refuse what a shower could not take."""
    event, events = partons.event_index, np.arange(partons.n_events)
    incoming, outgoing, pdg_id = partons["status"] == INCOMING, partons["status"] == OUTGOING, partons["pdg_id"]

    def total(values: Array) -> Array:
        return np.bincount(event, values, partons.n_events)

    head_on = (total(incoming) == 2) & (total(incoming & (partons["pz"] > 0.0)) == 1)
    require(head_on, events, "does not have one incoming parton from each side")
    is_gluon, is_quark = pdg_id == 21, (np.abs(pdg_id) <= 6) & (pdg_id != 0)
    require(~incoming | is_gluon | (is_quark & (np.abs(pdg_id) < 6)), event, "does not start from quarks or gluons")

    sign, energy = outgoing - incoming.astype(np.float64), partons["energy"]
    imbalance = np.max([np.abs(total(sign * partons[name])) for name in ("px", "py", "pz", "energy")], axis=0)
    require(imbalance <= _TOLERANCE * total(incoming * energy), events, "does not conserve energy and momentum")
    on_shell = np.sqrt(sum(partons[name] ** 2 for name in ("px", "py", "pz", "mass")))
    require(~outgoing | (np.abs(on_shell - energy) < 10.0 * _TOLERANCE * energy), event, "has a mass that does not fit")

    colour, anticolour = partons["colour"], partons["anticolour"]
    fits = ((colour > 0) == (is_gluon | is_quark & (pdg_id > 0))) & (
        (anticolour > 0) == (is_gluon | is_quark & (pdg_id < 0))
    )
    require((sign == 0.0) | fits, event, "has a particle whose colour tags do not fit its PDG code")
    starts, ends = np.where(incoming, anticolour, colour), np.where(incoming, colour, anticolour)
    keys = [((event << 32) + tags)[(tags > 0) & (sign != 0.0)] for tags in (starts, ends)]
    lines, uses = np.unique(np.concatenate(keys), return_counts=True)
    require((uses == 2) & np.isin(lines, keys[0]) & np.isin(lines, keys[1]), lines >> 32, "has an open colour line")
