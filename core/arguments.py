"""Paths and numbers as users give them."""

import os
from numbers import Integral, Real
from pathlib import Path

from tagbed.core.errors import InputError

_LONGEST_SHOWN = 40  # characters of a wrong value in its error message


def wrong_type(name: str, wanted: str, value: object) -> InputError:
    """The error for an argument that is not what it must be."""
    shown = repr(value)
    if len(shown) > _LONGEST_SHOWN or "\n" in shown:
        shown = f"an object of the type {type(value).__name__}"
    return InputError(f"{name} must be {wanted}, not {shown}")


def as_path(value: object, name: str = "a file's name") -> Path:
    """With a leading ~ as the home folder, since no shell has expanded it in Python, in a file or after an = sign."""
    if not isinstance(value, str | os.PathLike) or value == "":
        raise wrong_type(name, "one path", value)
    return Path(os.path.expanduser(value))  # noqa: PTH111, as Path's own raises for a file named ~old.h5


def as_whole_number(value: object, name: str) -> int:
    """1, 1.0 and numpy's 1 are all the same number."""
    if isinstance(value, bool) or not (isinstance(value, Integral) or (isinstance(value, Real) and value % 1 == 0)):
        raise wrong_type(name, "a whole number", value)
    return int(value)  # type: ignore[call-overload, no-any-return]
