import os
import re
import signal
import sys
import time
from pathlib import Path

import pytest
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.parameter import Parameter
from rclpy.parameter_client import AsyncParameterClient
from sensor_msgs.msg import JointState, Joy
from std_msgs.msg import Empty, Float32
from std_srvs.srv import Trigger

from commands import as_json, rc_car_rl
from peers import until
from played_car import CAMERA, PlayedCar
from rc_car_rl.car.gate import PERIOD_S

REQUEST = JointState(name=["steer_rad", "motor"], position=[0.1, 0.25])
OF_A_BUSY_MACHINE = "gate was frozen", "no watchdog", "stale command"


class Driver:
    def __init__(self, peer):
        self.car, self._peer = PlayedCar(peer), peer
        self.motors, self.requests = self.car.motors, peer.publisher("gate/request", JointState)
        self._diagnostics = peer.listen("/diagnostics", DiagnosticArray, 10)
        assert until(lambda: self.motors)[0].data == 0

    def drive(self):
        until(lambda: self._peer.call("gate/arm"))
        self.motors.clear()
        until(self._is_driving)

    def _is_driving(self):
        self.requests.publish(REQUEST)
        if self._diagnostics and self.values["disarmed_by"] in OF_A_BUSY_MACHINE:
            self._peer.call("gate/arm")
        return self.motors and self.motor == 0.25

    def keep_requesting(self):
        self._peer.node.create_timer(0.05, lambda: self.requests.publish(REQUEST))

    @property
    def motor(self):
        return self.motors[-1].data

    @property
    def values(self):
        return {pair.key: pair.value for pair in self._diagnostics[-1].status[0].values}

    @property
    def message(self):
        return self._diagnostics[-1].status[0].message

    def await_stop(self, reason):
        def says_so():
            return self._diagnostics and reason in self.message

        until(lambda: says_so() and self.motor == 0)


def test_a_drivers_last_request_moves_the_car_for_half_a_second_of_the_gates_passes(start, peer):
    """Passes are counted, and not timed: a busy machine makes fewer of them, never more."""
    start("safety_gate")
    answers, driver = peer.listen("gate/applied", JointState, 100), Driver(peer)

    def passes_that_drive_on_one_request():
        driver.drive()
        last = JointState(name=REQUEST.name, position=REQUEST.position)
        last.header.stamp = peer.node.get_clock().now().to_msg()
        driver.requests.publish(last)
        answers.clear()
        until(lambda: answers and "stale command" in answers[-1].header.frame_id, 20)
        return sum(a.header.stamp == last.header.stamp and a.position[2] > 0 for a in answers)

    assert until(passes_that_drive_on_one_request) * PERIOD_S <= 0.5


def test_the_gate_starts_disarmed_and_obeys_its_services_and_commands(start, peer):
    start("safety_gate")
    steers, disables = peer.listen("cmd/steer", Float32), peer.listen("pid/disable", Empty)
    driver = Driver(peer)
    driver.keep_requesting()
    time.sleep(1)
    driver.await_stop("disarmed")
    assert {motor.data for motor in driver.motors} == {0}
    assert as_json("car", "arm") == {"message": "the gate is armed"}
    until(lambda: driver.motor == 0.25 and steers and steers[-1].data == 0.25 and disables)
    assert peer.call("gate/estop")
    driver.await_stop("e-stop")
    assert "release it first" in rc_car_rl("car", "arm").stderr
    assert as_json("car", "status")["estop"] == "true"
    assert peer.call("gate/release")
    driver.await_stop("disarmed")
    driver.drive()
    assert peer.call("gate/disarm")
    driver.await_stop("disarmed")


def test_an_estop_outlasts_a_release_that_waits_with_it(start, peer):
    gate = start("safety_gate")
    clients = [peer.node.create_client(Trigger, f"/rccar/gate/{n}") for n in ("release", "estop")]
    for client in clients:
        until(lambda: client.call(Trigger.Request(), timeout_sec=3))  # noqa: B023
    gate.send_signal(signal.SIGSTOP)
    for client in clients:
        replied = client.call_async(Trigger.Request())
        time.sleep(0.1)
    gate.send_signal(signal.SIGCONT)
    until(replied.done)
    assert not peer.call("gate/arm")


def test_a_joystick_stops_the_car_by_one_message_or_by_its_silence(start, peer):
    start("safety_gate")
    driver, joystick = Driver(peer), peer.publisher("joy", Joy)
    driver.keep_requesting()
    driver.drive()
    until(joystick.get_subscription_count)
    until(lambda: joystick.publish(Joy(buttons=[0] * 8)) or time.sleep(0.7) or driver.motor == 0)
    driver.await_stop("silent joystick")
    driver.drive()
    joystick.publish(Joy(buttons=[0, 1]))
    joystick.publish(Joy(buttons=[0, 0]))
    driver.await_stop("e-stop")


def test_the_gate_stops_when_requests_cease_and_keeps_an_estop_and_a_cap_when_it_rejoins(
    start, peer
):
    gate = start("safety_gate", speed_cap_mps=2)
    driver = Driver(peer)
    driver.drive()
    driver.await_stop("stale command")
    until(lambda: "stopped the car: stale command" in gate.log)
    assert peer.call("gate/estop")
    parameters, cap = (
        AsyncParameterClient(peer.node, "safety_gate"),
        Parameter("speed_cap_mps", value=1.5),
    )
    until(
        lambda: parameters.set_parameters([cap]) and (time.sleep(0.3) or "cap is 1.5" in gate.log)
    )
    driver.car.silent.update(driver.car.messages)
    until(lambda: "e-stopped" in gate.log.partition("joining ROS afresh")[2])
    driver.car.silent.clear()
    assert peer.call("gate/release")
    driver.drive()
    driver.await_stop("stale command")
    assert driver.values["speed_cap_mps"] == "1.5"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_gates_last_command_is_a_stop(start, peer, number):
    gate = start("safety_gate", set="gate.timeout_s=2")
    driver = Driver(peer)
    driver.keep_requesting()
    driver.drive()
    gate.send_signal(number)
    assert gate.wait(30) == 0
    driver.await_stop("gate exiting")


def test_a_thawed_gate_passes_neither_a_request_nor_an_arming_that_waited_for_it(start, peer):
    gate = start("safety_gate", set="car.stale_s=5")
    driver, arm = Driver(peer), peer.node.create_client(Trigger, "/rccar/gate/arm")
    driver.drive()
    driver.await_stop("stale command")
    until(lambda: peer.call("gate/arm") and driver.values["armed"] == "true")
    gate.send_signal(signal.SIGSTOP)
    time.sleep(0.5)
    driver.motors.clear()
    driver.keep_requesting()
    reply = arm.call_async(Trigger.Request())
    time.sleep(1)
    gate.send_signal(signal.SIGCONT)
    until(lambda: reply.done() and driver.values["disarmed_by"] == "gate was frozen")
    assert not reply.result().success
    count = len(driver.motors)
    until(lambda: len(driver.motors) > count + 10)
    assert {motor.data for motor in driver.motors} == {0}


def test_a_replayed_request_moves_nothing_and_a_camera_that_returns_finds_the_gate_disarmed(
    start, peer
):
    start("safety_gate")
    driver, replayed = Driver(peer), JointState(name=REQUEST.name, position=REQUEST.position)
    replayed.header.stamp.sec = int(time.time()) - 60
    until(lambda: peer.call("gate/arm"))
    driver.await_stop("stale command")
    until(lambda: driver.requests.publish(replayed) or "replayed bag" in driver.values["note"])
    assert {motor.data for motor in driver.motors} == {0}
    driver.keep_requesting()
    driver.drive()
    driver.car.messages[CAMERA].header.stamp.sec = int(time.time()) - 1
    until(lambda: driver.values["disarmed_by"])
    assert "after their stamps" in driver.values["note"]
    driver.car.show(50)
    until(lambda: driver.message == "disarmed")
    assert driver.motor == 0


def test_an_estop_and_a_cap_outlive_a_killed_gate_and_a_second_gate_refuses_to_start(start, peer):
    gate = start("safety_gate", speed_cap_mps=0.5)
    driver = Driver(peer)
    second = start("safety_gate")
    assert second.wait(60) == 1
    assert "another safety_gate is running in /rccar" in second.log
    assert peer.call("gate/estop")
    until(lambda: "e-stopped" in gate.log)
    until(
        lambda: [f for f in Path(os.environ["ROS_HOME"]).rglob("gate-*") if "true" in f.read_text()]
    )
    gate.kill()
    gate = start("safety_gate")
    until(lambda: "the gate is e-stopped" in gate.log and "cap is 0.5" in gate.log)
    until(lambda: peer.call("gate/release"))
    driver.await_stop("disarmed")
    assert driver.values["speed_cap_mps"] == "0.5"


def test_a_gate_that_hears_another_disarms_and_a_new_one_leaves(start, peer):
    gate = start("safety_gate")
    driver, other = Driver(peer), peer.publisher("gate/applied", JointState)
    driver.keep_requesting()
    driver.drive()  # a silent publisher is what a killed gate leaves behind
    peer.node.create_timer(0.05, lambda: other.publish(JointState()))
    driver.await_stop("another gate")
    assert not peer.call("gate/arm")
    assert driver.values["armed"] == "false"
    gate.terminate()
    assert gate.wait(30) == 0
    assert start("safety_gate").wait(60) == 1


def test_a_node_has_no_shared_memory_port_by_which_it_could_hold_up_its_publishers(start):
    def ports_of(process):  # Fast DDS keeps a lock file open for each one that it reads
        files = map(os.path.realpath, Path(f"/proc/{process.pid}/fd").iterdir())
        return [name for name in files if re.search(r"_port\d+_el$", name)]

    gate = start("safety_gate")
    plain = start(
        [sys.executable, "-c", "import rclpy; rclpy.init(); rclpy.spin(rclpy.create_node('n'))"]
    )
    until(lambda: "disarmed" in gate.log and ports_of(plain))
    plain.kill()
    assert not ports_of(gate)


def test_a_missing_message_package_is_named_with_what_to_install(start):
    profile = "{base: cmd_vel, definitions: {no_such_msgs/A: float32 data}, sensors: "
    profile += "{bumper: {topic: bumper, type: no_such_msgs/A}}}"
    gate = start("safety_gate", set=f"'car.profile={profile}'")
    assert gate.wait(60) == 1
    assert "-no-such-msgs" in gate.log.partition("apt install ros-")[2]
