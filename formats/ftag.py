"""ATLAS's training HDF5, as atlas-ftag-tools and salt read it: one row a jet, in MeV and mm."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from scipy.special import expit

from tagbed.core.tables import Array, Batch, Table, offsets_of
from tagbed.formats.ftag_inputs import TRACK_SLOTS, jet_inputs, track_inputs
from tagbed.formats.hdf5 import hdf5_output

FLAVOUR_LABELS = {"bjets": 5, "cjets": 4, "ujets": 0, "taujets": 15}

_TYPES = {0: 0, 211: 2, 321: 3, 11: 4, 13: 5}  # by PDG code; any other is 1


def _typed(dtype: str, columns: Mapping[str, Array]) -> dict[str, Array]:
    return {name: np.asarray(column).astype(dtype) for name, column in columns.items()}


def _probabilities(scores: Table) -> dict[str, Array]:
    """pb = expit(score) and pc = pu = 1 - pb, so the library's discriminant is the score at any charm fraction."""
    return {
        f"{name}_{kind}": expit(sign * scores[name].astype(float))
        for name in scores.columns
        for kind, sign in (("pb", 1), ("pc", -1), ("pu", -1))
    }


def _jets(batch: Batch, n_tracks: Array) -> Array:
    jets, labels, scores = batch["jets"], batch["jet_labels"], batch.get("scores")
    ghost, cone = labels["flavour"], labels["cone_flavour"]
    doubled = np.where(ghost == 5, labels["n_b_hadrons"], labels["n_c_hadrons"]) > 1
    floats = jet_inputs(jets)
    floats["mcEventWeight"] = batch["events"]["weight"][jets.event_index]
    if scores is not None:
        floats |= {name: scores[name] for name in scores.columns} | _probabilities(scores)
    whole = {
        "jetIndex": jets.local_index,
        "HadronConeExclTruthLabelID": cone,
        "HadronConeExclExtendedTruthLabelID": np.where(doubled & (cone == ghost), 11 * ghost, cone),
        "HadronGhostTruthLabelID": ghost,
        "HadronGhostExtendedTruthLabelID": np.where(doubled, 11 * ghost, ghost),
        "PartonTruthLabelID": np.where(labels["parton_flavour"] == 0, -1, labels["parton_flavour"]),
        "GhostBHadronsFinalCount": labels["n_b_hadrons"],
        "GhostCHadronsFinalCount": labels["n_c_hadrons"],
        "n_tracks": n_tracks,
        "flavour_label": (cone[:, None] == list(FLAVOUR_LABELS.values())).argmax(axis=1),
    }
    identity = {"eventNumber": batch["events"]["number"][jets.event_index], "is_pileup": labels["is_pileup"]}
    return Table.from_columns(_typed("f4", floats) | _typed("i4", whole) | identity, jets.offsets).rows


def _tracks(batch: Batch, owner: Array, n_tracks: Array) -> Array:
    tracks, labels, jets = batch["jet_tracks"], batch["jet_track_labels"], batch["jets"].rows[owner]
    inputs = track_inputs(tracks, jets)
    floats = [name for name, column in inputs.items() if column.dtype.kind == "f"]
    species = np.abs(labels["true_pdg_id"])
    truth = {
        "ftagTruthOriginLabel": labels["origin"],
        "ftagTruthVertexIndex": labels["true_vertex"],
        "ftagTruthSourceLabel": labels["secondary_source"],
        "ftagTruthTypeLabel": np.select([species == code for code in _TYPES], list(_TYPES.values()), 1),
    }
    columns = inputs | _typed("i4", truth) | {"valid": np.ones(len(tracks), bool)}
    rows = Table.from_columns(columns, tracks.offsets).rows
    padded = np.zeros((len(n_tracks), TRACK_SLOTS), rows.dtype)
    padded[floats], padded[list(truth)] = np.nan, -1
    slot = np.arange(len(tracks)) - offsets_of(n_tracks)[owner]
    padded[owner[slot < TRACK_SLOTS], slot[slot < TRACK_SLOTS]] = rows[slot < TRACK_SLOTS]
    return padded


def write_ftag(path: Path, batches: Iterable[Batch]) -> None:
    """Each jet with its 40 tracks of the highest impact parameter significance."""
    with hdf5_output(path) as (file, check):
        for batch in batches:
            owner = batch["jets"].rows_of(batch["jet_tracks"]["jet"], batch["jet_tracks"])
            n_tracks = np.bincount(owner, minlength=len(batch["jets"]))
            for name, rows in (("jets", _jets(batch, n_tracks)), ("tracks", _tracks(batch, owner, n_tracks))):
                if name not in file:
                    shape, chunk = rows.shape[1:], 4000 // int(np.prod(rows.shape[1:]))
                    file.create_dataset(
                        name,
                        (0, *shape),
                        rows.dtype,
                        maxshape=(None, *shape),
                        chunks=(chunk, *shape),
                        compression="lzf",
                    )
                file[name].resize(len(file[name]) + len(rows), axis=0)
                file[name][len(file[name]) - len(rows) :] = rows
            check()
        file["jets"].attrs["flavour_label"] = list(FLAVOUR_LABELS)
