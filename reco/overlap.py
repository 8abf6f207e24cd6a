"""Overlap removal between calorimeter jets and isolated leptons, in the steps of ATLAS b section 2."""

import numpy as np

from tagbed.core import kinematics
from tagbed.core.compile import kernel, step
from tagbed.core.tables import Array, Row, Table

_SAME_OBJECT, _INSIDE_JET = 0.2, 0.4
_MUON_JET_TRACKS = 3


@step
def nearest_within(things: Array, allowed: Array, to: Row, radius: float) -> int:
    """The allowed row nearest in Delta R to another, if within the radius; else -1."""
    best, least, f = -1, radius * radius, np.float64
    for i in range(len(things)):
        distance = kinematics.delta_r2(f(things[i].eta), f(things[i].phi), f(to.eta), f(to.phi))
        if allowed[i] and distance < least:
            best, least = i, distance
    return best


@kernel
def _remove(
    jets: Array, offsets: Array, n_tracks: Array, leptons: Array, lepton_offsets: Array, kept: Array, muons: bool
) -> None:
    for event in range(len(offsets) - 1):
        own, own_kept = jets[offsets[event] : offsets[event + 1]], kept[offsets[event] : offsets[event + 1]]
        own_leptons = leptons[lepton_offsets[event] : lepton_offsets[event + 1]]
        for lepton in own_leptons:
            jet = nearest_within(own, own_kept, lepton, _INSIDE_JET if muons else _SAME_OBJECT)
            if lepton.isolated and jet >= 0 and (not muons or n_tracks[offsets[event] + jet] < _MUON_JET_TRACKS):
                own_kept[jet] = False
        for lepton in own_leptons:
            lepton.isolated &= nearest_within(own, own_kept, lepton, _INSIDE_JET) < 0


def remove_overlaps(jets: Table, n_tracks: Array, selected: Array, electrons: Table, muons: Table) -> Array:
    """Which of the selected jets stay. A lepton that loses to a jet is no longer `isolated`."""
    kept = selected.copy()
    for leptons in (electrons, muons):
        _remove(jets.rows, jets.offsets, n_tracks, leptons.rows, leptons.offsets, kept, leptons is muons)
    return kept


@kernel
def _nearest_jets(things: Array, offsets: Array, jets: Array, jet_offsets: Array, radius: float) -> Array:
    nearest, every = np.empty(len(things), np.int64), np.ones(len(jets), np.bool_)
    for event in range(len(offsets) - 1):
        for i in range(offsets[event], offsets[event + 1]):
            nearest[i] = nearest_within(jets[jet_offsets[event] : jet_offsets[event + 1]], every, things[i], radius)
    return nearest


def nearest_jets(things: Table, jets: Table, radius: float) -> Array:
    """For each row with eta and phi, the nearest jet of its event within the radius, or -1."""
    return _nearest_jets(things.rows, things.offsets, jets.rows, jets.offsets, radius)
