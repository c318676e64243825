"""A lens from a CameraInfo or a calibration file, and its way into bags."""

import math

import cv2
import numpy as np
import pytest

from drives import quick_config, record
from foreign import START_NS, logged, write_mcap
from imports import scripted, take
from lenses import BARREL, K, calibration_file, camera_info
from rc_car_rl import SimCar, load_config
from rc_car_rl.bags.format import read_summary
from rc_car_rl.car.camera_info import lens_in
from rc_car_rl.car.lens_file import file_lens
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.core.view import View
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.sim.calibration import Calibration

LENS = lens_in(camera_info())
FISHEYE = 0.05, -0.01, 0.002, 0.0


def worst_miss_deg(lens, project, d, widest_rad, corner=(0, 0), size=(640, 480)):
    """Over random rays that OpenCV puts into the frame."""
    right, down = np.random.default_rng(0).uniform(-1, 1, (2, 2000)) * math.tan(widest_rad)
    points = np.column_stack((right, down, np.ones(2000)))
    level = np.zeros(3)
    pixels = project(points[:, None], level, level, np.reshape(K, (3, 3)), np.array(d))[0][:, 0]
    places = (pixels + 0.5 - corner) / size - 0.5
    seen = (abs(places) < 0.5).all(1) & (np.hypot(right, down) < math.tan(widest_rad))
    rays = points[:, [2, 0, 1]] * (1, -1, -1) / np.linalg.norm(points, axis=1)[:, None]
    return math.degrees(np.linalg.norm(View(*lens).directions(places) - rays, axis=1)[seen].max())


@pytest.mark.parametrize(
    ("model", "d", "widest_rad"),
    [
        ("plumb_bob", (0.0,) * 5, 1.0),
        ("plumb_bob", BARREL, 0.8),
        ("plumb_bob", (-0.33, 0.12, 0.0, 0.0, -0.02), 0.85),  # It folds back before the corners.
        ("plumb_bob", (-0.26, 0.048, 0.0, 0.0, 0.0), 0.8),  # It sags, and then shoots up.
        ("rational_polynomial", (0.5, 0.02, 0.0, 0.0, 0.0, 0.8, 0.1, 0.0), 1.0),
        ("equidistant", FISHEYE, 1.2),
        ("Fisheye", FISHEYE, 1.2),
    ],
)
def test_a_lens_agrees_with_opencv(model, d, widest_rad):
    project = cv2.fisheye.projectPoints if d is FISHEYE else cv2.projectPoints
    lens = lens_in(camera_info(d=d, model=model))
    assert worst_miss_deg(lens, project, d, widest_rad) < 0.6


def test_binning_changes_nothing_and_a_region_is_all_of_the_frame():
    assert lens_in(camera_info(binning=2)) == LENS
    lens = lens_in(camera_info(binning=2, roi=(100, 150, 200, 400)))
    assert worst_miss_deg(lens, cv2.projectPoints, BARREL, 0.8, (100, 150), (400, 200)) < 0.2


@pytest.mark.parametrize("topic", ["cam/image_rect", "image_rect_color/compressed", "a/rect/image"])
def test_rectified_frames_go_by_the_projection_matrix(topic):
    info = camera_info(p=(320, 0, 319.5, 0, 0, 320, 239.5, 0, 0, 0, 1, 0))
    assert View(*lens_in(info, topic)).half_view_rad == pytest.approx(math.pi / 4, abs=0.002)
    assert lens_in(info, "direct/image_raw") == LENS


def test_a_camera_that_is_not_calibrated_has_no_lens():
    assert lens_in(camera_info(k=(0,) * 9, d=(), model="")) is None


@pytest.mark.parametrize(
    "changes",
    [{"k": np.eye(3).ravel()}, {"k": (1, 0, 320, 0, 1, 240, 0, 0, 1)}, {"d": (math.nan,) * 5}],
)
def test_a_drivers_placeholder_is_refused(changes):
    with pytest.raises(ValueError, match=r"^it"):
        lens_in(camera_info(**changes))


def test_a_file_is_found_beside_its_config_and_none_is_no_file(tmp_path):
    calibration_file(tmp_path)
    (config := tmp_path / "car.yaml").write_text("camera: {calibration: ost.yaml}")
    assert file_lens(load_config(config)) == LENS
    assert load_config(config, ["camera.calibration=None"]).camera.calibration == "none"


def test_a_file_may_name_its_model_as_melodic_did(tmp_path):
    path = calibration_file(tmp_path, d=FISHEYE, distortion_model=None, camera_model="fisheye")
    lens = file_lens(load_config(None, [f"camera.calibration={path}"]))
    assert lens == lens_in(camera_info(d=FISHEYE, model="equidistant"))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"camera_matrix": None}, "camera_matrix.data is missing"),
        ({"k": K[:8]}, "8 numbers"),
        ({"k": (0,) * 9}, "not calibrated"),
        ({"k": np.reshape(K, (3, 3)).T.ravel().tolist()}, "centre inside"),
        ({"distortion_model": "omni"}, "omni, and not plumb_bob"),
        ({"distortion_model": None, "d": FISHEYE}, "distortion_model is missing"),
        ({"d": BARREL[:3]}, "3 distortion coefficients"),
    ],
)
def test_a_bad_file_stops_a_car_with_one_message(tmp_path, changes, words):
    path = calibration_file(tmp_path, **changes)
    with pytest.raises(ConfigError, match=f"^camera.calibration: {path}: .*{words}"):
        SimCar(load_config(None, [f"camera.calibration={path}"]))


def test_bags_keep_the_files_lens_and_the_run_goes_on_without_the_file(tmp_path, caplog):
    run, path = RunDir(tmp_path / "run"), calibration_file(tmp_path)
    record(run, quick_config("minutes=0.02", f"camera.calibration={path}"))
    assert {summary.lens for summary in run.driven()} == {LENS}
    path.unlink()
    config = run.load_config(None, [])
    assert SimCar(config).lens is file_lens(config) is None
    assert caplog.text.count(f"there is no {path}") == 1


def test_a_calibrated_simulator_gives_its_lens_unless_that_is_ignored():
    simulator = (car := SimCar(load_config())).simulator
    assert car.lens is None
    simulator.calibration = Calibration(0.5, 0.8, is_fisheye=True)
    assert SimCar(load_config(), simulator).lens == pytest.approx((0.5, 0, 1.6, 0, 0), abs=1e-4)
    assert SimCar(load_config(None, ["camera.calibration=none"]), simulator).lens is None


@pytest.mark.parametrize(
    ("topic", "ros1", "setting", "lens"),
    [
        ("camera", False, "null", LENS),
        ("camera", True, "null", LENS),
        ("camera", False, "none", None),
        ("rear", False, "null", None),
    ],
)
def test_ingest_takes_the_camera_info_beside_the_frames(tmp_path, topic, ros1, setting, lens):
    info = logged(f"/rccar/{topic}/camera_info", START_NS, camera_info())
    bag = write_mcap(tmp_path / "a.mcap", [info, *scripted(30)], ros1=ros1)
    take(bag, tmp_path / "run", f"camera.calibration={setting}")
    assert {read_summary(bag).lens for bag in bags_in(tmp_path / "run" / "imports")} == {lens}
