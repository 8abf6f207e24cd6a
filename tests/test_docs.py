import re
import runpy
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"


def test_the_page_of_tables_is_current():
    page = runpy.run_path(str(DOCS / "write_tables.py"))["page"]()
    assert (DOCS / "tables.md").read_text(encoding="utf-8") == page, "the schema has changed: run `make docs`"


@pytest.mark.parametrize("page", sorted([*DOCS.rglob("*.md"), DOCS.parent / "README.md"]), ids=lambda page: page.name)
def test_links_lead_somewhere_and_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    assert [link for link in re.findall(r"\]\((?!http)([^)#]+)", text) if not (page.parent / link).exists()] == []
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, names := {})
        if page.name == "own_method.md":
            assert example.count("\n") < 80
            names["test_my_method"]()
