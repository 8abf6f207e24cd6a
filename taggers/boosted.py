"""The ways to tag a fat jet, side by side (CMS section 6.1, figures 22 and 23)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tagbed.core.pairs import distances, pairs
from tagbed.core.schema.collections import as_jets
from tagbed.core.tables import Array, Batch, Table
from tagbed.detector.card import Card
from tagbed.taggers.base import UNTAGGABLE
from tagbed.taggers.performance import Curve, LabelledJets, roc_curve

PT_RANGES = {"300-500 GeV": (300.0, 500.0), "1.2-1.8 TeV": (1200.0, 1800.0)}
_MATCH = 0.4  # Delta R between a fat jet and its AK4 jets


class Signal(NamedTuple):
    name: str
    mass: tuple[float, float]  # pruned, in GeV
    b_hadrons: int  # also the subjets that must be tagged
    backgrounds: tuple[str, ...]


_BACKGROUNDS: dict[str, Callable[[Array], Array]] = {
    "multijet": lambda b_hadrons: b_hadrons >= 0,
    "g to bb": lambda b_hadrons: b_hadrons > 1,
    "single b": lambda b_hadrons: b_hadrons == 1,
}
SIGNALS = {
    "zprime_tt": Signal("top", (135.0, 200.0), 1, ("multijet",)),
    "graviton_hh": Signal("H to bb", (50.0, 200.0), 2, tuple(_BACKGROUNDS)),
}


def _best_matched(fat: Table, jets: Table, score: Array) -> Array:
    of_fat, of_jet = pairs(fat, jets)
    near = distances(fat.rows[of_fat], jets.rows[of_jet]) < _MATCH
    best = np.full(len(fat), UNTAGGABLE, np.float32)
    np.maximum.at(best, of_fat[near], score[of_jet[near]])
    return best


def approaches(batch: Batch, tagged_subjets: int) -> dict[str, Array]:
    """A score for each fat jet, from each of the stored taggers: its own, its subjets' and its AK4 jets'."""
    fat, subjets = batch["fat_jets"], batch["subjets"]
    stored = {
        column: batch[name][column]
        for name in batch.keys() & {"scores", "fat_jet_scores", "subjet_scores"}
        for column in batch[name].columns
    }
    found = {label: stored[name] for label, name in (("AK8", "csvv2_ak8"), ("Double-b", "double_b")) if name in stored}
    if "csvv2_subjets" in stored:
        ranked = np.sort(stored["csvv2_subjets"].reshape(-1, 2), axis=1)
        found["Subjets"] = np.full(len(fat), UNTAGGABLE, np.float32)
        found["Subjets"][fat.rows_of(subjets["fat_jet"], subjets)[::2]] = ranked[:, -tagged_subjets]
    if "csvv2" in stored:
        found["Matched AK4"] = _best_matched(fat, batch["jets"], stored["csvv2"])
    return {label: score for label, score in found.items() if label != "Double-b" or tagged_subjets == 2}


def compared(
    process: str, signal: Batch, multijets: Batch, card: Card, pt: tuple[float, float]
) -> dict[str, dict[str, Curve]]:
    """For each background that has jets in this range of pT, each approach's ROC curve."""
    kind = SIGNALS[process]
    wanted, others = (LabelledJets.of(as_jets(batch, "fat_jets"), card) for batch in (signal, multijets))
    of_signal, of_others = (approaches(batch, kind.b_hadrons) for batch in (signal, multijets))
    good = wanted.boosted(pt, kind.mass) & (wanted.labels["n_b_hadrons"] >= kind.b_hadrons)
    masks = {
        name: others.boosted(pt, kind.mass) & _BACKGROUNDS[name](others.labels["n_b_hadrons"])
        for name in kind.backgrounds
    }
    return {
        name: {
            label: roc_curve(score[good], wanted.weight[good], of_others[label][bad], others.weight[bad])
            for label, score in of_signal.items()
            if label in of_others
        }
        for name, bad in masks.items()
        if good.any() and bad.any()
    }
