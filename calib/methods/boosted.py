"""The negative tag and LifeTime on subjets and fat jets (CMS-BTV-16-002, sections 9.2 and 9.3).

The estimators are those of R = 0.4 jets. Only the jets differ, and JP keeps the simulation's calibration on both sides.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tagbed.calib import systematics
from tagbed.calib.axes import Axis
from tagbed.calib.method import INPUT, NEGATIVE, RECALIBRATED_JP, Recipe
from tagbed.calib.methods import lifetime, multijets, negative_tag
from tagbed.calib.selections import JET_PT, TRACKER_ETA, triggered
from tagbed.core.pairs import distances, pairs
from tagbed.core.tables import Array, Batch, Table

FAT_JETS = {"reco.fat_jets": True}
BAD_HITS = {"conditions.hit_resolution": 4.0}  # milder damage hardly moves the factors of such hard jets
FAT_JET_ETA, FAT_JET_MASS = 2.4, (50.0, 200.0)

# The inputs that figures 54 and 55 show, by their labels.
SUBJET_INPUTS = {
    "First track's 3D IP significance": f"{INPUT}track_ip3d_significance_1",
    "Vertex's 3D flight significance": f"{INPUT}sv_flight3d_significance",
    "Corrected vertex mass [GeV]": f"{INPUT}sv_mass",
}
Z, ENERGY_RATIO = f"{INPUT}z", f"{INPUT}axis_sv_energy_ratio_1"
DOUBLE_B_INPUTS = {
    r"2D flight significance, first $\tau$ axis": f"{INPUT}axis_sv_flight2d_significance_1",
    r"Vertex mass, second $\tau$ axis [GeV]": f"{INPUT}axis_sv_mass_2",
    "z": Z,
}

_JP_SOURCE = lifetime.OtherJP("jp_calibration", ({"jp": RECALIBRATED_JP},))


def _recipe(process: str, prescaled: dict[tuple[int, int], float], standard: float, **generator: float) -> Recipe:
    slices = {
        name: (settings | FAT_JETS, pb)
        for edges, pb in prescaled.items()
        for name, settings in multijets.slices(process, edges, **generator).items()
    }
    return Recipe(
        {name: settings for name, (settings, _) in slices.items()},
        ("jets", "muons", "fat_jets", "subjets"),
        {"quick": 0.85, "standard": standard, "full": 20 * standard},
        helpers=("jp", RECALIBRATED_JP),
        prescaled={name: pb for name, (_, pb) in slices.items()},
        tagger="csvv2_subjets",
    )


def _fat_jet_of(tables: Batch, subjets: Table) -> Array:
    return tables["fat_jets"].rows_of(subjets["fat_jet"], subjets)


def _subjet_muons(tables: Batch, subjets: Table, pt_min: float, cone: float) -> tuple[Array, Array]:
    """The rows of the subjets that have a muon, and the hardest. A muon belongs to the nearest subjet alone."""
    muons = tables["muons"].where(tables["muons"]["pt"] > pt_min)
    subjet, muon = pairs(subjets, muons)
    distance, least = distances(subjets.rows[subjet], muons.rows[muon]), np.full(len(muons), cone, np.float32)
    np.minimum.at(least, muon, distance)
    near = (distance == least[muon]) & triggered(tables, multijets.MUON_JET_TRIGGERS)[subjets.event_index[subjet]]
    rows, first = np.unique(subjet[near], return_index=True)
    return rows, muons.rows[muon[near][first]]


class SubjetNegativeTag(negative_tag.NegativeTag):
    name = "subjet_negative_tag"
    description = "light-subjet mistag rate from negative tags (CMS)"
    collection, columns = "subjets", ("subjets.fat_jet", "fat_jets.soft_drop_mass")
    axis = Axis("pt", (JET_PT, 80.0, 160.0, 300.0, 1000.0))
    recipe = replace(
        _recipe("dijet", {(300, 500): 1.0, (500, 1000): 0.8}, 5.0),
        alternatives=negative_tag.RECIPE.alternatives,
        helpers=(NEGATIVE,),
    )

    def accepted(self, tables: Batch) -> Array:
        subjets = tables["jets"]
        mass = tables["fat_jets"]["soft_drop_mass"][_fat_jet_of(tables, subjets)]
        return np.asarray((mass > FAT_JET_MASS[0]) & (mass < FAT_JET_MASS[1]) & (np.abs(subjets["eta"]) < TRACKER_ETA))


class _OnBoostedJets(lifetime.LifeTime):
    jp, muon_pt, columns = "jp", 7.0, ("subjets.fat_jet",)
    severe = breaking = BAD_HITS  # JP, with the simulation's calibration, then has another shape

    @property
    def bin_weights(self) -> Array:
        return np.ones(len(self.axis))


class SubjetLifeTime(_OnBoostedJets):
    name = "subjet_lifetime"
    description = "b-subjet efficiency from a fit of JP in subjets with a muon (CMS)"
    collection = "subjets"
    axis = Axis("pt", (JET_PT, 140.0, 240.0, 450.0))
    sources = (*lifetime.SOURCES, _JP_SOURCE)
    recipe = replace(
        _recipe("dijet_muon", {(350, 600): 2.0}, 7.0, muon_pt_min=6.5, muon_tries=24, muon_share=0.5),
        helpers=("jp", RECALIBRATED_JP, *SUBJET_INPUTS.values()),
    )

    fat_jet_pt, muon_pt_fraction = 350.0, 0.5

    def muon_jets(self, tables: Batch) -> tuple[Array, Array]:
        rows, muons = _subjet_muons(tables, tables["jets"], self.muon_pt, self.muon_cone)
        fat = tables["fat_jets"].rows[_fat_jet_of(tables, tables["jets"])[rows]]
        kept = (fat["pt"] > self.fat_jet_pt) & (np.abs(fat["eta"]) < FAT_JET_ETA)
        kept &= muons["pt"] < self.muon_pt_fraction * fat["pt"]
        return rows[kept], muons[kept]


class DoubleBLifeTime(_OnBoostedJets):
    name = "double_b_lifetime"
    description = "double-b efficiency from a fit of JP in fat jets with a muon in each subjet, from g -> bb (CMS)"
    flavour = "bb"
    collection = "fat_jets"
    axis = Axis("pt", (250.0, 350.0, 430.0, 2000.0))
    sources = (*lifetime.SOURCES, _JP_SOURCE, systematics.Parameter(lifetime.COMPOSITION, 0.5))
    recipe = replace(
        _recipe(
            "dijet_muon",
            {(260, 380): 0.8, (380, 800): 0.7},
            12.0,
            muons=2,
            muon_pt_min=6.5,
            muon_tries=100,
            muon_share=0.1,
        ),
        helpers=("jp", RECALIBRATED_JP, *DOUBLE_B_INPUTS.values(), ENERGY_RATIO),
        tagger="double_b",
    )

    muon_pt_fraction = 0.6
    thinning: Callable[[Batch], Array] | None = None  # gives a mask of the jets to keep, on both sides

    def muon_jets(self, tables: Batch) -> tuple[Array, Array]:
        jets, (subjets, muons) = tables["jets"], _subjet_muons(tables, tables["subjets"], self.muon_pt, self.muon_cone)
        owner = _fat_jet_of(tables, tables["subjets"])[subjets]
        count, total = np.bincount(owner, minlength=len(jets)), np.bincount(owner, muons["pt"], len(jets))
        kept = (count == 2) & (total < self.muon_pt_fraction * jets["pt"]) & (np.abs(jets["eta"]) < FAT_JET_ETA)
        rows = np.flatnonzero(kept & self.thinning(tables) if self.thinning else kept)
        return rows, muons[np.searchsorted(owner, rows)]
