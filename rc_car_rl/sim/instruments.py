"""The mock's sensors: what a simulated body feels, as the messages that a profile names."""

import math
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from rc_car_rl.car import topics
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.messages import Header, message_class, stamp
from rc_car_rl.car.scan import beams
from rc_car_rl.core.car import Command
from rc_car_rl.core.config.profile import GRAVITY_MPS2, Accelerometer, Channel, Flag, Lidar
from rc_car_rl.core.config.sections import Config
from rc_car_rl.sim.body import MPS_PER_MOTOR, STEER, Body
from rc_car_rl.sim.world import CAR_RADIUS_M

_CompressedImage = message_class(topics.COMPRESSED_IMAGE)
_Image = message_class(topics.IMAGE)
_LaserScan = message_class(topics.SCAN)
_Point = message_class("geometry_msgs/msg/Point")
_Pose = message_class("geometry_msgs/msg/Pose")
_PoseStamped = message_class("geometry_msgs/msg/PoseStamped")
_Quaternion = message_class(topics.QUATERNION)

_TRACK_M = 0.2
_BATTERY_V, _LOW_V = 8.0, 6.8  # of two cells
_JOLT_MPS, _IMPACT_S = 0.3, 0.02
_GRIP_MPS2 = 6.0
_STUCK_MOTOR, _STUCK_S = 0.15, 0.9
_BEAMS, _RANGE_M = 360, 12.0

# What the shipped cars say beyond what their profiles read: topic, type, field, quantity, unit.
_EXTRAS = (
    ("encoder/left", topics.FLOAT, "data", "left", None),
    ("encoder/right", topics.FLOAT, "data", "right", None),
    ("battery/b", topics.FLOAT, "data", "battery", None),
    ("orientation/rpy", topics.VECTOR, "x", "roll", None),
    ("imu", "geometry_msgs/msg/Accel", "angular.z", "yaw_rate", None),
    ("imu", "sensor_msgs/msg/Imu", "angular_velocity.z", "yaw_rate", None),
    ("sensors/imu/raw", "sensor_msgs/msg/Imu", "angular_velocity.z", "yaw_rate", "deg/s"),
    ("odom", "nav_msgs/msg/Odometry", "twist.twist.angular.z", "yaw_rate", None),
)


class Instruments:
    def __init__(self, body: Body, config: Config) -> None:
        self._body, self._config, self._codec = body, config, codec_of(config.car.profile)
        self._noise = np.random.default_rng((config.seed, 3))
        self._speed_mps = self._acceleration_mps2 = self._impact_mps = self._stalled_s = 0.0
        self._bumped = self._pulse = False
        self._extras = [
            (Channel(topic=topic, type=kind, field=field, unit=unit), quantity)
            for topic, kind, field, quantity, unit in _EXTRAS
            if topic in self._codec.heard and self._codec.types[topic] == kind
        ]

    def feel(self, impact_mps: float, duration_s: float) -> None:
        """After the body has moved."""
        body = self._body
        self._acceleration_mps2 = (body.speed_mps - self._speed_mps) / duration_s
        self._speed_mps = body.speed_mps
        self._impact_mps = max(self._impact_mps, impact_mps, key=abs)
        self._bumped |= impact_mps > 0
        stalled = body.motor > _STUCK_MOTOR and body.speed_mps == 0
        self._stalled_s = self._stalled_s + duration_s if stalled else 0.0

    def pulse(self) -> None:
        self._pulse = True

    def messages(self, time_ns: int, person: Command | None, drained: bool) -> dict[str, Any]:
        body, codec, config = self._body, self._codec, self._config
        sensors, teleop, lock_rad = (
            codec.sensors,
            codec.profile.teleop,
            config.car.max_steer_rad,
        )
        (x, y, yaw), speed_mps = body.pose, body.speed_mps
        yaw_rate = speed_mps * math.tan(body.state[STEER]) / body.chassis.wheelbase_m
        spinning = config.sim.wheelspin and not speed_mps
        low_v = config.gate.min_battery_v or _LOW_V
        quantities = {
            "speed": body.motor * MPS_PER_MOTOR if spinning else speed_mps,
            "heading": yaw,
            "steer": body.steer
            * (1 if sensors.steer and sensors.steer.unit == "share" else lock_rad),
            "motor": body.motor,
            "battery": low_v * 0.97 if drained else max(_BATTERY_V, low_v * _BATTERY_V / _LOW_V),
            "left": speed_mps - yaw_rate * _TRACK_M / 2,
            "right": speed_mps + yaw_rate * _TRACK_M / 2,
            "roll": math.pi * body.flipped,
            "yaw_rate": yaw_rate,
        }
        values: list[tuple[Channel, Any]] = [
            (channel, quantities[name]) for channel, name in self._extras
        ]
        flags, pulse = self._flags(drained)
        for role, channel in sensors:
            if isinstance(channel, Flag):
                values.append((channel, (channel.above or 0) + flags[role]))
            elif isinstance(channel, Accelerometer):
                values.append((channel, self._acceleration(channel, speed_mps * yaw_rate, pulse)))
            elif isinstance(channel, Channel) and role in quantities:
                values.append((channel, quantities[role]))
        if mode := sensors.mode:
            values.append((mode, mode.radio if person and not teleop else mode.autonomous))
        if person and teleop:
            values += codec.drive_values(teleop, person, lock_rad)
        messages: dict[str, Any] = {**codec.encode(values, time_ns)}
        if sensors.scan:
            messages[sensors.scan.topic] = self._scan(sensors.scan, time_ns)
        cos, sin = math.cos(yaw / 2), math.sin(yaw / 2)
        turned = _Quaternion(cos, sin, 0, 0) if body.flipped else _Quaternion(0, 0, sin, cos)
        if codec.types.get("orientation/quat") == topics.QUATERNION:
            messages.setdefault("orientation/quat", turned)
        pose = _Pose(_Point(x, y, 0.0), turned)
        self._impact_mps, self._bumped, self._pulse = 0.0, False, False
        return {**messages, topics.MOCK_POSE: _PoseStamped(Header(stamp(time_ns), "map"), pose)}

    def frame(self, shape: tuple[int, int, int]) -> Any:
        pixels: Any = self._body.view(shape)
        # A real camera never sends the same picture twice. A few hot pixels see to that here.
        pixels[0, :4] = self._noise.integers(256, size=(4, 1))
        height, width, channels = shape
        if self._codec.sensors.camera.type == topics.IMAGE:
            encoding = "rgb8" if channels == 3 else "mono8"
            return _Image(None, height, width, encoding, 0, width * channels, pixels.reshape(-1))
        if channels == 3:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
        jpeg = cv2.imencode(".jpg", pixels, (cv2.IMWRITE_JPEG_QUALITY, 85))[1]
        return _CompressedImage(None, "jpeg", jpeg.ravel())

    @staticmethod
    def stamped(frame: Any, time_ns: int) -> Any:
        return replace(frame, header=Header(stamp(time_ns), "camera"))

    def _flags(self, drained: bool) -> tuple[dict[str, bool], bool]:
        """And whether a pulse is left for the accelerometer, for want of a flag."""
        flags = {
            "flip": self._body.flipped,
            "jolt": abs(self._impact_mps) > _JOLT_MPS,
            "stuck": self._stalled_s >= _STUCK_S,
            "bumper": self._bumped,
        }
        flags["collision"] = any(flags.values())
        carrier = next((n for n in ("jolt", "bumper", "collision") if n in self._codec.flags), "")
        if self._pulse and carrier:
            flags[carrier] = True
        return {**flags, "battery_low": drained}, self._pulse and not carrier

    def _acceleration(
        self, channel: Accelerometer, sideways_mps2: float, pulse: bool
    ) -> tuple[float, ...]:
        level = np.array((self._acceleration_mps2, sideways_mps2))
        level *= _GRIP_MPS2 / max(math.hypot(*level), _GRIP_MPS2)
        if abs(impact_mps := 1.0 if pulse else self._impact_mps) > _JOLT_MPS:
            level[0] = -impact_mps / _IMPACT_S
        parts: list[float] = level.tolist()
        up = GRAVITY_MPS2 * (-1 if self._body.flipped != (channel.up[0] == "-") else 1)
        parts.insert("xyz".index(channel.up[-1]), up)
        return tuple(parts)

    def _scan(self, lidar: Lidar, time_ns: int) -> Any:
        """The body is round and the profile's outline is not, so each beam keeps its true gap."""
        first, step = float(np.float32(-math.pi)), float(np.float32(math.tau / _BEAMS))
        cos, sin, edges_m = beams(lidar, first, step, _BEAMS)
        ranges = self._body.distances_m(np.arctan2(sin, cos)) - CAR_RADIUS_M + edges_m
        ranges = np.where(ranges <= _RANGE_M, ranges, np.inf).astype(np.float32)
        header, last = Header(stamp(time_ns), "laser"), first + step * (_BEAMS - 1)
        return _LaserScan(header, first, last, step, 0.0, 0.0, 0.02, _RANGE_M, ranges, ranges[:0])
