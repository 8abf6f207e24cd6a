"""From a measurement to a file, and from that file to the weights of other events."""

import csv
from dataclasses import replace

import awkward as ak
import correctionlib
import numpy as np
import pytest
from scipy.stats import kstest

from tagbed.calib import export, reweighting
from tagbed.calib.event_weights import ScaleFactors
from tagbed.calib.judge import validation
from tagbed.calib.measurement import measure
from tagbed.calib.methods.iterative_fit import IterativeFit
from tagbed.calib.registry import METHODS
from tagbed.calib.selections import Events
from tagbed.calib.shapes import ScoreBins, shape_factors
from tagbed.core.errors import InputError
from tagbed.core.tables import Table
from tagbed.formats.scale_factors import legacy_csv, write_scale_factors

DAMAGED = (0.13, 0.3, 0.8)


@pytest.fixture(scope="module")
def samples(toy):
    return toy.samples(15_000, means=DAMAGED, z=1.0)


@pytest.fixture(scope="module")
def measured(samples):
    pseudo_data, simulation, tagger = samples
    return {f: measure(IterativeFit(f), pseudo_data.data, simulation, tagger) for f in ("b", "light")}


@pytest.fixture(scope="module")
def corrections(samples, measured):
    pseudo_data, simulation, tagger = samples
    shapes = shape_factors(pseudo_data.data, simulation, tagger)
    return [*export.corrections(list(measured.values())), export.efficiency_map(simulation, tagger), shapes]


@pytest.fixture(scope="module")
def file(corrections, tmp_path_factory):
    path = tmp_path_factory.mktemp("factors") / "scale_factors.json"
    write_scale_factors(path, corrections, "")
    return path


def test_weights_make_an_independent_simulation_match(toy, samples, file):
    pseudo_data, simulation, tagger = toy.samples(8000, seed=2, means=DAMAGED, kind="muon")
    binning, sides = ScoreBins.of(tagger, samples[1]), ("central", "up_statistic")
    b_only, every = ScaleFactors.load(file, "toy", ["b"]), ScaleFactors.load(file, "toy")
    coarse, fine = (validation.cells(simulation, IterativeFit.axis, bins) for bins in (None, binning))
    for fill, weights, cell in (
        (validation.b_tag_multiplicity(tagger), [b_only.fixed_point(simulation, "M", s) for s in sides], coarse),
        (validation.b_scores(tagger), [b_only.fixed_point(simulation, ["T", "L", "M"], s) for s in sides], coarse),
        (validation.b_scores(binning), [b_only.shape(simulation, s) for s in sides], fine),
        (validation.single_lepton_scores(tagger, binning), [every.shape(simulation, s) for s in sides], fine),
    ):
        assert validation.compare(fill, pseudo_data, simulation).p_value < 0.001
        assert validation.compare(fill, pseudo_data, simulation, validation.Weights(*weights, cell)).p_value > 0.001


def test_the_comparison_has_uniform_p_values_if_nothing_differs(toy):
    worlds = (toy.samples(500, seed) for seed in range(100))
    p_values = [validation.compare(validation.b_scores(tagger), data, mc).p_value for data, mc, tagger in worlds]
    assert kstest(p_values, "uniform").pvalue > 0.001


def test_a_fixed_point_weight_by_hand(file):
    jet = {"pt": 60.0, "eta": -1.0, "flavour": 5}
    jets = ak.Array([[jet | {"toy": 0.9}, jet | {"toy": 0.5}], [], [jet | {"toy": 0.9, "eta": 3.0}]])
    read = correctionlib.CorrectionSet.from_file(str(file))
    factor = read["toy_comb"].evaluate("up", "M", 5, 1.0, 60.0)
    efficiency = read["toy_efficiency"].evaluate("M", 5, 1.0, 60.0)
    assert efficiency == pytest.approx(np.exp(-0.5 / 1.2), abs=0.035)
    weights = ScaleFactors.load(file, "toy", ["b"]).fixed_point(jets, "M", "up").per_event
    assert weights == pytest.approx([factor * (1 - factor * efficiency) / (1 - efficiency), 1, 1])
    named = ScaleFactors.load(file, "toy", ["b"]).fixed_point(jets, "M", "up", correction="iterative_fit")
    assert named.per_event == pytest.approx(weights)
    with pytest.raises(InputError, match="toy_kin"):
        ScaleFactors.load(file, "toy", ["b"]).fixed_point(jets, "M", correction="kin")
    with pytest.raises(InputError, match="toy_comb lacks a flavour"):
        ScaleFactors.load(file, "toy").fixed_point(ak.Array([[jet | {"toy": 0.9, "flavour": 4}]]), "M")
    with pytest.raises(InputError, match="NaN"):
        ScaleFactors.load(file, "toy").shape(ak.Array([[jet | {"toy": 0.9, "eta": np.nan}]]))
    with pytest.raises(InputError, match="no field 'jp'"):
        ScaleFactors.load(file, "jp").shape(jets)
    with pytest.raises(InputError, match="cannot read"):
        ScaleFactors.load(file.with_name("missing.json"), "toy")


def test_every_shape_variation_keeps_the_yield_and_moves_its_own_flavour(samples, corrections, file):
    simulation, shapes = samples[1], corrections[-1]
    moved = {
        name: np.flatnonzero(np.abs(shift).max(axis=(1, 2)) > 1e-9).tolist() for name, shift in shapes.sources.items()
    }
    assert [moved[f"{name}{i}"] for name in ("lfstats", "cferr", "hfstats") for i in (1, 2)] == [[0]] * 2 + [
        [1]
    ] * 2 + [[2]] * 2
    factors = ScaleFactors.load(file, "toy")
    for systematic in shapes.variations():
        weights = factors.shape(simulation, systematic).per_jet
        assert weights.mean() == pytest.approx(1, abs=0.01)


def test_the_csv_holds_what_correctionlib_reads(corrections, file):
    read, text = correctionlib.CorrectionSet.from_file(str(file)), legacy_csv("toy", corrections)
    header, *rows = csv.reader(text.splitlines(), skipinitialspace=True)
    assert header[0] == "toy;OperatingPoint" and len(header) == 11
    assert {row[1] for row in rows} == {"comb", "incl", "light", "iterative_fit", "iterativefit"}
    for point, name, systematic, flavour, *ranges, formula in rows:
        jet = ((5, 4, 0)[int(flavour)], *np.reshape(ranges, (3, 2)).astype(float).mean(axis=1).tolist())
        factor = float(formula.strip("()"))
        if point == "3":
            assert factor == pytest.approx(read["toy_shape"].evaluate(systematic, *jet), abs=1e-6)
        else:
            expected = read[f"toy_{name}"].evaluate(systematic, "LMT"[int(point)], *jet[:3])
            assert factor == pytest.approx(expected, abs=1e-6)
    assert legacy_csv("jp", corrections) == ""


def test_generator_factors_are_the_ratio_of_efficiencies(toy, samples):
    pseudo_data, simulation, tagger = samples
    ratio = export.generator_map(simulation, pseudo_data.labelled, tagger, "other").value
    assert ratio[2, :, :, 1:5].mean(axis=(0, 2)) == pytest.approx(toy.scale_factors(DAMAGED)[2], abs=0.025)


def test_a_measured_light_factor_is_an_input_with_its_own_error(samples, measured):
    pseudo_data, simulation, tagger = samples
    light, method = measured["light"], METHODS["tag_count"]
    everywhere = replace(light, status=np.where(np.arange(6) < 5, "too_few_events", light.status))
    as_measured, as_number = (
        measure(method, pseudo_data.data, simulation, tagger, {"light": given})
        for given in (everywhere, light.value[:, -1:])
    )
    assert as_measured.value == pytest.approx(as_number.value, nan_ok=True)
    relative = (light.errors(light.covariance) / light.value)[0, -1]
    assert as_measured.shifts["light_tag_rate"][0, -1] == pytest.approx(
        as_number.shifts["light_tag_rate"][0, -1] * relative / 0.2, rel=0.02
    )
    with pytest.raises(InputError, match="did not measure light"):
        measure(method, pseudo_data.data, simulation, tagger, {"light": measured["b"]})


@pytest.mark.parametrize(
    ("variable", "edges"), [(reweighting.mean_pileup, [20, 30]), (reweighting.leading_jet_pt, [50, 90])]
)
def test_reweighting_gives_the_datas_distribution(toy, variable, edges):
    pseudo_data, simulation, _ = toy.samples(500)
    skewed = simulation.reweighted(variable(simulation.tables))
    matched, limits = reweighting.matched(skewed, pseudo_data.data, variable, edges), [-1, *edges, np.inf]
    seen = np.histogram(variable(pseudo_data.data.tables), limits)[0] / 500
    assert np.histogram(variable(matched.tables), limits, weights=matched.weight)[0] == pytest.approx(
        seen * skewed.weight.sum()
    )
    with pytest.raises(InputError, match="wider bins"):
        reweighting.matched(
            simulation.reweighted(variable(simulation.tables) > edges[0]), pseudo_data.data, variable, edges
        )


def test_stored_trigger_decisions_select(toy):
    tables = toy.samples(100)[0].data.tables
    decisions = {"trigger": Table.from_columns({"a": np.arange(100) % 2 == 0, "b": np.arange(100) < 10})}
    assert len(Events.with_leptons(tables, (25, 25), ["a"])) == 100
    assert len(Events.with_leptons(tables | decisions, (25, 25), ["a", "b", "absent"])) == 55
    with pytest.raises(InputError, match="none of the paths"):
        Events.with_leptons(tables | decisions, (25, 25), ["absent"])
