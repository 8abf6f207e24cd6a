"""A trained algorithm: a JSON description and, for most, an ONNX graph beside it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from math import ceil
from pathlib import Path
from typing import Any, Self

import numpy as np

from tagbed.core.errors import InputError
from tagbed.core.tables import Array
from tagbed.formats import ftag_inputs
from tagbed.formats.output import whole_file

FORMAT = 1
_VECTOR_ROWS = 16  # float32 numbers in the widest vector, that of AVX-512


@lru_cache(maxsize=64)
def session(graph: bytes) -> Any:
    """On one thread, so that scores are the same bits on every run."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # errors are raised, and need not be printed too
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def run_graph(graph: bytes, inputs: Mapping[str, Array], output: int = 0) -> Array:
    """One output of a graph. Rows are repeated to fill whole vectors, since those left over would round otherwise."""
    n, running = len(next(iter(inputs.values()))), session(graph)
    if (filled := max(ceil(n / _VECTOR_ROWS), 1) * _VECTOR_ROWS) > n:
        inputs = {name: np.resize(values, (filled, *values.shape[1:])) for name, values in inputs.items()}
    return np.asarray(running.run([running.get_outputs()[output].name], inputs)[0][:n])


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:20]


_FOLDER = Path(__file__).parent
_FILES = [*sorted(_FOLDER.glob("*.py")), *sorted(_FOLDER.glob("inputs/*.py")), Path(ftag_inputs.__file__)]
_CODE = digest(*(file.read_bytes() for file in _FILES))


def fingerprint_of(*parts: object) -> str:
    """MODEL-CODE: a hash of these, which say what the tagger is, and one of the code that makes scores."""
    return f"{digest(repr(parts).encode())}-{_CODE}"


def read_description(path: Path) -> dict[str, Any]:
    try:
        description = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the tagger {path}: {getattr(error, 'strerror', error)}") from None
    if not isinstance(description, dict):
        raise InputError(f"cannot read the tagger {path}: it holds no JSON object")
    return description


@dataclass(frozen=True, eq=False)
class Model:
    algorithm: str
    graph: bytes = b""
    constants: Mapping[str, Any] = field(default_factory=dict)  # what is fitted besides the graph
    working_points: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # by score, then by name
    training: Mapping[str, Any] = field(default_factory=dict)  # the card, seed and samples
    parents: Mapping[str, "Model"] = field(default_factory=dict)  # those whose scores are its inputs

    def run(self, inputs: Array) -> Array:
        """Each class's probability, [jet, class]."""
        return run_graph(self.graph, {"inputs": inputs}, -1)

    def with_constants(self, **constants: Any) -> Self:
        return replace(self, constants={**self.constants, **constants})

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that decides its scores."""
        parents = (parent.fingerprint.encode() for parent in self.parents.values())
        return digest(self.graph, json.dumps(self.constants, sort_keys=True).encode(), *parents)

    def save(self, folder: Path) -> Path:
        """Write ALGORITHM.json, whose path is returned, and ALGORITHM.onnx."""
        description = {
            "format": FORMAT,
            "algorithm": self.algorithm,
            "fingerprint": self.fingerprint,
            "parents": {name: parent.fingerprint for name, parent in self.parents.items()},
            **{name: getattr(self, name) for name in ("working_points", "training", "constants")},
        }
        lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in description.items())
        for suffix, content in ((".onnx", self.graph), (".json", f"{{\n{lines}\n}}\n".encode())):
            if content:
                with whole_file(folder / f"{self.algorithm}{suffix}") as temporary:
                    temporary.write_bytes(content)
        return folder / f"{self.algorithm}.json"

    @classmethod
    def load(cls, path: Path, shipped: Path) -> "Model":
        """From its JSON file. Its parents are beside it, or else in its card's folder below `shipped`."""
        described, graph = read_description(path), path.with_suffix(".onnx")
        try:
            if described["format"] != FORMAT:
                raise InputError(f"{path} has format {described['format']}, and this version reads format {FORMAT}")
            parents = {}
            for name in described["parents"]:
                beside, card = path.with_name(f"{name}.json"), described["training"]["detector"]
                parents[name] = cls.load(beside if beside.is_file() else shipped / card / beside.name, shipped)
            parts = {name: described[name] for name in ("constants", "working_points", "training")}
            model = cls(
                described["algorithm"], graph.read_bytes() if graph.is_file() else b"", parents=parents, **parts
            )
            fingerprint = described["fingerprint"]
        except KeyError as error:
            raise InputError(f"{path} was not written by `tagbed train`: it lacks {error}") from None
        if model.fingerprint != fingerprint:
            changed = " or ".join([graph.name, *parents])
            raise InputError(f"{path} was trained with another {changed}, or has been edited: train it again")
        return model
