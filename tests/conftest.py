import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def sample_cache(tmp_path_factory):
    os.environ["TAGBED_CACHE"] = str(tmp_path_factory.mktemp("samples"))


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
