"""pwm_car and its watchdog, against a PCA9685 that the test plays."""

import os
import signal
import time
from types import SimpleNamespace

import pytest
from geometry_msgs.msg import PoseStamped
from std_msgs.msg import Float32, Int32
from std_srvs.srv import Trigger

from peers import children_of, is_alive, until
from pwm_board import Bus
from rc_car_rl.ros.remote import count_servers

NEUTRAL, HALF = 370, 435


@pytest.fixture
def bus(own_domain, monkeypatch, tmp_path):
    # A board has one driver in any domain, so tests that run side by side differ in their bus.
    bus = Bus(int(os.environ["ROS_DOMAIN_ID"]))
    with bus.plugged_into_children(monkeypatch, tmp_path / "site"):
        yield bus


@pytest.fixture
def start_driver(bus, start):
    changes = f"car.profile.pwm.bus={bus.number} car.profile.pwm.arm_s=0.1 car.namespace=/rccar"
    return lambda: start("pwm_car", set=f"car.profile=donkeycar {changes}")


@pytest.fixture
def drive(bus, peer):
    """Gets the wheels turning, and goes on asking for that."""
    motor, asked = peer.publisher("pwm/drive", Float32), [0.0]
    peer.node.create_timer(0.04, lambda: motor.publish(Float32(data=asked[0])))

    def turns():
        for asked[0] in 0.0, 0.5:  # it obeys only after a zero
            time.sleep(0.2)
        return bus.chip.ticks(0) == HALF

    return lambda: until(turns)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP])
def test_the_esc_gets_neutral_when_its_driver_ends_or_freezes(bus, start_driver, drive, number):
    node = start_driver()
    drive()
    (watchdog,) = children_of(node).values()
    node.send_signal(number)
    until(lambda: bus.chip.ticks(0) == NEUTRAL, 20)
    if number == signal.SIGSTOP:
        node.send_signal(signal.SIGCONT)
        until(lambda: bus.chip.ticks(0) == HALF)
        node.terminate()
    assert node.wait(30) == (-number if number == signal.SIGKILL else 0)
    until(lambda: not is_alive(watchdog), 20)
    assert bus.chip.ticks(0) == NEUTRAL


def test_a_boards_one_driver_tells_of_its_loss_and_leaves_it_alone_in_a_rehearsal(
    bus, start_driver, drive, peer
):
    node, modes = start_driver(), peer.listen("pwm/mode", Int32)
    drive()
    until(lambda: modes and modes[-1].data == 1)
    bus.chip.is_powered = False
    until(lambda: modes[-1].data == 0 and "lost the PCA9685" in node.log)
    bus.chip.power_on()
    until(lambda: bus.chip.ticks(0) == NEUTRAL)
    drive()
    second = start_driver()
    assert second.wait(60) == 1
    assert "another pwm_car drives 0x40" in second.log
    peer.publisher("mock/pose", PoseStamped)
    until(lambda: "mock_car plays this car" in node.log)
    assert (bus.chip.ticks(0), node.poll(), children_of(node)) == (NEUTRAL, None, {})


def test_a_missing_bus_is_one_message(bus, start_driver):
    bus.number += 1
    node = start_driver()
    assert node.wait(60) == 1
    assert f"error: there is no /dev/i2c-{bus.number - 1}" in node.log


def test_gates_are_counted_with_only_the_calls_that_humble_has(peer):
    humble = SimpleNamespace(get_publishers_info_by_topic=peer.node.get_publishers_info_by_topic)
    peer.node.create_client(Trigger, "/red/gate/estop")
    for count in range(3):
        until(lambda: count_servers(humble, "/red/gate/estop") == count, 20)  # noqa: B023
        peer.node.create_service(Trigger, "/red/gate/estop", lambda *_: None)
