"""What a study has used, for its results.json."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tagbed.production.tasks import Sample


@dataclass
class SampleLog:
    """A study shares it with its copies, so it also has the samples of a part that ran at another seed or size."""

    samples: list[dict[str, Any]] = field(default_factory=list)
    taggers: dict[str, str] = field(default_factory=dict)  # the fingerprint of each that was calibrated
    working_points: dict[str, Mapping[str, float]] = field(default_factory=dict)  # those that the study has set

    def add(self, name: str, sample: Sample, events: int, **details: Any) -> None:
        """Note a sample of this process, or of this slice of one."""
        entry = {"process": name, "role": sample.role, "seed": sample.seed, "events": events, **details}
        entry["settings"] = sample.description["settings"]
        if entry not in self.samples:
            self.samples.append(entry)

    def record(self) -> dict[str, Any]:
        return {name: contents for name, contents in vars(self).items() if contents}
