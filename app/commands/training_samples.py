"""The samples on which taggers are trained.

Each has the role "train", so it shares no collision with those of any scenario.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tagbed.core.random import named_key
from tagbed.core.schema.collections import as_jets, table_name
from tagbed.core.settings import flatten
from tagbed.core.tables import Batch
from tagbed.formats.output import FilePath
from tagbed.production.cache import cached_events, missing_events
from tagbed.production.progress import state_cost
from tagbed.production.settings import making, resolve
from tagbed.production.tasks import Sample
from tagbed.production.workers import LocalExecutor
from tagbed.taggers.base import TAGGING_TABLES


class Purpose(NamedTuple):
    process: str
    events: int
    generator: Mapping[str, Any] = {}
    collection: str = "jets"


def spectrum(low: float, high: float) -> dict[str, Any]:
    """Generator settings for events spread evenly in ln pT."""
    return {"pt_hat_min": low, "pt_hat_max": high, "pt_hat_sampling": "log"}


WORKING_POINT_MULTIJETS = {"pt_hat_min": 80, "pt_hat_max": 120}  # CMS section 5.1

PURPOSES = {
    "ttbar": Purpose("ttbar", 70_000),
    "multijet": Purpose("dijet", 60_000, spectrum(25, 800) | {"bottom_bias": 25, "charm_bias": 12}),
    "soft_multijet": Purpose("dijet", 12_000, spectrum(25, 600)),
    "hard_multijet": Purpose("dijet", 20_000, spectrum(450, 2100)),
    "boosted_multijet": Purpose("dijet", 16_000, spectrum(280, 2200), "fat_jets"),
    **{
        f"graviton_{mass}": Purpose("graviton_hh", 1500, {"graviton_mass": mass}, "fat_jets")
        for mass in (900, 1400, 2200, 3600)
    },
    "multijet_points": Purpose("dijet", 40_000, WORKING_POINT_MULTIJETS),
    "ttbar_points": Purpose("ttbar", 12_000),
    "graviton_points": Purpose("graviton_hh", 1500, {"graviton_mass": 2200}, "fat_jets"),
    "ttbar_wide": Purpose("ttbar", 8000, spectrum(30, 1500)),
}


@dataclass(frozen=True)
class TrainingSamples:
    """Each purpose's labelled jets, from the sample cache."""

    detector: FilePath = "cms2016"
    seed: int = 1
    changes: Mapping[str, Any] = field(default_factory=dict)
    workers: int | None = None

    def sample(self, name: str, purpose: Purpose) -> Sample:
        own = flatten({"generator": purpose.generator})
        own |= making([purpose.collection])
        settings = resolve(self.detector, changes=self.changes, role="train", defaults=own)
        return Sample(purpose.process, int(named_key(self.seed, name)) % 2**31, "train", settings)

    def jets(self, name: str, purpose: Purpose) -> Batch:
        """Its tables are named as those of "jets"."""
        tables = [table_name(purpose.collection, own) for own in (*TAGGING_TABLES, "jet_labels", "jet_track_labels")]
        executor = LocalExecutor(self.workers)
        sample = self.sample(name, purpose)
        state_cost(missing_events(sample, purpose.events, executor), executor.workers, cached=True)
        batch = cached_events(sample, purpose.events, tables=tables, executor=executor)
        return as_jets(batch, purpose.collection)
