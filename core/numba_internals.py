"""All that tagbed uses of numba beyond its documented interface. pyproject.toml bounds numba's version for its sake.

It subclasses and never patches, so the functions that users compile with numba themselves are not affected.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, cast

import numba
from llvmlite import ir
from llvmlite.binding import Linkage
from numba import types
from numba.core import cgutils
from numba.core.caching import CompileResultCacheImpl, FunctionCache, UserProvidedCacheLocator
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import intrinsic

# The settings of numba that change the machine code, and that its own cache does not look at.
_CODE_OPTIONS = ("BOUNDSCHECK", "LOOP_VECTORIZE", "OPT", "SLP_VECTORIZE", "USING_SVML")

before_compiling: list[Callable[[], None]] = []  # each is called when the cache on disk has nothing for a kernel


@cache
def compilation_target() -> dict[str, str]:
    """All that decides a kernel's machine code besides its source: numba's version and options, and the processor."""
    system, processor, features = cpu_target.target_context.codegen().magic_tuple()
    target = {"numba": numba.__version__, "system": system, "processor": processor, "features": features}
    return target | {name: repr(getattr(numba.config, name)) for name in _CODE_OPTIONS}


@cache
def prepare_for_threads() -> None:
    """numba fills its tables when first used, and breaks if two threads do that at once."""
    with global_compiler_lock:
        cpu_target.typing_context.refresh()
        cpu_target.target_context.refresh()


class _LibraryWithPrivateCallees(JITCodeLibrary):  # type: ignore[misc]
    """A function that calls its own copies of its callees, so that its bits depend on its source alone.

    numba optimises a callee again in each caller, where fast math may round it otherwise, and then calls whichever
    copy the process loaded first. A run that compiles would so differ from one that reads the cache.
    """

    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        self._shared_module = self._final_module.clone()  # what its callers link in, as numba would make it
        for function in self._final_module.functions:
            if function.is_declaration:
                continue
            if function.linkage == Linkage.external:
                self._shared_module.get_function(function.name).linkage = Linkage.linkonce_odr
            elif function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal


class _Compiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        for notify in before_compiling:
            notify()
        self.state.library = _LibraryWithPrivateCallees(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _Locator(UserProvidedCacheLocator):  # type: ignore[misc]
    """A cache folder whose name tells all that its code depends on, so that no time stamp is needed."""

    def __init__(self, function: Callable[..., Any], folder: str) -> None:
        self._py_file, self._lineno = function.__code__.co_filename, function.__code__.co_firstlineno
        self._cache_path = folder

    def get_source_stamp(self) -> int:
        return 0


class _Storage(CompileResultCacheImpl):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], folder: str) -> None:
        self._locator, self._lineno = _Locator(function, folder), function.__code__.co_firstlineno
        self._filename_base = self.get_filename_base(f"{function.__module__}.{function.__qualname__}", "")


class _Cache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], folder: str) -> None:
        self._impl_class = partial(_Storage, folder=folder)
        super().__init__(function)


def compiled(function: Callable[..., Any], folder: str, **options: Any) -> Any:
    """`numba.njit(**options)` of a function, with private copies of its callees, and cached in this folder."""
    dispatcher = numba.njit(pipeline_class=_Compiler, **options)(function)
    dispatcher._cache = _Cache(function, folder)
    return dispatcher


def _on_stack(_context: Any, _word: Any) -> Any:
    def build(_target: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return types.CPointer(types.uint64)(types.uint64), build


def _fetch_line(_context: Any, rows: Any, _byte: Any) -> Any:
    def build(target: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = target.make_array(signature.args[0])(target, builder, arguments[0]).data
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        to_read_into_every_cache = map(cgutils.int32_t, (0, 3, 1))
        address = builder.gep(builder.bitcast(data, cgutils.voidptr_t), [arguments[1]])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, *to_read_into_every_cache])

    return types.void(rows, types.int64), build


# In a kernel, on_stack(word) is a pointer to a copy of that uint64 on the function's stack.
on_stack = cast(Callable[[Any], Any], intrinsic(_on_stack))
# In a kernel, fetch_line(rows, byte) asks the processor to load the cache line at that byte of an array.
fetch_line = cast(Callable[[Any, int], None], intrinsic(_fetch_line))
