import threading
import time
from itertools import count, islice

import pytest

from tagbed.core.errors import InputError
from tagbed.production.workers import LocalExecutor


@pytest.mark.parametrize("workers", [1, 3])
def test_outcomes_keep_their_order(workers):
    def slower_when_earlier(item):
        time.sleep(0.002 * (9 - item))
        return item

    assert list(LocalExecutor(workers).map(slower_when_earlier, range(10))) == list(range(10))


def test_items_are_drawn_only_a_few_ahead():
    items = count()
    assert list(islice(LocalExecutor(2).map(str, items), 50))[-1] == "49"
    assert next(items) <= 55


def test_workers_run_at_once():
    meeting = threading.Barrier(3, timeout=60)
    assert sorted(LocalExecutor(3).map(lambda _: meeting.wait(), range(3))) == [0, 1, 2]


def test_one_worker_is_the_calling_thread():
    assert set(LocalExecutor(1).map(lambda _: threading.get_ident(), range(3))) == {threading.get_ident()}


def test_an_error_in_a_task_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(LocalExecutor(2).map(lambda item: 1 / item, range(-5, 10**9)))


@pytest.mark.parametrize("workers", [0, -1, 10**6])
def test_an_impossible_worker_count_is_refused(workers):
    with pytest.raises(InputError, match="workers must be from 1"):
        LocalExecutor(workers)
