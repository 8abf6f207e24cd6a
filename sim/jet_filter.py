"""The filters on particle jets: their number, and the flavour of those that come from no resonance's decay.

The jets are anti-kt jets of the final particles, without neutrinos and without the leptons of W and Z bosons.
"""

import math

import numpy as np

from tagbed.core.clustering import ANTI_KT, GHOST_SCALE, cluster, put_vector, vector_at
from tagbed.core.compile import int64, kernel, step
from tagbed.core.kinematics import eta, momentum_of, pt, scale
from tagbed.core.schema.collision import DECAYED, FINAL
from tagbed.core.species import HADRON_PT_MIN, heavy_flavour, is_neutrino
from tagbed.core.tables import Array, Table
from tagbed.sim.filters import is_extra, origin
from tagbed.sim.settings import GeneratorSettings

_EXTRA_JET_PT_MIN = 20.0  # GeV; CMS's ttH search, "Background modelling"


@step
def _extra_flavour(rows: Array, index: int) -> int:
    """5 or 4 for the first hadron of a heavy quark that the hard process made or radiated, else 0."""
    row = rows[index]
    if row.status != DECAYED or row.parent < 0 or pt(momentum_of(row)) < HADRON_PT_MIN:
        return 0
    flavour, (hard, through_hadron) = int64(heavy_flavour(row.pdg_id)), origin(rows, index)
    return flavour if flavour and hard and not through_hadron and is_extra(rows, int64(row.parent), flavour) else 0


@kernel
def _count(particles: Array, offsets: Array, radius: float, eta_max: float, low: float, high: float) -> Array:
    """For each event, its jets above `low` and above `high`, and its extra c and b jets."""
    counts, reach = np.zeros((len(offsets) - 1, 4), np.int64), math.sinh(eta_max + radius)
    for event in range(len(counts)):
        rows = particles[offsets[event] : offsets[event + 1]]
        momenta, flavours, n = np.empty((len(rows), 4)), np.empty(len(rows), np.int64), 0
        for i in range(len(rows)):
            p, code, flavour = momentum_of(rows[i]), abs(rows[i].pdg_id), _extra_flavour(rows, i)
            seen = rows[i].status == FINAL and not is_neutrino(rows[i].pdg_id)
            if (flavour or seen) and abs(p[3]) < reach * pt(p) and not (code in (11, 13) and not origin(rows, i)[1]):
                put_vector(momenta, n, scale(p, GHOST_SCALE if flavour else 1.0))
                flavours[n], n = flavour, n + 1
        if n == 0:
            continue
        jets, jet_of = cluster(momenta[:n], radius, int64(ANTI_KT), min(low, high, _EXTRA_JET_PT_MIN))
        for jet in range(len(jets)):
            p, heaviest = vector_at(jets, jet), 0
            for i in range(n):
                heaviest = max(heaviest, flavours[i] * (jet_of[i] == jet))
            if abs(eta(p)) < eta_max:
                counts[event, 0] += pt(p) > low
                counts[event, 1] += pt(p) > high
                if heaviest and pt(p) > _EXTRA_JET_PT_MIN:
                    counts[event, heaviest - 2] += 1
    return counts


def has_jets(particles: Table, settings: GeneratorSettings) -> Array:
    """Whether each collision passes."""
    cuts = settings.filter_eta_max, settings.jet_pt_min, settings.jet_veto_pt or math.inf
    enough, hard, charm, bottom = _count(particles.rows, particles.offsets, settings.jet_radius, *cuts).T
    kind = np.select([bottom > 1, bottom == 1, charm > 0], ["bb", "b", "cc"], "light")
    wanted = (kind == settings.extra_jets) | (settings.extra_jets == "any")
    return np.asarray((enough >= settings.jets) & (hard <= settings.jets) & wanted)
