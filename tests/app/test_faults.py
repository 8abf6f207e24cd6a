"""Kills, a full disk, damaged and shared caches, and a cluster that loses a worker: never a wrong or half result."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st

import tagbed
from tagbed.analysis.mem import matrix_element_weights
from tagbed.calib.judge.ensembles import pseudo_experiments
from tagbed.calib.registry import METHODS
from tagbed.commands import simulate as api
from tagbed.core.errors import InputError
from tagbed.formats.samples import open_sample
from tagbed.production import resume
from tagbed.production.settings import resolve
from tagbed.production.workers import ClusterExecutor
from tagbed.result import Result
from tagbed.study import Study

SMALL = {"pileup": 0, "taggers": ["jp", "deepcsv"]}
COMMAND = "simulate --process ttbar --events 1000 --pileup 0 --taggers jp,deepcsv --workers 1 --out a.h5"
SCRIPT = "from tagbed import cli; from tagbed.production import resume; resume.PART_BYTES = 1; {}; cli.main()"


def read(path):
    with open_sample(path) as file:
        return file.read()


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    tagbed.simulate("ttbar", 1000, out=(path := tmp_path_factory.mktemp("whole") / "a.h5"), **SMALL)
    return read(path)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_the_same_command_goes_on_after_a_kill(tmp_path, run, undisturbed, same_bits, monkeypatch, stop):
    default = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", SCRIPT.format(default), *COMMAND.split()]
    process = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    while len(list(tmp_path.glob(".*.part"))) < 2:
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(stop)
    assert process.communicate()[1] == ("tagbed: interrupted\n" if stop == signal.SIGINT else "")
    assert process.returncode != 0 and not (tmp_path / "a.h5").exists()

    made, simulated = [], api.simulated
    monkeypatch.setattr(api, "simulated", lambda *task: made.append(task[-1].start) or simulated(*task))
    assert run(COMMAND)[0] == 0
    assert min(made) >= 400
    same_bits(read(tmp_path / "a.h5"), undisturbed)
    assert [path.name for path in tmp_path.iterdir()] == ["a.h5"]


def test_what_another_command_left_is_not_used(tmp_path, undisturbed, same_bits, monkeypatch):
    monkeypatch.setattr(resume, "PART_BYTES", 1)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        simulated = api.simulated
        patch.setattr(api, "simulated", lambda *task: 1 / (task[-1].start - 200) and simulated(*task))
        tagbed.simulate("ttbar", 1000, seed=2, workers=1, out=tmp_path / "a.h5", **SMALL)
    assert list(tmp_path.glob(".*.part"))
    tagbed.simulate("ttbar", 1000, out=tmp_path / "a.h5", **SMALL)
    same_bits(read(tmp_path / "a.h5"), undisturbed)


def test_a_full_disk_leaves_no_output(tmp_path, undisturbed):
    limit = "import resource; resume.PART_BYTES = 1 << 30; resource.setrlimit(resource.RLIMIT_FSIZE, (200_000,) * 2)"
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT.format(limit), *COMMAND.split()], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1, done.stderr
    assert not list(tmp_path.iterdir())


def test_a_report_that_was_cut_off_looks_unfinished_and_is_written_again(tmp_path, monkeypatch):
    Result(figures={"old": 1.0}).save(tmp_path)
    new = Result(figures={"new": 2.0}, documents={"first": {}, "second": {}})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        write = Path.write_bytes
        patch.setattr(
            Path,
            "write_bytes",
            lambda path, own: signal.default_int_handler(0, None) if "second" in path.name else write(path, own),
        )
        new.save(tmp_path, force=True)
    assert not (tmp_path / "report.html").exists() and not (tmp_path / "results.json").exists()
    assert "new" in new.save(tmp_path).read_text(encoding="utf-8")
    with pytest.raises(InputError, match="--force"):
        new.save(tmp_path)


def test_a_shared_or_damaged_cache_gives_the_same_bits_and_can_be_cleared(tmp_path, monkeypatch, run, same_bits):
    monkeypatch.setenv("TAGBED_CACHE", str(tmp_path))
    (tmp_path / "notes.txt").touch()

    def events(count=300):
        return Study(workers=1, changes={"pileup": 0}).events("ttbar", count, ["jets"], ["jp"])

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(events, [300, 300])
    same_bits(second, first)
    for kind in ("scores-*", "events"):
        (path,) = tmp_path.glob(f"*/*-{kind}.h5")
        whole = path.read_bytes()
        path.write_bytes(whole[:3000] + bytes(len(whole) - 3000))
        same_bits(events(), first)
    assert "300 events" in run("cache")[1]
    assert run("cache --clear")[1].startswith("0 samples")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_sample_file_of_format_1_opens():
    events = tagbed.load(Path(__file__).with_name("format_1.h5"))
    assert (len(events), events.attrs["source"]) == (2, "ttbar")
    assert events.jets.pt[0, 0] == pytest.approx(136.77095) and events.jets.deepcsv[1, 0] == pytest.approx(0.99512947)
    assert np.sum(events.weight) == pytest.approx(831.8, rel=0.01)


KEYS = [key for key, _, _ in resolve().entries()]
VALUES = st.one_of(
    st.floats(), st.integers(), st.booleans(), st.text(max_size=4), st.lists(st.floats(), max_size=2), st.none()
)


@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=2))
def test_any_settings_are_taken_or_refused_in_one_line(changes):
    try:
        resolved = resolve(changes=changes)
    except InputError as error:
        assert len(str(error).splitlines()) == 1
    else:
        assert type(resolved).checked(resolved.model_dump(mode="json")) == resolved


def test_a_cluster_gives_the_local_bits_even_if_a_worker_is_killed(tmp_path, run, undisturbed, same_bits):
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
        ) as cluster,
        Client(cluster) as client,
    ):
        victim = next(iter(client.run(os.getpid).items()))

        def kill():
            while not client.processing().get(victim[0]):
                time.sleep(0.01)
            os.kill(victim[1], signal.SIGKILL)

        with ThreadPoolExecutor(1) as pool:
            killed = pool.submit(kill)
            assert run(COMMAND.replace("--workers 1", f"--scheduler {cluster.scheduler_address}"))[0] == 0
            killed.result(timeout=1)
        same_bits(read(tmp_path / "a.h5"), undisturbed)

        executor, rng = ClusterExecutor(client), np.random.default_rng(1)
        b_jets, leptons = (
            np.stack(
                [rng.uniform(40, 90, (3, n)), np.tile(np.linspace(-1, 1, n), (3, 1)), rng.uniform(-3, 3, (3, n))],
                axis=-1,
            )
            for n in (4, 2)
        )
        far, near = (
            matrix_element_weights(b_jets, None, leptons, np.zeros((3, 2)), precision=0.3, executor=own)
            for own in (executor, None)
        )
        assert np.array_equal(far, near) and far.ttbb.any()
        data, simulation, tagger = Study(changes={"pileup": 0}).samples(METHODS["tag_and_probe"].recipe, 0.03)
        arguments = METHODS["tag_and_probe"], simulation, tagger, data.luminosity, 30
        far, near = (pseudo_experiments(*arguments, executor=own).value for own in (executor, None))
        assert np.array_equal(far, near, equal_nan=True)


def test_a_scheduler_and_workers_exclude_each_other():
    with pytest.raises(InputError, match="not both"):
        tagbed.simulate("ttbar", 1, workers=1, scheduler="tcp://127.0.0.1:1")
