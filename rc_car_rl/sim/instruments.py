"""The one place where a simulated body becomes messages, for ``SimCar`` and for the mock."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rc_car_rl.car import topics
from rc_car_rl.car.codec import MessageCodec
from rc_car_rl.car.messages import Float32, Header, Int32, Vector3, message_class, stamp
from rc_car_rl.car.scan import beams
from rc_car_rl.core.config.profile import Channel, Lidar
from rc_car_rl.sim.body import Body

_CompressedImage = message_class(topics.COMPRESSED_IMAGE)
_Image = message_class(topics.IMAGE)
_LaserScan = message_class(topics.SCAN)
_Point = message_class("geometry_msgs/msg/Point")
_Pose = message_class("geometry_msgs/msg/Pose")
_PoseStamped = message_class("geometry_msgs/msg/PoseStamped")
_Quaternion = message_class(topics.QUATERNION)

_BEAMS = 360
_NEAREST_M, _RANGE_M = 1 / 64, 12.0  # which a message's float32 keeps exactly
# These types and fields hold one number and nothing else.
_CONSTRUCTORS: dict[tuple[str, str], Callable[[Any], Any]] = {
    (topics.FLOAT, "data"): Float32,
    (topics.INT, "data"): lambda value: Int32(round(value)),
    (topics.VECTOR, "z"): lambda value: Vector3(0.0, 0.0, value),
}


class Instruments:
    """Reads a body's sensors, and writes each reading to the channel that is paired with it."""

    def __init__(
        self, body: Body, codec: MessageCodec, lock_rad: float, channels: list[tuple[Channel, str]]
    ) -> None:
        self._body, self._codec, self._channels = body, codec, channels
        steer = codec.sensors.steer
        self._full_steer = 1 if steer and steer.unit == "share" else lock_rad
        self._trim = codec.profile.trim_rad / lock_rad  # which a car's own report knows nothing of
        # Serialising would take as long as the rest of a step, so bare numbers are spared it.
        self._constructors = _constructors_for(channels)

    def read(self) -> dict[str, Any]:
        """Return what ideal sensors would read, under the names of a profile's sensors."""
        body = self._body
        return {
            "speed": body.speed_mps,
            "heading": body.pose[2],
            "steer": (body.steer - self._trim) * self._full_steer,
            "motor": body.motor,
            "flip": body.flipped,
        }

    def messages(
        self, readings: Mapping[str, Any], time_ns: int, others: Iterable[tuple[Channel, Any]] = ()
    ) -> dict[str, Any]:
        """Return a message for each topic of its channels, and of ``others`` with their values."""
        if self._constructors and not others:
            return {topic: make(readings[name]) for topic, make, name in self._constructors}
        values = [(channel, readings[name]) for channel, name in self._channels]
        return self._codec.encode([*values, *others], time_ns)

    def scan(self, lidar: Lidar, time_ns: int) -> Any:
        """Return a scan whose beams keep their true gaps, though the profile's outline differs."""
        first, step = float(np.float32(-math.pi)), float(np.float32(math.tau / _BEAMS))
        cos, sin, _ = beams(lidar, first, step, _BEAMS)
        half_m, angles_rad = (lidar.front_m + lidar.rear_m) / 2, np.arctan2(sin, cos)
        edges_m = 1 / np.maximum(abs(cos) / half_m, abs(sin) / lidar.side_m)
        ranges_m = np.minimum(self._body.gaps_m(angles_rad) + edges_m, 2 * _RANGE_M)
        if ahead_m := half_m - lidar.front_m:
            ranges_m = _from_further_ahead(ranges_m, angles_rad, ahead_m)
        return scan_message(ranges_m, first, time_ns)

    def true_pose(self, time_ns: int) -> Any:
        x, y, yaw = self._body.pose
        cos, sin = math.cos(yaw / 2), math.sin(yaw / 2)
        turned = _Quaternion(cos, sin, 0, 0) if self._body.flipped else _Quaternion(0, 0, sin, cos)
        return _PoseStamped(Header(stamp(time_ns), "map"), _Pose(_Point(x, y, 0.0), turned))


def scan_message(ranges_m: NDArray[Any], first_rad: float, time_ns: int) -> Any:
    """Return a LaserScan of ranges that go evenly round the whole circle, anticlockwise."""
    step_rad = float(np.float32(math.tau / len(ranges_m)))
    ranges = np.where(np.asarray(ranges_m) <= _RANGE_M, ranges_m, np.inf).astype(np.float32)
    angles = first_rad, first_rad + step_rad * (len(ranges) - 1), step_rad
    header = Header(stamp(time_ns), "laser")
    return _LaserScan(header, *angles, 0.0, 0.0, _NEAREST_M, _RANGE_M, ranges, ranges[:0])


def _from_further_ahead(
    ranges_m: NDArray[Any], angles_rad: NDArray[Any], ahead_m: float
) -> NDArray[Any]:
    """Return the ranges at the same angles for a lidar that is so far ahead of the car's centre.

    Each takes the nearest thing in its beam. A beam with none takes its further neighbour.
    """
    x_m, y_m = ranges_m * np.cos(angles_rad) - ahead_m, ranges_m * np.sin(angles_rad)
    own, theirs = (
        np.rint((angles - angles_rad[0]) / math.tau * _BEAMS).astype(int) % _BEAMS
        for angles in (angles_rad, np.arctan2(y_m, x_m))
    )
    nearest_m = np.full(_BEAMS, np.inf)
    np.minimum.at(nearest_m, theirs, np.hypot(x_m, y_m))
    met = np.flatnonzero(nearest_m < np.inf)
    before, after = np.searchsorted(met, own, "right") - 1, np.searchsorted(met, own) % len(met)
    return np.asarray(np.maximum(nearest_m[met[before]], nearest_m[met[after]]))


def frame_message(pixels: NDArray[Any], kind: str, time_ns: int) -> Any:
    """Return [height, width, channels], grey or RGB, as an Image or a CompressedImage."""
    height, width, channels = pixels.shape
    header = Header(stamp(time_ns), "camera")
    if kind == topics.IMAGE:
        encoding = "rgb8" if channels == 3 else "mono8"
        return _Image(header, height, width, encoding, 0, width * channels, pixels.reshape(-1))
    if channels == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    jpeg = cv2.imencode(".jpg", pixels, (cv2.IMWRITE_JPEG_QUALITY, 85))[1]
    return _CompressedImage(header, "jpeg", jpeg.ravel())


def _constructors_for(
    channels: list[tuple[Channel, str]],
) -> list[tuple[str, Callable[[Any], Any], str]]:
    """Return each channel's topic, constructor and name, or nothing if any needs the codec."""
    constructors = []
    for channel, name in channels:
        make = _CONSTRUCTORS.get((channel.type, channel.field))
        if not make or channel.factor != 1 or channel.offset:
            return []
        constructors.append((channel.topic, make, name))
    return constructors
