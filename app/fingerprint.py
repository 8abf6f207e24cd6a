"""A hash of the code that makes events, so that those of two versions are never mixed."""

import hashlib
import json
from functools import cache
from importlib.metadata import version
from pathlib import Path

from tagbed.core.compile import stage_folder

OFFLINE_STAGES = ("core", "sim", "detector", "reco")
ALL_STAGES = (*OFFLINE_STAGES, "taggers", "trigger")
_MODULES = ("cache.py", "chain.py", "production.py")
_LIBRARIES = ("numba", "numpy", "particle", "scipy")


def short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


@cache
def code_fingerprint(stages: tuple[str, ...] = ALL_STAGES) -> str:
    """Of these stages' code and data files, the modules that chain them, and the libraries that they compute with."""
    files = [Path(__file__).with_name(name) for name in _MODULES]
    if formats := stage_folder("formats"):
        files.append(formats / "records.py")  # Pythia's events pass through it
    for folder in filter(None, map(stage_folder, stages)):
        files += sorted(file for file in folder.rglob("[!.]*") if file.is_file() and "__pycache__" not in file.parts)
    return short_hash(
        [[hashlib.sha256(file.read_bytes()).hexdigest() for file in files], list(map(version, _LIBRARIES))]
    )
