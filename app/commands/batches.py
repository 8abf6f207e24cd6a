"""From a stream of batches to the events that a user gets."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from tagbed.core.tables import Batch
from tagbed.formats.samples import weight_factor, with_weights_scaled
from tagbed.production.progress import progress

if TYPE_CHECKING:
    import awkward as ak


def counted(batches: Iterable[Batch], name: str, total: int | None) -> Iterator[Batch]:
    """The same batches, while the user is shown their progress."""
    with progress(name, total) as advance:
        for batch in batches:
            advance(batch["events"].n_events)
            yield batch


def in_memory(batch: Batch, description: Mapping[str, Any]) -> "ak.Array":
    """A whole sample as an awkward array, with its weights in pb."""
    from tagbed.commands.view import view  # awkward is slow to import, and writing a file does not need it

    factor = weight_factor(batch["events"]["weight"], batch["events"]["trials"], description.get("cross_section"))
    return view(with_weights_scaled(batch, factor), description)
