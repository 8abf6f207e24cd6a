"""A testbed for jet flavour tagging and its calibration, with a known truth."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tagbed.commands.add_scores import add_scores as add_scores
    from tagbed.commands.calibrate import calibrate as calibrate
    from tagbed.commands.closure import closure as closure
    from tagbed.commands.display import display as display
    from tagbed.commands.evaluate import evaluate as evaluate
    from tagbed.commands.export import export as export
    from tagbed.commands.generate import generate as generate
    from tagbed.commands.load import load as load
    from tagbed.commands.run import run as run
    from tagbed.commands.simulate import simulate as simulate
    from tagbed.commands.train import train as train
    from tagbed.commands.training_set import training_set as training_set
    from tagbed.commands.validate import validate as validate
    from tagbed.core.errors import InputError as InputError
    from tagbed.result import Check as Check
    from tagbed.result import Result as Result
    from tagbed.result import Sheet as Sheet
    from tagbed.study import Study as Study
    from tagbed.taggers.own import Tagger as Tagger

# Each name is imported when first used, so that `import tagbed` and `tagbed --help` load nothing heavy.
_HOMES = {
    "Check": "tagbed.result",
    "InputError": "tagbed.core.errors",
    "Result": "tagbed.result",
    "Sheet": "tagbed.result",
    "Study": "tagbed.study",
    "Tagger": "tagbed.taggers.own",
    "add_scores": "tagbed.commands.add_scores",
    "calibrate": "tagbed.commands.calibrate",
    "closure": "tagbed.commands.closure",
    "display": "tagbed.commands.display",
    "evaluate": "tagbed.commands.evaluate",
    "export": "tagbed.commands.export",
    "generate": "tagbed.commands.generate",
    "load": "tagbed.commands.load",
    "run": "tagbed.commands.run",
    "simulate": "tagbed.commands.simulate",
    "train": "tagbed.commands.train",
    "training_set": "tagbed.commands.training_set",
    "validate": "tagbed.commands.validate",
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
