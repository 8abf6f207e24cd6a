"""The samples of the methods on events with a lepton. Those with the same settings share cached events.

Pseudo-data are unweighted, so a background costs events in proportion to its cross section. Hence the leptons are
filtered in the generator and never come from taus, and a W or Z with jets is taken at high pT only.
"""

from dataclasses import replace
from typing import Any

from tagbed.calib.method import MUON_BLIND, Recipe

TABLES = ("jets", "electrons", "muons", "met")

# Soft jets from radiation and pileup rise above the thresholds, so the data have more light jets than simulated.
MORE_LIGHT_JETS = {"conditions.jet_energy_scale": 1.6}

_HADRONISATION: dict[str, dict[str, Any]] = {"hadronisation": {"generator.tune": "alternative"}}
_TOP_MASS: dict[str, dict[str, Any]] = {"top_mass": {"generator.top_mass": 173.5}}


def leptons(decays: str, count: int, pt_min: float, **generator: Any) -> dict[str, Any]:
    """Jets are stored from 18 GeV, so that an energy variation can raise them above a cut at 20."""
    forced = {"decays": decays, "forced_taus": False, "parton_leptons": count, "parton_lepton_pt_min": pt_min / 2}
    forced |= {"leptons": count, "lepton_pt_min": pt_min, "filter_eta_max": 2.5}
    return {f"generator.{key}": value for key, value in (forced | generator).items()} | {"reco.jet_pt_min": 18.0}


_E_MU, _TWO = leptons("e_mu", 2, 26.0), leptons("dilepton", 2, 24.0)
# Only events that are likely to show exactly four jets above 30 GeV meet the detector.
_ONE = leptons("semileptonic", 1, 29.0, jets=4, jet_pt_min=26.0, jet_veto_pt=37.0)

E_MU = Recipe(
    {"ttbar_dilepton": _E_MU, "single_top": _E_MU, "diboson": _E_MU},
    TABLES,
    {"quick": 0.8, "standard": 4.8, "full": 36.1},
    alternatives=_HADRONISATION,
)

DILEPTON = Recipe(
    {
        "ttbar_dilepton": _TWO,
        "z_jets": leptons("dilepton", 2, 24.0, pt_hat_min=130.0),
        "single_top": _TWO,
        "diboson": _TWO,
    },
    TABLES,
    {"quick": 0.17, "standard": 3.6, "full": 36.1},
    alternatives=_HADRONISATION | _TOP_MASS,
)

SINGLE_LEPTON = Recipe(
    {
        "ttbar_semileptonic": _ONE,
        "single_top": _ONE,
        "w_jets": _ONE | {"generator.pt_hat_min": 250.0},
    },
    TABLES,
    {"quick": 0.07, "standard": 1.35, "full": 35.9},
    alternatives=_TOP_MASS,
)

# The same events, in which CSVv2 picks the b jets while another tagger is studied.
SINGLE_LEPTON_CHARM = replace(SINGLE_LEPTON, helpers=("csvv2",), tagger="deepcsv")

_SOFT_MUON = leptons("semileptonic", 1, 25.0, muons=1, muon_pt_min=3.8, jets=1, jet_pt_min=19.0, jet_veto_pt=33.0)

W_CHARM = Recipe(
    {
        "w_charm": _SOFT_MUON | {"generator.muon_tries": 40, "generator.muon_share": 0.17},
        "ttbar_semileptonic": _SOFT_MUON,
        "single_top": _SOFT_MUON,
    },
    TABLES,
    {"quick": 0.1, "standard": 1.5, "full": 35.9},
    helpers=(MUON_BLIND,),
    tagger="deepcsv",
)
