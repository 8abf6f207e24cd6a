"""The hard processes by name, with their K factors.

A K factor is a higher-order cross section at 13 TeV over ours at leading order under the default settings. It is used
at every energy. docs/generator.md lists those cross sections; the factors for ttbb and for a boson with a jet are
round numbers of the usual size.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from tagbed.sim.hard import exact, qcd, resonances
from tagbed.sim.hard.reaction import Reaction
from tagbed.sim.hard.settings import HardSettings


@dataclass(frozen=True)
class Process:
    description: str
    reactions: Callable[[HardSettings], list[tuple[Reaction, float]]]  # each with its K factor
    # The values that settings may have for this process. The first stands in for "all".
    forced: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


def _ttbar(settings: HardSettings) -> list[tuple[Reaction, float]]:
    return [(qcd.top_pair(settings.top_mass), 1.608)]


CATALOGUE = {
    "dijet": Process("two-to-two QCD with five quark flavours", lambda _: [(qcd.dijet(), 1.0)]),
    "ttbar": Process("top-quark pairs, all decays", _ttbar),
    "ttbar_dilepton": Process("top-quark pairs with two leptons", _ttbar, {"decays": ("dilepton", "e_mu")}),
    "ttbar_semileptonic": Process("top-quark pairs with one lepton", _ttbar, {"decays": ("semileptonic",)}),
    "single_top": Process(
        "single top quarks: t channel and tW",
        lambda s: [(exact.t_channel(s.top_mass), 1.072), (exact.top_w(s.top_mass), 1.328)],
    ),
    "z_jets": Process("Z or photon to ee, mumu or tautau, with a jet of any flavour", lambda _: [(exact.z_jet(), 1.2)]),
    "w_jets": Process("W to a lepton and a neutrino, with a jet", lambda _: [(exact.w_jet(), 1.2)]),
    "w_charm": Process("the part of w_jets with a c quark, opposite in charge", lambda _: [(exact.w_charm(), 1.2)]),
    "diboson": Process(
        "WW, WZ and ZZ", lambda _: [(exact.w_pair(), 1.834), (exact.w_z(), 1.936), (exact.z_pair(), 1.722)]
    ),
    "tth": Process("top-quark pairs with a Higgs boson", lambda s: [(exact.top_pair_higgs(s.top_mass), 1.162)]),
    "ttbb": Process("top-quark pairs with two more b quarks", lambda s: [(exact.top_pair_bottom_pair(s), 1.5)]),
    "ttv": Process(
        "top-quark pairs with a W or a Z",
        lambda s: [(exact.top_pair_w(s.top_mass), 1.452), (exact.top_pair_z(s.top_mass), 1.285)],
    ),
    "graviton_hh": Process(
        "a heavy graviton to two Higgs bosons, each to bb",
        lambda s: [(resonances.graviton_to_higgs_pair(s.graviton_mass), 1.0)],
        {"higgs_decays": ("bb",)},
    ),
    "zprime_tt": Process(
        "a heavy Z' to a top-quark pair", lambda s: [(resonances.zprime_to_top_pair(s.zprime_mass, s.top_mass), 1.0)]
    ),
}
