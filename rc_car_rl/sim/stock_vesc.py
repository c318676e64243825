"""The VESC drivers that F1TENTH and MuSHR ship, for the mock."""

import math
from typing import Any

from rc_car_rl.core.config.profile import Channel, Profile

# These are from each stack's vesc.yaml, vesc_driver.cpp and vesc_to_odom.cpp.
_WHEELBASE_M = {"f1tenth": 0.25, "mushr": 0.29}
_F1TENTH_READS_ZERO_MPS = 0.05
_MUSHR_ERPM_PER_MPS, _MUSHR_LEAST_ERPM, _MUSHR_RAISED_ERPM = 3500, 900, 920
_ODOMETRY = "nav_msgs/msg/Odometry"
_POSE_FIELDS = "pose.pose.position.x", "pose.pose.position.y", "pose.pose.orientation"


class StockVesc:
    """Its odometry knows only the motor's speed and the steering command, never the car."""

    def __init__(self, profile: Profile) -> None:
        assert profile.stack
        self._profile, self._stack = profile, profile.stack
        # MuSHR's smoother sends commands from the start.
        self.is_silent = self._stack == "f1tenth"
        self._x = self._y = self._yaw = self._yaw_rate = self._steer_rad = 0.0
        speed = profile.sensors.speed
        self._channels = [
            Channel(topic=speed.topic, type=_ODOMETRY, field=field)
            for field in (*_POSE_FIELDS, "twist.twist.angular.z")
            if speed and speed.type == _ODOMETRY
        ]

    def take(self, steer_rad: float, speed_mps: float) -> float:
        """Take a command, whose steering has no trim, and return the speed that the motor gets."""
        self.is_silent = False
        self._steer_rad = steer_rad * self._profile.commands.steer.sign
        if self._stack == "mushr" and 0 < abs(speed_mps) * _MUSHR_ERPM_PER_MPS < _MUSHR_LEAST_ERPM:
            return math.copysign(_MUSHR_RAISED_ERPM / _MUSHR_ERPM_PER_MPS, speed_mps)
        return round(speed_mps, 6)  # or a float32 could put least_mps itself under least_mps

    def reading_mps(self, motor_mps: float) -> float:
        is_zeroed = self._stack == "f1tenth" and abs(motor_mps) < _F1TENTH_READS_ZERO_MPS
        return 0.0 if is_zeroed else motor_mps

    def advance(self, motor_mps: float, duration_s: float) -> None:
        speed = self._profile.sensors.speed
        said_mps = self.reading_mps(motor_mps) * (speed.sign if speed else 1)
        self._yaw_rate = said_mps * math.tan(self._steer_rad) / _WHEELBASE_M[self._stack]
        self._x += said_mps * math.cos(self._yaw) * duration_s
        self._y += said_mps * math.sin(self._yaw) * duration_s
        self._yaw += self._yaw_rate * duration_s

    def odometry(self) -> list[tuple[Channel, Any]]:
        """Return the pose and the turning that it puts beside the speed."""
        values = self._x, self._y, self._yaw, self._yaw_rate
        return list(zip(self._channels, values, strict=False))
