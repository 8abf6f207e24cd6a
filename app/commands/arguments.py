"""The arguments of the public functions, checked in one place: a name means the same in all of them."""

from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from inspect import signature
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np

from tagbed.core.arguments import as_path, as_whole_number, wrong_type
from tagbed.core.interrupts import plain_interrupts
from tagbed.core.settings import read_toml

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")
Converter = Callable[[Any, str], Any]  # of a value and its parameter's name


def _instance(kinds: Any, wanted: str) -> Converter:
    def check(value: object, name: str) -> object:
        if not isinstance(value, kinds):
            raise wrong_type(name, wanted, value)
        return value

    return check


_text = _instance(str, "a name")
_name_or_file = _instance(str | PathLike, "a name or a file")


def _number(value: object, name: str) -> object:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise wrong_type(name, "a number", value)
    return value.item() if isinstance(value, np.generic) else value


def several(value: object) -> list[Any]:
    """One item may stand for a list of one."""
    is_table = isinstance(value, Mapping) or hasattr(value, "columns")  # which would iterate over its column names
    return list(value) if isinstance(value, Iterable) and not (is_table or isinstance(value, str | bytes)) else [value]


def _names_or_objects(value: object, _name: str) -> list[Any]:
    """Names may also come as one text, separated by commas, unless that text is the name of a file."""
    is_list = isinstance(value, str) and not (value and as_path(value).is_file())
    return str(value).replace(",", " ").split() if is_list else several(value)


def _names(value: object, name: str) -> list[str]:
    return [_text(item, f"each of {name}") for item in _names_or_objects(value, name)]


def _column_names(value: object, name: str) -> list[str]:
    """These may hold spaces."""
    return _names([part.strip() for part in value.split(",")] if isinstance(value, str) else value, name)


def _paths(value: object, name: str) -> list[Path]:
    return [as_path(item, f"each file of {name}") for item in several(value)]


def _settings(value: object, name: str) -> Mapping[str, Any]:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, str | PathLike) and Path(value).suffix.lower() == ".toml":
        return read_toml(Path(value))
    raise wrong_type(name, 'a dict such as {"pileup.mean": 40}, or a file that ends in .toml', value)


_CONVERTERS: dict[str, Converter] = {
    **dict.fromkeys(("events", "seed", "workers", "event", "jet", "start", "stop", "max_tracks"), as_whole_number),
    **dict.fromkeys(("luminosity", "pileup"), _number),
    **dict.fromkeys(("process", "role", "collection", "format", "name", "tree", "nominal_weight"), _text),
    **dict.fromkeys(("file", "path", "input", "out", "scores"), as_path),
    **dict.fromkeys(("files", "data", "mc"), _paths),
    **dict.fromkeys(("keep", "collections"), _names),
    "names": _column_names,
    **dict.fromkeys(("taggers", "methods"), _names_or_objects),
    **dict.fromkeys(("scenario", "detector"), _name_or_file),
    "size": _instance(str | Real, "quick, standard or full"),
    "distortion": _instance(str | PathLike | Mapping | Callable, "a name, a file, a dict of settings or a function"),
    "settings": _settings,
    "map": _instance(str | PathLike | Mapping, "a TOML file or a dict"),
    "force": _instance(int | np.bool_ | None, "True or False"),
}


def public(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Hands the function its arguments in one form, with ~ expanded and 1.0 as 1, or refuses a wrong type."""
    declared = signature(function)

    def converted(name: str, value: object) -> object:
        if name not in _CONVERTERS or (value is None and declared.parameters[name].default is None):
            return value
        return _CONVERTERS[name](value, name)

    @wraps(function)
    def checked(*positional: Parameters.args, **named: Parameters.kwargs) -> Returned:
        bound = declared.bind(*positional, **named)
        bound.arguments = {name: converted(name, value) for name, value in bound.arguments.items()}
        with plain_interrupts():
            return function(*bound.args, **bound.kwargs)

    return checked
