"""The errors that tagbed raises on purpose, and the lookup of names that users type."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message is one line that names the cause; the command line exits with status 2."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that does not exist, with the nearest one that does."""
    nearest = get_close_matches(name.lower(), list(known), n=1, cutoff=0.0)
    return InputError(f"unknown {kind} {name!r}" + "".join(f"; the nearest is {match!r}" for match in nearest))


def choose(kind: str, name: str, known: Iterable[str]) -> str:
    """The known spelling of `name`, whatever its letter case."""
    spellings = {candidate.lower(): candidate for candidate in known}
    if name.lower() not in spellings:
        raise unknown(kind, name, spellings.values())
    return spellings[name.lower()]
