"""Which function fits which algorithm."""

from importlib import import_module
from typing import NamedTuple

from tagbed.core.errors import InputError
from tagbed.taggers.jet_probability import ResolutionFunctions
from tagbed.taggers.model import Model
from tagbed.taggers.training.jets import Task
from tagbed.taggers.training.working_points import with_working_points


class Trainer(NamedTuple):
    module: str  # in this folder; it is imported when needed, since its libraries are optional
    function: str
    suits_any_card: bool = False  # or else only those that list it


# An algorithm comes after its parents.
RECIPES = {
    "jp": Trainer("recipes", "jet_probability", suits_any_card=True),
    **dict.fromkeys(("csv", "csvv2", "csvv2_avr"), Trainer("combined", "csv")),
    "deepcsv": Trainer("combined", "deepcsv"),
    **dict.fromkeys(("soft_muon", "soft_electron"), Trainer("trees", "soft_lepton")),
    "cmvav2": Trainer("trees", "cmvav2"),
    "charm": Trainer("trees", "charm"),
    "double_b": Trainer("trees", "double_b"),
    "mv2c10": Trainer("trees", "mv2c10"),
    "qg_ntrack": Trainer("recipes", "nothing"),
    "qg_bdt": Trainer("trees", "quark_gluon"),
    "transformer": Trainer("transformer", "transformer", suits_any_card=True),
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
