"""Bags whose signals contradict each other, and the advice that they get."""

import math
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from foreign import START_NS, jpeg, write_mcap
from imports import episodes_in, mock_drive, reason_for, scripted, shades, take
from known import drive, edited, flags_in, ingested, said, steering_error
from rc_car_rl.core.car import to_ns
from rc_car_rl.core.config.earlier_profiles import VALUES
from rc_car_rl.core.config.profile_file import SHIPPED, load_profile, shipped
from rc_car_rl.core.observation import HEADING, SPEED
from rc_car_rl.importing.advice import DRIVES, STEERS, Advice


def read(messages, folder, **options):
    report = take(write_mcap(folder / "a.mcap", messages), folder / "run", **options)
    return episodes_in(folder / "run") if report.added_steps else [], said(report)


def followed(words, folder, choice=0):
    """Into the run that refused it."""
    return ingested(folder / "a.mcap", folder / "run", *flags_in(words)[choice])


def assert_drives_on(episodes, steps=31):
    (episode,) = episodes
    assert (len(episode), episode.end) == (steps, "shutdown")
    assert episode.states[:, SPEED] == pytest.approx(1, abs=0.001)
    assert episode.applied[:, 1] == pytest.approx(1)
    assert steering_error(episode) < 0.005


def negated(messages, kind, *paths):
    def change(message, _):
        for path in paths:
            *parents, leaf = path.split(".")
            part = message
            for name in parents:
                part = getattr(part, name)
            setattr(part, leaf, -getattr(part, leaf))

    return edited(messages, kind, change)


def dead_from(messages, seconds):
    def change(odometry, time_ns):
        if time_ns >= START_NS + to_ns(seconds):
            odometry.twist.twist.linear.x = odometry.pose.pose.orientation.z = 0.0

    return edited(messages, "Odometry", change)


@pytest.mark.slow
@settings(max_examples=12)
@given(st.floats(-math.pi, math.pi), st.sampled_from([0, 0, 1.5, -2]))
@example(1.75, 1.5)
def test_a_twist_in_any_fixed_frame_gives_the_cars_speed_and_no_crash(yaw, turned):
    def twist(speed, yaw):
        return speed * math.cos(yaw + turned), speed * math.sin(yaw + turned)

    with tempfile.TemporaryDirectory() as folder:
        episodes, words = read(drive(twist=twist, yaw=yaw), Path(folder))
    assert_drives_on(episodes)
    assert "the odometry on /odom" in words


def test_a_backup_stays_one_where_the_twist_is_sideways(tmp_path):
    messages = drive(speed=lambda tick: -1.0 if 60 <= tick < 90 else 1.0, twist=lambda v, _: (0, v))
    episodes, _ = read(messages, tmp_path)
    assert [(shades(e)[0], shades(e)[-1]) for e in episodes] == [(0, 60), (90, 155)]


def test_a_car_that_slips_keeps_its_forward_speed(tmp_path):
    episodes, words = read(drive(twist=lambda speed, _: (speed, 0.4)), tmp_path)
    assert_drives_on(episodes)
    assert "odometry" not in words


def test_odometry_that_never_moves_is_refused_and_the_advice_works(tmp_path):
    episodes, words = read(dead_from(drive(), 0), tmp_path)
    assert not episodes and "the odometry on /odom says that the car never moves" in words
    (episode,) = followed(words, tmp_path)
    assert (len(episode), episode.end) == (31, "shutdown")


def test_it_is_left_out_where_the_picture_shows_the_car_driving(tmp_path):
    car = mock_drive("cmd_vel", seconds=10)
    episodes, words = read(dead_from(car.messages, 0), tmp_path)
    assert "left out the odometry" in words
    assert sum(episode.end == "collision" for episode in episodes) == len(car.crashes_ns) > 0


def test_odometry_that_dies_on_the_way_is_a_gap_and_no_crash(tmp_path):
    car = mock_drive("cmd_vel", seconds=10)
    last_s = (car.crashes_ns[0] - START_NS) / 1e9 - 1.2
    (episode,), words = read(dead_from(car.messages, last_s), tmp_path)
    assert episode.end == "fault" and "reads 0 but the car is seen to drive" in words


def test_so_is_a_speed_of_nothing_while_the_heading_turns(tmp_path):
    def change(odometry, time_ns):
        yaw = (time_ns - START_NS) / 1e9
        odometry.twist.twist.linear.x = float(yaw < 4)
        odometry.pose.pose.orientation.z = math.sin(yaw / 2)
        odometry.pose.pose.orientation.w = math.cos(yaw / 2)

    (episode,), _ = read(edited(drive(), "Odometry", change), tmp_path)
    assert (shades(episode)[-1], episode.end) == (75, "fault")


def test_a_car_that_stands_with_a_still_picture_has_crashed(tmp_path):
    messages = [m for m in mock_drive("cmd_vel", seconds=10).messages if m.topic != "/imu"]
    frames = [m for m in messages if "Image" in m.type]
    wall = next(m for m in frames if m.time_ns >= START_NS + to_ns(1))
    still = [m._replace(data=wall.data) if m in frames[25:] else m for m in messages]
    episodes, _ = read(dead_from(still, 1), tmp_path)
    assert [episode.end for episode in episodes] == ["collision"]


def test_so_has_one_whose_camera_shakes_as_it_pushes(tmp_path):
    rng = np.random.default_rng(0)
    wall = cv2.GaussianBlur(rng.integers(0, 256, (80, 136), np.uint8), (0, 0), 1.5)

    def shake(frame, time_ns):
        tick = round((time_ns - START_NS) / 5e7)
        frame.data = jpeg(wall[tick % 3 :, tick % 4 :][:72, :128]).data

    episodes, _ = read(dead_from(edited(drive(heading=0), "Image", shake), 4), tmp_path)
    assert [episode.end for episode in episodes] == ["collision"]


@pytest.mark.parametrize("odometry_too", [False, True])
def test_a_mostly_backward_drive_is_refused_and_the_advice_works(tmp_path, odometry_too):
    messages = negated(drive(speed=lambda t: 1.0 if t <= 120 else -1.0), "Acker", "drive.speed")
    if odometry_too:
        messages = negated(messages, "Odometry", "twist.twist.linear.x")
    episodes, words = read(messages, tmp_path)
    assert not episodes and "76% of its driving is backwards" in words
    (episode,) = followed(words, tmp_path)
    assert (shades(episode)[0], shades(episode)[-1]) == (0, 120)
    assert episode.states[:, SPEED] == pytest.approx(1)


def test_a_car_that_did_back_up_that_much_is_taken_at_the_users_word(tmp_path):
    _, words = read(drive(speed=lambda tick: 1.0 if tick < 40 else -1.0), tmp_path)
    (episode,) = followed(words, tmp_path, 1)
    assert (shades(episode)[0], shades(episode)[-1]) == (0, 40)


def test_a_long_backup_after_a_crash_needs_no_word(tmp_path):
    messages = scripted(
        cmd__motor=lambda tick: 0.3 if tick < 30 else -0.3,
        encoder__both=lambda tick: 1.0 if tick < 30 else -1.0,
        collision__all=lambda tick: int(tick == 29),
    )
    assert [episode.end for episode in read(messages, tmp_path)[0]] == ["collision"]


def test_the_advice_for_a_speed_with_the_other_sign_works(tmp_path):
    _, words = read(drive(), tmp_path, profile={"base": "f1tenth", "max_speed_mps": 4})
    assert_drives_on(followed(words, tmp_path))


def test_a_stock_f1tenths_mirrored_odometry_needs_no_advice(tmp_path):
    assert_drives_on(read(negated(drive(), "Odometry", "twist.twist.linear.x"), tmp_path)[0])


@pytest.mark.parametrize("wrong", [0, 1], ids=["steering", "heading"])
def test_steering_against_the_heading_is_refused_and_either_advice_works(tmp_path, wrong):
    messages = drive(heading=-1) if wrong else negated(drive(), "Acker", "drive.steering_angle")
    episodes, words = read(messages, tmp_path)
    assert not episodes and "turns right while it steers left" in words
    assert_drives_on(episodes := followed(words, tmp_path, wrong))
    turns = np.diff(np.unwrap(episodes[0].states[:, HEADING]))
    assert np.corrcoef(turns, episodes[0].applied[:, 0])[0, 1] > 0.99


def test_a_steering_sign_that_was_set_on_purpose_stands_and_is_remarked_on(tmp_path):
    profile = {"base": "f1tenth", **VALUES["f1tenth"], "commands": {"steer": {"sign": -1}}}
    episodes, words = read(drive(), tmp_path, profile=profile)
    assert episodes and "took the profile's word" in words


def test_the_picture_decides_between_the_steering_and_the_heading(tmp_path):
    messages = mock_drive("cmd_vel", seconds=10).messages
    right, _ = read(messages, tmp_path / "right")
    mended, words = read(negated(messages, "Odom", "pose.pose.orientation.z"), tmp_path)
    assert "turned the sign of the heading" in words
    np.testing.assert_allclose(mended[0].states, right[0].states, atol=1e-6)
    mirrored = write_mcap(tmp_path / "b.mcap", negated(messages, "Twist", "angular.z"))
    assert "and so does the picture" in reason_for(mirrored, tmp_path / "other")


@given(st.sampled_from(SHIPPED), st.sampled_from([DRIVES, STEERS]), st.sampled_from([0.2, 0.4]))
def test_advice_changes_only_what_it_names(name, keys, lock_rad):
    own = load_profile({"base": name, "namespace": "/it", "sensors": {"acceleration": None}})
    ((_, text),) = flags_in(Advice(own, lock_rad).turned(keys))
    ((_, back),) = flags_in(Advice(load_profile(text), own.max_steer_rad).turned(keys))
    assert load_profile(text).streams()[keys[0]].sign == -shipped(name).streams()[keys[0]].sign
    assert load_profile(text).max_steer_rad == lock_rad
    assert load_profile(back) == own
