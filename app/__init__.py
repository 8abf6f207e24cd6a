"""A testbed for jet flavour tagging and its calibration, with a known truth."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tagbed.api import generate as generate
    from tagbed.api import simulate as simulate
    from tagbed.calibration import calibrate as calibrate
    from tagbed.core.errors import InputError as InputError
    from tagbed.evaluation import evaluate as evaluate
    from tagbed.event_display import display as display
    from tagbed.exports import export as export
    from tagbed.outside_scores import add_scores as add_scores
    from tagbed.result import Check as Check
    from tagbed.result import Result as Result
    from tagbed.result import Sheet as Sheet
    from tagbed.runner import closure as closure
    from tagbed.runner import run as run
    from tagbed.runner import validate as validate
    from tagbed.study import Study as Study
    from tagbed.taggers.own import Tagger as Tagger
    from tagbed.training import train as train
    from tagbed.training import training_set as training_set
    from tagbed.view import load as load

# Each name is imported when first used, so that `import tagbed` and `tagbed --help` load nothing heavy.
_HOMES = {
    "Check": "tagbed.result",
    "InputError": "tagbed.core.errors",
    "Result": "tagbed.result",
    "Sheet": "tagbed.result",
    "Study": "tagbed.study",
    "Tagger": "tagbed.taggers.own",
    "add_scores": "tagbed.outside_scores",
    "calibrate": "tagbed.calibration",
    "closure": "tagbed.runner",
    "display": "tagbed.event_display",
    "evaluate": "tagbed.evaluation",
    "export": "tagbed.exports",
    "generate": "tagbed.api",
    "load": "tagbed.view",
    "run": "tagbed.runner",
    "simulate": "tagbed.api",
    "train": "tagbed.training",
    "training_set": "tagbed.training",
    "validate": "tagbed.runner",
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
