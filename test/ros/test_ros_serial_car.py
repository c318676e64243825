"""serial_car against a board that the test plays on a pseudo-terminal."""

import os
import re
import select
import signal
import threading
import time
import tty

import pytest
from std_msgs.msg import Float32

from board import frame_bytes
from peers import until

NEUTRAL = b"(50005000)"


class Plug:
    """Appears under one name each time that it is plugged in, as with a udev rule."""

    def __init__(self, name):
        self._board, self._port = os.openpty()
        tty.setraw(self._port)
        os.set_blocking(self._board, False)
        self._name, self.sends, self._heard = name, frame_bytes(), b""
        name.symlink_to(os.ttyname(self._port))
        self._pulled = threading.Event()
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    @property
    def commands(self):
        return re.findall(rb"\(\d{8}\)", self._heard)

    def pull(self):
        if not self._pulled.is_set():
            self._pulled.set()
            self._thread.join()
            self._name.unlink()
            os.close(self._board)
            os.close(self._port)

    def _run(self):
        while not self._pulled.wait(0.01):
            readable, writable, _ = select.select([self._board], [self._board], [], 0)
            if readable:
                self._heard += os.read(self._board, 4096)
            if writable and self._heard:
                os.write(self._board, self.sends)


@pytest.fixture
def plug_in(tmp_path):
    plugs = []
    yield lambda: plugs.append(Plug(tmp_path / "tty")) or plugs[-1]
    for plug in plugs:
        plug.pull()


def test_it_drives_and_goes_neutral_through_silence_garbage_and_unplugging(
    start, peer, plug_in, tmp_path
):
    node = start("serial_car", port=str(tmp_path / "tty"))
    speeds = peer.listen("encoder/both", Float32)
    steer, motor = (peer.publisher(f"cmd/{name}", Float32) for name in ("steer", "motor"))

    def drive(plug):
        steer.publish(Float32(data=-0.5))
        motor.publish(Float32(data=0.25))
        return plug.commands[-1:] == [b"(25006250)"]

    until(lambda: "trying again" in node.log)
    plug = plug_in()
    assert until(lambda: plug.commands)[0] == NEUTRAL
    until(lambda: drive(plug))
    until(lambda: motor.publish(Float32(data=1.5)) or plug.commands[-1] == NEUTRAL)
    # It repeats a command every 0.05 s, so one that is not renewed is sent at most five times.
    count = len(plug.commands)
    until(
        lambda: motor.publish(Float32(data=0.5)) or time.sleep(1) or b"(50007500)" in plug.commands
    )
    assert plug.commands[count:].count(b"(50007500)") <= 5
    until(lambda: plug.commands[-1] == NEUTRAL)

    plug.sends = b"<junk>" + frame_bytes(wheels=9)[:30] + frame_bytes(wheels=1.5)
    until(lambda: speeds and speeds[-1].data == 1.5)
    assert {speed.data for speed in speeds} <= {0, 1.5}

    until(lambda: drive(plug))
    plug.pull()
    motor.publish(Float32(data=0.25))
    plug = plug_in()
    until(lambda: speeds[-1].data == 0 and len(plug.commands) > 8)
    assert set(plug.commands) == {NEUTRAL}

    peer.node.create_timer(0.02, lambda: drive(plug))
    until(lambda: drive(plug))
    node.send_signal(signal.SIGTERM)
    assert node.wait(30) == 0
    until(lambda: plug.commands[-1] == NEUTRAL, 10)
