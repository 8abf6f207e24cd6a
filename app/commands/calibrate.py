"""`tagbed calibrate`: one method on files of data and simulation, which need not be tagbed's."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, cast

import numpy as np

from tagbed import plots
from tagbed.calib import method as methods
from tagbed.calib.by_label import usual_points
from tagbed.calib.export import efficiency_map
from tagbed.calib.judge import Closure
from tagbed.calib.measurement import MIN_ENTRIES, Given, Measurement, Setup
from tagbed.calib.method import Method
from tagbed.calib.methods.lifetime import LifeTime
from tagbed.calib.normalisation import checked_yields
from tagbed.calib.registry import find_method
from tagbed.calib.samples import FLAVOURS
from tagbed.calib.selections import central_jets
from tagbed.commands.arguments import public
from tagbed.commands.calibration_checks import check_files
from tagbed.commands.calibration_files import File, as_data, as_simulation, lacks_score, read_file, with_untaggable
from tagbed.core.arguments import as_path, wrong_type
from tagbed.core.errors import InputError
from tagbed.core.units import fb
from tagbed.formats.foreign import ColumnMap, Needs
from tagbed.formats.output import FilePath, check_output
from tagbed.formats.stored_scores import check_one_tagger
from tagbed.result import Result, Sheet
from tagbed.taggers.performance import LIGHT_RATES
from tagbed.taggers.registry import collection_of, for_collection, uses_soft_muons

# The label that sorts the jets, where it is not the flavour.
_LABELS = {"quark": ("parton_flavour",), "gluon": ("parton_flavour",), "bb": ("n_b_hadrons", "n_c_hadrons"), "top": ()}


class _Column:
    """A tagger that is only a column of scores."""

    def __init__(self, name: str, collection: str, with_muons: bool) -> None:
        self.name, self.collection, self.uses_soft_muons = name, collection, with_muons
        self.working_points: Mapping[str, float] = {}


def _helpers(method: Method, tagger: _Column) -> dict[str, _Column]:
    """A file's JP is taken as already calibrated on its own tracks."""
    own = {
        methods.NEGATIVE: f"{tagger.name}_negative",
        methods.MUON_BLIND: tagger.name + "_muon_blind" * tagger.uses_soft_muons,
        methods.RECALIBRATED_JP: for_collection("jp", tagger.collection),
    }
    return {
        name: _Column("csvv2", "jets", False)
        if name == methods.SMALL_JET_TAGGER
        else _Column(own.get(name) or for_collection(name, tagger.collection), tagger.collection, False)
        for name in method.recipe.helpers
        if not name.startswith(methods.INPUT)
    }


def _needs(method: Method, tagger: _Column, helpers: Sequence[_Column]) -> Needs:
    scores = {
        own.collection: tuple(dict.fromkeys(c.name for c in (tagger, *helpers) if c.collection == own.collection))
        for own in (tagger, *helpers)
    }
    tables = [tagger.collection if name == "jets" else name for name in method.recipe.tables]
    columns = [f"{tagger.collection}.{label}" for label in _LABELS.get(method.flavour, ("flavour",))]
    columns += [
        own.replace("jets.", f"{tagger.collection}.") if own.startswith("jets.") else own for own in method.columns
    ]
    columns += ["crossing.mean_pileup"] * (method.axis.variable == "pileup")
    return Needs(method.name, tuple(dict.fromkeys([*tables, *scores])), tuple(columns), scores)


def _column_map(given: object) -> ColumnMap:
    if given is None:
        return ColumnMap()
    return ColumnMap.of(given) if isinstance(given, Mapping) else ColumnMap.load(as_path(given, "map"))


def _checked_luminosity(given: float) -> float:
    if not 0 < float(given) < np.inf:
        raise InputError(f"the luminosity must be a positive number of 1/fb, not {given}")
    return float(given)


def _checked_inputs(given: object) -> Given:
    if not isinstance(given, Mapping) or not all(isinstance(flavour, str) for flavour in given):
        raise wrong_type("inputs", 'flavours with their scale factors, such as {"light": 1.2}', given)
    for flavour, factor in given.items():
        if not isinstance(factor, Measurement | Real | str | list | tuple | np.ndarray):
            raise wrong_type(f"the {flavour} factor", "a number, an array or a Measurement", factor)
    return given


def _check_scored(files: Sequence[File], scores: Sequence[str]) -> None:
    """A column that was never filled would pass for a tagger that tags nothing."""
    for file in files:
        central = central_jets(file.tables["jets"])
        for score in scores:
            if central.sum() >= MIN_ENTRIES and lacks_score(file, score)[central].all():
                raise InputError(f"{score} is NaN or missing for every central jet of {file.path}")


def _unscored_sheets(sides: Sequence[Sequence[File]], scores: Sequence[str]) -> list[Sheet]:
    """The numbers of jets without a score in the data and in the simulation, if there are any."""
    central = [np.concatenate([central_jets(file.tables["jets"]) for file in side]) for side in sides]
    rows = {}
    for score in scores:
        lacking = [np.concatenate([lacks_score(file, score) for file in side]) for side in sides]
        if any(mask.any() for mask in lacking):
            of_central = [mask[chosen] for mask, chosen in zip(lacking, central, strict=True)]
            rows[f"{score}, all jets"] = [f"{mask.sum()} of {len(mask)}" for mask in lacking]
            rows[f"{score}, central jets"] = [f"{mask.sum()} of {len(mask)}" for mask in of_central]
    return [Sheet("Jets without a score, which count as untaggable", ("Data", "Simulation"), rows)] if rows else []


@public
def calibrate(
    method: FilePath | Method,
    data: FilePath | Iterable[FilePath],
    mc: FilePath | Iterable[FilePath],
    tagger: str,
    *,
    luminosity: float | None = None,
    map: FilePath | Mapping[str, Any] | None = None,
    inputs: Given | None = None,
    out: FilePath | None = None,
    force: bool = False,
) -> Result:
    """Measure a tagger's scale factors on ROOT, Parquet, HDF5 or sample files.

    Parameters
    ----------
    method
        A shipped method's name, your own `Method`, or a script that defines one.
    data, mc
        One or more files of each. The data need no labels.
    tagger
        The name of a column of scores. A jet whose score is NaN is untaggable.
    luminosity
        That of the data, in 1/fb. By default the map's, or else what tagbed's own files imply.
    map
        Column names, units, cross sections and working points, as a TOML file or a dict.
    inputs
        Other flavours' scale factors, such as ``{"light": 1.2}``. One that is left out is 1.
    out, force
        A folder for the report, and whether it may be overwritten.
    """
    found, mapping = find_method(method), _column_map(map)
    sides = cast(list[list[Path]], [data, mc])
    luminosity = mapping.luminosity if luminosity is None else _checked_luminosity(luminosity)
    inputs = {} if inputs is None else _checked_inputs(inputs)
    if not isinstance(tagger, str):
        raise InputError("calibrate takes the name of a column: store the scores with `simulate` or `add_scores` first")
    if not all(sides):
        raise InputError("give at least one file of data and one of simulation")
    if out is not None:
        check_output(Path(out), force, [*sides[0], *sides[1]])
    name, collection = collection_of(tagger, found.collection or "jets")
    column = _Column(name, collection, mapping.uses_soft_muons or uses_soft_muons(name))
    methods.check_tagger(found, column)
    helpers = _helpers(found, column)
    needs = _needs(found, column, list(helpers.values()))
    seen, simulated = (
        [with_untaggable(read_file(path, mapping, needs, collection, side is sides[1]), name) for path in side]
        for side in sides
    )
    check_files(seen, simulated)
    for score in needs.scores[collection]:
        check_one_tagger(score, {file.path: file.description for file in (*seen, *simulated)})
    _check_scored([*seen, *simulated], needs.scores[collection])

    simulation = replace(as_simulation(simulated, found.recipe.kinds, found.name), helpers=helpers)
    cuts = {name.lower(): points for name, points in mapping.working_points.items()}
    unused = sorted(cuts.keys() - {own.name.lower() for own in (column, *helpers.values())})
    for own in (column, *(helpers[name] for name in helpers if name not in (methods.NEGATIVE, methods.MUON_BLIND))):
        stored = (file.working_points.get(own.name) for file in (*simulated, *seen))
        points = cuts.get(own.name.lower()) or next(filter(None, stored), None)
        if not points and unused and own is column and found.flavour in FLAVOURS:
            raise InputError(
                f"the map has working points for {' and '.join(unused)}, but none for {own.name}: "
                "give them, or take out [working_points] for those at the usual mistag rates"
            )
        if not points and own.collection == collection and found.flavour in FLAVOURS:
            points = usual_points(simulation, own.name)
        own.working_points = dict(sorted((points or {}).items(), key=lambda point: point[1]))
        needs_all = own is not column and not isinstance(found, LifeTime)  # which fits its JP, and cuts on none
        if not points or (needs_all and not set(LIGHT_RATES) <= set(points)):
            raise InputError(f"give the working points L, M and T of {own.name} in the map, under [working_points]")
    observed, setup = as_data(seen, luminosity and luminosity / fb), Setup(found, simulation, column)
    yields = checked_yields(setup, observed, inputs)

    closure = Closure.without_truth(setup.measure(observed, inputs))
    with plots.style():
        drawn = [plots.scale_factor(closure, point) for point in column.working_points]
    settings = {
        "data": sides[0],
        "mc": sides[1],
        "luminosity_per_fb": observed.luminosity * fb,
        "working_points": column.working_points,
    }
    settings |= {"processes": simulation.processes, "map": mapping.model_dump(exclude_defaults=True)}
    settings["inputs"] = {
        flavour: getattr(own, "method", own)
        for flavour, own in (dict.fromkeys(found.inputs, 1.0) | dict(inputs)).items()
    }
    maps = [efficiency_map(simulation, column)] if found.flavour in FLAVOURS else []
    sheet = Sheet(
        "Selected events",
        ("Data", "Simulation", "Ratio"),
        {found.name: (f"{yields.data:.0f}", f"{yields.simulation:.1f}", yields.data / yields.simulation)},
    )
    result = Result(
        [closure],
        plots=drawn,
        corrections=maps,
        sheets=[sheet, *_unscored_sheets((seen, simulated), needs.scores[collection])],
        scenario="calibrate",
        description=found.description,
        settings=settings,
        inputs=[as_path(map)] if isinstance(map, str | PathLike) else [],
    )
    if out is not None:
        result.save(out, force=True)
    return result
