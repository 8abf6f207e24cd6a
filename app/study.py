"""Scenarios: how one is found and run, and the `Study` that it works with."""

import ast
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from importlib.util import module_from_spec, spec_from_file_location
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, cast

import numpy as np

from tagbed import plots
from tagbed.cache import cached_events
from tagbed.calib.by_label import labelled_jets
from tagbed.calib.judge import judge
from tagbed.calib.measurement import Given
from tagbed.calib.method import SIZES, Method, Recipe, Size, check_tagger
from tagbed.calib.registry import METHODS, find_method
from tagbed.calib.samples import PseudoData, Simulation, process_of
from tagbed.core.compile import stage_folder
from tagbed.core.errors import InputError, choose
from tagbed.core.executor import Executor
from tagbed.core.random import Role
from tagbed.core.settings import flatten
from tagbed.core.tables import Batch
from tagbed.core.units import fb
from tagbed.exposure import Exposure, sample_of
from tagbed.formats.output import check_output
from tagbed.result import Result
from tagbed.settings import Distortion, Settings, making, resolve
from tagbed.taggers.own import Tagger as OwnTagger
from tagbed.taggers.performance import LIGHT_PT_MIN, LIGHT_RATES, cuts_for
from tagbed.taggers.registry import Tagger, find_tagger, target_of
from tagbed.workers import Scheduler, executor_for

FilePath = str | PathLike[str]

DEFAULT_TAGGER = "jp"
DEFAULT_DETECTOR = "cms2016"
DEFAULT_DISTORTION = "realistic"

_SIDES: tuple[Role, ...] = ("data", "mc")


class Samples(NamedTuple):
    pseudo_data: PseudoData
    simulation: Simulation
    tagger: Tagger


@dataclass(frozen=True)
class Study:
    """The user's choices, and the samples that follow from them."""

    size: Size = "quick"
    seed: int = 1
    tagger: str | Tagger = DEFAULT_TAGGER
    distortion: Distortion = DEFAULT_DISTORTION
    changes: Mapping[str, Any] = field(default_factory=dict)
    workers: int | None = None
    detector: FilePath = DEFAULT_DETECTOR
    methods: Sequence[str | Method] = ()  # the user's own, for the scenarios that compare methods
    scheduler: Scheduler = None
    _used: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def executor(self) -> Executor:
        return executor_for(self.workers, self.scheduler)

    def settings(self, role: Role = "mc", changes: Mapping[str, Any] | None = None, **options: Any) -> Settings:
        """One side's settings: the scenario's `changes` and `detector`, and the user's changes on top."""
        merged = flatten(changes or {}) | flatten(self.changes)
        side: Role = "data" if role == "data" else "mc"  # samples to train on are made as the simulation is
        distortion = self.distortion if side == "data" else "none"
        return resolve(**{"detector": self.detector, **options}, changes=merged, role=side, distortion=distortion)

    def samples(
        self,
        recipe: Recipe,
        luminosity: float | None = None,
        *,
        tagger: str | Tagger | None = None,
        alternatives: bool | None = None,
    ) -> Samples:
        """Pseudo-data of this luminosity in 1/fb, by default the recipe's for the study's size, and simulation.

        The jets are those of the tagger's collection. The recipe's `alternatives` each cost another signal sample, and
        by default are made at the sizes that it lists as `resimulated`.
        """
        luminosity = recipe.luminosity[self.size] if luminosity is None else luminosity
        if not 0 < luminosity < np.inf:
            raise InputError(f"the luminosity must be a positive number of 1/fb, not {luminosity}")
        found = self.find_tagger(tagger)
        self._used.setdefault("taggers", {})[found.name] = found.fingerprint
        used = self._used.setdefault("samples", [])
        exposure = Exposure(recipe, luminosity / fb, found, self.seed, self.settings, self.executor, used)
        helpers, names = {role: exposure.helpers(role) for role in _SIDES}, list(recipe.processes)
        data, mc = (exposure.batches(role, helpers[role], names, {}) for role in _SIDES)

        def simulation(batches: Mapping[str, Batch]) -> Simulation:
            return replace(Simulation.mix(batches, self.seed, "mc"), helpers=helpers["mc"])

        share = recipe.resimulated.get(self.size, 0.0) if alternatives is None else float(alternatives)
        signal, others = [name for name in names if process_of(name) == recipe.kinds[0]], {}
        if share and recipe.alternatives:
            fewer = partial(
                replace(exposure, luminosity=share * exposure.luminosity).batches, "mc", helpers["mc"], signal
            )
            baseline = simulation(mc | fewer({})) if share < 1 else None
            others = {
                k: replace(simulation(mc | fewer(own)), baseline=baseline) for k, own in recipe.alternatives.items()
            }
        nominal = replace(simulation(mc), alternatives=others)
        return Samples(PseudoData.mix(data, self.seed, luminosity / fb), nominal, self._with_points(found, nominal))

    def simulation(self, recipe: Recipe, changes: Mapping[str, Any]) -> Simulation:
        """That of `samples` with other settings. If they are the detector's, it shows the same collisions."""

        def settings(role: Role, own: Mapping[str, Any]) -> Settings:
            return self.settings(role, own).changed(changes)

        luminosity = recipe.luminosity[self.size] / fb
        exposure = Exposure(recipe, luminosity, self.find_tagger(), self.seed, settings, self.executor)
        batches = exposure.batches("mc", helpers := exposure.helpers("mc"), list(recipe.processes), {})
        return replace(Simulation.mix(batches, self.seed, "mc"), helpers=helpers)

    def applicable_methods(self) -> list[Method]:
        """The shipped methods that can calibrate the study's tagger, then the user's own."""
        tagger, own = self.find_tagger(), [find_method(method) for method in self.methods]
        for method in own:
            check_tagger(method, tagger)
        if len({method.name for method in (*METHODS.values(), *own)}) < len(METHODS) + len(own):
            raise InputError("each method needs a name of its own")
        for_quarks = target_of(tagger.name)[0] == "quark"
        return [
            method
            for method in METHODS.values()
            if (method.collection or "jets") == tagger.collection
            and (method.flavour == "quark") == for_quarks
            and not method.objection(tagger)
        ] + own

    def find_tagger(self, tagger: str | Tagger | None = None, *methods: Method) -> Tagger:
        """That tagger or the study's, refused at once if one of the methods cannot calibrate it."""
        found = find_tagger(tagger or self.tagger, self.settings().detector.base)
        for method in methods:
            check_tagger(method, found)
        return found

    def events(
        self,
        process: str,
        events: int,
        tables: Sequence[str],
        taggers: Sequence[str | Tagger] = (),
        role: Role = "mc",
        **options: Any,
    ) -> Batch:
        """Labelled and weighted events, from the cache. The options are those of `settings`, such as `changes`."""
        settings = self.settings(role, **options)
        found = [find_tagger(tagger, settings.detector.base) for tagger in taggers]
        sample = sample_of(process, self.seed, role, settings.changed(making(tagger.collection for tagger in found)))
        return cached_events(sample, events, tables=tables, taggers=found, executor=self.executor)

    def _with_points(self, tagger: Tagger, simulation: Simulation) -> Tagger:
        """A user's tagger without working points gets those of the study's first simulation."""
        if tagger.working_points or not isinstance(tagger, OwnTagger):
            return tagger
        points = self._used.setdefault("working_points", {})
        if tagger.name not in points:
            light = labelled_jets(simulation, "light", LIGHT_PT_MIN)
            scores, weight = simulation.tables["scores"][tagger.name][light], simulation.jet_weight[light]
            points[tagger.name] = cuts_for(scores, weight, LIGHT_RATES) if light.any() else {}
        return tagger.with_working_points(points[tagger.name])

    def record(self) -> dict[str, Any]:
        """The settings of results.json: the choices, how the two sides differ, and each sample in full."""
        mc, data = (flatten(self.settings(role).model_dump(mode="json")) for role in ("mc", "data"))
        chosen = {"size": self.size, "changes": flatten(self.changes)}
        if not self._used:
            return chosen | {"resolved": mc}
        differences = {key: {"mc": mc[key], "data": data[key]} for key in mc if mc[key] != data[key]}
        distortion = (
            getattr(self.distortion, "__name__", "a function") if callable(self.distortion) else self.distortion
        )
        return chosen | {"distortion": distortion, "differences": differences} | self._used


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
    spec = spec_from_file_location(f"tagbed_scenario_{script.stem}", script)
    if spec is None or spec.loader is None or not script.is_file():
        raise InputError(f"cannot run {script}: there is no such Python script")
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    if not callable(getattr(module, "run", None)):
        raise InputError(f"{script} is not a scenario: it defines no run(study)")
    return module


def _conduct(
    name: str, description: str, work: Callable[[Study], Result], study: Study, out: FilePath | None, force: bool
) -> Result:
    """Refuse what can be refused before any event is made, then run, stamp and save."""
    study = replace(study, size=cast(Size, choose("size", study.size, SIZES)))
    if not isinstance(study.seed, int | np.integer):
        raise InputError(f"the seed must be a whole number, not {study.seed!r}")
    _ = study.executor, study.record(), [find_method(method) for method in study.methods]
    if out is not None:
        check_output(Path(out), force)
        try:
            Path(out).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder {out}: {error.strerror}") from None
    with plots.style():
        result = work(study)
    if not isinstance(result, Result):
        raise InputError(f"run(study) of {name} must return a tagbed.Result, not {type(result).__name__}")
    result = replace(result, scenario=name, description=description, seed=study.seed, settings=study.record())
    if out is not None:
        result.save(out, force=True)
    return result


def run(
    scenario: FilePath,
    *,
    size: str = "quick",
    seed: int = 1,
    tagger: str | Tagger | None = None,
    distortion: Distortion | None = None,
    settings: Mapping[str, Any] | None = None,
    methods: Sequence[str | Method] = (),
    workers: int | None = None,
    scheduler: Scheduler = None,
    out: FilePath | None = None,
    force: bool = False,
) -> Result:
    """Run a shipped scenario by its name, or a script by its path. With `out`, save the report to that folder.

    `tagger` and `distortion` default to the script's TAGGER and DISTORTION. `settings` holds dotted keys.
    `methods` are your own, for `method_comparison` and `breaking_points`. `scheduler` is Dask's address or Client.
    """
    if isinstance(scenario, str) and not scenario.endswith(".py"):
        scenario = _scripts()[choose("scenario", scenario, _scripts())]
    module = _load(Path(scenario))
    study = Study(
        cast(Size, size),
        seed,
        getattr(module, "TAGGER", DEFAULT_TAGGER) if tagger is None else tagger,
        getattr(module, "DISTORTION", DEFAULT_DISTORTION) if distortion is None else distortion,
        settings or {},
        workers,
        getattr(module, "DETECTOR", DEFAULT_DETECTOR),
        methods,
        scheduler,
    )
    return _conduct(Path(scenario).stem, _first_line(module.__doc__), module.run, study, out, force)


def validate(name: str, **options: Any) -> Result:
    """Run a validation study. The options are those of `run`."""
    scripts = _scripts("validation")
    return run(scripts[choose("validation study", name, scripts)], **options)


def closure(
    method: str | Method,
    *,
    tagger: str | Tagger | None = None,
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

    Tagger and detector are by default the recipe's. `luminosity`, in 1/fb, replaces that of the size.
    `inputs` gives the scale factors of the other flavours, such as {"light": 1.2} or a `Measurement`;
    one that is left out gets its true value.
    """
    found = find_method(method)

    def work(study: Study) -> Result:
        samples = study.samples(found.recipe, luminosity, tagger=study.find_tagger(None, found))
        judged = judge(found, *samples, inputs, seed)
        return Result([judged], plots=[plots.scale_factor(judged, name) for name in judged.measurement.working_points])

    tagger, detector = tagger or found.recipe.tagger, detector or found.recipe.detector
    study = Study(cast(Size, size), seed, tagger, distortion, settings or {}, workers, detector, (), scheduler)
    return _conduct(found.name, found.description, work, study, None, False)
