"""Building the trigger's tables. Each covers all events of a batch, and is empty for those that exited earlier."""

from collections.abc import Sequence

import numpy as np

from tagbed.core.schema.trigger import KINDS, TRIGGER_OBJECTS
from tagbed.core.tables import Array, Table, offsets_of


def as_objects(kind: str, source: Table, **columns: Array) -> Table:
    """Rows of "trigger_objects" from the columns of another table, and those given."""
    rows = np.zeros(len(source), TRIGGER_OBJECTS.dtype)
    for name in set(rows.dtype.names or ()) & {*source.columns, *columns}:
        rows[name] = columns[name] if name in columns else source[name]
    rows["kind"] = KINDS.index(kind)
    return Table(rows, source.offsets)


def of_kind(objects: Table, *kinds: str) -> Table:
    return objects.where(np.isin(objects["kind"], [KINDS.index(kind) for kind in kinds]))


def in_events(table: Table, events: Array) -> Table:
    """The table without rows in the events that a mask does not pick."""
    return table if events.all() else table.where(np.repeat(events, table.counts))


def leading(table: Table, count: int) -> Table:
    """The first rows of each event."""
    return table.where(table.local_index < count)


def joined(tables: Sequence[Table]) -> Table:
    """Each event with its rows from all these tables, in their order."""
    order = np.argsort(np.concatenate([table.event_index for table in tables]), kind="stable")
    rows = np.concatenate([table.rows for table in tables], dtype=tables[0].rows.dtype)
    return Table(rows.take(order), offsets_of(np.sum([table.counts for table in tables], axis=0)))


def vector_sum(things: Table) -> Table:
    """For each event the missing transverse momentum: minus the sum of its rows."""
    x, y = (
        np.bincount(things.event_index, things["pt"] * part(things["phi"]), things.n_events)
        for part in (np.cos, np.sin)
    )
    return Table.from_columns({"pt": np.hypot(x, y), "phi": np.arctan2(-y, -x)})
