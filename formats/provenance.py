"""Where a sample's collisions come from, by its description: which files repeat them, and which are one sample.

A description of an input file has a "source_key". Those of the first release have no "census".
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tagbed.core.random import named_key
from tagbed.formats.census import ONE_SAMPLE, Census

Description = Mapping[str, Any]

_INPUT_GROUP = "input file "  # starts the group of an input file, which goes on in JSON


def run_number(description: Description) -> int:
    """The same for two samples if their event numbers mean the same collisions. It is never 1, CMS's for simulation."""
    source = description.get("source_key") or (description["seed"], description["role"], description["source"])
    return 2 + int(named_key(str(source))) % (2**31 - 2)


def same_collisions(one: Description, other: Description) -> bool:
    """Whether two samples start with the same collisions: by process, seed and role, or by input file of any name."""
    return run_number(one) == run_number(other) and one["settings"]["generator"] == other["settings"]["generator"]


def has_cross_section(description: Description) -> bool:
    """Whether a sample's weights are in pb. They are not if its input file stated no cross section."""
    if "source_key" not in description or description.get("cross_section"):
        return True
    if "census" in description:
        return description["census"]["cross_section"] is not None
    return ".lhe" in description["source"].lower()  # without a census, only its name tells a Les Houches file


def source_of(description: Description) -> dict[str, str]:
    """A sample's "process", and its "group", from which `sample_names` tells the files of one sample."""
    source, generator = description["source"], description["settings"]["generator"]
    if "source_key" not in description:
        return {"process": source, "group": str((source, generator))}
    job = {
        "name": source,
        "generator": generator,
        "census": description.get("census"),
        "has_cross_section": has_cross_section(description),
    }
    return {"process": source, "group": _INPUT_GROUP + json.dumps(job)}


@dataclass(frozen=True)
class _Job:
    """What a group says of an input file."""

    stem: str  # its name without digits
    generator: Mapping[str, Any]
    census: Census

    @classmethod
    def of(cls, group: str, cross_section: float | None) -> "_Job":
        job = json.loads(group.removeprefix(_INPUT_GROUP))
        census = job["census"] or {"cross_section": cross_section if job["has_cross_section"] else None}
        return cls(re.sub(r"\d+", "", job["name"]), job["generator"], Census(**census))

    def tension(self, other: "_Job") -> float:
        """Without counts to compare, the names of one sample's files must differ by their digits alone."""
        has_counts = self.census.events and other.census.events
        if self.generator != other.generator or not (has_counts or self.stem == other.stem):
            return float("inf")
        return self.census.tension(other.census)


def sample_names(groups: Sequence[str], cross_sections: Sequence[float | None]) -> list[str]:
    """For each file, a name that it shares with the other files of its sample, and with no others.

    Input files are jobs of one sample if their censuses agree. From the largest down, each joins the sample whose
    largest file it is most like, so a file too small to tell two samples apart does not unite them.

    Parameters
    ----------
    groups
        Each file's, from `source_of`. Any other text names a sample as it stands.
    cross_sections
        Each file's sum of weights in pb, which stands in where its description has no census.
    """
    jobs = {
        place: _Job.of(group, cross_section)
        for place, (group, cross_section) in enumerate(zip(groups, cross_sections, strict=True))
        if group.startswith(_INPUT_GROUP)
    }
    names, leaders = list(groups), list[int]()
    for place in sorted(jobs, key=lambda place: (-jobs[place].census.events, groups[place])):
        tension, leader = min(((jobs[place].tension(jobs[first]), first) for first in leaders), default=(0.0, None))
        if leader is None or tension > ONE_SAMPLE:
            leader = place
            leaders.append(place)
        names[place] = f"{_INPUT_GROUP}{leader}"
    return names
