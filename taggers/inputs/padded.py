"""Jets and their tracks as padded arrays, for the transformer and for users' own taggers."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tagbed.core.schema.tagging import FINDERS, JET_TRACKS
from tagbed.core.tables import Array, Batch
from tagbed.taggers.inputs.columns import jet_of, offsets_by_jet, vertex_of_tracks


def _of_jet(batch: Batch, column: str) -> Array:
    values: Array = batch["jets"][column][jet_of(batch, "jet_tracks")]
    return values


def _of_vertex(column: str) -> Callable[[Batch], Array]:
    def values(batch: Batch) -> Array:
        ivf, single = vertex_of_tracks(batch, "ivf"), vertex_of_tracks(batch, "single")
        of_vertex: Array = np.append(batch["jet_vertices"][column], 0)[np.maximum(ivf, single)]
        return of_vertex

    return values


# Beside the columns of `jet_tracks`. A track's vertex is that of the IVF or of ATLAS's single-vertex finder.
_DERIVED: dict[str, Callable[[Batch], Array]] = {
    "delta_eta": lambda batch: batch["jet_tracks"]["eta"] - _of_jet(batch, "eta"),
    "delta_phi": lambda batch: (batch["jet_tracks"]["phi"] - _of_jet(batch, "phi") + np.pi) % (2 * np.pi) - np.pi,
    "pt_fraction": lambda batch: batch["jet_tracks"]["pt"] / _of_jet(batch, "pt"),
    "pt_rel": lambda batch: batch["jet_tracks"]["pt"] * batch["jet_tracks"]["delta_r"],
    **{
        f"sv_{column}": _of_vertex(column)
        for column in ("mass", "corrected_mass", "flight2d", "flight3d_significance", "n_tracks", "delta_r", "chi2")
    },
}
_POINTERS = ("track", "jet", *(f"vertex_{finder}" for finder in FINDERS))
TRACK_INPUTS = (*(column.name for column in JET_TRACKS.columns if column.name not in _POINTERS), *_DERIVED)


class Padded(NamedTuple):
    jets: Array  # float32 [jet, input]
    tracks: Array  # float32 [jet, place, input], zero where there is no track
    mask: Array  # bool [jet, place], true where there is one


class JetsWithTracks(NamedTuple):
    """Before padding: jet j has the `counts[j]` rows of `tracks` from `starts[j]` on."""

    jets: Array
    tracks: Array
    starts: Array
    counts: Array

    def places(self, chosen: Array, length: int) -> tuple[Array, Array]:
        """The rows of the first `length` tracks of some jets, with -1 for none, and the mask."""
        mask = np.arange(length) < self.counts[chosen, None]
        return np.where(mask, self.starts[chosen, None] + np.arange(length), -1), mask

    def padded(self, chosen: Array, length: int) -> Padded:
        rows, mask = self.places(chosen, length)
        return Padded(self.jets[chosen], self.tracks[rows], mask)


def jets_with_tracks(
    batch: Batch, jet_inputs: Sequence[str], track_inputs: Sequence[str], kept: Array | None = None
) -> JetsWithTracks:
    """Of all tracks, or of those `kept` by a mask. They stay in falling 2D impact parameter significance."""
    jets, tracks = batch["jets"], batch["jet_tracks"]
    rows = np.arange(len(tracks)) if kept is None else np.flatnonzero(kept)
    of_jets = np.empty((len(jets), len(jet_inputs)), np.float32)
    of_tracks = np.zeros((len(rows) + 1, len(track_inputs)), np.float32)  # the last row pads
    for k, name in enumerate(jet_inputs):
        of_jets[:, k] = jets[name]
    for k, name in enumerate(track_inputs):
        of_tracks[:-1, k] = (_DERIVED[name](batch) if name in _DERIVED else tracks[name])[rows]
    offsets = offsets_by_jet(jet_of(batch, "jet_tracks")[rows], batch)
    return JetsWithTracks(of_jets, of_tracks, offsets[:-1], np.diff(offsets))
