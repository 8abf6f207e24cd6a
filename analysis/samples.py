"""The simulated samples of the search. Each belongs to one channel, and a generator filter keeps them apart."""

from dataclasses import replace
from typing import Any, NamedTuple

from tagbed.calib.axes import Axis
from tagbed.calib.methods import recipes

LUMINOSITY = 19_500.0  # 1/pb
CHANNELS = ("SL", "DL")

# The LHC and CMS in 2012. Jets are stored from 25 GeV, for the energy variations.
RUN_1 = {"generator.sqrt_s": 8000.0, "pileup.mean": 21.0, "reco.jet_radius": 0.5, "reco.jet_pt_min": 25.0}

TABLES = ("jets", "jet_labels", "electrons", "muons", "met", "variations")


class Process(NamedTuple):
    generated: str
    settings: dict[str, Any]
    events: tuple[int, int]  # in each channel, at the size standard
    draws: int  # of tags for each event: more where fewer pass


# ttbar is split by its jets from extra quarks. Those with two b jets come from the matrix element alone.
PROCESSES = {
    "ttH": Process("tth", {"higgs_decays": "bb"}, (6000, 2500), 6),
    "tt+lf": Process("ttbar", {"extra_jets": "light"}, (10_000, 5000), 200),
    "tt+cc": Process("ttbar", {"extra_jets": "cc"}, (5000, 2500), 60),
    "tt+b": Process("ttbar", {"extra_jets": "b"}, (3000, 1500), 20),
    "tt+bb": Process("ttbb", {"extra_jets": "bb", "ttbb_pt_min": 12.0, "ttbb_rapidity_max": 3.0}, (6000, 3000), 6),
    "tt+W/Z": Process("ttv", {}, (1000, 500), 30),
    "single t": Process("single_top", {}, (1000, 400), 100),
    "W/Z+jets": Process("w_jets", {"pt_hat_min": 80.0}, (200, 300), 1000),
}
SIGNAL, TOP_PAIRS = "ttH", tuple(name for name in PROCESSES if name.startswith("tt+") and "/" not in name)

_FILTERS = {
    "SL": {"decays": "leptonic", "leptons": 1, "lepton_pt_min": 28.0, "parton_leptons": 1, "jets": 5},
    "DL": {"decays": "dilepton", "leptons": 2, "lepton_pt_min": 18.0, "parton_leptons": 2, "jets": 4},
}
_SIGNAL_K_FACTOR = 1.056  # gives the paper's 130 fb at 8 TeV
_JETS = {"jet_pt_min": 24.0, "jet_radius": 0.5, "parton_lepton_pt_min": 9.0}


def sample(process: str, channel: str, sqrt_s: float = 8000.0) -> tuple[str, dict[str, Any]]:
    """Its name as a slice of a generated process, and its settings."""
    own = PROCESSES[process]
    generated = "z_jets" if (own.generated, channel) == ("w_jets", "DL") else own.generated
    generator = _FILTERS[channel] | _JETS | own.settings
    if (process, sqrt_s) == (SIGNAL, RUN_1["generator.sqrt_s"]):
        generator["k_factor"] = _SIGNAL_K_FACTOR
    return f"{generated} {process} {channel}", RUN_1 | {f"generator.{key}": value for key, value in generator.items()}


# For the transfer functions: all events with a lepton, and their soft jets too.
TRANSFER_JET_PT = 12.0
TRANSFER = RUN_1 | {
    "generator": {"decays": "semileptonic", "forced_taus": False, "higgs_decays": "bb"},
    "reco.jet_pt_min": TRANSFER_JET_PT,
}

# For IterativeFit on the same jets, of which it wants exactly two. So few events allow only wide pT bins.
_TWO_JETS = {
    f"generator.{key}": value for key, value in (_JETS | {"jets": 2, "jet_pt_min": 22.0, "jet_veto_pt": 32.0}).items()
}
DILEPTON = replace(
    recipes.DILEPTON,
    processes={
        name: {**own, **RUN_1, **_TWO_JETS} | ({"generator.pt_hat_min": 80.0} if name == "z_jets" else {})
        for name, own in recipes.DILEPTON.processes.items()
    },
    luminosity={"quick": 1.2, "standard": 7.0, "full": 19.5},
    alternatives={},
    tagger="csv",
)
PT_BINS = {
    size: Axis("pt", (25.0, *inner, 1000.0))
    for size, inner in (("quick", ()), ("standard", (65.0,)), ("full", (45.0, 65.0, 100.0)))
}
