"""Workers on this machine."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from tagbed.core.errors import InputError
from tagbed.core.executor import Item, Outcome

MAX_WORKERS = 1024
_TASKS_AHEAD = 2  # for each worker: one running, and one ready for when it ends


class LocalExecutor:
    """An Executor of threads, by default one for each core that the process may use.

    Kernels release the interpreter's lock, so threads run side by side, and they share one compilation and one copy
    of every table. A single worker is the calling thread itself.
    """

    def __init__(self, workers: int | None = None) -> None:
        if workers is None:
            workers = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        elif not 1 <= workers <= MAX_WORKERS:
            raise InputError(f"workers must be from 1 to {MAX_WORKERS}, not {workers}")
        self.workers = workers

    def map(self, function: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        if self.workers == 1:
            yield from map(function, items)
            return
        pool = ThreadPoolExecutor(self.workers, thread_name_prefix="tagbed")
        started: deque[Future[Outcome]] = deque()
        try:
            for item in items:
                started.append(pool.submit(function, item))
                if len(started) > _TASKS_AHEAD * self.workers:
                    yield started.popleft().result()
            while started:
                yield started.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
