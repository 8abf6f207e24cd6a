"""Particles from their collisions, through the tracker's surfaces, to the calorimeter's face.

Each particle has its own random stream, and its products take their keys from it. So a change to one particle's fate
leaves all others as they were.
"""

import math

import numpy as np

from tagbed.core import elementary, helix
from tagbed.core.compile import inline, int64, kernel, step
from tagbed.core.helix import Path
from tagbed.core.random import Stream, normal, stream, subkey, uniform
from tagbed.core.schema.signals import COLLISION, CROSSINGS, TRAJECTORIES
from tagbed.core.species import ELECTRON, MUON, PHOTON
from tagbed.core.tables import Array, Row, Table
from tagbed.detector import secondaries
from tagbed.detector.card import MAX_SURFACES, TRACKABLE, Card
from tagbed.detector.collisions import PT_STOP
from tagbed.detector.conditions import Conditions
from tagbed.detector.geometry import PIXEL, surfaces_of, thickness_at
from tagbed.detector.material import ionisation_loss, scattering_variance
from tagbed.detector.secondaries import MOVER, STACK_SIZE
from tagbed.detector.tails import core_width, stretch

# A particle at the calorimeter's face.
ARRIVAL = np.dtype(
    [("key", "u8")] + [(name, "f4") for name in ("x", "y", "z", "energy", "pt")] + [("pdg_id", "i4"), ("charge", "i4")],
    align=True,
)

_WORLD = np.dtype(
    [(name, "f8") for name in ("field", "cot_max", "pt_min", "pixel_radius", "radius", "half_length", "material")]
    + [("n_barrels", "i8")]
)

# Moliere scattering as a Gaussian whose width is sometimes stretched by a factor s with P(s > x) = share / x^2. That
# has the shape of Rutherford's tail. The share is twice that of a uniform layer, for its cooling pipes and overlaps;
# it is tuned to the light-jet rates of JP and of the vertex finders in CMS-BTV-16-002.
_SCATTERING_TAILS = 0.2

# Interaction lengths in a radiation length: 0.2 in silicon, 0.5 in carbon; tuned to a tracking efficiency of 94% for
# central particles in ttbar (arXiv:1405.6569).
_INTERACTIONS_PER_RADIATION_LENGTH = 0.3

# A conversion or collision lies this many mm about the surface. For this share it comes first, so that its products
# leave hits there too; a toy value, tuned to the rate of split pixel hits.
_SENSOR_DEPTH, _BEFORE_SENSOR = 0.01, 0.27

_LOOPER_PT = 0.5  # GeV; in a field like CMS's, a softer charged particle never reaches the calorimeter's barrel
_NEUTRAL_PT_MIN = 0.5  # GeV; the products of a softer photon or neutral hadron would give no track
_ETA_MARGIN = 0.1

_TRAJECTORY, _CROSSING = TRAJECTORIES.dtype, CROSSINGS.dtype


@inline
def _scattered(
    rng: Stream, path: Path, pt: float, mass: float, thickness: float, highland: float
) -> tuple[Path, float]:
    """The path and pT after multiple scattering and ionisation, whose straggling is taken as uniform."""
    x, y, z, tx, ty, cot_theta, curvature = path
    secant2 = 1.0 + cot_theta * cot_theta
    p2 = pt * pt * secant2
    width = math.sqrt(scattering_variance(thickness * highland, p2, mass) * secant2) * core_width(_SCATTERING_TAILS)
    width *= stretch(rng, _SCATTERING_TAILS)
    half_turn, secant = 0.5 * width * normal(rng), math.sqrt(secant2)
    cot_theta += width * secant * normal(rng)
    norm = 1.0 / (1.0 + half_turn * half_turn)
    sin, cos = 2.0 * half_turn * norm, 2.0 * norm - 1.0
    loss = ionisation_loss(thickness, p2, mass) * (0.7 + 0.6 * uniform(rng))
    p, secant = pt * secant - loss, math.sqrt(1.0 + cot_theta * cot_theta)
    return (x, y, z, cos * tx - sin * ty, cos * ty + sin * tx, cot_theta, curvature * pt / p * secant), p / secant


@inline
def _next_surface(
    path: Path, surfaces: Array, n_barrels: int, barrel: int, disk: int
) -> tuple[int, float, float, int, int]:
    """The next surface that the path crosses (-1 for none), the reach and length to it, and the two cursors after."""
    reach = length = math.inf
    radius, z_ahead = math.sqrt(path[0] * path[0] + path[1] * path[1]), path[2] if path[5] > 0.0 else -path[2]
    while barrel < n_barrels:
        # No path to a barrel is shorter than the radial one, so most that are missed cost no crossing.
        nearest = surfaces[barrel].position - radius
        if nearest > 0.0 and z_ahead + nearest * abs(path[5]) < surfaces[barrel].high:
            reach = helix.reach_to_radius(path, surfaces[barrel].position)
            if reach == math.inf:
                length = math.inf
                break
            length = helix.length_of(path, reach)
            if abs(path[2] + path[5] * length) < surfaces[barrel].high:
                break
        barrel += 1
        length = math.inf
    while disk < len(surfaces):
        gap = surfaces[disk].position - z_ahead
        if gap >= length * abs(path[5]) or gap * abs(path[6]) >= 3.0 * abs(path[5]):
            break
        disk += 1
        if gap > 0.0:
            to_disk = gap / abs(path[5])
            disk_reach = helix.reach_of(path, to_disk)
            there = helix.moved(path, disk_reach, to_disk)
            if surfaces[disk - 1].low ** 2 < there[0] ** 2 + there[1] ** 2 < surfaces[disk - 1].high ** 2:
                return disk - 1, disk_reach, to_disk, barrel, disk
    return (barrel if length < math.inf else -1), reach, length, barrel + 1, disk


@inline
def _slopes(path: Path, surface: Row) -> tuple[float, float]:
    x, y, _, tx, ty, cot_theta, _ = path
    radial, around = x * tx + y * ty, x * ty - y * tx
    if surface.is_disk:
        scale = 1.0 / (math.sqrt(x * x + y * y) * cot_theta)
        return around * scale, radial * scale
    return around / radial, cot_theta * surface.position / radial


@inline
def _arrive(arrivals: Array, n: int, mover: Row, at: Path, pt: float) -> int:
    row = arrivals[n]
    row.key, row.x, row.y, row.z, row.pt = mover.key, at[0], at[1], at[2], pt
    row.energy = math.sqrt(pt * pt * (1.0 + at[5] * at[5]) + mover.mass * mover.mass)
    row.pdg_id, row.charge = mover.pdg_id, mover.charge
    return n + 1


@step
def _follow(
    mover: Row, stack: Array, height: int, world: Row, surfaces: Array, modes: Array,
    trajectory: Row, number: int, crossings: Array, n_crossings: int, arrivals: Array, n_arrivals: int,
) -> tuple[int, int, int]:  # fmt: skip
    """Take one particle to its end. Returns the stack's height and the numbers of crossings and arrivals."""
    pt = math.sqrt(mover.px * mover.px + mover.py * mover.py)
    if pt < PT_STOP:
        return height, n_crossings, n_arrivals
    path = (
        mover.x, mover.y, mover.z, mover.px / pt, mover.py / pt, mover.pz / pt,
        helix.curvature_of(mover.charge, pt, world.field),
    )  # fmt: skip
    if path[0] ** 2 + path[1] ** 2 >= world.radius**2 or abs(path[2]) >= world.half_length:
        return height, n_crossings, _arrive(arrivals, n_arrivals, mover, path, pt)

    species, particle, charged = abs(mover.pdg_id), int64(mover.particle), mover.charge != 0
    central = abs(path[5]) < world.cot_max
    mode = secondaries.first_mode(modes, int64(species)) if central and species > PHOTON else -1
    if not central or (not charged and mode < 0 and pt < _NEUTRAL_PT_MIN):
        at = helix.to_envelope(path, world.radius, world.half_length)
        return height, n_crossings, _arrive(arrivals, n_arrivals, mover, at, pt)

    rng = stream(mover.key)
    lifetime, budget = -elementary.log(uniform(rng)), -elementary.log(uniform(rng))
    to_decay = lifetime * modes[mode].ctau * pt / modes[mode].mass if mode >= 0 else math.inf
    rate = _INTERACTIONS_PER_RADIATION_LENGTH
    if species <= PHOTON:
        rate = 7.0 / 9.0 if species == PHOTON else 0.0 if species == MUON else secondaries.PHOTONS_PER_RADIATION_LENGTH
    if charged:
        trajectory.key, trajectory.x, trajectory.y, trajectory.z = mover.key, mover.x, mover.y, mover.z
        trajectory.px, trajectory.py, trajectory.pz = mover.px, mover.py, mover.pz
        trajectory.pdg_id, trajectory.charge = mover.pdg_id, mover.charge
        trajectory.particle, trajectory.made_by = mover.particle, mover.made_by
    # Too soft for a track, it matters only for the pixels' occupancy.
    last_radius = world.pixel_radius if charged and pt < world.pt_min else math.inf

    barrel, disk = int64(0), world.n_barrels
    while True:
        index, reach, length, barrel, disk = _next_surface(path, surfaces, world.n_barrels, barrel, disk)
        if index < 0 or length > to_decay:
            break
        at, surface = helix.moved(path, reach, length), surfaces[index]
        slope_u, slope_v = _slopes(at, surface)
        obliquity = math.sqrt(min(1.0 + slope_u * slope_u + slope_v * slope_v, 100.0))
        thickness = thickness_at(surface, at[2]) * obliquity * world.material
        budget -= rate * thickness
        if charged:  # a neutral particle's steps all count from its start, so they need not wait for each other
            row = crossings[n_crossings]
            row.x, row.y, row.z, row.slope_u, row.slope_v = at[0], at[1], at[2], slope_u, slope_v
            row.trajectory, row.hit, row.surface = number, -1, index
            n_crossings += 1
            to_decay -= length
            path, pt = _scattered(rng, at, pt, mover.mass, thickness, surface.highland)
            while species == ELECTRON and budget < 0.0 and pt > 0.0:
                height, kept = secondaries.radiate(stack, height, rng, path, pt, particle)
                path, pt = (*path[:6], path[6] / kept), pt * kept
                budget -= elementary.log(uniform(rng))
            if pt < PT_STOP or path[0] ** 2 + path[1] ** 2 > last_radius**2:
                return height, n_crossings, n_arrivals
            at = path
        if budget < 0.0:
            at = helix.advanced(at, _SENSOR_DEPTH * (uniform(rng) - _BEFORE_SENSOR))
            if species == PHOTON:
                return secondaries.convert(stack, height, rng, at, pt, particle), n_crossings, n_arrivals
            return secondaries.interact(stack, height, rng, at, pt, particle), n_crossings, n_arrivals

    end = helix.to_envelope(path, world.radius, world.half_length)
    if index >= 0 or to_decay * abs(path[5]) < abs(end[2] - path[2]):
        at = helix.advanced(path, to_decay)
        height = secondaries.decay(stack, height, rng, at, pt, int64(mover.pdg_id), particle, modes)
        return height, n_crossings, n_arrivals
    return height, n_crossings, _arrive(arrivals, n_arrivals, mover, end, pt)


@inline
def _launch(mover: Row, source: Row, collision: Row) -> None:
    mover.key = subkey(collision.key, source.particle)
    mover.x, mover.y, mover.z = collision.x + source.x, collision.y + source.y, collision.z + source.z
    mover.px, mover.py, mover.pz, mover.mass = source.px, source.py, source.pz, source.mass
    mover.pdg_id, mover.charge, mover.particle, mover.made_by = source.pdg_id, source.charge, source.particle, COLLISION


@kernel
def _transport(
    sources: Array, offsets: Array, collisions: Array, world: Row, surfaces: Array, modes: Array, capacity: int
) -> tuple[Array, Array, Array, Array]:
    trajectories, arrivals = np.empty(capacity, _TRAJECTORY), np.empty(capacity, ARRIVAL)
    crossings, stack = np.empty(4 * capacity, _CROSSING), np.empty(STACK_SIZE + 1, MOVER)
    starts, mover = np.zeros((3, len(offsets)), np.int64), stack[STACK_SIZE]
    n_trajectories = n_crossings = n_arrivals = int64(0)
    for event in range(len(offsets) - 1):
        for source in sources[offsets[event] : offsets[event + 1]]:
            _launch(mover, source, collisions[event])
            height = int64(0)
            while True:
                if max(n_trajectories, n_arrivals) == capacity or n_crossings + MAX_SURFACES > len(crossings):
                    return trajectories, crossings, arrivals, starts[:, :0].copy()
                trajectory, before = trajectories[n_trajectories], n_crossings
                height, n_crossings, n_arrivals = _follow(
                    mover, stack, height, world, surfaces, modes,
                    trajectory, n_trajectories - starts[0, event], crossings, n_crossings, arrivals, n_arrivals,
                )  # fmt: skip
                trajectory.first_crossing, trajectory.n_crossings = before - starts[1, event], n_crossings - before
                n_trajectories += n_crossings > before
                if height == 0:
                    break
                height -= 1
                stack[STACK_SIZE] = stack[height]
        starts[0, event + 1], starts[1, event + 1], starts[2, event + 1] = n_trajectories, n_crossings, n_arrivals
    return trajectories, crossings, arrivals, starts


def transport(visible: Table, collisions: Table, card: Card, conditions: Conditions) -> list[Table]:
    """The trajectories, their crossings, and the arrivals at the calorimeter, of each collision's particles."""
    surfaces, tracker, face = surfaces_of(card), card.tracker, card.calorimeter
    pixel_barrels = surfaces[(surfaces["sensor"] == PIXEL) & (surfaces["is_disk"] == 0)]
    numbers = (
        tracker.field, math.sinh(tracker.eta_max + _ETA_MARGIN), TRACKABLE * min(tracker.pt_min, _LOOPER_PT),
        pixel_barrels["position"][-1] - 1e-3, face.radius, face.half_length, conditions.material, len(card.barrels),
    )  # fmt: skip
    world = np.array(numbers, _WORLD)[()]
    capacity = 4 * len(visible) + MAX_SURFACES
    while True:
        *rows, starts = _transport(
            visible.rows, visible.offsets, collisions.rows, world, surfaces, secondaries.decay_modes(), capacity
        )
        if starts.size:
            return [Table(part[: offsets[-1]], offsets) for part, offsets in zip(rows, starts, strict=True)]
        capacity *= 2
