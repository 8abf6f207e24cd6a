"""The errors that tagbed raises on purpose, and the lookup of names that users type."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message is one line that names the cause; the command line exits with status 2."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that does not exist, with those that it is the start of, or else the nearest one."""
    names = list(known)
    nearest = [own for own in names if name and own.startswith(name.lower())][:3]
    nearest = nearest or get_close_matches(name.lower(), names, n=1, cutoff=0.0)
    hint = f"; the nearest is {' or '.join(map(repr, nearest))}" if nearest else ""
    return InputError(f"unknown {kind} {name!r}{hint}")


def choose(kind: str, name: str, known: Iterable[str]) -> str:
    """The known spelling of `name`, whatever its letter case."""
    spellings = {candidate.lower(): candidate for candidate in known}
    if not isinstance(name, str):
        raise InputError(f"each {kind} is given by its name, not by an object of the type {type(name).__name__}")
    if name.lower() not in spellings:
        raise unknown(kind, name, spellings.values())
    return spellings[name.lower()]
