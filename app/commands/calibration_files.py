"""The files of `tagbed calibrate`, tagbed's or anyone's, as data and simulation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tagbed.calib.method import MUON_BLIND
from tagbed.calib.samples import SMALL_JETS, Data, Simulation, observable
from tagbed.core.errors import InputError
from tagbed.core.schema.collections import as_jets, table_name
from tagbed.core.schema.collision import EVENTS
from tagbed.core.tables import Array, Batch, Table, concatenate
from tagbed.formats.foreign import ColumnMap, Needs, read_events
from tagbed.formats.provenance import has_cross_section, run_number, sample_names, source_of
from tagbed.formats.samples import SampleReader, is_sample, open_sample
from tagbed.formats.stored_scores import ScoreOrigin, stored_working_points
from tagbed.production.tasks import scored, tagger_tables
from tagbed.taggers.own import LOWEST_SCORE
from tagbed.taggers.registry import find_tagger
from tagbed.taggers.variants import MuonBlind

_EQUAL = 0.98  # the effective share of its events from which a sample counts as unweighted
_SAME_LUMINOSITY = 0.2  # how far that of two files of pseudo-data may differ
_SIMULATED_RUN = 1  # CMS's run number for all simulation


@dataclass(frozen=True)
class File:
    path: Path
    tables: Batch  # with the tagger's collection as "jets"
    weight: Array  # raw
    numbers: tuple[Array, ...]  # each event's run, luminosity block and number; empty if it has no event numbers
    process: str
    group: str  # files of one group are parts of one sample
    cross_section: float | None
    sum_of_weights: float
    sum_of_group: float | None  # where the map states that of all the group's files
    working_points: Mapping[str, Mapping[str, float]]  # by score, as far as its tagger had any
    description: Mapping[str, Any]  # of a tagbed sample or its export; otherwise empty
    is_from_tagbed: bool
    has_unique_numbers: bool  # whether `numbers` name its collisions among those of all such files


def _numbers(events: Mapping[str, Array]) -> tuple[Array, ...]:
    """Event numbers in single precision are left out: above 2^24 their neighbours have become equal."""
    if "number" not in events or events["number"].dtype == np.float32:
        return ()
    ones = np.ones(len(events["number"]), np.int64)
    run, block, number = (events.get(name, ones).astype(np.int64) for name in ("run", "block", "number"))
    return run, np.maximum(block, 1), number


def _with_lowest_scores(tables: Batch, needs: Needs) -> Batch:
    """A score that is NaN becomes the lowest, which fails every cut."""
    changed = {}
    for collection, names in needs.scores.items():
        scores = tables[table_name(collection, "scores")]
        columns = {name: np.where(np.isnan(scores[name]), LOWEST_SCORE, scores[name]) for name in names}
        changed[table_name(collection, "scores")] = Table.from_columns(columns, scores.offsets)
    return tables | changed


def lacks_score(file: File, score: str) -> Array:
    """A mask of the jets whose score was NaN, here or in `add_scores`, or that a user's tagger could not tag."""
    return np.asarray(file.tables["scores"][score] == LOWEST_SCORE)


def with_untaggable(file: File, score: str) -> File:
    """The file with the jets that lack this score marked as untaggable."""
    rows = file.tables["jets"].rows.copy()
    rows["taggable"] &= ~lacks_score(file, score)
    return replace(file, tables=file.tables | {"jets": Table(rows, file.tables["jets"].offsets)})


def _scores(
    file: SampleReader, path: Path, collection: str, needs: Needs
) -> tuple[Table, dict[str, Mapping[str, float]]]:
    """Those that are stored, or else from the stored tracks."""
    card, name = file.description["settings"]["detector"]["base"], table_name(collection, "scores")
    stored, columns, points = file.read([name])[name] if name in file.tables else None, {}, {}
    for own in needs.scores[collection]:
        if stored is not None and own in stored.columns:
            columns[own], points[own] = stored[own], ScoreOrigin.of(file.description, own).working_points
            continue
        tagger = find_tagger(own.removesuffix(f"_{MUON_BLIND}"), card)
        tagger = MuonBlind(tagger) if own.endswith(MUON_BLIND) else tagger
        if tagger.collection != collection or not set(tagger_tables(tagger)) <= set(file.tables):
            raise InputError(
                f"{needs.method} needs {own} for {collection}: make {path} with it among --taggers, "
                "or with --keep jet_tracks"
            )
        columns[own] = scored(file, tagger)[tagger.name]
        points[own] = tagger.working_points
    return Table.from_columns(columns, file.read([collection])[collection].offsets), points


def _own_file(path: Path, needs: Needs) -> tuple[Batch, dict[str, Array], dict[str, Any]]:
    with open_sample(path) as file:
        if missing := [name for name in needs.tables if name not in file.tables]:
            raise InputError(f"{needs.method} needs {missing[0]}: make {path} with --keep {missing[0]}")
        further = (
            "events",
            "crossing",
            "crossing_labels",
            "variations",
            "trigger",
            *(table_name(own, "jet_labels") for own in needs.scores),
        )
        tables = file.read([*needs.tables, *(name for name in further if name in file.tables)])
        points: dict[str, Any] = {}
        for collection in needs.scores:
            tables[table_name(collection, "scores")], own = _scores(file, path, collection, needs)
            points |= own
        events, description = tables["events"], file.description
        weight = events["weight"] * file.weight_factor() * len(events)
        totals = {**source_of(description), "cross_section": float(weight.mean()), "points": points}
        totals["description"] = description
        return (
            tables,
            {"run": np.full(len(events), run_number(description)), "number": events["number"], "weight": weight},
            totals,
        )


def read_file(path: Path, mapping: ColumnMap, needs: Needs, collection: str, labelled: bool) -> File:
    if is_sample(path):
        tables, events, totals = _own_file(path, needs)
    else:
        tables, found = read_events(path, mapping, needs, labelled)
        events, totals = {name: tables["events"][name] for name in tables["events"].columns}, dict(found)
        renamed = {key.rpartition(".")[2].lower() for key in mapping.columns}  # these may be other scores
        cuts = stored_working_points(totals.get("description", {}))
        totals["points"] = {name: points for name, points in cuts.items() if name.lower() not in renamed}
    if totals.get("description") and not has_cross_section(totals["description"]):
        del totals["cross_section"]
    is_from_tagbed, numbers = "group" in totals, _numbers(events)
    is_recorded = not labelled and not totals.get("has_labels") and np.all(events.get("run", 0) > _SIMULATED_RUN)
    entry = next((own for own in mapping.samples if path.resolve().match(own.files)), None) if labelled else None
    if entry is not None:
        totals |= {"process": entry.process, "group": entry.files} | {
            key: value for key, value in entry if value and key == "cross_section"
        }
    tables = _with_lowest_scores(tables, needs)
    if collection != "jets" and "scores" in tables:
        tables |= {name: tables[own] for name, own in SMALL_JETS.items()}
    tables = as_jets(tables, collection)
    weight = events.get("weight", np.ones(tables["jets"].n_events)).astype(float)
    process = totals.get("process", path.stem)
    return File(
        path,
        tables,
        weight,
        numbers,
        process,
        totals.get("group", process),
        totals.get("cross_section"),
        totals.get("sum_of_weights", weight.sum()),
        entry.sum_of_weights if entry else None,
        totals.get("points", {}),
        description=totals.get("description", {}),
        is_from_tagbed=is_from_tagbed,
        has_unique_numbers=bool(numbers and (is_from_tagbed or is_recorded)),
    )


def _common(files: Sequence[File]) -> list[Batch]:
    """Without the tables that only some files have. A variation that a file lacks is harmless."""
    shared = set.intersection(*(set(file.tables) for file in files)) | {"variations"}
    return [{name: table for name, table in file.tables.items() if name in shared} for file in files]


def _by_sample(files: Sequence[File]) -> list[File]:
    """With one group for the jobs of another generator's sample."""
    names = sample_names([file.group for file in files], [file.cross_section for file in files])
    return [replace(file, group=name) for file, name in zip(files, names, strict=True)]


def as_data(files: Sequence[File], luminosity: float | None) -> Data:
    """`luminosity` is in 1/pb. Without it, files that know their cross section give theirs."""
    files = _by_sample(files)
    for file in files:
        if file.weight.sum() ** 2 < _EQUAL * len(file.weight) * (file.weight @ file.weight):
            raise InputError(f"data are unweighted, but the events of {file.path} have unequal weights")
    if luminosity is None:
        if unknown := [file.path for file in files if not file.cross_section]:
            raise InputError(f"give the luminosity of {unknown[0]} in 1/fb, with --luminosity or in the map")
        groups = {
            file.group: sum(len(f.weight) / (f.cross_section or 1) for f in files if f.group == file.group)
            for file in files
        }
        if (low := min(groups.values())) < (1 - _SAME_LUMINOSITY) * (luminosity := max(groups.values())):
            raise InputError(
                f"the processes of the data have luminosities from {low / 1000:.3g} to {luminosity / 1000:.3g}/fb: "
                "mix them by cross section"
            )
        luminosity = float(np.mean(list(groups.values())))
    return Data(concatenate(map(observable, _common(files))), luminosity)


def _spelt_as(kinds: Sequence[str], process: str) -> str:
    """A process typed as "Single top" is single_top, and so gets its place and its normalisation source."""
    plain = process.strip().lower().replace(" ", "_")
    return plain if plain in kinds else process


def as_simulation(files: Sequence[File], kinds: Sequence[str], method: str) -> Simulation:
    """With the signal first: a process whose name starts like the recipe's first, or else any that is no background."""
    stem = kinds[0].partition("_")[0]
    files = [replace(file, process=_spelt_as(kinds, file.process)) for file in _by_sample(files)]
    ranked = sorted(
        files,
        key=lambda file: (
            file.process != kinds[0],
            file.process in kinds[1:],
            not file.process.lower().startswith(stem),
        ),
    )
    if ranked[0].process in kinds[1:]:
        raise InputError(f"{method} needs simulated {kinds[0]}, and {ranked[0].process} is only a background of it")
    batches = {}
    for number, (file, tables) in enumerate(zip(ranked, _common(ranked), strict=True)):
        group = [own for own in files if own.group == file.group]
        if not all(own.cross_section for own in group):
            raise InputError(f"give the cross section of {file.path} in the map, under [[samples]]")
        total = file.sum_of_group or sum(own.sum_of_weights for own in group)
        if not total > 0:
            raise InputError(f"the weights of {file.path} do not have a positive sum")
        events = np.zeros(len(file.weight), EVENTS.dtype)
        events["number"] = np.arange(len(events))
        events["weight"] = (
            file.weight
            * np.average([own.cross_section for own in group], weights=[len(own.weight) + 1e-9 for own in group])
            / total
        )
        batches[f"{file.process.replace(' ', '_')} {number}"] = tables | {"events": Table.per_event(events)}
    return Simulation.mix(batches, 0, "mc")
