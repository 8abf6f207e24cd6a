"""The `Study` that a scenario works with: the user's choices, and the samples that follow from them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Any, NamedTuple

from tagbed.calib.by_label import usual_points
from tagbed.calib.method import Method, Recipe, Size, check_tagger
from tagbed.calib.registry import METHODS, find_method
from tagbed.calib.samples import PseudoData, Simulation, process_of
from tagbed.core.arguments import as_whole_number
from tagbed.core.errors import InputError
from tagbed.core.executor import Executor
from tagbed.core.random import Role
from tagbed.core.settings import flatten
from tagbed.core.tables import Array, Batch
from tagbed.core.units import fb
from tagbed.formats.output import FilePath
from tagbed.production.cache import cached_events, missing_events
from tagbed.production.hooks import pinned
from tagbed.production.idle_settings import check_not_set
from tagbed.production.progress import state_cost
from tagbed.production.settings import Distortion, Settings, dotted, making, resolve
from tagbed.production.tasks import Sample, gathered
from tagbed.production.workers import Scheduler, executor_for
from tagbed.study.exposure import Exposure, sample_of
from tagbed.study.sample_log import SampleLog
from tagbed.taggers.own import Tagger
from tagbed.taggers.registry import AnyTagger, find_tagger, target_of

DEFAULT_TAGGER = "jp"
DEFAULT_DETECTOR = "cms2016"
DEFAULT_DISTORTION = "realistic"
MAX_LUMINOSITY = 4000.0  # 1/fb, the most that the HL-LHC may deliver (CERN-2020-010)

_SIDES: tuple[Role, ...] = ("data", "mc")


class Samples(NamedTuple):
    pseudo_data: PseudoData
    simulation: Simulation
    tagger: AnyTagger


@dataclass(frozen=True)
class Study:
    """The user's choices, and the samples that follow from them."""

    size: Size = "quick"
    seed: int = 1
    tagger: str | AnyTagger = DEFAULT_TAGGER
    distortion: Distortion = DEFAULT_DISTORTION
    changes: Mapping[str, Any] = field(default_factory=dict)
    workers: int | None = None
    detector: FilePath = DEFAULT_DETECTOR
    methods: Sequence[str | Method] = ()  # the user's own, for the scenarios that compare methods
    scheduler: Scheduler = None
    # These go on into each copy that `dataclasses.replace` makes.
    log: SampleLog = field(default_factory=SampleLog, repr=False, compare=False)
    _with_cuts: dict[Hashable, AnyTagger] = field(default_factory=dict, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", as_whole_number(self.seed, "the seed"))

    @cached_property
    def executor(self) -> Executor:
        return executor_for(self.workers, self.scheduler)

    def settings(self, role: Role = "mc", changes: Mapping[str, Any] | None = None, **options: Any) -> Settings:
        """One side's settings: the scenario's `changes` and `detector`, and the user's changes on top."""
        options = {"detector": self.detector, "distortion": self.distortion if role == "data" else "none", **options}
        return resolve(**options, changes=self.changes, role=role, defaults=changes)

    def samples(
        self, recipe: Recipe, luminosity: float | None = None, *, tagger: str | AnyTagger | None = None
    ) -> Samples:
        """Pseudo-data of this luminosity in 1/fb, by default the recipe's for the study's size, and simulation.

        The jets are those of the tagger's collection. The recipe's `alternatives` each cost another signal sample, and
        are made at the sizes that it lists as `resimulated`.
        """
        luminosity = recipe.luminosity[self.size] if luminosity is None else luminosity
        if not 0 < luminosity <= MAX_LUMINOSITY:
            raise InputError(f"the luminosity is in 1/fb, above 0 and at most {MAX_LUMINOSITY:g}, not {luminosity}")
        found, share = self.find_tagger(tagger), recipe.resimulated.get(self.size, 0.0)
        self._check_changes_suit(recipe, with_alternatives=share > 0)
        self.log.taggers[found.name] = found.fingerprint
        settings = (
            replace(self, distortion=pinned(self.distortion)).settings if callable(self.distortion) else self.settings
        )
        exposure = Exposure(recipe, luminosity / fb, found, self.seed, settings, self.executor, self.log)
        exposure.state_cost(_SIDES)
        helpers, names = {role: exposure.helpers(role) for role in _SIDES}, list(recipe.processes)
        data, mc = (exposure.batches(role, helpers[role], names, {}) for role in _SIDES)

        def simulation(batches: Mapping[str, Batch]) -> Simulation:
            return replace(Simulation.mix(batches, self.seed, "mc"), helpers=helpers["mc"])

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
        exposure = Exposure(recipe, luminosity, self.find_tagger(), self.seed, settings, self.executor, self.log)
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

    def find_tagger(self, tagger: str | AnyTagger | None = None, *methods: Method) -> AnyTagger:
        """That tagger or the study's, refused at once if one of the methods cannot calibrate it."""
        found = find_tagger(tagger or self.tagger, self.settings().detector.base)
        for method in methods:
            check_tagger(method, found)
        return found

    def _check_changes_suit(self, recipe: Recipe, with_alternatives: bool) -> None:
        """A user's change holds for every sample, so it must not undo what tells the recipe's samples apart."""
        for (name, first), (other, second) in combinations(recipe.processes.items(), 2):
            if process_of(name) == process_of(other):
                first, second = dotted(first), dotted(second)
                differing = [key for key in first | second if first.get(key) != second.get(key)]
                check_not_set(self.changes, differing, f"it is what tells the samples {name} and {other} apart")
        of_simulation = {key: value for key, value in dotted(self.changes).items() if not key.startswith("data.")}
        for source, changes in recipe.alternatives.items() if with_alternatives else ():
            check_not_set(of_simulation, dotted(changes), f"at this size it is varied, for the source {source}")

    def events(
        self,
        process: str,
        events: int,
        tables: Sequence[str],
        taggers: Sequence[str | AnyTagger] = (),
        role: Role = "mc",
        **options: Any,
    ) -> Batch:
        """Labelled and weighted events, from the cache. The options are those of `settings`, such as `changes`."""
        settings = self.settings(role, **options)
        found = [find_tagger(tagger, settings.detector.base) for tagger in taggers]
        sample = sample_of(process, self.seed, role, settings.changed(making(tagger.collection for tagger in found)))
        self.log.add(process, sample, events)
        state_cost(missing_events(sample, events, self.executor), self.executor.workers, cached=True)
        return cached_events(sample, events, tables=tables, taggers=found, executor=self.executor)

    def gathered(
        self,
        process: str,
        events: int,
        keep: Sequence[str],
        extract: Callable[[Batch], Mapping[str, Array]],
        role: Role = "mc",
        **options: Any,
    ) -> dict[str, Array]:
        """The arrays that `extract` makes of events with the optional tables in `keep`. They are not cached."""
        sample = Sample(process, self.seed, role, self.settings(role, **options))
        self.log.add(process, sample, events)
        return gathered(sample, events, keep, extract, self.executor)

    def _with_points(self, tagger: AnyTagger, simulation: Simulation) -> AnyTagger:
        """A user's tagger without working points gets those of the first simulation of this detector that it meets."""
        if tagger.working_points or not isinstance(tagger, Tagger):
            return tagger
        key = tagger.fingerprint or tagger, tagger.name, self.settings().model_dump_json()
        if key not in self._with_cuts:
            self._with_cuts[key] = tagger.with_working_points(usual_points(simulation, tagger.name))
            set_so_far = self.log.working_points
            label = f"{tagger.name} ({len(set_so_far) + 1})" if tagger.name in set_so_far else tagger.name
            set_so_far[label] = self._with_cuts[key].working_points
        return self._with_cuts[key]

    def record(self) -> dict[str, Any]:
        """The settings of results.json: the choices, how the two sides differ, and each sample in full."""
        mc, data = (flatten(self.settings(role).model_dump(mode="json")) for role in ("mc", "data"))
        chosen = {"size": self.size, "detector": str(self.detector), "changes": flatten(self.changes)}
        if self.log.samples:
            chosen["processor"] = self.executor.processor
        if not self.log.taggers:  # no pseudo-data were calibrated
            return chosen | {"resolved": mc} | self.log.record()
        differences = {key: {"mc": mc[key], "data": data[key]} for key in mc if mc[key] != data[key]}
        distortion = (
            getattr(self.distortion, "__name__", "a function") if callable(self.distortion) else self.distortion
        )
        return chosen | {"distortion": distortion, "differences": differences} | self.log.record()
