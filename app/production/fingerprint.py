"""Hashes of the code and the processor that make events, so that those of two versions or types are never mixed."""

import hashlib
import json
import platform
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

import numpy as np

from tagbed.core.numba_internals import compilation_target
from tagbed.core.sources import stage_folder

OFFLINE_STAGES = ("core", "sim", "detector", "reco")
TRIGGER_STAGES = (*OFFLINE_STAGES, "taggers", "trigger")
ALL_STAGES = (*TRIGGER_STAGES, "formats")

_CHAIN_MODULES = ("cache.py", "chain.py", "hooks.py", "tasks.py")
_READER_MODULES = ("input_settings.py", "inputs.py", "quark_masses.py")  # they go with formats/
_LIBRARIES = ("numba", "numpy", "particle", "scipy")


def short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def hashed_files(stages: tuple[str, ...]) -> list[Path]:
    """These stages' code and data files, and the modules that chain them."""
    modules = (*_CHAIN_MODULES, *_READER_MODULES) if "formats" in stages else _CHAIN_MODULES
    files = [Path(__file__).with_name(name) for name in modules]
    if formats := stage_folder("formats"):
        files.append(formats / "records.py")  # Pythia's events pass through it
        if "taggers" in stages:
            files.append(formats / "ftag_inputs.py")
    for folder in filter(None, map(stage_folder, stages)):
        files += sorted(file for file in folder.rglob("[!.]*") if file.is_file() and "__pycache__" not in file.parts)
    return files


# Read on import, since a file that is edited later is not the code that this process runs.
_CONTENTS = {file: hashlib.sha256(file.read_bytes()).hexdigest() for file in hashed_files(ALL_STAGES)}
_FILE_HASHES: dict[tuple[str, ...], list[str]] = {
    stages: [_CONTENTS[file] for file in hashed_files(stages)]
    for stages in (OFFLINE_STAGES, TRIGGER_STAGES, ALL_STAGES)
}


@cache
def library_version(name: str) -> str:
    """Empty if it is not installed."""
    return next((found.version for found in distributions(name=name)), "")


def code_fingerprint(stages: tuple[str, ...] = ALL_STAGES, engine: str = "tagbed") -> str:
    """A hash of these stages' files, and of the libraries that they and the generator's `engine` compute with."""
    libraries = list(_LIBRARIES)
    if "taggers" in stages:
        libraries.append("onnxruntime")
    if engine == "pythia":
        libraries.append("pythia8mc")
    return short_hash([_FILE_HASHES[stages], list(map(library_version, libraries))])


@cache
def processor_type() -> str:
    """Its name, and a hash of the instructions that numba, numpy and the C library use on it, as in znver4-3f9c81ab."""
    target = compilation_target()
    loops = np.lib.introspect.opt_func_info().values()
    numpy_targets = sorted({loop["current"] for by_type in loops for loop in by_type.values()})
    return f"{target['processor']}-{short_hash([target, numpy_targets, platform.libc_ver()])[:8]}"
