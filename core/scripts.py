"""Users' own Python files: taggers, methods and scenarios."""

import runpy
import sys
from pathlib import Path
from typing import Any

from tagbed.core.errors import InputError


def admit_script(path: Path, kind: str) -> None:
    """Let it import the modules beside it. They come last, so that they shadow nothing that is installed."""
    if not path.is_file():
        raise InputError(f"cannot read the {kind} {path}: there is no such file")
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)


def defined_by(path: Path, kind: str) -> Any:
    """What a script calls by the name `kind`, or None."""
    admit_script(path, kind)
    return runpy.run_path(str(path)).get(kind)
