"""The shipped scenarios and validation studies."""

import ast
from collections.abc import Mapping
from pathlib import Path
from typing import cast

from tagbed.core.sources import stage_folder


def shipped_scripts(*subfolder: str) -> dict[str, Path]:
    folder = cast(Path, stage_folder("scenarios")).joinpath(*subfolder)
    return {script.stem: script for script in sorted(folder.glob("[!_]*.py"))}


def first_line(docstring: str | None) -> str:
    return (docstring or "").strip().partition("\n")[0]


def _descriptions(scripts: Mapping[str, Path]) -> dict[str, str]:
    return {name: first_line(ast.get_docstring(ast.parse(path.read_bytes()))) for name, path in scripts.items()}


def scenarios() -> dict[str, str]:
    """The shipped scenarios, each with its description."""
    return _descriptions(shipped_scripts())


def validations() -> dict[str, str]:
    """The shipped validation studies, each with its description."""
    return _descriptions(shipped_scripts("validation"))
