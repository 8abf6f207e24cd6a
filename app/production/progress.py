"""What a user sees, on standard error, while work goes on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from tagbed.core.numba_internals import before_compiling

_CONSOLE = Console(stderr=True, markup=False, highlight=False)

SECONDS_BETWEEN_LINES = 20.0  # of progress, where there is no terminal
_LONG_RUN = 60.0  # seconds
# Round figures for the shipped scenarios' samples at pileup 25, from docs/cluster.md. They only inform the user.
_SECONDS_AN_EVENT = 0.004
_CACHED_BYTES_AN_EVENT = 5000
_TIME_UNITS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}


def say(message: str) -> None:
    """One line, above any bar."""
    _CONSOLE.print(message, soft_wrap=True, emoji=False)


@cache
def _announce_compilation() -> None:
    say("Compiling kernels, which takes a minute or two. Later runs load them from disk.")


before_compiling.append(_announce_compilation)


def duration(seconds: float) -> str:
    """In the largest unit that leaves at least two."""
    unit = next((name for name, length in _TIME_UNITS.items() if seconds >= 2 * length), "seconds")
    return f"{seconds / _TIME_UNITS[unit]:.0f} {unit}"


def state_cost(events: int, workers: int, cached: bool) -> None:
    """Say what a long simulation will cost, before it starts."""
    seconds = events * _SECONDS_AN_EVENT / workers
    if seconds > _LONG_RUN:
        space = f", and {events * _CACHED_BYTES_AN_EVENT / 1e9:,.1f} GB of the sample cache" if cached else ""
        threads = "one worker" if workers == 1 else f"{workers} workers"
        say(f"Simulating {events:,} events takes roughly {duration(seconds)} on {threads}{space}.")


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """The function that advances a bar on a terminal, and elsewhere writes a line now and then."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    clock = TimeElapsedColumn() if total is None else TimeRemainingColumn(elapsed_when_finished=True)
    hidden = total == 0 or not _CONSOLE.is_terminal
    done, last_line = 0, monotonic()
    first: list[tuple[float, int]] = []  # the time and count after the first steps, which may include compiling

    def advance(steps: int) -> None:
        nonlocal done, last_line
        done, now = done + steps, monotonic()
        bar.advance(task, steps)
        if not first:
            first.append((now, done))
            last_line = now
        elif hidden and steps and now - last_line > SECONDS_BETWEEN_LINES:
            (start, at_start), last_line = first[0], now
            seconds_a_step = (now - start) / (done - at_start)
            left = f" of {total:,}, about {duration(seconds_a_step * (total - done))} left" if total else ""
            say(f"{description}: {done:,}{left}")

    with Progress(
        *columns, clock, console=_CONSOLE, refresh_per_second=2, redirect_stdout=False, disable=hidden
    ) as bar:
        task = bar.add_task(description, total=total)
        yield advance
