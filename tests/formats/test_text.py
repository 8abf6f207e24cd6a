import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagbed.formats.text import numbers_by_line, numbers_by_text


def parse(word):
    lines, numbers = numbers_by_line(f"P {word} 7".encode(), b"P")
    assert lines["count"].tolist() == [2] and numbers[1] == 7
    return numbers[0]


@given(
    st.floats(1e-200, 1e200) | st.floats(-1e4, 1e4).filter(lambda x: x == 0 or abs(x) > 1e-200),
    st.sampled_from(["{!r}", "{:.16e}", "{:+.22E}", "{:.3f}", "{:g}", "{:.40f}"]),
)
def test_numbers_are_those_that_python_reads(value, style):
    word = style.format(value)
    assert abs(parse(word) - float(word)) <= 2 * np.spacing(abs(float(word)))


@given(st.integers(-(2**53), 2**53))
def test_integers_are_exact(value):
    assert parse(value) == value


@pytest.mark.parametrize("word", ["nan", "-inf", "1.2.3", "1e", "1e+", "-", ".", "e5", "12x", "1-2", "1e999", "½"])
def test_other_words_are_nan(word):
    assert math.isnan(parse(word))


def test_only_wanted_lines_are_read():
    lines, numbers = numbers_by_line(b"V -3 0 [4,5] @ 1 2\r\nA 9\n\nVertex 8\nV\nV\t6", b"V")
    assert lines[["start", "count", "marked"]].tolist() == [(0, 6, 4), (34, 0, 0), (36, 1, 1)]
    assert numbers[:7].tolist() == [-3, 0, 4, 5, 1, 2, 6]


def test_texts_may_span_lines_and_have_fortran_exponents():
    lines, numbers = numbers_by_text([b"1\n 2D1\r\n", b"", b"3d-1"])
    assert lines["count"].tolist() == [2, 0, 1] and numbers[:3].tolist() == [1, 20, 0.3]
