"""Any lidar's message as the scan that is observed."""

import math
from typing import Any

import numpy as np

from rc_car_rl.car.scan import FORWARD_RAD, beams
from rc_car_rl.core.config.profile import Lidar
from rc_car_rl.core.odometry import arcs, seen_from
from rc_car_rl.core.sectors import DIRECTIONS, RANGE, SCAN_REACH_M, in_sectors, unseen_scan
from rc_car_rl.core.view import Values

# A return this near to the car's outline, or within it, is the car itself: a wheel, a mast.
_OWN_BODY_M = 0.01
_ROOM_FOR_A_MAST_M = 0.03
_LONGEST_SWEEP_S = 0.5
_STANDING = np.zeros(3)


def resampled(message: Any, lidar: Lidar, moved: Values = _STANDING) -> Values:
    """Return a LaserScan as seen from the body's centre, which has since ``moved`` by a pose.

    A beam that holds nonsense is unseen, and so is all of a scan whose angles do.
    """
    first_rad, step_rad = message.angle_min, message.angle_increment
    if not (len(message.ranges) and math.isfinite(first_rad) and 0 < abs(step_rad) < math.pi):
        return unseen_scan()
    cos, sin, edges_m = beams(lidar, first_rad, step_rad, len(message.ranges))
    # Some drivers leave the limits at 0.
    least_m = message.range_min if 0 < message.range_min < SCAN_REACH_M else 0.0
    most_m = min(message.range_max if message.range_max > least_m else math.inf, 2 * SCAN_REACH_M)
    with np.errstate(invalid="ignore"):  # A signalling NaN would warn.
        ranges_m = np.asarray(message.ranges, float)
    # REP 117: minus infinity is too near to measure, and infinity is no return.
    ranges_m = np.where(ranges_m == -np.inf, least_m, ranges_m)
    is_open = ranges_m >= most_m
    is_return = (ranges_m >= least_m) & (ranges_m > edges_m + _OWN_BODY_M) & ~is_open
    # Many drivers also give infinity for an echo that they lost.
    is_open &= ~(np.roll(is_return, 1) & np.roll(is_return, -1))
    if least_m > _ROOM_FOR_A_MAST_M:  # They give it too where the car's own mast is too near.
        is_open &= cos > 0
    used = is_open | is_return
    ranges_m = np.minimum(ranges_m[used], most_m)
    ahead_m = (lidar.rear_m - lidar.front_m) / 2
    ends = np.column_stack((ranges_m * cos[used] + ahead_m, ranges_m * sin[used], 0 * ranges_m))
    return in_sectors(seen_from(moved, ends)[:, :2], is_return[used], abs(step_rad))


def sees_ahead(scan: Values) -> bool:
    """Say whether the lidar saw at least half of the sectors that look forward."""
    return bool((scan[DIRECTIONS[:, 0] > np.cos(FORWARD_RAD), RANGE] > 0).mean() >= 0.5)


def moved_since(
    message: Any, age_s: float, speed_mps: float, steer_rad: float, wheelbase_m: float
) -> Values:
    """Return how the body's centre has moved since the middle of a sweep that ended so long ago.

    Beams are not timed one by one, since drivers of lidars that turn clockwise reverse their order.
    """
    sweep_s = abs(message.time_increment) * len(message.ranges)
    age_s += sweep_s / 2 if sweep_s < _LONGEST_SWEEP_S else 0.0
    moved = arcs(np.array(math.tan(steer_rad) / wheelbase_m), np.array(speed_mps * age_s))
    return np.asarray(
        moved + wheelbase_m / 2 * np.array((np.cos(moved[2]) - 1, np.sin(moved[2]), 0))
    )
