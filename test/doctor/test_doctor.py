"""What `doctor` makes of a survey of the camera's delay, the gamepad and the commands' writers."""

import re

import numpy as np
import pytest

from pads import CONFIRMATION, F710_D, XBOX
from rc_car_rl import load_config
from rc_car_rl.car import topics
from rc_car_rl.car.confirmed_pads import ConfirmedPads, pads_file
from rc_car_rl.car.messages import TYPESTORE
from rc_car_rl.car.pad import Pad
from rc_car_rl.doctor.checks import Endpoint, Survey, TopicSurvey
from rc_car_rl.doctor.sensor_checks import SensorChecks
from rc_car_rl.doctor.topic_checks import check_topics

CAMERA = "camera/image_raw/compressed"


@pytest.fixture(autouse=True)
def own_home(monkeypatch, tmp_path):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))


def check(name, heard, *overrides, graph=None):
    config = load_config(None, overrides)
    named = [stream.topic for stream in config.car.profile.streams().values()]
    silent = {topic: TopicSurvey() for topic in (*named, *config.joystick.topics)}
    survey = Survey(1, silent | heard, graph or {})
    checks = [*check_topics(survey, config), *SensorChecks(survey, config)]
    found = next(each for each in checks if each.name == name)
    return f"{found.status}: {found.detail} -> {found.fix}"


def repeating(joy):
    body = bytes(TYPESTORE.serialize_cdr(joy, topics.JOY))
    return TopicSurvey(times_s=np.linspace(0, 1, 20).tolist(), bodies=[body] * 20)


@pytest.mark.parametrize(
    ("delays_s", "verdict"),
    [
        ([0.03, 0.04, 0.05], "ok: frames arrive 0.04 s after their stamp, and 0.05 s at most"),
        ([0.3] * 3, "warn: .* a step late"),
        ([0.1, 0.1, 0.9], "warn: .* some count as stale"),
        ([1.0] * 3, "fail: frames arrive 1.00 s .* counts as stale"),
        ([-2.0] * 3, "ok: unknown"),
        ([], "ok: unknown"),
    ],
)
def test_the_cameras_delay_is_reported(delays_s, verdict):
    assert re.match(verdict, check("delay", {CAMERA: TopicSurvey(bodies=[b""], delays_s=delays_s)}))


def test_an_unconfirmed_pad_is_told_how_until_it_is_confirmed():
    heard = {"joy": repeating(F710_D.joy())}
    assert re.match("warn: .* can stop the car.*B, X, LB, Back, Start", check("joystick", heard))
    pad = Pad(load_config().joystick, ConfirmedPads(pads_file()))
    for button in (None, *CONFIRMATION):
        pad.hear(F710_D.joy(button), 0)
    assert check("joystick", heard).startswith("ok: /rccar/joy is ready")


def test_mushrs_pad_is_found_where_its_stack_puts_it():
    found = check("joystick", {"teleop/joy": repeating(XBOX.joy())}, "car.profile=mushr")
    assert found.startswith("ok: /car/teleop/joy is ready, with the e-stop on button 1 ")


def test_a_pad_that_is_stuck_off_or_elsewhere_is_told_apart():
    assert "button 5 of /rccar/joy stays" in check("joystick", {"joy": repeating(XBOX.joy("RB"))})
    assert "switch the pad on" in check("joystick", {}, graph={"/rccar/joy": [topics.JOY]})
    assert "the pad on /joy is this car's" in check("joystick", {}, graph={"/joy": [topics.JOY]})
    heard = {"joy": repeating(F710_D.joy())}
    assert "fail: it has only 6 axes" in check("joystick", heard, "joystick.steer_axis=6")


@pytest.mark.parametrize(
    ("writers", "verdict"),
    [
        (["safety_gate", "safety_watchdog"], "ok"),
        (["safety_gate", "safety_watchdog"] * 2, "fail: 2 gates"),
        (["safety_watchdog", "teleop"], "fail: teleop also writes"),
    ],
)
def test_the_watchdog_is_no_second_writer_of_the_commands(writers, verdict):
    driver, *publishers = (Endpoint(node, topics.FLOAT, True) for node in ("driver", *writers))
    assert check("commands.drive", {"cmd/motor": TopicSurvey(publishers, [driver])}).startswith(
        verdict
    )
