import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tagbed import cli

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def sample_cache(tmp_path_factory, worker_id):
    """One for the whole run, which pytest-xdist's workers share. It starts empty unless TAGBED_TEST_CACHE names one."""
    folder = tmp_path_factory.getbasetemp()
    empty = (folder if worker_id == "master" else folder.parent) / "samples"
    os.environ["TAGBED_CACHE"] = os.environ.get("TAGBED_TEST_CACHE") or str(empty)


@pytest.fixture(scope="session")
def reference():
    """The folder of outside reference files, which the repository does not carry."""
    folder = Path(__file__).parents[2] / "shared" / "reference"
    if not folder.is_dir():
        pytest.skip("the outside reference files are not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def same_bits():
    """Asserts that two batches have the same tables, columns, types and bits."""

    def check(got, expected):
        assert got.keys() == expected.keys()
        for name, table in expected.items():
            assert got[name].rows.dtype == table.rows.dtype, name
            assert got[name].offsets.tolist() == table.offsets.tolist(), name
            differing = [column for column in table.columns if got[name][column].tobytes() != table[column].tobytes()]
            assert not differing, name

    return check


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, and returns its exit status and output."""
    monkeypatch.chdir(tmp_path)

    def command(line):
        monkeypatch.setattr(sys, "argv", ["tagbed", *line.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return command
