"""The shipped taggers, by name."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tagbed.core.errors import choose
from tagbed.core.tables import Array, Batch
from tagbed.taggers.base import Tagger as Tagger
from tagbed.taggers.jet_probability import ResolutionFunctions

TAGGERS = {
    "jp": "jet probability, from the impact parameters of a jet's tracks",
    "jbp": "jet b probability: JP with more weight on the four most displaced tracks",
}
DEFAULT_TAGGERS = ("jp", "jbp")

MODELS = Path(__file__).with_name("models")


@dataclass(frozen=True)
class ShippedTagger:
    name: str
    tables: tuple[str, ...]
    fingerprint: str
    working_points: Mapping[str, float]
    score: Callable[[Batch], Array]
    collection: str = "jets"


@cache
def _shipped(name: str, detector: str) -> Tagger:
    text = (MODELS / detector / f"{name}.json").read_text(encoding="utf-8")
    model, code = json.loads(text), b"".join(file.read_bytes() for file in sorted(MODELS.parent.glob("*.py")))
    score = getattr(ResolutionFunctions(model["significances"]), name)
    fingerprint = hashlib.sha256(name.encode() + text.encode() + code).hexdigest()[:20]
    return ShippedTagger(name, ("jets", "jet_tracks"), fingerprint, model["working_points"], score)


def find_tagger(tagger: str | Tagger, detector: str) -> Tagger:
    """A shipped tagger as trained for a shipped detector; anything else that is a tagger, as it is."""
    return _shipped(choose("tagger", tagger, TAGGERS), detector) if isinstance(tagger, str) else tagger
