"""What runs many independent tasks, on this machine or on others."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class Executor(Protocol):
    @property
    def workers(self) -> int:
        """How many tasks run at once."""

    @property
    def processor(self) -> str:
        """The type of processor on which every task runs. Other types round otherwise, and so make other events."""

    def map(self, function: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        """`function` of each item, in order.

        Items are drawn only a few for each worker ahead of the consumer, so memory does not grow with their number.
        The function and the items may be pickled, and a task may be run twice or beside others in one process:
        it depends on its arguments alone, and leaves the files to the consumer.
        """
