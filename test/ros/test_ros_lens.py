"""RosCar's lens, from a camera that the test plays."""

from contextlib import closing

import pytest
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo

from lenses import BARREL, K, camera_info
from peers import until
from rc_car_rl import RosCar, load_config
from rc_car_rl.car.camera_info import lens_in
from rc_car_rl.core.errors import ConfigError


def test_a_car_listens_until_its_camera_gives_a_lens(peer, monkeypatch, caplog):
    monkeypatch.setattr("rc_car_rl.ros.ros_car.DISCOVERY_S", 0)
    camera = peer.publisher("camera/camera_info", CameraInfo, qos_profile_sensor_data)
    info = CameraInfo(width=640, height=480, distortion_model="omni", k=K, d=BARREL)
    with closing(RosCar(load_config())) as car:
        until(lambda: camera.publish(info) or car.lens or "ignoring" in caplog.text)
        assert car.lens is None
        info.distortion_model = "plumb_bob"
        until(lambda: camera.publish(info) or car.lens)
        assert car.lens == lens_in(camera_info())
        until(lambda: not camera.get_subscription_count())
    assert caplog.text.count("ignoring") == 1


def test_a_missing_file_stops_a_real_car_before_it_drives(tmp_path):
    with pytest.raises(ConfigError, match=r"camera\.calibration: .*gone\.yaml: No such file"):
        RosCar(load_config(None, [f"camera.calibration={tmp_path}/gone.yaml"]))
