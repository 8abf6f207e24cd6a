"""The cache of kernels follows every callee, and users' own numba functions are left alone."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from numba.core.codegen import JITCodeLibrary  # noqa: TID251

import tagbed
from tagbed.core.compile import kernel
from tagbed.core.sources import dependencies, stage_folder
from tagbed.production.fingerprint import ALL_STAGES, OFFLINE_STAGES, TRIGGER_STAGES, hashed_files

# A callee's module, how a kernel's module imports it, and how the kernel then calls it.
STYLES = {
    "plain": ("from tagbed.sim.plain import value", "value()"),
    "renamed": ("from tagbed.sim.renamed import (\n    value as other,  # (not the first)\n)", "other()"),
    "module": ("from tagbed.sim import module", "module.value()"),
    "dotted": ("import tagbed.sim.dotted", "tagbed.sim.dotted.value()"),
    "alias": ("import os, tagbed.sim.alias as there", "there.value()"),
    "relative": ("from .relative import value", "value()"),
    "sibling": ("from ..sim import sibling", "sibling.value()"),
    "star": ("from tagbed.sim.star import *", "value()"),
    "indented": ("try:\n    from .indented import \\\n        value\nfinally:\n    pass", "value()"),
    "by_name": ("import importlib\nthere = importlib.import_module('tagbed.sim.by_name')", "there.value()"),
    "indirect": ("from tagbed.sim.between import value", "value()"),
}
CALLEE = "from tagbed.core.compile import step\n\n@step\ndef value():\n    return {}\n"
CALLER = "from tagbed.core.compile import kernel\n{}\n\n@kernel\ndef call():\n    return {}\n"
REPORT = f"""
from importlib import import_module
from tagbed.production.fingerprint import OFFLINE_STAGES, code_fingerprint
calls = [import_module(f"tagbed.sim.calls_{{name}}").call for name in {list(STYLES)}]
total = sum(call() for call in calls)
print(total, sum(len(call.stats.cache_hits) for call in calls), code_fingerprint(OFFLINE_STAGES))
"""


def test_editing_a_callee_recompiles_its_caller_and_starts_a_new_sample_cache(tmp_path):
    package, ignored = tmp_path / "tagbed", shutil.ignore_patterns("__pycache__", "models", *ALL_STAGES)
    shutil.copytree(Path(tagbed.__file__).parent, package, ignore=ignored)
    for stage in ALL_STAGES:
        shutil.copytree(stage_folder(stage), package / stage, ignore=ignored)
    (package / "sim" / "between.py").write_text("from tagbed.sim.indirect import value\n")
    for name, style in STYLES.items():
        (package / "sim" / f"calls_{name}.py").write_text(CALLER.format(*style))

    def run_with(value):
        for name in STYLES:
            (package / "sim" / f"{name}.py").write_text(CALLEE.format(value))
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels"), "PYTHONPATH": str(tmp_path)}
        total, hits, fingerprint = subprocess.check_output([sys.executable, "-c", REPORT], env=environment).split()
        return int(total) / len(STYLES), int(hits) / len(STYLES), fingerprint

    first, again, edited = run_with(1), run_with(1), run_with(20)
    assert (first[:2], again[:2], edited[:2]) == ((1, 0), (1, 1), (20, 0))
    assert first[2] == again[2] != edited[2]


@pytest.mark.parametrize("stages", [OFFLINE_STAGES, TRIGGER_STAGES])
def test_the_hash_of_a_sample_covers_all_that_its_stages_import(stages):
    imported = set()
    for stage in stages:
        for file in stage_folder(stage).rglob("*.py"):
            module = ".".join(["tagbed", stage, *file.relative_to(stage_folder(stage)).with_suffix("").parts])
            imported |= dependencies(module.removesuffix(".__init__"), file)
    computing_nothing = {stage_folder("formats") / name for name in ("__init__.py", "output.py")}
    assert len(imported) > 100 and imported - set(hashed_files(stages)) <= computing_nothing


def test_numbas_options_have_their_own_cache_and_type_of_processor():
    code = "from tagbed.core.random import subkey; from tagbed.production.fingerprint import *"
    command = [sys.executable, "-c", f"{code}; print(subkey.stats.cache_path, processor_type())"]
    options = {"NUMBA_BOUNDSCHECK": "0"}, {"NUMBA_BOUNDSCHECK": "1"}, {"NUMBA_BOUNDSCHECK": "0", "NUMBA_OPT": "1"}
    printed = [subprocess.check_output(command, env=os.environ | option).split() for option in options]
    assert len({word for words in printed for word in words}) == 2 * len(options)


def test_a_users_own_numba_function_is_compiled_as_without_tagbed():
    def double(x):
        return 2 * x

    theirs, ours = numba.njit(double), kernel(double)
    assert theirs(2) == ours(2) == 4
    assert type(theirs.overloads[theirs.signatures[0]].library) is JITCodeLibrary
    assert JITCodeLibrary._optimize_final_module.__module__.startswith("numba.")
    assert theirs.stats.cache_path is None and not numba.config.CACHE_LOCATOR_CLASSES
