"""`tagbed.train`: a shipped algorithm trained again, with a record of its samples."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

import tagbed
from tagbed.commands.arguments import public
from tagbed.commands.training_samples import PURPOSES, TrainingSamples
from tagbed.core.arguments import wrong_type
from tagbed.core.errors import InputError, choose
from tagbed.core.settings import flatten
from tagbed.core.tables import Batch
from tagbed.detector.card import DETECTORS, Card, load_card
from tagbed.formats.output import FilePath, check_output
from tagbed.production.idle_settings import check_not_set
from tagbed.production.progress import say
from tagbed.production.settings import resolve
from tagbed.production.workers import LocalExecutor
from tagbed.study import DEFAULT_DETECTOR
from tagbed.taggers.algorithms import PARENTS
from tagbed.taggers.model import Model
from tagbed.taggers.registry import MODELS, algorithm_of, shipped_model
from tagbed.taggers.training.jets import Task
from tagbed.taggers.training.recipes import RECIPES, fitted

SCALES = {"quick": 0.05, "standard": 1.0, "full": 10.0}  # the shipped models are `standard`


def _trained(algorithm: str, card: Card, samples: TrainingSamples, scale: float, folder: Path) -> Model:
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
        return Model.load(path, MODELS) if path.is_file() else shipped_model(name, card.base)

    task = Task(algorithm, card, samples.seed, sample, {name: parent(name) for name in PARENTS.get(algorithm, ())})
    with threadpool_limits(LocalExecutor(samples.workers).workers):
        model = fitted(task)
    record = {
        "detector": card.base,
        "card": card.model_dump(mode="json"),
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
    usual = DEFAULT_DETECTOR
    if algorithm and algorithm not in load_card(usual).taggers.algorithms:
        usual = next(name for name in DETECTORS if algorithm in load_card(name).taggers.algorithms)
    detector = detector or usual
    card = resolve(detector, changes=settings).detector
    if algorithm and algorithm not in card.taggers.algorithms and not RECIPES[algorithm].suits_any_card:
        raise InputError(f"{algorithm} needs the vertices and jets of {usual}, not of {card.base}")
    scale = SCALES[choose("size", size, SCALES)] if isinstance(size, str) else size
    if not 0 < scale <= 1000:
        raise InputError(f"the size must be a name or a factor from 0 to 1000, not {size}")
    listed = [algorithm] if algorithm else [choose("algorithm", name, RECIPES) for name in card.taggers.algorithms]
    names = [name for name in RECIPES if name in listed]  # each after its parents
    if Path(out).is_file():
        raise InputError(f"cannot write models to {out}: it is a file")
    for name in names:
        for suffix in (".json", ".onnx"):
            check_output(Path(out, name + suffix), force)
    samples, written = TrainingSamples(detector, seed, settings or {}, workers), []
    for name in names:
        say(f"Training {name} for {card.base}")
        written.append(_trained(name, card, samples, scale, Path(out)).save(Path(out)))
    return written
