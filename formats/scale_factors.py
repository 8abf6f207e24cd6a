"""Fixed-point scale factors as correctionlib JSON, with the names and input order of the CMS b-tagging files."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from correctionlib import schemav2 as schema

from tagbed.core.tables import Array
from tagbed.formats.output import whole_file

MAX_ABS_ETA = 2.5

_WORKING_POINT = schema.Variable(name="working_point", type="string")
_INPUTS = [
    schema.Variable(name="systematic", type="string", description="central, up, down, up_SOURCE or down_SOURCE"),
    _WORKING_POINT,
    schema.Variable(name="flavor", type="int", description="5 b, 4 c, 0 light"),
    schema.Variable(name="abseta", type="real"),
    schema.Variable(name="pt", type="real", description="GeV"),
]


@dataclass(frozen=True)
class Factors:
    """One correction. Arrays are [working point, pT bin], with NaN where nothing was measured."""

    tagger: str
    name: str
    flavour: int
    working_points: Mapping[str, float]
    pt_edges: tuple[float, ...]
    value: Array
    statistical: Array
    sources: Mapping[str, Array]  # signed, and correlated between bins


def _category(variable: str, content: Mapping[str, schema.Content] | Mapping[int, schema.Content]) -> schema.Category:
    items = [schema.CategoryItem(key=key, value=value) for key, value in content.items()]
    return schema.Category(nodetype="category", input=variable, content=items)


def _in_bins(factors: Factors, point: int, shift: Array) -> schema.Content:
    """Bins without a measurement, and one more at each end, take the nearest measured one with twice its shift."""
    bins = np.arange(-1, len(factors.pt_edges))
    measured = np.flatnonzero(np.isfinite(factors.value[point]))
    nearest = measured[np.abs(bins[:, None] - measured).argmin(axis=1)]
    values = factors.value[point, nearest] + shift[point, nearest] * np.where(nearest == bins, 1.0, 2.0)
    edges = [factors.pt_edges[0] - 1.0, *factors.pt_edges, factors.pt_edges[-1] + 1.0]
    by_pt = schema.Binning(nodetype="binning", input="pt", edges=[*edges], content=values.tolist(), flow="clamp")
    by_eta = schema.Binning(nodetype="binning", input="abseta", edges=[0.0, MAX_ABS_ETA], content=[by_pt], flow="error")
    return _category("flavor", {factors.flavour: by_eta})


def _correction(factors: Factors) -> schema.Correction:
    correlated = np.sqrt(sum((shift**2 for shift in factors.sources.values()), np.zeros_like(factors.value)))
    ups = {
        "": np.hypot(correlated, factors.statistical),
        "_correlated": correlated,
        "_uncorrelated": factors.statistical,
        "_statistic": factors.statistical,
        **{f"_{name}": shift for name, shift in factors.sources.items()},
    }
    shifts = {"central": np.zeros_like(factors.value)}
    shifts |= {side + name: sign * shift for name, shift in ups.items() for side, sign in (("up", 1), ("down", -1))}
    points = {name: i for i, name in enumerate(factors.working_points) if np.isfinite(factors.value[i]).any()}
    by_systematic = {
        systematic: _category("working_point", {name: _in_bins(factors, i, shift) for name, i in points.items()})
        for systematic, shift in shifts.items()
    }
    return schema.Correction(
        name=f"{factors.tagger}_{factors.name}",
        description="Outside the measured pT bins: the nearest measured bin, with twice its uncertainties.",
        version=1,
        inputs=_INPUTS,
        output=schema.Variable(name="weight", type="real"),
        data=_category("systematic", by_systematic),
    )


def write_scale_factors(path: Path, corrections: Iterable[Factors], description: str) -> None:
    """Write TAGGER_NAME for each correction, and TAGGER_wp_values for each tagger."""
    listed = list(corrections)
    cuts = [
        schema.Correction(
            name=f"{tagger}_wp_values",
            description="A jet is tagged if its score exceeds this.",
            version=1,
            inputs=[_WORKING_POINT],
            output=schema.Variable(name="wp", type="real"),
            data=_category("working_point", points),
        )
        for tagger, points in {factors.tagger: factors.working_points for factors in listed}.items()
    ]
    contents = schema.CorrectionSet(
        schema_version=2, description=description, corrections=[*cuts, *map(_correction, listed)]
    )
    with whole_file(path) as temporary:
        temporary.write_text(contents.model_dump_json(exclude_unset=True), encoding="utf-8")
