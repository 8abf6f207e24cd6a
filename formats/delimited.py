"""Tables of numbers in text files, as pandas, NumPy, R and spreadsheets write them."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from tagbed.core.errors import InputError
from tagbed.core.tables import Array

_SEPARATORS = ",;\t| "
_MOST_TITLE_LINES = 100
_MISSING = pa.array(["", "na", "n/a", "#n/a", "null", "none"])  # in lower case; "nan" is read as a number
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(,\d{3})+$"


def _possible_headers(path: Path) -> Iterator[tuple[int, str, list[str]]]:
    """Each of the first lines, split at each separator: its number from 1, the separator and its cells."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = list(islice(file, _MOST_TITLE_LINES))
    for separator in _SEPARATORS:
        for number, line in enumerate(lines, 1):
            cells = next(csv.reader([line.removeprefix("# ")], delimiter=separator))  # NumPy's header has the "# "
            yield number, separator, [cell.strip() for cell in cells]


@dataclass(frozen=True)
class DelimitedTable:
    path: Path
    names: list[str]
    cells: Any  # an Arrow table of bytes, without the header and the empty rows

    @classmethod
    def read(cls, path: Path, heading: str) -> Self:
        """The rows below the header, which is the line that names the column `heading` and at least one other."""
        for line, separator, names in _possible_headers(path):
            if len(names) > 1 and heading.lower() in map(str.lower, names):
                return cls(path, names, _rows_below(path, line, separator, names, heading))
        raise InputError(f"{path} has no line of column names with {heading} among them: is it a table in UTF-8?")

    def numbers(self, name: str) -> Array:
        """A column, with NaN for an empty cell. A comma in a number is its decimal mark."""
        if self.names.count(name) > 1:
            raise InputError(f"{self.path} has two columns named {name}")
        texts = compute.utf8_trim_whitespace(self.cells.column(self.names.index(name)).cast(pa.string()))
        texts = compute.if_else(compute.is_in(compute.utf8_lower(texts), _MISSING), "nan", texts)
        with_comma = texts.filter(compute.match_substring(texts, ","))
        if len(with_comma) and compute.all(compute.match_substring_regex(with_comma, _THOUSANDS)).as_py():
            raise InputError(
                f"the comma of {with_comma[0].as_py()!r} in column {name} of {self.path} may mark decimals or "
                "thousands: save the table with decimal points, and without marks for thousands"
            )
        texts = compute.replace_substring(compute.replace_substring(texts, ",", "."), "\N{MINUS SIGN}", "-")
        try:
            return np.asarray(texts.cast(pa.float64()))
        except pa.ArrowInvalid as error:
            raise InputError(f"column {name} of {self.path} must hold numbers. {error}") from None


def _rows_below(path: Path, line: int, separator: str, names: list[str], heading: str) -> Any:
    """Without empty rows and comments, and without the further headers of files that were joined end to end."""
    uneven = []

    def skip(row: Any) -> str:
        text = row.text.strip(f" \t{separator}")
        if text and not text.startswith("#"):
            uneven.append(row)
        return "skip"

    places = [str(place) for place in range(len(names))]
    cells = arrow_csv.read_csv(
        path,
        arrow_csv.ReadOptions(column_names=places, skip_rows=line, use_threads=False),
        arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=skip),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(places, pa.binary())),
    )
    if uneven:
        raise InputError(
            f"{path} has {len(names)} column names, but {uneven[0].actual_columns} cells in the row {uneven[0].text!r}"
        )

    def matching(column: Any, pattern: str) -> Array:
        return np.asarray(compute.match_substring_regex(column, pattern, ignore_case=True), bool)

    is_empty = np.all([matching(column, r"^\s*$") for column in cells.columns], axis=0)
    is_header = matching(cells.column([name.lower() for name in names].index(heading.lower())), heading)
    return cells.filter(~(is_empty | is_header | matching(cells.column(0), r"^\s*#")))
