"""Measuring the camera and the steering from drives."""

import math
from contextlib import contextmanager
from copy import copy
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from commands import printed, result_of
from drives import pool_of, record, untrained_policy
from lenses import calibration_file, camera_info
from rc_car_rl import load_config
from rc_car_rl.car.camera_info import lens_in
from rc_car_rl.core.calibration import Calibration
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.core.observation import HEADING, SPEED, STEER
from rc_car_rl.core.odometry import Steering
from rc_car_rl.core.view import Lens, View
from rc_car_rl.model.file import pack_policy
from rc_car_rl.run.directory import RunDir
from rc_car_rl.training import calibrating
from rc_car_rl.training.calibrating import Calibrator, fit_steering

GUESS = Calibration(View.of_width(80), Steering(3.0, 0.0))
NARROW = Lens(*View.of_width(50)[:5])  # The ray caster's camera is 100° wide.


class Calibrated:
    """As much of a learner as a calibrator uses."""

    def __init__(self):
        self.model, self.times = SimpleNamespace(calibration=GUESS, marked=None), 0

    def calibrate(self, calibration):
        self.model.calibration, self.times = calibration, self.times + 1

    @property
    def view(self):
        return self.model.calibration.view


@pytest.fixture(scope="module")
def drives(tmp_path_factory):
    """About 200 random steps."""
    run = RunDir(tmp_path_factory.mktemp("drives"))
    return record(run, load_config(None, ["minutes=0.85", "seed=1"]))


@pytest.fixture
def unsearched(monkeypatch):
    """The search gives its first guess, which takes no time."""
    monkeypatch.setattr("rc_car_rl.training.view_fit._STAGES", [(0, 0.6)])
    monkeypatch.setattr(calibrating, "_PAIRS", 10)


@contextmanager
def seen(drives, change=lambda frames: frames, lens=None):
    with pool_of([drive.with_inputs(image=change(drive.images)) for drive in drives]) as pool:
        for entry in pool.entries:
            entry.summary.lens = lens
        yield pool


def calibrated(pool, *overrides):
    learner, calibrator = Calibrated(), Calibrator(load_config(None, overrides))
    calibrator.keep_up(learner, pool)
    calibrator.keep_up(learner, copy(pool))
    assert learner.times == 1  # A pool that has not grown is not measured again.
    return learner.view


def width_deg(view):
    return 2 * math.degrees(view.half_view_rad)


@pytest.mark.slow
def test_a_late_camera_that_is_upside_down_is_measured_from_random_driving(drives):
    with seen(drives, lambda frames: np.concatenate((frames[:1], frames[:-1]))[:, ::-1, ::-1]) as p:
        view = calibrated(p)
    assert (view.right_sign, view.down_sign) == (-1, -1)
    assert view.delay_s == pytest.approx(0.25, abs=0.03)
    assert width_deg(view) == pytest.approx(100, abs=12)
    assert view.height_m == pytest.approx(0.15, rel=0.25)


@pytest.mark.slow
def test_a_wrong_camera_info_loses_to_the_frames_and_given_values_stay(drives, monkeypatch, caplog):
    # So little is left to find that a shorter search will do.
    monkeypatch.setattr("rc_car_rl.training.view_fit._STAGES", [(6, 2.0), (6, 0.6)])
    told = "tilt_deg=0", "height_m=0.15", "delay_s=0", "upside_down=false"
    with seen(drives, lambda frames: frames[:, :, ::-1], NARROW) as pool:
        view = calibrated(pool, *(f"camera.{setting}" for setting in told))
    assert (view.tilt_rad, view.height_m, view.delay_s) == (0, 0.15, 0)
    assert (view.right_sign, view.down_sign) == (-1, 1)  # Nobody said whether it is mirrored.
    assert width_deg(view) == pytest.approx(100, abs=12)
    assert "50° wide" in caplog.text and "going by the frames" in caplog.text


@pytest.mark.parametrize(
    ("setting", "loses_by", "width"),
    [("null", 0.02, 50), ("gone.yaml", 0.02, 50), ("none", 0, None), ("ost.yaml", 1, 93)],
)
def test_a_file_comes_before_the_bags_lens_which_can_be_ignored(
    drives, unsearched, monkeypatch, tmp_path, caplog, setting, loses_by, width
):
    monkeypatch.setattr(calibrating, "fits_of", lambda *_: [0, loses_by])
    monkeypatch.chdir(calibration_file(tmp_path).parent)
    with seen(drives, lens=NARROW) as pool:
        view = calibrated(pool, f"camera.calibration={setting}")
    assert width_deg(view) == pytest.approx(width, abs=1) if width else width_deg(view) > 75
    assert ("keeping to the file" in caplog.text) == (setting == "ost.yaml")


def test_a_lenss_centre_stays_where_it_is_in_a_frame_that_is_upside_down(
    drives, unsearched, tmp_path
):
    lens, path = lens_in(camera_info()), calibration_file(tmp_path)
    with seen(drives) as pool:
        told = f"calibration={path}", "upside_down=true", "mirrored=false", "tilt_deg=0"
        view = calibrated(pool, *(f"camera.{setting}" for setting in told))
    assert view.places(np.array((1.0, 0, 0))) == pytest.approx(lens[3:])


def test_with_too_few_steps_the_guess_takes_what_was_given(drives):
    learner = Calibrated()
    with seen([min(drives, key=len)]) as pool:
        config = load_config(None, ["camera.height_m=0.3", "camera.mirrored=true"])
        Calibrator(config).keep_up(learner, pool)
    view = GUESS.view._replace(height_m=0.3, right_sign=-1)
    assert learner.model.calibration == GUESS._replace(view=view)


def test_a_bad_file_stops_a_trainer_as_it_opens(tmp_path):
    path = calibration_file(tmp_path, image_width=None)
    with pytest.raises(ConfigError, match="image_width is missing"):
        Calibrator(load_config(None, [f"camera.calibration={path}"]))


def turns(wheelbase_m, trim_rad, late_share):
    """[200, (before, after), STATE_KEYS] of a bicycle at 1.2 m/s, with a few skids."""
    rng = np.random.default_rng(0)
    states = np.ones((200, 2, 5)) * 0.3
    states[..., SPEED], states[..., STEER] = 1.2, rng.uniform(-0.3, 0.3, (200, 2))
    slopes = np.tan(states[..., STEER] + trim_rad) @ (late_share, 1 - late_share)
    states[:, 1, HEADING] += 0.3 * slopes / wheelbase_m + rng.normal(0, 0.003, 200)
    states[::20, 1, HEADING] += 0.5
    return states


@settings(max_examples=25)
@given(st.floats(0.15, 0.5), st.floats(-0.08, 0.08), st.floats(0, 0.8))
def test_the_wheelbase_the_trim_and_the_servos_delay_are_found(wheelbase_m, trim_rad, late_share):
    steering = fit_steering(turns(wheelbase_m, trim_rad, late_share), GUESS.steering, 0.25)
    assert 1 / steering.turn_per_m == pytest.approx(wheelbase_m, rel=0.04)
    assert steering.trim_rad == pytest.approx(trim_rad, abs=0.005)
    assert steering.delay_s == pytest.approx(0.25 * late_share, abs=0.01)


@pytest.mark.parametrize("still", [HEADING, STEER])
def test_without_a_heading_or_without_steering_the_guess_stays(still):
    states = turns(0.3, 0.05, 0.2)
    states[..., still] = 0
    assert fit_steering(states, GUESS.steering, 0.25) == GUESS.steering


def test_inspect_shows_what_was_measured(tmp_path):
    policy, path = untrained_policy(load_config()), tmp_path / "policy.safetensors"
    view = View.of_width(120, height_m=0.2, right_sign=-1)
    policy.model.calibrate(Calibration(view, Steering(3, 0.05, 0.02), 600))
    path.write_bytes(pack_policy(policy))
    words = " ".join(printed("inspect", path).split())
    assert "measured on 600 steps, the camera is 120° wide" in words and "mirrored" in words
    facts = result_of("inspect", path)["calibration"]
    assert facts["camera"]["view_deg"] == pytest.approx(120)
    assert facts["steering"]["trim_rad"] == pytest.approx(0.02)
