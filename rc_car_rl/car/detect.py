"""Crash detectors for cars with no flag of their own. They see only values and times."""

import math

from rc_car_rl.car.scan import Scan
from rc_car_rl.core.car import to_ns
from rc_car_rl.core.config.sections import DetectConfig

# A car that is told to go slower than this may rightly stand still.
DRIVING_MPS = 0.2
STANDING_MPS = 0.03
_STANDING_SCAN_M = 0.04
_AFTER_STAMP = 12  # bytes into a serialised message that starts with a header
_LIVE_AFTER_CHANGES = 4


class FrozenCamera:
    """A driver that has hung may go on sending its last picture, under new stamps."""

    def __init__(self) -> None:
        self._picture = b""
        self._changes = 0
        self._is_frozen = False

    def see(self, frame: bytes, speed_mps: float) -> None:
        """Take each step's frame. A test card that never changes is not a frozen camera."""
        if (picture := frame[_AFTER_STAMP:]) != self._picture:
            self._picture = picture
            self._changes += 1
            self._is_frozen = False
        elif self._changes >= _LIVE_AFTER_CHANGES and abs(speed_mps) >= DRIVING_MPS:
            self._is_frozen = True

    def is_frozen(self, newest_frame: bytes) -> bool:
        return self._is_frozen and newest_frame[_AFTER_STAMP:] == self._picture


class Detectors:
    """Each method takes one reading, and returns whether that reading shows its kind of crash."""

    def __init__(self, config: DetectConfig) -> None:
        self._config = config
        self._driving = False
        self._tilted_ns = self._standing_ns = math.inf
        self._still_scan: tuple[Scan, int] | None = None

    def drive(self, speed_mps: float) -> None:
        """Take note of the speed that the car has been told to go."""
        self._driving = speed_mps >= DRIVING_MPS
        if not self._driving:
            self._standing_ns, self._still_scan = math.inf, None

    def jolt(self, level_mps2: float) -> bool:
        return level_mps2 > self._config.jolt_mps2

    def flip(self, up_mps2: float, time_ns: int) -> bool:
        tilted = up_mps2 < self._config.flip_mps2
        self._tilted_ns = min(self._tilted_ns, time_ns) if tilted else math.inf
        return time_ns - self._tilted_ns >= to_ns(self._config.flip_s)

    def stuck(self, speed_mps: float, time_ns: int) -> bool:
        standing = self._driving and abs(speed_mps) < STANDING_MPS
        self._standing_ns = min(self._standing_ns, time_ns) if standing else math.inf
        return time_ns - self._standing_ns >= to_ns(self._config.stuck_s)

    def stuck_by_lidar(self, scan: Scan, time_ns: int) -> bool:
        """Odometry from the motor shows motion while the wheels spin; the room does not."""
        if not self._driving:
            return False
        if not self._still_scan or scan.change_ahead_m(self._still_scan[0]) > _STANDING_SCAN_M:
            self._still_scan = scan, time_ns
        return time_ns - self._still_scan[1] >= to_ns(self._config.stuck_s)

    def contact(self, scan: Scan) -> bool:
        return self._driving and self._config.contact_m > 0 and scan.touches(self._config.contact_m)
