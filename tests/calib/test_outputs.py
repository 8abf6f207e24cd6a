"""A result's folder: results.json, the correctionlib file and the report."""

import json
import re
from dataclasses import replace

import correctionlib
import numpy as np
import pytest

from tagbed import plots
from tagbed.calib.judge import judge
from tagbed.calib.methods.tag_and_probe import TagAndProbe
from tagbed.core.errors import InputError
from tagbed.result import Check, Result


@pytest.fixture(scope="module")
def result(toy):
    samples = toy.samples(400, means=(0.15, 0.3, 0.8))
    closure = judge(TagAndProbe(), *samples)
    drawn = [plots.scale_factor(closure, "M"), plots.discriminant(*samples), plots.roc(*samples)]
    return Result([closure], figures={"count": np.int64(3), "undefined": np.nan}, plots=drawn, scenario="toy", seed=1)


@pytest.fixture(scope="module")
def folder(result, tmp_path_factory):
    return result.save(tmp_path_factory.mktemp("out")).parent


def test_results_json(result, folder):
    saved = json.loads((folder / "results.json").read_text(), parse_constant=pytest.fail)
    assert saved["figures"] == {"count": 3, "undefined": None}
    rows = saved["measurements"]
    assert rows == result.measurements
    assert [row["working_point"] for row in rows if row["bin"] == {}] == ["L", "M", "T"]
    assert rows[1]["bin"] == {"pt": [30, 60]}
    assert {row["status"] for row in rows} == {"ok", "too_few_events"}
    for i, row in enumerate(rows):
        if row["status"] == "ok":
            assert row["value"] == pytest.approx(row["efficiency_data"] / row["efficiency_mc"])
            assert row["syst"] == pytest.approx(np.linalg.norm(list(row["sources"].values())))
            assert row["stat"] ** 2 == pytest.approx(saved["methods"][0]["covariances"]["stat"][i][i])
        else:
            assert row["value"] is row["truth"] is row["closes"] is None


def test_correctionlib_reads_the_scale_factors(result, folder):
    corrections = correctionlib.CorrectionSet.from_file(str(folder / "scale_factors.json"))
    assert corrections["toy_wp_values"].evaluate("M") == 0.5
    assert "toy_tag_and_probe" in corrections

    def read(systematic, row, pt):
        return corrections["toy_comb"].evaluate(systematic, row["working_point"], 5, 1.0, float(pt))

    rows = [row for row in result.measurements if row["bin"] and row["status"] == "ok"]
    for row in rows:
        pt, total = row["bin"]["pt"][0], np.hypot(row["stat"], row["syst"])
        assert read("central", row, pt) == pytest.approx(row["value"])
        assert read("up", row, pt) == pytest.approx(row["value"] + total)
        assert read("down_jes", row, pt) == pytest.approx(row["value"] - row["sources"]["jes"])
        parts = [read(name, row, pt) - row["value"] for name in ("up_correlated", "up_uncorrelated")]
        assert np.hypot(*parts) == pytest.approx(total)
    last = rows[-1]
    assert last["bin"]["pt"][1] < 300
    for pt in (250, 5000):
        assert read("up", last, pt) == pytest.approx(last["value"] + 2 * np.hypot(last["stat"], last["syst"]))


def test_the_report_is_self_contained_with_the_verdict_first(folder):
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert page.index("tag_and_probe with toy closes") < page.index("<table") < page.index("<img")
    assert re.findall(r'(?:src|href)="([^,"]*)', page) == ["data:image/png;base64"] * 3
    assert "too few events" in page
    assert len(list(folder.glob("*.png"))) == 3


def test_text_stays_text(result, tmp_path):
    text = r"<b>R&D</b> $\x$"
    closure = replace(result.closures[0], measurement=replace(result.closures[0].measurement, tagger=text))
    checks, drawn = [Check(text, 1, 0, 1, 0)], [plots.scale_factor(closure, "M")]
    report = Result(
        [closure],
        checks,
        {text: 1.0},
        drawn,
        headline=text,
        scenario=text,
        description=text,
        seed=1,
        settings={text: text},
    ).save(tmp_path)
    assert "R&D" not in report.read_text(encoding="utf-8")
    assert "&lt;b&gt;R&amp;D" in report.read_text(encoding="utf-8")


def test_checks_decide_the_verdict(tmp_path):
    good, bad, undefined = (Check("multiplicity", value, 0.1, 10.0, 1.0) for value in (9.0, 11.5, np.nan))
    assert Result(checks=[good]).passed
    result = Result(checks=[good, bad, undefined])
    assert not result.passed and not result.closes
    assert "2 of 3 checks fail" in result.save(tmp_path).read_text(encoding="utf-8")
    assert [check["ok"] for check in json.loads((tmp_path / "results.json").read_text())["checks"]] == [1, 0, 0]


def test_saving_overwrites_only_when_forced(result, tmp_path):
    replace(result, plots=()).save(tmp_path)
    with pytest.raises(InputError, match="--force"):
        Result().save(tmp_path)
    assert (tmp_path / "scale_factors.json").exists()
    Result().save(tmp_path, force=True)
    assert not (tmp_path / "scale_factors.json").exists()
