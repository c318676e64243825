"""serial_car against a board that the test plays on a pseudo-terminal."""

import os
import signal
import time

import pytest
from std_msgs.msg import Float32, Int32

from board import Plug, frame_bytes
from peers import children_of, is_alive, until

NEUTRAL = b"(50005000)"


@pytest.fixture
def plug_in(tmp_path):
    plugs = []
    yield lambda **options: plugs.append(Plug(tmp_path / "tty", **options)) or plugs[-1]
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
        return (round(plug.sketch.steer, 2), round(plug.sketch.motor, 2)) == (-0.5, 0.25)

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

    plug.noise, plug.sketch.readings = b"<junk>" + frame_bytes(wheels=9)[:30], {"wheels": 1.5}
    until(lambda: speeds and speeds[-1].data == 1.5)
    assert {speed.data for speed in speeds} <= {0, 1.5}

    until(lambda: drive(plug))
    plug.pull()
    motor.publish(Float32(data=0.25))
    plug = plug_in()
    until(lambda: speeds[-1].data == 0 and len(plug.commands) > 8)
    assert set(plug.commands) == {NEUTRAL}

    lows, plug.sketch.packs = peer.listen("battery/low", Int32), {"volts": 10.0}
    plug.sketch.stall_every_ms = 1000
    until(lambda: lows and lows[-1].data and "battery/a counts as low" in node.log)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP])
def test_the_board_stops_when_its_driver_ends_or_freezes_during_a_stall(
    start, peer, plug_in, tmp_path, number
):
    plug, node = plug_in(stall_every_ms=500), start("serial_car", port=str(tmp_path / "tty"))
    sketch, motor = plug.sketch, peer.publisher("cmd/motor", Float32)
    peer.node.create_timer(0.02, lambda: motor.publish(Float32(data=0.25)))
    until(lambda: sketch.motor and not sketch.is_stalled)
    (watchdog,) = children_of(node).values()
    assert os.getsid(watchdog) != os.getsid(node.pid)
    until(lambda: sketch.motor and sketch.is_stalled)
    time.sleep(0.06)  # so that a command to drive waits ahead of the stop
    node.send_signal(number)
    until(lambda: not sketch.motor, 20)
    if number == signal.SIGSTOP:
        node.send_signal(signal.SIGCONT)
        until(lambda: sketch.motor)
        node.terminate()
    assert node.wait(30) == (-number if number == signal.SIGKILL else 0)
    until(lambda: not is_alive(watchdog), 20)
    until(lambda: not sketch.motor, 20)
