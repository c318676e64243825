"""What `doctor` and the dashboard make of a car that drives by its lidar."""

import math

import cv2
import numpy as np
from scans import LIDAR_CAR, SCAN, scan_of_the_room

from rc_car_rl import load_config
from rc_car_rl.car.codec import codec_of
from rc_car_rl.dashboard.live import Live
from rc_car_rl.doctor.checks import Survey, TopicSurvey
from rc_car_rl.doctor.machine_checks import check_disk
from rc_car_rl.doctor.sensor_checks import SensorChecks

CONFIG = load_config(None, [LIDAR_CAR])
LIDAR = CONFIG.car.profile.sensors.scan


def packed(message):
    return codec_of(CONFIG.car.profile).pack("scan", message)


def survey_of(config, message=None):
    named = [stream.topic for stream in config.car.profile.streams().values()]
    heard = {topic: TopicSurvey() for topic in (*named, *config.joystick.topics)}
    if message:
        heard["scan"] = TopicSurvey(bodies=[packed(message)], total_bytes=50_000)
    return Survey(1, heard, {})


def checks_of(config, message=None):
    return {check.name: check for check in SensorChecks(survey_of(config, message), config)}


def test_doctor_fails_an_input_that_the_profile_lacks():
    check = checks_of(load_config(None, [SCAN]))["inputs"]
    assert check.status == "fail"
    assert "no sensors.scan" in check.detail


def test_doctor_says_where_the_nearest_thing_is_and_fails_a_lidar_that_is_blind_ahead(tmp_path):
    message = scan_of_the_room(LIDAR, 1080, 270)
    detail = checks_of(CONFIG, message)["scan"].detail
    assert "1.00 m from its centre, 90° to the right" in detail
    assert "hours" in check_disk(tmp_path, survey_of(CONFIG, message), CONFIG).detail
    message.angle_min += math.pi
    assert checks_of(CONFIG, message)["scan"].status == "fail"


def test_the_dashboard_shows_the_scan_from_above_in_place_of_a_camera():
    live = Live(CONFIG, 0.15, lambda: 0.0)
    assert live.state()["camera"]["fault"] == "No picture from the lidar"
    live.hear("scan", packed(scan_of_the_room(LIDAR)))
    picture = cv2.imdecode(np.frombuffer(live.frame(), np.uint8), cv2.IMREAD_COLOR).astype(int)
    per_m, red = len(picture) / 5, picture[..., 2] - picture[..., 0] > 100
    walls_m = (np.flatnonzero(red[len(red) // 2]) - red.shape[1] / 2) / per_m
    assert set(np.round(2 * walls_m) / 2) == {-1.5, 1.0}
    assert live.state()["camera"]["fault"] == ""
