"""All the settings of a sample, and how a card, a distortion and the user's changes combine into them."""

from collections.abc import Iterable, Mapping
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any, Self

from pydantic import PrivateAttr

from tagbed.core.errors import choose
from tagbed.core.random import Role
from tagbed.core.settings import Section, flatten, read_toml
from tagbed.detector.card import Card, load_card
from tagbed.detector.conditions import Conditions, Pileup
from tagbed.hooks import Distort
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
    _distort: Distort | None = PrivateAttr(None)

    @property
    def distort(self) -> Distort | None:
        """The user's own function that changes hits, tracks or weights, if there is one."""
        return self._distort

    def changed(self, changes: Mapping[str, Any]) -> Self:
        copy = super().changed(changes)
        copy._distort = self._distort
        return copy


def making(collections: Iterable[str]) -> dict[str, bool]:
    """The changes that make these jet collections."""
    return {SWITCHES[name]: True for name in collections if name in SWITCHES}


def distortion_changes(distortion: str | PathLike[str] | Mapping[str, Any]) -> dict[str, Any]:
    """The dotted keys of a named distortion, or of a TOML file or a mapping, which may say which one it `extends`."""
    if isinstance(distortion, Mapping):
        changes = flatten(distortion)
    elif Path(distortion).suffix.lower() == ".toml":
        changes = flatten(read_toml(Path(distortion)))
    else:
        named = read_toml(Path(str(files("tagbed") / "distortions.toml")))
        changes = flatten(named[choose("distortion", str(distortion), DISTORTIONS)])
    base = changes.pop("extends", None)
    return changes if base is None else distortion_changes(choose("distortion", str(base), DISTORTIONS)) | changes


def resolve(
    detector: str | PathLike[str] = "cms2016",
    pileup: float | None = None,
    changes: Mapping[str, Any] | None = None,
    role: Role = "mc",
    distortion: Distortion = "none",
) -> Settings:
    """One side's settings. Later ones win: the card, changes for both sides, the distortion, changes for this side.

    A key that starts with "mc." or "data." is for that side alone, but is checked for either. Samples to train
    on are made as the simulation is.
    """
    card = load_card(Path(detector))
    reco = RecoSettings(jet_constituents="calorimeter" if card.base == "atlas_run2" else "particle_flow")
    shared: dict[str, Any] = {} if pileup is None else {"pileup.mean": pileup}
    sided: dict[str, dict[str, Any]] = {side: {} for side in _SIDES}
    for key, value in flatten(changes or {}).items():
        side, _, rest = key.partition(".")
        place, name = (sided[side.lower()], rest) if side.lower() in _SIDES else (shared, key)
        place["pileup.mean" if name.lower() == "pileup" else name] = value
    common = Settings(detector=card, reco=reco).changed(shared)
    if callable(distortion):
        common._distort = distortion
    else:
        common = common.changed(distortion_changes(distortion))
    return {side: common.changed(own) for side, own in sided.items()}["data" if role == "data" else "mc"]
