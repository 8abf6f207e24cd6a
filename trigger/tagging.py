"""Online b tagging: the offline vertex finder and tagger, on the HLT's jets and tracks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from tagbed.core.errors import InputError
from tagbed.core.tables import Array, Batch, Table
from tagbed.detector.card import Card
from tagbed.reco.jet_tracks import jet_tracks
from tagbed.reco.overlap import nearest_jets
from tagbed.reco.secondary.in_jets import jet_vertices
from tagbed.reco.secondary.ivf import FOR_B, inclusive_vertices
from tagbed.taggers.base import TAGGING_TABLES, UNTAGGABLE, AnyTagger, Side
from tagbed.taggers.registry import find_tagger
from tagbed.trigger.calorimeter import JET_RADIUS
from tagbed.trigger.objects import of_kind
from tagbed.trigger.settings import TriggerSettings
from tagbed.trigger.tracking import Tracked

_MATCH = 0.3  # Delta R between an offline jet and its online one


def online_tagger(settings: TriggerSettings, card: Card) -> AnyTagger:
    if "." in settings.tagger:  # cached events would not notice that the file has changed
        raise InputError(f"trigger.tagger must be a shipped tagger, not the file {settings.tagger}")
    tagger = find_tagger(settings.tagger, card.base)
    if tagger.collection != "jets" or tagger.uses_soft_muons:
        raise InputError(f"{tagger.name} cannot run online, where there are only small jets, and no leptons in them")
    return tagger


@dataclass(frozen=True)
class OnlineScore:
    """As a tagger of offline jets, the score that the HLT gave each. So every calibration applies to the trigger.

    The sample needs the path `btag_monitor`. A jet that the HLT did not tag is untaggable.
    """

    working_points: Mapping[str, float]
    name: str = "online"
    collection: str = "jets"
    tables: tuple[str, ...] = ("jets", "trigger_objects")
    fingerprint: str = ""
    uses_soft_muons: bool = False

    def score(self, batch: Batch) -> Array:
        jets, online = batch["jets"], of_kind(batch["trigger_objects"], "tagged_jets")
        matched = Table(nearest_jets(jets, online, _MATCH), jets.offsets)
        return online.looked_up(online["score"], matched, UNTAGGABLE).astype(np.float32)

    def signed(self, side: Side) -> NoReturn:
        raise InputError(f"the online score has no {side} version: set trigger.tagger to one")


def online_scores(tracked: Tracked, tagger: AnyTagger, card: Card, work: Array) -> Array:
    """A score for each jet. It needs a primary vertex and, as the paper says of the HLT, two selected tracks."""
    jets, tracks, primaries = tracked.jets, tracked.tracks, tracked.primaries
    jet_of = np.where(primaries["n_tracks"][tracks.event_index] > 0, nearest_jets(tracks, jets, JET_RADIUS), -1)
    in_jets = jet_tracks(jets, jet_of, tracks, np.zeros(len(tracks), np.int16), primaries, card.tracker.eta_max)
    inclusive = {"ivf": inclusive_vertices(tracks, primaries, FOR_B)[0]}
    vertices = jet_vertices(jets, JET_RADIUS, in_jets, tracks, primaries, card, inclusive)
    work["vertexed"] += tracks.counts
    return np.where(
        jets["n_selected_tracks"] >= 2,
        tagger.score(dict(zip(TAGGING_TABLES, (jets, in_jets, vertices), strict=True))),
        UNTAGGABLE,
    )
