"""A user's own distortion: a function that changes hits, tracks or weights on their way through the chain."""

import shutil
import weakref
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np

from tagbed.core.compile import kernel
from tagbed.core.errors import InputError
from tagbed.core.random import subkey, to_uniform
from tagbed.core.tables import Array, Batch, Table

# Called as distort(step, tables, uniform) for the steps "hits", "tracks" and "events". It changes `tables[step].rows`
# in place, and may return a mask of the hits or tracks to keep. `uniform` holds one random number for each of them.
Distort = Callable[[str, Batch, Array], Array | None]


class PinnedDistort:
    """A user's function, for as long as it is known to do the same, with a folder for the samples of that time.

    No hash tells what a function does, and the same function does something else once a variable that it reads has
    changed. So only those who hold this object share its samples, and the folder is deleted with it.
    """

    def __init__(self, function: Distort) -> None:
        self._function = function
        self.__name__: str = getattr(function, "__name__", "a function")

    def __call__(self, step: str, tables: Batch, uniform: Array) -> Array | None:
        return self._function(step, tables, uniform)

    def __reduce__(self) -> tuple[Any, ...]:
        return PinnedDistort, (self._function,)

    @cached_property
    def folder(self) -> Path:
        folder = mkdtemp(prefix="tagbed-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)


def pinned(function: Distort) -> PinnedDistort:
    return function if isinstance(function, PinnedDistort) else PinnedDistort(function)


@kernel
def _uniforms(keys: Array, offsets: Array) -> Array:
    draws = np.empty(offsets[-1])
    for event in range(len(keys)):
        for i in range(offsets[event], offsets[event + 1]):
            draws[i] = to_uniform(subkey(keys[event], i - offsets[event]))
    return draws


def apply(distort: Distort, step: str, tables: Batch, keys: Array) -> Array:
    """Run the function on one step, and return which rows it keeps."""
    table = tables[step]
    keep = distort(step, dict(tables), _uniforms(keys, table.offsets))
    if keep is not None and (step == "events" or np.shape(keep) != (len(table),) or np.asarray(keep).dtype != bool):
        expected = "nothing" if step == "events" else "nothing, or one True or False for each row"
        raise InputError(f"for the step {step!r} a distortion returns {expected}")
    floats = [column for column in table.columns if table[column].dtype.kind == "f"]
    if broken := [column for column in floats if not np.isfinite(table[column]).all()]:
        raise InputError(f"the distortion left a value of {step}.{broken[0]} that is not a finite number")
    return np.ones(len(table), bool) if keep is None else np.asarray(keep)


def without_lost_hits(signals: Batch, keep: Array) -> Batch:
    """The signals with only these hits."""
    hits, crossings = signals["hits"], signals["crossings"]
    kept, place = hits.where(keep), np.full(len(hits), -1)
    place[keep] = kept.local_index
    crossings.rows["hit"] = hits.looked_up(place, Table(crossings["hit"], crossings.offsets), -1)
    return signals | {"hits": kept}
