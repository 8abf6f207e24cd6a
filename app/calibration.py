"""`tagbed calibrate`: one method on files of data and simulation, which need not be tagbed's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from tagbed import plots
from tagbed.calib import method as methods
from tagbed.calib.by_label import usual_points
from tagbed.calib.export import efficiency_map
from tagbed.calib.judge import Closure
from tagbed.calib.measurement import Given, Setup
from tagbed.calib.method import Method
from tagbed.calib.methods.lifetime import LifeTime
from tagbed.calib.normalisation import checked_yields
from tagbed.calib.registry import find_method
from tagbed.calib.samples import FLAVOURS
from tagbed.calibration_files import as_data, as_simulation, check_distinct, read_file
from tagbed.core.errors import InputError
from tagbed.core.units import fb
from tagbed.formats.foreign import ColumnMap, Needs
from tagbed.formats.output import FilePath, check_output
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


def calibrate(
    method: str | Method,
    data: FilePath | Sequence[FilePath],
    mc: FilePath | Sequence[FilePath],
    tagger: str,
    *,
    luminosity: float | None = None,
    map: FilePath | None = None,
    inputs: Given | None = None,
    out: FilePath | None = None,
    force: bool = False,
) -> Result:
    """Measure a tagger's scale factors on ROOT, Parquet, HDF5 or sample files. The data need no labels.

    `tagger` names a column of scores, `luminosity` is in 1/fb, and `map` is a TOML file of column names, units, cross
    sections and working points. `inputs` are other flavours' scale factors; one that is left out is 1.
    """
    found, mapping = find_method(method), ColumnMap() if map is None else ColumnMap.load(Path(map))
    sides = [[Path(own) for own in ([side] if isinstance(side, str | PathLike) else side)] for side in (data, mc)]
    luminosity = mapping.luminosity if luminosity is None else luminosity
    if not isinstance(tagger, str):
        raise InputError("calibrate takes the name of a column: store the scores with `simulate` or `add_scores` first")
    if not all(sides):
        raise InputError("give at least one file of data and one of simulation")
    if luminosity is not None and not 0 < luminosity < np.inf:
        raise InputError(f"the luminosity must be a positive number of 1/fb, not {luminosity}")
    if out is not None:
        check_output(Path(out), force, [*sides[0], *sides[1]])
    name, collection = collection_of(tagger, found.collection or "jets")
    column = _Column(name, collection, mapping.uses_soft_muons or uses_soft_muons(name))
    methods.check_tagger(found, column)
    helpers = _helpers(found, column)
    needs = _needs(found, column, list(helpers.values()))
    seen, simulated = (
        [read_file(path, mapping, needs, collection, side is sides[1]) for path in side] for side in sides
    )
    check_distinct([*seen, *simulated])

    simulation = replace(as_simulation(simulated, found.recipe.kinds, found.name), helpers=helpers)
    cuts = {name.lower(): points for name, points in mapping.working_points.items()}
    unused = sorted(cuts.keys() - {own.name.lower() for own in (column, *helpers.values())})
    for own in (column, *(helpers[name] for name in helpers if name not in (methods.NEGATIVE, methods.MUON_BLIND))):
        points = cuts.get(own.name.lower()) or simulated[0].working_points.get(own.name)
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
    yields = checked_yields(setup, observed, inputs or {})

    closure = Closure.without_truth(setup.measure(observed, inputs or {}))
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
        for flavour, own in (dict.fromkeys(found.inputs, 1.0) | dict(inputs or {})).items()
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
        sheets=[sheet],
        scenario="calibrate",
        description=found.description,
        settings=settings,
    )
    if out is not None:
        result.save(out, force=True)
    return result
