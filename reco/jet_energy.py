"""Jet energy corrections, fitted to simulation in bins of |eta|.

    pT = (raw pT - offset(eta) rho pi R^2) * factor(eta, that difference)

The offset makes the response independent of pileup. The factor brings its median to 1, by numerical inversion.
"""

import json
import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from tagbed.core.tables import Array

FITS = Path(__file__).with_name("jet_fits.json")  # written by `make jet-fits`

ETA_EDGES = np.array([0.0, 0.8, 1.3, 1.7, 2.1, 2.5, 3.0, 5.3])
_TRUE_PT_EDGES = np.geomspace(14.0, 3500.0, 17)
_LEAST_JETS = 40


@dataclass(frozen=True)
class JetCorrection:
    """For each eta bin: the offset, and the factor at nodes of offset-corrected pT, constant beyond them."""

    offsets: list[float]
    nodes: list[list[float]]
    factors: list[list[float]]

    @staticmethod
    def _eta_bins(eta: Array) -> Array:
        return np.searchsorted(ETA_EDGES[1:-1], np.abs(eta))

    def without_pileup(self, raw_pt: Array, eta: Array, rho: Array, radius: float) -> Array:
        pt: Array = np.maximum(raw_pt - np.take(self.offsets, self._eta_bins(eta)) * rho * math.pi * radius**2, 1e-3)
        return pt

    def factor(self, pt: Array, eta: Array) -> Array:
        """For jets that have this pT without pileup."""
        bins, result = self._eta_bins(eta), np.empty(len(pt))
        for k, (nodes, factors) in enumerate(zip(self.nodes, self.factors, strict=True)):
            result[bins == k] = np.interp(pt[bins == k], nodes, factors)
        return result

    @classmethod
    def fitted(cls, raw_pt: Array, eta: Array, rho: Array, radius: float, true_pt: Array) -> Self:
        """From jets matched to particle jets, at a range of pileup."""
        offsets, nodes, factors = [], [], []
        for k in range(len(ETA_EDGES) - 1):
            chosen = cls._eta_bins(eta) == k
            raw, true, pileup = raw_pt[chosen], true_pt[chosen], rho[chosen] * math.pi * radius**2
            soft = (true > 25) & (true < 80) & (np.abs(raw - true) < true)
            terms = np.stack([pileup, true, np.ones_like(true)], axis=1)
            offset = np.linalg.lstsq(terms[soft], raw[soft])[0][0]
            response, place = (raw - offset * pileup) / true, np.digitize(true, _TRUE_PT_EDGES)
            filled = [place == i for i in range(1, len(_TRUE_PT_EDGES)) if np.sum(place == i) >= _LEAST_JETS]
            offsets.append(round(float(offset), 3))
            nodes.append([round(float(np.median(response[i]) * np.median(true[i])), 1) for i in filled])
            factors.append([round(float(1 / np.median(response[i])), 4) for i in filled])
        return cls(offsets, nodes, factors)


@cache
def shipped_fits(card: str, constituents: str) -> tuple[JetCorrection, list[float]]:
    """The correction and the jet vertex tagger's coefficients for R = 0.4 jets of this kind in a shipped detector."""
    fits = json.loads(FITS.read_text(encoding="utf-8"))[card][constituents]
    return JetCorrection(**fits["energy"]), fits["jvt"]
