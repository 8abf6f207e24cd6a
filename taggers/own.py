"""A user's own tagger: an ONNX file or a Python callable. docs/own_tagger.md gives the shapes and an example."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from os import PathLike
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from tagbed.core.arguments import as_path, as_whole_number, wrong_type
from tagbed.core.errors import InputError, choose
from tagbed.core.schema import LAYOUTS
from tagbed.core.schema.collections import COLLECTIONS
from tagbed.core.tables import Array, Batch
from tagbed.taggers.algorithms import Jets
from tagbed.taggers.base import TAGGING_TABLES, Side
from tagbed.taggers.inputs.combined import COMBINED_INPUTS
from tagbed.taggers.inputs.padded import TRACK_INPUTS, JetsWithTracks, jets_with_tracks
from tagbed.taggers.model import digest, fingerprint_of, run_graph, session
from tagbed.taggers.salt import SaltModel

LOWEST_SCORE = np.finfo(np.float32).min  # the model's own scores may have any range
MAX_TRACKS = 200

_TRACK = "tracks."
_USUAL_TRACKS = 32
_JETS_AT_A_TIME = 4096


def input_names(collection: str = "jets") -> list[str]:
    """All that a tagger may read. None of it is truth."""
    of_jet = [column.name for column in LAYOUTS[collection].columns]
    return list(dict.fromkeys([*of_jet, *COMBINED_INPUTS, *(_TRACK + name for name in TRACK_INPUTS)]))


def gathered_inputs(jets: Jets, inputs: Sequence[str]) -> JetsWithTracks:
    """The named inputs of all jets. Those of a vertex or track that a jet lacks are 0."""
    of_tracks = [name.removeprefix(_TRACK) for name in inputs if name.startswith(_TRACK)]
    columns = [
        jets.rows[name] if name in jets.batch["jets"].columns else jets.combined("ivf")[name]
        for name in inputs
        if not name.startswith(_TRACK)
    ]
    of_jets = np.nan_to_num(np.array(columns, np.float32).reshape(len(columns), len(jets.rows)).T)
    return jets_with_tracks(jets.batch, (), of_tracks)._replace(jets=of_jets)


class Tagger:
    """A model over the named `inputs`, which scores signal jets higher.

    It is called with `jets[n, input]`; if any input starts with "tracks.", also with `tracks[n, max_tracks, input]`
    and `mask[n, max_tracks]`. It returns one score a jet, or a probability for each class, of which `column` is the
    score. Without `working_points`, L, M and T are set on the first simulation that it meets.

    An ONNX file that salt exported needs no `inputs`, and its score is the b discriminant of its probabilities.
    """

    tables = TAGGING_TABLES

    def __init__(
        self,
        model: str | PathLike[str] | Callable[..., ArrayLike],
        inputs: Sequence[str] = (),
        collection: str = "jets",
        uses_soft_muons: bool = False,
        *,
        name: str | None = None,
        working_points: Mapping[str, float] | None = None,
        max_tracks: int = _USUAL_TRACKS,
        column: int | None = None,
    ) -> None:
        model = _function_or_file(model)
        self.collection, self.uses_soft_muons = choose("collection", collection, COLLECTIONS), uses_soft_muons
        self._model = model if callable(model) else _read_graph(model)
        self._salt = None if callable(self._model) else SaltModel.of(self._model, str(model))
        inputs = list(inputs) if isinstance(inputs, Iterable) and not isinstance(inputs, str) else []
        if self._salt and (inputs or column is not None or max_tracks != _USUAL_TRACKS):
            raise InputError(f"{model} was exported by salt and states its inputs and outputs itself: leave those out")
        if not self._salt and not inputs:
            where = "" if callable(model) else f", which may stand in {model.with_suffix('.json')} for --tagger"
            raise InputError(f"a tagger needs a list of inputs{where}; `tagbed list inputs` shows them")
        self.inputs = tuple(choose("input", own, input_names(self.collection)) for own in inputs)
        max_tracks, column = as_whole_number(max_tracks, "max_tracks"), column and as_whole_number(column, "column")
        if not 1 <= max_tracks <= MAX_TRACKS:
            raise InputError(f"max_tracks must be a whole number from 1 to {MAX_TRACKS}, not {max_tracks!r}")
        self.name = name or ("own" if callable(model) else model.stem)
        check_score_name(self.name, self.collection)
        try:
            cuts = {str(point): float(cut) for point, cut in (working_points or {}).items()}
        except (AttributeError, TypeError, ValueError):
            raise InputError('working points are names with numbers, such as {"M": 0.8}') from None
        self.working_points: Mapping[str, float] = dict(sorted(cuts.items(), key=lambda point: point[1]))
        self._max_tracks, self._column = max_tracks, column
        self._side: Side | None = None
        if not callable(self._model) and not self._salt:
            _check_shapes(self._model, str(model), self._shapes)

    @property
    def _shapes(self) -> list[tuple[int, ...]]:
        """Of the model's arguments, without the number of jets."""
        n_track = sum(name.startswith(_TRACK) for name in self.inputs)
        of_tracks = [(self._max_tracks, n_track), (self._max_tracks,)] if n_track else []
        return [(len(self.inputs) - n_track,), *of_tracks]

    @property
    def fingerprint(self) -> str:
        """Empty for a callable: no hash tells what it does, so its scores are never stored."""
        if callable(self._model):
            return ""
        return fingerprint_of(digest(self._model), self.inputs, self.collection, self._shapes, self._column, self._side)

    def with_working_points(self, cuts: Mapping[str, float]) -> Self:
        changed = copy(self)
        changed.working_points = dict(cuts)
        return changed

    def signed(self, side: Side) -> Self:
        changed = copy(self)
        changed.name, changed._side = f"{self.name.removesuffix(f'_{self._side}')}_{side}", side
        return changed

    def score(self, batch: Batch) -> Array:
        jets = Jets(batch, self.collection).side(self._side)
        taggable, scores = np.flatnonzero(jets.rows["taggable"]), np.full(len(jets.rows), LOWEST_SCORE, np.float32)
        if self._salt:
            scores[taggable] = self._salt.discriminant(jets.batch, taggable)
            return scores
        inputs = gathered_inputs(jets, self.inputs)
        for first in range(0, len(taggable), _JETS_AT_A_TIME):
            rows = taggable[first : first + _JETS_AT_A_TIME]
            scores[rows] = self._run(inputs.padded(rows, self._max_tracks)[: len(self._shapes)])
        return scores

    def _run(self, arguments: Sequence[Array]) -> Array:
        if callable(self._model):
            try:
                output = np.asarray(self._model(*arguments), np.float32)
            except TypeError as error:
                given_arrays = ", ".join(("jets", "tracks", "mask")[: len(arguments)])
                raise InputError(
                    f"{self.name} must take the numpy arrays ({given_arrays}) and return numbers: {error}"
                ) from error
        else:
            given = [argument for argument in arguments if argument.size]
            names = [declared.name for declared in session(self._model).get_inputs()]
            output = run_graph(self._model, dict(zip(names, given, strict=True)), -1)
        if output.ndim not in (1, 2) or len(output) != len(arguments[0]):
            raise InputError(f"{self.name} must give a score a jet, not {output.shape} for {len(arguments[0])} jets")
        output = output.reshape(len(output), -1)
        classes, column = output.shape[1], -1 if self._column is None else self._column
        if (self._column is None and classes > 2) or not -classes <= column < classes:
            raise InputError(f"{self.name} gives {classes} numbers a jet: say with column= which is the score")
        if not np.isfinite(output[:, column]).all():
            raise InputError(f"{self.name} gave a score that is not a finite number")
        return output[:, column]


def check_score_name(name: str, collection: str) -> None:
    """Refuse a name under which `events.jets.NAME` would not be the score."""
    from vector.backends.awkward import MomentumArray4D  # it is slow to import, and the shipped taggers do without

    if not isinstance(name, str) or "/" in name or not name.strip(". "):
        raise InputError(f"a score cannot be named {name!r}: that could not be a column of its own")
    labels = [column.name for column in LAYOUTS["jet_labels"].columns]
    if name in (*input_names(collection), *labels) or hasattr(MomentumArray4D, name):
        raise InputError(f"a score cannot be named {name!r}, since jets have that already: try {name + '_score'!r}")


def _function_or_file(model: Any) -> Callable[..., ArrayLike] | Path:
    if isinstance(model, str | PathLike):
        return as_path(model)
    function = model if callable(model) else getattr(model, "predict_proba", None)
    if not callable(function):
        raise wrong_type("a tagger's model", "a function, a classifier with predict_proba, or an ONNX file", model)
    return cast(Callable[..., ArrayLike], function)


def _read_graph(path: Path) -> bytes:
    """The whole model, with any weights that lie in files beside it, so that its hash and workers get those too."""
    import onnx

    try:
        graph: bytes = onnx.load(path, format="protobuf").SerializeToString(deterministic=True)
        session(graph)
    except Exception as error:  # the errors of onnx and onnxruntime share no other base
        raise InputError(f"cannot read {path} as an ONNX model: {getattr(error, 'strerror', error)}") from None
    return graph


def _check_shapes(graph: bytes, path: str, shapes: Sequence[tuple[int, ...]]) -> None:
    declared, last = session(graph).get_inputs(), session(graph).get_outputs()[-1]
    wanted = [(shape, "bool" if place == 2 else "float") for place, shape in enumerate(shapes) if 0 not in shape]

    def fits(own: Any, shape: tuple[int, ...], kind: str) -> bool:
        sizes = [size if isinstance(size, int) else None for size in own.shape]
        same_rank = own.type == f"tensor({kind})" and len(sizes) == 1 + len(shape)
        return same_rank and all(size in (None, given) for size, given in zip(sizes, (None, *shape), strict=True))

    if len(declared) != len(wanted) or not all(fits(own, *one) for own, one in zip(declared, wanted, strict=True)):
        has = ", ".join(f"{own.type} {own.shape}" for own in declared)
        needs = ", ".join(f"tensor({kind}) [any, {', '.join(map(str, shape))}]" for shape, kind in wanted)
        raise InputError(f"{path} takes {has}, but these inputs give {needs}")
    if last.type not in ("tensor(float)", "tensor(double)"):
        raise InputError(f"the last output of {path} must be a tensor of scores, not {last.type}")
