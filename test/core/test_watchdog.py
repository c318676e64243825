"""The watchdog of a port, with a pipe for the port."""

import os
import select
import signal
import time
from contextlib import closing

import pytest

from rc_car_rl.core import watchdog as module
from rc_car_rl.core.watchdog import Watchdog


@pytest.fixture
def pipe():
    ends = os.pipe()
    yield ends
    for end in ends:
        os.close(end)


def feed_until(watchdog, condition):
    give_up_s = time.monotonic() + 60
    while watchdog.feed() or not condition():
        assert time.monotonic() < give_up_s, "gave up waiting"
        time.sleep(0.01)


def test_it_writes_nothing_while_it_is_fed_and_repeats_its_stop_at_the_end(pipe):
    with closing(Watchdog.of_port(pipe[1], b"0", 60)) as watchdog:
        assert watchdog.reach is None
        feed_until(watchdog, lambda: watchdog.reach)
        assert not select.select([pipe[0]], [], [], 0.1)[0]
    assert os.read(pipe[0], 100).startswith(b"000")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_one_that_dies_or_hangs_is_noticed_and_replaced(pipe, number, caplog, monkeypatch):
    monkeypatch.setattr(module, "_HUNG_S", 1.5)
    with closing(Watchdog.of_port(pipe[1], b"0", 0.2)) as watchdog:
        feed_until(watchdog, lambda: watchdog.reach)
        watchdog._process.send_signal(number)
        feed_until(watchdog, lambda: watchdog.reach is None)
        feed_until(watchdog, lambda: watchdog.reach and "watchdog died or hung" in caplog.text)
        while select.select([pipe[0]], [], [], 0)[0]:
            os.read(pipe[0], 100)
        assert select.select([pipe[0]], [], [], 60)[0]
