"""What the header of a Les Houches file says: its beams, its processes, what its weights mean, and any jet merging."""

import html
import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tagbed.core.errors import InputError
from tagbed.core.tables import Array
from tagbed.formats.census import Census
from tagbed.formats.records import require
from tagbed.formats.text import numbers_by_text

# The values of |IDWTUP| (hep-ph/0109068), by what gives the cross section.
_MEAN_OF_EACH_PROCESS, _STATED_FOR_EACH_PROCESS, _STATED, _MEAN = 1, 2, 3, 4

# The words of the <init> block's first line, and of each process's line.
_BEAM_1, _BEAM_2, _ENERGY_1, _ENERGY_2, _, _, _, _, _IDWTUP, _N_PROCESSES, _INIT_WORDS = range(11)
_CROSS_SECTION, _ERROR, _, _PROCESS_ID, _PROCESS_WORDS = range(5)

_INIT = re.compile(rb".*<init(?:\s[^>]*)?>([^<#]*)", re.DOTALL)
_DECLARED_WEIGHT = re.compile(rb"<weight(?:info)?(\s[^>]*)>")
_NAME = re.compile(rb"""\s(?:id|name)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]*))""")
# A line "VALUE = KEY" of MadGraph's run card.
_CARD_LINE = re.compile(rb"^[ \t]*([^\s#=!]+)[ \t]*=[ \t]*(ickkw|ktdurham|ptlund|event_norm)\b", re.MULTILINE | re.I)
_SCHEMES = {1: "MLM", 2: "CKKW", 3: "FxFx", 4: "UNLOPS"}  # by the card's ickkw
_BORN_PARTONS = re.compile(rb"""<event\s[^>]*npNLO\s*=\s*["']\s*(-?\d+)""")


@dataclass(frozen=True)
class Header:
    beams: tuple[int, int]  # PDG codes, along +z and -z
    sqrt_s: float
    strategy: int  # |IDWTUP|
    processes: Array  # [process, word]
    weight_names: list[str]  # those that it declares, in order
    rules_out_merging: bool

    @property
    def is_by_process(self) -> bool:
        """Whether the events of each process are normalised apart."""
        return self.strategy in (_MEAN_OF_EACH_PROCESS, _STATED_FOR_EACH_PROCESS) and len(self.processes) > 1

    def process_index(self, process_id: Array) -> Array:
        """For each event's IDPRUP, the line of its process, or 0 if all are normalised together."""
        if not self.is_by_process:
            return np.zeros(len(process_id), np.int64)
        matches = process_id[:, None] == self.processes[:, _PROCESS_ID]
        require(matches.any(axis=1), np.arange(len(process_id)), "is of a process that the <init> block does not list")
        return np.asarray(matches.argmax(axis=1))


def weight_name(attributes: bytes) -> str:
    """The id or name among the attributes of a weight's tag, or an empty one."""
    found = _NAME.search(attributes)
    return html.unescape(b"".join(found.groups(b"")).decode(errors="replace")) if found else ""


def read_header(path: Path, text: bytes) -> Header:
    """From the text up to </init>. A sample that was made for jet merging is refused."""
    found = _INIT.match(text)
    lines, numbers = numbers_by_text([found[1] if found else b""])
    words = numbers[: lines["count"][0]]
    n_processes = words[_N_PROCESSES] if len(words) >= _INIT_WORDS else 0
    is_whole = 1 <= n_processes <= (len(words) - _INIT_WORDS) // _PROCESS_WORDS
    if not is_whole or not np.isfinite(words[: _INIT_WORDS + _PROCESS_WORDS * int(n_processes)]).all():
        raise InputError(f"{path} has an <init> block that cannot be read")
    if abs(words[_IDWTUP]) not in range(_MEAN_OF_EACH_PROCESS, _MEAN + 1):
        raise InputError(f"{path} has IDWTUP = {words[_IDWTUP]:g} in its <init> block, where the format has ±1 to ±4")
    if not abs(words[_BEAM_1]) == abs(words[_BEAM_2]) == 2212 or not words[_ENERGY_1] == words[_ENERGY_2] > 0.0:
        raise InputError(f"{path} is not for two proton beams of equal energy")

    card = {key.lower(): value.lower() for value, key in _CARD_LINE.findall(text)}
    lines, numbers = numbers_by_text([card.get(key, b"nan") for key in (b"ickkw", b"ktdurham", b"ptlund")])
    ickkw, kt_cut, lund_cut = numbers[lines["first"]]
    if ickkw > 0 or kt_cut > 0 or lund_cut > 0:
        raise _merged(path, _SCHEMES.get(ickkw, "CKKW-L"))
    # Whatever IDWTUP says, MadGraph's weights add up to the cross section if its card asks for that.
    strategy = _STATED if card.get(b"event_norm", b"").strip(b"'\"") == b"sum" else int(abs(words[_IDWTUP]))
    return Header(
        (int(words[_BEAM_1]), int(words[_BEAM_2])),
        2.0 * float(words[_ENERGY_1]),
        strategy,
        words[_INIT_WORDS:][: _PROCESS_WORDS * int(n_processes)].reshape(-1, _PROCESS_WORDS).copy(),
        [weight_name(attributes) for attributes in _DECLARED_WEIGHT.findall(text)],
        bool(ickkw == 0),
    )


def check_unmerged(path: Path, header: Header, events: bytes) -> None:
    """Refuse events that carry what only a jet merging needs, as those of a file without its run card may."""
    if header.rules_out_merging:
        return
    if b"npNLO" in events and len(set(_BORN_PARTONS.findall(events))) > 1:
        raise _merged(path, "FxFx or UNLOPS")
    if any(mark in events for mark in (b"<clustering", b"<mergeinfo", b"pt_clust_")):
        raise _merged(path, "MLM or CKKW")


def _merged(path: Path, scheme: str) -> InputError:
    return InputError(
        f"{path} was made for {scheme} jet merging, which tagbed's shower does not do, so jets would count twice: "
        "shower it elsewhere and bring the HepMC file"
    )


class WeightSums:
    """The sums over the events under one header, from which their normalisation follows."""

    def __init__(self, header: Header) -> None:
        self.header = header
        self._events, self._sums, self._squares = np.zeros((3, len(header.processes) if header.is_by_process else 1))
        self._all_unit = True

    def add(self, process_id: Array, weight: Array) -> None:
        index, size = self.header.process_index(process_id), len(self._events)
        self._events += np.bincount(index, minlength=size)
        self._sums += np.bincount(index, weight, size)
        self._squares += np.bincount(index, weight**2, size)
        self._all_unit &= bool(np.all(np.abs(weight) == 1.0))

    def normalisation(self, path: Path) -> tuple[Array, Census]:
        """The factor on the weights of each process that makes the mean of all weights the cross section, and that.

        For N events, of which process i has n_i with the sum of weights S_i, and the stated cross section s_i:

            IDWTUP = ±1: N / n_i     ±2: N s_i / S_i     ±3: N sum(s_i) / sum(S_i)     ±4: 1

        Weights that are all ±1 are not in pb whatever IDWTUP says, so they take the stated cross section too.
        """
        processes, total, present = self.header.processes, self._events.sum(), self._events > 0
        stated = processes[:, _CROSS_SECTION]
        stated = stated if self.header.is_by_process else stated.sum(keepdims=True)
        is_stated = stated.sum() > 0.0
        error = math.hypot(*processes[:, _ERROR]) / stated.sum() if is_stated else 0.0
        scale = np.ones(len(stated))
        if self.header.strategy in (_MEAN_OF_EACH_PROCESS, _MEAN) and not self._all_unit and total:
            scale[present] = total / self._events[present]
            means = self._sums[present] / self._events[present]
            variances = (self._squares[present] / self._events[present] - means**2) / self._events[present]
            if means.sum():
                error = math.hypot(error, math.sqrt(max(variances.sum(), 0.0)) / means.sum())
        elif is_stated and total:
            if np.any((self._sums[present] == 0.0) | (stated[present] * self._sums[present] < 0.0)):
                raise InputError(f"{path} has weights whose sum lacks the sign of the cross section that it states")
            scale[present] = total * stated[present] / self._sums[present]
        else:
            return scale, Census(events=int(total))
        return scale, Census(float(scale @ self._sums / total), float(error), int(total))
