"""The settings of the generator."""

from dataclasses import replace
from typing import Literal, Self

from pydantic import Field, model_validator

from tagbed.sim.hard.settings import HardSettings
from tagbed.sim.tune import TUNES, Tune


class GeneratorSettings(HardSettings):
    engine: Literal["tagbed", "pythia"] = Field(
        default="tagbed", description="what showers and hadronises the hard process; pythia needs tagbed[pythia]"
    )
    tune: Literal["default", "alternative"] = Field(
        default="default", description="default: tuned to Pythia 8; alternative: stands in for a second generator"
    )

    gluon_splitting: float = Field(default=1.0, ge=0, le=4, description="factor on g -> cc and g -> bb in the shower")
    bowler_bottom: float = Field(
        default=1.0, ge=0.2, le=3, description="factor on Bowler's r_b; larger gives softer b hadrons"
    )
    vector_charm: float = Field(
        default=1.0, ge=0, le=5, description="factor on the ratio of D* to D; larger gives more D0 and fewer D+"
    )
    b_semileptonic: float = Field(default=1.0, ge=0, le=2, description="factor on b hadrons' decays to e and mu")
    c_semileptonic: float = Field(default=1.0, ge=0, le=2, description="factor on c hadrons' decays to e and mu")
    k0s_rate: float = Field(default=1.0, ge=0, le=1.5, description="factor on the share of K0 that are K0S")
    lambda_rate: float = Field(default=1.0, ge=0, le=1.5, description="factor on Lambda and Sigma0 from strings")

    leptons: int = Field(
        default=0, ge=0, le=4, description="keep events with this many e or mu from W, Z, H or their taus"
    )
    lepton_pt_min: float = Field(default=20.0, ge=0, description="least pT in GeV of those leptons")
    heavy_flavour: Literal[0, 4, 5] = Field(
        default=0, description="keep events with a b hadron (5), or with a c or b hadron (4)"
    )
    heavy_flavour_pt_min: float = Field(default=5.0, ge=0, description="least pT in GeV of that hadron")
    muons: int = Field(
        default=0,
        ge=0,
        le=2,
        description="keep events with a muon from a c or b hadron (1; dijet_muon does), or two within 1.6 in Delta R",
    )
    muon_pt_min: float = Field(default=4.5, ge=0, description="least pT in GeV of those muons")
    muon_tries: int = Field(
        default=1, ge=1, le=1000, description="decays of each collision tried for a filter; above 1: weighted events"
    )
    muon_share: float = Field(
        default=0.0, ge=0, le=1, description="share of passing tries up to which events are unweighted again"
    )
    jets: int = Field(default=0, ge=0, le=10, description="keep events with this many particle jets or more")
    jet_pt_min: float = Field(default=25.0, ge=10, description="least pT in GeV of those jets")
    jet_veto_pt: float | None = Field(
        default=None, ge=10, description="and with no more than that many above this pT in GeV"
    )
    jet_radius: float = Field(default=0.4, ge=0.2, le=1, description="anti-kt R of the filters' particle jets")
    extra_jets: Literal["any", "light", "cc", "b", "bb"] = Field(
        default="any",
        description="keep events by their jets above 20 GeV with a heavy quark from no decay of t, W, Z or H: "
        "bb (two b jets or more), b (one), cc (none, but a c jet) or light (neither)",
    )
    filter_eta_max: float = Field(default=2.6, gt=0, le=10, description="greatest |eta| in all these filters")

    @model_validator(mode="after")
    def _pythia_keeps_its_own_tune(self) -> Self:
        own = ("tune", "muon_tries", "muon_share", "extra_jets", *TUNE_FACTORS) if self.engine == "pythia" else ()
        if changed := [name for name in own if getattr(self, name) != type(self).model_fields[name].default]:
            raise ValueError(f"{changed[0]} does not apply to the engine pythia")
        return self

    @property
    def extra_quark(self) -> int:
        """The flavour of the quark that `extra_jets` needs, or 0."""
        return {"cc": 4, "b": 5, "bb": 5}.get(self.extra_jets, 0)

    @property
    def filters_jets(self) -> bool:
        return bool(self.jets or self.jet_veto_pt or self.extra_jets != "any")

    def for_pileup(self) -> "GeneratorSettings":
        """Those that apply to minimum bias beside this process: its energy and tune, but no filter or engine."""
        return GeneratorSettings(**{name: getattr(self, name) for name in ("sqrt_s", "tune", *TUNE_FACTORS)})

    def resolved_tune(self) -> Tune:
        """The named tune with these settings' factors on it."""
        tune = TUNES[self.tune]
        return replace(tune, **{name: getattr(tune, name) * getattr(self, name) for name in TUNE_FACTORS})


TUNE_FACTORS = (
    "gluon_splitting",
    "bowler_bottom",
    "vector_charm",
    "b_semileptonic",
    "c_semileptonic",
    "k0s_rate",
    "lambda_rate",
)
