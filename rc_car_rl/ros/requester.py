"""A driver's requests to the gate."""

import atexit
import threading
import time
from typing import Any

from rc_car_rl.car import topics
from rc_car_rl.car.messages import sent_at
from rc_car_rl.core.config.sections import Config
from rc_car_rl.ros.link import NEWEST, Link


class Requester:
    """Repeats a stop, and nothing but a stop, while its program is busy with something else.

    The gate can then tell a program that trains between rollouts from one that has died.
    """

    def __init__(self, link: Link, config: Config, *, lockstep: bool) -> None:
        """In ``lockstep`` nothing is repeated, since a fast mock waits for a busy program."""
        self._outbox = link.outbox(topics.GATE_REQUEST, NEWEST)
        self._lockstep = lockstep
        self._repeat_s = config.gate.timeout_s / 2
        self._stop_request: Any = None
        self._sent_s = 0.0
        self._lock, self._closing = threading.Lock(), threading.Event()
        if not lockstep:
            threading.Thread(target=self._repeat, daemon=True).start()
            atexit.register(self.close)

    def send(self, request: Any, *, is_repeated: bool) -> None:
        with self._lock:
            self._stop_request = request if is_repeated else None
            self._publish(request)

    def close(self) -> None:
        atexit.unregister(self.close)
        with self._lock:
            self._stop_request = None
        self._closing.set()
        self._outbox.flush()

    def _repeat(self) -> None:
        while not self._closing.wait(self._repeat_s / 2):
            with self._lock:
                if self._stop_request and time.monotonic() - self._sent_s > self._repeat_s:
                    self._publish(self._stop_request)

    def _publish(self, request: Any) -> None:
        self._sent_s = time.monotonic()
        self._outbox.send(request if self._lockstep else sent_at(request, time.time_ns()))
