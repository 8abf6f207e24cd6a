"""`tagbed train`: the samples of each training, and the record that a model keeps of them.

Every sample has the role "train", so it shares no collision with those of any scenario.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import tagbed
from tagbed.arguments import public
from tagbed.cache import cached_events, missing_events
from tagbed.core.arguments import wrong_type
from tagbed.core.errors import InputError, choose
from tagbed.core.random import named_key
from tagbed.core.schema.collections import as_jets, table_name
from tagbed.core.settings import flatten
from tagbed.core.tables import Array, Batch
from tagbed.formats.output import FilePath, check_output
from tagbed.idle_settings import check_not_set
from tagbed.production import Sample
from tagbed.progress import say, state_cost
from tagbed.settings import making, resolve
from tagbed.taggers.algorithms import PARENTS, Jets
from tagbed.taggers.base import TAGGING_TABLES
from tagbed.taggers.model import Model
from tagbed.taggers.own import Tagger, gathered_inputs
from tagbed.taggers.performance import LabelledJets
from tagbed.taggers.registry import MODELS, algorithm_of, shipped_model
from tagbed.taggers.training.jets import Task
from tagbed.taggers.training.recipes import RECIPES, fitted
from tagbed.workers import LocalExecutor

SCALES = {"quick": 0.05, "standard": 1.0, "full": 10.0}  # the shipped models are `standard`


class Purpose(NamedTuple):
    process: str
    events: int
    generator: Mapping[str, Any] = {}
    collection: str = "jets"


def spectrum(low: float, high: float) -> dict[str, Any]:
    """Generator settings for events spread evenly in ln pT."""
    return {"pt_hat_min": low, "pt_hat_max": high, "pt_hat_sampling": "log"}


WORKING_POINT_MULTIJETS = {"pt_hat_min": 80, "pt_hat_max": 120}  # CMS section 5.1

PURPOSES = {
    "ttbar": Purpose("ttbar", 70_000),
    "multijet": Purpose("dijet", 60_000, spectrum(25, 800) | {"bottom_bias": 25, "charm_bias": 12}),
    "soft_multijet": Purpose("dijet", 12_000, spectrum(25, 600)),
    "hard_multijet": Purpose("dijet", 20_000, spectrum(450, 2100)),
    "boosted_multijet": Purpose("dijet", 16_000, spectrum(280, 2200), "fat_jets"),
    **{
        f"graviton_{mass}": Purpose("graviton_hh", 1500, {"graviton_mass": mass}, "fat_jets")
        for mass in (900, 1400, 2200, 3600)
    },
    "multijet_points": Purpose("dijet", 40_000, WORKING_POINT_MULTIJETS),
    "ttbar_points": Purpose("ttbar", 12_000),
    "graviton_points": Purpose("graviton_hh", 1500, {"graviton_mass": 2200}, "fat_jets"),
    "ttbar_wide": Purpose("ttbar", 8000, spectrum(30, 1500)),
}


@dataclass(frozen=True)
class TrainingSamples:
    """Each purpose's labelled jets, from the sample cache."""

    detector: FilePath = "cms2016"
    seed: int = 1
    changes: Mapping[str, Any] = field(default_factory=dict)
    workers: int | None = None

    def sample(self, name: str, purpose: Purpose) -> Sample:
        own = flatten({"generator": purpose.generator})
        own |= making([purpose.collection])
        settings = resolve(self.detector, changes=self.changes, role="train", defaults=own)
        return Sample(purpose.process, int(named_key(self.seed, name)) % 2**31, "train", settings)

    def jets(self, name: str, purpose: Purpose) -> Batch:
        """Its tables are named as those of "jets"."""
        tables = [table_name(purpose.collection, own) for own in (*TAGGING_TABLES, "jet_labels", "jet_track_labels")]
        executor = LocalExecutor(self.workers)
        sample = self.sample(name, purpose)
        state_cost(missing_events(sample, purpose.events, executor), executor.workers, cached=True)
        batch = cached_events(sample, purpose.events, tables=tables, executor=executor)
        return as_jets(batch, purpose.collection)


class TrainingSet(NamedTuple):
    """Jets as a `tagbed.Tagger` is shown them, with their labels."""

    jets: Array  # float32 [jet, input]
    tracks: Array  # float32 [jet, place, input], zero where there is no track
    mask: Array  # bool [jet, place], true where there is one
    flavour: Array  # 5, 4 or 0; for the ATLAS card also 15
    labels: Array  # records with all columns of `jet_labels`
    weight: Array  # pb


@public
def training_set(
    process: str,
    events: int,
    inputs: Sequence[str],
    *,
    collection: str = "jets",
    max_tracks: int = 32,
    detector: FilePath = "cms2016",
    seed: int = 1,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
) -> TrainingSet:
    """The taggable jets of events that no scenario evaluates on, without those of pileup. The events are cached."""
    tagger = Tagger(np.zeros_like, inputs, collection, max_tracks=max_tracks)
    samples = TrainingSamples(detector, seed, settings or {}, workers)
    batch = samples.jets(process, Purpose(process, events, collection=tagger.collection))
    labelled = LabelledJets.of(batch, resolve(detector).detector.base)
    rows = np.flatnonzero(labelled.counted & labelled.jets["taggable"])
    padded = gathered_inputs(Jets(batch, tagger.collection), tagger.inputs).padded(rows, max_tracks)
    return TrainingSet(*padded, labelled.flavour[rows], labelled.labels[rows], labelled.weight[rows])


def _trained(algorithm: str, card: str, samples: TrainingSamples, scale: float, folder: Path) -> Model:
    batches: dict[str, Batch] = {}
    used = {}

    def sample(name: str) -> Batch:
        if name not in batches:
            purpose = PURPOSES[name]._replace(events=max(1, round(scale * PURPOSES[name].events)))
            batches[name] = samples.jets(name, purpose)
            used[name] = purpose._asdict() | {"role": "train", "seed": samples.sample(name, purpose).seed}
        return batches[name]

    def parent(name: str) -> Model:
        path = folder / f"{name}.json"
        return Model.load(path, MODELS) if path.is_file() else shipped_model(name, card)

    task = Task(algorithm, card, samples.seed, sample, {name: parent(name) for name in PARENTS.get(algorithm, ())})
    with threadpool_limits(LocalExecutor(samples.workers).workers):
        model = fitted(task)
    record = {
        "detector": card,
        "card": resolve(samples.detector, changes=samples.changes).detector.model_dump(mode="json"),
        "changes": flatten(samples.changes),
        "seed": samples.seed,
        "version": tagbed.__version__,
        "samples": used,
    }
    return replace(model, training=record | dict(model.training))


@public
def train(
    tagger: str,
    out: FilePath,
    *,
    detector: FilePath | None = None,
    size: str | float = "standard",
    seed: int = 1,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
    force: bool = False,
) -> list[Path]:
    """Train the algorithm behind a tagger, or with "all" each of a card's, and return the JSON files written.

    `size` may be a factor on the events of `standard`. cMVAv2 takes its parents from `out` where they are there.
    """
    if not isinstance(tagger, str):
        raise wrong_type("tagger", "the name of a shipped tagger, or all", tagger)
    check_not_set(settings or {}, ["generator.pt_hat_*", "generator.graviton_mass"], "each training sample has its own")
    algorithm = None if tagger.lower() == "all" else algorithm_of(tagger)
    detector = detector or (RECIPES[algorithm].cards[0] if algorithm else "cms2016")
    card = resolve(detector, changes=settings).detector.base
    if algorithm and card not in RECIPES[algorithm].cards:
        raise InputError(f"{algorithm} needs the vertices and jets of {RECIPES[algorithm].cards[0]}, not of {card}")
    scale = SCALES[choose("size", size, SCALES)] if isinstance(size, str) else size
    if not 0 < scale <= 1000:
        raise InputError(f"the size must be a name or a factor from 0 to 1000, not {size}")
    names = [algorithm] if algorithm else [name for name, recipe in RECIPES.items() if recipe.cards[0] == card]
    names = names if algorithm or "jp" in names else ["jp", *names]
    if Path(out).is_file():
        raise InputError(f"cannot write models to {out}: it is a file")
    for name in names:
        for suffix in (".json", ".onnx"):
            check_output(Path(out, name + suffix), force)
    samples, written = TrainingSamples(detector, seed, settings or {}, workers), []
    for name in names:
        say(f"Training {name} for {card}")
        written.append(_trained(name, card, samples, scale, Path(out)).save(Path(out)))
    return written
