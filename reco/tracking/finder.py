"""The interface of a track finder, and the one way from any finder to fitted tracks.

There are two finders. `combinatorial.CombinatorialFinder` searches among all hits, and the trigger runs it.
`EmulatedFinder` starts from each particle's own hits, and the offline chain runs it. As it reads truth, it lives in
reco/truth/track_finding.py, which the trigger may not import.
"""

from dataclasses import dataclass
from typing import Protocol

from tagbed.core.tables import Array, Table
from tagbed.detector.card import Card
from tagbed.reco.tracking.candidates import Candidates
from tagbed.reco.tracking.tracks import fit_candidates


class Finder(Protocol):
    """Decides which hits belong together in one batch of events. Whatever else it needs, it gets when it is made."""

    def find_candidates(self, hits: Table, card: Card) -> Candidates:
        """The track candidates among these hits."""


@dataclass(frozen=True)
class FoundTracks:
    """The table "tracks", all the finder's candidates, and the mask of those that became one of the tracks."""

    tracks: Table
    candidates: Candidates
    kept: Array

    @property
    def sources(self) -> Table:
        """What each track grew from."""
        return self.candidates.sources.where(self.kept)


def find_tracks(finder: Finder, hits: Table, card: Card) -> FoundTracks:
    """Find track candidates, fit them, and keep those that pass the quality cuts.

    Parameters
    ----------
    finder
        A finder that was made for these events.
    hits
        The table "hits".
    card
        The detector that recorded them.
    """
    candidates = finder.find_candidates(hits, card)
    tracks, kept = fit_candidates(candidates, hits, card)
    return FoundTracks(tracks, candidates, kept)
