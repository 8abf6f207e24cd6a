"""Particle-level jets, and the b and c hadrons that label jets by ghost association (CMS section 4.1)."""

import numpy as np

from tagbed.core import kinematics
from tagbed.core.clustering import ANTI_KT, GHOST_SCALE, cluster, put_vector, vector_at
from tagbed.core.compile import inline, int64, kernel
from tagbed.core.schema.collision import DECAYED, FINAL
from tagbed.core.schema.objects import TRUTH_JETS
from tagbed.core.species import HADRON_PT_MIN, heavy_flavour, is_neutrino
from tagbed.core.tables import Array, Row, Table

RADIUS, PT_MIN = 0.4, 20.0

_TRUTH_JET = TRUTH_JETS.dtype


@kernel
def labelling_flavours(particles: Array) -> Array:
    """For one event: 5 (4) for each b (c) hadron above 5 GeV with no b (c) hadron among its children, else 0."""
    flavours = np.zeros(len(particles), np.int8)
    for i in range(len(particles)):
        if particles[i].status == DECAYED and kinematics.pt(kinematics.momentum_of(particles[i])) > HADRON_PT_MIN:
            flavours[i] = heavy_flavour(particles[i].pdg_id)
    for particle in particles:
        if particle.parent >= 0 and flavours[particle.parent] > 0:  # noqa: SIM102
            if heavy_flavour(particle.pdg_id) == flavours[particle.parent]:
                flavours[particle.parent] = 0
    return flavours


@inline
def add_ghost(label: Row, flavour: int) -> None:
    """Count a ghost hadron in a jet's label."""
    label.flavour = max(label.flavour, flavour)
    label.n_b_hadrons += flavour == 5
    label.n_c_hadrons += flavour == 4


@kernel
def _truth_jets(particles: Array, offsets: Array, radius: float, pt_min: float) -> tuple[Array, Array]:
    rows, starts = np.zeros(len(particles), _TRUTH_JET), np.zeros(len(offsets), np.int64)
    for event in range(len(offsets) - 1):
        own = particles[offsets[event] : offsets[event + 1]]
        flavours = labelling_flavours(own)
        momenta, ghost_flavour, n = np.empty((len(own), 4)), np.empty(len(own), np.int8), 0
        for i in range(len(own)):
            if flavours[i] > 0 or (own[i].status == FINAL and not is_neutrino(own[i].pdg_id)):
                size = GHOST_SCALE if flavours[i] > 0 else 1.0
                put_vector(momenta, n, kinematics.scale(kinematics.momentum_of(own[i]), size))
                ghost_flavour[n] = flavours[i]
                n += 1
        jets, jet_of = cluster(momenta[:n], radius, int64(ANTI_KT), pt_min)
        for jet in range(len(jets)):
            kinematics.set_four_vector(rows[starts[event] + jet], vector_at(jets, jet))
        for i in range(n):
            if jet_of[i] >= 0:
                add_ghost(rows[starts[event] + jet_of[i]], ghost_flavour[i])
                rows[starts[event] + jet_of[i]].n_constituents += ghost_flavour[i] == 0
        starts[event + 1] = starts[event] + len(jets)
    return rows[: starts[-1]].copy(), starts


def truth_jets(particles: Table, radius: float = RADIUS, pt_min: float = PT_MIN) -> Table:
    """Anti-kt jets of the final particles without neutrinos, with their hadron flavour."""
    return Table(*_truth_jets(particles.rows, particles.offsets, float(radius), float(pt_min)))
