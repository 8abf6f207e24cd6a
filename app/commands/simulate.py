"""`tagbed.simulate`: collisions through the detector, the reconstruction and the taggers."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from tagbed.commands.arguments import public
from tagbed.commands.batches import counted, in_memory
from tagbed.core.arguments import as_path
from tagbed.core.errors import InputError, choose
from tagbed.core.random import ROLES, Role
from tagbed.core.tables import Batch, concatenate
from tagbed.formats.output import FilePath, check_output
from tagbed.formats.samples import write_sample
from tagbed.production.chain import OPTIONAL
from tagbed.production.fingerprint import code_fingerprint, short_hash
from tagbed.production.idle_settings import check_all_act, check_not_set
from tagbed.production.inputs import InputFile, from_input
from tagbed.production.progress import state_cost
from tagbed.production.resume import resumable
from tagbed.production.settings import SWITCHES, Distortion, dotted, making, resolve
from tagbed.production.tasks import MAX_EVENTS, MAX_EVENTS_IN_MEMORY, Sample, check_event_count, simulated
from tagbed.production.workers import Scheduler, executor_for
from tagbed.sim.generator import PROCESSES
from tagbed.taggers.registry import AnyTagger, find_taggers

if TYPE_CHECKING:
    import awkward as ak

_WRITTEN_BY_USERS = (".toml", ".py", ".json", ".onnx", ".data")


@public
def simulate(
    process: str | None = None,
    events: int | None = None,
    *,
    input: FilePath | None = None,
    nominal_weight: str | None = None,
    detector: FilePath = "cms2016",
    pileup: float | None = None,
    seed: int = 1,
    keep: Iterable[str] = (),
    taggers: Iterable[str | AnyTagger] | None = None,
    role: str = "mc",
    distortion: Distortion | None = None,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
    scheduler: Scheduler = None,
    out: FilePath | None = None,
    force: bool = False,
) -> "ak.Array | None":
    """Reconstructed and tagged events of a `process`, or of an `input` HepMC or Les Houches file.

    Of a file, all events are taken unless `events` is given. `keep` adds any of particles, hits, tracks,
    jet_tracks, fat_jets (with their subjets) and track_jets. `distortion` defaults to "realistic" for the role
    "data", and to "none" otherwise. `settings` holds dotted keys, as `tagbed list settings` shows them.
    `scheduler` is the address of a Dask scheduler, or a Client. `nominal_weight` names the file's weight to use.

    With `out`, nothing is returned: the events are streamed to that sample file, in bounded memory. After a
    kill, the same call goes on from where it was.
    """
    if (process is None) == (input is None):
        raise InputError("give either a process or an input file")
    if process is not None and nominal_weight is not None:
        raise InputError("a nominal weight is chosen for an input file, not for a process")
    if process is not None and events is None:
        raise InputError("give the number of events")
    if events is not None:
        check_event_count(events, MAX_EVENTS_IN_MEMORY if out is None else MAX_EVENTS)
    if out is not None:
        if Path(out).suffix.lower() in (".root", ".parquet", ".csv"):
            raise InputError(f"a sample file is HDF5, so {out} would mislead: write NAME.h5, and `export` that")
        named = input, detector, distortion, *(taggers or ()), *dotted(settings or {}).values()
        check_output(Path(out), force, [as_path(file) for file in named if file and isinstance(file, str | PathLike)])
        if Path(out).suffix.lower() in _WRITTEN_BY_USERS:
            raise InputError(f"{out} is named like a card, a script or a model, which it might replace: write NAME.h5")
    role = cast(Role, choose("role", role, ROLES))
    if distortion is None:
        distortion = "realistic" if role == "data" else "none"
    resolved = resolve(detector, pileup, settings or {}, role, distortion)
    tables = [choose("table to keep", name, [*OPTIONAL, *SWITCHES]) for name in keep]
    further = ["fat_jets"] * resolved.reco.fat_jets + ["track_jets"] * resolved.reco.track_jets
    further += [name.replace("subjets", "fat_jets") for name in tables]
    found = find_taggers(taggers, resolved.detector, further)
    resolved = resolved.changed(making([*tables, *(tagger.collection for tagger in found)]))
    executor = executor_for(workers, scheduler)

    file = None if input is None else InputFile(Path(input), events, nominal_weight)
    if file is None:
        sample = Sample(choose("process", str(process), PROCESSES), seed, role, resolved)
    else:
        sample = Sample(file.key, seed, role, file.adapted(resolved))
    check_all_act(settings or {}, resolved, None if file else sample.process)
    if (energy := sample.settings.generator.sqrt_s) != resolved.generator.sqrt_s:
        check_not_set(settings or {}, ["generator.sqrt_s"], f"the collisions of {input} are at {energy:g} GeV")
    name, fingerprints = file.path.name if file else sample.process, {own.name: own.fingerprint for own in found}
    working_points = {tagger.name: dict(tagger.working_points) for tagger in found if tagger.working_points}
    made_with = {"taggers": fingerprints, "working_points": working_points, "processor": executor.processor}
    state_cost(events or 0, executor.workers, cached=False)

    def make(skipped: int) -> Iterator[Batch]:
        if file is None:
            return executor.map(
                partial(simulated, sample, tables, found), islice(sample.batches(0, events or 0), skipped, None)
            )
        return executor.map(
            partial(from_input, sample, tables, found), islice(file.batches(sample.batch_size), skipped, None)
        )

    def description() -> dict[str, Any]:
        """Complete only once an input file has been read."""
        return sample.description | made_with | (file.description if file else {})

    if out is None:
        return in_memory(concatenate(counted(make(0), name, events)), description())
    source = [(own := file.path.stat()).st_size, own.st_mtime_ns, nominal_weight] if file else None
    code = code_fingerprint(engine=resolved.generator.engine)
    key = short_hash([sample.description, events, tables, made_with, source, code])
    known = all(fingerprints.values()) and not resolved.distort  # no hash tells what a user's function does
    with resumable(Path(out), key if known else None, make) as batches, write_sample(Path(out), {}) as writer:
        for batch in counted(batches, name, events):
            writer.append(batch)
        writer.description = description()
    return None
