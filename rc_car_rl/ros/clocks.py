"""A node's time: the steady clock on a real car, or the mock's clock when that runs faster."""

import logging
import math
import time
from collections.abc import Sequence

from rc_car_rl.car import topics
from rc_car_rl.car.messages import Header, stamp, stamp_ns, unpack
from rc_car_rl.core.car import SECOND_NS, to_ns
from rc_car_rl.ros.link import DISCOVERY_S, EVERY, NEWEST_SENSOR, Inbox, Link

log = logging.getLogger(__name__)

NEVER_NS = (2**31 - 1) * SECOND_NS
# A node that asks the mock to wake it sooner than this means "at your next tick".
SHORTEST_TICK_NS = 1_000_000
_BACKLOG_NS = to_ns(0.2)


class SteadyClock:
    """A clock that starts at the time of day, for the bags' sake, and never jumps."""

    lockstep = False

    def __init__(self, link: Link) -> None:
        self._link = link
        self._offset_ns = time.time_ns() - time.monotonic_ns()

    def now_ns(self) -> int:
        return time.monotonic_ns() + self._offset_ns

    def pause(self, until_ns: int, inboxes: Sequence[Inbox] = ()) -> None:
        """Wait until then or for a message. May return sooner."""
        self._link.wait(inboxes, (until_ns - self.now_ns()) / SECOND_NS)

    def arrival_shift_ns(self) -> int:
        """Return what to add to the system time of a message's arrival."""
        return self.now_ns() - time.time_ns()

    def close(self) -> None:
        pass


class MockClock:
    """Follows ``/clock``, and tells the mock how far it may run before this node has work."""

    lockstep = True

    def __init__(self, link: Link) -> None:
        self._link = link
        self._ticks = link.inbox(topics.CLOCK, NEWEST_SENSOR)
        self._wake = link.outbox(topics.MOCK_WAKE, EVERY)
        self._now_ns = self._announced_ns = 0
        tell_s = time.monotonic() + DISCOVERY_S
        while not self._now_ns and not link.stop.is_set():
            self.hold([])
            if time.monotonic() > tell_s:
                log.warning("waiting for /clock, which mock_car sends when its speed is not 1")
                tell_s = math.inf

    def now_ns(self) -> int:
        return self._now_ns

    def pause(self, until_ns: int, inboxes: Sequence[Inbox] = ()) -> None:
        """Let the mock run until then, and wait for that or for a message. May return sooner."""
        if until_ns != self._announced_ns:
            self._announce(until_ns)
        self.hold(inboxes)

    def hold(self, inboxes: Sequence[Inbox]) -> None:
        """Wait for a message, without letting the mock run any further."""
        self._link.wait([self._ticks, *inboxes], 1)
        for tick, _ in self._ticks.take():
            self.catch_up(stamp_ns(unpack(topics.CLOCK, tick).clock))

    def catch_up(self, time_ns: int) -> None:
        """Move on to that time. Another node's stamp can show a tick before ``/clock`` does."""
        self._now_ns = max(self._now_ns, time_ns)

    def arrival_shift_ns(self) -> int:
        """Return a shift that makes every message new, since system time means nothing here."""
        return NEVER_NS

    def close(self) -> None:
        self._announce(NEVER_NS)

    def _announce(self, wake_ns: int) -> None:
        self._announced_ns = wake_ns
        self._wake.send(Header(stamp(wake_ns), self._link.node.get_name()))


class FreezeDetector:
    """Notices that this process was frozen, after which a waiting command may be old."""

    def __init__(self, frozen_after_s: float, now_ns: int) -> None:
        self._frozen_after_ns, self._seen_ns = to_ns(frozen_after_s), now_ns
        self._until_ns = 0

    def was_just_frozen(self, now_ns: int) -> bool:
        """Return whether a freeze has just ended. Call this on every pass of the node's loop."""
        if now_ns - self._seen_ns > self._frozen_after_ns:
            self._until_ns = now_ns + _BACKLOG_NS
        self._seen_ns = now_ns
        return now_ns < self._until_ns


def clock_for(link: Link, use_sim_time: bool) -> SteadyClock | MockClock:
    return MockClock(link) if use_sim_time else SteadyClock(link)
