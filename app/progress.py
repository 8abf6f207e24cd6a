"""What a user sees, on standard error, while work goes on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from numba.core import event
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

_CONSOLE = Console(stderr=True, markup=False, highlight=False)


def say(message: str) -> None:
    """One line, above any bar."""
    _CONSOLE.print(message, soft_wrap=True, emoji=False)


@cache
def _announce_compilation() -> None:
    say("Compiling kernels, which takes a minute or two. Later runs load them from disk.")


class _CompilationNotice(event.Listener):  # type: ignore[misc]
    """numba sends its compile event only when the cache on disk has nothing for a kernel."""

    def on_start(self, compilation: event.Event) -> None:
        if compilation.data["dispatcher"].py_func.__module__.startswith("tagbed."):
            _announce_compilation()

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationNotice())


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """A bar, shown only on a terminal, and the function that advances it."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    clock = TimeElapsedColumn() if total is None else TimeRemainingColumn(elapsed_when_finished=True)
    hidden = total == 0 or not _CONSOLE.is_terminal
    with Progress(
        *columns, clock, console=_CONSOLE, refresh_per_second=2, redirect_stdout=False, disable=hidden
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda steps: bar.advance(task, steps)
