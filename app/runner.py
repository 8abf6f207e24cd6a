"""Finding and running scenarios, validation studies and single closure tests."""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from tagbed import plots
from tagbed.arguments import public
from tagbed.calib.export import efficiency_map
from tagbed.calib.judge import judge
from tagbed.calib.measurement import Given
from tagbed.calib.method import SIZES, Method, Size
from tagbed.calib.registry import find_method
from tagbed.calib.samples import FLAVOURS
from tagbed.core.arguments import as_path
from tagbed.core.errors import InputError, choose
from tagbed.core.scripts import as_module
from tagbed.core.sources import stage_folder
from tagbed.formats.output import FilePath, check_output
from tagbed.hooks import pinned
from tagbed.idle_settings import check_not_set
from tagbed.result import Result
from tagbed.settings import Distortion
from tagbed.study import DEFAULT_DETECTOR, DEFAULT_DISTORTION, DEFAULT_TAGGER, Study
from tagbed.taggers.registry import AnyTagger
from tagbed.workers import Scheduler


def _scripts(*subfolder: str) -> dict[str, Path]:
    folder = cast(Path, stage_folder("scenarios")).joinpath(*subfolder)
    return {script.stem: script for script in sorted(folder.glob("[!_]*.py"))}


def _first_line(docstring: str | None) -> str:
    return (docstring or "").strip().partition("\n")[0]


def _descriptions(scripts: Mapping[str, Path]) -> dict[str, str]:
    return {name: _first_line(ast.get_docstring(ast.parse(path.read_bytes()))) for name, path in scripts.items()}


def scenarios() -> dict[str, str]:
    """The shipped scenarios, each with its description."""
    return _descriptions(_scripts())


def validations() -> dict[str, str]:
    """The shipped validation studies, each with its description."""
    return _descriptions(_scripts("validation"))


def _load(script: Path) -> ModuleType:
    module = as_module(script, "scenario")
    if not callable(getattr(module, "run", None)):
        raise InputError(f"{script} is not a scenario: it defines no run(study)")
    return module


def _conduct(
    name: str,
    description: str,
    work: Callable[[Study], Result],
    study: Study,
    out: FilePath | None,
    force: bool,
    inputs: Sequence[Path] = (),
) -> Result:
    """Refuse what can be refused before any event is made, then run, stamp and save."""
    study = replace(study, size=cast(Size, choose("size", str(study.size), SIZES)))
    _ = study.executor, study.record(), [find_method(method) for method in study.methods]
    if out is not None:
        check_output(Path(out), force)
        try:
            Path(out).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder {out}: {error.strerror}") from None
    if isinstance(study.tagger, str | PathLike) and Path(study.tagger).suffix.lower() == ".py":
        study = replace(study, tagger=study.find_tagger())  # once, since each run of a script may train another model
    with plots.style():
        result = work(study)
    if not isinstance(result, Result):
        raise InputError(f"run(study) of {name} must return a tagbed.Result, not {type(result).__name__}")
    result = replace(result, scenario=name, description=description, seed=study.seed, settings=study.record())
    if out is not None:
        replace(result, inputs=[*result.inputs, *inputs]).save(out, force=True)
    return result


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
        scenario = _scripts()[choose("scenario", scenario, _scripts())]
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
    return _conduct(name, _first_line(module.__doc__), module.run, study, out, force, inputs)


@public
def validate(name: str, **options: Any) -> Result:
    """Run a validation study. The options are those of `run`."""
    scripts = _scripts("validation")
    return run(scripts[choose("validation study", name, scripts)], **options)


@public
def closure(
    method: str | Method,
    *,
    tagger: str | AnyTagger | None = None,
    distortion: Distortion = DEFAULT_DISTORTION,
    detector: FilePath | None = None,
    size: str = "quick",
    seed: int = 1,
    luminosity: float | None = None,
    inputs: Given | None = None,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
    scheduler: Scheduler = None,
) -> Result:
    """Does this method find the true scale factor of pseudo-data with this distortion?

    AnyTagger and detector are by default the recipe's. `luminosity`, in 1/fb, replaces that of the size.
    `inputs` gives the scale factors of the other flavours, such as {"light": 1.2} or a `Measurement`;
    one that is left out gets its true value.
    """
    found = find_method(method)

    def work(study: Study) -> Result:
        samples = study.samples(found.recipe, luminosity, tagger=study.find_tagger(None, found))
        judged = judge(found, *samples, inputs, seed)
        drawn = [plots.scale_factor(judged, name) for name in judged.measurement.working_points]
        maps = [efficiency_map(samples.simulation, samples.tagger)] if found.flavour in FLAVOURS else []
        return Result([judged], plots=drawn, corrections=maps)

    tagger, detector = tagger or found.recipe.tagger, detector or found.recipe.detector
    study = Study(cast(Size, size), seed, tagger, distortion, settings or {}, workers, detector, (), scheduler)
    return _conduct(found.name, found.description, work, study, None, False)
