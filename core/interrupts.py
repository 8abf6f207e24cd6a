"""Ctrl-C as a plain KeyboardInterrupt, wherever it arrives."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_SECONDS_UNTIL_REPEATED = 0.05


@contextmanager
def plain_interrupts() -> Iterator[None]:
    """Python raises KeyboardInterrupt in whatever code runs next, and that may be called from compiled code.

    numba turns it into a SystemError there, and the callbacks of LLVM and h5py print it and go on.
    """
    stops = [stop for stop in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(stop) is signal.default_int_handler]
    if threading.current_thread() is not threading.main_thread() or not stops:
        yield
        return
    arrived: list[int] = []
    repeats: list[threading.Timer] = []

    def interrupt(number: int, _frame: FrameType | None) -> None:
        arrived.append(number)
        raise KeyboardInterrupt

    def repeat_if_swallowed(swallowed: Any) -> None:
        if arrived and swallowed.exc_type is KeyboardInterrupt:
            repeats.append(threading.Timer(_SECONDS_UNTIL_REPEATED, signal.raise_signal, arrived[-1:]))
            repeats[-1].start()
        else:
            report(swallowed)

    report, sys.unraisablehook = sys.unraisablehook, repeat_if_swallowed
    for stop in stops:
        signal.signal(stop, interrupt)
    try:
        yield
    except Exception:
        if not arrived:
            raise
    finally:
        for repeat in repeats:
            repeat.cancel()
        for stop in stops:
            signal.signal(stop, signal.default_int_handler)
        sys.unraisablehook = report
    if arrived:
        raise KeyboardInterrupt from None
