"""Fits the jet energy corrections and the jet vertex tagger of the shipped detectors. Run it as `make jet-fits`."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np
from scipy.optimize import minimize

from tagbed.core.tables import Array, Batch
from tagbed.detector.card import DETECTORS
from tagbed.production.settings import resolve
from tagbed.production.tasks import Sample, gathered
from tagbed.production.workers import LocalExecutor
from tagbed.reco.jet_energy import FITS, JetCorrection
from tagbed.reco.jet_vertex_tagger import jvt_inputs

_EVENTS, _SEED, _RADIUS = 12_000, 1, 0.4
_SAMPLE = {
    "generator": {"pt_hat_min": 15, "pt_hat_max": 3500, "pt_hat_sampling": "log"},
    "pileup": {"profile": [(5, 1), (25, 2), (45, 1)]},
    "reco": {"jet_pt_min": 5},
}


def _jets(batch: Batch) -> dict[str, Array]:
    jets, labels = batch["jets"], batch["jet_labels"]
    return {name: jets[name] for name in ("raw_pt", "eta")} | {
        "true_pt": labels["true_pt"],
        "rho": batch["crossing"]["rho"][jets.event_index],
        "jvt_inputs": jvt_inputs(jets, batch["tracks"], _RADIUS),
        "pt": jets["pt"],
    }


def _logistic_regression(inputs: Array, is_signal: Array) -> list[float]:
    """With equal weight for both classes."""
    sign, weight = np.where(is_signal, 1, -1), np.where(is_signal, 1 / is_signal.sum(), 1 / (~is_signal).sum())
    fit = minimize(lambda c: weight @ np.logaddexp(0, -sign * (inputs @ c)), np.zeros(inputs.shape[1]))
    return [round(float(coefficient), 2) for coefficient in fit.x]


def _fit(card: str, constituents: str) -> dict[str, Any]:
    settings = resolve(card, changes=_SAMPLE).changed({"reco.jet_constituents": constituents})
    jets = gathered(Sample("dijet", _SEED, "train", settings), _EVENTS, ["tracks"], _jets, LocalExecutor())
    raw_pt, eta, rho, true_pt = (jets[name] for name in ("raw_pt", "eta", "rho", "true_pt"))
    matched = true_pt > 0
    correction = JetCorrection.fitted(raw_pt[matched], eta[matched], rho[matched], _RADIUS, true_pt[matched])

    # The tagger is fitted to soft central jets as the new correction makes them.
    pt = correction.without_pileup(raw_pt, eta, rho, _RADIUS)
    pt *= correction.factor(pt, eta)
    inputs, soft = jets["jvt_inputs"], (pt > 20) & (pt < 60) & (np.abs(eta) < 2.4)
    inputs[:, 2] = np.minimum(inputs[:, 2] * jets["pt"] / pt, 1)
    return {"energy": asdict(correction), "jvt": _logistic_regression(inputs[soft], matched[soft])}


if __name__ == "__main__":
    fits = {card: {kind: _fit(card, kind) for kind in ("particle_flow", "calorimeter")} for card in DETECTORS}
    FITS.write_text(json.dumps(fits) + "\n", encoding="utf-8")
