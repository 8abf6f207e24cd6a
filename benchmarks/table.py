"""The rows that every benchmark gives, and the one table that they are printed in."""

import math
from typing import NamedTuple


class Row(NamedTuple):
    job: str
    ours: float
    unit: str
    theirs: float = math.nan  # in the same unit
    peer: str = ""


def show(rows):
    """Print each row as soon as it is measured."""
    print(f"{'Job':58} {'tagbed':>9} {'':6} {'Peer':>9} {'Ratio':>6}")
    for row in rows:
        beside = "" if math.isnan(row.theirs) else f" {row.theirs:9.4g} {row.theirs / row.ours:6.1f}  {row.peer}"
        print(f"{row.job:58} {row.ours:9.3g} {row.unit:6}{beside}".rstrip(), flush=True)
