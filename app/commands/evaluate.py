"""`tagbed evaluate`: how well the taggers of a sample file do, by its labels."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from tagbed import plots
from tagbed.commands.arguments import public, several
from tagbed.core.errors import InputError
from tagbed.core.schema.collections import table_name
from tagbed.core.tables import Array, Batch, Table
from tagbed.detector.card import Card
from tagbed.formats.output import FilePath, check_output
from tagbed.formats.provenance import has_cross_section, same_collisions, sample_names, source_of
from tagbed.formats.samples import open_sample, with_weights_scaled
from tagbed.formats.stored_scores import ScoreOrigin, check_one_tagger
from tagbed.plots import Plot
from tagbed.plots import performance as drawn
from tagbed.production.tasks import scored, tagger_tables
from tagbed.result import Result, Sheet
from tagbed.taggers.boosted import PT_RANGES, SIGNALS, compared
from tagbed.taggers.performance import LIGHT_RATES, LabelledJets, cuts_for, efficiency
from tagbed.taggers.registry import AnyTagger, find_taggers, target_of

_SMALL = ("events", "crossing", "jets", "jet_labels", "scores")
_OF_FAT_JETS = {"fat_jet_scores", "subjet_scores"}
_READ = {table_name(collection, name) for collection in ("jets", "fat_jets", "subjets") for name in _SMALL}


class _File(NamedTuple):
    path: Path
    batch: Batch
    description: Mapping[str, Any]
    points: Mapping[str, Mapping[str, float]]  # of the taggers that were asked for


def _card(description: Mapping[str, Any]) -> Card:
    return Card.checked(description["settings"]["detector"])


def _read(path: Path, taggers: Sequence[str | AnyTagger]) -> _File:
    with open_sample(path) as file:
        batch = with_weights_scaled(file.read([name for name in file.tables if name in _READ]), file.weight_factor())
        columns = {name: batch["scores"][name] for name in batch["scores"].columns} if "scores" in batch else {}
        points = {}
        for found in find_taggers(taggers, _card(file.description)):
            if ScoreOrigin.of(file.description, found.name).is_same_model(
                ScoreOrigin(found.fingerprint, found.working_points)
            ):
                points[found.name] = found.working_points
                continue
            if found.collection != "jets":
                raise InputError(
                    f"{found.name} scores {found.collection}, which are evaluated only by the scores that "
                    "`simulate --keep fat_jets` stores"
                )
            if not set(tagger_tables(found)) <= set(file.tables):
                raise InputError(f"{found.name} needs each jet's tracks: make {path} with --keep jet_tracks")
            name = found.name + "_new" * (found.name in columns)
            columns[name], points[name] = scored(file, found)[found.name], found.working_points
        if columns:
            batch["scores"] = Table.from_columns(columns, batch["jets"].offsets)
        return _File(path, batch, file.description, points)


def _check_alike_and_distinct(files: Sequence[_File]) -> None:
    for first, second in combinations(files, 2):
        one, other = first.description, second.description
        if _card(one) != _card(other):
            raise InputError(
                "the files' jets are counted together, so they must be of one detector; evaluate each alone"
            )
        if same_collisions(one, other):
            remedy = "from its own input file" if "source_key" in one else "with its own --seed"
            raise InputError(
                f"{first.path} and {second.path} hold the same collisions, which would count twice: "
                f"evaluate each alone, or simulate each {remedy}"
            )


def _together(files: Sequence[_File]) -> Batch:
    """With the tables and columns that all have. The parts of one sample share its cross section by their events."""
    groups = sample_names(
        [source_of(file.description)["group"] for file in files],
        [float(file.batch["events"]["weight"].sum()) for file in files],
    )
    if len(set(groups)) > 1 and (unknown := [file for file in files if not has_cross_section(file.description)]):
        raise InputError(
            f"different samples count by their cross sections, and {unknown[0].description['source']}, the input of "
            f"{unknown[0].path}, states none: evaluate it alone"
        )
    events = Counter[str]()
    for group, file in zip(groups, files, strict=True):
        events[group] += len(file.batch["events"])
    batches = [
        with_weights_scaled(file.batch, len(file.batch["events"]) / events[group])
        for group, file in zip(groups, files, strict=True)
    ]
    joined = {}
    for name in set.intersection(*map(set, batches)):
        tables = [batch[name] for batch in batches]
        if shared := [column for column in tables[0].columns if all(column in own.columns for own in tables)]:
            dtype = np.dtype([(column, tables[0].rows.dtype[column]) for column in shared])
            joined[name] = Table.concatenate([table.as_dtype(dtype) for table in tables])
    return joined


def _small_jets(files: Sequence[_File], card: Card) -> Iterator[Plot | Sheet | tuple[str, float]]:
    if not any("scores" in file.batch for file in files):
        raise InputError(
            "the files hold no scores of small jets. Fat jets are evaluated from a file of "
            f"{' or '.join(SIGNALS)} together with one of dijet, each with jets of {' or '.join(PT_RANGES)}"
        )
    if "scores" not in (batch := _together(files)):
        raise InputError("the files have no tagger in common")
    jets = LabelledJets.of(batch, card)
    pileup = batch["crossing"]["mean_pileup"][batch["jets"].event_index]
    rivals: dict[tuple[str, str], dict[str, Array]] = {}
    rates: dict[str, dict[str, str]] = {}
    for name in batch["scores"].columns:
        score = batch["scores"][name]
        signal, *backgrounds = target_of(name)
        if not all(jets.having(kind).any() for kind in (signal, backgrounds[0])):
            continue
        for background in (kind for kind in backgrounds if jets.having(kind).any()):
            rivals.setdefault((signal, background), {})[name] = score
        mask = jets.having(backgrounds[0])
        check_one_tagger(name, {file.path: file.description for file in files})
        known = (file.points.get(name) or ScoreOrigin.of(file.description, name).working_points for file in files)
        points = next(filter(None, known), None)
        points = points or cuts_for(score[mask], jets.weight[mask], LIGHT_RATES)
        yield drawn.discriminant(name, score, jets, (signal, *backgrounds), points)
        variables = {"pt": jets.jets["pt"], "abseta": np.abs(jets.jets["eta"])}
        variables |= {"pileup": pileup} if np.ptp(pileup) else {}
        if points:
            yield drawn.efficiencies(name, score, jets, (signal, *backgrounds), points, variables)
        for point, cut in points.items():
            yield f"{name}_{point}_cut", cut
            row = rates[f"{name} {point}"] = {"Cut": f"{cut:.4g}"}
            for kind in (signal, *backgrounds):
                rate = efficiency(score[jets.having(kind)] > cut, jets.weight[jets.having(kind)])
                yield from ((f"{name}_{point}_{kind}", rate.value), (f"{name}_{point}_{kind}_error", rate.error))
                if np.isfinite(rate.value):
                    row[f"{kind} jets"] = f"{100 * rate.value:.2f} ± {100 * rate.error:.2f}"
    if not rivals:
        raise InputError("the sample lacks the jets of one flavour or another that every tagger is judged on")
    heads = list(dict.fromkeys(head for row in rates.values() for head in row))
    rows = {name: [row.get(head, "") for head in heads] for name, row in rates.items()}
    yield Sheet("Tagged jets at each working point [%]", heads, rows)
    for (signal, background), own in rivals.items():
        yield drawn.roc(f"roc_{signal}_{background}", own, jets, signal, [background])


def _boosted(files: Sequence[_File], card: Card) -> Iterator[Plot]:
    by_process: dict[str, list[_File]] = {}
    for file in (file for file in files if file.batch.keys() & _OF_FAT_JETS):
        by_process.setdefault(file.description["source"], []).append(file)
    having = {process: _together(own) for process, own in by_process.items()}
    for process in sorted(SIGNALS.keys() & having.keys()) if "dijet" in having else ():
        for label, pt in PT_RANGES.items():
            for background, curves in compared(process, having[process], having["dijet"], card, pt).items():
                name = plots.file_name(process, background, f"{pt[0]:.0f}")
                yield drawn.curves(name, curves, SIGNALS[process].name, background, label)


@public
def evaluate(
    files: FilePath | Sequence[FilePath],
    *,
    tagger: str | AnyTagger | Sequence[str | AnyTagger] | None = None,
    out: FilePath | None = None,
    force: bool = False,
) -> Result:
    """ROC curves, discriminants and efficiencies of the stored scores, and of each `tagger` on the stored tracks.

    Several files count by their cross sections. Fat jets of `zprime_tt` or `graviton_hh` are compared with `dijet`'s.
    """
    paths = cast(list[Path], files)
    if not paths:
        raise InputError("give at least one sample file")
    if out is not None:
        check_output(Path(out), force, paths)
    added = [] if tagger is None else several(tagger)
    read = [_read(path, added) for path in paths]
    _check_alike_and_distinct(read)
    card = _card(read[0].description)
    with plots.style():
        boosted = [*_boosted(read, card)]
        only_boosted = boosted and not any("scores" in file.batch for file in read)
        found = [*(() if only_boosted else _small_jets(read, card)), *boosted]
    result = Result.of(sorted(found, key=lambda own: not (isinstance(own, Plot) and own.name.startswith("roc"))))
    description = f"Taggers by the labels of {', '.join(path.name for path in paths)}."
    settings = {"files": {str(file.path): file.description for file in read}}
    result = replace(result, scenario="evaluate", description=description, settings=settings)
    if out is not None:
        result.save(out, force=True)
    return result
