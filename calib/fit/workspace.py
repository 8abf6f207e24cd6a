"""pyhf workspaces (HistFactory as JSON, schema 1.0.0): read as a likelihood, and written from templates."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, ValidationError

from tagbed.calib.fit import likelihood as model
from tagbed.calib.fit.likelihood import FREE, GAUSSIAN, LINEAR, NORMALISATION, POISSON, SHAPE, Likelihood
from tagbed.core.errors import InputError, unknown
from tagbed.core.tables import Array, offsets_of


class _Named(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    name: str


class _Factors(BaseModel):
    hi: PositiveFloat = Field(allow_inf_nan=False)
    lo: PositiveFloat = Field(allow_inf_nan=False)


class _Shapes(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)
    hi_data: list[float]
    lo_data: list[float]


class _Plain(_Named):
    type: Literal["normfactor", "shapefactor", "lumi"]
    data: None = None


class _Errors(_Named):
    type: Literal["staterror", "shapesys"]
    data: list[NonNegativeFloat]


class _NormSys(_Named):
    type: Literal["normsys"]
    data: _Factors


class _HistoSys(_Named):
    type: Literal["histosys"]
    data: _Shapes


_Modifier = Annotated[_Plain | _Errors | _NormSys | _HistoSys, Field(discriminator="type")]


class _Sample(_Named):
    data: list[float]
    modifiers: list[_Modifier]


class _Channel(_Named):
    samples: list[_Sample] = Field(min_length=1)


class _Observation(_Named):
    data: list[NonNegativeFloat] = Field(min_length=1)


class _Setting(_Named):
    inits: list[float] | None = None
    bounds: list[tuple[float, float]] | None = None
    auxdata: list[float] | None = None
    sigmas: list[PositiveFloat] | None = None
    factors: list[PositiveFloat] | None = None
    fixed: bool | None = None


class _Config(BaseModel):
    poi: str
    parameters: list[_Setting]


class _Measurement(_Named):
    config: _Config


class _Workspace(BaseModel):
    channels: list[_Channel] = Field(min_length=1)
    observations: list[_Observation]
    measurements: list[_Measurement] = Field(min_length=1)


# pyhf's defaults for each type of modifier, as rows of PARAMETER.
_DEFAULTS = {
    "normfactor": (1.0, 0.0, 10.0, False, FREE, 0.0, 1.0),
    "shapefactor": (1.0, 0.0, 10.0, False, FREE, 0.0, 1.0),
    "lumi": (1.0, 0.0, 10.0, False, GAUSSIAN, 1.0, np.nan),
    "normsys": (0.0, -5.0, 5.0, False, GAUSSIAN, 0.0, 1.0),
    "histosys": (0.0, -5.0, 5.0, False, GAUSSIAN, 0.0, 1.0),
    "staterror": (1.0, 1e-10, 10.0, False, GAUSSIAN, 1.0, 1.0),
    "shapesys": (1.0, 1e-10, 10.0, False, POISSON, 1.0, 1.0),
}
_FOR_EACH_BIN = ("shapefactor", "staterror", "shapesys")


@dataclass(frozen=True)
class Model:
    """A workspace as a likelihood."""

    likelihood: Likelihood
    names: tuple[str, ...]  # of the parameters; one of a set for each bin is NAME[BIN]
    poi: int
    notes: tuple[str, ...]  # on the bins that needed care


def _parameter_sets(channels: Sequence[_Channel]) -> dict[str, Array]:
    """The rows of PARAMETER that each modifier's name stands for."""
    users: dict[str, list[tuple[str, _Sample, _Modifier]]] = {}
    for channel in channels:
        for sample in channel.samples:
            for modifier in sample.modifiers:
                users.setdefault(modifier.name, []).append((channel.name, sample, modifier))
    sets = {}
    for name, uses in users.items():
        kinds = {"normsys" if modifier.type == "histosys" else modifier.type for _, _, modifier in uses}
        kind = min(kinds)
        sizes = {len(sample.data) if kind in _FOR_EACH_BIN else 1 for _, sample, _ in uses}
        shared = {"shapesys": len(uses), "staterror": len({channel for channel, _, _ in uses})}.get(kind, 1)
        if max(len(kinds), len(sizes), shared) > 1:
            raise InputError(f"the modifiers named {name!r} cannot share a parameter: give them different names")
        rows = sets[name] = np.array([_DEFAULTS[kind]] * sizes.pop(), model.PARAMETER)
        if kind in ("staterror", "shapesys"):
            total = np.sum([np.maximum(sample.data, 0.0) for _, sample, _ in uses], axis=0)
            error = np.linalg.norm([use.data for _, _, use in uses if isinstance(use, _Errors)], axis=0)
            rows["fixed"] = (total == 0) | (error == 0)
            relative = np.divide(error, total, out=np.ones(len(rows)), where=~rows["fixed"])
            rows["scale"] = relative if kind == "staterror" else relative**-2
            rows["auxiliary"] = 1.0 if kind == "staterror" else rows["scale"]
    return sets


def _configure(sets: Mapping[str, Array], settings: Sequence[_Setting]) -> None:
    for setting in (setting for setting in settings if setting.name in sets):
        lower, upper = zip(*setting.bounds, strict=True) if setting.bounds else (None, None)
        given = {"start": setting.inits, "lower": lower, "upper": upper, "fixed": setting.fixed}
        given |= {"auxiliary": setting.auxdata, "scale": setting.sigmas or setting.factors}
        for column, values in given.items():
            if values is not None and np.size(values) not in (1, len(sets[setting.name])):
                raise InputError(f"the settings of {setting.name!r} need {len(sets[setting.name])} values each")
            if values is not None:
                sets[setting.name][column] = values
    for name, rows in sets.items():
        if np.isnan(rows["scale"]).any():
            raise InputError(f"the measurement gives no sigmas for the luminosity parameter {name!r}")
        if np.any(((rows["start"] < rows["lower"]) | (rows["start"] > rows["upper"])) & ~rows["fixed"]):
            raise InputError(f"the parameter {name!r} starts outside its bounds")


def _lengths(channel: _Channel) -> Iterator[tuple[str, int]]:
    for sample in channel.samples:
        yield sample.name, len(sample.data)
        for modifier in sample.modifiers:
            if isinstance(modifier, _HistoSys):
                yield from ((modifier.name, len(side)) for side in (modifier.data.hi_data, modifier.data.lo_data))
            elif isinstance(modifier, _Errors):
                yield modifier.name, len(modifier.data)


def _modifiers(sample: _Sample, nominal: Array, first: Mapping[str, int]) -> Array:
    """Rows of MODIFIER [bin, modifier], the shape shifts first."""
    rows = np.zeros((len(nominal), len(sample.modifiers)), model.MODIFIER)
    for column, modifier in zip(rows.T, sorted(sample.modifiers, key=lambda m: m.type != "histosys"), strict=True):
        column["parameter"] = first[modifier.name] + np.arange(len(nominal)) * (modifier.type in _FOR_EACH_BIN)
        if isinstance(modifier, _HistoSys):
            low, high = np.maximum([modifier.data.lo_data, modifier.data.hi_data], 0.0)
            column["kind"], column["a"], column["b"] = SHAPE, nominal - low, high - nominal
        elif isinstance(modifier, _NormSys):
            column["kind"], column["a"], column["b"] = NORMALISATION, modifier.data.lo, modifier.data.hi
        else:
            column["kind"], column["b"] = LINEAR, 1.0
    return rows


def read_workspace(workspace: Mapping[str, Any], measurement: str | None = None) -> Model:
    """The model of a measurement, by default the first. A negative template bin counts as empty, with a note."""
    try:
        parsed = _Workspace.model_validate(workspace)
    except ValidationError as error:
        place, reason = ".".join(map(str, error.errors()[0]["loc"])), error.errors()[0]["msg"]
        raise InputError(f"not a pyhf workspace: {place or 'the whole'}: {reason}") from None
    configs = {entry.name: entry.config for entry in parsed.measurements}
    if measurement is not None and measurement not in configs:
        raise unknown("measurement", measurement, configs)
    config = configs[measurement or next(iter(configs))]
    observed = {entry.name: entry.data for entry in parsed.observations}
    for channel in parsed.channels:
        if channel.name not in observed:
            raise InputError(f"the channel {channel.name!r} has no observation")
        for name, length in _lengths(channel):
            if length != len(observed[channel.name]):
                raise InputError(f"{name!r} has {length} bins in {channel.name!r}, unlike the observation")

    sets = _parameter_sets(parsed.channels)
    _configure(sets, config.parameters)
    if len(sets.get(config.poi, ())) != 1:
        raise unknown("parameter of interest", config.poi, (name for name, rows in sets.items() if len(rows) == 1))
    first = dict(zip(sets, offsets_of(np.array([len(rows) for rows in sets.values()])).tolist(), strict=False))
    binned = {m.name for c in parsed.channels for s in c.samples for m in s.modifiers if m.type in _FOR_EACH_BIN}
    names = [f"{name}[{i}]" if name in binned else name for name, rows in sets.items() for i in range(len(rows))]

    notes, nominal, modifiers, term_sizes, bin_sizes = [], [], [], [], []
    for channel in parsed.channels:
        given = np.array([sample.data for sample in channel.samples])
        for s, b in np.argwhere(given < 0):
            notes.append(f"{channel.samples[s].name} is negative in bin {b} of {channel.name}, and counts as empty")
        counts = np.maximum(given, 0.0)
        for b in np.flatnonzero(counts.sum(axis=0) == 0):
            if observed[channel.name][b] > 0:
                raise InputError(f"bin {b} of {channel.name!r} has data but no expected events: merge it with another")
            notes.append(f"bin {b} of {channel.name} is empty")
        rows = [_modifiers(sample, own, first) for sample, own in zip(channel.samples, counts, strict=True)]
        nominal.append(counts.T.ravel())
        modifiers.append(np.hstack(rows).ravel())
        term_sizes += [len(sample.modifiers) for sample in channel.samples] * counts.shape[1]
        bin_sizes += [len(channel.samples)] * counts.shape[1]
    # Equal modifiers in successive bins, as a normalisation's are, are stored and evaluated once.
    listed = np.concatenate(modifiers)
    distinct, uses = np.unique(listed.view(f"V{listed.itemsize}"), return_inverse=True)
    likelihood = Likelihood(
        np.concatenate(list(sets.values()), dtype=model.PARAMETER),
        distinct.view(model.MODIFIER),
        offsets_of(np.array(bin_sizes)),
        np.concatenate(nominal),
        offsets_of(np.array(term_sizes)),
        uses,
        np.concatenate([observed[channel.name] for channel in parsed.channels]),
    )
    return Model(likelihood, tuple(names), first[config.poi], tuple(notes))


@dataclass(frozen=True)
class Template:
    """One process in one channel. Nuisance parameters of the same name are one, and are given as (down, up)."""

    counts: ArrayLike
    errors: ArrayLike | None = None  # from the simulation's size; one parameter a bin for the channel's templates
    free: Sequence[str] = ()  # unconstrained factors
    normalisations: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # factors
    shapes: Mapping[str, tuple[ArrayLike, ArrayLike]] = field(default_factory=dict)  # counts


def _floats(values: ArrayLike) -> Any:
    return np.asarray(values, float).tolist()


def _sample(channel: str, name: str, template: Template) -> dict[str, Any]:
    modifiers: list[tuple[str, str, Any]] = [(factor, "normfactor", None) for factor in template.free]
    for source, (down, up) in template.normalisations.items():
        modifiers.append((source, "normsys", {"lo": float(down), "hi": float(up)}))
    for source, (low, high) in template.shapes.items():
        modifiers.append((source, "histosys", {"lo_data": _floats(low), "hi_data": _floats(high)}))
    if template.errors is not None:
        modifiers.append((f"staterror_{channel}", "staterror", _floats(template.errors)))
    listed = [dict(zip(("name", "type", "data"), modifier, strict=True)) for modifier in modifiers]
    return {"name": name, "data": _floats(template.counts), "modifiers": listed}


def write_workspace(
    channels: Mapping[str, Mapping[str, Template]],
    observed: Mapping[str, ArrayLike],
    poi: str = "mu",
    bounds: tuple[float, float] = (-10.0, 30.0),
) -> dict[str, Any]:
    """The workspace, ready for JSON, of templates by channel and process. `bounds` are those of the `poi`."""
    return {
        "channels": [
            {"name": channel, "samples": [_sample(channel, *named) for named in templates.items()]}
            for channel, templates in channels.items()
        ],
        "observations": [{"name": channel, "data": _floats(counts)} for channel, counts in observed.items()],
        "measurements": [{"name": poi, "config": {"poi": poi, "parameters": [{"name": poi, "bounds": [[*bounds]]}]}}],
        "version": "1.0.0",
    }
