import signal
import time

import pytest
from sensor_msgs.msg import JointState
from std_msgs.msg import Empty, Float32

from peers import until

REQUEST = JointState(name=["steer_rad", "motor"], position=[0.1, 0.25])


def drive(peer):
    motors, requests = peer.listen("cmd/motor", Float32), peer.publisher("gate/request", JointState)
    assert until(lambda: motors)[0].data == 0
    until(lambda: requests.publish(REQUEST) or motors[-1].data == 0.25)
    return motors, requests


def test_the_gate_passes_a_request_stops_when_requests_cease_and_then_rejoins(start, peer):
    gate = start("safety_gate")
    steers, disables = peer.listen("cmd/steer", Float32), peer.listen("pid/disable", Empty)
    motors, requests = drive(peer)
    until(lambda: requests.publish(REQUEST) or (steers and steers[-1].data == 0.25))
    until(lambda: motors[-1].data == 0 and disables)
    until(lambda: "stopped the car: stale command" in gate.log)
    until(lambda: "joining ROS afresh" in gate.log)
    until(lambda: requests.publish(REQUEST) or motors[-1].data == 0.25)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_gates_last_command_is_a_stop(start, peer, number):
    gate = start("safety_gate", set="gate.timeout_s=2")
    motors, requests = drive(peer)
    requests.publish(REQUEST)
    gate.send_signal(number)
    assert gate.wait(30) == 0
    until(lambda: motors[-1].data == 0, 10)


def test_a_request_that_waited_for_a_frozen_gate_is_stale(start, peer):
    gate = start("safety_gate")
    motors, requests = drive(peer)
    until(lambda: motors[-1].data == 0)
    gate.send_signal(signal.SIGSTOP)
    time.sleep(0.5)
    motors.clear()
    requests.publish(REQUEST)
    time.sleep(1)
    gate.send_signal(signal.SIGCONT)
    until(lambda: len(motors) > 10)
    assert {motor.data for motor in motors} == {0}
