"""What one scan says of the cells of a map that has the car in its middle."""

from functools import cache

import cv2
import numpy as np

from rc_car_rl.core.sectors import DIRECTIONS, RANGE, RETURN, SECTOR_RAD, ends_of
from rc_car_rl.core.view import Values

_SURE, _FREE_GAIN = 0.95, 0.7
# A return with no neighbour is a chair's leg or a speck of dust. It blocks nothing until another
# is seen beside it.
_LONE, _SEEN_BEFORE, _NEIGHBOUR_M = 0.3, 0.1, 0.15
_BESIDE = np.ones((5, 5), np.uint8)
# Beams pass by a thing this thin more often the further it is, so they say less against it.
_THIN_M, _LEAST_DOUBT, _MOST_DOUBT = 0.015, 0.3, 0.6
_SHORT_CELLS = 1.5  # of a return, where the clear floor is taken to end
_SHIFT = 4


def add_scan(
    blocked: Values, free: Values, scan: Values, origin: Values, yaw_rad: float, cell_m: float
) -> None:
    """Correct both layers in place, by a scan from the cell ``origin`` that faces that way."""
    cos, sin = np.cos(yaw_rad), np.sin(yaw_rad)
    to_cells = np.array(((cos, sin), (-sin, cos))) / cell_m
    ranges_m, is_return = scan[:, RANGE], scan[:, RETURN] > 0
    before_m, after_m = np.roll(ranges_m, 1), np.roll(ranges_m, -1)
    is_lone = np.minimum(abs(ranges_m - before_m), abs(ranges_m - after_m)) > _NEIGHBOUR_M
    cells = np.rint(origin + ends_of(scan) @ to_cells).astype(int)
    is_return &= ((cells >= 0) & (cells < len(blocked))).all(1)
    x, y = cells[is_return].T
    is_new = cv2.dilate(blocked, _BESIDE)[y, x] < _SEEN_BEFORE

    clear_m = np.minimum.reduce((ranges_m, before_m, after_m)) - _SHORT_CELLS * cell_m
    outline = origin + (np.maximum(clear_m, 0)[:, None] * DIRECTIONS) @ to_cells
    is_clear = np.zeros(blocked.shape, np.uint8)
    cv2.fillPoly(is_clear, [np.rint(outline * (1 << _SHIFT)).astype(np.int32)], (1,), shift=_SHIFT)
    blocked *= 1 - is_clear * _doubts(len(blocked), cell_m)
    free += is_clear * np.float32(_FREE_GAIN) * (1 - blocked - free)
    np.maximum.at(blocked, (y, x), np.where(is_lone[is_return] & is_new, _LONE, _SURE))
    free[y, x] = np.minimum(free[y, x], 1 - blocked[y, x])


def is_clear_ahead(scan: Values, length_m: float, width_m: float) -> bool:
    """Say whether all of a strip, from the body's centre straight ahead, is seen to be clear."""
    ahead_m, left_m = ends_of(scan)[DIRECTIONS[:, 0] > 0].T
    return not ((ahead_m < length_m) & (abs(left_m) < width_m / 2)).any()


@cache
def _doubts(cells: int, cell_m: float) -> Values:
    """Return the share of each cell's belief in a thing that goes when beams pass through it."""
    along_m = (np.arange(cells) - cells / 2 + 0.5) * cell_m
    apart_m = np.hypot(along_m, along_m[:, None]) * SECTOR_RAD
    return np.asarray(np.clip(_THIN_M / apart_m, _LEAST_DOUBT, _MOST_DOUBT), np.float32)
