"""The settings of the trigger and of the model of its farm."""

from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from tagbed.core.settings import Section
from tagbed.trigger.menu import Menu, load_menu, shipped_menu

SLOTS = 3564  # places for a bunch in one turn of the LHC
BUNCH_SPACING = 24.95e-9  # s


class FarmSettings(Section):
    """Times are in seconds and rates in Hz. Limits are from CMS sections 2 and 7; buffers and trains are toy values."""

    trains: int = Field(46, ge=1, description="bunch trains, spread evenly around the ring")
    train_length: int = Field(48, ge=1, description="colliding bunches in a train, 25 ns apart")
    rules: tuple[tuple[int, int], ...] = Field(
        ((1, 3), (2, 25), (3, 100), (4, 240)),
        description="pairs (n, m): at most n L1 accepts in m crossings; CMS's, from TriggerRulePrefireVetoFilter",
    )
    l1_latency: float = Field(4e-6, ge=0, description="s from a crossing to its L1 decision")
    l1_limit: float = Field(100e3, gt=0, description="Hz, the most that the detector can read out")
    l1_buffer: int = Field(32, ge=1, description="events that the detector holds for readout")
    cores: int | None = Field(None, ge=1, description="HLT cores; unset: the smallest farm for `loss`")
    buffer: int = Field(1000, ge=0, description="events that may wait for a core")
    timeout: float = Field(2.0, gt=0, description="s on a core after which an event is given up")
    output_limit: float = Field(1e3, gt=0, description="Hz, the most that can be written")
    output_buffer: int = Field(200, ge=1, description="events that the output holds")
    timing: Literal["paper", "measured"] = Field(
        "paper", description="paper: scaled so that regional tracking takes CMS's 87 ms; measured: our kernels' times"
    )
    loss: float = Field(1e-3, gt=0, lt=1, description="share of events that the smallest farm may turn away")

    @model_validator(mode="after")
    def _pattern_is_possible(self) -> Self:
        if self.train_length > SLOTS // self.trains:
            raise ValueError(f"{self.trains} trains of {self.train_length} bunches do not fit into {SLOTS} slots")
        if any(min(rule) < 1 for rule in self.rules):
            raise ValueError("both numbers of a trigger rule must be at least 1")
        return self

    @property
    def crossing_rate(self) -> float:
        """Colliding bunch crossings a second."""
        return self.trains * self.train_length / (SLOTS * BUNCH_SPACING)


class TriggerSettings(Section):
    paths: tuple[str, ...] = Field((), description="the paths to run, or all; see `tagbed list paths`")
    menu: Menu | None = Field(None, description="a TOML file of steps and paths that change or join the shipped ones")
    tagger: str = Field("csvv2", description="the shipped tagger that runs online")
    farm: FarmSettings = FarmSettings()

    @field_validator("paths", mode="before")
    @classmethod
    def _names_may_be_one_text(cls, paths: Any) -> Any:
        return paths.replace(",", " ").split() if isinstance(paths, str) else paths

    @field_validator("menu", mode="before")
    @classmethod
    def _a_file_is_read_at_once(cls, menu: Any) -> Any:
        """So that a sample records its contents, and not its name."""
        return load_menu(Path(menu)) if isinstance(menu, str | PathLike) else menu

    @model_validator(mode="after")
    def _paths_exist(self) -> Self:
        if self.paths:
            self.chosen_menu()
        return self

    def whole_menu(self) -> Menu:
        return self.menu or shipped_menu()

    def chosen_menu(self) -> Menu:
        """The menu of the paths that were asked for."""
        return self.whole_menu() if "all" in map(str.lower, self.paths) else self.whole_menu().only(self.paths)
