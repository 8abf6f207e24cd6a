"""Where each track came from, in the categories of the ATLAS training files."""

import numpy as np

from tagbed.core import elementary
from tagbed.core.compile import kernel, step
from tagbed.core.schema import signals, tracking
from tagbed.core.schema.collision import DECAYED
from tagbed.core.species import heavy_flavour
from tagbed.core.tables import Array, Row, Table
from tagbed.reco import perigee
from tagbed.reco.truth.trails import path_at_production

_LABEL = tracking.TRACK_LABELS.dtype

NO_TRUTH, NOT_SECONDARY, INTERACTION, STRANGE_MESON, HYPERON, CONVERSION, OTHER = range(7)
_SAME_VERTEX = 0.1  # mm, as in ATLAS
_NO_VERTEX = -2


@step
def _strange_source(pdg_id: int) -> int:
    code = abs(pdg_id)
    if code == 310 or code == 130 or code == 321:
        return STRANGE_MESON
    return HYPERON if code in (3122, 3222, 3112, 3312, 3322, 3334) else NOT_SECONDARY


@step
def _origin(trajectory: Row, particles: Array) -> tuple[int, int]:
    """The origin and the kind of secondary. A secondary is one whatever its ancestors were."""
    particle = particles[trajectory.particle]
    if trajectory.made_by != signals.COLLISION:
        if trajectory.made_by == signals.DECAY_IN_FLIGHT:
            source = _strange_source(particle.pdg_id)
            return tracking.OTHER_SECONDARY, OTHER if source == NOT_SECONDARY else source
        return tracking.OTHER_SECONDARY, CONVERSION if trajectory.made_by == signals.CONVERSION else INTERACTION
    from_b = from_c = from_tau = False
    while particle.parent >= 0 and particles[particle.parent].status == DECAYED:
        particle = particles[particle.parent]
        if _strange_source(particle.pdg_id) != NOT_SECONDARY:
            return tracking.OTHER_SECONDARY, _strange_source(particle.pdg_id)
        from_b |= heavy_flavour(particle.pdg_id) == 5
        from_c |= heavy_flavour(particle.pdg_id) == 4 and _decays_weakly(particle.pdg_id)
        from_tau |= abs(particle.pdg_id) == 15
    if from_b:
        return tracking.FROM_B_VIA_C if from_c else tracking.FROM_B, NOT_SECONDARY
    return tracking.FROM_C if from_c else tracking.FROM_TAU if from_tau else tracking.PRIMARY, NOT_SECONDARY


@step
def _decays_weakly(charmed: int) -> bool:
    """The slow pion of a D* is made where the D* was, so it does not count as coming from charm."""
    return abs(charmed) in (411, 421, 431, 4122, 4132, 4232, 4332)


@kernel
def _labels(
    sources: Array,
    offsets: Array,
    trajectories: Array,
    particles: Array,
    particle_offsets: Array,
    hard: Array,
    field: float,
) -> Array:
    rows = np.zeros(len(sources), _LABEL)
    for event in range(len(offsets) - 1):
        own = particles[particle_offsets[event] : particle_offsets[event + 1]]
        vertices, n_vertices = np.empty((offsets[event + 1] - offsets[event] + 1, 3)), 1
        vertices[0, 0], vertices[0, 1], vertices[0, 2] = hard[event].true_x, hard[event].true_y, hard[event].true_z
        for i in range(offsets[event], offsets[event + 1]):
            row = rows[i]
            row.particle, row.true_vertex = -1, _NO_VERTEX
            if sources[i] < 0:
                row.origin = tracking.FAKE
                row.true_d0 = row.true_z0 = row.true_pt = row.true_eta = row.true_phi = np.nan
                row.true_x = row.true_y = row.true_z = np.nan
                continue
            trajectory = trajectories[sources[i]]
            path, row.true_pt = path_at_production(trajectory, field)
            at, row.true_d0 = perigee.perigee_of(path)
            row.true_z0, row.true_eta, row.true_phi = at[2], elementary.arcsinh(at[5]), elementary.arctan2(at[4], at[3])
            row.true_x, row.true_y, row.true_z = path[:3]
            row.true_pdg_id, row.particle = trajectory.pdg_id, trajectory.particle
            if trajectory.particle >= 0:
                row.origin, row.secondary_source = _origin(trajectory, own)
                vertex = 0
                vertices[n_vertices, 0], vertices[n_vertices, 1], vertices[n_vertices, 2] = path[:3]
                while (vertices[vertex, 0] - path[0]) ** 2 + (vertices[vertex, 1] - path[1]) ** 2 + (
                    vertices[vertex, 2] - path[2]
                ) ** 2 > _SAME_VERTEX**2:
                    vertex += 1
                row.true_vertex, n_vertices = vertex, max(n_vertices, vertex + 1)
    return rows


def track_labels(sources: Table, trajectories: Table, particles: Table, crossing_labels: Table, field: float) -> Table:
    """The labels of tracks whose rows among the batch's trajectories are `sources`."""
    rows = _labels(
        sources.rows, sources.offsets, trajectories.rows, particles.rows, particles.offsets, crossing_labels.rows, field
    )
    return Table(rows, sources.offsets)
