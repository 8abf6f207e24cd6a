"""The settings of the hard process."""

from typing import Literal, Self

from pydantic import Field, model_validator

from tagbed.core.settings import Section
from tagbed.sim.couplings import TOP_MASS

Decays = Literal["all", "hadronic", "leptonic", "semileptonic", "dilepton", "e_mu"]


class HardSettings(Section):
    sqrt_s: float = Field(default=13000.0, ge=1800, le=14000, description="collision energy in GeV")
    top_mass: float = Field(default=TOP_MASS, ge=150, le=200, description="top-quark mass in GeV")
    graviton_mass: float = Field(default=2000.0, ge=300, le=6000, description="mass in GeV for graviton_hh")
    zprime_mass: float = Field(default=2000.0, ge=500, le=6000, description="mass in GeV for zprime_tt")

    k_factor: float | None = Field(
        default=None, gt=0, description="factor on the leading-order cross section; unset: the process's own"
    )
    fixed_scale: float | None = Field(
        default=None, ge=10, le=5000, description="renormalisation and factorisation scale in GeV; unset: running"
    )

    pt_hat_min: float | None = Field(
        default=None,
        ge=0,
        description="least pT of the hard scatter in GeV; unset: 30 for dijets, 20 for a W or Z with a jet, else 0",
    )
    pt_hat_max: float | None = Field(default=None, gt=0, description="greatest pT of the hard scatter in GeV")
    pt_hat_sampling: Literal["natural", "flat", "log"] = Field(
        default="natural", description="natural: equal weights; flat, log: weighted events, even in pT or in ln pT"
    )
    bottom_bias: float = Field(
        default=1.0, ge=1, le=1e4, description="how much more often to draw a scatter that gives a b quark"
    )
    charm_bias: float = Field(
        default=1.0, ge=1, le=1e4, description="how much more often to draw a scatter that gives a c quark and no b"
    )
    bottom_pairs: bool = Field(default=False, description="draw only the scatters that give a b quark and antiquark")

    ttbb_pt_min: float = Field(default=20.0, ge=0, le=500, description="least pT in GeV of each extra b quark in ttbb")
    ttbb_rapidity_max: float = Field(default=2.5, ge=0.5, description="greatest |y| of each extra b quark in ttbb")
    ttbb_delta_r_min: float = Field(default=0.4, ge=0, le=3, description="least distance between those two quarks")

    decays: Decays = Field(
        default="all",
        description="charged leptons from W and Z bosons: all (any number), hadronic (0), leptonic (1 or more), "
        "semileptonic (1), dilepton (2), e_mu (an electron and a muon)",
    )
    forced_taus: bool = Field(default=True, description="whether the leptons that `decays` asks for may be taus")
    higgs_decays: Literal["all", "bb"] = Field(default="all", description="decays of the Higgs boson")

    parton_leptons: int = Field(
        default=0, ge=0, le=4, description="keep events with this many e, mu or tau in acceptance before the shower"
    )
    parton_lepton_pt_min: float = Field(default=20.0, ge=0, description="least pT in GeV of those leptons")
    parton_lepton_eta_max: float = Field(default=2.8, gt=0, description="greatest |eta| of those leptons")

    @model_validator(mode="after")
    def _pt_hat_range_is_not_empty(self) -> Self:
        if self.pt_hat_max is not None and self.pt_hat_max <= (self.pt_hat_min or 0.0):
            raise ValueError("pt_hat_max must be above pt_hat_min")
        return self
