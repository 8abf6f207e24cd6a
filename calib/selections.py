"""Objects and event selections that methods share. The cuts are those of ATLAS PERF-2016-05, sections 2 and 5."""

import numpy as np

from tagbed.core.tables import Array, Batch, Table

TRACKER_ETA = 2.5
JET_PT = 20.0
SIGNAL_LEPTON_PT = 27.0

# In place of the jet vertex tagger: a softer jet needs this share of its pT in tracks of the primary vertex.
PILEUP_JET_PT, VERTEX_FRACTION = 60.0, 0.1


def count_in_events(table: Table, values: Array) -> Array:
    """The sum of a mask or column over each event's rows."""
    return np.bincount(table.event_index, values, table.n_events)


def central_jets(jets: Table) -> Array:
    """A mask of the jets inside the tracker that come from the primary vertex."""
    from_vertex = (jets["pt"] > PILEUP_JET_PT) | (jets["vertex_fraction"] > VERTEX_FRACTION)
    return np.asarray((jets["pt"] > JET_PT) & (np.abs(jets["eta"]) < TRACKER_ETA) & from_vertex)


def e_mu_events(tables: Batch) -> Array:
    """A mask of the events with a signal electron and muon of opposite charge, and no third isolated lepton."""
    passed, charge = np.ones(tables["muons"].n_events, bool), np.zeros(tables["muons"].n_events)
    for leptons in (tables["electrons"], tables["muons"]):
        loose = leptons["isolated"]
        signal = loose & (leptons["pt"] > SIGNAL_LEPTON_PT) & (np.abs(leptons["eta"]) < TRACKER_ETA)
        passed &= (count_in_events(leptons, loose) == 1) & (count_in_events(leptons, signal) == 1)
        charge += count_in_events(leptons, signal * leptons["charge"])
    return np.asarray(passed & (charge == 0))
