"""The one decorator that compiles kernels, and the hash that keeps their cache from going stale.

numba's own cache looks only at the kernel's file, so it runs old code after a callee in another file has changed.
Here the cache folder is named by a hash of the kernel's module and every tagbed module that it imports, directly
or not. A kernel therefore takes tunable numbers, and whatever is read from a data file, as arguments.
"""

import hashlib
import os
import re
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite.binding import Linkage
from numba.core.caching import UserProvidedCacheLocator
from numba.core.codegen import JITCodeLibrary
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])

# Arithmetic may be regrouped and fused, which lets loops vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"arcp", "contract", "nsz", "reassoc"}

# In a kernel, int64(0) and boolean(True) hide a constant, for which numba would compile its callee once more.
int64 = cast(Callable[[Any], int], np.int64)
boolean = cast(Callable[[Any], bool], np.bool_)

_IMPORT = re.compile(r"^from (tagbed[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def stage_folder(stage: str) -> Path | None:
    """Where a subpackage such as "sim" lies. In a checkout that is not below `tagbed.__file__`."""
    spec = find_spec(f"tagbed.{stage}")
    return Path(spec.submodule_search_locations[0]) if spec and spec.submodule_search_locations else None


def _source_file(module: str) -> Path | None:
    package, _, rest = module.partition(".")
    stage, *inner = rest.split(".")
    folder = stage_folder(stage) if package == "tagbed" and stage else None
    if folder is None:
        return None
    path = folder.joinpath(*inner)
    return next((file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()), None)


@cache
def _source_and_imports(file: Path) -> tuple[str, frozenset[Path]]:
    source = file.read_text(encoding="utf-8")
    imported = (
        _source_file(f"{module}.{name}") or _source_file(module)
        for module, names in _IMPORT.findall(source)
        for name in re.findall(r"\w+", names)
    )
    return source, frozenset(path for path in imported if path)


@cache
def _cache_folder(file: Path) -> str:
    seen, waiting = set(), {file}
    while waiting:
        seen |= waiting
        waiting = {path for current in waiting for path in _source_and_imports(current)[1]} - seen
    digest = hashlib.sha256("".join(sorted(_source_and_imports(path)[0] for path in seen)).encode())
    root = os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("tagbed") / "kernels"
    return str(Path(root, digest.hexdigest()[:16]))


class _Locator(UserProvidedCacheLocator):  # type: ignore[misc]
    """Finds compiled code by its source alone, so that every installation of the same code shares it."""

    def __init__(self, function: Callable[..., Any], file: str) -> None:
        super().__init__(function, file)
        self._cache_path = _cache_folder(Path(file))

    def get_source_stamp(self) -> int:
        return 0

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> "_Locator":
        return cls(function, file)


_numbas_optimise = JITCodeLibrary._optimize_final_module


def _optimise_with_private_callees(library: Any) -> None:
    """Makes a tagbed function call its own copies of its callees, so that its bits depend on its source alone.

    numba optimises a callee again in each caller, where fast math may round it otherwise, and then calls whichever
    copy the process loaded first. A run that compiles would so differ from one that reads the cache.
    """
    _numbas_optimise(library)
    functions = [own for own in library._final_module.functions if not own.is_declaration]
    exported = [own.name for own in functions if own.linkage == Linkage.external]
    if any(name.startswith("_ZN6tagbed") for name in exported):
        library._shared_module = library._final_module.clone()  # for its callers, as numba would make it
        for name in exported:
            library._shared_module.get_function(name).linkage = Linkage.linkonce_odr
        for own in functions:
            if own.linkage == Linkage.linkonce_odr:
                own.linkage = Linkage.internal


JITCodeLibrary._optimize_final_module = _optimise_with_private_callees


def _compile(function: Function, **options: bool) -> Function:
    users_locators, numba.config.CACHE_LOCATOR_CLASSES = numba.config.CACHE_LOCATOR_CLASSES, f"{__name__}._Locator"
    try:
        compiler = numba.njit(cache=True, fastmath=_FAST_MATH, error_model="numpy", no_cfunc_wrapper=True, **options)
        return cast(Function, compiler(function))
    finally:
        numba.config.CACHE_LOCATOR_CLASSES = users_locators


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, or that allocates arrays. Division by zero gives inf or NaN."""
    return _compile(function, nogil=True)


def step(function: Function) -> Function:
    """Compile a function that only kernels call and that neither allocates nor returns an array.

    It has no Python wrapper and counts no references, so it compiles sooner and array arguments cost nothing.
    """
    return _compile(function, no_cpython_wrapper=True, _nrt=False)


def inline(function: Function) -> Function:
    """A `step` small enough to be merged into each caller, as the body of a vectorised loop must be."""
    return _compile(function, no_cpython_wrapper=True, _nrt=False, forceinline=True)
