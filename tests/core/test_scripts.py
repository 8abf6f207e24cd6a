import sys
from types import ModuleType

import pytest

from tagbed.core.scripts import as_module, defined_by

LAYOUTS = {
    "at the top": ("import model\ntagger = lambda: model.VALUE", "model.py"),
    "inside a function": ("def tagger():\n    from model import VALUE\n    return VALUE", "model.py"),
    "inside a neighbour's function": ("from wrapper import value as tagger", "model.py"),
    "from a package": ("def tagger():\n    import nets\n    return nets.value()", "nets/model.py"),
    "from a plain folder": ("from plain.model import VALUE\ntagger = lambda: VALUE", "plain/model.py"),
    "by its name": (
        "import importlib\nfound = importlib.import_module('model')\ntagger = lambda: found.VALUE",
        "model.py",
    ),
}


@pytest.fixture(autouse=True)
def imports_are_restored(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] in ("model", "wrapper", "nets", "plain")]:
        del sys.modules[name]


def project(folder, layout, value):
    script, model = LAYOUTS[layout]
    files = {"script.py": script, model: f"VALUE = {value}"}
    files["wrapper.py"] = "def value():\n    import model\n    return model.VALUE"
    files["nets/__init__.py"] = "def value():\n    from .model import VALUE\n    return VALUE"
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder / "script.py"


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("load", [defined_by, lambda script, kind: as_module(script, kind).tagger])
def test_each_script_gets_the_modules_beside_it(tmp_path, layout, load):
    first, second = (load(project(tmp_path / f"{value}", layout, value), "tagger") for value in (1, 2))
    assert [second(), first(), second(), first()] == [2, 1, 2, 1]


def test_an_edited_module_is_read_again_and_the_callers_namesake_stays(tmp_path):
    mine = sys.modules["model"] = ModuleType("model")
    for value in (1, 22):
        assert defined_by(project(tmp_path, "at the top", value), "tagger")() == value
    assert sys.modules["model"] is mine


def test_a_neighbour_shadows_nothing_that_is_installed(tmp_path):
    for name in ("json.py", "tagbed.py", "numpy/setup.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("raise SystemError")
    (tmp_path / "script.py").write_text("import json, numpy, tagbed\ntagger = json, numpy, tagbed")
    assert defined_by(tmp_path / "script.py", "tagger") == tuple(map(sys.modules.get, ("json", "numpy", "tagbed")))
