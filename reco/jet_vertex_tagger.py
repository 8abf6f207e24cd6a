"""The jet vertex tagger (after ATLAS, EPJC 76 (2016) 581), from RpT and the pileup-corrected jet vertex fraction:

    corrJVF = pT(primary) / (pT(primary) + pT(pileup) / (k n_pileup_tracks)),    k = 0.01

ATLAS combines the two by nearest neighbours; a logistic function stands in for that here.
"""

from collections.abc import Sequence

import numpy as np

from tagbed.core import kinematics
from tagbed.core.compile import kernel
from tagbed.core.tables import Array, Table
from tagbed.reco.jet_tracks import PT_MIN

_K = 0.01
_CORE = 0.1  # ATLAS tests jets up to |eta| = 2.4, in a tracker that ends at 2.5


@kernel
def _corrected_jvf(jets: Array, jet_offsets: Array, tracks: Array, offsets: Array, radius: float) -> Array:
    fractions, f = np.zeros(len(jets)), np.float64
    for event in range(len(offsets) - 1):
        pileup, n = np.empty((3, offsets[event + 1] - offsets[event])), 0
        for track in tracks[offsets[event] : offsets[event + 1]]:
            pileup[0, n], pileup[1, n], pileup[2, n] = track.pt, track.eta, track.phi
            n += (track.vertex > 0) & (track.pt > PT_MIN)
        for j in range(jet_offsets[event], jet_offsets[event + 1]):
            eta, phi, inside = f(jets[j].eta), f(jets[j].phi), 0.0
            for i in range(n):
                inside += pileup[0, i] if kinematics.delta_r2(eta, phi, pileup[1, i], pileup[2, i]) < radius**2 else 0.0
            primary = jets[j].vertex_fraction * jets[j].pt
            fractions[j] = primary / (primary + inside / (_K * max(n, 1))) if primary > 0.0 else 0.0
    return fractions


def jvt_inputs(jets: Table, tracks: Table, radius: float) -> Array:
    """For each jet: 1, corrJVF and min(RpT, 1)."""
    fractions = _corrected_jvf(jets.rows, jets.offsets, tracks.rows, tracks.offsets, radius)
    return np.stack([np.ones(len(jets)), fractions, np.minimum(jets["vertex_fraction"], 1)], axis=1)


def has_tracks(jets: Table, eta_max: float) -> Array:
    """The jets whose core lies in the tracker."""
    return np.asarray(np.abs(jets["eta"]) < eta_max - _CORE)


def jet_vertex_tagger(
    jets: Table, tracks: Table, radius: float, eta_max: float, coefficients: Sequence[float]
) -> Array:
    """From 0 for pileup to 1 for the hard collision, and 1 where the jet's core leaves the tracker."""
    logit = (jvt_inputs(jets, tracks, radius) * coefficients).sum(axis=1)
    return np.where(has_tracks(jets, eta_max), 1 / (1 + np.exp(-logit)), 1.0)
