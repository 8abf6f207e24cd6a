"""Events as users see them: one awkward array, whose shape follows from the schema."""

from collections.abc import Mapping, Sequence
from typing import Any

import awkward as ak
import numpy as np
from vector.backends.awkward import behavior

from tagbed.core.schema import LAYOUTS
from tagbed.core.tables import Batch

# The behaviour of a collection is that of the first set of fields that it has.
_VECTORS = (
    ({"pt", "eta", "phi", "mass"}, "Momentum4D"),
    ({"px", "py", "pz", "energy"}, "Momentum4D"),
    ({"pt", "eta", "phi"}, "Momentum3D"),
    ({"pt", "phi"}, "Momentum2D"),
    ({"x", "y", "z"}, "Vector3D"),
)
_COORDINATES = ("x", "y", "z", "t", "px", "py", "pz", "rho", "theta", "tau", "E", "e", "energy", "M", "m")


def field_of(table: str) -> str:
    """The collection in which users find a table's columns."""
    return LAYOUTS[table].extends or table


def field_names(columns: Sequence[str]) -> dict[str, str]:
    """The field for each column. Beside a momentum, x, y and z would mean its components, so they become vx, vy, vz."""
    has_momentum = "px" in columns or "pt" in columns
    return {column: f"v{column}" if has_momentum and column in ("x", "y", "z") else column for column in columns}


def view(batch: Batch, description: Mapping[str, Any]) -> ak.Array:
    """One record an event. A table that extends another is merged into it; `description` becomes `.attrs`."""
    collections: dict[str, dict[str, ak.contents.Content]] = {}
    for name, table in batch.items():
        fields = collections.setdefault(field_of(name), {})
        for column, field in field_names(table.columns).items():
            if field in _COORDINATES and (LAYOUTS[name].like or name) == "scores":
                field = f"score_{field}"  # only files of format 1 have such a name, which would break the momenta
            fields[field] = ak.contents.NumpyArray(np.ascontiguousarray(table[column]))
    events = collections.pop("events")
    for name, fields in collections.items():
        vector = next((kind for needed, kind in _VECTORS if needed <= fields.keys()), None)
        records = _records(fields, len(batch[name]), vector)
        is_list = not LAYOUTS[name].per_event
        events[name] = (
            ak.contents.ListOffsetArray(ak.index.Index64(batch[name].offsets), records) if is_list else records
        )
    return ak.Array(_records(events, len(batch["events"]), None), behavior=behavior, attrs=dict(description))


def _records(fields: Mapping[str, ak.contents.Content], length: int, vector: str | None) -> ak.contents.Content:
    parameters = {"__record__": vector} if vector else None
    return ak.contents.RecordArray(list(fields.values()), list(fields), length, parameters=parameters)
