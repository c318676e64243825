"""Correcting a teacher's marks by what the car then drove over, and into."""

import math

import numpy as np

from rc_car_rl.core.calibration import Calibration
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.odometry import camera_poses, composed, moves_of, poses_of, seen_from
from rc_car_rl.core.view import MARKS_SIZE, Values
from rc_car_rl.replay.pool import Pool
from rc_car_rl.replay.scrapes import Scrapes

_TRUSTED_S, _TRUSTED_M = 8.0, 2.0  # A path is known no further, since odometry drifts.
_CROSSED_SHARE = 0.35  # of the car's width, to each side of its path
_BETWEEN = np.linspace(0, 1, 4)[:, None, None]  # places on each step's way
_SLACK = 1.3  # A thing that is this much further than a crash may still be what was hit.


class Overruler:
    def __init__(self, calibration: Calibration, config: Config) -> None:
        self.calibration, self._config = calibration, config
        self._scrapes = Scrapes(calibration.steering, config.step_s)
        view = calibration.view
        down, across = ((np.arange(count) + 0.5) / count - 0.5 for count in MARKS_SIZE)
        directions = view.directions(np.dstack(np.meshgrid(across, down)).astype(np.float32))
        # This is where each cell's ray meets the floor, or else a place that is very far off.
        self._floor_m = directions[..., :2] * view.height_m / np.maximum(-directions[..., 2:], 1e-3)
        self._ranges_m = np.linalg.norm(self._floor_m, axis=-1)
        self._bearings_rad = np.arctan2(directions[..., 1], directions[..., 0])

    def corrected(self, blocked: Values, pool: Pool, step: int) -> Values:
        """Return the chances [*MARKS_SIZE] for the frame at a step, less what is disproved."""
        steps, (view, steering, _), step_s = np.array([step]), self.calibration, self._config.step_s
        (episode,) = pool.episodes_of(steps)
        # With no collision signal it may have pushed at a wall, and with no heading it is lost.
        if not ((entry := pool.entries[episode]).labelled and steering.is_measured):
            return blocked
        left = int(pool.ends[episode]) - step
        now, later = 2 + math.ceil(view.delay_s / step_s), min(left, round(_TRUSTED_S / step_s))
        moves = moves_of(pool.states_up_to(steps, now + 1 + later, later)[0], steering, step_s)
        camera = camera_poses(moves, view, steering, step_s)[now]
        path = seen_from(camera, poses_of(moves, steering, step_s)[now:])
        is_known = abs(moves.metres[now:]).cumsum() < _TRUSTED_M
        is_crash = entry.crashed & (np.arange(later) == left - 1)
        is_clear = is_known & ~is_crash & ~self._scrapes.near(pool, steps, np.arange(later))[0]
        clear = int(np.append(is_clear, False).argmin())
        blocked = np.where(self._crossed(path[: clear + 1]), np.float32(0), blocked)
        if clear < later and is_known[clear] and is_crash[clear] and moves.metres[now + clear] > 0:
            return self._with_a_crash(blocked, path[clear + 1])
        return blocked

    def _crossed(self, path: Values) -> Values:
        centres_m = composed(path, np.array((self.calibration.steering.centre_m, 0, 0)))[:, :2]
        driven_m = np.vstack((*(centres_m[:-1] + _BETWEEN * np.diff(centres_m, axis=0)), centres_m))
        half_m = _CROSSED_SHARE * self._config.car.width_m
        is_crossed = self._ranges_m < _TRUSTED_M + half_m
        gaps_m = self._floor_m[is_crossed][:, None] - driven_m.astype(np.float32)
        is_crossed[is_crossed] = np.einsum("cpk,cpk->cp", gaps_m, gaps_m).min(1) < half_m**2
        return np.asarray(is_crossed)

    def _with_a_crash(self, blocked: Values, pose: Values) -> Values:
        """Block the bumper's whole width, unless the teacher has a thing somewhere along it."""
        car = self._config.car
        nose = np.array((self.calibration.steering.centre_m + car.length_m / 2, 0, 0))
        ahead_m, left_m, _ = composed(pose, nose).tolist()
        range_m, bearing_rad = math.hypot(ahead_m, left_m), math.atan2(left_m, ahead_m)
        is_across = abs(self._bearings_rad - bearing_rad) < math.atan2(car.width_m / 2, range_m)
        if (blocked[is_across & (self._ranges_m < _SLACK * range_m)] > 0.5).any():
            return blocked
        return np.where(is_across & (self._ranges_m > range_m), np.float32(1), blocked)
