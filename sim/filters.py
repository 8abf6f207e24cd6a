"""Generator filters. Each looks only at what descends from the hard process, not at the underlying event."""

import math

import numpy as np

from tagbed.core.compile import inline, step
from tagbed.core.kinematics import Momentum, delta_r2, eta, momentum_of, phi, pt
from tagbed.core.species import heavy_flavour
from tagbed.core.tables import Row
from tagbed.sim.record import HARD_INCOMING

# The generator settings that the filters read.
FILTERS = np.dtype(
    [
        *((name, "i8") for name in ("leptons", "heavy_flavour", "muons", "muon_tries")),
        *((name, "f8") for name in ("lepton_pt_min", "heavy_flavour_pt_min", "muon_pt_min", "filter_eta_max")),
    ]
)

# Two muons further apart than this cannot be in one jet of radius 0.8.
_MUON_PAIR_DISTANCE = 1.6


@inline
def _in_acceptance(filters: Row, p: Momentum, pt_min: float) -> bool:
    return bool(pt(p) > pt_min and abs(p[3]) < pt(p) * math.sinh(filters.filter_eta_max))


@step
def _origin(event: Row, index: int) -> tuple[bool, bool]:
    """Whether a row descends from the hard process, and whether through a hadron."""
    hadron = False
    while event.rows[index].parent >= 0:
        index = event.rows[index].parent
        hadron = hadron or (event.species[index] >= 0 and abs(event.rows[index].pdg_id) > 100)
    return event.rows[index].status == HARD_INCOMING, hadron


@step
def partons_may_pass(event: Row, filters: Row) -> bool:
    """False if the showered hard process lacks the heavy quark that a filter needs."""
    heaviest = 0
    for i in range(event.n_partons):
        flavour = abs(event.partons[i].pdg_id)
        if flavour <= 5:
            heaviest = max(heaviest, flavour)
    return bool(heaviest >= max(filters.heavy_flavour, 4 * (filters.muons > 0)))


@step
def has_heavy_hadron(event: Row, filters: Row) -> bool:
    """Whether a hadron straight from a string has the wanted flavour, or a heavier one, and is in the acceptance."""
    for i in range(event.n_rows):
        row = event.rows[i]
        if (
            event.species[i] >= 0
            and heavy_flavour(row.pdg_id) >= filters.heavy_flavour
            and _in_acceptance(filters, momentum_of(row), filters.heavy_flavour_pt_min)
            and _origin(event, i)[0]
        ):
            return True
    return False


@step
def has_leptons(event: Row, filters: Row) -> bool:
    """Whether there are enough prompt electrons and muons, and enough muons from heavy flavour."""
    prompt, muons, pair = 0, 0, False
    for i in range(event.n_rows):
        code, p = abs(event.rows[i].pdg_id), momentum_of(event.rows[i])
        if code != 11 and code != 13:
            continue
        hard, hadron = _origin(event, i)
        if hard and not hadron and _in_acceptance(filters, p, filters.lepton_pt_min):
            prompt += 1
        if hard and hadron and code == 13 and _in_acceptance(filters, p, filters.muon_pt_min):
            for earlier in range(muons):
                q = momentum_of(event.rows[event.chain[earlier]])
                pair = pair or delta_r2(eta(p), phi(p), eta(q), phi(q)) < _MUON_PAIR_DISTANCE**2
            event.chain[muons] = i
            muons += 1
    return bool(prompt >= filters.leptons and (muons > 0) + pair >= filters.muons)
