"""The mock's F1TENTH and MuSHR, with no gate, against what their source does."""

import math

import pytest

from pads import F710_D, XBOX
from rc_car_rl import RcCarError, load_config
from rc_car_rl.car.codec import yaw_of
from rc_car_rl.car.scan import Scan
from rc_car_rl.car.stock import command_messages
from rc_car_rl.core.car import Command
from rc_car_rl.sim.mock import Mock


def mock_of(profile, *overrides):
    mock = Mock(load_config(None, [f"car.profile={profile}", *overrides]))
    mock.on_blocks = True
    return mock


def run(mock, seconds, command=None, joy=None):
    """The wheels' speed at the end."""
    for _ in range(round(seconds / 0.05)):
        if joy:
            mock.hear_joy(joy, 0)
        if command:
            for message in command_messages(mock.codec, 0.34, command, 0, overrides=False).items():
                mock.command(*message)
        mock.advance(0.05)
    return round(mock.wheels.speed_mps, 2)


def odometry(mock):
    topic = mock.codec.sensors.speed.topic
    return mock.codec.unpack(topic, mock.sensors(0)[topic])


@pytest.mark.parametrize(
    ("profile", "buttons", "speed_mps"),
    [
        ("f1tenth", [], 0),
        ("f1tenth", ["RB"], 0.6),
        ("f1tenth", ["A"], 0.6),
        ("f1tenth", ["LB"], 2),
        ("f1tenth", ["LB", "RB"], 2),
        ("mushr", [], 0),
        ("mushr", ["RB"], 0.6),
        ("mushr", ["A"], 0),
        ("mushr", ["LB"], 0.8),
        ("mushr", ["LB", "RB"], 0),
    ],
)
def test_the_buttons_decide_who_drives(profile, buttons, speed_mps):
    joy = F710_D.joy(*buttons, axes=(0, 0.4))
    assert run(mock_of(profile), 1, Command(0, 0.6), joy) == speed_mps


@pytest.mark.parametrize(("profile", "held_mps"), [("f1tenth", 0.6), ("mushr", 0)])
def test_a_silent_pad_lifts_the_mask_and_only_mushr_stops_when_commands_cease(profile, held_mps):
    mock = mock_of(profile)
    run(mock, 0.1, joy=F710_D.joy())
    assert run(mock, 0.1, Command(0, 0.6)) == 0
    assert run(mock, 1, Command(0, 0.6)) == 0.6
    assert run(mock, 1.2) == held_mps


def test_in_x_mode_their_teleop_steers_at_full_lock():
    run(mock := mock_of("f1tenth"), 0.5, joy=XBOX.joy("LB"))
    assert mock.wheels.steer_rad == pytest.approx(0.34, abs=0.01)
    assert {"teleop", "ackermann_cmd"} <= set(mock.sensors(0))


@pytest.mark.parametrize(
    ("profile", "asked_mps", "speed_mps"),
    [("f1tenth", 0.19, 0), ("f1tenth", -0.2, -0.2), ("mushr", -0.1, -0.26), ("mushr", 2, 0.93)],
)
def test_the_motor_has_their_least_and_top_speeds(profile, asked_mps, speed_mps):
    assert run(mock_of(profile), 1, Command(0, asked_mps)) == speed_mps


@pytest.mark.parametrize(
    ("profile", "sign", "wheelbase_m"), [("f1tenth", -1, 0.25), ("mushr", 1, 0.29)]
)
def test_odometry_follows_the_motor_and_the_command_though_the_car_stands(
    profile, sign, wheelbase_m
):
    run(mock := mock_of(profile), 1, Command(0.2, 0.5))
    said, turn = odometry(mock), sign * 0.5 * math.tan(0.2) / wheelbase_m
    assert (said.twist.twist.linear.x, said.twist.twist.angular.z) == pytest.approx(
        (sign * 0.5, turn)
    )
    assert yaw_of(said.pose.pose.orientation) == pytest.approx(0.92 * turn, rel=0.03)
    assert mock.codec.value(mock.codec.sensors.speed, said) == pytest.approx(0.5)


def test_f1tenths_odometry_is_silent_until_the_first_command():
    run(mock := mock_of("f1tenth"), 0.1)
    assert "odom" not in mock.sensors(0)
    run(mock, 0.05, Command(0, 0))
    assert odometry(mock).twist.twist.linear.x == 0


@pytest.mark.parametrize(("profile", "degrees"), [("f1tenth", 270), ("mushr", 359)])
def test_f1tenths_lidar_is_blind_behind(profile, degrees):
    scan = (mock := mock_of(profile)).sensors(0)["scan"]
    assert math.degrees(scan.angle_max - scan.angle_min) == pytest.approx(degrees, abs=1)
    assert Scan(scan, mock.codec.sensors.scan).sees_behind == (degrees > 300)


def test_it_is_the_car_that_a_users_profile_describes():
    signs = [f"{key}.sign=-1" for key in ("commands.steer", "commands.drive")]
    changes = (
        *signs,
        "sensors.speed.sign=1",
        "trim_rad=0.05",
        "least_mps=0.4",
        "command_delay_s=0.3",
    )
    mock = mock_of("f1tenth", *(f"car.profile.{change}" for change in changes))
    assert run(mock, 1, Command(0, 0.35)) == run(mock, 0.25, Command(0.2, 0.5)) == 0
    assert run(mock, 1, Command(0.2, 0.5)) == 0.5 == odometry(mock).twist.twist.linear.x
    assert mock.wheels.steer_rad == pytest.approx(0.2, abs=0.01)
    assert run(mock, 1.2, joy=F710_D.joy("LB", axes=(0, 0.2))) == -1
    assert mock.wheels.steer_rad == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize(
    ("profile", "words"), [("f1tenth", "not a parameter file"), ("rccar", "stack")]
)
def test_a_mux_config_that_does_not_fit_is_refused(profile, words, tmp_path):
    (file := tmp_path / "mux.yaml").write_text("ackermann_mux: {topics: 3}")
    with pytest.raises(RcCarError, match=words):
        Mock(load_config(None, [f"car.profile={profile}"]), mux_config=file)
