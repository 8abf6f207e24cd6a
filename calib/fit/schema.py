"""A pyhf workspace (HistFactory as JSON, schema 1.0.0) as checked records."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, ValidationError

from tagbed.core.arguments import as_path
from tagbed.core.errors import InputError

Source = Mapping[str, Any] | str | PathLike[str]  # a workspace, its JSON text, or the path of its file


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


class Errors(_Named):
    type: Literal["staterror", "shapesys"]
    data: list[NonNegativeFloat]


class NormSys(_Named):
    type: Literal["normsys"]
    data: _Factors


class HistoSys(_Named):
    type: Literal["histosys"]
    data: _Shapes


Modifier = Annotated[_Plain | Errors | NormSys | HistoSys, Field(discriminator="type")]


class Sample(_Named):
    data: list[float]
    modifiers: list[Modifier]


class Channel(_Named):
    samples: list[Sample] = Field(min_length=1)


class _Observation(_Named):
    data: list[NonNegativeFloat] = Field(min_length=1)


class Setting(_Named):
    inits: list[float] | None = None
    bounds: list[tuple[float, float]] | None = None
    auxdata: list[float] | None = None
    sigmas: list[PositiveFloat] | None = None
    factors: list[PositiveFloat] | None = None
    fixed: bool | None = None


class _Config(BaseModel):
    poi: str
    parameters: list[Setting]


class _Measurement(_Named):
    config: _Config


class Workspace(BaseModel):
    channels: list[Channel] = Field(min_length=1)
    observations: list[_Observation]
    measurements: list[_Measurement] = Field(min_length=1)


def _loaded(source: Source) -> Any:
    if isinstance(source, Mapping):
        return dict(source)
    if not isinstance(source, str | PathLike):
        raise InputError(f"a pyhf workspace is a dict, its JSON text or its file's path, not a {type(source).__name__}")
    try:
        if isinstance(source, str) and source.lstrip().startswith(("{", "[")):
            return json.loads(source)
        return json.loads(as_path(source).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read the workspace {str(source)!r}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"not a pyhf workspace: it is not JSON: {error}") from None


def _refuse_repeats(what: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"the workspace has {count} {what} named {name!r}: keep one, or rename the others")


def _lengths(channel: Channel) -> Iterator[tuple[str, int]]:
    for sample in channel.samples:
        yield sample.name, len(sample.data)
        for modifier in sample.modifiers:
            if isinstance(modifier, HistoSys):
                yield from ((modifier.name, len(side)) for side in (modifier.data.hi_data, modifier.data.lo_data))
            elif isinstance(modifier, Errors):
                yield modifier.name, len(modifier.data)


def parse(source: Source) -> Workspace:
    """The workspace's records, with unique names and with one number of bins in each channel."""
    try:
        parsed = Workspace.model_validate(_loaded(source))
    except ValidationError as error:
        place, reason = ".".join(map(str, error.errors()[0]["loc"])), error.errors()[0]["msg"]
        raise InputError(f"not a pyhf workspace: {place or 'the whole'}: {reason}") from None
    _refuse_repeats("channels", (channel.name for channel in parsed.channels))
    _refuse_repeats("observations", (observation.name for observation in parsed.observations))
    _refuse_repeats("measurements", (measurement.name for measurement in parsed.measurements))
    for measurement in parsed.measurements:
        _refuse_repeats("parameter settings", (setting.name for setting in measurement.config.parameters))
    bins = {observation.name: len(observation.data) for observation in parsed.observations}
    for channel in parsed.channels:
        if channel.name not in bins:
            raise InputError(f"the channel {channel.name!r} has no observation")
        _refuse_repeats(f"samples in {channel.name!r}", (sample.name for sample in channel.samples))
        for sample in channel.samples:
            for kind in sorted({modifier.type for modifier in sample.modifiers}):
                names = (modifier.name for modifier in sample.modifiers if modifier.type == kind)
                _refuse_repeats(f"{kind} modifiers on {sample.name!r} in {channel.name!r}", names)
        for name, length in _lengths(channel):
            if length != bins[channel.name]:
                raise InputError(f"{name!r} has {length} bins in {channel.name!r}, unlike the observation")
    return parsed
