"""The quarks of simulated ttH decays beside their jets, to which transfer functions are fitted."""

import numpy as np

from tagbed.analysis.mem.transfer import B_JET, JET_ETA, JET_PT, LIGHT_JET
from tagbed.core.pairs import distances, pairs
from tagbed.core.schema.collision import FINAL
from tagbed.core.tables import Array, Batch, Table
from tagbed.sim.record import DECAYING, HARD_OUTGOING

_MATCH = 0.3
_FITTED_FROM = 20.0  # GeV, of a quark
_RATIO = (0.3, 1.8)  # of pT; a jet beyond it is mostly something else's


def _transverse(table: Table, values: Array) -> Array:
    total = np.zeros(table.n_events, complex)
    np.add.at(total, table.event_index, values)
    return total


def matched_quarks(batch: Batch) -> dict[str, Array]:
    """For each quark its kind, pT and eta, its jet's pT or 0, and whether that jet is its own and fit to be fitted.

    "recoil_error" has x and y for each event in which every b quark has a jet: the neutrinos and the quarks with jets,
    less those jets and the missing momentum.
    """
    particles, jets = batch["particles"], batch["jets"]
    parent_status = particles.looked_up(particles["status"], Table(particles["parent"], particles.offsets), 0)
    products = particles.where(parent_status == DECAYING)
    own = products.where(products["status"] == HARD_OUTGOING)
    momentum = own["px"] + 1j * own["py"]
    directions = {"eta": np.arcsinh(own["pz"] / np.abs(momentum)), "phi": np.angle(momentum)}
    quarks, kind = Table.from_columns(directions, own.offsets), np.where(np.abs(own["pdg_id"]) == 5, B_JET, LIGHT_JET)

    quark, jet = pairs(quarks, jets)
    distance = distances(quarks.rows[quark], jets.rows[jet])
    order = np.flatnonzero(distance < _MATCH)[np.argsort(distance[distance < _MATCH], kind="stable")]
    order = order[np.unique(jet[order], return_index=True)[1]]  # a jet goes to its nearest quark
    jet_of = np.full(len(quarks), -1)
    jet_of[quark[order]] = jet[order]
    seen = np.append(jets["pt"] * np.exp(1j * jets["phi"]), 0)[jet_of]
    sharing = np.append(np.bincount(jet[distance < 2 * _MATCH], minlength=len(jets)), 0)[jet_of]
    ratio = np.abs(seen / momentum)

    counted = (np.abs(seen) > JET_PT) & (np.abs(quarks["eta"]) < JET_ETA)
    neutrinos = products.where((products["status"] == FINAL) & np.isin(np.abs(products["pdg_id"]), (12, 14, 16)))
    error = _transverse(own, (momentum - seen) * counted) + _transverse(
        neutrinos, neutrinos["px"] + 1j * neutrinos["py"]
    )
    error -= batch["met"]["pt"] * np.exp(1j * batch["met"]["phi"])
    whole = (own.where((kind == B_JET) & ~counted).counts == 0) & (
        sum(batch[name].where(batch[name]["isolated"]).counts for name in ("electrons", "muons")) == neutrinos.counts
    )
    return {
        "kind": kind,
        "pt": np.abs(momentum),
        "eta": quarks["eta"],
        "jet_pt": np.abs(seen),
        "clean": (sharing == 1) & (np.abs(momentum) > _FITTED_FROM) & (ratio > _RATIO[0]) & (ratio < _RATIO[1]),
        "recoil_error": np.r_[error[whole].real, error[whole].imag],
    }
