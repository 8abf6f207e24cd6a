"""A trigger menu: named steps, and paths that chain them. menu.toml is the shipped one."""

from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from tagbed.core.errors import InputError, choose
from tagbed.core.schema.trigger import KINDS
from tagbed.core.settings import Section, read_toml
from tagbed.core.tables import Array, Table

_LEPTONS = ("electrons", "muons")
_APPLIES_TO = {"isolation": ("l1_electrons", *_LEPTONS), "jet_pt": _LEPTONS, "score": ("tagged_jets",)}
_ALGORITHMS = {
    "jets": {"jets"},
    "met": {"met"},
    "electrons": {"leptons"},
    "muons": {"leptons"},
    "tagged_jets": {"jets", "tracking", "tagging"},
}
_COLUMN_ENDINGS = ("_recorded", "_prescale", "_steps")

Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]


class Step(Section):
    """Asks for `count` objects of one kind that pass its cuts."""

    name: Name
    objects: Annotated[str, AfterValidator(lambda kind: choose("kind of objects", kind, KINDS))]
    count: int = Field(1, ge=1, description="how many must pass")
    pt: float = Field(0.0, ge=0, description="GeV, least pT")
    eta: float | None = Field(None, gt=0, description="greatest |eta|")
    ht: float = Field(0.0, ge=0, description="GeV, least sum of the pT of those that pass")
    isolation: float | None = Field(None, ge=0, description="greatest isolation of a lepton")
    jet_pt: float | None = Field(None, gt=0, description="GeV, least pT of the jet in which an HLT lepton lies")
    score: float | str | None = Field(None, description="the tagger's score to exceed, or a working point")

    @model_validator(mode="after")
    def _cuts_apply(self) -> Self:
        for cut, kinds in _APPLIES_TO.items():
            if getattr(self, cut) is not None and self.objects not in kinds:
                raise ValueError(f"{cut} is a cut on {' and '.join(kinds)}, not on {self.objects}")
        return self

    @property
    def algorithms(self) -> set[str]:
        """The HLT algorithms that make its objects; none at L1."""
        return _ALGORITHMS.get(self.objects, set()) | ({"jets"} if self.jet_pt else set())

    def selects(self, objects: Table, working_points: Mapping[str, float] | None = None) -> Array:
        """Which rows of "trigger_objects" pass its cuts."""
        chosen: Array = (objects["kind"] == KINDS.index(self.objects)) & (objects["pt"] >= self.pt)
        if self.eta is not None:
            chosen &= np.abs(objects["eta"]) < self.eta
        if self.isolation is not None:
            chosen &= objects["isolation"] <= self.isolation
        if self.jet_pt is not None:
            chosen &= objects["jet_pt"] >= self.jet_pt
        if self.score is not None:
            chosen &= objects["score"] > self.score_cut(working_points or {})
        return chosen

    def score_cut(self, working_points: Mapping[str, float]) -> float:
        if isinstance(self.score, str):
            return working_points[choose("working point", self.score, working_points)]
        return -np.inf if self.score is None else self.score

    def passes(self, objects: Table, working_points: Mapping[str, float] | None = None) -> Array:
        """Which events pass."""
        chosen = objects.where(self.selects(objects, working_points))
        ht = np.bincount(chosen.event_index, chosen["pt"], objects.n_events)
        return np.asarray((chosen.counts >= self.count) & (ht >= self.ht))


class TriggerPath(Section):
    """An event passes if it passes every step. Without an L1 step, every crossing is a candidate."""

    name: Name
    steps: tuple[str, ...] = Field(min_length=1)
    prescale: float = Field(1.0, ge=1, le=1e12, description="one crossing in this many is looked at")

    @model_validator(mode="after")
    def _name_is_free(self) -> Self:
        if self.name == "all" or self.name.endswith(_COLUMN_ENDINGS):
            raise ValueError(f"a path may not be named 'all', nor end in {', '.join(_COLUMN_ENDINGS)}")
        return self


class Menu(Section):
    steps: tuple[Step, ...]
    paths: tuple[TriggerPath, ...]

    @model_validator(mode="after")
    def _steps_exist(self) -> Self:
        for path in self.paths:
            try:
                self.steps_of(path)
            except InputError as error:
                raise ValueError(f"path {path.name!r}: {error}") from None
        return self

    def step(self, name: str) -> Step:
        by_name = {step.name: step for step in self.steps}
        return by_name[choose("step", name, by_name)]

    def path(self, name: str) -> TriggerPath:
        by_name = {path.name: path for path in self.paths}
        return by_name[choose("path", name, by_name)]

    def steps_of(self, path: TriggerPath) -> list[Step]:
        """A path's steps in the order in which they run: that of their objects, so the cheapest first."""
        return sorted(map(self.step, path.steps), key=lambda step: KINDS.index(step.objects))

    def only(self, names: Iterable[str]) -> Self:
        """The menu of these paths."""
        return self.model_copy(update={"paths": tuple(dict.fromkeys(map(self.path, names)))})

    @property
    def algorithms(self) -> set[str]:
        """The HLT algorithms that its paths need."""
        return {name for path in self.paths for step in self.steps_of(path) for name in step.algorithms}


def _entries(kind: type[Step] | type[TriggerPath], tables: Any, base: Iterable[Step | TriggerPath]) -> list[Section]:
    """The base's steps or paths, with those of the same name changed and new ones added."""
    label, by_name = "step" if kind is Step else "path", {entry.name: entry.model_dump() for entry in base}
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise InputError(f"each {label} is a table under [{label}s]")
    entries: list[Section] = []
    for name in by_name | tables:
        try:
            own = {choose("setting", key, kind.model_fields): value for key, value in tables.get(name, {}).items()}
            entries.append(kind.checked(by_name.get(name, {}) | own | {"name": name}))
        except InputError as error:
            raise InputError(f"{label} {name!r}: {error}") from None
    return entries


def _read(file: Path, base: Menu) -> Menu:
    tables = read_toml(file)
    try:
        parts = {choose("table", name, Menu.model_fields): table for name, table in tables.items()}
        steps = _entries(Step, parts.get("steps", {}), base.steps)
        return Menu.checked({"steps": steps, "paths": _entries(TriggerPath, parts.get("paths", {}), base.paths)})
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


@cache
def shipped_menu() -> Menu:
    return _read(Path(str(files("tagbed.trigger") / "menu.toml")), Menu(steps=(), paths=()))


def load_menu(file: Path) -> Menu:
    """The shipped menu with a file's changes and additions."""
    return _read(file, shipped_menu())
