"""The steering servo and the speed controller, between a command and the physics."""

import math

WHEELBASE_M, TRACK_M = 0.33, 0.23
SERVO_RAD_S = 4.0
TRIM_RAD = 0.03  # the wheels point this far to the left of what was asked for

DEAD_BAND_MPS = 0.12
PAUSE_BEFORE_REVERSE_S = 0.2
_SPEEDING_UP_MPS2, _BRAKE_MPS2, _DRAG_MPS2 = 4.0, 5.0, 3.0
_ROLLING_MPS = 0.05


class Servo:
    def __init__(self, angle_rad: float) -> None:
        self.angle_rad = angle_rad

    def turn(self, steer_rad: float, duration_s: float) -> tuple[float, float]:
        """Return the angles of the left and the right wheel, which turn about one point."""
        self.angle_rad = _towards(self.angle_rad, steer_rad + TRIM_RAD, SERVO_RAD_S * duration_s)
        tangent = math.tan(self.angle_rad)
        inward = tangent * TRACK_M / 2 / WHEELBASE_M
        return math.atan2(tangent, 1 - inward), math.atan2(tangent, 1 + inward)


class Esc:
    """It ignores a small command. It takes reverse for a brake until the wheels have rested."""

    def __init__(self, speed_mps: float) -> None:
        self._target_mps = speed_mps
        self._rested_s = 0.0 if speed_mps > 0 else math.inf

    def drive(self, speed_mps: float, wheels_mps: float, duration_s: float) -> float:
        """Return the speed that the motor is to hold now."""
        is_going_forward = self._target_mps > 0 or wheels_mps > _ROLLING_MPS
        self._rested_s = 0.0 if is_going_forward else self._rested_s + duration_s
        if abs(speed_mps) < DEAD_BAND_MPS:
            speed_mps, rate_mps2 = 0.0, _DRAG_MPS2
        elif speed_mps < 0 and self._rested_s < PAUSE_BEFORE_REVERSE_S:
            speed_mps, rate_mps2 = 0.0, _BRAKE_MPS2
        else:
            rate_mps2 = _SPEEDING_UP_MPS2
        self._target_mps = _towards(self._target_mps, speed_mps, rate_mps2 * duration_s)
        return self._target_mps


def _towards(value: float, target: float, most: float) -> float:
    return min(value + most, max(value - most, target))
