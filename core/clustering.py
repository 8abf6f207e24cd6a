"""Sequential-recombination jets in the E scheme (Cacciari, Salam and Soyez, JHEP 04 (2008) 063).

    d_ij = min(pT_i^2p, pT_j^2p) dR_ij^2 / R^2,    d_iB = pT_i^2p

Particles are sorted into rapidity strips at least R wide, so a search for a partner is one vectorised scan of three
strips. A jet's rapidity lies between its parents', so it can always take the slot of one of them. Partners are
refreshed lazily: a stale distance is still a lower bound, and is recomputed only when it becomes the smallest.
"""

import numpy as np

from tagbed.core import kinematics
from tagbed.core.compile import inline, int64, kernel, step
from tagbed.core.kinematics import Momentum
from tagbed.core.ranking import insert_falling
from tagbed.core.tables import Array

ANTI_KT, CAMBRIDGE_AACHEN, KT = -1, 0, 1

# A ghost is a four-momentum times this: it joins a jet and leaves it unchanged.
GHOST_SCALE = 1e-18

# A distance and a slot share one integer, the slot in the low bits, so that an integer minimum finds both.
_SLOT_MASK = 2**20 - 1
_NEVER = 2**63 - 1
_LAST_STRIP_RAPIDITY = 6.0
_SCAN = 8  # a scan runs on to a multiple of this, so that it fills whole vector registers


@inline
def vector_at(momenta: Array, i: int) -> Momentum:
    """Row i of an array of (E, px, py, pz)."""
    return momenta[i, 0], momenta[i, 1], momenta[i, 2], momenta[i, 3]


@inline
def put_vector(momenta: Array, i: int, p: Momentum) -> None:
    momenta[i, 0], momenta[i, 1], momenta[i, 2], momenta[i, 3] = p


@inline
def _packed(distance: float, slot: int) -> int:
    return (np.float64(distance).view(np.int64) & ~_SLOT_MASK) | slot  # type: ignore[return-value]


@inline
def _weight(p: Momentum, power: int) -> float:
    pt2 = max(p[1] * p[1] + p[2] * p[2], 1e-200)
    return 1.0 / pt2 if power < 0 else pt2 if power > 0 else 1.0


@inline
def _strip(rapidity: float, radius: float) -> int:
    return 1 + int((min(max(rapidity, -_LAST_STRIP_RAPIDITY), _LAST_STRIP_RAPIDITY) + _LAST_STRIP_RAPIDITY) / radius)


@step
def _nearest(y: Array, phi: Array, weight: Array, starts: Array, slot: int, radius: float, is_input: bool) -> int:
    """The smallest distance of `slot`, packed with its partner: itself for the beam.

    An input counts with its own weight alone, which leaves a pair of inputs to the one that decides their distance.
    """
    own_y, own_phi, own_weight = y[slot], phi[slot], weight[slot]
    strip = _strip(own_y, radius)
    best = _packed(own_weight * radius * radius, slot)
    first = starts[strip - 1]
    for other in range(np.uint64(first), np.uint64(first + ((starts[strip + 2] - first + _SCAN - 1) & -_SCAN))):
        dphi = np.pi - abs(np.pi - abs(phi[other] - own_phi))
        least = own_weight if is_input else min(own_weight, weight[other])
        distance = least * ((y[other] - own_y) ** 2 + dphi * dphi)
        best = min(best, _NEVER if np.int64(other) == slot else _packed(distance, int64(other)))
    return best


@inline
def _enter(tournament: Array, slot: int, value: int) -> None:
    node = np.uint64(len(tournament) // 2 + slot)
    while node > np.uint64(0):
        tournament[node] = value
        value = min(value, tournament[node ^ np.uint64(1)])
        node >>= np.uint64(1)


@inline
def _pruned(a: Momentum, b: Momentum, z_cut: float) -> Momentum:
    harder, softer = (a, b) if kinematics.pt(a) > kinematics.pt(b) else (b, a)
    return harder if kinematics.pt(softer) < z_cut * kinematics.pt(kinematics.add(a, b)) else kinematics.add(a, b)


@kernel
def merge_tree(momenta: Array, radius: float, power: int, z_cut: float, r_cut: float) -> tuple[Array, Array]:
    """Cluster rows of (E, px, py, pz), at most a million.

    Returns every node's momentum, the inputs first and then each merger in order, and the node that each was merged
    into, or -1 for a jet. A `z_cut` above 0 prunes (Ellis, Vermilion and Walsh, PRD 80 (2009) 051501): a merger wider
    than `r_cut` leaves out the momentum of a branch with less than that share of their pT.
    """
    n = len(momenta)
    nodes, child = np.empty((2 * n, 4)), np.empty(2 * n, np.int64)
    y, phi, weight = np.full(n + _SCAN, np.inf), np.zeros(n + _SCAN), np.ones(n + _SCAN)
    columns = np.empty((4, n))  # side by side, so that rapidity, azimuth and weight are found in vector registers
    node_at, partner_slot, partner_node = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n, np.int64)
    starts = np.zeros(_strip(np.inf, radius) + 3, np.int64)
    for i in range(n):
        put_vector(nodes, i, vector_at(momenta, i))
        columns[0, i], columns[1, i], columns[2, i], columns[3, i] = vector_at(momenta, i)
    rapidities, azimuths, weights, pz = columns[0], columns[1], columns[2], columns[3]
    for i in range(n):
        p = (rapidities[i], azimuths[i], weights[i], pz[i])
        rapidities[i], azimuths[i], weights[i] = kinematics.rapidity(p), kinematics.phi(p), _weight(p, power)
    for i in range(n):
        starts[_strip(rapidities[i], radius)] += 1
    for strip in range(1, len(starts)):
        starts[strip] += starts[strip - 1]
    for i in range(n):
        strip = _strip(rapidities[i], radius)
        starts[strip] -= 1
        slot = starts[strip]
        node_at[slot], y[slot], phi[slot], weight[slot] = i, rapidities[i], azimuths[i], weights[i]

    leaves = 2
    while leaves < n:
        leaves *= 2
    tournament = np.full(2 * leaves, _NEVER)
    n_nodes, n_searched = n, 0
    while n_searched < n or tournament[1] != _NEVER:
        is_input = n_searched < n
        if is_input:
            slot = n_searched
            n_searched += 1
        else:
            slot = tournament[1] & _SLOT_MASK
            other = partner_slot[slot]
            if node_at[other] == partner_node[slot]:
                if other == slot:
                    child[node_at[slot]] = -1
                else:
                    child[node_at[slot]] = child[node_at[other]] = n_nodes
                    a, b = vector_at(nodes, node_at[slot]), vector_at(nodes, node_at[other])
                    p = kinematics.add(a, b)
                    if z_cut > 0.0 and kinematics.delta_r2(y[slot], phi[slot], y[other], phi[other]) > r_cut * r_cut:
                        p = _pruned(a, b, z_cut)
                    put_vector(nodes, n_nodes, p)
                    merged_y = min(max(kinematics.rapidity(p), min(y[slot], y[other])), max(y[slot], y[other]))
                    if _strip(merged_y, radius) != _strip(y[slot], radius):
                        slot, other = other, slot
                    node_at[slot], y[slot], phi[slot] = n_nodes, merged_y, kinematics.phi(p)
                    weight[slot] = _weight(p, power)
                    n_nodes += 1
                node_at[other], y[other] = -1, np.inf
                _enter(tournament, other, _NEVER)
                if other == slot:
                    continue
        best = _nearest(y, phi, weight, starts, slot, radius, is_input)
        partner_slot[slot] = best & _SLOT_MASK
        partner_node[slot] = node_at[best & _SLOT_MASK]
        _enter(tournament, slot, (best & ~_SLOT_MASK) | slot)
    return nodes[:n_nodes], child[:n_nodes]


@kernel
def cluster(momenta: Array, radius: float, power: int, pt_min: float) -> tuple[Array, Array]:
    """The jets above pt_min as rows of (E, px, py, pz) in falling pT, and for each input its jet or -1."""
    nodes, child = merge_tree(momenta, radius, power, 0.0, 0.0)
    order, pts, n_jets = np.empty(len(nodes), np.int64), np.empty(len(nodes)), 0
    for node in range(len(nodes)):
        pts[node] = kinematics.pt(vector_at(nodes, node))
        if child[node] < 0 and pts[node] > pt_min:
            insert_falling(order, n_jets, node, pts)
            n_jets += 1
    jets, jet_of = np.empty((n_jets, 4)), np.full(len(nodes), -1)
    for jet in range(n_jets):
        put_vector(jets, jet, vector_at(nodes, order[jet]))
        jet_of[order[jet]] = jet
    for node in range(len(nodes) - 1, -1, -1):
        if child[node] >= 0:
            jet_of[node] = jet_of[child[node]]
    return jets, jet_of[: len(momenta)]
