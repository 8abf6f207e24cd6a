"""Hand-built events on either side of each cut of CMS's ttH search (EPJC 75 (2015) 251, sections 5 and 6, table 1)."""

from itertools import permutations
from typing import NamedTuple

import numpy as np
import pytest

from tagbed.analysis.categories import CATEGORIES, categorised, members
from tagbed.analysis.selection import VARIATIONS, Selected
from tagbed.analysis.tagging import Draws, ScoreRatio
from tagbed.calib.samples import Simulation
from tagbed.core.schema.objects import JET_LABELS, JETS, MET, MUONS
from tagbed.core.tables import Table, concatenate

Z_MASS = 91.1876
SCORE_IS_LOG_RATIO = ScoreRatio(np.array([-30.0, 30.0]), np.array([-30.0, 30.0]))
B_LIKE, LIGHT_LIKE = 6.0, -2.0


class Lepton(NamedTuple):
    table: str = "muons"
    pt: float = 50.0
    eta: float = 0.0
    phi: float = 0.0
    charge: int = 1
    isolated: bool = True


class Jet(NamedTuple):
    pt: float
    eta: float = 0.0
    phi: float = 0.0
    score: float = LIGHT_LIKE


def pair(mass, first="muons", second="muons", charge=-1):
    """Two leptons of 60 GeV with this invariant mass."""
    return [Lepton(first, 60.0), Lepton(second, 60.0, phi=2 * np.arcsin(mass / 120), charge=charge)]


def dijet(mass, pt=60.0, eta=0.0):
    """Two untagged massless jets with this invariant mass."""
    return [Jet(pt, eta), Jet(pt, eta, 2 * np.arcsin(mass / 2 / pt))]


LEPTONS = {"SL": [Lepton()], "DL": pair(50.0)}
B_JETS = [Jet(150.0 - 10 * i, 0.3 * i, 1.5 * i - 2, B_LIKE + 0.1 * i) for i in range(4)]
FAR_JET = Jet(65.0, 2.4, -2.0)  # with either jet of a dijet, its mass is above 180 GeV
SOFT_JET = Jet(21.0)  # as real samples have; without one the jet energy scale is not raised


def table(layout, objects, columns):
    rows = np.zeros(len(objects), layout.dtype)
    for column in columns:
        rows[column] = [getattr(item, column) for item in objects]
    return Table(rows, np.array([0, len(rows)]))


def event(leptons, jets):
    jets = sorted([*jets, SOFT_JET], key=lambda jet: -jet.pt)
    tables = {
        name: table(MUONS, [lepton for lepton in leptons if lepton.table == name], Lepton._fields[1:])
        for name in ("electrons", "muons")
    }
    tables |= {"jets": table(JETS, jets, ("pt", "eta", "phi")), "jet_labels": table(JET_LABELS, jets, ())}
    tables["jet_labels"]["true_pt"][:] = tables["jets"]["pt"]
    return tables | {
        "scores": Table.from_columns({"tagger": np.array([jet.score for jet in jets])}, tables["jets"].offsets),
        "met": Table.per_event(np.zeros(1, MET.dtype)),
        "variations": Table.from_columns({"scale_up": np.ones(1)}),
    }


def select(channel, *events):
    """Each event's weight is its number, counted from 1."""
    numbers = np.arange(len(events))
    return Selected.of(
        Simulation(concatenate(events), ("tth",), 0 * numbers, numbers + 1.0, numbers), channel, "tagger"
    )


def entries_of(selected, variation="nominal"):
    entries = categorised(selected, Draws.direct(selected), SCORE_IS_LOG_RATIO)
    return entries[entries["variation"] == VARIATIONS.index(variation)]


def category(channel, jets, variation="nominal"):
    entries = entries_of(select(channel, event(LEPTONS[channel], jets)), variation)
    return CATEGORIES[entries["category"].item()] if len(entries) else None


def with_f(jets, f, considered):
    """The jets with all scores moved alike, so that equations 1 and 2 give F for those with the highest scores."""
    scores = sorted((jet.score for jet in jets), reverse=True)[:considered]
    ratios = np.exp(list(permutations(scores)))
    odds = ratios[:, :4].prod(axis=1).sum() / ratios[:, :2].prod(axis=1).sum()
    return [jet._replace(score=jet.score + np.log(f / (1 - f) / odds) / 2) for jet in jets]


@pytest.mark.parametrize(
    ("leptons", "channel"),
    [
        ([], None),
        ([Lepton(pt=30.1)], "SL"),
        ([Lepton(pt=29.9)], None),
        ([Lepton("electrons", pt=30.1)], "SL"),
        ([Lepton("electrons", pt=29.9)], None),
        ([Lepton(isolated=False)], None),
        ([Lepton(eta=-2.09)], "SL"),
        ([Lepton(eta=-2.11)], None),
        ([Lepton(eta=1.5)], "SL"),
        ([Lepton("electrons", eta=2.49)], "SL"),
        ([Lepton("electrons", eta=2.51)], None),
        ([Lepton("electrons", eta=1.43)], "SL"),
        ([Lepton("electrons", eta=1.45)], None),
        ([Lepton("electrons", eta=-1.56)], None),
        ([Lepton("electrons", eta=-1.58)], "SL"),
        ([Lepton(), Lepton("electrons", charge=-1, isolated=False)], "SL"),
        ([Lepton(pt=20.2), Lepton("electrons", 20.1, charge=-1)], "DL"),
        ([Lepton(), Lepton("electrons", 19.9, charge=-1)], None),  # the paper would keep it as SL; see docs/tth.md
        ([Lepton(), Lepton("electrons", 25.0, 1.5, charge=-1)], None),
        ([Lepton("electrons"), Lepton("muons", 25.0, 2.11, charge=-1)], None),
        ([*pair(50.0), Lepton("electrons", 25.0)], None),
        (pair(50.0, charge=1), None),
        (pair(50.0, "electrons", charge=1), None),
        (pair(14.9), None),
        (pair(15.1), "DL"),
        (pair(Z_MASS - 8.1), "DL"),
        (pair(Z_MASS - 7.9), None),
        (pair(Z_MASS + 7.9, "electrons", "electrons"), None),
        (pair(Z_MASS + 8.1, "electrons", "electrons"), "DL"),
        (pair(Z_MASS, "electrons"), "DL"),
        (pair(10.0, "electrons"), "DL"),
    ],
)
def test_the_leptons_decide_the_channel(leptons, channel):
    tables = event(leptons, B_JETS + dijet(80.0))
    assert [name for name in ("SL", "DL") if len(select(name, tables).weight)] == ([channel] if channel else [])


@pytest.mark.parametrize(("channel", "others", "name"), [("SL", 4, "SL Cat-3 (H)"), ("DL", 3, "DL (H)")])
@pytest.mark.parametrize(
    ("pt", "eta", "counts"), [(30.1, 0.0, True), (29.9, 0.0, False), (50.0, -2.49, True), (50.0, -2.51, False)]
)
def test_an_event_needs_five_or_four_central_jets_above_30_gev(channel, others, name, pt, eta, counts):
    assert category(channel, [*B_JETS[:others], Jet(pt, eta, score=B_LIKE)]) == (name if counts else None)


@pytest.mark.parametrize(
    ("mass", "more", "expected"),
    [
        *((mass, [], "SL Cat-1 (H)") for mass in (60.1, 99.9)),
        *((mass, [], "SL Cat-2 (H)") for mass in (59.9, 100.1)),
        *((mass, [FAR_JET], "SL Cat-1 (H)") for mass in (72.1, 93.9)),  # the paper says only that it is tighter
        *((mass, [FAR_JET], "SL Cat-2 (H)") for mass in (71.9, 94.1)),
    ],
)
def test_the_untagged_jets_mass_decides_whether_the_w_is_whole(mass, more, expected):
    assert category("SL", B_JETS + dijet(mass) + more) == expected


@pytest.mark.parametrize(
    ("name", "untagged", "low", "high"),
    [
        ("SL Cat-1", dijet(80.0), 0.96, 0.995),
        ("SL Cat-1", [*dijet(80.0), FAR_JET._replace(score=LIGHT_LIKE - 0.1)], 0.96, 0.995),
        ("SL Cat-2", dijet(40.0), 0.96, 0.993),
        ("SL Cat-3", [FAR_JET], 0.97, 0.995),
        ("DL", [], 0.85, 0.925),
        ("DL", dijet(80.0), 0.85, 0.925),
    ],
)
def test_f_decides_the_purity_as_in_table_1(name, untagged, low, high):
    """Only the six (SL) or four (DL) highest scores enter F. The untagged jets' are near, so that they matter."""
    channel, step = name[:2], 1e-5
    jets = [jet._replace(score=LIGHT_LIKE + 1 + 0.2 * i) for i, jet in enumerate(B_JETS)] + untagged
    found = [
        category(channel, with_f(jets, f, considered=6 if channel == "SL" else 4))
        for f in (low - step, low + step, high - step, high + step)
    ]
    assert found == [None, f"{name} (L)", f"{name} (L)", f"{name} (H)"]


@pytest.mark.parametrize(
    ("untagged", "light_pt"),
    [
        (dijet(75.0, 200.0, -2.0) + dijet(81.0, 50.0, 2.0), [50.0, 50.0]),
        (dijet(81.0, 200.0, -2.0) + dijet(85.0, 50.0, 2.0), [200.0, 200.0]),
        ([*dijet(40.0, 200.0), FAR_JET], [200.0, 200.0, FAR_JET.pt]),
    ],
    ids=["the softer pair is nearer to the W", "the harder pair is", "no pair is near"],
)
def test_the_highest_scores_are_the_b_quarks_and_the_best_pair_is_the_w(untagged, light_pt):
    selected = select("SL", event(LEPTONS["SL"], B_JETS + untagged))
    (entry,) = entries_of(selected)
    assert selected.jets["pt"][0, members(entry["tagged"])].tolist() == [jet.pt for jet in B_JETS]
    assert selected.jets["pt"][0, members(entry["light"])].tolist() == light_pt


@pytest.mark.parametrize(
    ("untagged", "down", "nominal", "up"),
    [
        ([Jet(29.5)], None, None, "SL Cat-3 (H)"),
        ([Jet(30.5)], None, "SL Cat-3 (H)", "SL Cat-3 (H)"),
        (dijet(99.0), "SL Cat-1 (H)", "SL Cat-1 (H)", "SL Cat-2 (H)"),
        (dijet(61.0), "SL Cat-2 (H)", "SL Cat-1 (H)", "SL Cat-1 (H)"),
    ],
)
def test_the_jet_energy_scale_moves_events_across_the_cuts(untagged, down, nominal, up):
    found = [category("SL", B_JETS + untagged, variation) for variation in ("jes_down", "nominal", "jes_up")]
    assert found == [down, nominal, up]


def test_in_a_batch_each_event_keeps_its_own_jets_and_weight():
    selected = select(
        "SL",
        event([], B_JETS + dijet(80.0)),
        event([Lepton()], [*B_JETS, Jet(300.0, 3.0), *dijet(40.0)]),
        event([Lepton()], B_JETS),
        event([Lepton("electrons")], [*B_JETS, FAR_JET]),
        event([Lepton()], [jet._replace(score=LIGHT_LIKE) for jet in B_JETS] + dijet(80.0)),
        event([Lepton()], B_JETS + dijet(80.0)),
    )
    entries = entries_of(selected)
    assert selected.weight[entries["event"]].tolist() == [2, 4, 6]
    assert [CATEGORIES[i] for i in entries["category"]] == ["SL Cat-2 (H)", "SL Cat-3 (H)", "SL Cat-1 (H)"]
