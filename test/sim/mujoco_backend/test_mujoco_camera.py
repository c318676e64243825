import gc
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image

from commands import RC_CAR_RL, rc_car_rl
from physics import car_in, yard
from rc_car_rl import RcCarError
from rc_car_rl.sim.calibration import camera_info_topic
from rc_car_rl.sim.mujoco.lenses import LENSES


def redness(picture):
    return picture[..., 0].astype(float) - picture[..., 1]


def pixel_of(info, lens, ahead_m, left_m, up_m):
    """Where OpenCV puts a point, given from the camera, by that CameraInfo."""
    point = np.array([[[-left_m, -up_m, ahead_m]]], float)
    project = cv2.fisheye.projectPoints if lens.is_fisheye else cv2.projectPoints
    tilt = np.array([np.radians(lens.tilt_deg), 0, 0])
    return project(point, tilt, np.zeros(3), info.k.reshape(3, 3), info.d)[0].ravel()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "left_m"), [("ideal", 0.9), ("pi", -0.4), ("cheap", 1.2)])
def test_the_camera_info_says_where_a_post_appears(name, left_m, tmp_path):
    car = car_in(yard(tmp_path, post_at=(11.15, 10 + left_m)), f"sim.camera={name}")
    car.restore((10, 10, 0), 0, 0)
    info = car.calibration.message(480, 640, 0)
    assert info.distortion_model == ("equidistant" if name == "cheap" else "plumb_bob")
    picture = cv2.resize(car.picture(), (640, 480))
    column, row = pixel_of(info, LENSES[name], 1, left_m, -0.1)
    is_brick = redness(picture)[round(row)] > 20
    assert np.flatnonzero(is_brick).mean() == pytest.approx(column, abs=4)
    nearest_corner = 0.95, left_m - np.sign(left_m) * 0.05
    column, row = pixel_of(info, LENSES[name], *nearest_corner, -0.15)
    assert np.flatnonzero((redness(picture) > 20).any(axis=1)).max() == pytest.approx(row, abs=8)


@pytest.mark.parametrize(("name", "delay_s"), [("ideal", 0), ("cheap", 0.1)])
def test_a_frame_shows_where_the_car_was_that_long_ago(name, delay_s, tmp_path):
    car = car_in(yard(tmp_path, post_at=(12, 10.5)), f"sim.camera={name}")

    def column_of_the_post():
        row = 50 if name == "ideal" else 33
        return np.flatnonzero(redness(car.picture())[row, 20:80] > 20).mean()

    car.restore((10, 10, 0), 2, -0.03)
    car.advance(-0.03, 2, 0.5)
    moving, (x, y, yaw) = column_of_the_post(), car.pose
    car.restore((x - 2 * delay_s, y, yaw), 0, 0)
    assert column_of_the_post() == pytest.approx(moving, abs=1)
    car.restore((x - 2 * (0.1 - delay_s), y, yaw), 0, 0)
    assert abs(column_of_the_post() - moving) > 4


@pytest.mark.slow
def test_the_cheap_camera_evens_out_the_light_and_is_noisy():
    greys, noise = {}, {}
    for name in ("ideal", "cheap"):
        car, greys[name] = car_in(f"sim.camera={name}"), []
        for seed in range(12):
            car.place(seed)
            greys[name].append(car.picture().mean())
        car.advance(0, 0, 1)
        first = car.picture().astype(float)
        car.advance(0, 0, 0.1)
        noise[name] = (car.picture() - first).std()
    assert np.ptp(greys["ideal"]) > 25 > 8 > np.ptp(greys["cheap"])
    assert noise["ideal"] < 0.5 < 4 < noise["cheap"]


@pytest.mark.slow
def test_a_world_that_is_dropped_spoils_no_other():
    dropped, kept = car_in("sim.world=room", "seed=1"), car_in("sim.world=room", "seed=2")
    before = kept.picture()
    del dropped
    gc.collect()
    car_in("sim.world=room", "seed=3")
    kept.place(2)
    assert np.array_equal(kept.picture(), before)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_cars_in_one_world_draw_the_same_from_any_thread():
    def pictures(car):
        return [car.place(seed) or car.picture() for seed in range(3)]

    cars = [car_in("sim.world=room") for _ in range(2)]
    here = pictures(cars[0])
    with ThreadPoolExecutor(2) as pool:
        assert np.array_equal(list(pool.map(pictures, cars)), [here, here])
        assert np.array_equal(pictures(cars[1]), here)
        cars.clear()  # while the other threads still hold their contexts


def test_photographs_cover_the_world(tmp_path):
    (folder := tmp_path / "my photos" / "day 1").mkdir(parents=True)
    (folder / "._IMG.JPG").write_bytes(b"a Mac's notes on it")
    (folder / "notes.txt").write_text("no picture")
    Image.new("RGB", (900, 600), (20, 200, 30)).save(folder / "IMG.JPG")
    picture = car_in("sim.world=room", "sim.camera=ideal", f"sim.photos={folder.parent}").picture()
    assert (redness(picture) < -30).all()


@pytest.mark.parametrize(
    ("file", "said"), [(None, "is not a folder"), ("a.txt", "no picture"), ("a.png", "can't read")]
)
def test_a_bad_folder_of_photographs_is_refused_by_name(file, said, tmp_path):
    if file:
        (tmp_path / "photos").mkdir()
        (tmp_path / "photos" / file).write_text("words")
    with pytest.raises(RcCarError, match=f"sim.photos: .*{said}"):
        car_in("sim.world=room", f"sim.photos={tmp_path / 'photos'}")


def test_camera_info_lies_beside_the_image():
    images = "image_raw", "camera/image_raw/compressed", "/front/color/image_raw"
    expected = ["camera_info", "camera/camera_info", "/front/color/camera_info"]
    assert list(map(camera_info_topic, images)) == expected


@pytest.mark.slow
def test_without_the_extra_or_opengl_it_says_what_to_install_and_leaves_no_run(tmp_path):
    command = "learn", f"--out={tmp_path / 'run'}", "--minutes=0.1", "--set=sim.backend=mujoco"
    assert "rc_car_rl[mujoco]" in rc_car_rl(*command, without=["mujoco"]).stderr
    no_driver = os.environ | {"MUJOCO_GL": "egl", "__EGL_VENDOR_LIBRARY_DIRS": str(tmp_path)}
    said = subprocess.run([*RC_CAR_RL, *command], env=no_driver, capture_output=True, text=True)
    assert "apt install libegl1" in " ".join(said.stderr.split())
    assert ("Traceback" in said.stderr, (tmp_path / "run").exists()) == (False, False)
