"""The one switch behind all negative and positive taggers (CMS section 8.2).

A side keeps the tracks whose impact parameter in space has its sign. The negative side is then mirrored through the
primary vertex, so that any tagger takes it for the positive one. Resolution alone fills both sides alike.
"""

import numpy as np

from tagbed.core.tables import Batch, Table
from tagbed.taggers.base import Side
from tagbed.taggers.inputs.columns import jet_of, vertices_ahead

_MIRRORED = {
    "jet_tracks": (
        *(f"ip{kind}{suffix}" for kind in ("2d", "3d", "z") for suffix in ("", "_significance")),
        "d0",
        "z0_sin_theta",
    ),
    "jet_vertices": tuple(f"flight{kind}{suffix}" for kind in ("2d", "3d") for suffix in ("", "_significance")),
}


def one_side(batch: Batch, side: Side) -> Batch:
    """Jets, tracks and vertices as that side's tagger sees them. No tagger reads a vertex that is left behind."""
    seen = {name: Table(batch[name].rows.copy(), batch[name].offsets) for name in ("jets", *_MIRRORED) if name in batch}
    if side == "negative":
        for name in _MIRRORED.keys() & seen.keys():
            for column in _MIRRORED[name]:
                seen[name].rows[column] *= -1

    tracks = seen["jet_tracks"] = seen["jet_tracks"].where(seen["jet_tracks"]["ip3d"] > 0)
    jets, jet = seen["jets"].rows, jet_of(seen, "jet_tracks")
    jets["n_selected_tracks"] = np.bincount(jet[tracks["selected"]], minlength=len(jets))
    jets["taggable"] &= jets["n_selected_tracks"] > 0
    seen["jet_tracks"] = Table(tracks.rows.take(np.lexsort((-tracks["ip2d_significance"], jet))), tracks.offsets)
    if "jet_vertices" in seen:
        for column, finder in (("n_sv", "ivf"), ("n_sv_avr", "avr")):
            jets[column] = np.bincount(vertices_ahead(seen, finder)[1], minlength=len(jets))
    return seen
