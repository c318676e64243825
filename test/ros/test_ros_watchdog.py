"""The gate's watchdog, as the car's driver sees it."""

import os
import signal
import time

from geometry_msgs.msg import TwistStamped
from sensor_msgs.msg import JointState

from peers import children_of, is_alive, until
from played_car import PlayedCar
from rc_car_rl.ros.child_node import node_command

REQUEST = JointState(name=["steer_rad", "motor"], position=[0.1, 0.25])


def watchdog_of(gate):
    found = [pid for command, pid in children_of(gate).items() if "safety_watchdog" in command]
    return found[0] if found else None


def test_the_wheels_stop_when_the_gate_or_its_watchdog_is_frozen_or_killed(start, peer):
    gate, motors = start("safety_gate"), PlayedCar(peer).motors
    requests = peer.publisher("gate/request", JointState)
    peer.node.create_timer(0.05, lambda: requests.publish(REQUEST))

    def drive():
        motors.clear()
        until(lambda: peer.call("gate/arm") and motors and motors[-1].data)

    def await_zeros():
        motors.clear()
        until(lambda: len(motors) > 3 and not any(motor.data for motor in motors[-3:]), 20)

    drive()
    first = watchdog_of(gate)
    assert os.getsid(first) != os.getsid(gate.pid)
    gate.send_signal(signal.SIGSTOP)
    await_zeros()
    gate.send_signal(signal.SIGCONT)
    drive()
    os.kill(first, signal.SIGKILL)
    await_zeros()
    until(lambda: "stopped the car: no watchdog" in gate.log)
    drive()
    second = watchdog_of(gate)
    assert second != first and "watchdog died" in gate.log
    gate.kill()
    await_zeros()
    until(lambda: not is_alive(second), 20)


def test_it_follows_the_gates_codec_and_remappings_and_ends_with_the_gate(start, peer):
    stamped = "{type: geometry_msgs/TwistStamped, field: twist.%s}"
    commands = f"{{steer: {stamped % 'angular.z'}, drive: {stamped % 'linear.x'}}}"
    settings = f"'car.profile={{base: cmd_vel, namespace: /rccar, commands: {commands}}}'"
    remaps = "-r", "/rccar/cmd_vel:=/rccar/wheels", "-r", "__node:=renamed"
    gate = start([*node_command("safety_gate", {"set": settings}), *remaps])
    heard = peer.listen("wheels", TwistStamped)

    def publishers():
        return {info.node_name for info in peer.node.get_publishers_info_by_topic("/rccar/wheels")}

    until(lambda: publishers() == {"renamed", "safety_watchdog"})
    watchdog = watchdog_of(gate)
    gate.send_signal(signal.SIGSTOP)
    frozen_s = int(time.time())
    until(lambda: heard and heard[-1].header.stamp.sec > frozen_s + 1, 20)
    assert all(message.twist == TwistStamped().twist for message in heard)

    gate.send_signal(signal.SIGCONT)
    gate.terminate()
    assert gate.wait(30) == 0 and not is_alive(watchdog)
