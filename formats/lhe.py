"""Les Houches event files (hep-ph/0609017), streamed into "events", "partons" and "variations"."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tagbed.core.errors import InputError
from tagbed.core.schema.collision import EVENTS, INCOMING, OUTGOING, PARTONS, RESONANCE
from tagbed.core.tables import Array, Batch, Table, offsets_of, ranges
from tagbed.formats.records import BadEventError, require
from tagbed.formats.text import numbers_by_line, read_blocks

BLOCK_BYTES = 1 << 22
MAX_SECTION_BYTES = 1 << 27  # of the header, or of one event
MAX_PARTONS = 500  # the format's own limit

# Numbers are printed with six digits or more.
_TOLERANCE = 1e-4

_INIT = re.compile(rb".*<init(?:\s[^>]*)?>([^<#]*)", re.DOTALL)
_EVENT = re.compile(rb"<event(?:\s[^>]*)?>([^<#]*)")
_NAMED_WEIGHT = re.compile(rb"""<wgt\s[^>]*?id\s*=\s*["']([^"']*)["'][^>]*>([^<]*)""")
_ONE_LINE = bytes.maketrans(b"\ndD", b" ee")  # Fortran may write exponents with a D

# The words of an event's first line and of each particle's line.
_COUNT, _, _WEIGHT, _SCALE, _, _, _EVENT_WORDS = range(7)
_PDG_ID, _STATUS, _MOTHER, _, _COLOUR, _ANTICOLOUR, _PX, _PY, _PZ, _ENERGY, _MASS, _, _, _PARTON_WORDS = range(14)


def is_lhe(path: Path) -> bool:
    """Whether a file, plain or gzipped, opens as a Les Houches file does."""
    return b"<LesHouchesEvents" in next(read_blocks(path, 1 << 16), b"")


def _numbers(texts: list[bytes]) -> tuple[Array, Array]:
    """The numbers of each text, as `numbers_by_line` gives them."""
    return numbers_by_line(b"\0".join([b"", *texts]).translate(_ONE_LINE).replace(b"\0", b"\nE "), b"E")


class LHEFile:
    """Iterate over it for batches, whose events are numbered from 0. `sqrt_s` is the file's collision energy in GeV.

    Opening reads the file through once. That refuses a truncated file before any work is done, and scales the weights
    so that their mean is the stated cross section, whichever convention the file follows.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        if not is_lhe(path):
            raise InputError(f"{path} is not a Les Houches file, plain or gzipped")
        sections = self._sections()
        self.sqrt_s, stated = self._beams_and_cross_section(next(sections))
        total, count, self._weight_names = 0.0, 0, []
        for text in sections:
            if count == 0:
                self._weight_names = [name for name, _ in _NAMED_WEIGHT.findall(text.partition(b"</event>")[0])]
            try:
                _, first, numbers = _events(text)
            except BadEventError as error:
                raise self._refusal(count, error) from None
            total, count = total + float(numbers[first + _WEIGHT].sum()), count + len(first)
        if count == 0:
            raise InputError(f"{path} holds no events")
        self._weight_scale = stated * count / total if stated > 0.0 and total > 0.0 else 1.0

    def __iter__(self) -> Iterator[Batch]:
        sections, done = self._sections(), 0
        next(sections)
        for text in sections:
            try:
                batch = self._parse(text, done)
            except BadEventError as error:
                raise self._refusal(done, error) from None
            done += batch["events"].n_events
            yield batch

    def _refusal(self, done: int, error: BadEventError) -> InputError:
        return InputError(f"{self.path}: event {done + error.event + 1} (counted from 1) {error}")

    def _sections(self) -> Iterator[bytes]:
        """The text up to the end of the init block, then pieces of whole events."""
        rest, closing = b"", b"</init>"
        for block in read_blocks(self.path, BLOCK_BYTES):
            rest += block
            if closing == b"</init>" and closing in rest:
                header, _, rest = rest.partition(closing)
                closing = b"</event>"
                yield header
            if closing == b"</event>" and closing in rest:
                events, _, rest = rest.rpartition(closing)
                yield events + closing
            if len(rest) > MAX_SECTION_BYTES:
                raise InputError(f"{self.path} has a header or an event of more than {MAX_SECTION_BYTES >> 20} MB")
        if closing == b"</init>" or b"</LesHouchesEvents>" not in rest or _EVENT.search(rest):
            raise InputError(f"{self.path} is cut short: it lacks a closing </init>, </event> or </LesHouchesEvents>")

    def _beams_and_cross_section(self, header: bytes) -> tuple[float, float]:
        found = _INIT.match(header)
        lines, numbers = _numbers([found[1] if found else b""])
        words = numbers[: lines["count"][0]]
        if len(words) < 14 or not np.isfinite(words[:14]).all() or not 1 <= words[9] <= (len(words) - 10) // 4:
            raise InputError(f"{self.path} has an <init> block that cannot be read")
        if not words[0] == words[1] == 2212 or not words[2] == words[3] > 0.0:
            raise InputError(f"{self.path} is not for two proton beams of equal energy")
        return 2.0 * float(words[2]), float(words[10::4][: int(words[9])].sum())

    def _parse(self, text: bytes, first_number: int) -> Batch:
        counts, first, numbers = _events(text)
        event = np.repeat(np.arange(len(counts)), counts)
        words = numbers[ranges(first + _EVENT_WORDS, counts * _PARTON_WORDS)].reshape(-1, _PARTON_WORDS)
        weight = numbers[first + _WEIGHT]
        events = np.zeros(len(counts), EVENTS.dtype)
        events["number"], events["trials"] = first_number + np.arange(len(counts)), 1
        events["weight"] = weight * self._weight_scale
        batch = {"events": Table.per_event(events), "partons": _partons(words, event, numbers[first + _SCALE])}
        if self._weight_names:
            batch["variations"] = _variations(text, self._weight_names, weight)
        return batch


def _events(text: bytes) -> tuple[Array, Array, Array]:
    """Each event's number of particles and where its words start, and all words."""
    lines, numbers = _numbers(_EVENT.findall(text))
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


def _variations(text: bytes, names: list[bytes], weight: Array) -> Table:
    """The weights of the rwgt blocks as factors, in columns lhe_ID."""
    found = np.array(_NAMED_WEIGHT.findall(text)).reshape(-1, 2)
    if len(found) != len(weight) * len(names) or np.any(found[:, 0].reshape(-1, len(names)) != names):
        raise BadEventError(0, "or one soon after it does not have the first event's list of weights")
    lines, numbers = _numbers(found[:, 1].tolist())
    values = np.where(lines["count"] == 1, numbers[lines["first"]], np.nan).reshape(len(weight), len(names))
    require(np.isfinite(values.sum(axis=1)), np.arange(len(weight)), "has a weight that is not a finite number")
    factors = np.divide(values, weight[:, None], out=np.ones_like(values), where=weight[:, None] != 0.0)
    columns = ("lhe_" + name.decode(errors="replace").replace("/", "_") for name in names)
    return Table.from_columns(dict(zip(columns, factors.astype(np.float32).T, strict=True)))
