"""What `doctor` says of each trap of an F1TENTH and of a MuSHR."""

import re

import pytest

from pads import F710_D, XBOX
from rc_car_rl.car.codec import codec_of
from rc_car_rl.core.config.profile_file import shipped
from rc_car_rl.doctor.checks import Endpoint, TopicSurvey
from test_doctor import check, own_home, repeating  # noqa: F401

F1TENTH, MUSHR = "car.profile=f1tenth", "car.profile=mushr"
ACKERMANN = "ackermann_msgs/msg/AckermannDriveStamped"


def nodes(*names):
    return [Endpoint(name, ACKERMANN, True) for name in names]


@pytest.mark.parametrize(
    ("listeners", "verdict"),
    [
        ([], "fail: .* bringup_launch.py mux_config:=.*config/f1tenth_mux.yaml"),
        (["recorder"], "fail"),
        (["ackermann_mux"], "ok: the gate outranks it on /safety"),
    ],
)
def test_a_mux_that_the_gate_cannot_outrank_fails(listeners, verdict):
    heard = {
        "drive": TopicSurvey(subscribers=nodes("ackermann_mux", "recorder")),
        "safety": TopicSurvey(subscribers=nodes(*listeners)),
        "ackermann_cmd": TopicSurvey(nodes("ackermann_mux", "safety_gate"), times_s=[0.3, 0.6]),
    }
    assert re.match(verdict, check("teleop", heard, F1TENTH))
    assert "each publish" not in check("record.0", heard, F1TENTH)


def test_any_other_teleop_is_said_to_drive_past_the_gate():
    assert "warn: the car's own teleop drives past" in check(
        "teleop", {}, F1TENTH, "car.profile.stack=null"
    )


@pytest.mark.parametrize(
    ("buttons", "teleop_s", "verdict"),
    [
        ([], [0.95], "warn: RB is not held"),
        (["RB"], [0.95], "warn: .* goes on"),
        (["RB"], [], "ok"),
    ],
)
def test_it_says_whether_rb_lets_the_car_go(buttons, teleop_s, verdict):
    heard = {"joy": repeating(F710_D.joy(*buttons)), "teleop": TopicSurvey(times_s=teleop_s)}
    assert re.match(verdict, check("deadman", heard, F1TENTH))


def test_an_f710_in_x_mode_is_found():
    assert "from X to D" in check("sticks", {"teleop/joy": repeating(XBOX.joy())}, MUSHR)
    with pytest.raises(StopIteration):
        check("sticks", {"teleop/joy": repeating(F710_D.joy())}, MUSHR)


@pytest.mark.parametrize(
    ("speed_mps", "change", "verdict"),
    [
        (0.5, "speed.sign=1", "fail: .* opposite .*sign to -1"),
        (0.5, "speed.sign=-1", "ok: the speed reads the way"),
        (0, "speed.sign=1", "warn: .* forward as negative.*sign to -1"),
        (0, "speed.sign=-1", "ok: .* only turning wheels"),
        (0, "heading={topic: odom, type: nav_msgs/Odometry, field: pose.pose.orientation}", "warn"),
    ],
)
def test_mirrored_odometry_is_found(speed_mps, change, verdict):
    codec = codec_of(profile := shipped("f1tenth"))
    said = codec.encode(
        [(profile.commands.drive, speed_mps), (profile.sensors.speed, speed_mps)], 0
    )
    heard = {
        "ackermann_cmd": TopicSurvey(bodies=[said["drive"]]),
        "odom": TopicSurvey(bodies=[said["odom"]]),
    }
    assert re.match(verdict, check("odometry", heard, F1TENTH, f"car.profile.sensors.{change}"))


@pytest.mark.parametrize("key", ["planner.crawl_mps=0.2", "reset.backup_motor=-0.05"])
def test_a_speed_under_the_dead_band_fails(key):
    assert check("dead band", {}, MUSHR).startswith("ok")
    assert check("dead band", {}, MUSHR, key).startswith(f"fail: {key.split('=')[0]} comes to 0.20")
