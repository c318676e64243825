"""The gate on a car that has only a camera, against the mock."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
from room import CAMERA_ONLY, Drive, camera_only, roomy_pose

from commands import printed, result_of
from rc_car_rl import load_config
from rc_car_rl.bags.steps import open_own_bag
from rc_car_rl.car import reasons, topics
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.sight import camera_watch
from rc_car_rl.car.sight.sight import Sight
from rc_car_rl.car.throttle import Throttle
from rc_car_rl.car.watch import PICTURE, Watch
from rc_car_rl.core.car import Command, to_ns
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.observation import SPEED
from rc_car_rl.env.car_env import CarEnv
from rc_car_rl.sim.gated_car import GatedCar
from rc_car_rl.sim.gated_mock import GatedMock
from rc_car_rl.sim.instruments import frame_message
from rc_car_rl.sim.mock import Mock
from rc_car_rl.toolkit.evaluate import scoring_env

BY_SHARES = (
    "{base: cmd_vel, dead_motor: 0.1, least_mps: 0.3, reverse: second_pulse,"
    " commands: {steer: {unit: share}, drive: {unit: share}},"
    " sensors: {speed: null, heading: null, acceleration: null}}"
)
SPINNING = "car.profile={base: cmd_vel, sensors: {acceleration: null}}", "sim.wheelspin=true"
AHEAD = Command(0.0, 1.0)


def gated(config: Config) -> GatedMock:
    rig = GatedMock(config, Mock(config), (72, 128, 1))
    rig.mock.body.simulator.restore(roomy_pose(), 0.0, 0.0)  # type: ignore[attr-defined]
    return rig


def ticks_until(rig: GatedMock, command: Command, reason: str, most: int) -> int:
    for tick in range(most):
        rig.tick(command)
        if reason in rig.output.reasons:
            return tick
    raise AssertionError(f"the gate says {rig.output.reasons}")


def test_a_car_driven_by_motor_shares_crashes_backs_up_and_goes_on() -> None:
    config = load_config(None, [f"car.profile={BY_SHARES}"])
    env, touched = CarEnv(car := GatedCar(config), config), []
    car.touches.on_contact = lambda contact: touched.append(car.now_ns())
    env.reset(options={"state": roomy_pose()})
    speeds_mps = []
    while not (outcome := env.step(np.array([0.12], np.float32)))[2]:
        assert not outcome[3]
        speeds_mps.append((env.reading.state[SPEED], car.body.speed_mps))
    assert car.now_ns() - touched[0] <= to_ns(0.75)
    assert speeds_mps[5][0] == pytest.approx(speeds_mps[5][1], rel=0.2)
    assert {message.topic for message in env.reading.messages} == {
        topics.GATE_REQUEST,
        topics.GATE_APPLIED,
        "image_raw",
    }
    crashed_at = car.body.pose[:2]
    env.reset()
    assert np.hypot(*np.subtract(car.body.pose[:2], crashed_at)) > 0.3
    assert not env.step(np.zeros(1, np.float32))[2]


def test_a_scored_car_crashes_at_its_first_true_touch() -> None:
    env, touched = CarEnv(car := GatedCar(camera_only()), camera_only()), []
    car.is_scored, car.touches.on_contact = True, touched.append
    env.reset(options={"state": roomy_pose()})
    while not touched:
        has_crashed = env.step(np.array([0.15], np.float32))[2]
        assert has_crashed == bool(touched)


def test_the_picture_stops_wheels_that_spin_against_a_wall() -> None:
    rig, touched = gated(load_config(None, SPINNING)), []
    rig.mock.touches.on_contact = lambda contact: touched.append(rig.now_ns)
    ticks_until(rig, Command(0.12, 1.0), reasons.COLLISION, 300)
    assert rig.gate.last_hits == {camera_watch.STUCK}
    assert 0 < rig.now_ns - touched[0] < to_ns(2)


def test_a_frozen_camera_stops_the_car_and_then_disarms_it() -> None:
    rig = gated(camera_only())
    for _ in range(10):
        rig.tick(AHEAD)
    rig.mock.faults.ask_for("frozen_frames")
    assert ticks_until(rig, AHEAD, reasons.stale(PICTURE), 40) <= 13
    assert rig.gate.watch.seen and rig.gate.watch.seen[0] == rig.output.command.speed_mps == 0
    ticks_until(rig, AHEAD, reasons.DISARMED, 50)


def flipped():
    rig = gated(camera_only())
    for _ in range(10):
        rig.tick(AHEAD)
    rig.mock.faults.ask_for("flip")
    ticks_until(rig, AHEAD, reasons.FLIP, 15)
    return rig


def test_a_flip_disarms_the_gate() -> None:
    rig = flipped()
    assert rig.gate.switches.disarmed_by == reasons.FLIP


def test_arming_clears_a_flip_that_only_the_picture_tells() -> None:
    rig = flipped()
    assert not rig.gate.refusal_to_arm(rig.now_ns)
    rig.gate.switches.arm()
    rig.tick(AHEAD)
    assert rig.gate.switches.armed and not rig.gate.watch.flipped


@pytest.mark.parametrize("command", [AHEAD, Command(0.0, None, 1.0)])
def test_a_speed_that_reads_too_low_adds_only_a_quarter_to_the_motor(command: Command) -> None:
    config = load_config(None, [f"car.profile={BY_SHARES}", "gate.max_speed_mps=1.2"])
    throttle = Throttle(config, 0.05)
    motors = [throttle.output(command, 0.1, 0.05).motor for _ in range(400)]
    asked = (command.speed_mps or 1.2) * config.gate.motor_per_mps
    assert asked < max(motors) <= 1.25 * asked + 1e-9


def test_a_backlog_of_frames_costs_one_look(monkeypatch: pytest.MonkeyPatch) -> None:
    config, seen = camera_only(), list[Any]()
    monkeypatch.setattr(Sight, "see", lambda self, grey, time_s: seen.append(grey))
    codec, drive = codec_of(config.car.profile), Drive()
    watch = Watch(codec, config)
    for frame in range(30):
        grey, time_ns = drive.frame(0.0, 0.5), to_ns(100 + frame / 20)
        message = frame_message(grey[..., None], topics.IMAGE, time_ns)
        watch.hear("image_raw", codec.pack("image_raw", message), time_ns)
    watch.take_hits()
    assert np.array_equal(seen, [grey])


def test_a_run_with_no_odometry_is_scored_as_that_car(tmp_path: Path) -> None:
    from rc_car_rl.cli.driving import simulator_config
    from rc_car_rl.driving.open_policy import PolicyFile
    from rc_car_rl.run.directory import RunDir

    (run := RunDir(tmp_path)).adopt(camera_only(), drives=True)
    run.policies.mkdir(exist_ok=True)
    policy = PolicyFile(run.policies / "000001.safetensors", b"")
    assert simulator_config([policy], None, []).car.profile == camera_only().car.profile
    assert simulator_config([policy], None, ["car.profile=rccar"]).car.profile.sensors.speed


def test_a_simulated_run_with_no_odometry_gets_no_true_speed_and_its_bags_say_who_told(
    tmp_path: Path,
) -> None:
    profile = f"car.profile={CAMERA_ONLY}"
    printed("collect", "random", "--out", tmp_path, "--steps", "30", "--set", profile)
    bag = next(bag for bag in result_of("crashes", tmp_path / "bags")["bags"] if bag["first_s"])
    assert "the gate's own verdict" in bag["first_s"]
    assert not open_own_bag(Path(bag["path"])).start.profile.sensors.speed
    assert scoring_env(camera_only(), None).car.is_scored  # type: ignore[attr-defined]


def test_a_picture_that_reads_too_fast_slows_the_motor_but_does_not_hide_a_crash_by_cutting_it():
    config = load_config(None, ["car.profile=donkeycar", "car.speed_mps=0.6"])
    throttle, per_mps = Throttle(config, 0.05), config.gate.motor_per_mps
    motors = [throttle.output(Command(0.0, 0.5), 1.0, 0.05).motor for _ in range(40)]
    assert motors[-1] == pytest.approx(0.3 * per_mps)
    assert throttle.output(Command(0.0, 0.5), 1.3, 0.05).motor == 0
