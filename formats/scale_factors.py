"""Scale factors as correctionlib JSON and as legacy CSV, with the names and input order of CMS's b-tagging files."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from correctionlib import schemav2 as schema

from tagbed.core.tables import Array
from tagbed.formats.output import whole_file

MAX_ABS_ETA = 2.5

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
_CSV_POINTS, _CSV_RESHAPING, _CSV_FLAVOURS = {"L": 0, "M": 1, "T": 2}, 3, {5: 0, 4: 1, 0: 2}
_CSV_PT_RANGE = (0.0, 10_000.0)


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
                    varied.setdefault(systematic, {})[name] = np.maximum(moved, 0.0)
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

    @property
    def score_edges(self) -> list[float]:
        """For bins that are closed below."""
        inner = np.nextafter(np.array(self.cuts, np.float32), np.float32(np.inf)).tolist()
        return [inner[0] - 1.0, *inner, inner[-1] + 100.0]

    def variations(self) -> dict[str, Array]:
        shifts = _up_and_down({f"_{name}": shift for name, shift in self.sources.items()})
        return {systematic: np.maximum(self.value + shift, 0.0) for systematic, shift in shifts.items()}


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


def _up_and_down(ups: Mapping[str, Array]) -> dict[str, Array]:
    moved = {side + name: sign * shift for name, shift in ups.items() for side, sign in (("up", 1), ("down", -1))}
    return {"central": np.zeros_like(next(iter(ups.values()))), **moved}


def _category(variable: str, keys: Iterable[Any], content: Callable[[Any], Any]) -> schema.Category:
    items = [schema.CategoryItem(key=key, value=content(key)) for key in keys]
    return schema.Category(nodetype="category", input=variable, content=items)


def _clamped(edges: Mapping[str, Sequence[float]], values: Array) -> schema.MultiBinning:
    limits: list[Any] = [list(own) for own in edges.values()]
    content = values.ravel().tolist()
    return schema.MultiBinning(nodetype="multibinning", inputs=list(edges), edges=limits, content=content, flow="clamp")


def _in_tracker(edges: Mapping[str, Sequence[float]], values: Array) -> schema.Binning:
    inner = _clamped(edges, values)
    return schema.Binning(nodetype="binning", input="abseta", edges=[0.0, MAX_ABS_ETA], content=[inner], flow="error")


def _correction(name: str, description: str, inputs: str, data: Any, output: str = "weight") -> schema.Correction:
    variables = [{"name": key, "type": _INPUTS[key][0], "description": _INPUTS[key][1]} for key in inputs.split()]
    fields = {"name": name, "description": description, "version": 1, "inputs": variables, "data": data}
    return schema.Correction.model_validate(fields | {"output": {"name": output, "type": "real"}})


def _fixed_point(flavours: Sequence[Factors]) -> schema.Correction:
    """Every flavour has every variation."""
    sources = dict.fromkeys(name for factors in flavours for name in factors.sources)
    varied = {factors.flavour: factors.variations(sources) for factors in flavours}
    edges = {own.flavour: [own.pt_edges[0] - 1.0, *own.pt_edges, own.pt_edges[-1] + 1.0] for own in flavours}
    points = dict.fromkeys(point for own in varied.values() for point in own["central"])

    def at(systematic: str, point: str) -> schema.Category:
        measured = [flavour for flavour, own in varied.items() if point in own[systematic]]
        return _category("flavor", measured, lambda f: _in_tracker({"pt": edges[f]}, varied[f][systematic][point]))

    return _correction(
        f"{flavours[0].tagger}_{flavours[0].name}",
        "Outside the measured pT bins: the nearest measured bin, with twice its uncertainties.",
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
        return _category(
            "flavor", values, lambda f: _clamped({"abseta": table.eta_edges, "pt": table.pt_edges}, values[f])
        )

    data = _category("working_point", table.working_points, by_flavour)
    return _correction(f"{table.tagger}_{table.name}", table.description, "working_point flavor abseta pt", data)


def _score_map(moved: ScoreMap) -> schema.Correction:
    def line(offset: float, slope: float) -> schema.Formula:
        fields = {"expression": "[0]+[1]*x", "parser": "TFormula", "variables": ["discriminant"]}
        return schema.Formula.model_validate(fields | {"nodetype": "formula", "parameters": [offset, slope]})

    def by_score(sources: Array) -> schema.Binning:
        slopes = np.diff(moved.targets) / np.diff(sources)
        lines = [line(*own) for own in zip(moved.targets[:-1] - slopes * sources[:-1], slopes, strict=True)]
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
        _category("flavor", _CSV_FLAVOURS, lambda flavour: by_pt if flavour == moved.flavour else line(0, 1)),
        output="discriminant",
    )


def _by_name(corrections: Sequence[Correction]) -> list[list[Factors]]:
    """The fixed-point factors that make up each correction. Of two for one flavour, the later counts."""
    latest = {(c.tagger, c.name, c.flavour): c for c in corrections if isinstance(c, Factors)}
    return [[latest[key] for key in keys] for _, keys in groupby(sorted(latest), key=lambda key: key[:2])]


def write_scale_factors(path: Path, corrections: Sequence[Correction], description: str) -> None:
    """Write TAGGER_NAME for factors and maps, TAGGER_shape for shapes, and TAGGER_wp_values for each tagger."""
    cuts = {c.tagger: c.working_points for c in corrections if isinstance(c, Factors | Map)}
    listed = [
        *(
            _correction(
                f"{tagger}_wp_values",
                "A jet is tagged if its score exceeds this.",
                "working_point",
                _category("working_point", points, points.get),
                output="wp",
            )
            for tagger, points in cuts.items()
        ),
        *map(_fixed_point, _by_name(corrections)),
        *(_shape(shapes) for shapes in corrections if isinstance(shapes, Shapes)),
        *map(_map, {(own.tagger, own.name): own for own in corrections if isinstance(own, Map)}.values()),
        *(_score_map(moved) for moved in corrections if isinstance(moved, ScoreMap)),
    ]
    contents = schema.CorrectionSet(schema_version=2, description=description, corrections=listed)
    with whole_file(path) as temporary:
        temporary.write_text(contents.model_dump_json(exclude_unset=True), encoding="utf-8")


def _csv_rows(corrections: Sequence[Correction]) -> Iterator[tuple[Any, ...]]:
    """(point, measurement, systematic, flavour, pT range, score range, factor)"""
    for flavours in _by_name(corrections):
        sources = dict.fromkeys(name for factors in flavours for name in factors.sources)
        for factors in (own for own in flavours if own.flavour in _CSV_FLAVOURS):
            bins = list(pairwise([_CSV_PT_RANGE[0], *factors.pt_edges, _CSV_PT_RANGE[1]]))
            for systematic, points in factors.variations(sources).items():
                for point in (point for point in points if point in _CSV_POINTS):
                    row = (_CSV_POINTS[point], factors.name, systematic, factors.flavour)
                    yield from ((*row, pt, (0, 1), value) for pt, value in zip(bins, points[point], strict=True))
    for shapes in (c for c in corrections if isinstance(c, Shapes)):
        bins = list(pairwise([*shapes.pt_edges[:-1], _CSV_PT_RANGE[1]]))
        scores = list(pairwise(shapes.score_edges))
        for systematic, values in shapes.variations().items():
            for (f, s, b), value in np.ndenumerate(values):
                yield _CSV_RESHAPING, "iterativefit", systematic, shapes.flavours[f], bins[b], scores[s], value


def legacy_csv(tagger: str, corrections: Sequence[Correction]) -> str:
    """A tagger's factors in the format of BTagCalibration, which knows only L, M, T and b, c, light; or else ""."""
    lines = [
        f"{point}, {name}, {systematic}, {_CSV_FLAVOURS[flavour]}, 0, {MAX_ABS_ETA}, {pt[0]:g}, {pt[1]:g}, "
        f'{score[0]:.9g}, {score[1]:.9g}, "{value:.6f}"\n'
        for point, name, systematic, flavour, pt, score, value in _csv_rows(
            [c for c in corrections if c.tagger == tagger]
        )
    ]
    return "".join([f"{tagger};{_CSV_HEADER}\n", *lines]) if lines else ""
