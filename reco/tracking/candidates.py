"""Track candidates: what every finder gives, and what the fit takes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tagbed.core.tables import Array, Table, offsets_of


@dataclass(frozen=True)
class Candidates:
    """The hits that a finder has put together in a batch of events.

    Attributes
    ----------
    nodes, starts
        Candidate i crosses the surfaces `nodes[starts[i]:starts[i + 1]]`, from the inside out. These are rows of
        `kalman.NODE`, whose `hit` counts from the first hit of the event.
    sources
        One row for each candidate, grouped by event, that says what it grew from. The finder states what such a row
        is. The fit does not read it.
    """

    nodes: Array
    starts: Array
    sources: Table

    @property
    def offsets(self) -> Array:
        """Event i has the candidates from `offsets[i]` up to `offsets[i + 1]`."""
        return self.sources.offsets


def joined_candidates(parts: Sequence[Candidates]) -> Candidates:
    """Each event with its candidates from all these parts, in their order."""
    if len(parts) == 1:
        return parts[0]
    order = np.argsort(np.concatenate([part.sources.event_index for part in parts]), kind="stable")
    # In these tables a candidate takes the place of an event, and its nodes are the rows.
    nodes = Table.concatenate([Table(part.nodes, part.starts) for part in parts]).take_events(order)
    sources = Table.concatenate([part.sources for part in parts]).rows.take(order)
    counts = np.sum([part.sources.counts for part in parts], axis=0)
    return Candidates(nodes.rows, nodes.offsets, Table(sources, offsets_of(counts)))
