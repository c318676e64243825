"""A second process that stops the car while the one that started it is silent or dead.

It has a session of its own, so Ctrl-Z and signals to its owner's group pass it by. The owner sends
a byte for each command that it writes, and the watchdog answers with a byte: its reach, which is
the number of listeners that a stop would get to.

Run as a script, this file is the watchdog of a serial port. So it imports only the standard
library, which keeps that process small.
"""

import json
import logging
import math
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

log = logging.getLogger(__name__)

# Stops go on for this long after the owner ends, since the rccar's board may not read for 0.2 s.
LAST_STOPS_S = 0.5
_REPEAT_S = 0.025
_UNANSWERED_S = 1.0
_HUNG_S = 5.0
_RESTART_S = 1.0


class Watchdog:
    """The owner's handle on its watchdog. It replaces one that dies or hangs, and never waits."""

    def __init__(self, arguments: Sequence[str], orders: Any, files: Sequence[int] = ()) -> None:
        """Start Python with ``arguments``. That program calls ``take_orders`` and ``watch``."""
        self._arguments, self._orders, self._files = arguments, orders, files
        self._reach: int | None = None
        self._start()

    @classmethod
    def of_port(cls, port: int, stop: bytes, silence_s: float) -> "Watchdog":
        return cls(["-I", "-S", __file__], [port, stop.hex(), silence_s], [port])

    @property
    def reach(self) -> int | None:
        """Return the reach as of the last ``feed``, or None unless the watchdog is answering."""
        return self._reach if self._unanswered_s < _UNANSWERED_S else None

    def feed(self) -> None:
        now_s = time.monotonic()
        with suppress(OSError):
            if answers := self._socket.recv(4096):
                self._reach, self._asked_s = answers[-1], math.inf
        with suppress(OSError):
            self._socket.send(b".")
        self._asked_s = min(self._asked_s, now_s)
        self._unanswered_s = now_s - self._asked_s
        if self._reach is not None and self._unanswered_s > _HUNG_S:
            self._process.kill()
        if self._process.poll() is not None:
            self._reach = None
            if now_s > self._started_s + _RESTART_S:
                log.error("the watchdog died or hung, so the car stands until a new one is ready")
                self._socket.close()
                self._start()

    def leave(self) -> None:
        """Let the watchdog write its last stops, and end in its own time."""
        self._socket.close()

    def close(self) -> None:
        """Let the watchdog write its last stops, and return once it has ended."""
        self._socket.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(4 * LAST_STOPS_S)
        self._process.kill()
        self._process.wait()

    def _start(self) -> None:
        self._socket, child_end = socket.socketpair()
        with child_end:
            # With the orders in its arguments, `pkill -f` would take the watchdog for its owner.
            self._socket.sendall(json.dumps(self._orders).encode() + b"\n")
            self._process = subprocess.Popen(
                [sys.executable, *self._arguments],
                stdin=child_end.fileno(),
                pass_fds=self._files,
                start_new_session=True,
            )
        self._socket.setblocking(False)
        self._reach = None
        self._started_s = time.monotonic()
        self._asked_s, self._unanswered_s = math.inf, 0.0


def take_orders() -> Any:
    """Return the owner's orders, and ignore signals from now on.

    The watchdog must outlive its owner, although systemd signals both at once.
    """
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.SIG_IGN)
    return json.loads(sys.stdin.buffer.readline())


def watch(silence_s: float, stop: Callable[[], None], reach: Callable[[], int]) -> None:
    """Call ``stop`` while the owner is silent, and for a moment after it has ended.

    Nothing is printed, since the reader of the output may be suspended too.
    """
    os.set_blocking(0, False)
    due_s = time.monotonic() + silence_s
    with suppress(ConnectionError):
        while True:
            late_s = time.monotonic() - due_s
            if select.select([0], [], [], -late_s if late_s < 0 else _REPEAT_S)[0]:
                if not os.read(0, 4096):
                    break
                due_s = time.monotonic() + silence_s
                with suppress(BlockingIOError):
                    os.write(0, bytes([min(reach(), 255)]))
            else:
                stop()
    for _ in range(round(LAST_STOPS_S / _REPEAT_S)):
        stop()
        time.sleep(_REPEAT_S)


def _watch_port(port: int, stop_hex: str, silence_s: float) -> None:
    def stop() -> None:
        with suppress(OSError):
            os.write(port, bytes.fromhex(stop_hex))

    watch(silence_s, stop, lambda: 1)


if __name__ == "__main__":
    _watch_port(*take_orders())
