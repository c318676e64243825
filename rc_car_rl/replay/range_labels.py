"""What the lidar, or else parallax, says of each frame in a pool."""

import math
from collections import OrderedDict

import numpy as np

from rc_car_rl.core.calibration import Calibration
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.observation import COLLISION
from rc_car_rl.core.odometry import (
    LEAST_MOVE_M,
    camera_poses,
    composed,
    moves_of,
    poses_of,
    seen_from,
)
from rc_car_rl.core.view import RANGE_BINS, Values, working_size
from rc_car_rl.replay.parallax import Parallax
from rc_car_rl.replay.pool import Pool
from rc_car_rl.replay.scan_labels import scan_likelihoods
from rc_car_rl.replay.scrapes import Scrapes

_MOST_BYTES = 1 << 28
_APART_S = 0.2
_LEVELS_A_NAT = 24  # a likelihood is kept as its log, in one byte


def steps_apart(step_s: float) -> int:
    """Return how far apart two frames must be for a crawling car to have moved between them."""
    return max(1, round(_APART_S / step_s))


class RangeLabels:
    """It labels a frame when it is first asked for, and keeps those that were asked for last."""

    def __init__(self, calibration: Calibration, config: Config) -> None:
        self.calibration, self._step_s = calibration, config.step_s
        self.scrapes = Scrapes(calibration.steering, config.step_s)
        height, width = working_size(*config.observation.shape[:2])
        self._parallax = Parallax(calibration.view, height, width)
        self._level = np.zeros((width, RANGE_BINS + 1), np.uint8)
        self._kept: OrderedDict[tuple[str, int], Values] = OrderedDict()

    def of(self, pool: Pool, steps: Values) -> Values:
        """Return the likelihoods [steps, columns, RANGE_BINS + 1] of the frame at each step."""
        episodes = pool.episodes_of(steps)
        places = (steps - pool.starts[episodes]).tolist()
        keys = [(pool.entries[e].content, place) for e, place in zip(episodes, places, strict=True)]
        if new := {key: n for n, key in enumerate(keys) if key not in self._kept}:
            self._kept.update(zip(new, self._label(pool, steps[list(new.values())]), strict=True))
        labels = np.stack([self._kept[key] for key in keys])
        for key in keys:
            self._kept.move_to_end(key)
        while len(self._kept) * self._level.nbytes > _MOST_BYTES:
            self._kept.popitem(last=False)
        return np.asarray(np.exp(labels * np.float32(-1 / _LEVELS_A_NAT)))

    def _label(self, pool: Pool, steps: Values) -> list[Values]:
        labels = self._by_lidar(pool, steps) if "scan" in pool.specs else {}
        if others := [n for n in range(len(steps)) if n not in labels]:
            labels.update(zip(others, self._by_parallax(pool, steps[others]), strict=True))
        return [labels[n] for n in range(len(steps))]

    def _by_lidar(self, pool: Pool, steps: Values) -> dict[int, Values]:
        """Label the frames that have a scan, by their indexes. Each takes the nearest in time."""
        (view, steering, _), step_s = self.calibration, self._step_s
        back = round(view.delay_s / step_s)
        moves = moves_of(pool.states_up_to(steps, back + 3), steering, step_s)
        centre = np.array((steering.centre_m, 0, 0))
        lidars = composed(poses_of(moves, steering, step_s)[:, -1 - back], centre)
        cameras = seen_from(lidars, camera_poses(moves, view, steering, step_s)[:, -1])
        scans = pool.inputs(steps, 1, -back)["scan"][:, 0]
        return {
            n: _in_levels(scan_likelihoods(scan, cameras[n], view, len(self._level)))
            for n, scan in enumerate(scans)
            if scan.any()
        }

    def _by_parallax(self, pool: Pool, steps: Values) -> list[Values]:
        """Compare each frame with one before and one after, where the move is known."""
        (view, steering, _), apart = self.calibration, steps_apart(self._step_s)
        count = 2 * apart + 2 + math.ceil(view.delay_s / self._step_s)
        states = pool.states_up_to(steps, count, later=apart)
        poses = camera_poses(moves_of(states, steering, self._step_s), view, steering, self._step_s)
        offsets = seen_from(poses[:, [-1 - apart]], poses[:, [-1 - 2 * apart, -1]])
        touched = self.scrapes.near(pool, steps, np.arange(-apart, apart))
        touched |= states[:, -2 * apart :, COLLISION] != 0
        is_useful = ~touched.reshape(-1, 2, apart).any(2)
        is_useful &= np.hypot(offsets[..., 0], offsets[..., 1]) > LEAST_MOVE_M
        is_useful &= np.column_stack([pool.has_step(steps, later) for later in (-apart, apart)])
        frames = [pool.frames_at(steps, later) for later in (-apart, 0, apart)]
        labels = []
        for n, (before, frame, after) in enumerate(zip(*frames, strict=True)):
            others = [(f, offsets[n, k]) for k, f in enumerate((before, after)) if is_useful[n, k]]
            if not others:
                labels.append(self._level)
                continue
            labels.append(_in_levels(self._parallax.likelihoods(frame, others)))
        return labels


def _in_levels(likelihoods: Values) -> Values:
    nats = -np.log(likelihoods + 1e-9)
    return np.asarray(np.clip(nats * _LEVELS_A_NAT + 0.5, 0, 255).astype(np.uint8))
