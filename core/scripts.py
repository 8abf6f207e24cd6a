"""Users' own Python files: taggers, methods and scenarios.

Python keeps one module of each name, so two scripts that each import their own `model.py` would share the first.
Here each run of a script has its own copies of the modules beside it, also for imports inside its functions.
"""

import builtins
import runpy
import site
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from threading import RLock
from types import ModuleType
from typing import Any

from tagbed.core.errors import InputError

_SWAPPING_MODULES = RLock()


class _Loader(SourceFileLoader):
    """Gives a module the script's `import` statement."""

    script_builtins: dict[str, Any]

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self.script_builtins
        super().exec_module(module)


class _Neighbours:
    """The modules beside one run of a script. They shadow nothing that is installed."""

    def __init__(self, script: Path, kind: str) -> None:
        if not script.is_file():
            raise InputError(f"cannot read the {kind} {script}: there is no such file")
        self.builtins = vars(builtins) | {"__import__": self._import}
        self._folder = script.resolve().parent
        self._modules: dict[str, ModuleType] = {}
        names = {path.stem for path in self._folder.iterdir() if path.suffix in ("", ".py")}
        self._names = {name for name in names if name.isidentifier() and not self._is_installed(name)}
        if str(self._folder) not in sys.path:
            sys.path.append(str(self._folder))  # for what imports without the statement, as pickle does

    def _is_installed(self, name: str) -> bool:
        """A plain folder, such as the clone of a library, gives way to any module of its name, as in Python."""
        if name in ("tagbed", "__main__", *sys.stdlib_module_names):
            return True
        if (self._folder / f"{name}.py").is_file() or (self._folder / name / "__init__.py").is_file():
            return PathFinder.find_spec(name, [*site.getsitepackages(), site.getusersitepackages()]) is not None
        elsewhere = (finder.find_spec(name, None) for finder in sys.meta_path)
        return not (self._folder / name).is_dir() or any(spec and spec.loader for spec in elsewhere)

    def _holds(self, module: str) -> bool:
        return module.partition(".")[0] in self._names

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """As a finder in `sys.meta_path`."""
        spec = PathFinder.find_spec(name, path or [str(self._folder)]) if self._holds(name) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = loader = _Loader(name, spec.loader.path)
            loader.script_builtins = self.builtins
        elif spec and spec.submodule_search_locations:  # a folder without __init__.py, which would follow sys.path
            spec.submodule_search_locations = list(spec.submodule_search_locations)
        return spec

    @contextmanager
    def in_front(self) -> Iterator[None]:
        """Inside the block, these modules replace their namesakes in `sys.modules`."""
        if next((finder for finder in sys.meta_path if isinstance(finder, _Neighbours)), None) is self:
            yield
            return
        namesakes = {name: sys.modules.pop(name) for name in list(sys.modules) if self._holds(name)}
        sys.modules.update(self._modules)
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            self._modules = {name: sys.modules[name] for name in list(sys.modules) if self._holds(name)}
            sys.modules.update(namesakes)

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        if not level and not self._holds(name):
            return builtins.__import__(name, globals, locals, fromlist, level)
        with _SWAPPING_MODULES, self.in_front():
            return builtins.__import__(name, globals, locals, fromlist, level)


def defined_by(script: Path, kind: str) -> Any:
    """What a script calls by the name `kind`, or None."""
    neighbours = _Neighbours(script, kind)
    with neighbours.in_front():
        return runpy.run_path(str(script), {"__builtins__": neighbours.builtins}).get(kind)


def as_module(script: Path, kind: str) -> ModuleType:
    """A script, run as a module."""
    neighbours = _Neighbours(script, kind)
    spec = spec_from_file_location(f"tagbed_{kind}_{script.stem}", script)
    if spec is None or spec.loader is None:
        raise InputError(f"cannot run {script}: it is not a Python script")
    module = sys.modules[spec.name] = module_from_spec(spec)
    vars(module)["__builtins__"] = neighbours.builtins
    with neighbours.in_front():
        spec.loader.exec_module(module)
    return module
