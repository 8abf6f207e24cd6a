"""Other people's events as tagbed's tables, by a map of column names and units. docs/own_files.md describes it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from tagbed.core.errors import InputError, unknown
from tagbed.core.pairs import distances, pairs
from tagbed.core.schema import LAYOUTS
from tagbed.core.schema.collections import table_name
from tagbed.core.settings import Section, flatten, read_toml
from tagbed.core.tables import Array, Batch, Table, offsets_of
from tagbed.core.units import GeV, MeV
from tagbed.formats import nanoaod
from tagbed.formats.columns import ColumnFile, open_columns

_ENERGIES = {"GeV": GeV, "MeV": MeV}
_VECTOR = ("pt", "eta", "phi", "mass")
_LABELS = LAYOUTS["jet_labels"].dtype.names or ()
_OF_EVENTS = ("run", "block", "number", "weight")
_PILEUP = {"crossing": "mean_pileup", "crossing_labels": "n_pileup"}
_VARIATIONS = "variations."
_HIGHEST_MEDIAN_PT = 5000.0  # GeV; above it the unit must be wrong
_ISOLATION, _ISOLATED_PT, _OVERLAP = 0.15, 7.0, 0.4  # as in the reconstruction
_MISSPELT = 0.85  # difflib's likeness: flavor has 0.92 with flavour, and the score deepflavour 0.78

# What stands in for a column that a file lacks and no method insists on.
_DEFAULTS = {"jvt": 1.0, "taggable": True}


class Files(Section):
    """Simulated files of one process."""

    files: str = Field(description="a pattern that their paths end in, such as 'ttbar*.root'")
    process: str
    cross_section: PositiveFloat | None = Field(None, description="pb")
    sum_of_weights: PositiveFloat | None = Field(None, description="before any skim; unset: that of the files")


class ColumnMap(Section):
    tree: str = nanoaod.TREE
    energy_unit: Literal["GeV", "MeV"] = "GeV"
    luminosity: PositiveFloat | None = Field(None, description="of the data, in 1/fb")
    least_lepton_id: int = Field(3, description="for an identification that is a number, as Electron_cutBased is")
    uses_soft_muons: bool = Field(False, description="whether the tagger looks at muons in jets")
    unweighted: bool = Field(False, description="that no column of a simulation without events.weight is a weight")
    columns: dict[str, str] = Field({}, description="the file's name for each of ours, such as jets.pt")
    working_points: dict[str, dict[str, float]] = Field({}, description="by tagger, then by name")
    samples: tuple[Files, ...] = ()

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "ColumnMap":
        """From nested tables, in which a column's key may be dotted or a table in a table."""
        if isinstance(values.get("columns"), Mapping):
            values = {**values, "columns": flatten(values["columns"])}
        return cls.checked(values)

    @classmethod
    def load(cls, path: Path) -> "ColumnMap":
        values = read_toml(path)
        try:
            return cls.of(values)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None


@dataclass(frozen=True)
class Needs:
    """What a method reads. Keys are TABLE.COLUMN, with a collection's labels and scores among its own columns."""

    method: str
    tables: tuple[str, ...]  # collections, leptons and met
    columns: tuple[str, ...]  # beside their momenta
    scores: Mapping[str, tuple[str, ...]]  # by collection


def known_keys() -> list[str]:
    """All that a map may name, scores apart."""
    tables = {name: (name, "jet_labels") for name in nanoaod.COLLECTIONS} | {
        name: (name,) for name in (*nanoaod.LEPTONS, "met")
    }
    keys = [
        f"{name}.{column.name}" for name, parts in tables.items() for part in parts for column in LAYOUTS[part].columns
    ]
    others = [*((name, "id") for name in nanoaod.LEPTONS), *(("events", own) for own in _OF_EVENTS), *_PILEUP.items()]
    return [*keys, *map(".".join, others)]


class _Reader:
    def __init__(self, file: ColumnFile, mapping: ColumnMap, needs: Needs, labelled: bool) -> None:
        self.file, self.mapping, self.needs, self.labelled, self.n_events = file, mapping, needs, labelled, -1

    def name(self, key: str) -> str | None:
        """By the map; or else NanoAOD's, or that of tagbed's Parquet."""
        table, column = key.split(".", 1)
        if key in self.mapping.columns:
            if self.mapping.columns[key] not in self.file.names and column not in ("weight", *_LABELS):
                raise InputError(
                    f"{self.file.path} has no column {self.mapping.columns[key]!r}, which the map gives for {key}"
                )
            tried = [self.mapping.columns[key]]
        else:
            tried = [
                *nanoaod.branches(table, column),
                key if LAYOUTS[table].extends != "events" and table != "events" else column,
            ]
            if self.is_score(table, column):
                tried.append(column)
        return next((name for name in tried if name in self.file.names), None)

    def required(self, table: str) -> list[str]:
        """The columns of a table without which the method cannot run."""
        asked = [key.split(".", 1)[1] for key in self.needs.columns if key.startswith(f"{table}.")]
        if table in nanoaod.LEPTONS:
            return [*_VECTOR[:3], "charge", "isolated" if self.name(f"{table}.isolated") else "isolation", *asked]
        if table in nanoaod.COLLECTIONS:
            asked = [column for column in asked if self.labelled or column not in _LABELS]
            return [*_VECTOR, *self.needs.scores.get(table, ()), *asked]
        if table == "events":
            return ["weight"] * (self.labelled and "events.weight" in self.mapping.columns)
        return ["pt", "phi", *asked] if table == "met" else asked

    def check_columns(self) -> None:
        """Name all that are missing at once, so that a map is written in one go."""
        tables = (*self.needs.tables, *_PILEUP, "events")
        keys = dict.fromkeys(f"{table}.{column}" for table in tables for column in self.required(table))
        if missing := [key for key in keys if self.name(key) is None]:
            sought = [self.mapping.columns.get(key) or nanoaod.branch(*key.split(".", 1)) for key in missing]
            selected = any(key.endswith(".isolation") for key in missing)
            raise InputError(
                f"{self.needs.method} needs {', '.join(missing)}, and {self.file.path} has no column "
                f"{', '.join(map(repr, sought))}. Give your own names in the map, under [columns]"
                + "; for leptons that you have selected, isolated stands in for isolation"
                * selected
            )

    def is_score(self, table: str, column: str) -> bool:
        return column in self.needs.scores.get(table, ())

    def column(self, name: str, lists: bool, *, with_gaps: bool = False) -> tuple[Array, Array]:
        """The values under one of the file's names, and their number in each event."""
        values, counts = self.file.read(name, with_gaps=with_gaps)
        if lists != (counts is not None):
            raise InputError(
                f"{name} in {self.file.path} must hold {'a list' if lists else 'one number'} for each event"
            )
        counts = np.ones(len(values), np.int64) if counts is None else counts
        if self.n_events not in (-1, len(counts)):
            raise InputError(f"{name} in {self.file.path} has {len(counts)} events, and other columns {self.n_events}")
        self.n_events = len(counts)
        return values, counts

    def columns(self, table: str, *optional: str) -> Table:
        """The required ones, and those of the others that the file has. A padded slot has no positive pT.

        Only a score may be NaN or missing.
        """
        lists, found = not LAYOUTS[table].per_event, {}
        for column in dict.fromkeys([*self.required(table), *optional]):
            if (name := self.name(f"{table}.{column}")) is not None:
                found[column] = self.column(name, lists, with_gaps=self.is_score(table, column))
        if not found:
            return Table.per_event(np.zeros(self.n_events, np.dtype([])))
        counts = next(iter(found.values()))[1]
        if uneven := [column for column, (_, own) in found.items() if not np.array_equal(own, counts)]:
            raise InputError(f"{table}.{uneven[0]} in {self.file.path} has lists of other lengths than {table}.pt")
        rows = Table.from_columns({column: values for column, (values, _) in found.items()}, offsets_of(counts))
        if lists:
            padded = len(np.unique(counts)) == 1
            rows = rows.where(rows["pt"] > 0) if padded or np.isfinite(rows["pt"]).all() else rows
        for column in rows.columns:
            unfit = np.isinf(rows[column]) if self.is_score(table, column) else ~np.isfinite(rows[column])
            self.check_values(self.name(f"{table}.{column}"), rows[column][unfit])
        return rows

    def check_values(self, name: str | None, unfit: Array) -> None:
        if len(unfit):
            raise InputError(f"{name} in {self.file.path} holds {unfit[0]}, which is not a finite number")

    def variations(self) -> dict[str, Array]:
        """The factors on each event's weight, under the names that they had before tagbed exported them."""
        in_record = {name.removeprefix(_VARIATIONS): name for name in self.file.names if name.startswith(_VARIATIONS)}
        factors = {}
        for variation, name in (nanoaod.variations_in(self.file.names) | in_record).items():
            values = self.column(name, lists=False)[0]
            self.check_values(name, values[~np.isfinite(values)])
            factors[variation] = values.astype(np.float32)
        return factors

    def typed(self, layout: str, found: Table) -> Table:
        rows = np.zeros(len(found), LAYOUTS[layout].dtype)
        for name, _, unit, _ in LAYOUTS[layout].columns:
            values = found[name] if name in found.columns else _DEFAULTS.get(name, 0)
            rows[name] = values * _ENERGIES[self.mapping.energy_unit] if unit == "GeV" else values
        return Table(rows, found.offsets)

    def leptons(self, table: str) -> tuple[Table, bool]:
        """And whether their isolation was decided here, in which case the jets may still include them."""
        found = _falling(self.columns(table, "mass", "id"))
        derived = "isolated" not in found.columns
        leptons = self.typed(table, found)
        if derived:
            leptons.rows["isolated"] = (found["isolation"] < _ISOLATION) & (leptons["pt"] > _ISOLATED_PT)
            if "id" in found.columns:
                leptons.rows["isolated"] &= found["id"] >= (
                    1 if found["id"].dtype == bool else self.mapping.least_lepton_id
                )
        return leptons, derived

    def jets(self, collection: str, leptons: Collection[Table]) -> Batch:
        labels = ("true_pt", "is_pileup", "parton_flavour") if self.labelled else ()
        found = self.columns(collection, *_DEFAULTS, *labels)
        if collection == "jets":
            kept = np.ones(len(found), bool)
            for own in leptons:
                jet, lepton = pairs(found, own)
                kept[jet[distances(found.rows[jet], own.rows[lepton]) < _OVERLAP]] = False
            found = _falling(found.where(kept))
        tables = {collection: self.typed(collection, found)}
        if len(found) and not 1 < (median := np.median(tables[collection]["pt"])) < _HIGHEST_MEDIAN_PT:
            raise InputError(f"the jets of {self.file.path} have a median pT of {median:.3g} GeV: check energy_unit")
        if scores := self.needs.scores.get(collection):
            tables[table_name(collection, "scores")] = Table.from_columns(
                {name: found[name].astype("f4") for name in scores}, found.offsets
            )
        if self.labelled:
            own = tables[table_name(collection, "jet_labels")] = self.typed("jet_labels", found)
            own.rows["parton_flavour"] = np.abs(own["parton_flavour"])
            own.rows["flavour"] = np.where(np.abs(own["flavour"]) == 15, 0, own["flavour"])  # ATLAS's taus
            if len(strange := np.setdiff1d(own["flavour"], (0, 4, 5))):
                raise InputError(
                    f"{self.name(f'{collection}.flavour')} in {self.file.path} holds {strange[0]}, not 0, 4, 5 or 15"
                )
        return tables


def _falling(table: Table) -> Table:
    return Table(table.rows[np.lexsort((-table["pt"], table.event_index))], table.offsets)


def _check_keys(mapping: ColumnMap, needs: Needs) -> None:
    """A jet's key may name any score, so there only a near miss of a key that the map lacks is a mistake."""
    known = [*known_keys(), *(f"{collection}.{name}" for collection, names in needs.scores.items() for name in names)]

    def nearly(typed: str, meant: str) -> bool:
        (table, column), (other_table, other) = (key.lower().partition(".")[::2] for key in (typed, meant))
        alike = sorted(column) == sorted(other) or SequenceMatcher(None, column, other).ratio() > _MISSPELT
        return table == other_table and alike

    for key in (key for key in mapping.columns if key not in known):
        if missed := [own for own in known_keys() if own not in mapping.columns and nearly(key, own)]:
            raise unknown("column of the map", key, missed)
        if key.partition(".")[0] not in nanoaod.COLLECTIONS:
            raise unknown("column of the map", key, known)


def read_events(path: Path, mapping: ColumnMap, needs: Needs, labelled: bool) -> tuple[Batch, Mapping[str, Any]]:
    """The tables that a method needs, and the file's totals with "has_labels".

    "events" has any of run, block, number and weight. A jet without a score has NaN.
    """
    _check_keys(mapping, needs)
    with open_columns(path, mapping.tree) as file:
        reader, tables, overlapping = _Reader(file, mapping, needs, labelled), {}, []
        reader.check_columns()
        for name in (name for name in needs.tables if name in nanoaod.LEPTONS):
            tables[name], derived = reader.leptons(name)
            overlapping += [tables[name].where(tables[name]["isolated"])] * derived
        for name in (name for name in needs.tables if name in nanoaod.COLLECTIONS):
            tables |= reader.jets(name, overlapping)
        if "met" in needs.tables:
            tables["met"] = reader.typed("met", reader.columns("met"))
        pileup = {name: reader.columns(name, column) for name, column in _PILEUP.items()}
        tables["crossing"] = reader.typed("crossing", pileup["crossing"])
        if labelled and all(own.columns for own in pileup.values()):
            tables["crossing_labels"] = reader.typed("crossing_labels", pileup["crossing_labels"])
        if labelled and (factors := reader.variations()):
            tables["variations"] = Table.from_columns(factors)
        tables["events"] = reader.columns("events", *_OF_EVENTS)
        suspects = [name for name in file.names if re.search("weight|wgt", name, re.IGNORECASE)]
        if labelled and suspects and "weight" not in tables["events"].columns and not mapping.unweighted:
            raise InputError(
                f"{path} has the column {suspects[0]!r}: map events.weight, or start the map with unweighted = true"
            )
        has_labels = any(reader.name(f"{name}.flavour") for name in needs.tables if name in nanoaod.COLLECTIONS)
        return tables, {**file.totals, "has_labels": has_labels}
