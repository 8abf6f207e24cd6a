"""Two-to-two QCD in closed form, by colour flow.

Massless partons: Combridge, Kripfganz and Ranft, Phys. Lett. B 70 (1977) 234. Heavy quarks: Combridge, Nucl. Phys.
B 151 (1979) 429. Each sum is exact. It is shared among the colour flows as their planar amplitudes are.
"""

from functools import partial
from itertools import combinations

import numpy as np

from tagbed.core.tables import Array
from tagbed.sim.hard.reaction import Channel, Flow, Reaction, System

QUARKS = (1, 2, 3, 4, 5)

_GLUON_FUSION: tuple[Flow, Flow] = ((2, 0), (0, 1), (1, 3)), ((2, 1), (1, 0), (0, 3))
_ANNIHILATION: Flow = (2, 0), (1, 3)


def invariants(momenta: Array) -> tuple[Array, Array, Array]:
    """s, and (m^2 - t) / s and (m^2 - u) / s, for massless partons along the beams that give two legs of mass m."""
    first, second, energy, pz = momenta[:, 0, 0], momenta[:, 1, 0], momenta[:, 2, 0], momenta[:, 2, 3]
    return 4.0 * first * second, (energy - pz) / (2.0 * second), (energy + pz) / (2.0 * first)


def _heavy_pair_terms(mass: float, momenta: Array) -> Array:
    s, t, u = invariants(momenta)
    rho, squares = 4.0 * mass * mass / s, t * t + u * u
    fusion = (1.0 / (6.0 * t * u) - 3.0 / 8.0) * (squares + rho - rho * rho / (4.0 * t * u)) / squares
    return np.stack([fusion * u * u, fusion * t * t, 4.0 / 9.0 * (squares + rho / 2.0)])


def top_pair(mass: float) -> Reaction:
    """g g and q qbar to t tbar."""
    channels = [Channel((21, 21, 6, -6), flow, term) for term, flow in enumerate(_GLUON_FUSION)]
    channels += [Channel((quark, -quark, 6, -6), _ANNIHILATION, 2) for quark in QUARKS]
    return Reaction((System(mass), System(mass)), partial(_heavy_pair_terms, mass), channels, 2)


def _dijet_terms(momenta: Array) -> dict[str, Array]:
    _, t, u = invariants(momenta)  # in units of s, so both are positive and add up to 1
    t2, u2 = t * t, u * u
    gluons = 9.0 / 8.0 * (1.0 + t2 * t2 + u2 * u2)
    compton = 4.0 / (9.0 * u) + 1.0 / t2
    fusion = 1.0 / (6.0 * t * u) - 3.0 / 8.0
    t_channel, u_channel, s_channel = 4.0 / 9.0 * np.stack([(1.0 + u2) / t2, (1.0 + t2) / u2, t2 + u2])
    identical = 1.0 - 8.0 / (27.0 * t * u) / (t_channel + u_channel)
    same_flavour = 1.0 + 8.0 / 27.0 * u2 / t / (t_channel + s_channel)
    return {
        "gg st": gluons / t2,
        "gg su": gluons / u2,
        "gg tu": gluons / (t2 * u2),
        "qg st": compton * u2,
        "qg tu": compton,
        "fusion t": fusion * u2,
        "fusion u": fusion * t2,
        "t": t_channel,
        "s": s_channel,
        "qq t": t_channel * identical,
        "qq u": u_channel * identical,
        "qqbar t": t_channel * same_flavour,
        "qqbar s": s_channel * same_flavour,
    }


def _ring(*legs: int) -> Flow:
    return tuple(zip(legs, (*legs[1:], legs[0]), strict=True))


def dijet() -> Reaction:
    """Every scatter of gluons and five massless quarks. Identical outgoing partons carry their factor 1/2."""
    term = {name: index for index, name in enumerate(_dijet_terms(np.empty((0, 4, 4))))}
    exchange: Flow = (2, 1), (3, 0)
    crossed: Flow = (2, 0), (3, 1)
    opposite: Flow = (1, 0), (2, 3)

    # The conjugates of these are added below, so each ring of gluons comes in both directions, with half its term.
    channels = [
        Channel((21,) * 4, _ring(*order), term[name], 0.25)
        for name, order in (("gg st", (0, 1, 3, 2)), ("gg su", (0, 1, 2, 3)), ("gg tu", (0, 2, 1, 3)))
    ]
    for q in QUARKS:
        channels += [
            Channel((q, 21, q, 21), ((2, 3), (3, 1), (1, 0)), term["qg st"]),
            Channel((q, 21, q, 21), ((2, 1), (1, 3), (3, 0)), term["qg tu"]),
            Channel((q, q, q, q), exchange, term["qq t"], 0.5),
            Channel((q, q, q, q), crossed, term["qq u"], 0.5),
        ]
    for q, r in combinations(QUARKS, 2):
        channels += [Channel((q, r, q, r), exchange, term["t"]), Channel((q, -r, q, -r), opposite, term["t"])]
    channels += [channel.conjugate() for channel in channels]

    for q in QUARKS:
        channels += [
            Channel((21, 21, q, -q), _GLUON_FUSION[0], term["fusion t"]),
            Channel((21, 21, q, -q), _GLUON_FUSION[1], term["fusion u"]),
            Channel((q, -q, 21, 21), ((1, 3), (3, 2), (2, 0)), term["fusion t"], 32.0 / 9.0),
            Channel((q, -q, 21, 21), ((1, 2), (2, 3), (3, 0)), term["fusion u"], 32.0 / 9.0),
            Channel((q, -q, q, -q), opposite, term["qqbar t"]),
            Channel((q, -q, q, -q), _ANNIHILATION, term["qqbar s"]),
            *(Channel((q, -q, r, -r), _ANNIHILATION, term["s"]) for r in QUARKS if r != q),
        ]
    systems = System(0.0), System(0.0)
    return Reaction(systems, lambda p: np.stack(list(_dijet_terms(p).values())), channels, 2, pt_hat_min=30.0)
