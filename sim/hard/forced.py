"""Which decays of an event's W and Z bosons the settings allow, and what share of all decays that is."""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from tagbed.core.tables import Array
from tagbed.sim.hard.settings import Decays, HardSettings

# How a boson decays: to electrons, muons or taus, or without a charged lepton.
ELECTRON, MUON, TAU, OTHER = range(4)

# Branching fractions for each lepton flavour, with lepton universality (PDG 2022).
W_TO_LEPTON = 0.1086
Z_TO_LEPTONS = 0.033658

# For m_H = 125 GeV (LHC Higgs cross section working group, CERN-2017-002-M), by the PDG code of either product.
# Z gamma and s sbar, 0.18% together, are left out.
HIGGS_DECAYS = {5: 0.5824, 24: 0.2137, 21: 0.08187, 15: 0.06272, 4: 0.02891, 23: 0.02619, 22: 0.00227, 13: 0.00022}


class Modes(NamedTuple):
    """The allowed ways for the bosons of an event to decay."""

    combinations: Array  # [combination, boson]; the bosons in the order of their legs, a top quark standing for its W
    probabilities: Array


def _is_allowed(electrons: int, muons: int, taus: int, decays: Decays, forced_taus: bool) -> bool:
    leptons = electrons + muons + taus
    if decays == "all":
        return True
    return (forced_taus or taus == 0) and {
        "hadronic": leptons == 0,
        "leptonic": leptons >= 1,
        "semileptonic": leptons == 1,
        "dilepton": leptons == 2,
        "e_mu": (electrons, muons, taus) == (1, 1, 0),
    }[decays]


@cache
def allowed_modes(outgoing: tuple[int, ...], decays: Decays, forced_taus: bool) -> Modes:
    """The modes for these outgoing legs. Leptons among the legs count, and those from a Higgs boson will not."""
    codes = [abs(pdg_id) for pdg_id in outgoing]
    bosons = [(2, Z_TO_LEPTONS) if code == 23 else (1, W_TO_LEPTON) for code in codes if code in (6, 23, 24)]
    combinations, probabilities = [], []
    for modes in product((ELECTRON, MUON, TAU, OTHER), repeat=len(bosons)):
        counts, probability = [codes.count(11), codes.count(13), codes.count(15), 0], 1.0
        for mode, (leptons, fraction) in zip(modes, bosons, strict=True):
            counts[mode] += leptons
            probability *= 1.0 - 3.0 * fraction if mode == OTHER else fraction
        if _is_allowed(counts[ELECTRON], counts[MUON], counts[TAU], decays, forced_taus):
            combinations.append(modes)
            probabilities.append(probability)
    return Modes(np.array(combinations, np.int8).reshape(len(probabilities), len(bosons)), np.array(probabilities))


def allowed_share(outgoing: tuple[int, ...], settings: HardSettings) -> float:
    """The product of branching fractions that the forced decays of these legs stand for."""
    higgs = HIGGS_DECAYS[5] ** outgoing.count(25) if settings.higgs_decays == "bb" else 1.0
    return higgs * float(allowed_modes(outgoing, settings.decays, settings.forced_taus).probabilities.sum())
