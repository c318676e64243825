"""The rccar's messages for each frame from its board."""

import math
from typing import Any

from rc_car_rl.car import topics
from rc_car_rl.car.battery import UNPLUGGED_V, Battery
from rc_car_rl.car.codec import yaw_of
from rc_car_rl.car.detect import DRIVING_MPS, Detectors
from rc_car_rl.car.messages import Float32, Int32, Vector3, message_class
from rc_car_rl.car.serial_protocol import BoardFrame
from rc_car_rl.core.config.sections import DetectConfig

_Accel = message_class("geometry_msgs/msg/Accel")
_Quaternion = message_class(topics.QUATERNION)

MOVING_MOTOR, _RESTING_MOTOR = 0.15, 0.05
_BUMPER_PRESSED = 30
_SOCKETS = "battery/a", "battery/b"


class Board:
    def __init__(self, config: DetectConfig, low_battery_v: float = 0, forward: int = 1) -> None:
        """With a ``low_battery_v`` of 0, each pack is judged by its count of cells.

        ``forward`` is the sign of the motor values that drive the car forward.
        """
        self._forward = forward
        self._detectors = Detectors(config)
        self._batteries = [Battery(low_battery_v or None, "low_battery_v") for _ in _SOCKETS]
        self.low_packs: dict[str, str] = {}  # by socket: why, and what to do
        self._direction = 1.0
        self._bumper_rest = math.inf

    def messages(self, frame: BoardFrame, time_ns: int) -> dict[str, Any]:
        # The encoders have no sign, and a car that coasts still goes the way that it was driven.
        if abs(frame.motor) >= _RESTING_MOTOR:
            self._direction = math.copysign(1, frame.motor)
        left, right = (self._direction * speed for speed in frame.wheels_mps)
        w, x, y, z = frame.orientation
        quaternion = _Quaternion(x, y, z, w)
        roll = math.atan2(2 * (w * x + y * z), w * w - x * x - y * y + z * z)
        pitch = math.asin(min(1, max(-1, 2 * (w * y - z * x))))
        flags = self._crash_flags(frame, (left + right) / 2, time_ns)
        self._measure_packs(frame, time_ns)
        return {
            "mode": Int32(int(frame.mode)),
            "steer": Float32(frame.steer),
            "motor": Float32(frame.motor),
            "encoder/left": Float32(left),
            "encoder/right": Float32(right),
            "encoder/both": Float32((left + right) / 2),
            "orientation/quat": quaternion,
            "orientation/rpy": Vector3(roll, pitch, yaw_of(quaternion)),
            "imu": _Accel(Vector3(*frame.acceleration), Vector3(*frame.gyro)),
            "battery/a": Float32(frame.battery_v[0]),
            "battery/b": Float32(frame.battery_v[1]),
            "battery/low": Int32(int(bool(self.low_packs))),
            "collision/all": Int32(int(any(flags.values()))),
            **{f"collision/{name}": Int32(int(raised)) for name, raised in flags.items()},
        }

    def _measure_packs(self, frame: BoardFrame, time_ns: int) -> None:
        self.low_packs = {}
        for socket, battery, volts in zip(_SOCKETS, self._batteries, frame.battery_v, strict=True):
            battery.measure(volts, time_ns)
            if battery.is_low and volts > UNPLUGGED_V:
                self.low_packs[socket] = battery.question or (
                    f"the pack fell below {battery.low_v:.1f} V; put in a fully charged one, or "
                    "set low_battery_v if that voltage doesn't suit it"
                )

    def _crash_flags(self, frame: BoardFrame, speed_mps: float, time_ns: int) -> dict[str, bool]:
        detectors = self._detectors
        forward, left, down = frame.acceleration
        detectors.drive(DRIVING_MPS if self._forward * frame.motor > MOVING_MOTOR else 0.0)
        if self._bumper_rest == math.inf or (abs(frame.motor) < _RESTING_MOTOR and not speed_mps):
            self._bumper_rest = frame.bumper
        self._bumper_rest = min(self._bumper_rest, frame.bumper)
        return {
            "flip": detectors.flip(-down, time_ns),
            "jolt": detectors.jolt(math.hypot(forward, left)),
            "stuck": detectors.stuck(speed_mps, time_ns),
            "bumper": frame.bumper >= self._bumper_rest + _BUMPER_PRESSED,
        }
