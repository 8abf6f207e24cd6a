"""Taggers that calibrations derive from others."""

from dataclasses import dataclass, replace

import numpy as np

from tagbed.core.errors import InputError, choose
from tagbed.core.species import MUON
from tagbed.core.tables import Array, Batch, Table
from tagbed.taggers.algorithms import Jets
from tagbed.taggers.base import TAGGING_TABLES, AnyTagger, Side
from tagbed.taggers.inputs.double_b import double_b_inputs
from tagbed.taggers.jet_probability import ResolutionFunctions
from tagbed.taggers.model import Model, fingerprint_of
from tagbed.taggers.registry import TrainedTagger


@dataclass(frozen=True)
class MuonBlind:
    """A tagger that is shown each muon as an ordinary track (CMS section 8.3)."""

    tagger: AnyTagger
    uses_soft_muons: bool = False

    @property
    def name(self) -> str:
        return f"{self.tagger.name}_muon_blind"

    @property
    def collection(self) -> str:
        return self.tagger.collection

    @property
    def tables(self) -> tuple[str, ...]:
        return self.tagger.tables

    @property
    def fingerprint(self) -> str:
        return self.tagger.fingerprint and f"muon_blind_{self.tagger.fingerprint}"

    @property
    def working_points(self) -> dict[str, float]:
        return dict(self.tagger.working_points)

    def score(self, batch: Batch) -> Array:
        tracks = batch["jet_tracks"].rows.copy()
        tracks["lepton"] = np.where(tracks["lepton"] == MUON, 0, tracks["lepton"])
        return self.tagger.score(batch | {"jet_tracks": Table(tracks, batch["jet_tracks"].offsets)})

    def signed(self, side: Side) -> "MuonBlind":
        return replace(self, tagger=self.tagger.signed(side))


@dataclass(frozen=True)
class Input:
    """One input of the double-b tagger (fat jets) or of CSVv2 and DeepCSV, as a score. It is NaN where absent."""

    column: str
    collection: str
    tables = TAGGING_TABLES
    uses_soft_muons = False

    @property
    def name(self) -> str:
        return f"input_{self.column}"

    @property
    def fingerprint(self) -> str:
        return fingerprint_of(self.name, self.collection)

    @property
    def working_points(self) -> dict[str, float]:
        return {}

    def score(self, batch: Batch) -> Array:
        columns = double_b_inputs(batch) if self.collection == "fat_jets" else Jets(batch).combined("ivf")
        return np.ascontiguousarray(columns[choose("input", self.column, columns.names)])

    def signed(self, side: Side) -> AnyTagger:
        raise InputError(f"an input has no {side} version")


def recalibrated_jp(jp: AnyTagger, tracks: Batch) -> AnyTagger:
    """JP with the resolution functions of these jets' negative tracks, which need no labels. It keeps the cuts."""
    constants = {"significances": ResolutionFunctions.calibrated(tracks).significances}
    model = Model("jp", constants=constants, working_points={"jp": jp.working_points})
    return TrainedTagger(f"{jp.name}_recalibrated", model, "jp", jp.collection)
