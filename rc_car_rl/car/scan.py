"""What a lidar scan says about the room round the car."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config.profile import Lidar

# A return this far inside the car's outline is the car itself: a mast, a cable.
_OWN_BODY_M = 0.03
_AHEAD_RAD = 0.2
_MIN_BEAMS = 3
FORWARD_RAD = np.radians(30)  # to each side; a car can't drive by a scan that misses most of this
_NEARLY_TOO_NEAR_M = 0.05


@lru_cache(8)
def beams(lidar: Lidar, first_rad: float, step_rad: float, count: int) -> NDArray[Any]:
    """Return [(cos, sin, metres from the lidar to the car's edge), count], in the car's frame."""
    angles = (first_rad + step_rad * np.arange(count)) * (-1 if lidar.upside_down else 1)
    cos, sin = np.cos(angles + lidar.yaw_rad), np.sin(angles + lidar.yaw_rad)
    lengthwise = np.where(cos > 0, lidar.front_m, lidar.rear_m) / np.maximum(abs(cos), 1e-9)
    return np.stack((cos, sin, np.minimum(lengthwise, lidar.side_m / np.maximum(abs(sin), 1e-9))))


class Scan:
    def __init__(self, message: Any, lidar: Lidar) -> None:
        self._lidar = lidar
        self._cos, self._sin, edges = beams(
            lidar, message.angle_min, message.angle_increment, len(message.ranges)
        )
        # REP 117: minus infinity is too near to measure, and other invalid values say nothing.
        ranges = np.where(message.ranges == -np.inf, message.range_min, message.ranges)
        valid = (ranges >= message.range_min) & (ranges <= message.range_max)
        if not (valid | (ranges == np.inf)).any():
            raise ValueError("the scan has no valid beam")
        self._ranges = np.where(valid & (ranges > edges - _OWN_BODY_M), ranges, np.nan)
        self._gaps = self._ranges - edges
        self._is_open = ranges >= message.range_max
        self._least_m = message.range_min

    @property
    def is_blind(self) -> bool:
        """Say whether no beam returns, or most of those that look forward say nothing."""
        is_return = ~np.isnan(self._ranges) & ~self._is_open
        is_seen = (is_return | self._is_open)[self._cos > np.cos(FORWARD_RAD)]
        # A wall at the bumper may be too near to measure, and the car must be free to back away.
        nearest = self._ranges[self._cos > 0] < self._least_m + _NEARLY_TOO_NEAR_M
        sees_ahead = 2 * is_seen.sum() > len(is_seen) or nearest.sum() >= _MIN_BEAMS
        return not (is_return.any() and sees_ahead)

    @property
    def sees_behind(self) -> bool:
        return bool((self._cos < -np.cos(_AHEAD_RAD)).any())

    def touches(self, within_m: float) -> bool:
        return int((self._gaps[self._cos > 0] < within_m).sum()) >= _MIN_BEAMS

    def room_behind_m(self) -> float:
        """Return the gap from the car's tail to the nearest thing in its way, or infinity."""
        behind = -self._ranges * self._cos - self._lidar.rear_m
        in_the_way = (abs(self._ranges * self._sin) < self._lidar.side_m) & (self._cos < 0)
        return float(behind[in_the_way].min(initial=np.inf))

    def change_ahead_m(self, earlier: "Scan") -> float:
        """Return how far what is straight ahead has moved, or infinity if too little is seen."""
        if len(earlier._ranges) != len(self._ranges):
            return np.inf
        changes = abs(self._ranges - earlier._ranges)[self._cos > np.cos(_AHEAD_RAD)]
        known = changes[~np.isnan(changes)]
        enough = len(known) >= max(_MIN_BEAMS, len(changes) / 2)
        return float(np.median(known)) if enough else np.inf
