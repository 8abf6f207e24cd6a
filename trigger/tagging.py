"""Online b tagging: the offline vertex finder and tagger, on the HLT's jets and tracks."""

import numpy as np

from tagbed.core.errors import InputError
from tagbed.core.tables import Array
from tagbed.detector.card import Card
from tagbed.reco.jet_tracks import jet_tracks
from tagbed.reco.overlap import nearest_jets
from tagbed.reco.secondary.in_jets import jet_vertices
from tagbed.reco.secondary.ivf import FOR_B, inclusive_vertices
from tagbed.taggers.base import UNTAGGABLE, Tagger
from tagbed.trigger.calorimeter import JET_RADIUS
from tagbed.trigger.tracking import Tracked

_TABLES = ("jets", "jet_tracks", "jet_vertices")


def check_online(tagger: Tagger) -> None:
    if tagger.collection != "jets" or not set(tagger.tables) <= set(_TABLES):
        raise InputError(f"the tagger {tagger.name} cannot run online, where there are only {', '.join(_TABLES)}")


def online_scores(tracked: Tracked, tagger: Tagger, card: Card, work: Array) -> Array:
    """A score for each jet. In an event without a primary vertex none can be tagged."""
    jets, tracks, primaries = tracked.jets, tracked.tracks, tracked.primaries
    jet_of = np.where(primaries["n_tracks"][tracks.event_index] > 0, nearest_jets(tracks, jets, JET_RADIUS), -1)
    in_jets = jet_tracks(jets, jet_of, tracks, np.zeros(len(tracks), np.int16), primaries, card.tracker.eta_max)
    inclusive = {"ivf": inclusive_vertices(tracks, primaries, FOR_B)[0]}
    vertices = jet_vertices(jets, JET_RADIUS, in_jets, tracks, primaries, card, inclusive)
    work["vertexed"] += tracks.counts
    return np.where(
        jets["taggable"], tagger.score(dict(zip(_TABLES, (jets, in_jets, vertices), strict=True))), UNTAGGABLE
    )
