"""How each algorithm turns its inputs and its model into scores. docs/taggers.md describes them."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

import numpy as np

from tagbed.core.tables import Array, Batch
from tagbed.taggers.base import UNTAGGABLE, Side
from tagbed.taggers.inputs.atlas import mv2_inputs
from tagbed.taggers.inputs.columns import Columns, numbered
from tagbed.taggers.inputs.combined import N_TRACKS, combined_inputs
from tagbed.taggers.inputs.double_b import double_b_inputs
from tagbed.taggers.inputs.padded import JetsWithTracks, jets_with_tracks
from tagbed.taggers.inputs.sides import one_side
from tagbed.taggers.jet_probability import ResolutionFunctions
from tagbed.taggers.model import Model, run_graph

Kept = TypeVar("Kept")
Scores = dict[str, Array]

# CMS table 1. CSV and CSVv2 read the first two only to pick a category and weigh it.
_OF_VERTEX = ("sv_mass", "sv_n_tracks", "sv_energy_ratio", "sv_flight2d_significance")
_OF_TRACK = ("eta_rel", "pt_rel", "delta_r", "pt_rel_ratio", "axis_distance", "decay_length")
_OF_JET = ("sum_et_ratio", "sum_delta_r", "ip2d_significance_above_charm", "n_tracks", "jet_pt", "jet_eta")
_CSV = ("category", "kinematic_bin", *_OF_VERTEX, "track_eta_rel_1", *numbered("track_ip3d_significance", 4))
_CSVV2 = (*_CSV, "n_sv", "sv_delta_r", *(f"track_{name}_1" for name in _OF_TRACK[1:]), *_OF_JET)
_DEEPCSV = (
    *("category", *_OF_VERTEX, "n_sv", "sv_delta_r", *_OF_JET),
    *(column for name in ("ip3d_significance", *_OF_TRACK) for column in numbered(f"track_{name}", N_TRACKS)),
)
_SOFT = ("ip2d_significance", "ip3d_significance", "delta_r", "pt_ratio", "pt_rel")
_CHARM = (
    *("category", "lepton_category", *_OF_VERTEX, "sv_flight3d_significance", "sv_mass_energy_fraction", "sv_boost"),
    *("n_sv", *_OF_JET[:4], "ip3d_significance_above_charm"),
    *(
        column
        for name in ("ip2d_significance", "ip3d_significance", "p_parallel", "p_parallel_ratio", *_OF_TRACK)
        for column in numbered(f"track_{name}", 2)
    ),
    *(f"lepton{place}_{name}" for place in (1, 2) for name in (*_SOFT[1:], "eta_rel", "p_ratio")),
)

# The vertex finder and the inputs of the algorithms that read `combined_inputs`.
COMBINED = {
    "csv": ("avr", _CSV),
    "csvv2": ("ivf", _CSVV2),
    "csvv2_avr": ("avr", _CSVV2),
    "deepcsv": ("ivf", _DEEPCSV),
    "soft_muon": ("ivf", tuple(f"muon_{name}" for name in _SOFT)),
    "soft_electron": ("ivf", tuple(f"electron_{name}" for name in (*_SOFT, "chi2"))),
    "charm": ("ivf_charm", _CHARM),
}
PARENTS = {"cmvav2": ("jp", "soft_muon", "soft_electron", "csvv2", "csvv2_avr")}
DEEPCSV_CLASSES = ("b", "bb", "c", "cc", "udsg")

TRANSFORMER_JET_INPUTS = ("pt", "eta")
TRANSFORMER_TRACK_INPUTS = (
    *("pt", "pt_fraction", "pt_rel", "delta_eta", "delta_phi", "delta_r", "charge", "chi2", "pt_error", "phi_error"),
    *("d0", "z0_sin_theta", "ip2d", "ip3d", "ip2d_significance", "ip3d_significance", "ipz_significance"),
    *("axis_distance", "decay_length", "n_pixel_hits", "n_strip_hits", "n_innermost_hits", "n_next_innermost_hits"),
    *("n_pixel_holes", "n_shared_hits", "n_split_hits"),
    *("sv_corrected_mass", "sv_flight2d", "sv_flight3d_significance", "sv_n_tracks", "sv_delta_r"),
)
# A jet is padded to the first of these lengths that holds its tracks, so its score is the same in any batch.
TRANSFORMER_LENGTHS = (4, 6, 8, 10, 12, 16, 20, 28, 40)
_TRANSFORMER_MAX_IP2D, _TRANSFORMER_MAX_IPZ = 3.5, 5.0  # mm; farther tracks are mostly pileup
_TRANSFORMER_JETS_AT_A_TIME = 16  # always exactly, since onnxruntime's sums round otherwise for another number


class Jets:
    """The tables of one collection. Inputs and scores are made when first asked for, and shared among taggers."""

    def __init__(self, batch: Batch, collection: str = "jets") -> None:
        self.batch, self.collection, self.rows = batch, collection, batch["jets"].rows
        self.widening = 0.4 if collection == "fat_jets" else 0.0  # of every cone, with the jet's radius
        self._kept: dict[Hashable, Any] = {}

    def _once(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        if key not in self._kept:
            self._kept[key] = make()
        kept: Kept = self._kept[key]
        return kept

    def side(self, side: Side | None) -> "Jets":
        return self if side is None else self._once(side, lambda: Jets(one_side(self.batch, side), self.collection))

    def combined(self, finder: str) -> Columns:
        return self._once(finder, lambda: combined_inputs(self.batch, finder, 0.3 + self.widening))

    def scores(self, model: Model) -> Scores:
        """All that a model gives, by name."""

        def make() -> Scores:
            scores, taggable = _SCORES.get(model.algorithm, _probability)(self, model), self.rows["taggable"]
            return {name: np.where(taggable, s, UNTAGGABLE).astype(np.float32) for name, s in scores.items()}

        return self._once(model, make)


def inputs_of(jets: Jets, model: Model) -> Columns:
    """What a model's graph reads. The model needs only its constants and parents for that."""
    if model.algorithm in COMBINED:
        finder, names = COMBINED[model.algorithm]
        return Columns(names, jets.combined(finder).matrix(names))
    if model.algorithm == "cmvav2":
        return Columns.of({name: s for parent in model.parents.values() for name, s in jets.scores(parent).items()})
    if model.algorithm == "double_b":
        return double_b_inputs(jets.batch)
    if model.algorithm == "mv2c10":
        return mv2_inputs(jets.batch, np.array(model.constants["track_counts"]))
    return Columns.of({name: jets.rows[name] for name in ("pt", "n_track", "track_width", "c1")})


def _run(jets: Jets, model: Model, wanted: Array | bool = True, inputs: Array | None = None) -> Array:
    """The graph's output for the taggable jets that are wanted, and 0 for the rest."""
    rows = np.flatnonzero(jets.rows["taggable"] & wanted)
    output = model.run((inputs_of(jets, model).values if inputs is None else inputs)[rows])
    result = np.zeros((len(jets.rows), output.shape[1]), np.float32)
    result[rows] = output
    return result


def _probability(jets: Jets, model: Model) -> Scores:
    return {model.algorithm: _run(jets, model)[:, -1]}


def _jet_probability(jets: Jets, model: Model) -> Scores:
    return ResolutionFunctions(model.constants["significances"]).scores(jets.batch, jets.widening)


def _soft_lepton(jets: Jets, model: Model) -> Scores:
    inputs = inputs_of(jets, model).values
    return {model.algorithm: _run(jets, model, ~np.isnan(inputs[:, 0]), inputs)[:, -1]}


def _share(part: Array, rest: Array) -> Array:
    share: Array = part / np.maximum(part + rest, np.finfo(np.float32).tiny)
    return share


def _deepcsv(jets: Jets, model: Model) -> Scores:
    """With equations 4 and 5."""
    p = dict(zip(DEEPCSV_CLASSES, _run(jets, model).T, strict=True))
    b, c = p["b"] + p["bb"], p["c"] + p["cc"]
    derived = {"deepcsv": np.minimum(b, 1), "deepcsv_cvsl": _share(c, p["udsg"]), "deepcsv_cvsb": _share(c, b)}
    return derived | {f"deepcsv_{name}": probability for name, probability in p.items()}


def _charm(jets: Jets, model: Model) -> Scores:
    """A two-dimensional working point's score is the smaller of the margins by which a jet passes its two cuts."""
    cvsl, cvsb = _run(jets, model).T
    cuts = model.constants.get("cuts", {})
    margins = {f"charm_{name.lower()}": np.minimum(cvsl - cut[0], cvsb - cut[1]) for name, cut in cuts.items()}
    return {"cvsl": cvsl, "cvsb": cvsb} | margins


def percentile(score: Array, pt: Array, table: Mapping[str, Any]) -> Array:
    """The share of signal jets in the jet's pT bin that score lower, with half of those that score the same."""
    result, pt_bin = np.empty(len(score)), np.searchsorted(table["pt_edges"], pt)
    for k, quantiles in enumerate(np.array(table["quantiles"], np.float32)):
        own, levels = score[pt_bin == k], np.linspace(0.0, 1.0, len(quantiles))
        result[pt_bin == k] = (np.interp(own, quantiles, levels) + np.interp(-own, -quantiles[::-1], levels[::-1])) / 2
    return result


def _flattened(score: Array, jets: Jets, model: Model) -> Array:
    """Before its percentiles are fitted, a model gives the plain score."""
    table = model.constants.get("percentiles")
    return score if table is None else percentile(score, jets.rows["pt"], table)


def _mv2c10(jets: Jets, model: Model) -> Scores:
    score = _run(jets, model)[:, -1]
    return {"mv2c10": score, "mv2c10_flat": _flattened(score, jets, model)}


def _quark_gluon(jets: Jets, model: Model) -> Scores:
    score = _run(jets, model)[:, -1] if model.graph else 1 / (1 + jets.rows["n_track"].astype(np.float32))
    return {model.algorithm: _flattened(score, jets, model)}


def transformer_inputs(batch: Batch) -> tuple[JetsWithTracks, Array, Array]:
    """The inputs, the mask of the tracks that they hold, and the length to which each jet is padded."""
    tracks = batch["jet_tracks"]
    kept = (np.abs(tracks["ip2d"]) < _TRANSFORMER_MAX_IP2D) & (np.abs(tracks["ipz"]) < _TRANSFORMER_MAX_IPZ)
    kept |= tracks["vertex_ivf"] >= 0
    inputs = jets_with_tracks(batch, TRANSFORMER_JET_INPUTS, TRANSFORMER_TRACK_INPUTS, kept)
    return inputs, kept, np.take(TRANSFORMER_LENGTHS, np.searchsorted(TRANSFORMER_LENGTHS[:-1], inputs.counts))


def _transformer(jets: Jets, model: Model) -> Scores:
    """p_b / (p_b + f_c p_c + (1 - f_c) p_light): the form of ATLAS's D_b, mapped to [0, 1]."""
    (inputs, _, lengths), p = transformer_inputs(jets.batch), np.zeros((len(jets.rows), 3), np.float32)
    for length in TRANSFORMER_LENGTHS:
        rows = np.flatnonzero((lengths == length) & jets.rows["taggable"])
        for first in range(0, len(rows), _TRANSFORMER_JETS_AT_A_TIME):
            chosen = np.resize(rows[first : first + _TRANSFORMER_JETS_AT_A_TIME], _TRANSFORMER_JETS_AT_A_TIME)
            p[chosen] = run_graph(model.graph, inputs.padded(chosen, length)._asdict())
    (b, c, light), charm_share = p.T, model.constants["charm_share"]
    score = _share(b, charm_share * c + (1 - charm_share) * light)
    return {"transformer": score, "transformer_b": b, "transformer_c": c, "transformer_light": light}


_SCORES: dict[str, Callable[[Jets, Model], Scores]] = {
    "jp": _jet_probability,
    "deepcsv": _deepcsv,
    "soft_muon": _soft_lepton,
    "soft_electron": _soft_lepton,
    "charm": _charm,
    "mv2c10": _mv2c10,
    "qg_ntrack": _quark_gluon,
    "qg_bdt": _quark_gluon,
    "transformer": _transformer,
}
