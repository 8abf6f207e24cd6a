"""The decorators that compile kernels, and the hash that keeps their cache from going stale.

numba's own cache looks only at the kernel's file, so it runs old code after a callee in another file has changed.
Here the cache folder is named by a hash of the kernel's module and every tagbed module that it imports, directly
or not. A kernel therefore takes tunable numbers, and whatever is read from a data file, as arguments.
"""

import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from platformdirs import user_cache_path

from tagbed.core.numba_internals import compilation_target, compiled
from tagbed.core.sources import dependencies, source_text

Function = TypeVar("Function", bound=Callable[..., Any])

# Arithmetic may be regrouped and fused, which lets loops vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"arcp", "contract", "nsz", "reassoc"}

# In a kernel, int64(0) and boolean(True) hide a constant, for which numba would compile its callee once more.
int64 = cast(Callable[[Any], int], np.int64)
boolean = cast(Callable[[Any], bool], np.bool_)


@cache
def _cache_folder(module: str, file: str) -> str:
    """It depends on no path, so every installation of the same code on the same type of processor shares it."""
    sources = sorted(map(source_text, dependencies(module, Path(file))))
    digest = hashlib.sha256("".join([*sources, str(compilation_target())]).encode())
    root = os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("tagbed") / "kernels"
    return str(Path(root, digest.hexdigest()[:16]).expanduser())


def _compile(function: Function, **options: bool) -> Function:
    folder = _cache_folder(function.__module__, function.__code__.co_filename)
    return cast(
        Function, compiled(function, folder, fastmath=_FAST_MATH, error_model="numpy", no_cfunc_wrapper=True, **options)
    )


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
