"""A forced save removes what an earlier run wrote, and nothing else."""

import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tagbed import plots
from tagbed.core.errors import InputError
from tagbed.formats.scale_factors import Factors
from tagbed.result import Result

FINISHED = {"results.json", "report.html"}
USERS = {"notes.txt", "figure.png", "scale_factors_2016.csv", "scale_factors_backup.json", "cuts.json"}


@pytest.fixture(scope="module")
def earlier():
    factors = Factors("toy", "comb", 5, {"M": 0.5}, (20.0, 100.0), np.ones((1, 1)), np.ones((1, 1)), {})
    drawn = [plots.new("old", "", xlabel="x", ylabel="y")[0]]
    return Result(plots=drawn, corrections=[factors], documents={"workspace": {"channels": []}}, scenario="tth_search")


def names(folder):
    return {path.name for path in folder.iterdir()}


def add(folder, files):
    for name in files:
        (folder / name).write_text("mine")


@pytest.mark.parametrize("has_list", [True, False], ids=["with a list of files", "as version 0.1.0 wrote it"])
def test_only_the_earlier_runs_files_are_removed(earlier, tmp_path, has_list):
    earlier.save(tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())
    assert set(results.pop("files")) == names(tmp_path) - FINISHED
    if not has_list:
        (tmp_path / "results.json").write_text(json.dumps(results))
    add(tmp_path, USERS)
    copies = {"a_copy.png": "old.png", "scale_factors_copy.csv": "scale_factors_toy.csv"}
    for copy, original in copies.items():
        (tmp_path / copy).write_bytes((tmp_path / original).read_bytes())
        os.utime(tmp_path / original, (0, 0))
    Result().save(tmp_path, force=True)
    assert names(tmp_path) == FINISHED | USERS | set(copies)


def test_a_file_that_a_user_has_replaced_or_put_there_stays(earlier, tmp_path):
    add(tmp_path, ["scale_factors.json", "results.json"])
    Result().save(tmp_path, force=True)
    assert (tmp_path / "scale_factors.json").read_text() == "mine"
    earlier.save(tmp_path, force=True)
    add(tmp_path, ["old.png"])
    Result().save(tmp_path, force=True)
    assert names(tmp_path) == FINISHED | {"old.png"}


def test_a_save_that_was_stopped_forgets_no_file(earlier, tmp_path, monkeypatch):
    replace(earlier, plots=()).save(tmp_path)
    write = Path.write_bytes

    def stop_at_the_second(path, content):
        if "second" in path.name:
            raise KeyboardInterrupt
        write(path, content)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "write_bytes", stop_at_the_second)
        Result(documents={"first": {}, "second": {}}).save(tmp_path, force=True)
    assert "first.json" in names(tmp_path)
    Result().save(tmp_path)
    assert names(tmp_path) == FINISHED


def test_a_file_that_the_run_read_is_neither_replaced_nor_removed(earlier, tmp_path):
    earlier = replace(earlier, plots=())
    earlier.save(tmp_path)
    before, read = names(tmp_path), tmp_path / "scale_factors.json"
    for source in ({"inputs": [read]}, {"settings": {"changes": {"a": [read]}, "long": "x" * 5000}}):
        with pytest.raises(InputError, match="both input and output"):
            replace(earlier, **source).save(tmp_path, force=True)
    assert names(tmp_path) == before
    Result(inputs=[read]).save(tmp_path, force=True)
    assert names(tmp_path) == FINISHED | {read.name}
