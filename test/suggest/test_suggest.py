"""`profile suggest`."""

import cv2
import numpy as np
import pytest
import yaml

from commands import printed, result_of
from foreign import START_NS, logged, write_mcap, write_ros1
from imports import Float, mock_drive, scripted, settled
from known import edited, relogged
from rc_car_rl import RcCarError
from rc_car_rl.car.codec import yaw_of
from rig import PROFILES
from scrambled import loaded, mistakes, scrambled, suggested


def without(car, *keys):
    gone = {car.truth.streams()[key].topic for key in keys}
    return [message for message in car.drive.messages if message.topic not in gone]


@pytest.mark.slow
@pytest.mark.parametrize(("base", "seed"), [*((base, 1) for base in PROFILES), ("rccar", 7)])
def test_it_finds_each_topic_unit_and_sign_and_the_delay(base, seed, tmp_path):
    car = scrambled(base, seed)
    suggestion = suggested(car.drive.messages, tmp_path)
    assert mistakes(loaded(suggestion, tmp_path), car) == []
    for key in ("commands.steer.sign", "commands.drive.sign", "sensors.speed.sign"):
        assert suggestion.found.evidence[key]


@pytest.mark.slow
def test_a_crash_flag_is_not_taken_for_the_speed(tmp_path):
    car = scrambled("rccar", 1, seconds=60)  # which backs up from 12 crashes
    assert mistakes(loaded(suggested(car.drive.messages, tmp_path), tmp_path), car) == []


@pytest.mark.slow
def test_the_profile_that_it_writes_ingests_the_drive_with_its_crashes(tmp_path):
    car, out = scrambled("cmd_vel", 1), tmp_path / "car.yaml"
    bag = settled(write_ros1(tmp_path / "drive.bag", car.drive.messages))
    result = result_of("profile", "suggest", bag, "--out", out)
    assert result["profile"] == yaml.safe_load(out.read_text())
    assert "the softest of" in result["evidence"]["detect.jolt_mps2"]
    assert "detect.flip_mps2" in result["unknown"]
    totals = result_of("ingest", bag, "--out", tmp_path / "run", "--profile", out)
    assert totals["collisions"] == len(car.drive.crashes_ns) > 1

    with pytest.raises(RcCarError, match="exists"):
        printed("profile", "suggest", bag, "--out", out)
    assert printed("profile", "suggest", bag) == out.read_text()


def test_without_a_camera_every_sign_is_a_guess(tmp_path):
    suggestion = suggested(without(scrambled("cmd_vel", 1), "sensors.camera"), tmp_path)
    assert suggestion.missing == ["sensors.camera"]
    assert "INCOMPLETE" in suggestion.yaml
    signs = [key for key in suggestion.found.values if key.endswith(".sign")]
    assert len(signs) > 2
    assert set(signs) <= suggestion.found.unknown.keys()


def test_without_an_imu_it_says_that_the_speeds_unit_is_a_guess(tmp_path):
    found = suggested(without(scrambled("cmd_vel", 1), "sensors.acceleration"), tmp_path).found
    assert {"sensors.acceleration", "sensors.speed.unit"} <= found.unknown.keys()
    assert "detect.jolt_mps2" not in found.values


def test_a_car_that_shows_nothing_gets_a_pointer_to_the_profile_with_its_names(tmp_path):
    suggestion = suggested(scripted(), tmp_path)
    assert "commands.steer" in suggestion.missing
    assert "base: rccar" in suggestion.found.unknown["base"]


def test_noise_is_given_no_part(tmp_path):
    messages, rng = mock_drive("cmd_vel", seconds=10).messages, np.random.default_rng(0)
    noise = [
        logged(f"/noise{number}", message.time_ns, Float(rng.normal()))
        for message in messages[::8]
        for number in range(3)
    ]
    found = suggested(sorted(messages + noise, key=lambda m: m.time_ns), tmp_path).found
    assert found.values["commands.steer.topic"] == "cmd_vel"
    assert not any("noise" in name for name in found.topics.values())


def test_a_bags_name_stays_in_its_comment(tmp_path):
    bag = write_mcap(tmp_path / "a\nmax_speed_mps: 20 #.mcap", scripted())
    text = printed("profile", "suggest", bag)
    assert yaml.safe_load(text) == result_of("profile", "suggest", bag)["profile"]
    assert text.count("\nmax_speed_mps") == 1


def left_signs(found):
    return [found.values[key] for key in ("commands.steer.sign", "sensors.heading.sign")]


@pytest.mark.parametrize(("axes", "imu"), [((0, 1), "/imu"), ((1,), None)])
def test_a_camera_that_is_upside_down_or_mirrors_turns_no_sign_and_is_said(tmp_path, axes, imu):
    def turn(frame, _):
        frame.data = np.flip(frame.data.reshape(frame.height, frame.width), axes).ravel()

    messages = [m for m in mock_drive("cmd_vel", seconds=10).messages if imu or m.topic != "/imu"]
    found = suggested(edited(messages, "Image", turn), tmp_path).found
    assert left_signs(found) == [1, 1]
    assert "upside down" in found.unknown["sensors.camera"]
    assert "commands.steer.sign" in found.unknown


def test_with_no_other_evidence_the_floor_tells_a_camera_that_is_upside_down(tmp_path):
    def turn(frame, _):
        frame.data = cv2.imencode(".jpg", cv2.imdecode(frame.data, 0)[::-1, ::-1])[1].ravel()

    kept = ("compressed", "cmd/steer", "cmd/motor", "encoder/both", "rpy")
    messages = [m for m in mock_drive(seconds=10).messages if m.topic.endswith(kept)]
    found = suggested(edited(messages, "Image", turn), tmp_path).found
    assert left_signs(found) == [1, 1]
    assert "the floor is at the top" in found.unknown["sensors.camera"]


def test_odometry_from_mirrored_steering_is_not_blamed_on_the_camera(tmp_path):
    def mirror(message, _):
        if hasattr(message, "pose"):
            message.pose.pose.orientation.z *= -1
        (message.twist.twist if hasattr(message, "pose") else message).angular.z *= -1

    messages = mock_drive("cmd_vel", seconds=10).messages
    found = suggested(edited(edited(messages, "Odom", mirror), "Twist", mirror), tmp_path).found
    assert left_signs(found) == [-1, -1]
    assert "sensors.camera" not in found.unknown


def test_a_twist_in_the_worlds_frame_turns_no_sign_and_is_said(tmp_path):
    def to_world(odometry, _):
        linear, yaw = odometry.twist.twist.linear, yaw_of(odometry.pose.pose.orientation)
        linear.x, linear.y = linear.x * np.cos(yaw), linear.x * np.sin(yaw)

    messages = edited(mock_drive("cmd_vel", seconds=10).messages, "Odom", to_world)
    found = suggested(messages, tmp_path).found
    assert [value for key, value in found.values.items() if key.endswith(".sign")] == [1] * 4
    assert "not in the car's frame" in found.unknown["sensors.speed.topic"]


def test_a_slow_simulator_gives_the_same_profile(tmp_path):
    messages = mock_drive("cmd_vel", seconds=10).messages
    slow = suggested(relogged(messages, lambda ns: 2 * ns - START_NS), tmp_path).found.values
    assert slow == pytest.approx(suggested(messages, tmp_path).found.values, abs=0.03)
