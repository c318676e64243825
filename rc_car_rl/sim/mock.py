"""The rccar's firmware and sensors, on a simulated body."""

import math
from typing import Any

import cv2
import numpy as np

from rc_car_rl.car import topics
from rc_car_rl.car.messages import Float32, Header, Int32, Vector3, message_class, stamp
from rc_car_rl.core.config import Config
from rc_car_rl.sim.body import MPS_PER_MOTOR, STEER, WHEELBASE_M, Body
from rc_car_rl.sim.maps import load_world

_Accel = message_class("geometry_msgs/msg/Accel")
_CompressedImage = message_class("sensor_msgs/msg/CompressedImage")
_Point = message_class("geometry_msgs/msg/Point")
_Pose = message_class("geometry_msgs/msg/Pose")
_PoseStamped = message_class("geometry_msgs/msg/PoseStamped")
_Quaternion = message_class("geometry_msgs/msg/Quaternion")

_GRAVITY_MPS2 = 9.81
_TRACK_M = 0.2
_BATTERY_V = 8.0
_JOLT_MPS = 0.3
_STUCK_MOTOR, _STUCK_S = 0.15, 0.9


class Mock:
    """Holds its last command for ever, as the real firmware does."""

    def __init__(self, config: Config) -> None:
        self._rng = np.random.default_rng(config.seed)
        self.body = Body(load_world(config), config, self._rng)
        self._own_speed_loop, self._target_mps = False, 0.0
        self._acceleration_mps2 = self._stalled_s = 0.0
        self._jolt = self._bumper = False

    def command(self, topic: str, message: Any) -> None:
        if topic in (topics.PID_ENABLE, topics.PID_DISABLE):
            self._own_speed_loop = topic == topics.PID_ENABLE
        elif topic == topics.CMD_SPEED:
            self._target_mps = message.data if math.isfinite(message.data) else self._target_mps
        elif -1 <= message.data <= 1:
            if topic == topics.CMD_STEER:
                self.body.steer = message.data
            else:
                self.body.motor = message.data

    def advance(self, duration_s: float) -> None:
        body = self.body
        if self._own_speed_loop:
            body.motor = min(1.0, max(-1.0, self._target_mps / MPS_PER_MOTOR))
        before_mps = body.speed_mps
        impact_mps = body.advance(duration_s)
        self._acceleration_mps2 = (body.speed_mps - before_mps) / duration_s
        self._jolt |= abs(impact_mps) > _JOLT_MPS
        self._bumper |= impact_mps > 0
        stalled = body.motor > _STUCK_MOTOR and body.speed_mps == 0
        self._stalled_s = self._stalled_s + duration_s if stalled else 0.0

    def put_back(self) -> None:
        self.body.place(self._rng)

    def sensors(self, time_ns: int) -> dict[str, Any]:
        """A message for each small topic. A jolt or a bump is reported once."""
        body = self.body
        (x, y, yaw), speed_mps = body.pose, body.speed_mps
        yaw_rate = speed_mps * math.tan(body.state[STEER]) / WHEELBASE_M
        cos, sin = math.cos(yaw / 2), math.sin(yaw / 2)
        turned = (
            _Quaternion(cos, sin, 0.0, 0.0) if body.flipped else _Quaternion(0.0, 0.0, sin, cos)
        )
        # The board reads gravity as negative when upright.
        gravity = _GRAVITY_MPS2 if body.flipped else -_GRAVITY_MPS2
        flags = {
            topics.FLIP: body.flipped,
            "collision/jolt": self._jolt,
            "collision/stuck": self._stalled_s >= _STUCK_S,
            "collision/bumper": self._bumper,
        }
        flags[topics.COLLISION] = any(flags.values())
        self._jolt = self._bumper = False
        return {
            topics.STEER: Float32(body.steer),
            topics.MOTOR: Float32(body.motor),
            topics.MODE: Int32(topics.AUTONOMOUS_MODE),
            "encoder/left": Float32(speed_mps - yaw_rate * _TRACK_M / 2),
            "encoder/right": Float32(speed_mps + yaw_rate * _TRACK_M / 2),
            topics.SPEED: Float32(speed_mps),
            "orientation/quat": turned,
            topics.ORIENTATION: Vector3(math.pi if body.flipped else 0.0, 0.0, yaw),
            "imu": _Accel(
                Vector3(self._acceleration_mps2, speed_mps * yaw_rate, gravity),
                Vector3(0.0, 0.0, yaw_rate),
            ),
            "battery/a": Float32(_BATTERY_V),
            "battery/b": Float32(_BATTERY_V),
            topics.BATTERY_LOW: Int32(0),
            **{topic: Int32(int(flag)) for topic, flag in flags.items()},
            topics.MOCK_POSE: _PoseStamped(
                Header(stamp(time_ns), "map"), _Pose(_Point(x, y, 0.0), turned)
            ),
        }

    def frame(self, time_ns: int, shape: tuple[int, int, int]) -> Any:
        pixels: Any = self.body.view(shape)
        if shape[2] == 3:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
        jpeg = cv2.imencode(".jpg", pixels, (cv2.IMWRITE_JPEG_QUALITY, 85))[1]
        return _CompressedImage(Header(stamp(time_ns), "camera"), "jpeg", jpeg.ravel())
