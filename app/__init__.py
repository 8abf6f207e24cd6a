"""A testbed for jet flavour tagging and its calibration, with a known truth."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tagbed.core.errors import InputError as InputError
    from tagbed.view import load as load

# Each name is imported when first used, so that `import tagbed` and `tagbed --help` load nothing heavy.
_HOMES = {
    "InputError": "tagbed.core.errors",
    "load": "tagbed.view",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version("tagbed")
    if name not in _HOMES:
        raise AttributeError(f"module 'tagbed' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
