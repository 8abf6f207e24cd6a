"""The bytes of event files, plain or gzipped, and the numbers on their lines."""

import gzip
import math
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tagbed.core.compile import kernel, step
from tagbed.core.errors import InputError
from tagbed.core.tables import Array


def read_blocks(path: Path, size: int) -> Iterator[bytes]:
    """A file's contents in pieces of `size` bytes, unpacked if it is gzipped."""
    try:
        with path.open("rb") as file:
            contents = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            while block := contents.read(size):
                yield block
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is cut short or damaged: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


_NEWLINE, _SPACE, _PLUS, _COMMA, _MINUS, _POINT, _ZERO, _NINE, _AT, _OPEN, _CLOSE, _LOWER_E = b"\n +,-.09@[]e"
_LOWER_CASE = 32
_POWERS_OF_TEN = 10.0 ** np.arange(309)


@step
def _is_separator(byte: int) -> bool:
    return byte <= _SPACE or byte in (_COMMA, _OPEN, _CLOSE, _AT)


@step
def _number(text: Array, at: int) -> tuple[float, int]:
    """The word that starts at `at` as a number, good to two units in the last place, or NaN; and where it ends."""
    sign = -1.0 if text[at] == _MINUS else 1.0
    at += text[at] == _MINUS or text[at] == _PLUS
    mantissa, exponent, has_digits, in_fraction = 0, 0, False, False
    while True:
        if _ZERO <= text[at] <= _NINE:
            has_digits = True
            if mantissa < 10**17:
                mantissa = 10 * mantissa + (text[at] - _ZERO)
                exponent -= in_fraction
            else:
                exponent += not in_fraction
        elif text[at] == _POINT and not in_fraction:
            in_fraction = True
        else:
            break
        at += 1
    if has_digits and text[at] | _LOWER_CASE == _LOWER_E:
        direction = -1 if text[at + 1] == _MINUS else 1
        at += 1 + (text[at + 1] == _MINUS or text[at + 1] == _PLUS)
        power, has_digits = 0, False
        while _ZERO <= text[at] <= _NINE:
            power, has_digits = min(10 * power + (text[at] - _ZERO), 9999), True
            at += 1
        exponent += direction * power
    while not _is_separator(text[at]):
        has_digits = False
        at += 1
    if not has_digits or exponent >= len(_POWERS_OF_TEN):
        return math.nan, at
    if exponent < 0:
        return (sign * mantissa / _POWERS_OF_TEN[-exponent] if -exponent < len(_POWERS_OF_TEN) else 0.0), at
    return sign * mantissa * _POWERS_OF_TEN[exponent], at


LINE = np.dtype([("letter", "i8"), ("start", "i8"), ("first", "i8"), ("count", "i8"), ("marked", "i8")])


@kernel
def scan_lines(text: Array, wanted: Array, lines: Array, numbers: Array) -> int:
    """Parse each line of `text` that starts with a `wanted` letter and a space, and say how many there were.

    A LINE has its letter, where it starts in `text`, the index and count of its words in `numbers`, and how many of
    them stand before an "@". Commas and square brackets count as spaces. The text must end with a newline.
    """
    at, n_lines, n_numbers = 0, 0, 0
    while at < len(text):
        if wanted[text[at]] and text[at + 1] <= _SPACE:
            line = lines[n_lines]
            line["letter"], line["start"], line["first"] = text[at], at, n_numbers
            mark = -1
            at += 1
            while text[at] != _NEWLINE:
                if _is_separator(text[at]):
                    mark = n_numbers if text[at] == _AT else mark
                    at += 1
                else:
                    numbers[n_numbers], at = _number(text, at)
                    n_numbers += 1
            line["count"] = n_numbers - line["first"]
            line["marked"] = (mark if mark >= 0 else n_numbers) - line["first"]
            n_lines += 1
        while text[at] != _NEWLINE:
            at += 1
        at += 1
    return n_lines


def numbers_by_line(text: bytes, letters: bytes) -> tuple[Array, Array]:
    """The lines that start with one of `letters`, and their numbers, as `scan_lines` describes them."""
    wanted = np.zeros(256, np.bool_)
    wanted[list(letters)] = True
    lines, numbers = np.empty(text.count(b"\n") + 1, LINE), np.empty(len(text) // 2 + 1)
    return lines[: scan_lines(np.frombuffer(text + b"\n", np.uint8), wanted, lines, numbers)], numbers


_ONE_LINE = bytes.maketrans(b"\ndD", b" ee")  # Fortran may write exponents with a D


def numbers_by_text(texts: Sequence[bytes]) -> tuple[Array, Array]:
    """The numbers of each text, which may span lines, as `numbers_by_line` gives those of each line."""
    return numbers_by_line(b"\0".join([b"", *texts]).translate(_ONE_LINE).replace(b"\0", b"\nE "), b"E")
