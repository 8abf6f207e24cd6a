"""Generator filters. Each looks only at what descends from the hard process, not at the underlying event.

Pythia's record does not keep the two apart, so there they look at everything.
"""

import math

import numpy as np

from tagbed.core.compile import inline, kernel, step
from tagbed.core.kinematics import Momentum, delta_r2, eta, momentum_of, phi, pt
from tagbed.core.schema.collision import DECAYED, FINAL
from tagbed.core.species import HADRON_PT_MIN, heavy_flavour
from tagbed.core.tables import Array, Row
from tagbed.sim.record import BEAM, DECAYING, HARD_INCOMING

# The generator settings that the filters read.
FILTERS = np.dtype(
    [
        *((name, "i8") for name in ("leptons", "heavy_flavour", "muons", "muon_tries", "extra_quark")),
        *((name, "f8") for name in ("lepton_pt_min", "heavy_flavour_pt_min", "muon_pt_min", "filter_eta_max")),
        ("muon_share", "f8"),
    ]
)

# Two muons further apart than this cannot be in one jet of radius 0.8.
_MUON_PAIR_DISTANCE = 1.6
# How far beyond the acceptance a quark may be, in eta, whose hadron's muon or jet is inside.
_QUARK_MARGIN = 0.7


@inline
def _in_acceptance(filters: Row, p: Momentum, pt_min: float, margin: float) -> bool:
    return bool(pt(p) > pt_min and abs(p[3]) < pt(p) * math.sinh(filters.filter_eta_max + margin))


@step
def origin(rows: Array, index: int) -> tuple[bool, bool]:
    """Whether a row descends from the hard process, and whether through a hadron."""
    hadron = False
    while rows[index].parent >= 0:
        index = rows[index].parent
        hadron = hadron or (rows[index].status == DECAYED and abs(rows[index].pdg_id) > 100)
    return rows[index].status == HARD_INCOMING or rows[index].status == BEAM, hadron


@step
def is_extra(rows: Array, index: int, flavour: int) -> bool:
    """Whether the line of a quark, which has this row as its latest, starts elsewhere than in a resonance's decay."""
    while abs(rows[index].pdg_id) == flavour and rows[index].parent >= 0:
        index = rows[index].parent
    return bool(rows[index].status != DECAYING)


@step
def partons_may_pass(event: Row, filters: Row) -> bool:
    """False if the showered hard process lacks the heavy quarks that a filter needs.

    Each muon needs a quark of its own that is harder than the muon must be, and near the acceptance.
    """
    heaviest, for_muons, extra = 0, 0, 0
    for i in range(event.n_partons):
        parton = event.partons[i]
        flavour, p = abs(parton.pdg_id), momentum_of(parton)
        if flavour <= 5:
            heaviest = max(heaviest, flavour)
        if 4 <= flavour <= 5 and not parton.incoming:
            for_muons += _in_acceptance(filters, p, filters.muon_pt_min, _QUARK_MARGIN)
            if flavour == filters.extra_quark and _in_acceptance(filters, p, HADRON_PT_MIN, _QUARK_MARGIN):
                extra += is_extra(event.rows, parton.row, flavour)
    return bool(heaviest >= filters.heavy_flavour and for_muons >= filters.muons and extra >= (filters.extra_quark > 0))


@step
def has_heavy_hadron(rows: Array, filters: Row) -> bool:
    """Whether a hadron straight from a string has the wanted flavour, or a heavier one, and is in the acceptance."""
    for i in range(len(rows) if filters.heavy_flavour > 0 else 0):
        if (
            heavy_flavour(rows[i].pdg_id) >= filters.heavy_flavour
            and _in_acceptance(filters, momentum_of(rows[i]), filters.heavy_flavour_pt_min, 0.0)
            and origin(rows, i)[0]
        ):
            return True
    return bool(filters.heavy_flavour == 0)


@step
def _is_soft_muon(rows: Array, filters: Row, index: int) -> bool:
    if abs(rows[index].pdg_id) != 13 or rows[index].status != FINAL:
        return False
    hard, hadron = origin(rows, index)
    return hard and hadron and _in_acceptance(filters, momentum_of(rows[index]), filters.muon_pt_min, 0.0)


@step
def has_leptons(rows: Array, filters: Row) -> bool:
    """Whether there are enough prompt electrons and muons, and enough muons from heavy flavour."""
    prompt, muons = 0, 0
    for i in range(len(rows)):
        code, p = abs(rows[i].pdg_id), momentum_of(rows[i])
        if (code != 11 and code != 13) or rows[i].status != FINAL:
            continue
        hard, hadron = origin(rows, i)
        prompt += hard and not hadron and _in_acceptance(filters, p, filters.lepton_pt_min, 0.0)
        if muons < filters.muons and _is_soft_muon(rows, filters, i):
            for earlier in range(i if muons > 0 else 0):
                if _is_soft_muon(rows, filters, earlier):
                    q = momentum_of(rows[earlier])
                    muons += delta_r2(eta(p), phi(p), eta(q), phi(q)) < _MUON_PAIR_DISTANCE**2
            muons = max(muons, 1)
    return bool(prompt >= filters.leptons and muons >= filters.muons)


@kernel
def passing(particles: Array, offsets: Array, filters: Array) -> Array:
    """Whether each finished collision passes."""
    passed = np.empty(len(offsets) - 1, np.bool_)
    for n in range(len(passed)):
        rows = particles[offsets[n] : offsets[n + 1]]
        passed[n] = has_heavy_hadron(rows, filters[0]) and has_leptons(rows, filters[0])
    return passed
