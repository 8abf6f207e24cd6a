"""tagbed's own source files, and which of them import which."""

import ast
import re
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path

_DOTTED_NAME = re.compile(r"\btagbed(?:\.\w+)+")  # as in `import tagbed.sim.pdf`, and in each use of that module
_DEFINITION = re.compile(r"^(def |class |@)", re.MULTILINE)
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")  # the fields of a statement that hold others


@cache
def stage_folder(stage: str) -> Path | None:
    """Where a subpackage such as "sim" lies. In a checkout that is not below `tagbed.__file__`."""
    spec = find_spec(f"tagbed.{stage}")
    return Path(spec.submodule_search_locations[0]) if spec and spec.submodule_search_locations else None


@cache
def _defining_module(name: str) -> tuple[str, Path] | None:
    """The stage's module in which a dotted name lies, such as tagbed.core.units for tagbed.core.units.mm."""
    package, *parts = name.split(".")
    folder = stage_folder(parts[0]) if package == "tagbed" and parts and parts[0].isidentifier() else None
    if folder is None:
        return None
    path = folder.joinpath(*parts[1:])
    for file in (path / "__init__.py", path.with_suffix(".py")):
        if file.is_file():
            return name, file
    return _defining_module(name.rpartition(".")[0])


def _from_imports(statements: Iterable[ast.AST]) -> Iterator[ast.ImportFrom]:
    for statement in statements:
        if isinstance(statement, ast.ImportFrom):
            yield statement
        for block in _BLOCKS:
            yield from _from_imports(getattr(statement, block, ()))


@cache
def source_text(file: Path) -> str:
    """As it was when first asked for, which for a kernel is when its module was imported."""
    return file.read_text(encoding="utf-8")


@cache
def _imported_by(module: str, file: Path) -> frozenset[tuple[str, Path]]:
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    text = source_text(file)
    names = set(_DOTTED_NAME.findall(text))
    rest = _DEFINITION.search(text, text.rfind("import"))  # parsing what follows the imports would slow every start
    for statement in _from_imports(ast.parse(text[: rest.start()] if rest else text).body):
        parent = resolve_name("." * statement.level + (statement.module or ""), package)
        names |= {f"{parent}.{alias.name}" for alias in statement.names}
    return frozenset(filter(None, map(_defining_module, names)))


def dependencies(module: str, file: Path) -> set[Path]:
    """A module's file, and those of all modules of the stages that it imports, directly or not, in any style."""
    seen: set[tuple[str, Path]] = set()
    waiting = {(module, file)}
    while waiting:
        seen |= waiting
        waiting = {imported for current in waiting for imported in _imported_by(*current)} - seen
    return {path for _, path in seen}
