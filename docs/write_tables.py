"""Writes docs/tables.md from the schema. Run it as `make docs`."""

from pathlib import Path

import numpy as np

from tagbed.commands.view import field_names, field_of
from tagbed.core.schema import LAYOUTS
from tagbed.core.schema.declare import Layout

PAGE = Path(__file__).with_name("tables.md")
OPENING = """# Tables

Every table and column, as `make docs` writes them from `core/schema/`. Units are GeV, mm, radians and pb. A column
that points into another table counts from the start of its own event, with -1 for none. Truth tables are never handed
to a calibration of pseudo-data.
"""


def section(layout: Layout) -> str:
    collection = field_of(layout.name)
    place = "events" if collection == "events" else f"events.{collection}"
    lines = [f"## {layout.name}", "", layout.meaning, "", f"In Python: `{place}`.{' Truth.' * layout.truth}"]
    shared = len(LAYOUTS[layout.like].columns) if layout.like else 0
    if layout.like:
        lines[-1] += f" It has the columns of [{layout.like}](#{layout.like})."
    if layout.columns[shared:]:
        lines += ["", "| Column | Type | Unit | Meaning |", "|---|---|---|---|"]
    fields = field_names([column.name for column in layout.columns])
    for name, dtype, unit, meaning in layout.columns[shared:]:
        label = f"`{name}`" if fields[name] == name else f"`{name}` (`{fields[name]}` in Python)"
        kind = np.dtype(dtype)
        cells = label, f"{kind.base}{list(kind.shape) or ''}", unit, meaning.replace("|", r"\|")
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def page() -> str:
    return "\n".join([OPENING, *map(section, LAYOUTS.values())])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
