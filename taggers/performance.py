"""Efficiencies, cuts and ROC curves of weighted jets, and which jets count for them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from tagbed.core.pileup_jets import passes_jvt
from tagbed.core.rounding import ROUNDING, difference, first_least, summable
from tagbed.core.tables import Array, Batch
from tagbed.detector.card import Card

FLAVOURS = {"b": 5, "c": 4, "light": 0}
TAU, GLUON = 15, 21

LIGHT_RATES = {"L": 0.1, "M": 0.01, "T": 0.001}  # CMS section 5.1
LIGHT_PT_MIN = 30.0

_QUARK_GLUON_ETA_MAX = 2.1  # ATLAS q/g section 4


@dataclass(frozen=True)
class LabelledJets:
    """One collection's jets beside their truth, by the conventions of the card's experiment."""

    jets: Array
    labels: Array
    weight: Array
    flavour: Array  # 5, 4, 0, or 15 for ATLAS's taus
    counted: Array  # in the acceptance, and not from pileup

    @classmethod
    def of(cls, batch: Batch, card: Card) -> Self:
        jets, labels = batch["jets"].rows, batch["jet_labels"].rows
        counted, flavour = (np.abs(jets["eta"]) < card.jets.eta_max) & ~labels["is_pileup"], labels[card.jets.label]
        if card.jets.needs_jvt:
            counted &= passes_jvt(jets)
        return cls(jets, labels, batch["events"]["weight"][batch["jets"].event_index], flavour, counted)

    def where(self, mask: Array) -> Self:
        """With only these counted."""
        return replace(self, counted=self.counted & mask)

    def having(self, kind: str) -> Array:
        """The mask of the counted jets of a kind: b, c, light, tau, quark or gluon."""
        if kind in ("quark", "gluon"):
            parton = self.labels["parton_flavour"]
            chosen = (parton == GLUON) if kind == "gluon" else (parton > 0) & (parton != GLUON)
            chosen &= np.abs(self.jets["eta"]) < _QUARK_GLUON_ETA_MAX
        else:
            chosen = self.flavour == (FLAVOURS | {"tau": TAU})[kind]
        mask: Array = self.counted & chosen
        return mask

    def boosted(self, pt: tuple[float, float], mass: tuple[float, float] = (50.0, 200.0)) -> Array:
        """The mask of the counted fat jets in a range of pT and of pruned mass (CMS section 6)."""
        mask: Array = self.counted & (self.jets["pt"] > pt[0]) & (self.jets["pt"] < pt[1])
        return mask & (self.jets["pruned_mass"] > mass[0]) & (self.jets["pruned_mass"] < mass[1])


class Rate(NamedTuple):
    value: float
    error: float


def efficiency(passed: Array, weight: Array) -> Rate:
    """e = sum_pass w / sum w, with variance ((1 - e)^2 sum_pass w^2 + e^2 sum_fail w^2) / (sum w)^2.

    Jets are taken as independent. If all or none pass, the error is the share of one effective jet; without jets, NaN.
    """
    weight = summable(weight)
    total = weight.sum()
    if not total > 0:
        return Rate(np.nan, np.nan)
    value = weight[passed].sum() / total
    if passed.all() or not passed.any():
        return Rate(float(value), float((weight**2).sum() / total**2))
    return Rate(float(value), float(np.linalg.norm(weight * (passed - value)) / total))


def central_width(residuals: Array) -> Rate:
    """Half the central 68% interval, and its standard error for a Gaussian."""
    low, high = np.quantile(residuals, [0.1587, 0.8413])
    return Rate(float(0.5 * (high - low)), float(0.48 * (high - low) / np.sqrt(len(residuals))))


def binned_efficiency(passed: Array, weight: Array, values: Array, edges: Array) -> Array:
    """The efficiencies and their errors, [2, bin]."""
    own = np.digitize(values, edges) - 1
    return np.array([efficiency(passed[own == k], weight[own == k]) for k in range(len(edges) - 1)]).T


def passing_shares(score: Array, weight: Array, cuts: Array) -> Array:
    """The weighted share of jets above each cut."""
    order = np.argsort(score)
    above = np.append(summable(weight[order])[::-1].cumsum()[::-1], 0.0)
    shares: Array = above[np.searchsorted(score[order], cuts, side="right")] / above[0]
    return shares


def cut_for(score: Array, weight: Array, rate: float) -> float:
    """The score above which the share of jets is nearest to `rate`.

    Tied jets pass or fail together. Of two cuts that are equally near, it is the looser.
    """
    cuts = np.unique(score)
    return float(cuts[first_least(np.abs(passing_shares(score, weight, cuts) - rate), ROUNDING * abs(rate))])


def cuts_for(score: Array, weight: Array, rates: Mapping[str, float]) -> dict[str, float]:
    """The cut for each named rate, unless ties or too few jets put it off by a factor of 2 or more.

    That happens, for example, when few jets have a soft lepton.
    """
    cuts = {name: cut_for(score, weight, rate) for name, rate in rates.items()}
    reached = passing_shares(score, weight, np.array(list(cuts.values())))
    wanted = np.array(list(rates.values()))
    near = (difference(2 * reached, wanted) > 0) & (difference(2 * wanted, reached) > 0)
    return dict(compress(cuts.items(), near))


class Curve(NamedTuple):
    signal: Array
    background: Array
    error: Array  # of the background's rate

    def at(self, efficiency: float) -> Rate:
        """The background's rate at this efficiency for the signal."""
        return Rate(*(float(np.interp(efficiency, self.signal[::-1], values[::-1])) for values in self[1:]))


def roc_curve(signal: Array, signal_weight: Array, background: Array, weight: Array) -> Curve:
    """At 200 cuts spread evenly over the signal's scores."""
    cuts = np.unique(np.quantile(signal, np.linspace(0.0, 1.0, 201), method="lower"))
    rate, squares = passing_shares(background, weight, cuts), passing_shares(background, weight**2, cuts)
    error = np.sqrt(np.maximum((1 - 2 * rate) * squares + rate**2, 0.0)) * np.linalg.norm(weight) / weight.sum()
    return Curve(passing_shares(signal, signal_weight, cuts), rate, error)


def efficiency_at(score: Array, weight: Array, wanted: Array, fixed: Array, rate: float) -> Rate:
    """The efficiency of the `wanted` jets at the cut that gives the `fixed` jets that rate, both as masks.

    The error includes that of the cut, found by moving the rate by its own error.
    """
    own, others = (score[wanted], weight[wanted]), (score[fixed], weight[fixed])
    spread = np.sqrt(rate * (1 - rate)) * np.linalg.norm(others[1]) / others[1].sum()
    low, middle, high = (efficiency(own[0] > cut_for(*others, rate + k * spread), own[1]) for k in (-1, 0, 1))
    return Rate(middle.value, float(np.hypot(middle.error, (high.value - low.value) / 2)))
