"""`tagbed.load`: the events of a sample file."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import awkward as ak

from tagbed.commands.arguments import public
from tagbed.commands.view import field_of, view
from tagbed.core.errors import choose
from tagbed.formats.samples import open_sample, with_weights_scaled


@public
def load(
    path: str | PathLike[str], collections: Iterable[str] | None = None, start: int = 0, stop: int | None = None
) -> ak.Array:
    """The events [start:stop] of a sample file, with all collections or those named.

    Weights are in pb and sum to the cross section over the whole file. `.attrs` holds the settings, seed, role and
    source that made it.
    """
    with open_sample(Path(path)) as file:
        present = dict.fromkeys(map(field_of, file.tables))
        wanted = {
            "events",
            *(choose("collection", name, present) for name in (present if collections is None else collections)),
        }
        batch = file.read([name for name in file.tables if field_of(name) in wanted], start, stop)
        return view(with_weights_scaled(batch, file.weight_factor()), file.description)
