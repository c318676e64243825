"""The environment over RosCar, in real time, against a car that the test plays."""

import threading
import time
from contextlib import closing

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import CompressedImage, JointState
from std_msgs.msg import Int32

from peers import until
from played_car import CAMERA, PlayedCar
from rc_car_rl import CarEnv, RcCarError, RosCar, load_config

STRAIGHT = np.zeros(1, np.float32)
# Wide, so that a busy machine causes no fault of its own.
PATIENT = ["car.stale_s=2", "gate.timeout_s=2", "reset.settle_s=0", "reset.backup_s=0.3"]


@pytest.fixture
def car(start, peer):
    start("safety_gate", set=" ".join(PATIENT))
    car = PlayedCar(peer)
    until(lambda: car.motors)
    assert peer.call("gate/arm")
    return car


def make(*overrides):
    config = load_config(None, [*PATIENT, *overrides])
    return closing(CarEnv(RosCar(config), config))


def test_a_step_moves_the_car_and_a_pulse_between_steps_ends_in_a_backup(car):
    with make() as env:
        observation, _ = env.reset()
        assert (observation["heading"], observation["speed"]) == (1, 0.5)
        start_s = time.monotonic()
        for _ in range(4):
            assert env.step(STRAIGHT)[4]["applied"].tolist() == pytest.approx([0, 1.2])
        assert time.monotonic() - start_s > 0.95
        assert max(motor.data for motor in car.motors) > 0.3
        car.publishers["collision/jolt"].publish(Int32(data=1))
        time.sleep(0.1)
        assert env.step(STRAIGHT)[2]
        assert env.reset()[0]["collision"] == 0
        assert -0.2201 < min(motor.data for motor in car.motors) < -0.12


def test_a_frame_from_before_the_action_is_never_its_observation(car):
    with make() as env:
        env.reset()
        time.sleep(0.1)
        car.silent.add(CAMERA)
        time.sleep(0.3)
        car.show(200)
        threading.Timer(0.6, car.silent.clear).start()
        observation, *_, info = env.step(STRAIGHT)
        assert info["observed"]
        assert observation["image"].mean() == pytest.approx(200, abs=1)


def test_each_kind_of_trouble_ends_the_rollout_stops_the_car_and_holds_up_the_reset(car, peer):
    healthy = dict(car.messages)
    troubles = [
        (lambda: car.silent.add("collision/bumper"), "fault", "collision/bumper"),
        (lambda: car.messages.update(mode=Int32(data=1)), "takeover", "autonomous mode"),
        (lambda: car.messages.update({"battery/low": Int32(data=1)}), "fault", "battery"),
        (lambda: car.messages.update({CAMERA: CompressedImage()}), "fault", "not a JPEG"),
    ]
    with make("reset.health_timeout_s=1") as env:
        for cause, end, words in troubles:
            until(lambda: peer.call("gate/arm") and not env.car.status().problems)
            time.sleep(0.2)
            env.reset()
            cause()
            while "end" not in (info := env.step(STRAIGHT)[4]):
                pass
            assert info["end"] == end
            assert words in info["reason"]
            until(lambda: car.motors[-1].data == 0)
            with pytest.raises(RcCarError, match=words):
                env.reset()
            car.silent.clear()
            car.messages.update(healthy)


def test_a_crash_in_the_same_step_as_other_trouble_is_still_backed_away_from(car, peer):
    healthy = dict(car.messages)
    troubles = [
        (lambda: car.messages.update({"battery/low": Int32(data=1)}), "collision"),
        (lambda: car.silent.add(CAMERA), "fault"),
    ]
    with make() as env:
        env.reset()
        for cause, end in troubles:
            cause()
            car.publishers["collision/jolt"].publish(Int32(data=1))
            time.sleep(0.5)
            assert env.step(STRAIGHT)[4]["end"] == end
            car.silent.clear()
            car.messages.update(healthy)
            car.motors.clear()
            until(lambda: peer.call("gate/arm") and not env.car.status().problems)
            env.reset()
            assert min(motor.data for motor in car.motors) < 0


def test_a_program_may_pause_between_rollouts_but_a_fault_that_it_stands_for_disarms(car, peer):
    diagnostics = peer.listen("/diagnostics", DiagnosticArray, 10)
    with make() as env:
        with pytest.raises(RcCarError, match="another node drives this car"):
            make()
        env.reset()
        env.step(STRAIGHT)
        env.stop()
        time.sleep(4.5)
        assert env.car.status().problems == []
        car.silent.add("orientation/rpy")  # which only the driver reads
        until(lambda: env.car.status().problems)
        until(lambda: env.car.stand() or "disarmed" in diagnostics[-1].status[0].message)
        values = {pair.key: pair.value for pair in diagnostics[-1].status[0].values}
        assert values["disarmed_by"] == "nothing new on /rccar/orientation/rpy"
    requests = peer.publisher("gate/request", JointState)
    request = JointState(name=["steer_rad", "motor"], position=[0.0, 0.0])
    peer.node.create_timer(0.05, lambda: requests.publish(request))
    until(requests.get_subscription_count)
    with pytest.raises(RcCarError, match="another node drives this car"):
        make()


def test_reset_waits_for_the_operators_service_call(car, peer):
    with make("reset.wait_for_operator=true") as env:
        reset = threading.Thread(target=env.reset, daemon=True)
        reset.start()
        reset.join(3)
        assert reset.is_alive()
        car.publishers["collision/jolt"].publish(Int32(data=1))  # as when it is put down
        time.sleep(0.5)
        until(lambda: peer.call("operator/continue"))
        reset.join(30)
        assert not reset.is_alive()
        assert {motor.data for motor in car.motors} == {0}
