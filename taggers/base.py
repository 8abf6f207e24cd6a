"""What every tagger offers."""

from collections.abc import Mapping
from typing import Protocol, runtime_checkable

from tagbed.core.tables import Array, Batch

UNTAGGABLE = -1.0  # the score of a jet that cannot be tagged; all others score higher


@runtime_checkable
class Tagger(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def collection(self) -> str:
        """The jets that it scores. It sees their tables under the names of those of "jets"."""

    @property
    def tables(self) -> tuple[str, ...]:
        """The tables that it reads. None of them holds truth."""

    @property
    def fingerprint(self) -> str:
        """A hash of its model and code, under which its scores are cached."""

    @property
    def working_points(self) -> Mapping[str, float]:
        """A jet is tagged if its score is above the cut."""

    def score(self, batch: Batch) -> Array:
        """One float32 for each jet."""
