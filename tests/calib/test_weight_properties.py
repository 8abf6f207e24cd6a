"""Weights are positive and keep the yield before tagging, for any factors, any sample size and any jets."""

from dataclasses import replace
from pathlib import Path

import awkward as ak
import correctionlib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tagbed.calib import export
from tagbed.calib.axes import Axis
from tagbed.calib.event_weights import CappedEfficiencyWarning, ScaleFactors
from tagbed.calib.method import in_intervals
from tagbed.calib.outcome_weights import outcome_weights
from tagbed.calib.samples import Simulation
from tagbed.calib.shapes import shape_factors
from tagbed.core.errors import InputError
from tagbed.formats.scale_factors import MIN_WEIGHT, Factors, Map, ScoreMap, Shapes, write_scale_factors

pytestmark = pytest.mark.filterwarnings("ignore::tagbed.calib.event_weights.CappedEfficiencyWarning")

POINTS = {"L": 0.25, "M": 0.5, "T": 0.75}
SCORES = [0.1, 0.4, 0.6, 0.9]  # one for each outcome
FACTORS = st.sampled_from([0.0, 1.0]) | st.floats(-0.5, 5.0)
EFFICIENCIES = st.sampled_from([0.0, 0.5, 1.0]) | st.floats(1e-6, 1.0)


def jets(pt=50.0, eta=1.0, flavour=5, toy=0.9):
    """One event."""
    columns = np.broadcast_arrays(*map(np.atleast_1d, (pt, eta, flavour, toy)))
    return ak.zip({name: [column] for name, column in zip(("pt", "eta", "flavour", "toy"), columns, strict=True)})


def factors(name, flavour, values, **sources):
    value = np.broadcast_to(values, 3).astype(float)[:, None]
    shifts = {source: np.full((3, 1), shift) for source, shift in sources.items()}
    return Factors("toy", name, flavour, POINTS, (20.0, 1000.0), value, np.full((3, 1), 0.3), shifts)


def efficiencies(light, b):
    value = np.reshape([light, b], (2, 1, 3, 1))
    return Map("toy", "efficiency", "", (0, 5), POINTS, (0.0, 2.5), (20.0, 1000.0), value)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "scale_factors.json"

    def through_a_file(*corrections, flavours=("b", "light")):
        write_scale_factors(path, corrections, "")
        return ScaleFactors.load(path, "toy", flavours)

    return through_a_file


@pytest.fixture(scope="module")
def plain(load):
    shapes = np.array([[1.0, 1.0, 1.0], [1.0, 1.0, 1.0], [1.25, 1.25, 0.75]])[..., None]
    shares = np.broadcast_to(np.array([0.25, 0.25, 0.5])[:, None], shapes.shape)
    return load(
        factors("comb", 5, 0.9, jes=0.05),
        factors("incl", 0, 1.2, k0s=0.1),
        efficiencies([0.1, 0.01, 0.001], [0.8, 0.6, 0.4]),
        Shapes("toy", (0, 4, 5), (-1.0, 0.5), (20.0, 1000.0), shapes, {"lf": 0 * shapes}, shares, (-1.0, 1.0)),
        ScoreMap("toy", 5, (20.0, 1000.0), np.array([[0.0, 1.0]]), np.array([0.0, 0.5])),
    )


@settings(max_examples=50)
@given(
    arrays(float, 3, elements=EFFICIENCIES),
    arrays(float, 3, elements=FACTORS),
    st.lists(st.sampled_from(list(POINTS)), min_size=1, unique=True),
    st.sampled_from(["central", "up", "down"]),
)
def test_fixed_point_weights_are_positive_and_keep_the_yield(load, efficiency, values, points, systematic):
    efficiency = np.sort(efficiency)[::-1]
    file = load(factors("comb", 5, values), efficiencies(efficiency, efficiency), flavours="b")
    weights = file.fixed_point(jets(toy=SCORES), points, systematic).per_jet
    assert np.all(np.isfinite(weights) & (weights >= MIN_WEIGHT))
    assert weights @ in_intervals(efficiency) == pytest.approx(1)


@given(arrays(float, (2, 4), elements=st.floats(0.1, 1.0)))
def test_factors_that_are_possible_give_the_datas_distribution_uncapped(shares):
    simulated, in_data = shares / shares.sum(axis=1, keepdims=True)
    efficiency, wanted = 1 - simulated.cumsum()[:-1], 1 - in_data.cumsum()[:-1]
    outcomes = outcome_weights(efficiency, wanted / efficiency)
    assert outcomes.weights * simulated == pytest.approx(in_data)
    assert not outcomes.capped.any()


def test_an_efficiency_above_1_is_capped_and_the_cell_is_reported(load):
    file = load(factors("comb", 5, [1.5, 1, 1]), efficiencies([0.1, 0.01, 0.001], [0.8, 0.6, 0.4]), flavours="b")
    with pytest.warns(CappedEfficiencyWarning, match=r"b jets at L \(central\).* pT 40 to 60 GeV"):
        weights = file.fixed_point(jets(pt=[40.0, 60.0], toy=[0.1, 0.9]), "L")
    assert weights.per_jet == pytest.approx([0.01, 0.998 / 0.8])
    assert [(cell.factor, cell.applied) for cell in weights.capped] == [pytest.approx((1.5, 0.998 / 0.8))]
    assert file.fixed_point(jets(), "M").capped == ()


@settings(max_examples=30)
@given(st.integers(1, 300), st.integers(0, 1000), st.sampled_from([0.0, 0.3, 0.5]), st.floats(1e-3, 1e3))
def test_the_map_is_usable_in_every_cell_at_any_size(toy, events, seed, negative, scale):
    rng = np.random.default_rng(seed)
    simulation = Simulation.mix({"ttbar": toy.batch(rng, events, 1.0)}, seed, "mc")
    simulation = simulation.reweighted(np.where(rng.random(events) < negative, -1, 1) * rng.exponential(size=events))
    table = export.efficiency_map(simulation, toy.tagger)
    assert set(table.flavours) == set(simulation.tables["jet_labels"]["flavour"].tolist())
    assert np.all(in_intervals(table.value.swapaxes(-1, -2)) > 0)
    assert export.efficiency_map(simulation.reweighted(scale), toy.tagger).value == pytest.approx(table.value)


def test_the_map_follows_pt_and_eta_and_refuses_the_etas_that_the_factors_refuse(toy, load):
    tables = toy.batch(np.random.default_rng(1), 30_000, 1.0, fractions=(0, 0, 1))
    tables["scores"]["toy"][(np.abs(tables["jets"]["eta"]) > 1.6) & (tables["jets"]["pt"] < 50)] /= 4
    table = export.efficiency_map(Simulation.mix({"ttbar": tables}, 1, "mc"), toy.tagger)
    read = load(table).corrections["toy_efficiency"]
    for eta, pt, mean in ((2.0, 40.0, 0.3), (0.4, 40.0, 1.2), (2.0, 80.0, 1.2)):  # each has over 3000 jets
        assert read.evaluate("M", 5, eta, pt) == pytest.approx(np.exp(-0.5 / mean), abs=4 * 0.5 / 3000**0.5)
    for eta in (-2.0, 2.5):
        with pytest.raises(RuntimeError):
            read.evaluate("M", 5, eta, 50.0)


@given(arrays(float, (3, 1, 4, 2), elements=FACTORS))
def test_every_variation_of_any_shape_is_positive_and_keeps_the_yield(numbers):
    value, shift, counts = numbers
    shares = (np.abs(counts) + 1e-3) / (np.abs(counts) + 1e-3).sum(axis=1, keepdims=True)
    shapes = Shapes("toy", (5,), (0.1, 0.2, 0.3), (20.0, 50.0, 100.0), value, {"lf": shift}, shares, (0.0, 1.0))
    for varied in shapes.variations().values():
        assert np.all(varied >= MIN_WEIGHT) and np.sum(varied * shares, axis=1) == pytest.approx(1)


@settings(max_examples=6)
@given(st.sampled_from([3, 10, 30, 100, 300]), st.integers(0, 1000))
def test_shapes_from_few_events_keep_the_yield_of_other_events(toy, load, events, seed):
    pseudo_data, simulation, tagger = toy.samples(events, seed, means=(0.13, 0.3, 0.8), z=1.0)
    shapes = shape_factors(pseudo_data.data, simulation, tagger, Axis("pt", (20.0, 60.0, 1000.0)))
    file = load(shapes, flavours=("b", "c", "light"))
    other = Simulation.mix({"ttbar": toy.batch(np.random.default_rng(seed + 1), 3000, 1.0)}, seed, "mc")
    for systematic in ("central", "up_lf", "down_jes", "up_hfstats1", "down_lfstats2", "up_cferr1", "up_statistic"):
        weights = file.shape(other, systematic).per_jet
        # Each sample knows the weights' mean to their spread over the root of its number of jets.
        error = weights.std() * np.sqrt(1 / len(simulation.tables["jets"]) + 1 / len(weights))
        assert np.all(np.isfinite(weights) & (weights > 0))
        assert weights.mean() == pytest.approx(1, abs=5 * error + 1e-9), systematic


def test_shapes_keep_the_yield_of_all_jets_where_the_probes_are_not_typical(toy, load):
    pseudo_data, simulation, tagger = toy.samples(2000, means=(0.11, 0.3, 0.6), z=1.0)
    rows = simulation.tables["jets"]
    simulation.tables["scores"]["toy"][rows.counts[rows.event_index] != 2] = 0.01  # only two-jet events have probes
    weights = load(shape_factors(pseudo_data.data, simulation, tagger)).shape(simulation).per_jet
    of_b_jets = weights[simulation.tables["jet_labels"]["flavour"] == 5]
    assert of_b_jets.mean() == pytest.approx(1, abs=3 * of_b_jets.std() / len(of_b_jets) ** 0.5)


def test_a_source_that_a_flavour_lacks_leaves_it_central_and_a_misspelt_one_is_refused(plain):
    pair = jets(flavour=[5, 0])
    assert plain.fixed_point(pair, "M", "up_jes").per_jet == pytest.approx([0.95, 1.2])
    assert plain.fixed_point(pair, "M", "down_k0s").per_jet == pytest.approx([0.9, 1.1])
    assert replace(plain, flavours=("b",)).fixed_point(pair, "M", "up_k0s").per_jet == pytest.approx([0.9, 1])
    assert plain.corrections["toy_incl"].evaluate("up_jes", "M", 0, 1.0, 50.0) == 1.2
    with pytest.raises(InputError, match="nearest is 'up_jes'"):
        plain.fixed_point(pair, "M", "up_jse")
    with pytest.raises(InputError, match="unknown systematic 'up_jes'"):
        plain.shape(pair, "up_jes")


JET = {"pt": 50.0, "eta": -1.0, "flavour": 5, "toy": 0.9}
LEFT_ALONE = [
    None,
    dict.fromkeys(JET),
    JET | {"pt": None},
    JET | {"eta": 3.7, "toy": np.nan},
    JET | {"eta": -2.5},
    JET | {"pt": 15.0, "toy": None},
    JET | {"flavour": 15},
    {"pt": np.nan, "eta": np.nan, "flavour": 0, "toy": np.nan},
    {"pt": -999.0, "eta": -999.0, "flavour": -999, "toy": -999.0},
    {"pt": 0.0, "eta": 0.0, "flavour": 0, "toy": 0.0},
]


@settings(max_examples=25)
@given(st.lists(st.none() | st.lists(st.just(JET) | st.sampled_from(LEFT_ALONE), max_size=4), max_size=4))
def test_masked_padded_and_forward_jets_are_left_alone(plain, events):
    events = [[JET], *events]
    array, real = ak.Array(events), np.array([jet is JET for event in events for jet in event or ()])
    counts = np.array([sum(jet is JET for jet in event or ()) for event in events])
    for weights, factor in ((plain.fixed_point(array, "M"), 0.9), (plain.shape(array), 0.75)):
        assert weights.per_jet == pytest.approx(np.where(real, factor, 1))
        assert weights.per_event == pytest.approx(factor**counts)
    scores = np.array([jet and jet["toy"] for event in events for jet in event or ()], float)
    assert plain.transported(array) == pytest.approx(np.where(real, 0.45, scores), nan_ok=True)


def test_awkwards_own_masks_and_padding(plain):
    array = ak.Array([[JET, JET | {"pt": 20.0}], [], [JET]])
    assert plain.shape(ak.pad_none(array, 3, clip=True)).per_event == pytest.approx([0.75**2, 1, 0.75])
    assert plain.shape(array.mask[array.pt > 30]).per_jet == pytest.approx([0.75, 1, 0.75])
    assert plain.shape(array.mask[[False, True, True]]).per_event == pytest.approx([1, 1, 0.75])
    assert plain.fixed_point(array[:0], "M").per_event.tolist() == []
    with pytest.raises(InputError, match="list of jets for each event"):
        plain.shape(ak.flatten(array))


def test_a_central_jet_without_a_score_is_untaggable_and_one_without_a_pt_is_refused(plain):
    unscored = jets(toy=[np.nan, -np.inf, -2.0])
    assert plain.fixed_point(unscored, "M").per_jet == pytest.approx([(1 - 0.9 * 0.6) / 0.4] * 3)
    assert plain.shape(unscored).per_jet == pytest.approx([1.25] * 3)
    assert plain.transported(unscored) == pytest.approx([np.nan, -np.inf, -2.0], nan_ok=True)
    with pytest.raises(InputError, match="NaN pt or eta"):
        plain.shape(jets(pt=np.nan))


def test_a_file_of_version_0_1_0_gives_positive_weights():
    """Its maps have cells of 0 and 1, its flavours lack each other's sources, and one shape factor is 0."""
    path = Path(__file__).with_name("scale_factors_0.1.0.json")
    file, read = ScaleFactors.load(path, "toy", ["b", "light"]), correctionlib.CorrectionSet.from_file(str(path))
    assert file.fixed_point(jets(pt=[30.0, 70.0, 200.0], flavour=0), "M").per_jet == pytest.approx(1.5)
    assert file.fixed_point(jets(pt=30.0, flavour=[5, 0]), "L", "up_k0s").per_jet == pytest.approx([0.9, 1.375])
    assert file.shape(jets(toy=[-1.0, 0.2, 0.9])).per_jet == pytest.approx([MIN_WEIGHT, 1.5, 0.875])
    # There L and M have one efficiency, 1 / 32, so M is capped at L's factor, which the jets between them get too.
    assert file.fixed_point(jets(70.0, 1.0, 0, SCORES[1:3]), ["L", "M"]).per_jet == pytest.approx(1.25)
    for flavour in (0, 5):
        for pt in (30.0, 70.0, 200.0):
            weights = file.fixed_point(jets(pt, 1.0, flavour, SCORES[:3]), ["L", "M"]).per_jet
            efficiency = np.array([read["toy_efficiency"].evaluate(point, flavour, 1.0, pt) for point in "LM"])
            assert np.all(weights > 0) and weights @ in_intervals(efficiency) == pytest.approx(1)
