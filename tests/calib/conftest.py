"""A toy world whose efficiencies are known exactly, in the tables of the real chain."""

from types import SimpleNamespace

import numpy as np
import pytest

from tagbed.calib.samples import PseudoData, Simulation
from tagbed.core.schema.collision import EVENTS
from tagbed.core.schema.objects import CROSSING, CROSSING_LABELS, ELECTRONS, JET_LABELS, JETS, MET, MUONS
from tagbed.core.tables import Table, offsets_of

LUMINOSITY = 1000.0
TAGGER = SimpleNamespace(name="toy", working_points={"L": 0.25, "M": 0.5, "T": 0.75})
# A score is exponential with these means for light, c and b jets, so the efficiency of a cut is exp(-cut / mean).
NOMINAL = (0.11, 0.3, 1.2)


def table(layout, counts, **columns):
    rows = np.zeros(np.sum(counts), layout.dtype)
    for name, column in columns.items():
        rows[name] = column
    return Table(rows, offsets_of(counts))


def directions(rng, size):
    return {"eta": rng.uniform(-2.4, 2.4, size), "phi": rng.uniform(-np.pi, np.pi, size)}


def leptons(rng, events, kind):
    """The tables of an electron and a muon, of two muons from a Z boson, or of one muon."""
    charge, none, one = rng.choice([-1, 1], events), np.zeros(events, int), np.ones(events, int)
    first = directions(rng, events) | {"pt": 31 + rng.exponential(40, events), "charge": charge, "isolated": True}
    second = directions(rng, events) | {"pt": 31 + rng.exponential(40, events), "charge": -charge, "isolated": True}
    if kind == "e_mu":
        return {"electrons": table(ELECTRONS, one, **first), "muons": table(MUONS, one, **second)}
    if kind == "z":
        first = {"pt": 45.6, "eta": first["eta"].repeat(2), "charge": np.tile([1, -1], events), "isolated": True}
        first["phi"] = np.c_[second["phi"] / 2 - np.pi / 2, second["phi"] / 2 + np.pi / 2].ravel()
    return {"electrons": table(ELECTRONS, none), "muons": table(MUONS, one + (kind == "z"), **first)}


def batch(rng, events, cross_section, means=NOMINAL, fractions=(0.25, 0.05, 0.7), kind="e_mu", paired=False):
    """Independent jets, whose pT alone hints at their flavour.

    If `paired`, so does each jet's mass with its own lepton, which is too far from the other to be mistaken.
    """
    one, n_jets = np.ones(events, int), rng.choice([1, 2, 3], events, p=[0.1, 0.8, 0.1]) + 2 * (kind == "muon")
    flavour = rng.choice(3, n_jets.sum(), p=fractions)
    pt = (30 if kind == "muon" else 20) + rng.exponential(np.array([35, 45, 65])[flavour])
    scores = rng.exponential(np.array(means)[flavour]).astype(np.float32)
    n_b = np.bincount(np.repeat(np.arange(events), n_jets), flavour == 2)
    pileup = rng.choice([15, 25, 35], events)
    met = rng.exponential({"e_mu": 80, "z": 20, "muon": 15.0 * 2**n_b}[kind], events)
    tables = leptons(rng, events, kind) | {
        "events": table(EVENTS, one, number=np.arange(events), weight=cross_section / events, trials=1),
        "crossing": table(CROSSING, one, mean_pileup=pileup),
        "crossing_labels": table(CROSSING_LABELS, one, n_pileup=rng.poisson(pileup)),
        "variations": Table.from_columns({"isr_up": np.float32(0.9**n_b), "isr_down": np.float32(1.1**n_b)}),
        "jets": table(JETS, n_jets, pt=pt, jvt=1, taggable=True, **directions(rng, len(pt))),
        "jet_labels": table(JET_LABELS, n_jets, flavour=np.array([0, 4, 5])[flavour], true_pt=0.9 * pt),
        "scores": Table.from_columns({"toy": scores}, offsets_of(n_jets)),
        "met": table(MET, one, pt=met, phi=directions(rng, events)["phi"]),
    }
    for place, name in enumerate(("electrons", "muons") if paired else ()):
        jets, lepton = tables["jets"], tables[name].rows
        own, lepton["eta"] = jets.local_index == place, 4.0 * place - 2.0
        turned = lepton["phi"][jets.event_index] + np.where(flavour == 2, 0.7, 2.5)
        jets.rows["eta"][own], jets.rows["phi"][own] = 4.0 * place - 2.0, np.angle(np.exp(1j * turned[own]))
    return tables


def batches(rng, events, cross_section, background, z=0.0, **world):
    made = {"ttbar": batch(rng, events, cross_section, **world)}
    if background:
        mix = {"fractions": (0.6, 0.1, 0.3)}
        made["single_top"] = batch(rng, round(background * events), background * cross_section, **world | mix)
    if z:
        mix = {"fractions": (0.9, 0.05, 0.05), "kind": "z"}
        made["z_jets"] = batch(rng, round(z * events), z * cross_section, **world | mix)
    return made


def samples(events=20_000, seed=1, background=0.0, signal_strength=1.0, z=0.0, kind="e_mu", paired=False, **distortion):
    """Pseudo-data, simulation and tagger. The distortion gives the pseudo-data other `means` or `fractions`."""
    rng, cross_section = np.random.default_rng(seed), events / LUMINOSITY
    data = batches(
        rng,
        round(signal_strength * events),
        cross_section,
        background / signal_strength,
        z / signal_strength,
        kind=kind,
        paired=paired,
        **distortion,
    )
    simulation = Simulation.mix(
        batches(rng, 2 * events, cross_section, background, z, kind=kind, paired=paired), seed, "mc"
    )
    return PseudoData.mix(data, seed, LUMINOSITY), simulation, TAGGER


def scale_factors(means):
    """[light, c, b][working point]"""
    return np.exp(-np.outer(1 / np.array(means) - 1 / np.array(NOMINAL), list(TAGGER.working_points.values())))


@pytest.fixture(scope="session")
def toy():
    return SimpleNamespace(samples=samples, scale_factors=scale_factors, batch=batch, table=table, tagger=TAGGER)
