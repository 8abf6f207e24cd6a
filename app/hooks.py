"""A user's own distortion: a function that changes hits, tracks or weights on their way through the chain."""

from collections.abc import Callable

import numpy as np

from tagbed.core.compile import kernel
from tagbed.core.errors import InputError
from tagbed.core.random import subkey, to_uniform
from tagbed.core.tables import Array, Batch, Table

# Called as distort(step, tables, uniform) for the steps "hits", "tracks" and "events". It changes `tables[step].rows`
# in place, and may return a mask of the hits or tracks to keep. `uniform` holds one random number for each of them.
Distort = Callable[[str, Batch, Array], Array | None]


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
