"""Collisions to particles."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tagbed.sim.amplitudes.squared import squared_amplitude

__all__ = ["squared_amplitude"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("tagbed.sim.amplitudes.squared"), name)
