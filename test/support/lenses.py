"""Calibrations for tests, as messages and as files."""

import numpy as np
import yaml

from rc_car_rl.car import topics
from rc_car_rl.car.messages import Header, message_class, stamp

K = 400.0, 0.0, 330.0, 0.0, 410.0, 230.0, 0.0, 0.0, 1.0
BARREL = -0.3, 0.08, 0.0005, -0.001, 0.0


def camera_info(k=K, d=BARREL, model="plumb_bob", p=(0.0,) * 12, binning=0, roi=(0, 0, 0, 0)):
    """Of a 640 x 480 camera. ``roi`` is (x_offset, y_offset, height, width)."""
    region = message_class("sensor_msgs/msg/RegionOfInterest")(*roi, False)
    matrices = (np.array(numbers, float) for numbers in (d, k, np.eye(3).ravel(), p))
    return message_class(topics.CAMERA_INFO)(
        Header(stamp(0), "camera"), 480, 640, model, *matrices, binning, binning, region
    )


def calibration_file(folder, k=K, d=BARREL, **changes):
    """As ROS's calibrator saves it. A key that is changed to None is left out."""
    values = {
        "image_width": 640,
        "image_height": 480,
        "camera_name": "front",
        "camera_matrix": {"rows": 3, "cols": 3, "data": list(k)},
        "distortion_model": "plumb_bob",
        "distortion_coefficients": {"rows": 1, "cols": len(d), "data": list(d)},
        **changes,
    }
    kept = {key: value for key, value in values.items() if value is not None}
    (path := folder / "ost.yaml").write_text(yaml.safe_dump(kept, default_flow_style=None))
    return path
