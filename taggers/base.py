"""What every tagger offers."""

from collections.abc import Mapping
from typing import Literal, Protocol, get_args, runtime_checkable

from tagbed.core.tables import Array, Batch

UNTAGGABLE = -1.0  # a shipped tagger's score for a jet that cannot be tagged; all others score higher

Side = Literal["negative", "positive"]
SIDES: tuple[Side, ...] = get_args(Side)

TAGGING_TABLES = ("jets", "jet_tracks", "jet_vertices")


@runtime_checkable
class AnyTagger(Protocol):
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
        """A hash of its model and code, under which its scores are cached; empty if they must not be."""

    @property
    def working_points(self) -> Mapping[str, float]:
        """A jet is tagged if its score is above the cut. The loosest comes first."""

    @property
    def uses_soft_muons(self) -> bool:
        """Whether it looks at muons in jets, which biases a calibration on jets that have one."""

    def score(self, batch: Batch) -> Array:
        """One float32 for each jet."""

    def signed(self, side: Side) -> "AnyTagger":
        """The same tagger, shown only the tracks and vertices on one side of the primary vertex."""
