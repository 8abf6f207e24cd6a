"""Whether the files of `tagbed calibrate` belong together: distinct collisions, the right sides and one detector."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tagbed.commands.calibration_files import File
from tagbed.core.errors import InputError
from tagbed.core.tables import Array, Table, offsets_of

_JET_VALUES = ("pt", "eta", "phi")
_FALSE_ALARM = 1e-3  # the most probability that independent events are taken for copies of one collision
_MISALIGNMENT = 1.0  # mm, the largest that `conditions.misalignment` allows; a layer that is further off was moved
_MIXERS = np.array([0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)  # of SplitMix64


def check_files(data: Sequence[File], simulation: Sequence[File]) -> None:
    """Refuse files that would give a wrong result together."""
    files = [*data, *simulation]
    _check_numbers([file for file in files if file.has_unique_numbers])
    _check_jets(files)
    _check_roles(simulation)
    _check_detectors([file for file in files if file.description])


def _hashed(columns: Sequence[Array]) -> Array:
    """64 bits for each row of some columns of whole numbers."""
    key = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        key ^= column.astype(np.uint64)
        for mixer in _MIXERS:
            key = (key ^ (key >> np.uint64(30))) * mixer
        key ^= key >> np.uint64(31)
    return key


def _repeats(keys: Array) -> Array:
    """The positions [pair, (earlier, later)] of each key that occurred before, and of its last occurrence."""
    order = np.argsort(keys, kind="stable")
    pairs = np.c_[order[:-1], order[1:]]
    return np.asarray(pairs[keys[pairs[:, 0]] == keys[pairs[:, 1]]])


def _refusal(files: Sequence[File], pairs: Array, evidence: str) -> InputError:
    """The error for pairs of events, which are counted through all files. It names the files of the first pair."""
    starts = offsets_of(np.array([len(file.weight) for file in files]))
    pairs = pairs[np.argsort(pairs[:, 1])]
    owners = np.searchsorted(starts, pairs, side="right") - 1
    (first, second), count = owners[0], np.all(owners == owners[0], axis=1).sum()
    if first != second:
        return InputError(f"{files[first].path} and {files[second].path} share {count} collisions: {evidence}")
    earlier, later = pairs[0] - starts[first]
    return InputError(
        f"{files[first].path} repeats {count} of its collisions, first in rows {earlier} and {later}, counted from 0: "
        f"{evidence}. Remove the duplicates"
    )


def _check_numbers(files: Sequence[File]) -> None:
    """Run and event numbers name the collisions of recorded data and of tagbed's samples, however reconstructed."""
    if not files:
        return
    keys, events, start = [], [], 0
    for file in files:
        key = _hashed(file.numbers)
        # A generator's file may repeat an event number, and tagbed keeps it.
        rows = np.unique(key, return_index=True)[1] if file.is_from_tagbed else np.arange(len(key))
        keys.append(key[rows])
        events.append(start + rows)
        start += len(key)
    if len(pairs := np.concatenate(events)[_repeats(np.concatenate(keys))]):
        seeds = ", as from one seed and role" if any(file.is_from_tagbed for file in files) else ""
        raise _refusal(files, pairs, f"they have the same run and event numbers{seeds}")


def _check_jets(files: Sequence[File]) -> None:
    """Two events are copies if they agree in all their jets and, if every file has them, in run and event number.

    The numbers alone do not tell, since other simulations give all their samples the same ones. Rounded values can
    agree by chance: for one of N events that has a probability p, the product of its values' frequencies if those
    are independent. So only an event with N^2 p < `_FALSE_ALARM` proves that there are copies.
    """
    jets = Table.concatenate([file.tables["jets"] for file in files])
    running = np.cumsum(np.r_[np.uint64(0), _hashed([jets[name].view(np.uint32) for name in _JET_VALUES])])
    keys = np.diff(running[jets.offsets])
    if all(file.numbers for file in files):
        keys ^= np.concatenate([_hashed(file.numbers) for file in files])
    with_jets = np.flatnonzero(jets.counts)
    if not len(pairs := with_jets[_repeats(keys[with_jets])]):
        return
    log_chance = np.zeros(jets.n_events)
    for name in _JET_VALUES:
        _, value, counts = np.unique(jets[name], return_inverse=True, return_counts=True)
        log_chance += np.bincount(jets.event_index, np.log(counts[value] / len(jets)), jets.n_events)
    if np.any(log_chance[pairs] < np.log(_FALSE_ALARM / len(with_jets) ** 2)):
        raise _refusal(files, pairs, "all their jets have the same pT, eta and phi")


def _check_roles(simulation: Sequence[File]) -> None:
    """A sample of any role may stand in for data, but pseudo-data are not the simulation."""
    for file in simulation:
        if file.description.get("role") == "data":
            raise InputError(
                f"{file.path} was made with --as data, but is given as simulation: are --data and --mc swapped?"
            )


def _sensors(card: Mapping[str, Any]) -> list[tuple[str, float]]:
    """The kind and the position, in mm, of each layer that measures."""
    return [
        (f"{layer['sensor']} {shape}", layer[position])
        for shape, position in (("barrel", "radius"), ("disk", "z"))
        for layer in card[f"{shape}s"]
        if layer["sensor"] != "none"
    ]


def _check_detectors(files: Sequence[File]) -> None:
    """One detector has one base card and its sensors in the same places. How well they work may differ."""
    cards = [file.description["settings"]["detector"] for file in files]
    for file, card in zip(files[1:], cards[1:], strict=True):
        expected, found = _sensors(cards[0]), _sensors(card)
        if card["base"] != cards[0]["base"]:
            difference = f"{cards[0]['base']} and {card['base']}"
        elif len(found) != len(expected):
            difference = f"with {len(expected)} and {len(found)} layers of sensors"
        elif moved := [
            f"with a {kind} at {position:g} mm and a {other_kind} at {other_position:g} mm"
            for (kind, position), (other_kind, other_position) in zip(expected, found, strict=True)
            if kind != other_kind or abs(position - other_position) > _MISALIGNMENT
        ]:
            difference = moved[0]
        else:
            continue
        raise InputError(
            f"{files[0].path} and {file.path} are of two detectors, {difference}: make them with the same --detector"
        )
