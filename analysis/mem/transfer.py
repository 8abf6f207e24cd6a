"""Transfer functions: what the detector makes of a quark.

A jet has its quark's direction. Its pT is Gaussian for a light quark and a sum of two Gaussians for a b quark, with

    mean = a pT + b,    variance = s^2 pT + c^2 pT^2,

in two bins of |eta|. The recoil has a Gaussian error in x and in y. A quark inside the tracker gives no jet with the
probability m + (1 - m) Phi((p - pT) / w), where m is the share that merges with another jet.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, ndtr

from tagbed.core.compile import inline
from tagbed.core.errors import InputError
from tagbed.core.tables import Array

SHIPPED = Path(__file__).with_name("transfer_functions.json")  # written by `make transfer-functions`

LIGHT_JET, B_JET = range(2)
JET_PT, JET_ETA = 30.0, 2.5  # of the jets that the search counts
_BARREL = 1.0
_LEAST_JETS = 100


@inline
def density(response: Array, kind: int, eta: float, jet_pt: float, quark_pt: float) -> float:
    """Of the jet's pT, per GeV."""
    total, region = 0.0, int(abs(eta) > _BARREL)
    for part in range(1 + kind):
        row = response[kind, region, part]
        variance, off = quark_pt * (row[3] ** 2 + row[4] ** 2 * quark_pt), jet_pt - row[1] * quark_pt - row[2]
        total += row[0] * math.exp(-0.5 * off * off / variance) / math.sqrt(2 * math.pi * variance)
    return total


@inline
def chance_of_loss(loss: Array, pt: float, pz: float) -> float:
    if abs(pz) > pt * math.sinh(JET_ETA):
        return 1.0
    return float(loss[0] + (1 - loss[0]) * 0.5 * math.erfc((pt - loss[1]) / (math.sqrt(2.0) * loss[2])))


def _fit_response(quark_pt: Array, jet_pt: Array, parts: int, stored_from: float) -> Array:
    """By maximum likelihood, given that only jets above `stored_from` are seen."""

    def rows(x: Array) -> Array:
        shares = np.array([expit(x[0]), expit(-x[0])] if parts == 2 else [1.0])
        return np.column_stack([shares, x[1:].reshape(parts, 4) * [0.1, 1.0, 0.5, 0.05] + [1.0, 0.0, 0.0, 0.0]])

    def nll(x: Array) -> float:
        share, a, b, s, c = rows(x).T[..., None]
        mean, sigma = a * quark_pt + b, np.sqrt(s**2 * quark_pt + (c * quark_pt) ** 2)
        seen = np.sum(share * np.exp(-0.5 * ((jet_pt - mean) / sigma) ** 2) / sigma, axis=0)
        return float(-np.mean(np.log(seen / np.sum(share * ndtr((mean - stored_from) / sigma), axis=0) + 1e-300)))

    start = np.array([0.5, 0.0, 0.0, 1.5, 1.0, -2.0, 0.0, 2.0, 3.0])[: 1 + 4 * parts]
    fitted = rows(minimize(nll, start, method="L-BFGS-B").x)
    fitted[:, 3:] = np.abs(fitted[:, 3:])
    return np.pad(fitted, ((0, 2 - parts), (0, 0)))


def _fit_loss(pt: Array, lost: Array) -> Array:
    def nll(x: Array) -> float:
        chance = x[0] + (1 - x[0]) * ndtr((JET_PT * x[1] - pt) / (JET_PT * x[2]))
        return float(-np.mean(np.log(np.where(lost, chance, 1 - chance) + 1e-9)))

    return np.asarray(minimize(nll, [0.1, 1.0, 0.2], bounds=[(1e-3, 0.9), (0.3, 3), (0.02, 2)]).x * [1, JET_PT, JET_PT])


@dataclass(frozen=True)
class TransferFunctions:
    response: Array  # [light or b, barrel or endcap, Gaussian, (share, a, b, s, c)]
    loss: Array  # m, p and w
    recoil: float  # GeV

    @classmethod
    def fit(cls, matched: Mapping[str, Array], stored_from: float) -> Self:
        """To the arrays that `tagbed.analysis.matching.matched_quarks` gives, of jets stored from that pT."""
        kind, pt, eta, jet_pt = (matched[name] for name in ("kind", "pt", "eta", "jet_pt"))
        response = np.zeros((2, 2, 2, 5))
        for own, region in np.ndindex(2, 2):
            used = (kind == own) & ((np.abs(eta) > _BARREL) == region) & (np.abs(eta) < JET_ETA) & matched["clean"]
            if used.sum() < _LEAST_JETS:
                raise InputError(f"transfer functions need {_LEAST_JETS} matched jets of each kind, not {used.sum()}")
            response[own, region] = _fit_response(pt[used], jet_pt[used], 1 + own, stored_from)
        central = (kind == LIGHT_JET) & (np.abs(eta) < JET_ETA)
        loss = _fit_loss(pt[central], jet_pt[central] < JET_PT)
        return cls(response, loss, float(np.sqrt(np.mean(matched["recoil_error"] ** 2))))

    @classmethod
    @cache
    def shipped(cls) -> "TransferFunctions":
        """Those of R = 0.5 jets in ttH events at 8 TeV, with the card cms2016."""
        stored = json.loads(SHIPPED.read_bytes())
        return cls(np.array(stored["response"]), np.array(stored["loss"]), stored["recoil"])

    def to_json(self) -> str:
        return json.dumps({own.name: np.round(getattr(self, own.name), 4).tolist() for own in fields(self)})

    def smeared(self, kind: int, pt: Array, eta: Array, rng: np.random.Generator) -> Array:
        """A jet's pT for each quark."""
        rows = self.response[kind, 1 * (np.abs(eta) > _BARREL)]
        second = (rng.random(pt.shape) > rows[..., 0, 0])[..., None]
        _, a, b, s, c = np.moveaxis(np.where(second, rows[..., 1, :], rows[..., 0, :]), -1, 0)
        return np.asarray(rng.normal(a * pt + b, np.sqrt(s**2 * pt + (c * pt) ** 2)))
