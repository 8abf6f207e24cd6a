"""The arguments that name files, in the types that users pass."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path

from tagbed.core.errors import InputError


def wrong_type(name: str, expected: str, value: object) -> InputError:
    """The error for an argument of another type than `expected` describes."""
    given = "None" if value is None else f"a value of type {type(value).__name__}"
    return InputError(f"{name} must be {expected}, not {given}")


def as_path(value: object, name: str) -> Path:
    """The path that the argument `name` gives."""
    if not isinstance(value, str | PathLike):
        raise wrong_type(name, "one path", value)
    return Path(value)


def as_paths(value: object, name: str) -> list[Path]:
    """The paths that the argument `name` gives: one, or any number in a list, a generator or the like."""
    if isinstance(value, str | PathLike):
        return [as_path(value, name)]
    is_table = isinstance(value, Mapping) or hasattr(value, "columns")  # which would iterate over its column names
    if is_table or not isinstance(value, Iterable):
        raise wrong_type(name, "a file's path or a list of paths", value)
    return [as_path(item, f"each file of {name}") for item in value]
