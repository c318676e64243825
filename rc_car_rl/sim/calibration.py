"""A simulated camera's true calibration, and the CameraInfo that says it."""

from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from rc_car_rl.car import topics
from rc_car_rl.car.camera_info import lens_in
from rc_car_rl.car.messages import Header, message_class, stamp
from rc_car_rl.core.view import Lens

_CameraInfo = message_class(topics.CAMERA_INFO)
_Region = message_class("sensor_msgs/msg/RegionOfInterest")


class Calibration(NamedTuple):
    """The camera looks through the middle of its frame, and its lens has no further distortion.

    A ray at an angle ``a`` from the axis lands ``focal * tan(a)`` from the middle, or ``focal * a``
    through a fisheye. The two focal lengths are in widths and in heights of the frame.
    """

    focal_widths: float
    focal_heights: float
    is_fisheye: bool

    def message(self, height: int, width: int, time_ns: int) -> Any:
        """Return the CameraInfo of the frame, stretched to that size."""
        matrix = np.diag((self.focal_widths * width, self.focal_heights * height, 1))
        matrix[:2, 2] = (width - 1) / 2, (height - 1) / 2
        model, terms = ("equidistant", 4) if self.is_fisheye else ("plumb_bob", 5)
        matrices = np.zeros(terms), matrix, np.eye(3), np.pad(matrix, ((0, 0), (0, 1)))
        header, whole = Header(stamp(time_ns), "camera"), _Region(0, 0, 0, 0, False)
        return _CameraInfo(header, height, width, model, *map(np.ravel, matrices), 0, 0, whole)


@runtime_checkable
class IsCalibrated(Protocol):
    @property
    def calibration(self) -> Calibration: ...


def simulated_lens(simulator: object) -> Lens | None:
    """Return the lens that the mock's CameraInfo would give. The frame's size changes nothing."""
    if not isinstance(simulator, IsCalibrated):
        return None
    return lens_in(simulator.calibration.message(360, 640, 0))


def camera_info_topic(image_topic: str) -> str:
    """Return the topic beside the image's, where ROS's camera drivers put it."""
    folder, slash, _ = image_topic.removesuffix("/compressed").rpartition("/")
    return folder + slash + topics.CALIBRATION
