"""How the lidar is mounted, and what it says of the speed's unit."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from rc_car_rl.importing.bag import SmallTrack
from rc_car_rl.importing.drive import Values
from rc_car_rl.suggest.gridded_bag import GriddedBag, Placed
from rc_car_rl.suggest.motion import DRIVE_MORE, SURE_R, SensedMotion
from rc_car_rl.suggest.series import is_about
from rc_car_rl.suggest.speed import SpeedScale
from rc_car_rl.suggest.suggestions import Suggestions, listed

_SCAN = "sensors.scan"
# This is less than any car, so that a wall which it only passes never counts as a contact.
_OUTLINE_M = 0.1
_RATE_HZ = 20
_MAX_SCAN_GAP_S = 0.25
_BEAMS_USED = 120
_STEEPEST = 2.0
_MIN_ROWS = 500
_REFITS = 4


def find_lidar(
    bag: GriddedBag, speed: SensedMotion, turn: SensedMotion, found: Suggestions
) -> SpeedScale | None:
    if not bag.scans:
        return None
    track = max(bag.scans, key=lambda track: track.count)
    rivals = [other.topic.name for other in bag.scans if other is not track]
    doubt = f"{listed(rivals)} may be the lidar instead." if rivals else ""
    found.add_topic(_SCAN, track.topic, None, f"{track.count} scans", doubt)
    measure = "Measure from the lidar to the car's nose, tail and side."
    for side in ("front_m", "rear_m", "side_m"):
        found.add(f"{_SCAN}.{side}", _OUTLINE_M, "a bag does not show the car's size", measure)
    rows = list(_rows(track, bag.scans[track], speed, turn, bag.grid_s))
    (along, across, spin), r = _solve(np.concatenate([np.empty((0, 4)), *rows]))
    if r < SURE_R or not is_about(spin, 1, 2.5):
        unseen = f"The ranges did not move with the car. {DRIVE_MORE}"
        found.add(f"{_SCAN}.yaw_rad", 0.0, "most lidars face forward", unseen)
        found.add(f"{_SCAN}.upside_down", False, "most lidars are upright", unseen)
        return None
    ahead_rad = math.atan2(across, along)
    quarters = round(ahead_rad / (math.pi / 2))
    is_square = abs(ahead_rad - quarters * math.pi / 2) < 0.15
    yaw_rad = -math.copysign(1, spin) * (quarters * math.pi / 2 if is_square else ahead_rad)
    why = f"the room comes towards it from {math.degrees(ahead_rad):.0f}° (r = {r:.2f})"
    found.add(f"{_SCAN}.yaw_rad", round(yaw_rad, 3) + 0.0, why, speed.sign_doubt)
    why = f"in a left turn, the room moves to its {'higher' if spin < 0 else 'lower'} angles"
    found.add(f"{_SCAN}.upside_down", spin < 0, why, turn.sign_doubt)
    return SpeedScale(math.hypot(along, across), f"the lidar's ranges (r = {r:.2f})")


def _rows(
    track: SmallTrack, at: Placed, speed: SensedMotion, turn: SensedMotion, grid_s: Values
) -> Iterator[Values]:
    """Yield [beams, 4]: how a range would change by going along, across and round, and did."""
    for (start_s, one), (end_s, two) in pairwise(track.messages(*at.thinned(_RATE_HZ))):
        count, gap_s = len(one.ranges), end_s - start_s
        if count != len(two.ranges) or count < _BEAMS_USED / 4 or not 0 < gap_s <= _MAX_SCAN_GAP_S:
            continue
        every, middle_s = max(1, count // _BEAMS_USED), (start_s + end_s) / 2
        before, after = _ranges(one)[::every], _ranges(two)[::every]
        step_rad, ranges = one.angle_increment * every, (before + after) / 2
        if not 0 < abs(step_rad) < 1 or not math.isfinite(one.angle_min):
            continue
        angles = one.angle_min + step_rad * np.arange(len(ranges))
        slope, cos, sin = np.gradient(ranges, step_rad) / ranges, np.cos(angles), np.sin(angles)
        moved, turned = (np.interp(middle_s, grid_s, motion.values) for motion in (speed, turn))
        parts = moved * (-cos - slope * sin), moved * (slope * cos - sin), turned * slope * ranges
        # The edge of a thing is a jump in range, which no slope describes.
        yield np.stack((*parts, (after - before) / gap_s), axis=1)[abs(slope) < _STEEPEST]


def _ranges(scan: Any) -> Values:
    valid = (scan.ranges > max(scan.range_min, 0)) & (scan.ranges < scan.range_max)
    return np.where(valid, scan.ranges, np.nan).astype(float)


def _solve(rows: Values) -> tuple[list[float], float]:
    """Return the least-squares gains without the worst tenth, and the correlation in the rest."""
    rows = kept = rows[np.isfinite(rows).all(axis=1) & rows[:, :2].any(axis=1)]
    if len(rows) < _MIN_ROWS:
        return [0.0] * 3, 0.0
    for _ in range(_REFITS):
        gains = np.linalg.lstsq(kept[:, :3], kept[:, 3], rcond=None)[0]
        errors = abs(rows[:, :3] @ gains - rows[:, 3])
        kept = rows[errors <= np.percentile(errors, 90)]
    left, total = (float(part @ part) for part in (kept[:, :3] @ gains - kept[:, 3], kept[:, 3]))
    return gains.tolist(), math.sqrt(max(0.0, 1 - left / total)) if total else 0.0
