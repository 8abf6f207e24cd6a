"""Inside a large jet: pruning, soft drop, subjets and N-subjettiness (CMS section 6).

Soft drop (Larkoski, Marzani, Soyez and Thaler, JHEP 05 (2014) 146) reclusters with Cambridge/Aachen, and undoes
mergers, following the harder branch, until min(pT1, pT2) > z (pT1 + pT2). N-subjettiness is equation 6,

    tau_N = sum_k pT_k min(dR_1k, ..., dR_Nk) / (R sum_k pT_k),

with axes that start as the exclusive kt subjets and move to the nearest minimum (Thaler and Van Tilburg,
JHEP 02 (2012) 093). Distances are in rapidity and azimuth.
"""

import math

import numpy as np

from tagbed.core import kinematics
from tagbed.core.clustering import CAMBRIDGE_AACHEN, KT, merge_tree, put_vector, vector_at
from tagbed.core.compile import int64, kernel
from tagbed.core.schema.collections import FAT_JETS, SUBJETS
from tagbed.core.schema.objects import JETS
from tagbed.core.tables import Array, Table
from tagbed.reco.jet_finding import Clustering

_JET = JETS.dtype

_Z_CUT = 0.1  # of both groomers, CMS's
_ALL = 10.0  # a radius that merges everything
_CONVERGED, _MAX_STEPS = 1e-4, 1000


@kernel
def pruned_mass(momenta: Array, jet_mass_over_pt: float) -> float:
    """With mergers vetoed beyond half the jet's opening angle 2 m / pT."""
    nodes, _ = merge_tree(momenta, _ALL, int64(CAMBRIDGE_AACHEN), _Z_CUT, jet_mass_over_pt)
    return kinematics.mass(vector_at(nodes, len(nodes) - 1))


@kernel
def soft_drop(momenta: Array) -> tuple[Array, Array]:
    """The two branches at which it stops, the harder first, and each input's branch or -1. There may be no branches."""
    nodes, child = merge_tree(momenta, _ALL, int64(CAMBRIDGE_AACHEN), 0.0, 0.0)
    parents, branch_of, branches = np.full((len(nodes), 2), -1), np.full(len(nodes), -1), np.empty((2, 4))
    for node in range(len(nodes) - 1):
        parents[child[node], int64(parents[child[node], 0] >= 0)] = node
    node = len(nodes) - 1
    while node >= len(momenta):
        harder, softer = parents[node, 0], parents[node, 1]
        if kinematics.pt(vector_at(nodes, harder)) < kinematics.pt(vector_at(nodes, softer)):
            harder, softer = softer, harder
        if (1.0 - _Z_CUT) * kinematics.pt(vector_at(nodes, softer)) > _Z_CUT * kinematics.pt(vector_at(nodes, harder)):
            put_vector(branches, 0, vector_at(nodes, harder))
            put_vector(branches, 1, vector_at(nodes, softer))
            branch_of[harder], branch_of[softer] = 0, 1
            for inner in range(node - 1, -1, -1):
                branch_of[inner] = max(branch_of[inner], branch_of[child[inner]])
            return branches, branch_of[: len(momenta)]
        node = harder
    return branches[:0], branch_of[: len(momenta)]


@kernel
def _minimise(points: Array, axes: Array) -> float:
    """Move rows of (y, phi, pT) to the weighted geometric medians of their points. Returns sum pT dR."""
    sums, total = np.empty((len(axes), 4)), 0.0
    for _ in range(_MAX_STEPS):
        sums.fill(0.0)
        total = moved = 0.0
        for y, phi, pt in zip(points[0], points[1], points[2]):  # noqa: B905
            nearest, least = 0, math.inf
            for k in range(len(axes)):
                distance2 = kinematics.delta_r2(y, phi, axes[k, 0], axes[k, 1])
                nearest, least = (k, distance2) if distance2 < least else (nearest, least)
            pull = pt / math.sqrt(least + _CONVERGED**2)
            sums[nearest, 0] += pull * (y - axes[nearest, 0])
            sums[nearest, 1] += pull * kinematics.delta_phi(phi, axes[nearest, 1])
            sums[nearest, 2] += pt
            sums[nearest, 3] += pull
            total += pt * math.sqrt(least)
        for k in range(len(axes)):
            dy, dphi = sums[k, 0] / (sums[k, 3] + 1e-300), sums[k, 1] / (sums[k, 3] + 1e-300)
            axes[k, 0], axes[k, 1], axes[k, 2] = axes[k, 0] + dy, kinematics.delta_phi(axes[k, 1], -dphi), sums[k, 2]
            moved += math.hypot(dy, dphi)
        if moved < _CONVERGED * len(axes):
            break
    return total


@kernel
def subjettiness(momenta: Array, radius: float) -> tuple[Array, Array]:
    """tau_1 to tau_3, and the axes of tau_2 as rows of (y, phi, pT). Fewer than N + 1 inputs have tau_N = 0."""
    nodes, child = merge_tree(momenta, _ALL, int64(KT), 0.0, 0.0)
    points, taus, two_axes, pt = np.empty((3, len(nodes))), np.zeros(3), np.zeros((2, 3)), 0.0
    for node in range(len(nodes)):
        p = vector_at(nodes, node)
        points[0, node], points[1, node], points[2, node] = kinematics.rapidity(p), kinematics.phi(p), kinematics.pt(p)
        pt += points[2, node] if node < len(momenta) else 0.0
    two_axes[0, 0] = two_axes[1, 0] = points[0, -1]
    two_axes[0, 1] = two_axes[1, 1] = points[1, -1]
    for count in range(1, min(len(momenta), 3) + 1):
        axes, n, undone = two_axes if count == 2 else np.empty((count, 3)), 0, len(nodes) - count + 1
        for node in range(undone):
            if child[node] < 0 or child[node] >= undone:
                axes[n, 0], axes[n, 1], n = points[0, node], points[1, node], n + 1
        taus[count - 1] = _minimise(points[:, : len(momenta)], axes) / (radius * pt)
    return taus, two_axes


@kernel
def _describe(
    jets: Array, jet_offsets: Array, momenta: Array, offsets: Array, is_ghost: Array, jet_of: Array, radius: float
) -> tuple[Array, Array, Array, Array]:
    rows, owners = np.zeros(2 * len(jets), _JET), np.empty(2 * len(jets), np.int64)
    starts, subjet_of = np.zeros(len(offsets), np.int64), np.full(len(jet_of), -1)
    for event in range(len(offsets) - 1):
        most, n_subjets = offsets[event + 1] - offsets[event], 0
        own, source = np.empty((most, 4)), np.empty(most, np.int64)
        for index in range(jet_offsets[event + 1] - jet_offsets[event]):
            jet, n = jets[jet_offsets[event] + index], 0
            for i in range(offsets[event], offsets[event + 1]):  # an event's ghosts come last
                if jet_of[i] == index:
                    put_vector(own, n, vector_at(momenta, i))
                    source[n], n = i, n + 1
            jet.pruned_mass = pruned_mass(own[: jet.n_constituents], np.float64(jet.mass / jet.pt))
            taus, axes = subjettiness(own[: jet.n_constituents], radius)
            first = int64(axes[1, 2] > axes[0, 2])
            jet.tau_1, jet.tau_2, jet.tau_3 = taus[0], taus[1], taus[2]
            jet.axis1_eta, jet.axis1_phi = axes[first, 0], axes[first, 1]
            jet.axis2_eta, jet.axis2_phi = axes[1 - first, 0], axes[1 - first, 1]

            branches, branch_of = soft_drop(own[:n])
            if len(branches):
                jet.soft_drop_mass = kinematics.mass(kinematics.add(vector_at(branches, 0), vector_at(branches, 1)))
            subjets = rows[starts[event] + n_subjets :]
            for k in range(len(branches)):
                kinematics.set_four_vector(subjets[k], vector_at(branches, k))
                subjets[k].raw_pt, owners[starts[event] + n_subjets + k] = subjets[k].pt, index
            for i in range(n):
                if branch_of[i] >= 0:
                    subjet_of[source[i]] = n_subjets + branch_of[i]
                    subjets[branch_of[i]].n_constituents += not is_ghost[source[i]]
            n_subjets += len(branches)
        starts[event + 1] = starts[event] + n_subjets
    return rows[: starts[-1]], owners[: starts[-1]], starts, subjet_of


def _widened(rows: Array, dtype: np.dtype[np.void]) -> Array:
    wider = np.zeros(len(rows), dtype)
    wider[list(_JET.names or ())] = rows
    return wider


def substructure(found: Clustering, radius: float) -> tuple[Clustering, Clustering]:
    """The jets with their substructure columns, from the uncorrected inputs; and their subjets."""
    inputs, momenta = found.inputs, found.inputs.momenta
    fat = Table(_widened(found.jets.rows, FAT_JETS.dtype), found.jets.offsets)
    rows, owners, starts, subjet_of = _describe(
        fat.rows, fat.offsets, momenta.rows, momenta.offsets, inputs.is_ghost, found.jet_of.rows, radius
    )
    subjets = Table(_widened(rows, SUBJETS.dtype), starts)
    subjets.rows["fat_jet"] = owners
    return Clustering(inputs, fat, found.jet_of), Clustering(inputs, subjets, Table(subjet_of, momenta.offsets))
