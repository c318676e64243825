"""Finding the car's own nose in its picture, where it would always say that the car stands."""

import math

import cv2
import numpy as np

from rc_car_rl.car.sight.picture import Picture, Tracks
from rc_car_rl.core.view import Values

ABOVE_THE_NOSE = 2 / 3  # of the frame's rows
_STILL_PX, _MOVING_PX = 0.25, 0.15
_FEWEST_MOVING = 4
_LEARNS_S = 0.5
# A patch that is half on the nose may move with a bold floor, and stands on a plain one.
_AROUND = np.ones((19, 19), np.uint8)


class Nose:
    """It is what stays still, low in the frame, while the car drives and the rest moves."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.size = size
        self._stillness = np.zeros(size[::-1], np.float32)

    @property
    def covers(self) -> Values:
        """Return [rows, columns], which is true on the nose."""
        return self._stillness > 0.5

    def learn(self, tracks: Tracks, duration_s: float) -> None:
        """Take the tracks of a time in which the car was told to move."""
        x, y = self._pixels(tracks)
        moves, sureness = tracks.after - tracks.before, tracks.sureness
        # An edge may seem to slide along itself.
        squares = np.einsum("ni,nij,nj->n", moves, sureness, moves) / np.einsum("nii->n", sureness)
        is_low = y >= ABOVE_THE_NOSE * self.size[1]
        moving = squares[~is_low] > _MOVING_PX**2
        if moving.sum() < max(_FEWEST_MOVING, len(moving) / 3):
            return
        is_fixed = is_low & (squares < _STILL_PX**2)
        marks = np.zeros_like(self._stillness)
        marks[y[is_fixed], x[is_fixed]] = 1
        share = 1 - math.exp(-duration_s / _LEARNS_S)
        self._stillness += share * (cv2.dilate(marks, _AROUND) - self._stillness)

    def left_out_of(self, tracks: Tracks, before: Picture) -> Tracks:
        covers, (x, y) = self.covers, self._pixels(tracks)
        kept = ~covers[y, x]
        x, y = before.patches.astype(int).T
        share = int(kept.sum()) / max(int((~covers[y, x]).sum()), 1)
        return Tracks(tracks.before[kept], tracks.after[kept], tracks.sureness[kept], share)

    def _pixels(self, tracks: Tracks) -> Values:
        return np.asarray(np.rint(tracks.before + (np.array(self.size) - 1) / 2).astype(int).T)
