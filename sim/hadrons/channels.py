"""Decay channels, by EvtGen's particle names. Those of antiparticles follow by charge conjugation.

Branching fractions are in percent, rounded from the Review of Particle Physics. Semileptonic ones are kept as they
stand, and the others are scaled to fill the rest, so unlisted modes are shared out in proportion. `l` is e and mu,
each with the stated fraction. In a V-A decay the first product is the one paired with the parent.

Most hadronic b decays are not measured one by one. They are written at quark level: `[d anti-u 2.0]` is a pair that
breaks into hadrons with the flavour rules of a string, one more than a Poisson number of this mean, or two more
if the pair is the whole channel. Those means are tuned to the charged multiplicity of Pythia 8's b-hadron
decays.
"""

_LIGHT = {
    "pi0": "98.82 gamma gamma, 1.18 gamma e+ e-",
    "eta": "39.4 gamma gamma, 32.6 pi0 pi0 pi0, 23.0 pi+ pi- pi0, 4.3 pi+ pi- gamma, 0.7 gamma e+ e-",
    "eta'": "42.5 eta pi+ pi-, 29.5 rho0 gamma, 22.4 eta pi0 pi0, 2.5 omega gamma, 2.3 gamma gamma",
    "rho0": "100 pi+ pi-",
    "rho+": "100 pi+ pi0",
    "omega": "89.2 pi+ pi- pi0, 8.4 pi0 gamma, 1.5 pi+ pi-",
    "phi": "49.1 K+ K-, 33.9 K_L0 K_S0, 15.4 pi+ pi- pi0, 1.3 eta gamma",
    "a_1+": "50 rho0 pi+, 50 rho+ pi0",
    "K0": "50 K_S0, 50 K_L0",
    "K*0": "66.7 K+ pi-, 33.3 K0 pi0",
    "K*+": "66.7 K0 pi+, 33.3 K+ pi0",
    "Delta++": "100 p+ pi+",
    "Delta+": "66.7 p+ pi0, 33.3 n0 pi+",
    "Delta0": "66.7 n0 pi0, 33.3 p+ pi-",
    "Delta-": "100 n0 pi-",
    "Sigma0": "100 Lambda0 gamma",
    "Sigma*+": "88 Lambda0 pi+, 6 Sigma+ pi0, 6 Sigma0 pi+",
    "Sigma*0": "88 Lambda0 pi0, 6 Sigma+ pi-, 6 Sigma- pi+",
    "Sigma*-": "88 Lambda0 pi-, 6 Sigma- pi0, 6 Sigma0 pi-",
    "Xi*0": "66.7 Xi- pi+, 33.3 Xi0 pi0",
    "Xi*-": "66.7 Xi0 pi-, 33.3 Xi- pi0",
    "tau-": """17.8 anti-nu_e e- nu_tau, 17.4 anti-nu_mu mu- nu_tau, 25.5 nu_tau rho-, 18.3 nu_tau a_1-,
        10.8 nu_tau pi-, 2.7 nu_tau pi- pi+ pi- pi0, 1.9 nu_tau omega pi-, 1.4 nu_tau K*-, 1.1 nu_tau pi- pi0 pi0 pi0,
        0.7 nu_tau K-, 0.5 nu_tau omega pi- pi0, 0.4 nu_tau anti-K0 pi- pi0, 0.3 nu_tau K- pi+ pi-, 0.3 nu_tau K- K0,
        0.15 nu_tau K- K+ pi-, 0.15 nu_tau eta pi- pi0, 0.1 nu_tau pi- pi- pi- pi+ pi+""",
}

_CHARM = {
    "D0": """3.55 l+ nu_l K-, 2.45 l+ nu_l K*-, 0.3 l+ nu_l pi-, 0.2 l+ nu_l rho-,
        11.2 K- rho+, 8.0 K- a_1+, 6.5 K*- rho+, 5.5 K*- pi+, 3.95 K- pi+, 5.0 anti-K0 pi+ pi- pi0, 3.4 K- pi+ omega,
        3.3 anti-K*0 pi0, 3.0 K- pi+ pi+ pi-, 2.7 K- pi+ pi0 pi0, 2.4 anti-K0 pi0, 2.2 anti-K0 omega,
        2.0 anti-K0 pi+ pi- pi0 pi0, 2.0 anti-K0 eta pi0, 1.9 anti-K0 eta', 1.9 K- pi+ eta, 1.7 anti-K0 omega pi0,
        1.5 anti-K*0 rho0, 1.5 anti-K0 pi0 pi0 pi0, 1.5 pi+ pi- pi0, 1.3 anti-K0 rho0, 1.2 anti-K0 pi+ pi-,
        1.0 anti-K0 eta, 1.0 K- pi+ pi0, 1.0 anti-K0 pi0 pi0, 1.0 K- pi+ pi0 pi0 pi0, 1.0 K- pi+ pi+ pi- pi0,
        1.0 pi+ pi- pi0 pi0, 0.8 anti-K0 phi, 0.75 pi+ pi- pi+ pi-, 0.6 K- pi+ eta', 0.6 K*+ K-,
        0.5 anti-K0 pi+ pi- pi+ pi-, 0.4 K+ K-, 0.4 pi+ pi- pi+ pi- pi0, 0.25 K+ K- pi+ pi-, 0.15 pi+ pi-""",
    "D+": """8.8 l+ nu_l anti-K0, 6.3 l+ nu_l anti-K*0, 0.4 l+ nu_l pi0, 0.25 l+ nu_l rho0, 0.2 l+ nu_l omega,
        0.15 l+ nu_l eta, 12.0 anti-K0 rho+, 8.4 K- pi+ pi+, 7.0 anti-K0 a_1+, 4.0 anti-K*0 rho+, 3.6 K- pi+ pi+ pi0,
        3.1 anti-K0 pi+, 2.7 anti-K0 pi+ pi+ pi-, 2.6 anti-K0 pi+ eta, 2.3 anti-K0 pi+ pi0 pi0, 2.2 anti-K0 pi+ pi0,
        1.6 anti-K*0 pi+, 1.5 anti-K0 pi+ pi+ pi- pi0, 1.4 anti-K0 pi+ omega, 1.2 pi+ pi+ pi- pi0,
        1.1 anti-K0 pi+ pi0 pi0 pi0, 1.0 K*+ anti-K0, 0.7 K+ K- pi+, 0.7 K+ K- pi+ pi0, 0.6 K+ anti-K0, 0.6 phi pi+,
        0.6 K- pi+ pi+ pi+ pi-, 0.5 eta' pi+, 0.5 pi+ pi0 pi0, 0.4 eta pi+, 0.3 pi+ pi+ pi-, 0.12 pi+ pi0""",
    "D_s+": """2.4 l+ nu_l phi, 2.4 l+ nu_l eta, 0.8 l+ nu_l eta', 0.4 l+ nu_l K0, 0.25 l+ nu_l K*0,
        5.3 tau+ nu_tau, 0.54 mu+ nu_mu, 8.9 eta rho+, 7.0 K*+ anti-K*0, 5.8 eta' rho+, 5.6 phi rho+, 4.5 phi pi+,
        3.9 eta' pi+, 3.9 K+ anti-K*0, 3.1 eta pi+ pi+ pi-, 3.0 K+ anti-K0, 3.0 K*+ anti-K0, 2.8 omega pi+ pi0,
        2.8 eta pi+ pi0 pi0, 1.7 eta pi+, 1.6 omega pi+ pi+ pi-, 1.2 phi pi+ pi+ pi-, 1.1 pi+ pi+ pi-,
        1.0 K+ pi+ pi- pi0, 1.0 K0 pi+ pi0, 0.8 pi+ pi+ pi+ pi- pi-, 0.6 K+ pi+ pi-, 0.6 K+ K- pi+, 0.5 pi+ pi0 pi0""",
    "Lambda_c+": """3.6 l+ nu_l Lambda0, 0.35 l+ nu_l n0, 7.1 Lambda0 pi+ pi0, 6.3 p+ K- pi+, 4.5 p+ K- pi+ pi0,
        4.5 Sigma+ pi+ pi-, 3.9 p+ anti-K0 pi0, 3.6 n0 anti-K0 pi+, 3.6 Lambda0 pi+ pi+ pi-, 3.5 Sigma0 pi+ pi0,
        3.2 p+ anti-K0, 3.2 p+ anti-K0 pi+ pi-, 2.1 Sigma- pi+ pi+ pi0, 1.9 Sigma- pi+ pi+, 1.9 n0 K- pi+ pi+,
        1.8 Lambda0 pi+ eta, 1.7 Sigma+ omega, 1.7 n0 anti-K0 pi+ pi0, 1.5 Lambda0 pi+ omega, 1.3 Lambda0 pi+,
        1.3 Sigma0 pi+, 1.2 Sigma+ pi0, 1.1 Sigma0 pi+ pi+ pi-, 0.6 Xi- K+ pi+, 0.55 Xi0 K+""",
    "Xi_c+": "7 l+ nu_l Xi0, 60 Xi0 [u anti-d 1.3], 26 Sigma+ [s anti-d 1.0]",
    "Xi_c0": "2.5 l+ nu_l Xi-, 60 Xi- [u anti-d 1.3], 35 Lambda0 [s anti-d 1.0]",
    "D*0": "64.7 D0 pi0, 35.3 D0 gamma",
    "D*+": "67.7 D0 pi+, 30.7 D+ pi0, 1.6 D+ gamma",
    "D_s*+": "94.2 D_s+ gamma, 5.8 D_s+ pi0",
    "D_0*0": "66.7 D+ pi-, 33.3 D0 pi0",
    "D_0*+": "66.7 D0 pi+, 33.3 D+ pi0",
    "D_10": "66.7 D*+ pi-, 33.3 D*0 pi0",
    "D_1+": "66.7 D*0 pi+, 33.3 D*+ pi0",
    "D_2*0": "40 D+ pi-, 27 D*+ pi-, 20 D0 pi0, 13 D*0 pi0",
    "D_2*+": "40 D0 pi+, 27 D*0 pi+, 20 D+ pi0, 13 D*+ pi0",
    "D_s0*+": "100 D_s+ pi0",
    "D_s1+": "48 D_s*+ pi0, 18 D_s+ gamma, 4.3 D_s+ pi+ pi-",
    "D_s2*+": "50 D+ K0, 50 D0 K+",
    "eta_c": "35 [u anti-u 2.5], 35 [d anti-d 2.5], 30 [s anti-s 2.0]",
    "J/psi": "5.97 l+ l-, 34 [u anti-u 2.5], 34 [d anti-d 2.5], 20 [s anti-s 2.0]",
}


def _b_meson(spectator: str, charmed: str) -> str:
    """The decays of b with a spectator antiquark, which ends in the given 0-, 1-, 0+, 1+ and 2+ charmed mesons."""
    d, d_star, d_0, d_1, d_2 = charmed.split()
    return f"""2.3 anti-nu_l l- {d}, 5.7 anti-nu_l l- {d_star}, 0.9 anti-nu_l l- {d_0}, 1.3 anti-nu_l l- {d_1},
        0.7 anti-nu_l l- {d_2}, 0.9 anti-nu_tau tau- {d}, 1.7 anti-nu_tau tau- {d_star},
        14 {d} [d anti-u 2.6], 22 {d_star} [d anti-u 2.5], 2 {d_0} [d anti-u 1.6], 2 {d_1} [d anti-u 1.6],
        2 {d_2} [d anti-u 1.6], 3 {d} [s anti-u 1.8], 1 D*0 [d {spectator} 2.0], 1 D0 [d {spectator} 2.0],
        0.9 {d} D_s-, 0.8 {d} D_s*-, 0.8 {d_star} D_s-, 1.8 {d_star} D_s*-,
        3.3 D_s- [c {spectator} 1.8], 3.3 D_s*- [c {spectator} 1.8],
        1.2 {d} anti-D0 [s anti-u 0.5], 1.2 {d} anti-D*0 [s anti-u 0.4], 1.2 {d_star} anti-D0 [s anti-u 0.4],
        2.2 {d_star} anti-D*0 [s anti-u 0.3], 1.5 {d} D- [s anti-d 0.5], 1.2 {d} D*- [s anti-d 0.4],
        1.5 {d_star} D- [s anti-d 0.4], 2.2 {d_star} D*- [s anti-d 0.3],
        1.1 J/psi [s {spectator} 1.0], 0.9 eta_c [s {spectator} 1.0],
        3.5 Lambda_c+ [anti-ud_0 {spectator} 1.2] pi-, 1.5 pi- [u {spectator} 3.0]"""


def _b_baryon(charmed: str, strange: str) -> str:
    return f"""10.2 anti-nu_l l- {charmed}, 2.5 anti-nu_tau tau- {charmed}, 55 {charmed} [d anti-u 3.4],
        3 {charmed} [s anti-u 2.2], 4 {charmed} D_s-, 5 {charmed} D_s*-, 4 {charmed} anti-D*0 [s anti-u 0.3],
        4 {charmed} D*- [s anti-d 0.3], 1 J/psi {strange} [u anti-u 0.5]"""


_BOTTOM = {
    "anti-B0": _b_meson("anti-d", "D+ D*+ D_0*+ D_1+ D_2*+"),
    "B-": _b_meson("anti-u", "D0 D*0 D_0*0 D_10 D_2*0"),
    "anti-B_s0": _b_meson("anti-s", "D_s+ D_s*+ D_s0*+ D_s1+ D_s2*+"),
    "Lambda_b0": _b_baryon("Lambda_c+", "Lambda0"),
    "Xi_b0": _b_baryon("Xi_c+", "Xi0"),
    "Xi_b-": _b_baryon("Xi_c0", "Xi-"),
    "B_c-": "2 anti-nu_l l- J/psi, 35 J/psi [d anti-u 2.0], 25 eta_c [d anti-u 2.0], 36 D_s*- [c anti-c 0.0]",
    "B*0": "100 B0 gamma",
    "B*+": "100 B+ gamma",
    "B_s*0": "100 B_s0 gamma",
    "Upsilon": "2.5 l+ l-, 2.6 tau+ tau-, 35 [u anti-u 6.0], 35 [d anti-d 6.0], 22 [s anti-s 6.0]",
}

CHANNELS = _LIGHT | _CHARM | _BOTTOM

# x = Delta m / Gamma (PDG 2022).
MIXING = {511: 0.769, 531: 27.0}
