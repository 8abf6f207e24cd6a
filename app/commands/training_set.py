"""`tagbed.training_set`: labelled jets for a user's own model."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tagbed.commands.arguments import public
from tagbed.commands.training_samples import Purpose, TrainingSamples
from tagbed.core.tables import Array
from tagbed.formats.output import FilePath
from tagbed.production.settings import resolve
from tagbed.taggers.algorithms import Jets
from tagbed.taggers.own import Tagger, gathered_inputs
from tagbed.taggers.performance import LabelledJets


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
    labelled = LabelledJets.of(batch, resolve(detector, changes=settings).detector)
    rows = np.flatnonzero(labelled.counted & labelled.jets["taggable"])
    padded = gathered_inputs(Jets(batch, tagger.collection), tagger.inputs).padded(rows, max_tracks)
    return TrainingSet(*padded, labelled.flavour[rows], labelled.labels[rows], labelled.weight[rows])
