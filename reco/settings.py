"""The choices of the offline reconstruction."""

from typing import Literal

from pydantic import Field

from tagbed.core.settings import Section


class RecoSettings(Section):
    jet_constituents: Literal["particle_flow", "calorimeter"] = Field(
        "particle_flow", description="what `jets` are made of; by default as the card says"
    )
    jet_radius: float = Field(0.4, ge=0.2, le=1.0, description="anti-kt R of `jets`; Run 1 used 0.5")
    jet_pt_min: float = Field(20.0, ge=5, description="GeV, the softest corrected jet that is kept")
    fat_jets: bool = Field(False, description="also make R = 0.8 `fat_jets` and their `subjets`")
    fat_jet_pt_min: float = Field(200.0, ge=50, description="GeV, the softest corrected fat jet that is kept")
    track_jets: bool = Field(False, description="also make R = 0.2 `track_jets`")
