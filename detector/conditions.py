"""How the real detector and beams differ from the card. Reconstruction's fits never see these."""

from typing import Self

from pydantic import Field, model_validator

from tagbed.core.settings import Section

MAX_PILEUP = 400


class Conditions(Section):
    """Every default leaves the card as it is."""

    hit_resolution: float = Field(1.0, gt=0, le=20, description="factor on the error of every hit")
    hit_tails: float = Field(1.0, ge=0, le=20, description="factor on the share of hits with a power-law error")
    pixel_hit_loss: float = Field(0.0, ge=0, le=1, description="share of pixel hits lost at random")
    dead_modules: float = Field(0.0, ge=0, le=1, description="share of pixel modules that are off")
    misalignment: float = Field(
        0.0, ge=0, le=1, description="mm, further Gaussian shift of each pixel module in its plane"
    )
    material: float = Field(1.0, ge=0, le=5, description="factor on all tracker material")
    track_loss: float = Field(0.0, ge=0, le=1, description="share of tracks lost at random")
    fake_rate: float = Field(1.0, ge=0, le=10, description="factor on the width of the road that makes fake tracks")
    beam_width: float = Field(1.0, ge=0, le=20, description="factor on the luminous region's width")
    beam_length: float = Field(1.0, ge=0, le=4, description="factor on the luminous region's length")
    beam_z: float = Field(0.0, ge=-100, le=100, description="mm, centre of the luminous region")
    jet_energy_scale: float = Field(1.0, ge=0.5, le=2, description="factor on each corrected jet")
    jet_energy_smearing: float = Field(0.0, ge=0, le=0.3, description="relative Gaussian smearing of each jet")


class Pileup(Section):
    mean: float = Field(25.0, ge=0, le=MAX_PILEUP, description="mean collisions in a crossing beside the hard one")
    profile: tuple[tuple[float, float], ...] = Field(
        (), description="pairs of a mean and its share of the luminosity; if given, `mean` is not used"
    )
    scale: float = Field(
        1.0, ge=0, le=1.5, description="true over recorded mean, as from a wrong inelastic cross section"
    )
    jet_pt_max: float | None = Field(
        None, gt=10, description="GeV; leave out pileup collisions with a harder particle jet, as rate estimates must"
    )
    pool: int = Field(5000, ge=1000, le=100_000, description="minimum-bias collisions from which pileup is drawn")

    @model_validator(mode="after")
    def _profile_is_a_distribution(self) -> Self:
        if any(not 0 <= mean <= MAX_PILEUP or share < 0 for mean, share in self.profile):
            raise ValueError(f"a profile has means from 0 to {MAX_PILEUP} and no negative share")
        if sum(share for _, share in self.distribution) == 0:
            raise ValueError("a profile needs a positive share")
        return self

    @property
    def distribution(self) -> tuple[tuple[float, float], ...]:
        """The profile, or the one mean as a profile."""
        return self.profile or ((self.mean, 1.0),)
