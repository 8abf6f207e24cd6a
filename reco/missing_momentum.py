"""Missing transverse momentum with a soft term from tracks (ATLAS b section 2)."""

import numpy as np

from tagbed.core.schema.objects import MET
from tagbed.core.tables import Array, Table

# ATLAS's medium jet vertex tagger point, applied to soft jets; forward jets have no tracks, and must be harder.
_JVT_CUT, _JVT_PT_MAX = 0.59, 60.0
_FORWARD_PT_MIN, _FORWARD_ETA = 30.0, 2.4


def from_hard_collision(jets: Table) -> Array:
    """The jets that are not taken for pileup."""
    central = (jets["jvt"] > _JVT_CUT) | (jets["pt"] > _JVT_PT_MAX)
    return np.where(np.abs(jets["eta"]) < _FORWARD_ETA, central, jets["pt"] > _FORWARD_PT_MIN)


def missing_momentum(*terms: tuple[Table, Array]) -> Table:
    """Minus the vector sum of the picked rows of each table."""
    x, y = (
        sum(
            np.bincount(
                table.event_index[picked],
                -table["pt"][picked] * project(table["phi"][picked].astype(np.float64)),
                table.n_events,
            )
            for table, picked in terms
        )
        for project in (np.cos, np.sin)
    )
    rows = np.empty(terms[0][0].n_events, MET.dtype)
    rows["pt"], rows["phi"] = np.hypot(x, y), np.arctan2(y, x)
    return Table.per_event(rows)
