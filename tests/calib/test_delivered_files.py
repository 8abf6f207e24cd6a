"""Which result a file delivers, at which cuts, and what the legacy CSV's reader finds in it."""

import json
from dataclasses import replace
from itertools import permutations

import correctionlib
import numpy as np
import pytest
import uproot
from coffea.btag_tools import BTagScaleFactor

from tagbed.calib import delivery, export
from tagbed.calib.axes import Axis
from tagbed.calib.combination import combine
from tagbed.calib.judge import Closure
from tagbed.calib.measurement import Measurement
from tagbed.calib.shapes import shape_factors
from tagbed.core.errors import InputError
from tagbed.formats.scale_factors import Map
from tagbed.result import Result

POINTS = {"L": 0.25, "M": 0.5, "T": 0.75}


def closure(method, value, flavour="b", points=POINTS):
    """The factor falls by 0.01 from each working point to the next."""
    shape = (len(points), 2)
    values, covariance = value - 0.01 * np.indices(shape)[0], 1e-4 * np.eye(np.prod(shape))
    numbers = (np.full(shape, "ok"), 0.5 * values, np.full(shape, 0.5), covariance, covariance)
    measurement = Measurement(method, "toy", flavour, points, Axis("pt", (20.0, 300.0)), *numbers, {}, ())
    return Closure(measurement, values, values, covariance, ())


@pytest.fixture
def saved(tmp_path):
    def save(*closures, **more):
        Result(closures, **more).save(tmp_path, force=True)
        file = correctionlib.CorrectionSet.from_file(str(tmp_path / "scale_factors.json"))
        return file, json.loads((tmp_path / "results.json").read_text())

    return save


def loose(correction):
    return correction.evaluate("central", "L", 5, 1.0, 50.0)


def test_the_nominal_result_is_named_and_the_order_does_not_matter(saved):
    for closures in permutations([closure("first", 0.9), closure("second", 0.8)]):
        file, results = saved(*closures, nominal="first")
        assert loose(file["toy_comb"]) == 0.9 and "from first, at the cuts L 0.25" in file["toy_comb"].description
        assert results["scale_factors"][0]["flavours"][0]["nominal"] == "first"
        file, results = saved(*closures)
        assert set(file) == {"toy_wp_values", "toy_first", "toy_second"}
        assert results["scale_factors"][0]["flavours"][0]["nominal"] is None
    with pytest.raises(InputError, match="nearest is 'first'"):
        Result(closures, nominal="frist")
    with pytest.raises(InputError, match="cannot both be nominal"):
        Result(closures, nominal=["first", "second"])


def test_the_final_combination_is_nominal_unless_another_result_is_named(saved):
    first, second, third = closure("first", 0.9), closure("second", 0.8), closure("third", 0.6)
    pair = combine([first, second], "pair")
    assert loose(saved(pair, first, second, third)[0]["toy_comb"]) == pytest.approx(0.85)
    assert loose(saved(combine([pair, third], "all"), pair, first)[0]["toy_comb"]) == pytest.approx(2.3 / 3)
    assert loose(saved(combine([first, second], "comb"), third)[0]["toy_comb"]) == pytest.approx(0.85)
    smooth = export.each([delivery.smoothed(third.measurement)])
    assert loose(saved(pair, corrections=smooth, nominal="third_smoothed")[0]["toy_comb"]) == pytest.approx(0.6)


def test_two_results_of_one_method_are_both_kept(saved, tmp_path):
    file, _ = saved(closure("twice", 0.9), closure("twice", 0.8))
    assert (loose(file["toy_twice"]), loose(file["toy_twice_2"])) == (0.9, 0.8)
    assert (tmp_path / "report.html").read_text("utf-8").count("<td><b>0.900</b></td><td>0.010") == 3


def test_each_result_carries_its_cuts_and_two_cuts_cannot_share_a_name(saved, tmp_path):
    file, results = saved(closure("first", 0.9), closure("mistag", 1.2, "light", {"M": 0.5, "XT": 0.9}))
    assert [file["toy_wp_values"].evaluate(point) for point in ("L", "XT")] == [0.25, 0.9]
    assert [method["working_points"] for method in results["methods"]] == [POINTS, {"M": 0.5, "XT": 0.9}]
    assert {(row["working_point"], row["cut"]) for row in results["measurements"]} == {*POINTS.items(), ("XT", 0.9)}
    before, moved = {path: path.read_bytes() for path in tmp_path.iterdir()}, POINTS | {"M": 0.6}
    with pytest.raises(InputError, match=r"M is 0\.5 in first but 0\.6 in mistag"):
        saved(closure("first", 0.9), closure("mistag", 1.2, "light", moved))
    table = Map("toy", "efficiency", "", (5,), moved, (0.0, 2.5), (20.0, 300.0), np.full((1, 1, 3, 1), 0.5))
    with pytest.raises(InputError, match=r"0\.6 in efficiency"):
        saved(closure("first", 0.9), corrections=[table])
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_report_lists_the_capped_cells(saved, tmp_path):
    efficiency = np.array([[0.7, 0.95], [0.6, 0.6], [0.4, 0.4]])[None, None]
    table = Map("toy", "efficiency", "", (5,), POINTS, (0.0, 2.5), (20.0, 100.0, 300.0), efficiency)
    cells = saved(closure("first", 1.1), corrections=[table])[1]["scale_factors"][0]["capped"]
    assert [(cell["working_point"], cell["systematic"], cell["pt"]) for cell in cells] == [
        ("L", "central", [100, 300]),
        ("L", "up", [100, 300]),
    ]
    assert cells[0]["applied"] * 0.95 == pytest.approx(0.9995)
    assert "just below 1 in 2 cells" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    "places",
    [
        {"85": (0, "comb"), "77": (1, "comb"), "70": (2, "comb"), "60": (2, "comb_60")},
        {"very, very loose": (0, "comb_very__very_loose"), "medium": (1, "comb"), "T": (2, "comb")},
    ],
)
def test_coffea_finds_every_working_point_in_the_csv_whatever_its_name(saved, tmp_path, places):
    file, results = saved(closure("first", 0.9, points={name: 0.2 * i for i, name in enumerate(places)}))
    flavour, eta, pt = np.full(3, 5), np.array([-2.0, 0.3, 1.0]), np.array([15.0, 50.0, 500.0])
    for name, (number, measurement) in places.items():
        stated = results["scale_factors"][0]["working_points"][name]
        assert (stated["csv_operating_point"], "comb" + stated["csv_suffix"]) == (number, measurement)
        reader = BTagScaleFactor(str(tmp_path / "scale_factors_toy.csv"), number, measurement)
        expected = file["toy_comb"].evaluate("up", name, 5, np.abs(eta), pt)
        assert reader.eval("up", flavour, eta, pt) == pytest.approx(expected, abs=1e-6)


@pytest.fixture(scope="module")
def samples(toy):
    return toy.samples(300, z=1.0)


def reshaping(saved, folder, samples, scores):
    """Checks that each score lies inside a row, as CMS's reader needs, and that coffea agrees with correctionlib."""
    shapes = shape_factors(samples[0].data, *samples[1:], Axis("pt", (20.0, 1000.0)))
    file, _ = saved(corrections=[replace(shapes, sources={"lf": shapes.sources["lf"]})])
    reader = BTagScaleFactor(str(folder / "scale_factors_toy.csv"), "reshape", "iterativefit", keep_df=True)
    low, high = np.array(reader.df.loc["central"].index.get_level_values("discrBin").tolist()).T
    assert low.min() < scores.min() and scores.max() < high.max()
    jets = np.full(len(scores), 5), np.full(len(scores), 1.0), np.full(len(scores), 50.0), scores.astype(float)
    assert reader.eval("central", *jets) == pytest.approx(file["toy_shape"].evaluate("central", *jets), abs=1e-6)
    return low.min()


def test_the_csvs_score_range_holds_untaggable_jets(saved, tmp_path, toy, samples):
    assert reshaping(saved, tmp_path, samples, np.array([-10.0, -2.0, -1.0, 0.0, 0.5, 1.0])) == -15
    marked = toy.samples(300, z=1.0)
    marked[1].tables["scores"]["toy"][:3] = -999.0, -999.0, 500.0
    marked[1].tables["jets"]["taggable"][:2] = False
    reshaping(saved, tmp_path, marked, np.array([-999.0, 500.0]))


def test_the_csvs_score_range_holds_the_jets_of_a_nanoaod_file(saved, tmp_path, samples, reference):
    with uproot.open(reference.with_name("public") / "nano_dy.root") as file:
        scores = np.concatenate(file["Events/Jet_btagDeepB"].array(library="np"))
    assert scores.min() == -2 and reshaping(saved, tmp_path, samples, scores) == -15
