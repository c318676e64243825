"""The marked frames for each update."""

from typing import NamedTuple

import cv2
import numpy as np

from rc_car_rl.core.calibration import Calibration
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.view import Values
from rc_car_rl.inference.layers import sigmoid
from rc_car_rl.replay.pool import Pool
from rc_car_rl.teacher.marking import Teacher
from rc_car_rl.teacher.overruling import Overruler

_FRAMES = 8
# A careful driver never shows a wall from close by. Enlarged about the horizon, it seems nearer.
_ENLARGED_SHARE, _LEAST_PART = 0.6, 0.35


class Lesson(NamedTuple):
    frames: Values  # [n, height, width, channels], upright
    blocked: Values  # [n, *MARKS_SIZE]: the chance that each cell is not free floor
    horizon: float


class Lessons:
    def __init__(self, teacher: Teacher, config: Config) -> None:
        self._teacher, self._config = teacher, config
        self._overruler: Overruler | None = None

    def lesson(self, pool: Pool, update: int, calibration: Calibration) -> Lesson | None:
        """Return an update's lesson, or None where the episodes that it draws have no marks."""
        if not (self._overruler and self._overruler.calibration == calibration):
            self._overruler = Overruler(calibration, self._config)
        view, rng = calibration.view, np.random.default_rng((self._config.seed, update, 1))
        upright, pairs = slice(None, None, int(view.down_sign)), []
        for episode in pool.episodes_of(rng.integers(pool.steps, size=_FRAMES)):
            if not (found := self._teacher.any_marks(pool.entries[episode], rng)):
                continue
            step = int(pool.starts[episode]) + found[0]
            blocked = self._overruler.corrected(sigmoid(found[1]), pool, step)
            frame = pool.frames_at(np.array([step]), 0)[0]
            pairs.append(_varied(frame[upright], blocked[upright], view.horizon, rng))
        if not pairs:
            return None
        frames, blocked = map(np.array, zip(*pairs, strict=True))
        return Lesson(frames, blocked, view.horizon)


def _varied(
    frame: Values, blocked: Values, horizon: float, rng: np.random.Generator
) -> list[Values]:
    """Return the same part of both, perhaps mirrored. The horizon stays where it is."""
    part = rng.uniform(_LEAST_PART, 1) if rng.random() < _ENLARGED_SHARE else 1.0
    middle = (1 - part) * np.array((rng.uniform(-0.5, 0.5), min(max(horizon, -0.5), 0.5)))
    scales = part * np.array((rng.choice((-1, 1)), 1))
    varied = []
    for picture in (frame, blocked):
        size = np.array(picture.shape[1::-1])
        matrix = np.column_stack((np.diag(scales), middle * size + (1 - scales) * (size - 1) / 2))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warped = cv2.warpAffine(
            np.ascontiguousarray(picture), matrix, size.tolist(), None, flags, cv2.BORDER_REPLICATE
        )
        varied.append(warped.reshape(picture.shape))
    return varied
