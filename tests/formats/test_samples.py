from itertools import pairwise
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagbed.core.errors import InputError
from tagbed.core.schema import LAYOUTS
from tagbed.core.tables import Table, offsets_of, take_events
from tagbed.formats import samples
from tagbed.formats.samples import open_sample, weight_factor, write_sample


def random_batch(names, n_events, seed, most_rows=4):
    """Tables of random bits, NaNs of every kind among them."""
    rng = np.random.default_rng(seed)
    batch = {}
    for name in names:
        layout = LAYOUTS[name]
        dtype = layout.dtype if layout.columns else np.dtype([("z", "f4"), ("a é", "f4")])
        offsets = offsets_of(np.ones(n_events, int) if layout.per_event else rng.integers(0, most_rows, n_events))
        rows = np.frombuffer(rng.bytes(offsets[-1] * dtype.itemsize), dtype, offsets[-1]).copy()
        for column in dtype.names:
            if dtype[column].kind == "b":
                rows[column] = rng.random(len(rows)) < 0.5
        batch[name] = Table(rows, offsets)
    return batch


def write(path, *batches):
    with write_sample(path, {"seed": 3}) as writer:
        for batch in batches:
            writer.append(batch)
    return path


def read(path, *arguments):
    with open_sample(path) as file:
        return file.read(*arguments)


@settings(max_examples=25)
@given(
    names=st.lists(st.sampled_from(sorted(LAYOUTS)), min_size=1, max_size=3, unique=True),
    cuts=st.lists(st.integers(0, 30), max_size=4),
    window=st.tuples(st.integers(-35, 35), st.integers(-35, 35)),
    buffer=st.sampled_from([0, 1 << 20]),
)
def test_any_batches_and_any_window_come_back_bit_for_bit(tmp_path_factory, same_bits, names, cuts, window, buffer):
    whole = random_batch(names, 30, len(cuts))
    parts = [take_events(whole, slice(*ends)) for ends in pairwise([0, *sorted(cuts), 30])]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(samples, "_BUFFER_BYTES", buffer)
        path = write(tmp_path_factory.getbasetemp() / "round_trip.h5", *parts)
    same_bits(read(path), whole)
    same_bits(read(path, names[-1:], *window), take_events({names[-1]: whole[names[-1]]}, slice(*window)))


def test_columns_longer_than_a_chunk_come_back(tmp_path, same_bits, monkeypatch):
    monkeypatch.setattr(samples, "_BUFFER_BYTES", 0)
    whole = random_batch(["truth_jets"], 300, 0, most_rows=1000)
    path = write(tmp_path / "long.h5", *(take_events(whole, slice(start, start + 100)) for start in (0, 100, 200)))
    same_bits(read(path, None, 120, 290), take_events(whole, slice(120, 290)))


def test_h5py_alone_finds_the_documented_layout(tmp_path):
    batch = random_batch(["events", "jets"], 5, 0)
    with h5py.File(write(tmp_path / "a.h5", batch)) as file:
        assert dict(file.attrs) == {"tagbed_sample_format": 2, "description": '{"seed": 3}'}
        assert file["tables/jets/pt"].attrs["unit"] == "GeV"
        assert file["offsets/jets"][:].tolist() == batch["jets"].offsets.tolist()


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = write(tmp_path / "a.h5", random_batch(["events"], 5, 0))
    before = path.read_bytes()
    with pytest.raises(KeyboardInterrupt), write_sample(path, {}) as writer:
        writer.append(random_batch(["events"], 9, 1))
        writer.flush()
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == before


def test_a_newer_format_is_refused_by_name(tmp_path):
    path = write(tmp_path / "a.h5", random_batch(["events"], 5, 0))
    with h5py.File(path, "r+") as file:
        file.attrs["tagbed_sample_format"] = 3
    with pytest.raises(InputError, match=r"a\.h5 has sample format 3; this tagbed reads up to 2"):
        read(path)


def test_other_files_are_refused(tmp_path):
    h5py.File(tmp_path / "other.h5", "w").close()
    for path, cause in [
        (tmp_path / "other.h5", "not a tagbed"),
        (Path(__file__), "not a sample"),
        (tmp_path, "no such"),
    ]:
        with pytest.raises(InputError, match=cause):
            read(path)


def test_damage_anywhere_is_refused_or_harmless(tmp_path, same_bits):
    batch = random_batch(["events"], 500, 0)
    path = write(tmp_path / "a.h5", batch)
    whole, refused = path.read_bytes(), 0
    for place in range(0, len(whole), 61):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            with open_sample(path) as file:
                same_bits(file.read(), batch)
                assert file.description == {"seed": 3}
        except InputError as error:
            assert "\n" not in str(error)
            refused += 1
    assert refused >= batch["events"].rows.nbytes // 61


def test_weights_sum_to_the_cross_section():
    weights, trials = np.array([3.0, -1.0, 4.0]), np.array([1, 5, 2])
    assert weight_factor(weights, trials) == 1 / 8
    assert weight_factor(weights, trials, 600.0) == 100.0
    assert weight_factor(np.array([1.0, -1.0]), trials[:2], 600.0) == 1 / 6
