"""The leptons and jets of the single-lepton (SL) and dilepton (DL) channels, under each variation of jet energy."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tagbed.analysis.mem.transfer import JET_PT
from tagbed.calib import systematics
from tagbed.calib.samples import Simulation, flavour_index
from tagbed.calib.selections import TRACKER_ETA, Z_MASS, Events
from tagbed.core.tables import Array, Batch, ranges

# Beside the nominal energies. The sizes are typical of the paper's 1-8% and 5-10%.
VARIATIONS = ("nominal", "jes_up", "jes_down", "jer_up")
_SOURCES = (systematics.JetEnergyScale(0.03, JET_PT), systematics.JetEnergyResolution(0.1))

LEAST_JETS = {"SL": 5, "DL": 4}
MOST_JETS = 9  # softer ones are ignored

_LEPTON_PT = {"SL": (30.0,), "DL": (20.0, 20.0)}
_MUON_ETA, _CRACK, _LEAST_MASS, _Z_VETO = 2.1, (1.44, 1.57), 15.0, 8.0


def _with_leptons(tables: Batch, channel: str) -> Events:
    events = Events.with_leptons(tables, _LEPTON_PT[channel])
    eta = np.abs(events.leptons["eta"])
    events = events.where(
        np.where(events.leptons["is_muon"], eta < _MUON_ETA, (eta < _CRACK[0]) | (eta > _CRACK[1])).all(axis=1)
    )
    if channel == "SL":
        return events
    mass = events.dilepton_mass
    return events.where(
        events.opposite_sign & (events.e_mu | ((mass > _LEAST_MASS) & (np.abs(mass - Z_MASS) > _Z_VETO)))
    )


@dataclass(frozen=True)
class Selected:
    """The events that have their channel's leptons and, in some variation, its jets. Jets are padded to MOST_JETS."""

    channel: str
    weight: Array  # pb
    factors: Array  # records of the generator's variations
    leptons: Array  # [event, lepton, (pT, eta, phi)]
    jets: Array  # records [event, jet], in falling pT
    flavour: Array  # [event, jet], as a position among light, c and b
    score: Array  # [event, jet]
    pt: Array  # [event, variation, jet]
    counted: Array  # [event, variation, jet]
    met: Array  # [event, variation, (x, y)]

    @classmethod
    def of(cls, sample: Simulation, channel: str, tagger: str) -> Self:
        tables, jets = sample.tables, sample.tables["jets"]
        varied = [tables, *(own.simulation.tables for source in _SOURCES for own in source.variations(sample, {}))]
        if len(varied) < len(VARIATIONS):  # no jet so soft that only the higher scale would count it
            varied.insert(1, tables)
        counted = np.array([own["jets"]["pt"] > JET_PT for own in varied]) & (np.abs(jets["eta"]) < TRACKER_ETA)
        usable, events = np.flatnonzero(counted.any(axis=0)), _with_leptons(tables, channel)
        counts = np.bincount(jets.event_index[usable], minlength=jets.n_events)
        events, starts = events.where(counts[events.index] >= LEAST_JETS[channel]), np.cumsum(counts) - counts
        present = np.arange(MOST_JETS) < counts[events.index, None]
        rows = np.zeros(present.shape, np.int64)
        rows[present] = usable[ranges(starts[events.index], present.sum(axis=1))]
        met = np.array([own["met"]["pt"] * np.exp(1j * own["met"]["phi"]) for own in varied], complex).T[events.index]
        return cls(
            channel,
            sample.weight[events.index],
            tables["variations"].rows[events.index],
            np.stack([events.leptons[name] for name in ("pt", "eta", "phi")], axis=-1),
            jets.rows[rows],
            flavour_index(tables["jet_labels"]["flavour"][rows]),
            tables["scores"][tagger][rows],
            np.stack([own["jets"]["pt"][rows] for own in varied], axis=1),
            counted[:, rows].transpose(1, 0, 2) & present[:, None],
            np.stack([met.real, met.imag], axis=-1),
        )

    @property
    def present(self) -> Array:
        """[event, jet]"""
        return np.asarray(self.counted.any(axis=1))
