"""Crashes on cars with no flag for them: live in the gate, and afterwards in a bag."""

from contextlib import closing

import pytest

from commands import as_json, result_of
from rc_car_rl.bags.crashes import find_crashes
from rc_car_rl.bags.format import Start, Summary
from rc_car_rl.bags.writer import BagWriter
from rc_car_rl.car import topics
from rc_car_rl.car.decode import decode_step
from rc_car_rl.car.detect import FrozenCamera
from rc_car_rl.car.messages import named
from rc_car_rl.core.car import STOP, Command, Message
from rig import BACK, FORWARD, PROFILES, Rig

NO_JOLT, NO_CONTACT = "detect.jolt_mps2=1000", "detect.contact_m=0"
CRASHES = [
    ("cmd_vel", [], "jolt by IMU"),
    ("f1tenth", [NO_CONTACT], "jolt by IMU"),
    ("cmd_vel", [NO_JOLT], "stuck by odometry"),
    ("f1tenth", [NO_JOLT], "contact by lidar"),
    ("f1tenth", [NO_JOLT, NO_CONTACT, "sim.wheelspin=true"], "stuck by lidar"),
    ("mushr", [NO_CONTACT], "bumper"),
]


def as_bag(rig, folder):
    facts = {"id": "a", "kind": "train", "simulated": True, "namespace": rig.config.car.namespace}
    facts |= {"step_s": 0.25, "max_steer_rad": 0.4, "steps_before": 0, "rescues": 0}
    start = Start(**facts, profile=rig.config.car.profile)
    with closing(BagWriter(folder / "a" / "a_0.mcap", start, 1)) as writer:
        writer.write([Message(topics.ROLLOUT_STEP, rig.messages[0].time_ns, named(0, {}))])
        writer.write(rig.messages)
        writer.finish(Summary(**facts, end="collision", steps=1, metres=1, policy_versions=[0]))
    return folder / "a"


@pytest.mark.parametrize(("profile", "overrides", "sign"), CRASHES)
def test_a_crash_is_found_live_and_at_the_same_moment_in_its_bag(
    profile, overrides, sign, tmp_path
):
    rig = Rig(profile, *overrides, x=38.0)
    seconds = rig.until("collision")
    assert rig.gate.last_hits == {sign}
    assert rig.body.pose[0] > 39.7
    found_s = find_crashes(as_bag(rig, tmp_path), rig.config).first_s
    assert found_s[sign] == pytest.approx(seconds + 0.11, abs=0.03)


@pytest.mark.slow
def test_crashes_shows_what_another_threshold_would_have_found(tmp_path):
    rig = Rig("cmd_vel", x=38.0)
    rig.until("collision")
    bag = as_bag(rig, tmp_path)
    (found,) = as_json("crashes", bag, without=["torch", "rclpy"])["bags"]
    assert list(found["first_s"]) == ["jolt by IMU"]
    above = f"detect.jolt_mps2={found['peak_jolt_mps2'] + 1}"
    assert result_of("crashes", bag, "--set", above)["bags"][0]["first_s"] == {}


@pytest.mark.parametrize("profile", PROFILES)
def test_hard_driving_with_no_crash_raises_no_alarm(profile):
    rig = Rig(profile, x=10.0)
    turns = [Command(steer, 2.0) for steer in (0.3, -0.3, -0.3, 0.3)]
    for command in (FORWARD, STOP, STOP, STOP, BACK, FORWARD, *turns, STOP):
        assert rig.run(command, 0.5) == set()


@pytest.mark.parametrize("profile", PROFILES)
def test_a_pulse_of_one_message_is_a_crash_whose_action_is_the_one_that_led_to_it(profile):
    rig = Rig(profile)
    rig.run(FORWARD, 1)
    rig.messages.clear()
    rig.run(Command(0.2, 1.2), 0.1)
    rig.mock.faults.ask_for("pulse")
    assert rig.run(Command(0.2, 1.2), 0.15) == {"collision"}
    reading = decode_step(rig.messages, rig.codec, rig.config.observation, 0.4)
    assert (reading.collision, rig.motor) == (True, 0)
    assert reading.applied.tolist() == pytest.approx([0.2, 1.2])


def test_a_picture_that_stops_changing_is_frozen_only_on_a_moving_car_and_until_it_changes():
    camera, test_card = FrozenCamera(), FrozenCamera()

    def frame(stamp, picture):
        return bytes([stamp] * 12 + [picture])

    for step in range(10):
        camera.see(frame(step, step), 1.2)
        test_card.see(frame(step, 0), 1.2)
    assert not test_card.is_frozen(frame(10, 0))
    camera.see(frame(10, 9), 0.0)
    assert not camera.is_frozen(frame(10, 9))
    camera.see(frame(11, 9), 1.2)
    assert (camera.is_frozen(frame(12, 9)), camera.is_frozen(frame(12, 1))) == (True, False)
