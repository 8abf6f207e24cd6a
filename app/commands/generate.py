"""`tagbed.generate`: collisions without a detector."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from tagbed.commands.arguments import public
from tagbed.commands.batches import counted, in_memory
from tagbed.core.errors import choose
from tagbed.core.tables import Batch, concatenate
from tagbed.production.fingerprint import processor_type
from tagbed.production.idle_settings import check_all_act, check_not_set
from tagbed.production.settings import Settings, resolve
from tagbed.production.tasks import MAX_EVENTS_IN_MEMORY, Sample, check_event_count, generated
from tagbed.production.workers import LocalExecutor
from tagbed.reco.truth.jets import truth_jets
from tagbed.sim.generator import PROCESSES

if TYPE_CHECKING:
    import awkward as ak


_AFTER_THE_GENERATOR = [f"{section}.*" for section in Settings.model_fields if section != "generator"]


@public
def generate(
    process: str,
    events: int,
    *,
    seed: int = 1,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
) -> "ak.Array":
    """Collisions without a detector: `particles` and `truth_jets`. `simulate` with this seed sees the same ones."""
    check_event_count(events, MAX_EVENTS_IN_MEMORY)
    sample = Sample(choose("process", process, PROCESSES), seed, "mc", resolve(changes=settings or {}))
    check_not_set(settings or {}, _AFTER_THE_GENERATOR, "generate has no detector and no pileup; use simulate")
    check_all_act(settings or {}, sample.settings, sample.process)
    batches = LocalExecutor(workers).map(partial(_with_truth_jets, sample), sample.batches(0, events))
    return in_memory(
        concatenate(counted(batches, sample.process, events)), sample.description | {"processor": processor_type()}
    )


def _with_truth_jets(sample: Sample, numbers: range) -> Batch:
    batch = generated(sample, numbers)
    return batch | {"truth_jets": truth_jets(batch["particles"])}
