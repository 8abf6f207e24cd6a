"""What a sample file says of the taggers behind its scores."""

import json
import re
from collections.abc import Mapping
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple, Self

from tagbed.core.errors import InputError

_HASH = "[0-9a-f]{20}"


def stored_working_points(description: Mapping[str, Any]) -> Mapping[str, Mapping[str, float]]:
    """By score. Format 1 stored none: its scores keep the cuts of the taggers shipped with it, if those made them."""
    if "working_points" in description:
        return dict(description["working_points"])
    shipped = json.loads(Path(__file__).with_name("working_points_of_format_1.json").read_bytes()).values()
    cuts = {fingerprint: tagger["working_points"] for tagger in shipped for fingerprint in tagger["fingerprints"]}
    return {name: cuts[made_by] for name, made_by in description.get("taggers", {}).items() if made_by in cuts}


class ScoreOrigin(NamedTuple):
    fingerprint: str  # MODEL-CODE; empty for a function's or an outside table's scores; one hash in files of format 1
    working_points: Mapping[str, float]  # empty if the tagger had none

    @classmethod
    def of(cls, description: Mapping[str, Any], name: str) -> Self:
        """Of a score in the file with this description."""
        return cls(description.get("taggers", {}).get(name, ""), stored_working_points(description).get(name, {}))

    def is_same_model(self, other: Self) -> bool | None:
        """None if nothing tells. Shipped models are also known by their cuts, which each training sets anew."""
        fingerprints = self.fingerprint, other.fingerprint
        if not all(fingerprints):
            return None
        if len({re.sub(f"-{_HASH}$", "", fingerprint) for fingerprint in fingerprints}) == 1:
            return True
        if not any(re.fullmatch(_HASH, fingerprint) for fingerprint in fingerprints):
            return False
        return self.working_points == other.working_points if self.working_points and other.working_points else None


def check_one_tagger(name: str, descriptions: Mapping[Path, Mapping[str, Any]]) -> None:
    """Refuse sample files whose scores of this name come from different models, or have different cuts."""
    origins = {path: ScoreOrigin.of(description, name) for path, description in descriptions.items()}
    for (path, first), (other, second) in combinations(origins.items(), 2):
        cuts_differ = first.working_points and second.working_points and first.working_points != second.working_points
        if first.is_same_model(second) is False or cuts_differ:
            raise InputError(
                f"{path} and {other} have {name} from different models or with different working points: "
                "simulate them with the same tagger"
            )
