"""Ctrl-C and SIGTERM as a request to stop, so that work can end in order."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stop_on_signal() -> Iterator[threading.Event]:
    """Yield an event that SIGINT, SIGTERM or SIGHUP sets during the block."""
    stop = threading.Event()
    numbers = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
    # An ignored SIGHUP stays ignored, so that nohup works.
    previous = {
        number: signal.signal(number, lambda *_: stop.set())
        for number in numbers
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
