"""Labels of reconstructed jets: by ghost hadrons (CMS section 4.1), by cone (ATLAS b section 3) and by parton."""

import numpy as np

from tagbed.core import kinematics
from tagbed.core.compile import kernel
from tagbed.core.schema.collision import DECAYED, FINAL
from tagbed.core.schema.objects import JET_LABELS
from tagbed.core.species import HADRON_PT_MIN
from tagbed.core.tables import Array, Table
from tagbed.reco.overlap import nearest_within
from tagbed.reco.truth.jets import add_ghost, labelling_flavours

MATCHED_PT_MIN = 8.0  # GeV, of a particle jet that marks a jet as not from pileup
_MATCH, _CONE, _PARTON_CONE = 0.25, 0.3, 0.4
_TAU, _GLUON = 15, 21
_PARTON_PT_MIN = 1.0  # GeV; keeps the search short

_LABEL = JET_LABELS.dtype
_DIRECTION = np.dtype([("eta", "f4"), ("phi", "f4")])


@kernel
def _flavours(particles: Array, offsets: Array) -> Array:
    flavours = np.empty(len(particles), np.int8)
    for event in range(len(offsets) - 1):
        for i, flavour in enumerate(labelling_flavours(particles[offsets[event] : offsets[event + 1]])):
            flavours[offsets[event] + i] = flavour
    return flavours


def labelling_hadrons(particles: Table) -> tuple[Table, Array]:
    """The hadrons that enter the clustering as ghosts, and their flavours."""
    flavours = _flavours(particles.rows, particles.offsets)
    return particles.where(flavours > 0), flavours[flavours > 0]


@kernel
def _labels(
    jets: Array, offsets: Array, hadrons: Array, hadron_offsets: Array, flavours: Array, jet_of: Array,
    particles: Array, particle_offsets: Array, matches: Array, match_offsets: Array,
) -> Array:  # fmt: skip
    labels, every, probe = (
        np.zeros(len(jets), _LABEL),
        np.ones(len(jets) + len(matches), np.bool_),
        np.empty(1, _DIRECTION),
    )
    hardest = np.zeros(len(jets))
    for event in range(len(offsets) - 1):
        first, own = offsets[event], jets[offsets[event] : offsets[event + 1]]
        own_matches = matches[match_offsets[event] : match_offsets[event + 1]]
        for j in range(len(own)):
            match = nearest_within(own_matches, every, own[j], _MATCH)
            labels[first + j].true_pt, labels[first + j].is_pileup = (
                own_matches[match].pt if match >= 0 else 0.0,
                match < 0,
            )

        for particle in particles[particle_offsets[event] : particle_offsets[event + 1]]:
            code, p = abs(particle.pdg_id), kinematics.momentum_of(particle)
            is_tau = code == _TAU and particle.status in (FINAL, DECAYED)
            if (is_tau or code <= 5 or code == _GLUON) and kinematics.pt(p) > (
                HADRON_PT_MIN if is_tau else _PARTON_PT_MIN
            ):
                probe[0].eta, probe[0].phi = kinematics.eta(p), kinematics.phi(p)
                j = nearest_within(own, every, probe[0], _CONE if is_tau else _PARTON_CONE)
                if j >= 0 and is_tau:
                    labels[first + j].cone_flavour = _TAU
                elif j >= 0 and kinematics.pt(p) > hardest[first + j]:
                    labels[first + j].parton_flavour, hardest[first + j] = code, kinematics.pt(p)

        for i in range(hadron_offsets[event], hadron_offsets[event + 1]):
            if jet_of[i] >= 0:
                add_ghost(labels[first + jet_of[i]], flavours[i])
            p = kinematics.momentum_of(hadrons[i])
            probe[0].eta, probe[0].phi = kinematics.eta(p), kinematics.phi(p)
            j = nearest_within(own, every, probe[0], _CONE)
            if j >= 0 and labels[first + j].cone_flavour != 5:
                labels[first + j].cone_flavour = flavours[i]
    return labels


def jet_labels(
    jets: Table, hadrons: Table, flavours: Array, jet_of: Array, particles: Table, particle_jets: Table
) -> Table:
    """The labels of jets into which the labelling hadrons were clustered as `jet_of` says."""
    rows = _labels(
        jets.rows, jets.offsets, hadrons.rows, hadrons.offsets, flavours, jet_of,
        particles.rows, particles.offsets, particle_jets.rows, particle_jets.offsets,
    )  # fmt: skip
    return Table(rows, jets.offsets)
