"""The free parameters of the shower, the underlying event and the strings."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Tune:
    """Masses and momenta are in GeV.

    "Monash" marks a value of Skands, Carrazza and Rojo, Eur. Phys. J. C 74 (2014) 3024. The others are tuned to
    Pythia 8 with that tune, on the observables of `tagbed validate generator`.
    """

    alpha_s: float = 0.139  # of the shower, at the Z mass, for five flavours at every scale
    final_cutoff: float = 0.5  # in pT; Monash
    initial_cutoff: float = 1.0
    screening: float = 2.0  # of initial-state radiation; Monash
    gluon_splitting: float = 1.1  # factor on g -> cc and g -> bb

    pt0: float = 2.4  # screening of further interactions at 13 TeV
    interaction_factor: float = 1.55  # on their cross section, for the initial-state radiation that they lack
    beside_hard: float = 0.72  # further factor beside a hard process, whose own radiation is there
    pt0_growth: float = 0.215  # its power of sqrt(s); Monash
    overlap_power: float = 1.85  # the protons' overlap is exp(-b^power); Monash
    reconnection: float = 6.0  # an interaction is reconnected with probability 1 / (1 + (pT / this)^2)
    sea_softness: float = 6.0  # a sea remnant's share of the beam goes as a uniform number to this power
    non_diffractive: float = 0.722  # share of the inelastic cross section, as in Pythia
    double_diffractive: float = 0.41  # share of diffraction, as in Pythia
    diffractive_reach: float = 0.4  # the largest excited mass over sqrt(s)
    diffractive_kick: float = 0.28  # in px and in py

    lund_a: float = 0.78
    lund_b: float = 0.98  # in 1 / GeV^2; Monash
    diquark_a: float = 0.97  # added to a for a diquark; Monash
    bowler_charm: float = 1.15
    bowler_bottom: float = 0.9
    kick: float = 0.335 / 2**0.5  # of a new quark, in each transverse direction; Monash
    stop_mass: float = 1.6  # a string this far above its lightest two hadrons gives its last two
    join_margin: float = 0.4  # and no step may leave it less than this far above

    strangeness: float = 0.222  # s over u
    diquarks: float = 0.105  # diquark over quark pairs, before the SU(6) weights
    strange_diquarks: float = 0.915  # further factor for each s in a diquark; Monash
    vector_diquarks: float = 0.0275  # spin 1 over spin 0, for each spin state; Monash
    heavy_baryons: float = 0.6  # in place of the SU(6) weight, for c and b
    vector_light: float = 0.5  # vector over pseudoscalar mesons; Monash, as are the next five
    vector_strange: float = 0.55
    vector_charm: float = 0.88
    vector_bottom: float = 2.2
    eta: float = 0.6
    eta_prime: float = 0.12

    # Factors on the rates of the decay tables and flavour rules.
    b_semileptonic: float = 1.0
    c_semileptonic: float = 1.0
    k0s_rate: float = 1.0
    lambda_rate: float = 1.0


TUNES = {
    "default": Tune(),
    # Stands in for a second generator. It is no fit to one: it moves the same way as angular-ordered showers with
    # cluster hadronisation tend to, with fewer particles in gluon jets and softer b hadrons.
    "alternative": replace(
        Tune(),
        alpha_s=0.126,
        final_cutoff=0.8,
        gluon_splitting=1.3,
        lund_a=0.9,
        lund_b=0.75,
        bowler_bottom=1.1,
        strangeness=0.25,
        diquarks=0.09,
        vector_charm=1.2,
        reconnection=4.5,
    ),
}
