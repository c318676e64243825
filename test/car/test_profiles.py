import math
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rc_car_rl import RcCarError, load_config
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.decode import decode_step
from rc_car_rl.core.car import Command
from rc_car_rl.core.config.load import dump_config
from rc_car_rl.core.config.profile_file import SHIPPED, load_profile, shipped
from rig import PROFILES, WITH_A_MUX, Rig

OWN = """
namespace: /buggy
max_steer_rad: 0.5
max_speed_mps: 3
wheelbase_m: 0.26
definitions:
  buggy_msgs/State: |
    std_msgs/Header header
    float64 kmh
    int16 compass
commands:
  steer: {topic: servo, type: std_msgs/Int32, unit: share, sign: -1, offset: 1500, scale: 0.002}
  drive: {topic: /motors, type: std_msgs/Float32MultiArray, field: 'data[1]', unit: km/h}
sensors:
  camera: {topic: eye, type: sensor_msgs/Image}
  speed: {topic: state, type: buggy_msgs/State, field: kmh, unit: KM/H, sign: -1}
  heading: {topic: state, type: buggy_msgs/State, field: compass, unit: deg, sign: -1}
  bumper: {topic: nose, type: std_msgs/Float32, above: 2.5}
"""


def sent(profile, command):
    codec = codec_of(profile := load_profile(profile))
    return codec.encode(codec.drive_values(profile.commands, command, 0.5), 7_000_000_009)


def ackermann(steer_rad, speed_mps, stamp=(7, 9)):
    """AckermannDriveStamped in CDR, by hand: a header with an empty frame, and five float32."""
    return b"\0\1\0\0" + struct.pack("<iII4x5f", *stamp, 1, steer_rad, 0, speed_mps, 0, 0)


@pytest.fixture
def own(tmp_path):
    (tmp_path / "buggy.yaml").write_text(OWN)
    return str(tmp_path / "buggy.yaml")


def test_four_profiles_ship():
    assert sorted([*PROFILES, "donkeycar", "jetracer"]) == SHIPPED


@pytest.mark.parametrize(
    ("profile", "topic"),
    [("f1tenth", "drive"), ("mushr", "mux/ackermann_cmd_mux/input/navigation")],
)
def test_ackermann_commands_are_the_bytes_that_ackermann_msgs_would_send(profile, topic):
    assert sent(profile, Command(0.25, -1.5)) == {topic: ackermann(0.25, -1.5)}


def test_a_persons_ackermann_command_is_read_from_its_bytes():
    rig = Rig(WITH_A_MUX)
    rig.forged = {"teleop": ackermann(-0.125, 0.75)}
    assert rig.run(Command(0, 1)) == {"takeover: mux"}
    assert rig.outputs[-1].applied[:2] == (-0.125, 0.75)


@pytest.mark.parametrize(
    ("changes", "offset", "turn"),
    [
        ({}, 4, -math.tan(0.25) / 0.33),
        ({"steer": {"unit": "rad"}}, 4, 0.25),
        (
            {
                "steer": {"type": "geometry_msgs/TwistStamped", "field": "twist.angular.z"},
                "drive": {"type": "geometry_msgs/TwistStamped", "field": "twist.linear.x"},
            },
            20,
            -math.tan(0.25) / 0.33,
        ),
    ],
)
def test_a_twist_carries_a_yaw_rate_or_an_angle(changes, offset, turn):
    data = sent({"base": "cmd_vel", "commands": changes}, Command(0.25, -1.0))["cmd_vel"]
    assert struct.unpack_from("<6d", data, offset) == pytest.approx((-1, 0, 0, 0, 0, turn))


def test_the_f1tenths_imu_is_in_g():
    rig = Rig("f1tenth")
    body = next(message.body for message in rig.messages if message.topic == "sensors/imu/raw")
    assert rig.codec.unpack("sensors/imu/raw", body).linear_acceleration.z == pytest.approx(1)
    assert rig.codec.acceleration(rig.codec.sensors.acceleration, body)[1] > 9.8


def test_a_users_own_units_signs_and_offsets_reach_the_wire(own):
    data = sent(own, Command(0.25, 1.0))
    assert struct.unpack_from("<i", data["servo"], 4) == (1250,)
    assert struct.unpack("<2f", data["/motors"][-8:]) == pytest.approx((0, 3.6))


@pytest.mark.parametrize("profile", [*PROFILES, "own"])
def test_the_mock_speaks_each_profile_and_left_is_positive_in_all(profile, own):
    rig = Rig(own if profile == "own" else profile)
    rig.run(Command(0.1, 1.0), 1.5)
    config = rig.config
    state = decode_step(rig.messages, rig.codec, config.observation, config.car.max_steer_rad).state
    assert rig.body.pose[2] > 0.3
    heading_rad = rig.body.pose[2] if rig.codec.sensors.heading else 0
    assert state[:4].tolist() == pytest.approx([0, heading_rad, 1.0, 0.1], abs=0.06)
    assert set(rig.codec.heard) <= {m.topic for m in rig.messages}


@given(
    st.sampled_from(PROFILES), st.floats(-0.34, 0.34), st.floats(0.1, 2), st.sampled_from((1, -1))
)
def test_a_command_reads_back_as_it_was_written(name, steer_rad, speed_mps, sign):
    profile, speed_mps = shipped(name), sign * speed_mps
    codec, (steer, drive) = codec_of(profile), (profile.commands.steer, profile.commands.drive)
    data = sent(name, Command(steer_rad, speed_mps, speed_mps / 4))
    read_rad = codec.steer_rad(steer, data[steer.topic], 0.5, speed_mps)
    read_mps = codec.value(drive, data[drive.topic]) * (4 if drive.unit == "share" else 1)
    assert (read_rad, read_mps) == pytest.approx((steer_rad, speed_mps), abs=1e-6)


def test_a_run_keeps_its_profile_when_the_file_is_gone(own, tmp_path):
    (tmp_path / "config.yaml").write_text("car: {profile: buggy.yaml}")
    config = load_config(tmp_path / "config.yaml")
    assert (config.car.namespace, config.action.max_steer_rad) == ("/buggy", 0.5)
    (tmp_path / "buggy.yaml").unlink()
    (tmp_path / "config.yaml").write_bytes(dump_config(config))
    assert load_config(tmp_path / "config.yaml") == config


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("=f1tnth", "not one of cmd_vel, donkeycar, f1tenth"),
        (".sensors.sped.topic=a", "nearest valid key is .*sensors.speed"),
        (".sensors.speed.unit=mph", "must be one of m/s, km/h"),
        (".sensors.speed.field=date", "no field date, only data"),
        (".sensors.speed.type=std_msgs/Flaot32", "unless you meant std_msgs/msg/Float32"),
        (".sensors.speed.sign=2", "1 or -1"),
        (".sensors.camera.type=std_msgs/String", "its type must be sensor_msgs/msg/Image"),
        (".sensors.speed.topic=cmd/motor", "which the gate writes"),
        (".commands.steer.topic=cmd/motor", "the same field"),
        (".commands.steer.topic=/rccar/cmd/motor", "spell it one way"),
        (".commands.drive.type=std_msgs/UInt8", "set offset and scale"),
        (".sensors.lidar.topic=scan", "beside it are camera, .* scan"),
        (".namespace=buggy", "like /buggy"),
        (".version=3", "version"),
    ],
)
def test_a_mistake_in_a_profile_is_refused_with_its_cause(change, words):
    with pytest.raises(RcCarError, match=words):
        codec_of(load_config(None, [f"car.profile{change}"]).car.profile)
