from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagbed.formats.census import Census
from tagbed.formats.provenance import has_cross_section, same_collisions, sample_names, source_of

SETTINGS = {"generator": {"sqrt_s": 13000.0}}


def of_process(name, seed=1, **generator):
    return {"source": name, "seed": seed, "role": "mc", "settings": {"generator": SETTINGS["generator"] | generator}}


def of_first_release(name, cross_section=None):
    return of_process(name) | {"source_key": f"key of {name}", "cross_section": cross_section}


def of_input(name, cross_section, error=0.0, events=1000, **counts):
    return of_first_release(name) | {"census": asdict(Census(cross_section, error, events, counts))}


def samples(*descriptions, sums=None):
    """The files of each sample, by their places."""
    names = sample_names([source_of(one)["group"] for one in descriptions], sums or [None] * len(descriptions))
    return sorted([place for place, name in enumerate(names) if name == sample] for sample in set(names))


def test_seeds_of_a_process_are_one_sample_and_slices_are_not():
    files = of_process("dijet"), of_process("dijet", 2), of_process("dijet", pt_hat_min=100), of_process("ttbar")
    assert samples(*files) == [[0, 1], [2], [3]]
    assert [same_collisions(files[0], other) for other in files] == [True, False, False, False]


def test_a_renamed_input_holds_the_same_collisions():
    first = of_input("a.hepmc", 1.0)
    assert same_collisions(first, first | {"source": "b.hepmc", "seed": 2})
    assert not same_collisions(first, of_input("b.hepmc", 1.0))


def test_many_jobs_of_samples_with_one_cross_section_are_told_apart():
    rng, files = np.random.default_rng(1), []
    for shares in ({"e": 0.7, "mu": 0.01}, {"e": 0.01, "mu": 0.7}):
        for events in rng.integers(100, 5000, 100).tolist():
            counts, error = {name: int(rng.binomial(events, share)) for name, share in shares.items()}, events**-0.5
            files.append(of_input("events.hepmc", 2000 * rng.normal(1, error), error, events, **counts))
    assert samples(*files) == [list(range(100)), list(range(100, 200))]


def test_cross_sections_must_agree_within_their_errors():
    assert samples(of_input("a", 100.0, 0.05), of_input("b", 115.0, 0.05)) == [[0, 1]]
    assert samples(of_input("a", 100.0, 0.001), of_input("b", 115.0, 0.001)) == [[0], [1]]
    assert samples(of_input("a", 800.0, 1.0), of_input("b", 1e6, 1.0)) == [[0], [1]]
    assert samples(of_input("a", None), of_input("b", 1.0), of_input("c", None)) == [[0, 2], [1]]


@given(st.permutations(range(3)))
def test_a_file_too_small_to_tell_does_not_unite_two_samples(order):
    files = of_input("a", 5.0, e=700), of_input("b", 5.0, events=1, e=1), of_input("c", 5.0, e=100)
    found = samples(*(files[place] for place in order))
    assert sorted(sorted(order[place] for place in sample) for sample in found) == [[0, 1], [2]]


def test_files_of_the_first_release_are_jobs_if_name_and_cross_section_agree():
    names = "ee_1.lhe.gz", "ee_22.lhe.gz", "mumu_1.lhe.gz", "ee_3.lhe.gz"
    files = [*map(of_first_release, names), of_input("ee_4.lhe.gz", 2000.0)]
    assert samples(*files, sums=[2000.0, 2010.0, 2000.0, 30.0, 2000.0]) == [[0, 1, 4], [2], [3]]


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        (of_process("ttbar"), True),
        (of_input("a.txt", 3.0), True),
        (of_input("a.lhe", None), False),
        (of_first_release("a.hepmc", 3.0), True),
        (of_first_release("a.hepmc"), False),
        (of_first_release("A.LHE.gz"), True),
    ],
)
def test_whether_the_cross_section_is_known(description, expected):
    assert has_cross_section(description) is expected
