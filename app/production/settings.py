"""All the settings of a sample, and how a card, a distortion and the user's changes combine into them."""

import re
from collections.abc import Iterable, Mapping
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any, Self

from pydantic import PrivateAttr

from tagbed.core.errors import InputError, choose
from tagbed.core.random import Role
from tagbed.core.settings import Section, flatten, read_toml
from tagbed.detector.card import Card, conventions_of, load_card
from tagbed.detector.conditions import Conditions, Pileup
from tagbed.production.hooks import Distort, PinnedDistort, pinned
from tagbed.reco.settings import RecoSettings
from tagbed.sim.settings import GeneratorSettings
from tagbed.trigger.settings import TriggerSettings

DISTORTIONS = {
    "none": "pseudo-data like the simulation",
    "detector": "tracking a little worse, with scale factors like the real ones",
    "severe": "tracking far worse, with scale factors far from 1",
    "blurred": "hits over twice as coarse, which moves the factors that severe leaves near 1",
    "realistic": "detector, and generator physics, jet energies and pileup moved within their uncertainties",
}

# A name, a TOML file, dotted keys, or a function.
Distortion = str | PathLike[str] | Mapping[str, Any] | Distort

# The setting that makes each further jet collection.
SWITCHES = {"fat_jets": "reco.fat_jets", "subjets": "reco.fat_jets", "track_jets": "reco.track_jets"}

_SIDES = ("mc", "data")


class Settings(Section):
    generator: GeneratorSettings = GeneratorSettings()
    detector: Card
    pileup: Pileup = Pileup()
    conditions: Conditions = Conditions()
    reco: RecoSettings = RecoSettings()
    trigger: TriggerSettings = TriggerSettings()
    _distort: PinnedDistort | None = PrivateAttr(None)

    @property
    def distort(self) -> PinnedDistort | None:
        """The user's own function that changes hits, tracks or weights, if there is one."""
        return self._distort

    def changed(self, changes: Mapping[str, Any]) -> Self:
        copy = super().changed(changes)
        copy._distort = self._distort
        return copy


def making(collections: Iterable[str]) -> dict[str, bool]:
    """The changes that make these jet collections."""
    return {SWITCHES[name]: True for name in collections if name in SWITCHES}


def non_defaults(section: Section) -> dict[str, Any]:
    """By dotted key, the settings that are not at their defaults. Those of a card have no defaults."""
    return {key: value for key, value, declared in section.entries() if value != declared.default}


def dotted(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Changes with one spelling for each setting: flat, in lower case, and with "pileup.mean" for "pileup"."""
    return {
        re.sub(r"^((?:mc|data)\.)?pileup$", r"\1pileup.mean", str(key).lower()): value
        for key, value in flatten(changes).items()
    }


def _of_side(changes: Mapping[str, Any], side: str | None) -> dict[str, Any]:
    """Those whose keys start with "mc." or "data.", without that start; for None, those for both sides."""
    if side is None:
        return {key: value for key, value in changes.items() if key.partition(".")[0] not in _SIDES}
    return {key.removeprefix(f"{side}."): value for key, value in changes.items() if key.startswith(f"{side}.")}


def _distortion_changes(distortion: str | PathLike[str] | Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The changes of the shipped distortion that is named or extended, and then those that the user typed."""
    if isinstance(distortion, Mapping):
        typed = dotted(distortion)
    elif Path(distortion).suffix.lower() == ".toml":
        typed = dotted(read_toml(Path(distortion)))
    else:
        typed = {"extends": distortion}
    shipped: dict[str, Any] = {}
    name = typed.pop("extends", None)
    while name is not None:
        table = read_toml(Path(str(files("tagbed.production") / "distortions.toml")))[
            choose("distortion", str(name), DISTORTIONS)
        ]
        name = table.pop("extends", None)
        shipped = dotted(table) | shipped
    return shipped, typed


def _layered(layers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Later ones win. A mean pileup replaces an earlier profile, and a base card brings its conventions."""
    merged: dict[str, Any] = {}
    for layer in layers:
        if "pileup.mean" in layer:
            merged.pop("pileup.profile", None)
            if layer.get("pileup.profile") and layer["pileup.mean"] != Pileup().mean:
                raise InputError("give the mean pileup or pileup.profile, not both")
        if "detector.base" in layer:
            merged |= flatten({"detector": conventions_of(layer["detector.base"])})
        merged |= layer
    if "detector.jets.constituents" in merged:
        merged.setdefault("reco.jet_constituents", merged["detector.jets.constituents"])
    return merged


def resolve(
    detector: str | PathLike[str] = "cms2016",
    pileup: float | None = None,
    changes: Mapping[str, Any] | None = None,
    role: Role = "mc",
    distortion: Distortion = "none",
    defaults: Mapping[str, Any] | None = None,
) -> Settings:
    """One side's settings. Later ones win: the card, a scenario's `defaults`, the distortion, the user's `changes`.

    A key that starts with "mc." or "data." is for that side alone, where it wins over the plain key, but it is checked
    for either. Samples to train on are made as the simulation is. Two values that the user gave for one setting are
    refused.
    """
    card = load_card(Path(detector))
    defaults, changes = dotted(defaults or {}), dotted(changes or {})
    if pileup is not None and changes.setdefault("pileup.mean", pileup) != pileup:
        raise InputError(f"the pileup is given twice, as {pileup} and as the setting {changes['pileup.mean']}")
    shipped, typed = ({}, {}) if callable(distortion) else _distortion_changes(distortion)
    for key in typed.keys() & changes.keys():
        if typed[key] != changes[key]:
            raise InputError(
                f"{key} is {changes[key]} in the settings, which hold for both sides, and {typed[key]} in the "
                f"distortion: leave one out, or set mc.{key} for the simulation alone"
            )
    nominal = Settings(detector=card, reco=RecoSettings(jet_constituents=card.jets.constituents))
    nominal._distort = pinned(distortion) if callable(distortion) else None

    def of_side(side: str) -> Settings:
        scenario = _of_side(defaults, None), shipped, typed, _of_side(defaults, side)
        return nominal.changed(_layered([*scenario, _of_side(changes, None), _of_side(changes, side)]))

    return {side: of_side(side) for side in _SIDES}["data" if role == "data" else "mc"]
