"""`tagbed.run`: a shipped scenario, or a user's script."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from tagbed.calib.method import Method, Size
from tagbed.commands.arguments import public
from tagbed.commands.conduct import conduct
from tagbed.commands.scripts import first_line, shipped_scripts
from tagbed.core.arguments import as_path
from tagbed.core.errors import InputError, choose
from tagbed.core.scripts import as_module
from tagbed.formats.output import FilePath
from tagbed.production.hooks import pinned
from tagbed.production.idle_settings import check_not_set
from tagbed.production.settings import Distortion
from tagbed.production.workers import Scheduler
from tagbed.result import Result
from tagbed.study import DEFAULT_DETECTOR, DEFAULT_DISTORTION, DEFAULT_TAGGER, Study
from tagbed.taggers.registry import AnyTagger


def _load(script: Path) -> ModuleType:
    module = as_module(script, "scenario")
    if not callable(getattr(module, "run", None)):
        raise InputError(f"{script} is not a scenario: it defines no run(study)")
    return module


@public
def run(
    scenario: FilePath,
    *,
    size: str = "quick",
    seed: int = 1,
    tagger: str | AnyTagger | None = None,
    distortion: Distortion | None = None,
    detector: FilePath | None = None,
    settings: Mapping[str, Any] | None = None,
    methods: Sequence[str | Method] = (),
    workers: int | None = None,
    scheduler: Scheduler = None,
    out: FilePath | None = None,
    force: bool = False,
) -> Result:
    """Run a shipped scenario by its name, or a script by its path. With `out`, save the report to that folder.

    `tagger`, `distortion` and `detector` default to the script's own. `settings` holds dotted keys.
    `methods` are your own, for `method_comparison` and `breaking_points`. `scheduler` is Dask's address or Client.
    """
    if isinstance(scenario, str) and not scenario.endswith(".py"):
        scenario = shipped_scripts()[choose("scenario", scenario, shipped_scripts())]
        if callable(distortion):
            distortion = pinned(distortion)  # a shipped scenario changes nothing that the function may read
    module, name = _load(as_path(scenario)), Path(scenario).stem
    if methods and not getattr(module, "COMPARES_METHODS", False):
        raise InputError(f"{name} takes no methods: try method_comparison or breaking_points")
    for option, given in {"tagger": tagger, "distortion": distortion, "detector": detector}.items():
        if given is not None and getattr(module, option.upper(), "") is None:
            hint = "; the trigger's is the setting trigger.tagger" if option == "tagger" else ""
            raise InputError(f"{name} takes no {option}{hint}")
    if getattr(module, "DISTORTION", "") is None:
        check_not_set(settings or {}, ["data.*"], f"{name} has no pseudo-data")
    check_not_set(settings or {}, getattr(module, "FIXED_SETTINGS", ()), f"{name} chooses it for each of its samples")
    study = Study(
        cast(Size, size),
        seed,
        (getattr(module, "TAGGER", None) or DEFAULT_TAGGER) if tagger is None else tagger,
        (getattr(module, "DISTORTION", DEFAULT_DISTORTION) or "none") if distortion is None else distortion,
        settings or {},
        workers,
        (getattr(module, "DETECTOR", None) or DEFAULT_DETECTOR) if detector is None else detector,
        methods,
        scheduler,
    )
    inputs = [as_path(file) for file in (scenario, tagger, *methods) if file and isinstance(file, str | PathLike)]
    inputs += [model.with_suffix(".json") for model in inputs if model.suffix.lower() == ".onnx"]
    return conduct(name, first_line(module.__doc__), module.run, study, out, force, inputs)
