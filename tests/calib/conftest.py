"""A toy world whose efficiencies are known exactly, in the tables of the real chain."""

from types import SimpleNamespace

import numpy as np
import pytest

from tagbed.calib.samples import PseudoData, Simulation
from tagbed.core.schema.collision import EVENTS
from tagbed.core.schema.objects import CROSSING, CROSSING_LABELS, ELECTRONS, JET_LABELS, JETS, MUONS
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


def batch(rng, events, cross_section, means=NOMINAL, fractions=(0.25, 0.05, 0.7)):
    one, n_jets = np.ones(events, int), rng.choice([1, 2, 3], events, p=[0.1, 0.8, 0.1])
    flavour, charge = rng.choice(3, n_jets.sum(), p=fractions), rng.choice([-1, 1], events)
    pt = 20 + rng.exponential(np.array([35, 45, 65])[flavour])
    scores = rng.exponential(np.array(means)[flavour]).astype(np.float32)
    n_b = np.bincount(np.repeat(np.arange(events), n_jets), flavour == 2)
    return {
        "events": table(EVENTS, one, number=np.arange(events), weight=cross_section / events, trials=1),
        "crossing": table(CROSSING, one, mean_pileup=25),
        "crossing_labels": table(CROSSING_LABELS, one, n_pileup=rng.poisson(25, events)),
        "variations": Table.from_columns({"isr_up": np.float32(0.9**n_b), "isr_down": np.float32(1.1**n_b)}),
        "jets": table(JETS, n_jets, pt=pt, vertex_fraction=0.6, taggable=True),
        "jet_labels": table(JET_LABELS, n_jets, flavour=np.array([0, 4, 5])[flavour], true_pt=0.9 * pt),
        "scores": Table.from_columns({"toy": scores}, offsets_of(n_jets)),
        "electrons": table(ELECTRONS, one, pt=40, charge=charge, isolated=True),
        "muons": table(MUONS, one, pt=40, charge=-charge, isolated=True),
    }


def batches(rng, events, cross_section, background, **world):
    made = {"ttbar": batch(rng, events, cross_section, **world)}
    if background:
        mix = {"fractions": (0.6, 0.1, 0.3)}
        made["single_top"] = batch(rng, round(background * events), background * cross_section, **world | mix)
    return made


def samples(events=20_000, seed=1, background=0.0, signal_strength=1.0, **distortion):
    """Pseudo-data, simulation and tagger. The distortion gives the pseudo-data other `means` or `fractions`."""
    rng, cross_section = np.random.default_rng(seed), events / LUMINOSITY
    data = batches(rng, round(signal_strength * events), cross_section, background / signal_strength, **distortion)
    simulation = Simulation.mix(batches(rng, 2 * events, cross_section, background), seed, "mc")
    return PseudoData.mix(data, seed, LUMINOSITY), simulation, TAGGER


def scale_factors(means):
    """[light, c, b][working point]"""
    return np.exp(-np.outer(1 / np.array(means) - 1 / np.array(NOMINAL), list(TAGGER.working_points.values())))


@pytest.fixture(scope="session")
def toy():
    return SimpleNamespace(samples=samples, scale_factors=scale_factors, batch=batch, table=table, tagger=TAGGER)
