"""The inputs of MV2c10 (ATLAS b section 3): impact-parameter likelihoods, the single vertex and the decay chain.

The likelihoods take a jet's tracks as independent: ln(P_b / P_light) is a sum over tracks, each looked up in a
histogram of signed significances for its grade. IP2D uses the transverse one, and IP3D the longitudinal one too. The
paper gives no cuts, grades or bins, so those here are toy values.
"""

import numpy as np

from tagbed.core.species import PION_MASS
from tagbed.core.tables import Array, Batch
from tagbed.taggers.inputs.columns import Columns, jet_of, vertices_ahead

_PT_MIN, _MAX_IP2D, _MAX_IPZ, _LEAST_SILICON_HITS = 1.0, 1.0, 1.5, 7
_TRANSVERSE_EDGES = np.array([-12, -6, -4, -3, -2, -1, 0, 0.5, 1, 1.5, 2, 2.5, 3, 4, 5, 7, 10, 15, 25, 40])
_LONGITUDINAL_EDGES = np.array([-8, -3, -1.5, 0, 1.5, 3, 5, 10])
_N_GRADES = 5
CELLS = (_N_GRADES, len(_TRANSVERSE_EDGES) + 1, len(_LONGITUDINAL_EDGES) + 1)


def track_cells(batch: Batch) -> tuple[Array, Array]:
    """For each track that the likelihoods use, its place in an array of shape CELLS, flattened, and its jet."""
    tracks = batch["jet_tracks"]
    used = (tracks["pt"] > _PT_MIN) & (np.abs(tracks["ip2d"]) < _MAX_IP2D) & (np.abs(tracks["ipz"]) < _MAX_IPZ)
    used &= (tracks["n_pixel_hits"] > 0) & (tracks["n_pixel_hits"] + tracks["n_strip_hits"] >= _LEAST_SILICON_HITS)
    inner, second = tracks["n_innermost_hits"] > 0, tracks["n_next_innermost_hits"] > 0
    crowded = tracks["n_shared_hits"] + tracks["n_split_hits"] > 0
    grade = np.select([~inner & ~second, ~inner, ~second, crowded], range(_N_GRADES - 1), _N_GRADES - 1)[used]
    transverse = np.searchsorted(_TRANSVERSE_EDGES, tracks["ip2d_significance"][used])
    longitudinal = np.searchsorted(_LONGITUDINAL_EDGES, tracks["ipz_significance"][used])
    return np.ravel_multi_index((grade, transverse, longitudinal), CELLS), jet_of(batch, "jet_tracks")[used]


def _likelihood_ratios(batch: Batch, counts: Array) -> dict[str, Array]:
    cell, jet = track_cells(batch)
    ratios: dict[str, Array] = {}
    for name, own in (("ip2d", np.broadcast_to(counts.sum(axis=3, keepdims=True), counts.shape)), ("ip3d", counts)):
        density = np.log(own / own.sum(axis=(1, 2, 3), keepdims=True)).reshape(3, -1)
        b, c, light = (np.bincount(jet, flavour[cell], len(batch["jets"])) for flavour in density)
        ratios |= {f"{name}_b_light": b - light, f"{name}_b_c": b - c, f"{name}_c_light": c - light}
    return ratios


def _vertex_inputs(batch: Batch, finder: str, track_energy: Array) -> dict[str, Array]:
    """Sums over a jet's vertices; flight distances are means weighted by their errors."""
    vertices, jet = vertices_ahead(batch, finder)

    def total(values: Array | None) -> Array:
        return np.bincount(jet, values, len(track_energy))

    pt, eta, phi, mass = (vertices[name].astype(np.float64) for name in ("pt", "eta", "phi", "mass"))
    energy = total(np.hypot(pt * np.cosh(eta), mass))
    momentum2 = sum(total(pt * part) ** 2 for part in (np.cos(phi), np.sin(phi), np.sinh(eta)))
    weight = (vertices["flight3d_significance"] / vertices["flight3d"]) ** 2
    found = total(None) > 0
    information = np.where(found, total(weight), 1.0)
    inputs = {
        "mass": np.sqrt(np.maximum(energy**2 - momentum2, 0.0)),
        "energy_fraction": energy / np.maximum(track_energy, 1e-9),
        "n_tracks": total(vertices["n_tracks"] * (vertices["n_tracks"] > 1)),
        "flight3d_significance": total(weight * vertices["flight3d"]) / np.sqrt(information),
        **{name: total(weight * vertices[name]) / information for name in ("flight2d", "flight3d", "delta_r")},
    }
    if finder == "single":
        inputs["n_pairs"] = total(vertices["n_pairs"])
    else:
        inputs |= {"n_vertices": total(vertices["n_tracks"] > 1), "n_single_tracks": total(vertices["n_tracks"] == 1)}
    return {f"{finder}_{name}": np.where(found, values, np.nan) for name, values in inputs.items()}


def mv2_inputs(batch: Batch, track_counts: Array) -> Columns:
    """`track_counts` holds the tracks of b, c and light jets in each of the CELLS."""
    jets, tracks = batch["jets"], batch["jet_tracks"]
    energy = np.hypot(tracks["pt"] * np.cosh(tracks["eta"]), PION_MASS)
    track_energy = np.bincount(jet_of(batch, "jet_tracks"), energy, len(jets))
    return Columns.of(
        {"jet_pt": jets["pt"], "jet_abs_eta": np.abs(jets["eta"])}
        | _likelihood_ratios(batch, track_counts)
        | _vertex_inputs(batch, "single", track_energy)
        | _vertex_inputs(batch, "chain", track_energy)
    )
