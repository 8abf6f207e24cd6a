"""Workers: threads on this machine, or those of a Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any

from tagbed.core.arguments import wrong_type
from tagbed.core.errors import InputError
from tagbed.core.executor import Executor, Item, Outcome
from tagbed.core.numba_internals import prepare_for_threads
from tagbed.production.fingerprint import code_fingerprint, processor_type

Scheduler = Any  # None, a Dask scheduler's address, or a distributed.Client

MAX_WORKERS = 1024
_TASKS_AHEAD = 2  # for each worker: one running, and one ready for when it ends


def _in_order(submit: Callable[[Any], Any], items: Iterable[Any], workers: Callable[[], int]) -> Iterator[Any]:
    """The results of the futures that `submit` gives. A cluster may grow meanwhile."""
    started: deque[Any] = deque()
    for item in items:
        started.append(submit(item))
        while len(started) > _TASKS_AHEAD * workers():
            yield started.popleft().result()
    while started:
        yield started.popleft().result()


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

    @property
    def processor(self) -> str:
        return processor_type()

    def map(self, function: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        if self.workers == 1:
            yield from map(function, items)
            return
        prepare_for_threads()
        pool = ThreadPoolExecutor(self.workers, thread_name_prefix="tagbed")
        try:
            yield from _in_order(lambda item: pool.submit(function, item), items, lambda: self.workers)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


class ClusterExecutor:
    """An Executor on Dask distributed, which runs a lost worker's tasks again. Its workers need no shared disk."""

    def __init__(self, scheduler: Scheduler) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError("a scheduler needs Dask: pip install 'tagbed[cluster]'") from None
        if not isinstance(scheduler, Client | str):
            raise wrong_type("scheduler", "an address or a distributed.Client", scheduler)
        try:
            self._client = scheduler if isinstance(scheduler, Client) else Client(scheduler, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach the scheduler {scheduler}: {error}") from None

    @property
    def workers(self) -> int:
        """At least 1, so that tasks wait for a cluster that is still starting."""
        return max(sum(self._client.nthreads().values()), 1)

    @cached_property
    def processor(self) -> str:
        """That of the first worker to answer, which all must share. This machine's own may differ."""
        return str(self._client.submit(_processor_of_worker, code_fingerprint(), pure=False).result())

    def map(self, function: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        expected = code_fingerprint(), self.processor
        submit = partial(self._client.submit, _on_worker, *expected, partial(function), pure=False)
        return _in_order(lambda item: submit(_Opaque(item)), items, lambda: self.workers)


class _Opaque:
    """Keeps Dask from searching an item for tasks, which would rebuild its named tuples and dicts."""

    def __init__(self, item: Any) -> None:
        self.item = item


def _processor_of_worker(fingerprint: str) -> str:
    if fingerprint != code_fingerprint():
        raise InputError(
            "a worker has another version of tagbed, numba, numpy, scipy, onnxruntime or particle than this machine"
        )
    return processor_type()


def _on_worker(fingerprint: str, processor: str, function: Callable[[Any], Outcome], wrapped: _Opaque) -> Outcome:
    if (found := _processor_of_worker(fingerprint)) != processor:
        raise InputError(
            f"the workers have two types of processor, {processor} and {found}, which make different events: "
            "ask the batch system for one type, or limit all to the same instructions as docs/cluster.md shows"
        )
    prepare_for_threads()
    return function(wrapped.item)


def executor_for(workers: int | None, scheduler: Scheduler) -> Executor:
    if scheduler is not None and workers is not None:
        raise InputError("give workers or a scheduler, not both")
    return LocalExecutor(workers) if scheduler is None else ClusterExecutor(scheduler)
