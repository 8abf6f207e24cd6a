"""The HLT's calorimeter jets and missing momentum. No vertex is known yet, so they point from the detector's centre."""

import numpy as np

from tagbed.core.schema.tracking import VERTICES
from tagbed.core.tables import Array, Table
from tagbed.detector.card import Card
from tagbed.reco.jet_energy import shipped_fits
from tagbed.reco.jet_finding import JetInputs, find_jets, median_density
from tagbed.reco.particle_flow import cell_candidates
from tagbed.trigger.objects import in_events, vector_sum

JET_RADIUS = 0.4
_PT_MIN, _RAW_PT_MIN = 20.0, 8.0  # GeV


def _candidates(cells: Table, card: Card) -> Table:
    return cell_candidates(cells, np.zeros(cells.n_events, VERTICES.dtype), card)


def calorimeter_jets(cells: Table, card: Card, work: Array) -> Table:
    """Anti-kt jets with the offline corrections of calorimeter jets, in falling pT."""
    candidates, correction = _candidates(cells, card), shipped_fits(card.base, "calorimeter")[0]
    momenta = Table(np.stack([candidates[name] for name in ("energy", "px", "py", "pz")], axis=1), cells.offsets)
    none, every = Table(np.zeros(0, np.int64), np.zeros_like(cells.offsets)), np.ones(len(cells), bool)
    found = find_jets(JetInputs(momenta, ~every, none, none), JET_RADIUS, _RAW_PT_MIN)
    jets, rho = found.jets, median_density(candidates, every)
    pt = correction.without_pileup(jets["raw_pt"], jets["eta"], rho[jets.event_index], JET_RADIUS)
    jets.rows["pt"] = pt * correction.factor(pt, jets["eta"])
    jets.rows["mass"] *= jets["pt"] / jets["raw_pt"]
    work["cells"] += cells.counts
    work["clustered"] += cells.counts
    return found.selected(jets["pt"] > _PT_MIN).jets


def calorimeter_met(cells: Table, card: Card, work: Array) -> Table:
    work["cells"] += cells.counts
    return in_events(vector_sum(_candidates(cells, card)), cells.counts > 0)


def face_radius(cot_theta: Array, card: Card) -> Array:
    """Where a line from the detector's centre meets the calorimeter."""
    return np.asarray(1.0 / np.maximum(1.0 / card.calorimeter.radius, np.abs(cot_theta) / card.calorimeter.half_length))


def eta_from(z: Array, eta: Array, card: Card) -> Array:
    """The pseudorapidity, seen from a point on the beam, of a place on the calorimeter's face."""
    return np.asarray(np.arcsinh(np.sinh(eta) - z / face_radius(np.sinh(eta), card)))
