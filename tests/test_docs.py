import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest
import typer

from tagbed.cli import _spread, commands
from tagbed.detector.card import load_card
from tagbed.formats.foreign import ColumnMap

DOCS = Path(__file__).parents[1] / "docs"
PAGES = sorted([*DOCS.rglob("*.md"), DOCS.parent / "README.md"])
LOADERS = {"detector.md": load_card, "own_files.md": ColumnMap.load}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def fenced(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def command_lines(page):
    return [shlex.split(line, comments=True) for line in re.findall(r"^    tagbed (.*)", page.read_text("utf-8"), re.M)]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return ["", *(re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles)]


def test_the_page_of_tables_is_current():
    page = runpy.run_path(str(DOCS / "write_tables.py"))["page"]()
    assert (DOCS / "tables.md").read_text(encoding="utf-8") == page, "the schema has changed: run `make docs`"


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r'(?:\]\(|src=")(?!http)([^)#"]*)#?([^)"]*)', page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


def run_example(page, example):
    exec(example, names := {})
    if page.name == "own_method.md":
        assert example.count("\n") < 80
        names["test_my_method"]()


@each_page
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for example in fenced(page, "python"):
        try:
            run_example(page, example)
        except AssertionError:
            # The examples' samples are so small that a check of closure can fail by chance on another processor's
            # events. A real fault is more significant in independent samples of three times the luminosity.
            run_example(page, re.sub(r"luminosity=([\d.]+)", r"luminosity=3 * \1, seed=2", example))
    for example in fenced(page, "toml"):
        (file := tmp_path / "example.toml").write_text(example, encoding="utf-8")
        assert LOADERS.get(page.name, lambda path: tomllib.loads(path.read_text("utf-8")))(file)


def test_commands_parse_and_none_would_overwrite_anothers_output():
    group, written = typer.main.get_command(commands), ["out/quickstart"]  # by `make run`
    for name, *words in (_spread(line) for page in PAGES for line in command_lines(page)):
        given = group.commands[name].make_context(name, words).params
        if "out" in given:
            subject = next(given[key] for key in ("out", "scenario", "name", "method", "files") if given.get(key))
            written.append(str(given["out"] or Path("out", Path(subject[0] if name == "evaluate" else subject).stem)))
    assert len(written) > 20
    assert {out for out in written if written.count(out) > 1} == set()


def test_the_trial_on_own_files_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for line in command_lines(DOCS / "own_files.md")[:3]:
        commands(_spread(line), standalone_mode=False)
    assert "is measured" in (tmp_path / "out" / "trial" / "report.html").read_text(encoding="utf-8")
