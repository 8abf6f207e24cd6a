import runpy
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def test_the_page_of_tables_is_current():
    page = runpy.run_path(str(DOCS / "write_tables.py"))["page"]()
    assert (DOCS / "tables.md").read_text(encoding="utf-8") == page, "the schema has changed: run `make docs`"
