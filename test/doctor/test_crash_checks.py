"""Whether `doctor` finds that a car can tell a crash."""

import re

import numpy as np
import pytest
from room import CAMERA_ONLY, Drive

from rc_car_rl import load_config
from rc_car_rl.car import topics
from rc_car_rl.car.codec import codec_of
from rc_car_rl.doctor.checks import Endpoint, Survey, TopicSurvey
from rc_car_rl.doctor.crash_checks import check_crashes
from rc_car_rl.sim.instruments import frame_message

WHEELS_ONLY = "{base: cmd_vel, sensors: {acceleration: null}}"


@pytest.mark.parametrize(
    ("profile", "level", "rate_hz", "publisher", "verdict"),
    [
        (CAMERA_ONLY, None, 20, "", "ok told by the picture"),
        (CAMERA_ONLY, None, 5, "", "warn .* late"),
        (CAMERA_ONLY, None, 2, "", "fail .* only 2.0 frames"),
        (CAMERA_ONLY, 120, 20, "", "fail .* blank"),
        (CAMERA_ONLY, 3, 20, "", "fail .* too dark"),
        (WHEELS_ONLY, None, 20, "vesc_to_odom", "warn .* until the picture shows"),
        (WHEELS_ONLY, None, 20, "fake_odom", "fail .* echo .* sensors.speed to null"),
        (WHEELS_ONLY, 120, 20, "vesc_to_odom", "fail nothing can tell a crash"),
        ("cmd_vel", 120, 2, "fake_odom", "ok told by odometry, IMU"),
    ],
)
def test_a_car_needs_some_way_to_tell_a_crash(profile, level, rate_hz, publisher, verdict):
    config = load_config(None, [f"car.profile={profile}"])
    grey = Drive().frame(0.0, 0.0) if level is None else np.full((72, 128), level, np.uint8)
    message = frame_message(grey[..., None], topics.IMAGE, 0)
    frames = TopicSurvey(
        times_s=[0.0] * rate_hz, bodies=[codec_of(config.car.profile).pack("image_raw", message)]
    )
    heard = {"image_raw": frames, "odom": TopicSurvey([Endpoint(publisher, "", True)])}
    assert re.match(verdict, " ".join(check_crashes(Survey(1, heard, {}), config)))
