"""Objects and event selections that methods share. Events are picked by their positions, and objects by their rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import vector

from tagbed.core.errors import InputError
from tagbed.core.pairs import distances, pairs
from tagbed.core.pileup_jets import passes_jvt
from tagbed.core.tables import Array, Batch, Table, offsets_of

Vectors = Any  # a NumPy array of the package `vector`

TRACKER_ETA = 2.5
JET_PT = 20.0
Z_MASS = 91.1876

_LEPTON = np.dtype([*((name, "f4") for name in ("pt", "eta", "phi", "mass")), ("charge", "i1"), ("is_muon", "?")])


def four_vectors(rows: Array) -> Vectors:
    return vector.array({name: rows[name].astype(float) for name in ("pt", "eta", "phi", "mass")})


def central_jets(jets: Table, pt_min: float = JET_PT) -> Array:
    """A mask of the jets inside the tracker that come from the primary vertex."""
    return np.asarray((jets["pt"] > pt_min) & (np.abs(jets["eta"]) < TRACKER_ETA) & passes_jvt(jets))


def count_in_events(table: Table, mask: Array) -> Array:
    return np.bincount(table.event_index[mask], minlength=table.n_events)


def triggered(tables: Batch, paths: Sequence[str]) -> Array:
    """A mask of the events that one of these paths accepted. Without a table of trigger decisions, all pass."""
    if "trigger" not in tables or not paths:
        return np.ones(tables["jets"].n_events, bool)
    stored = [path for path in paths if path in tables["trigger"].columns]
    if not stored:
        raise InputError(f"the sample's trigger decisions hold none of the paths {', '.join(paths)}")
    return np.asarray(np.any([tables["trigger"][path] for path in stored], axis=0))


@dataclass(frozen=True)
class Events:
    """Selected events with the same numbers of leptons and of jets, each in falling pT."""

    tables: Batch
    index: Array  # [event]
    leptons: Array  # records [event, lepton]
    jets: Array  # rows of the table of jets [event, jet]

    @classmethod
    def with_leptons(cls, tables: Batch, pt_min: Sequence[float], triggers: Sequence[str] = ()) -> Self:
        """Those with one isolated lepton in the tracker above each threshold, and no other isolated lepton."""
        isolated = [tables[name].where(tables[name]["isolated"]) for name in ("electrons", "muons")]
        passed = (isolated[0].counts + isolated[1].counts == len(pt_min)) & triggered(tables, triggers)
        isolated = [table.take_events(passed) for table in isolated]
        rows = np.zeros(passed.sum() * len(pt_min), _LEPTON)
        for column in ("pt", "eta", "phi", "mass", "charge"):
            rows[column] = np.concatenate([table[column] for table in isolated])
        rows["is_muon"][len(isolated[0]) :] = True
        order = np.lexsort((-rows["pt"], np.concatenate([table.event_index for table in isolated])))
        leptons = rows[order].reshape(-1, len(pt_min))
        events = cls(tables, np.flatnonzero(passed), leptons, np.zeros((len(leptons), 0), np.int64))
        return events.where(np.all((leptons["pt"] > pt_min) & (np.abs(leptons["eta"]) < TRACKER_ETA), axis=1))

    def __len__(self) -> int:
        return len(self.index)

    def where(self, keep: Array) -> Self:
        return type(self)(self.tables, self.index[keep], self.leptons[keep], self.jets[keep])

    def with_jets(self, count: int, pt_min: float = JET_PT, *, or_more: bool = False) -> Self:
        """Those with exactly this many central jets; or with more too, of which only the leading ones are kept."""
        jets = self.tables["jets"]
        central = central_jets(jets, pt_min)
        counts = count_in_events(jets, central)[self.index]
        wanted = counts >= count if or_more else counts == count
        kept = self.where(wanted)
        rows = np.flatnonzero(central & np.isin(jets.event_index, kept.index, kind="table"))
        rows = rows[np.lexsort((-jets["pt"][rows], jets.event_index[rows]))]  # a varied energy may change their order
        leading = offsets_of(counts[wanted])[:-1, None] + np.arange(count)
        return type(self)(self.tables, kept.index, kept.leptons, rows[leading])

    @property
    def lepton_vectors(self) -> Vectors:
        return four_vectors(self.leptons)

    @property
    def jet_vectors(self) -> Vectors:
        return four_vectors(self.tables["jets"].rows[self.jets])

    @property
    def met(self) -> Array:
        return np.asarray(self.tables["met"]["pt"][self.index])

    @property
    def transverse_mass(self) -> Array:
        """Of the leading lepton and the missing momentum: sqrt(2 pT MET (1 - cos dphi))."""
        lepton, phi = self.leptons[:, 0], self.tables["met"]["phi"][self.index]
        return np.asarray(np.sqrt(2 * lepton["pt"] * self.met * (1 - np.cos(lepton["phi"] - phi))))

    @property
    def dilepton_mass(self) -> Array:
        leptons = self.lepton_vectors
        return np.asarray((leptons[:, 0] + leptons[:, 1]).mass)

    @property
    def opposite_sign(self) -> Array:
        return np.asarray(self.leptons["charge"].sum(axis=1) == 0)

    @property
    def e_mu(self) -> Array:
        return np.asarray(self.leptons["is_muon"].sum(axis=1) == 1)

    @property
    def fold(self) -> Array:
        """0 or 1, at random but the same under any variation: a low bit of the leading lepton's azimuth."""
        return np.asarray(np.floor(1000.0 * self.leptons["phi"][:, 0]).astype(np.int64) % 2)

    def each_jet(self, values: Array) -> Array:
        """A value of each event, repeated for each of its jets."""
        return np.broadcast_to(values[:, np.newaxis], self.jets.shape)


def jet_muons(tables: Batch, pt_min: float = 5.0, cone: float = 0.4) -> tuple[Array, Array]:
    """The rows of the jets that have a non-isolated muon above this pT within the cone, and the hardest such muon."""
    jets, muons = tables["jets"], tables["muons"].where(~tables["muons"]["isolated"] & (tables["muons"]["pt"] > pt_min))
    jet, muon = pairs(jets, muons)
    near = distances(jets.rows[jet], muons.rows[muon]) < cone
    rows, first = np.unique(jet[near], return_index=True)
    return rows, muons.rows[muon[near][first]]


def pt_rel(jets: Table, rows: Array, muons: Array) -> Array:
    """The muon's momentum across the axis of its jet, which includes it."""
    axis, muon = four_vectors(jets.rows[rows]).to_Vector3D(), four_vectors(muons).to_Vector3D()
    return np.asarray(muon.cross(axis).mag / axis.mag)
