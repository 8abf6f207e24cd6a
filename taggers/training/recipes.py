"""Which function fits which algorithm, and for which cards."""

from importlib import import_module
from typing import NamedTuple

from tagbed.core.errors import InputError
from tagbed.taggers.jet_probability import ResolutionFunctions
from tagbed.taggers.model import Model
from tagbed.taggers.training.jets import Task
from tagbed.taggers.training.working_points import with_working_points

_CMS, _ATLAS = ("cms2016",), ("atlas_run2",)


class Trainer(NamedTuple):
    module: str  # in this folder; it is imported when needed, since its libraries are optional
    function: str
    cards: tuple[str, ...]


# An algorithm comes after its parents.
RECIPES = {
    "jp": Trainer("recipes", "jet_probability", _CMS + _ATLAS),
    **dict.fromkeys(("csv", "csvv2", "csvv2_avr"), Trainer("combined", "csv", _CMS)),
    "deepcsv": Trainer("combined", "deepcsv", _CMS),
    **dict.fromkeys(("soft_muon", "soft_electron"), Trainer("trees", "soft_lepton", _CMS)),
    "cmvav2": Trainer("trees", "cmvav2", _CMS),
    "charm": Trainer("trees", "charm", _CMS),
    "double_b": Trainer("trees", "double_b", _CMS),
    "mv2c10": Trainer("trees", "mv2c10", _ATLAS),
    "qg_ntrack": Trainer("recipes", "nothing", _ATLAS),
    "qg_bdt": Trainer("trees", "quark_gluon", _ATLAS),
    "transformer": Trainer("transformer", "transformer", _CMS + _ATLAS),
}


def jet_probability(task: Task) -> Model:
    functions = ResolutionFunctions.calibrated(task.sample("multijet_points"))
    return task.untrained.with_constants(significances=functions.significances)


def nothing(task: Task) -> Model:
    return task.untrained


def fitted(task: Task) -> Model:
    """The model with its working points."""
    recipe = RECIPES[task.algorithm]
    try:
        model = getattr(import_module(f"tagbed.taggers.training.{recipe.module}"), recipe.function)(task)
    except ModuleNotFoundError as error:
        raise InputError(f"training {task.algorithm} needs {error.name}: pip install 'tagbed[train]'") from None
    return with_working_points(task, model)
