import signal
import time

import pytest

from tagbed.core.interrupts import plain_interrupts


@pytest.fixture(autouse=True)
def pythons_own_handler():
    """A process that is started in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def test_an_interrupt_that_became_another_error_is_an_interrupt_again():
    with pytest.raises(KeyboardInterrupt), plain_interrupts():
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise SystemError("returned a result with an exception set") from None


def test_an_interrupt_in_a_callback_still_stops_the_work(capsys):
    class Interrupted:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    finished = False
    with pytest.raises(KeyboardInterrupt), plain_interrupts():
        Interrupted()
        for _ in range(2000):
            time.sleep(0.01)
        finished = True
    assert not finished and not capsys.readouterr().err


def test_other_errors_pass():
    with pytest.raises(ZeroDivisionError), plain_interrupts():
        raise ZeroDivisionError
