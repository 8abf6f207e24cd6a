"""What `tagbed list` shows."""

from collections.abc import Callable, Mapping

from tagbed.calib.registry import METHODS
from tagbed.commands.scripts import scenarios, validations
from tagbed.core.errors import choose
from tagbed.detector.card import DETECTORS
from tagbed.production.settings import DISTORTIONS, resolve
from tagbed.sim.generator import PROCESSES
from tagbed.taggers.own import input_names
from tagbed.taggers.registry import TAGGERS
from tagbed.trigger.menu import shipped_menu


def _settings() -> dict[str, str]:
    """Each key with its default. A card's layers are changed in a card of one's own."""
    return {
        key: f"{'unset' if value is None else value}: {declared.description}"
        for key, value, declared in resolve().entries()
        if key not in ("detector.barrels", "detector.disks")
    }


_KINDS: dict[str, Callable[[], Mapping[str, str]]] = {
    "scenarios": scenarios,
    "validations": validations,
    "processes": lambda: PROCESSES,
    "detectors": lambda: DETECTORS,
    "taggers": lambda: TAGGERS,
    "methods": lambda: {name: method.description for name, method in METHODS.items()},
    "paths": lambda: {path.name: ", ".join(path.steps) for path in shipped_menu().paths},
    "distortions": lambda: DISTORTIONS,
    "inputs": lambda: dict.fromkeys(input_names(), ""),
    "settings": _settings,
}


def _lines(entries: Mapping[str, str]) -> list[str]:
    width = max(map(len, entries), default=0)
    return [f"{name:{width}}  {description}".rstrip() for name, description in entries.items()]


def listing(kind: str | None) -> str:
    """The names of one kind with their descriptions, or those of every kind but the two long ones."""
    if kind is not None:
        return "\n".join(_lines(_KINDS[choose("kind", kind, _KINDS)]()))
    return "\n\n".join("\n  ".join([f"{name}:", *_lines(_KINDS[name]())]) for name in list(_KINDS)[:-2])
