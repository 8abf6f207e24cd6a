"""Missing transverse momentum with a soft term from tracks (ATLAS b section 2)."""

import numpy as np

from tagbed.core.pileup_jets import passes_jvt
from tagbed.core.schema.objects import MET
from tagbed.core.tables import Array, Table
from tagbed.reco.jet_vertex_tagger import has_tracks

_FORWARD_PT_MIN = 30.0  # GeV; forward jets have no tracks, and must be harder


def from_hard_collision(jets: Table, eta_max: float) -> Array:
    """The jets that are not taken for pileup, in a tracker that ends at `eta_max`."""
    return np.where(has_tracks(jets, eta_max), passes_jvt(jets), jets["pt"] > _FORWARD_PT_MIN)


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
