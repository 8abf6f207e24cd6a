"""What the three methods on jets with a muon share (CMS-BTV-16-002, section 8.4)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tagbed.calib import systematics
from tagbed.calib.axes import Axis
from tagbed.calib.method import RECALIBRATED_JP, Recipe, Scorer, score_interval, share
from tagbed.calib.methods import multijets
from tagbed.calib.selections import central_jets, jet_muons, pt_rel, triggered
from tagbed.calib.systematics import Source
from tagbed.core.pairs import distances, pairs
from tagbed.core.pileup_jets import JVT_CUT
from tagbed.core.tables import Array, Batch

# For each range of pT-hat: the pb that its prescale leaves, and the share of decays that give its bb events a muon.
_RANGES = {(30, 60): (1.6, 0.3), (60, 120): (1.6, 0.36), (120, 300): (0.5, 0.44), (300, 1000): (0.12, 0.5)}
# A second stream of b-quark pairs stands for a trigger on the other side's jet. Without it only a tenth of
# the muon jets would have a tagged jet there.
_SLICES = {
    name + stream: (settings, size * pb)
    for edges, (pb, share_of_bb) in _RANGES.items()
    for stream, size, own in (
        ("", 1.0, {"muon_tries": 24, "muon_share": share_of_bb}),
        (" bb", 1.8, {"bottom_pairs": True}),
    )
    for name, settings in multijets.slices("dijet_muon", edges, **own).items()
}

RECIPE = Recipe(
    {name: settings for name, (settings, _) in _SLICES.items()},
    ("jets", "muons"),
    {"quick": 0.95, "standard": 18.5, "full": 370.0},
    helpers=("jp", "jbp", RECALIBRATED_JP),
    prescaled={name: pb for name, (_, pb) in _SLICES.items()},
    tagger="deepcsv",
)

PT_BINS = Axis("pt", (20.0, 50.0, 80.0, 140.0, 300.0, 1000.0))
_AWAY = 1.5  # Delta R

SOURCES: Sequence[Source] = (
    *multijets.SOURCES,
    *map(systematics.GeneratorWeight, ("gluon_splitting_b", "b_fragmentation")),
)
SELECTION_SOURCES: Sequence[Source] = (
    systematics.Reselected("muon_pt", ({"muon_pt": 8.0},)),
    systematics.Reselected("muon_delta_r", ({"muon_cone": 0.3},)),
    systematics.Reselected("away_jet_tag", ({"away_point": "L"}, {"away_point": "T"})),
)


class OnMuonJets(multijets.CountsMultijets):
    flavour = "b"
    collection = "jets"
    axis = PT_BINS
    recipe = RECIPE
    # Other jets then pass JP and the away tag, and b jets stand out less from the resolution. That spoils PtRel's pure
    # sample, LifeTime's templates and System-8's correlations.
    breaking: str | Mapping[str, Any] = "blurred"

    muon_pt, muon_cone, away_point = 5.0, 0.4, "M"

    @property
    def bin_weights(self) -> Array:
        return multijets.top_pair_shares(self.axis)

    def muon_jets(self, tables: Batch) -> tuple[Array, Array]:
        """The rows of the jets to count, whatever their bin, and their muons."""
        jets, (rows, muons) = tables["jets"], jet_muons(tables, self.muon_pt, self.muon_cone)
        kept = (central_jets(jets) & triggered(tables, multijets.MUON_JET_TRIGGERS)[jets.event_index])[rows]
        # At any pT, since a jet of another vertex than the chosen one has no JP value.
        kept &= jets["jvt"][rows] > JVT_CUT
        return rows[kept], muons[kept]

    def objection(self, tagger: Any) -> str:
        if getattr(tagger, "uses_soft_muons", False):
            return "it looks at muons, so its efficiency for jets with a muon says little about other jets"
        return super().objection(tagger)


@dataclass(frozen=True)
class MuonJets:
    """Central jets with a muon, inside a method's bins. The arrays have an entry for each."""

    rows: Array
    event: Array
    bins: Array
    intervals: Array
    pt_rel: Array
    away_tagged: Array  # whether a jet on the other side passes the method's working point of JBP

    @classmethod
    def of(cls, method: OnMuonJets, tables: Batch, tagger: Scorer, jbp: Scorer) -> Self:
        jets, bins, central = tables["jets"], method.axis.of_jets(tables), central_jets(tables["jets"])
        rows, muons = method.muon_jets(tables)
        rows, muons = rows[bins[rows] >= 0], muons[bins[rows] >= 0]
        tags = jets.where(central & (tables["scores"][jbp.name] > jbp.working_points[method.away_point]))
        jet, tag = pairs(jets, tags)
        away = np.isin(rows, jet[distances(jets.rows[jet], tags.rows[tag]) > _AWAY])
        intervals = score_interval(tables["scores"][tagger.name][rows], tagger)
        return cls(rows, jets.event_index[rows], bins[rows], intervals, pt_rel(jets, rows, muons), away)


def b_yield(seen: Array, b_jets: Array, others: Array) -> Array:
    """The b jets among `seen`, by a fit of two templates with free yields along the first axis.

    It is least squares with the simulation's counts as variances. That is linear in the data, so the result has no
    bias from a bound when one yield is near 0, as that of the others is among tagged jets. Only a result far outside
    what was seen, from a thin bin whose templates look alike, is limited.
    """
    weight = share(np.ones(1), b_jets + others)
    bb, bo, oo, sb, so = (
        np.sum(weight * x * y, axis=0)
        for x, y in ((b_jets, b_jets), (b_jets, others), (others, others), (seen, b_jets), (seen, others))
    )
    both = bb * oo - bo**2 > 1e-12 * bb * oo
    found = b_jets.sum(axis=0) * np.where(both, (sb * oo - so * bo) / (bb * oo - bo**2), sb / bb)
    return np.asarray(found.clip(1e-6 * seen.sum(axis=0), 2 * seen.sum(axis=0)))
