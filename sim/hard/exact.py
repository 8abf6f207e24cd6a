"""Reactions whose squared amplitudes come from the recursion of `tagbed.sim.amplitudes`.

Flavours that share an amplitude are evaluated once. Quarks mix by the Cabibbo angle alone.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tagbed.core.tables import Array
from tagbed.sim.amplitudes.program import Parameters, amplitude
from tagbed.sim.couplings import BOTTOM_MASS, CABIBBO, HIGGS_MASS, W_MASS, W_WIDTH, Z_MASS, Z_WIDTH
from tagbed.sim.hard.reaction import Channel, Reaction, System
from tagbed.sim.hard.settings import HardSettings

Legs = tuple[int, ...]

# Flavours and their factors. All share the amplitude of the first.
Family = Sequence[tuple[Legs, float]]

_UP, _DOWN, _LIGHT = (2, 4), (1, 3, 5), (1, 2, 3, 4)
_LEPTONS = (11, 13, 15)
_DOUBLETS = ((2, 1, 1.0 - CABIBBO), (4, 3, 1.0 - CABIBBO), (2, 3, CABIBBO), (4, 1, CABIBBO))


def _reaction(
    systems: tuple[System, System], families: Iterable[Family], parameters: Parameters, conjugates: bool = False
) -> Reaction:
    amplitudes, channels, first_term = [], [], 0
    for family in families:
        amplitudes.append(amplitude(family[0][0], parameters))
        for term, flow in enumerate(amplitudes[-1].flows, first_term):
            channels += [Channel(legs, flow, term, factor) for legs, factor in family]
        first_term += len(amplitudes[-1].flows)
    if conjugates:
        channels += [channel.conjugate() for channel in channels]

    def terms(momenta: Array) -> Array:
        return np.concatenate([each.by_flow(momenta) for each in amplitudes])

    return Reaction(systems, terms, channels, amplitudes[0].alpha_s_power)


def _doublets(legs: Callable[[int, int], Legs]) -> Family:
    return [(legs(up, down), factor) for up, down, factor in _DOUBLETS]


def _annihilation(quarks: Legs, outgoing: Legs, factor: float = 1.0) -> Family:
    return [((quark, -quark, *outgoing), factor) for quark in quarks]


def t_channel(top_mass: float) -> Reaction:
    """Single top quarks by W exchange, with five flavours."""
    families = _doublets(lambda u, d: (u, 5, 6, d)), _doublets(lambda u, d: (-d, 5, 6, -u))
    reaction = _reaction((System(top_mass), System(0.0)), families, Parameters(top_mass), conjugates=True)
    return replace(reaction, scale=top_mass)


def top_w(top_mass: float) -> Reaction:
    families = [[((21, 5, 6, -24), 1.0)]]
    return _reaction((System(top_mass), System(W_MASS)), families, Parameters(top_mass), conjugates=True)


def w_jet() -> Reaction:
    """A W boson above 20 GeV that decays to leptons, and one parton."""
    families = [
        [((a, b, lepton + 1, -lepton, jet), factor) for lepton in _LEPTONS for (a, b, jet), factor in _doublets(legs)]
        for legs in (lambda u, d: (u, 21, d), lambda u, d: (-d, 21, -u), lambda u, d: (u, -d, 21))
    ]
    systems = System(0.0, 0.0, 20.0, W_MASS, W_WIDTH), System(0.0)
    reaction = _reaction(systems, families, Parameters(widths=True), conjugates=True)
    return replace(reaction, pt_hat_min=20.0, pair_parent=24)


def w_charm() -> Reaction:
    """The part of `w_jet` whose parton is a c quark or antiquark."""
    reaction = w_jet()
    return replace(reaction, channels=[channel for channel in reaction.channels if abs(channel.pdg_ids[-1]) == 4])


def z_jet() -> Reaction:
    """A pair of charged leptons above 50 GeV, from a Z boson or a photon, and one parton."""
    families = [
        [((a, b, lepton, -lepton, jet), 1.0) for lepton in _LEPTONS for a, b, jet in partons]
        for quarks in (_UP, _DOWN)
        for partons in (
            [(q, 21, q) for q in quarks],
            [(-q, 21, -q) for q in quarks],
            [(q, -q, 21) for q in quarks],
        )
    ]
    # The mass is sampled wider than the peak, for the photon's sake.
    systems = System(0.0, 0.0, 50.0, Z_MASS, 1.5 * Z_WIDTH), System(0.0)
    return replace(_reaction(systems, families, Parameters(widths=True)), pt_hat_min=20.0, pair_parent=23)


def w_pair() -> Reaction:
    families = (_annihilation(quarks, (24, -24)) for quarks in (_UP, _DOWN[:2]))
    return _reaction((System(W_MASS), System(W_MASS)), families, Parameters())


def w_z() -> Reaction:
    families = [_doublets(lambda u, d: (u, -d, 24, 23))]
    return _reaction((System(W_MASS), System(Z_MASS)), families, Parameters(), conjugates=True)


def z_pair() -> Reaction:
    families = (_annihilation(quarks, (23, 23), 0.5) for quarks in (_UP, _DOWN))
    return _reaction((System(Z_MASS), System(Z_MASS)), families, Parameters())


def _with_top_pair(top_mass: float, system: System, others: Legs, quarks: tuple[Legs, ...]) -> Reaction:
    outgoing = 6, -6, *others
    families = [[((21, 21, *outgoing), 1.0)], *(_annihilation(alike, outgoing) for alike in quarks)]
    return _reaction((System(top_mass, top_mass), system), families, Parameters(top_mass, BOTTOM_MASS))


def top_pair_higgs(top_mass: float) -> Reaction:
    return _with_top_pair(top_mass, System(HIGGS_MASS), (25,), (_LIGHT,))


def top_pair_z(top_mass: float) -> Reaction:
    return _with_top_pair(top_mass, System(Z_MASS), (23,), (_UP, _DOWN[:2]))


def top_pair_w(top_mass: float) -> Reaction:
    families = [_doublets(lambda u, d: (u, -d, 6, -6, 24))]
    return _reaction((System(top_mass, top_mass), System(W_MASS)), families, Parameters(top_mass), conjugates=True)


def _bottom_cuts(settings: HardSettings, momenta: Array) -> Array:
    energy, px, py, pz = momenta[:, 4:].transpose(2, 1, 0)
    pt = np.sqrt(px * px + py * py)
    rapidity = np.arctanh(pz / energy)
    delta_phi = np.arctan2(px[0] * py[1] - py[0] * px[1], px[0] * px[1] + py[0] * py[1])
    apart = (rapidity[0] - rapidity[1]) ** 2 + delta_phi**2 > settings.ttbb_delta_r_min**2
    return np.asarray(apart & np.all((pt > settings.ttbb_pt_min) & (np.abs(rapidity) < settings.ttbb_rapidity_max), 0))


def top_pair_bottom_pair(settings: HardSettings) -> Reaction:
    """t tbar b bbar in QCD, with four flavours and massive b quarks."""
    reaction = _with_top_pair(settings.top_mass, System(BOTTOM_MASS, BOTTOM_MASS), (5, -5), (_LIGHT,))
    return replace(reaction, cuts=partial(_bottom_cuts, settings))
