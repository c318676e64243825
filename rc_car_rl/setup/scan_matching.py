"""How a lidar moved, by laying each of its scans over an earlier one."""

from functools import lru_cache
from typing import Any

import numpy as np

from rc_car_rl.importing.drive import Mask, Values
from rc_car_rl.suggest.gridded_bag import GriddedBag
from rc_car_rl.suggest.series import marked_on_grid, near

_SHORTEST_GAP_S, _LONGEST_GAP_S = 0.09, 0.35
_MOST_POINTS, _FEWEST_POINTS = 180, 30
_NEAREST_M, _FURTHEST_M = 0.35, 8.0  # What is nearer may be the car itself.
# A point's pull fades past this distance from the other scan's surface, in each round.
_REACHES_M = (0.3, 0.3, 0.15, 0.1, 0.05, 0.03, 0.03)
_SAME_SURFACE_M = 0.6


@lru_cache(1)
def lidar_motion(bag: GriddedBag) -> tuple[Values, Mask]:
    """Return [ticks, (m/s along, m/s across, rad/s)] in the lidar's own frame, and where known."""
    times_s, rates = [], []
    for track, at in list(bag.scans.items())[:1]:
        before_s, before = -np.inf, np.empty((0, 2))
        last = before
        for time_s, scan in track.messages(*at):
            points, gap_s = _points(scan), time_s - before_s
            # Some drivers send a scan again until they have the next.
            is_repeated, last = np.array_equal(points, last), points
            if gap_s < _SHORTEST_GAP_S or (is_repeated and gap_s < _LONGEST_GAP_S):
                continue
            if gap_s <= _LONGEST_GAP_S and min(len(before), len(points)) >= _FEWEST_POINTS:
                times_s.append(time_s - gap_s / 2)
                rates.append(move_between(before, points) / gap_s)
            before_s, before = time_s, points
    if not rates:
        return np.zeros((len(bag.grid_s), 3)), np.zeros(len(bag.grid_s), bool)
    motion = np.stack([np.interp(bag.grid_s, times_s, part) for part in np.transpose(rates)], 1)
    return motion, near(marked_on_grid(np.array(times_s), bag.grid_s), _LONGEST_GAP_S / 2)


def move_between(before: Values, after: Values) -> Values:
    """Return the (x, y, turn) that carries the [n, 2] points ``after`` onto those ``before``."""
    along = np.roll(before, -1, axis=0) - np.roll(before, 1, axis=0)
    lengths = np.hypot(*along.T)
    normals = along[:, ::-1] * (1, -1) / np.maximum(lengths, 1e-6)[:, None]
    normals[lengths > _SAME_SURFACE_M] = 0
    move = np.zeros(3)
    for reach_m in _REACHES_M:
        cos, sin = np.cos(move[2]), np.sin(move[2])
        turned = after @ np.array(((cos, sin), (-sin, cos)))
        moved = turned + move[:2]
        nearest = ((before**2).sum(1) - 2 * moved @ before.T).argmin(1)
        offsets, normal = before[nearest] - moved, normals[nearest]
        errors = (offsets * normal).sum(1)
        weights = (np.hypot(*offsets.T) < _SAME_SURFACE_M) / (1 + (errors / reach_m) ** 2)
        slopes = np.column_stack(
            (normal, turned[:, 0] * normal[:, 1] - turned[:, 1] * normal[:, 0])
        )
        move += np.linalg.lstsq(slopes * weights[:, None], errors * weights, rcond=1e-3)[0]
    return move


def _points(scan: Any) -> Values:
    every = max(1, len(scan.ranges) // _MOST_POINTS)
    ranges = scan.ranges[::every].astype(float)
    angles = scan.angle_min + every * scan.angle_increment * np.arange(len(ranges))
    valid = (ranges > max(scan.range_min, _NEAREST_M)) & (ranges < min(scan.range_max, _FURTHEST_M))
    valid &= np.isfinite(angles)
    directions = np.column_stack((np.cos(angles[valid]), np.sin(angles[valid])))
    return np.asarray(ranges[valid, None] * directions)
