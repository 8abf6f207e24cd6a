"""Scale factors as correctionlib JSON and as legacy CSV, with the names and input order of CMS's b-tagging files."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from correctionlib import schemav2 as schema

from tagbed.core.errors import InputError
from tagbed.core.tables import Array
from tagbed.formats.output import whole_file

MAX_ABS_ETA = 2.5
MIN_WEIGHT = 0.01  # the least factor or weight of a jet: far below any real one, while 0 would delete its event

_INPUTS = {
    "systematic": ("string", "central, up, down, up_SOURCE or down_SOURCE"),
    "working_point": ("string", None),
    "flavor": ("int", "5 b, 4 c, 0 light; 55 bb, 6 top; 1 quark, 21 gluon"),
    "abseta": ("real", None),
    "pt": ("real", "GeV"),
    "discriminant": ("real", "the tagger's score"),
}

_CSV_HEADER = (
    "OperatingPoint, measurementType, sysType, jetFlavor, etaMin, etaMax, ptMin, ptMax, discrMin, discrMax, formula"
)
_CSV_POINTS = {"l": 0, "loose": 0, "m": 1, "medium": 1, "t": 2, "tight": 2}
_CSV_RESHAPING = 3  # the highest number that BTagCalibration accepts
CSV_FLAVOURS = {5: 0, 4: 1, 0: 2}
_CSV_PT_RANGE = (0.0, 10_000.0)
_LOWEST_SCORE = -15.0  # as in CMS's files, whose reader gives 0 outside the range
_SCORE_MARGIN = 100.0  # above the highest score that is known


@dataclass(frozen=True)
class Factors:
    """Fixed-point factors of one flavour. Arrays are [working point, pT bin], with NaN where nothing was measured."""

    tagger: str
    name: str
    flavour: int
    working_points: Mapping[str, float]
    pt_edges: tuple[float, ...]
    value: Array
    statistical: Array
    sources: Mapping[str, Array]  # signed, and correlated between bins
    copy_of: str = ""  # for a nominal result under its common name, the name of the method that gave it

    @property
    def measured_points(self) -> list[str]:
        return [name for name, row in zip(self.working_points, self.value, strict=True) if np.isfinite(row).any()]

    def variations(self, sources: Iterable[str]) -> dict[str, dict[str, Array]]:
        """By systematic and measured working point, the factors with one more bin at each end.

        Those bins, and any without a measurement, take the nearest measured one with twice its shift.
        """
        none = np.zeros_like(self.value)
        correlated = np.sqrt(sum((shift**2 for shift in self.sources.values()), none))
        ups = {
            "": np.hypot(correlated, self.statistical),
            "_correlated": correlated,
            "_uncorrelated": self.statistical,
            "_statistic": self.statistical,
            **{f"_{name}": self.sources.get(name, none) for name in sources},
        }
        varied: dict[str, dict[str, Array]] = {}
        bins = np.arange(-1, len(self.pt_edges))
        for point, name in enumerate(self.working_points):
            if len(measured := np.flatnonzero(np.isfinite(self.value[point]))):
                nearest = measured[np.abs(bins[:, None] - measured).argmin(axis=1)]
                for systematic, shift in _up_and_down(ups).items():
                    moved = self.value[point, nearest] + shift[point, nearest] * np.where(nearest == bins, 1.0, 2.0)
                    varied.setdefault(systematic, {})[name] = np.maximum(moved, MIN_WEIGHT)
        return varied


@dataclass(frozen=True)
class Shapes:
    """Factors for the whole score distribution. Arrays are [flavour, score interval, pT bin]."""

    tagger: str
    flavours: tuple[int, ...]
    cuts: tuple[float, ...]  # between the intervals; a score equal to a cut lies below it
    pt_edges: tuple[float, ...]
    value: Array
    sources: Mapping[str, Array]
    shares: Array  # of a flavour's simulated jets in a pT bin, whose number every variation keeps
    score_range: tuple[float, float]  # of those jets, the untaggable ones included

    @property
    def score_edges(self) -> list[float]:
        """For bins that are closed below."""
        inner = np.nextafter(np.array(self.cuts, np.float32), np.float32(np.inf)).tolist()
        low, high = _score_limits([*inner, *self.score_range])
        return [low, *inner, high]

    def variations(self) -> dict[str, Array]:
        shifts = _up_and_down({f"_{name}": shift for name, shift in self.sources.items()})
        return {systematic: keeping_yield(self.value + shift, self.shares) for systematic, shift in shifts.items()}


@dataclass(frozen=True)
class Map:
    """A number without errors, such as an efficiency, as [flavour, |eta| bin, working point, pT bin]."""

    tagger: str
    name: str
    description: str
    flavours: tuple[int, ...]
    working_points: Mapping[str, float]
    eta_edges: tuple[float, ...]
    pt_edges: tuple[float, ...]
    value: Array


@dataclass(frozen=True)
class ScoreMap:
    """One flavour's scores are moved from the `sources` [pT bin, knot] to the `targets` [knot], linearly between."""

    tagger: str
    flavour: int
    pt_edges: tuple[float, ...]
    sources: Array
    targets: Array


Correction = Factors | Shapes | Map | ScoreMap


def nominal_names(flavour: int) -> tuple[str, ...]:
    """The names under which CMS delivers a flavour's nominal result; "light" is that of Run 3."""
    return ("comb",) if flavour else ("incl", "light")


def keeping_yield(factors: Array, shares: Array) -> Array:
    """Factors [flavour, score interval, pT bin] of at least `MIN_WEIGHT`, scaled so that sum(shares x factors) = 1."""
    spare = np.maximum(factors - MIN_WEIGHT, 0.0)
    mean = np.sum(shares * spare, axis=1, keepdims=True)
    return np.asarray(MIN_WEIGHT + (1 - MIN_WEIGHT) * np.divide(spare, mean, out=np.ones(spare.shape), where=mean > 0))


def _score_limits(scores: Iterable[float]) -> tuple[float, float]:
    """A range that holds these scores well inside it."""
    known = list(scores)
    return min(_LOWEST_SCORE, min(known) - 1.0), max(known) + _SCORE_MARGIN


def _up_and_down(ups: Mapping[str, Array]) -> dict[str, Array]:
    moved = {side + name: sign * shift for name, shift in ups.items() for side, sign in (("up", 1), ("down", -1))}
    return {"central": np.zeros_like(next(iter(ups.values()))), **moved}


def _category(variable: str, keys: Iterable[Any], content: Callable[[Any], Any]) -> schema.Category:
    items = [schema.CategoryItem(key=key, value=content(key)) for key in keys]
    return schema.Category(nodetype="category", input=variable, content=items)


def _clamped(edges: Mapping[str, Sequence[float]], values: Array) -> schema.MultiBinning:
    limits: list[Any] = [list(axis) for axis in edges.values()]
    content = values.ravel().tolist()
    return schema.MultiBinning(nodetype="multibinning", inputs=list(edges), edges=limits, content=content, flow="clamp")


def _by_abs_eta(eta_edges: Sequence[float], edges: Mapping[str, Sequence[float]], values: Array) -> schema.Binning:
    """Values [|eta| bin, ...]. A negative eta, or one beyond the edges, is an error; the other inputs are clamped."""
    content: list[Any] = [_clamped(edges, in_bin) for in_bin in values]
    return schema.Binning(nodetype="binning", input="abseta", edges=[*eta_edges], content=content, flow="error")


def _in_tracker(edges: Mapping[str, Sequence[float]], values: Array) -> schema.Binning:
    return _by_abs_eta((0.0, MAX_ABS_ETA), edges, values[np.newaxis])


def _correction(name: str, description: str, inputs: str, data: Any, output: str = "weight") -> schema.Correction:
    variables = [{"name": key, "type": _INPUTS[key][0], "description": _INPUTS[key][1]} for key in inputs.split()]
    fields = {"name": name, "description": description, "version": 1, "inputs": variables, "data": data}
    return schema.Correction.model_validate(fields | {"output": {"name": output, "type": "real"}})


def _fixed_point(flavours: Sequence[Factors], sources: Sequence[str]) -> schema.Correction:
    """Every flavour has every variation."""
    varied = {factors.flavour: factors.variations(sources) for factors in flavours}
    edges = {f.flavour: [f.pt_edges[0] - 1.0, *f.pt_edges, f.pt_edges[-1] + 1.0] for f in flavours}
    points = dict.fromkeys(point for factors in flavours for point in factors.measured_points)

    def at(systematic: str, point: str) -> schema.Category:
        measured = [factors.flavour for factors in flavours if point in factors.measured_points]
        return _category("flavor", measured, lambda f: _in_tracker({"pt": edges[f]}, varied[f][systematic][point]))

    origins = [
        f"Flavour {factors.flavour} is from {factors.copy_of or factors.name}, at the cuts "
        + ", ".join(f"{point} {cut:.9g}" for point, cut in factors.working_points.items())
        for factors in flavours
    ]
    return _correction(
        f"{flavours[0].tagger}_{flavours[0].name}",
        ". ".join([*origins, "Outside the measured pT bins: the nearest measured bin, with twice its uncertainties."]),
        "systematic working_point flavor abseta pt",
        _category(
            "systematic", varied[flavours[0].flavour], lambda s: _category("working_point", points, lambda p: at(s, p))
        ),
    )


def _shape(shapes: Shapes) -> schema.Correction:
    varied, edges = shapes.variations(), {"discriminant": shapes.score_edges, "pt": shapes.pt_edges}

    def by_flavour(systematic: str) -> schema.Category:
        values = dict(zip(shapes.flavours, varied[systematic], strict=True))
        return _category("flavor", values, lambda flavour: _in_tracker(edges, values[flavour]))

    return _correction(
        f"{shapes.tagger}_shape",
        "An event's weight is the product over its jets. The lowest bin holds the untaggable jets.",
        "systematic flavor abseta pt discriminant",
        _category("systematic", varied, by_flavour),
    )


def _map(table: Map) -> schema.Correction:
    def by_flavour(point: str) -> schema.Category:
        values = dict(zip(table.flavours, table.value[:, :, list(table.working_points).index(point)], strict=True))
        return _category("flavor", values, lambda f: _by_abs_eta(table.eta_edges, {"pt": table.pt_edges}, values[f]))

    data = _category("working_point", table.working_points, by_flavour)
    return _correction(f"{table.tagger}_{table.name}", table.description, "working_point flavor abseta pt", data)


def _score_map(moved: ScoreMap) -> schema.Correction:
    def line(offset: float, slope: float) -> schema.Formula:
        fields = {"expression": "[0]+[1]*x", "parser": "TFormula", "variables": ["discriminant"]}
        return schema.Formula.model_validate(fields | {"nodetype": "formula", "parameters": [offset, slope]})

    def by_score(sources: Array) -> schema.Binning:
        slopes = np.diff(moved.targets) / np.diff(sources)
        lines = [line(*pair) for pair in zip(moved.targets[:-1] - slopes * sources[:-1], slopes, strict=True)]
        return schema.Binning(
            nodetype="binning", input="discriminant", edges=sources.tolist(), content=[*lines], flow=line(0, 1)
        )

    by_pt = schema.Binning(
        nodetype="binning", input="pt", edges=[*moved.pt_edges], content=[*map(by_score, moved.sources)], flow="clamp"
    )
    return _correction(
        f"{moved.tagger}_transport_map",
        "The score that a simulated jet should have. Other flavours, and untaggable jets, keep theirs.",
        "flavor pt discriminant",
        _category("flavor", CSV_FLAVOURS, lambda flavour: by_pt if flavour == moved.flavour else line(0, 1)),
        output="discriminant",
    )


class _Group(NamedTuple):
    """The fixed-point factors that make up one correction."""

    flavours: list[Factors]
    sources: list[str]


def _groups(corrections: Sequence[Correction]) -> list[_Group]:
    """A tagger's nominal results are used together, so each gets the others' sources too, without a shift."""
    grouped: dict[tuple[str, str], list[Factors]] = {}
    nominal: dict[str, list[Factors]] = {}
    for factors in (c for c in corrections if isinstance(c, Factors)):
        flavours = grouped.setdefault((factors.tagger, factors.name), [])
        if any(other.flavour == factors.flavour for other in flavours):
            raise InputError(f"two corrections for flavour {factors.flavour} are named {factors.tagger}_{factors.name}")
        flavours.append(factors)
        if factors.name in nominal_names(factors.flavour):
            nominal.setdefault(factors.tagger, []).append(factors)
    groups = []
    for (tagger, name), flavours in sorted(grouped.items()):
        partners = nominal[tagger] if name in nominal_names(flavours[0].flavour) else []
        groups.append(_Group(flavours, list(dict.fromkeys(s for f in (*flavours, *partners) for s in f.sources))))
    return groups


def maps_of(corrections: Sequence[Correction]) -> list[Map]:
    """The maps that a file holds. Several results may each bring a tagger's map; the last one counts."""
    return list({(c.tagger, c.name): c for c in corrections if isinstance(c, Map) and c.flavours}.values())


def cuts_of(corrections: Sequence[Correction]) -> dict[str, dict[str, float]]:
    """Each tagger's working points, the loosest first. A file has one cut for each, so a second one is refused."""
    first: dict[str, dict[str, Factors | Map]] = {}
    for correction in (c for c in corrections if isinstance(c, Factors | Map)):
        for point, cut in correction.working_points.items():
            other = first.setdefault(correction.tagger, {}).setdefault(point, correction)
            if np.float32(cut) != np.float32(other.working_points[point]):  # scores have that precision
                raise InputError(
                    f"{correction.tagger}'s working point {point} is {other.working_points[point]:.7g} in {other.name} "
                    f"but {cut:.7g} in {correction.name}: save them apart, or give the points different names"
                )
    cuts = {tagger: {point: c.working_points[point] for point, c in points.items()} for tagger, points in first.items()}
    return {tagger: dict(sorted(points.items(), key=lambda point: point[1])) for tagger, points in cuts.items()}


def correctionlib_json(corrections: Sequence[Correction], description: str) -> str:
    """TAGGER_NAME for factors and maps, TAGGER_shape for shapes, and TAGGER_wp_values for each tagger."""
    listed = [
        *(
            _correction(
                f"{tagger}_wp_values",
                "A jet is tagged if its score exceeds this.",
                "working_point",
                _category("working_point", points, points.get),
                output="wp",
            )
            for tagger, points in cuts_of(corrections).items()
        ),
        *(_fixed_point(*group) for group in _groups(corrections)),
        *(_shape(shapes) for shapes in corrections if isinstance(shapes, Shapes)),
        *map(_map, maps_of(corrections)),
        *(_score_map(moved) for moved in corrections if isinstance(moved, ScoreMap)),
    ]
    names = [correction.name for correction in listed]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two corrections are named {repeated[0]}, and a file can hold only one")
    contents = schema.CorrectionSet(schema_version=2, description=description, corrections=listed)
    return contents.model_dump_json(exclude_unset=True)


def write_scale_factors(path: Path, corrections: Sequence[Correction], description: str) -> None:
    """Write `correctionlib_json` to a file."""
    with whole_file(path) as temporary:
        temporary.write_text(correctionlib_json(corrections, description), encoding="utf-8")


class CsvPoint(NamedTuple):
    """Where a working point is found in the legacy CSV."""

    number: int  # the OperatingPoint
    suffix: str  # of the measurementType


def csv_points(points: Sequence[str]) -> dict[str, CsvPoint]:
    """The places of a tagger's working points, given from the loosest, in a format that has numbers for three.

    L, M and T have their usual numbers. If no point has such a name, the three loosest get them. Any further point
    shares the number of the next looser one, and has its name after the measurement's, as in "comb_60".
    """
    named = {_CSV_POINTS[point.lower()]: point for point in points if point.lower() in _CSV_POINTS}
    numbers = {point: number for number, point in (named or dict(enumerate(points[:_CSV_RESHAPING]))).items()}
    places, number = {}, 0
    for point in points:
        number = numbers.get(point, number)
        places[point] = CsvPoint(number, "" if point in numbers else f"_{_csv_word(point)}")
    return places


def _csv_word(name: str) -> str:
    """BTagCalibration splits a line at every comma, quoted or not, and drops spaces and quotes."""
    return re.sub(r"[\s,;\"]", "_", name)


class _CsvRow(NamedTuple):
    point: int
    measurement: str
    systematic: str
    flavour: int
    pt: tuple[float, float]
    score: tuple[float, float]
    factor: float

    def __str__(self) -> str:
        """The brackets keep the formula a text for coffea's reader, which fails on a column of bare numbers."""
        return (
            f"{self.point}, {_csv_word(self.measurement)}, {_csv_word(self.systematic)}, {CSV_FLAVOURS[self.flavour]}, "
            f"0, {MAX_ABS_ETA}, {self.pt[0]:g}, {self.pt[1]:g}, {self.score[0]:.9g}, {self.score[1]:.9g}, "
            f'"({self.factor:.6f})"\n'
        )


def _fixed_point_rows(factors: Factors, sources: Sequence[str], cuts: Mapping[str, float]) -> Iterator[_CsvRow]:
    bins = list(pairwise([_CSV_PT_RANGE[0], *factors.pt_edges, _CSV_PT_RANGE[1]]))
    places, scores = csv_points(list(cuts)), _score_limits(cuts.values())
    for systematic, points in factors.variations(sources).items():
        for point, values in points.items():
            number, suffix = places[point]
            for pt, value in zip(bins, values, strict=True):
                yield _CsvRow(number, factors.name + suffix, systematic, factors.flavour, pt, scores, value)


def _shape_rows(shapes: Shapes) -> Iterator[_CsvRow]:
    bins = list(pairwise([_CSV_PT_RANGE[0], *shapes.pt_edges[1:-1], _CSV_PT_RANGE[1]]))
    scores = list(pairwise(shapes.score_edges))
    for systematic, values in shapes.variations().items():
        for (f, s, b), value in np.ndenumerate(values):
            yield _CsvRow(_CSV_RESHAPING, "iterativefit", systematic, shapes.flavours[f], bins[b], scores[s], value)


def csv_header(tagger: str) -> str:
    return f"{_csv_word(tagger)};{_CSV_HEADER}\n"


def legacy_csv(tagger: str, corrections: Sequence[Correction]) -> str:
    """A tagger's factors in the format of BTagCalibration, which knows only b, c and light jets; "" without any."""
    of_tagger, rows = [c for c in corrections if c.tagger == tagger], list[_CsvRow]()
    for flavours, sources in _groups(of_tagger):
        for factors in (f for f in flavours if f.flavour in CSV_FLAVOURS):
            rows += _fixed_point_rows(factors, sources, cuts_of(of_tagger)[tagger])
    for shapes in (c for c in of_tagger if isinstance(c, Shapes)):
        rows += _shape_rows(shapes)
    return csv_header(tagger) + "".join(map(str, rows)) if rows else ""
