"""A scan from above, for wherever a camera's frame would be shown."""

import cv2
import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.sectors import RETURN, ends_of
from rc_car_rl.core.view import Values

_AHEAD_M, _BEHIND_M = 3.5, 1.5
_CAR_M = np.array(((0.25, 0), (0.12, 0.14), (-0.25, 0.14), (-0.25, -0.14), (0.12, -0.14)))
_UNSEEN, _CLEAR, _RING = (120, 124, 130), (240, 240, 236), (190, 192, 194)
_THING, _CAR = (200, 40, 30), (30, 100, 220)
_SHIFT = 4  # OpenCV takes places in sixteenths of a pixel
_RINGS_FROM_PX = 100


def scan_picture(scan: Values, height: int, width: int) -> NDArray[np.uint8]:
    """Return RGB with the car facing up, and a ring each metre where there is room for those."""
    per_m = height / (_AHEAD_M + _BEHIND_M) * (1 << _SHIFT)

    def pixels(places_m: Values) -> Values:
        across = (width - 1) / 2 * (1 << _SHIFT) - per_m * places_m[:, 1]
        return np.column_stack((across, per_m * (_AHEAD_M - places_m[:, 0]))).astype(np.int32)

    picture = np.full((height, width, 3), _UNSEEN, np.uint8)
    ends, (middle,) = pixels(ends_of(scan)), pixels(np.zeros((1, 2))).tolist()
    cv2.fillPoly(picture, [ends], _CLEAR, cv2.LINE_AA, _SHIFT)
    for metres in range(1, 6) if height >= _RINGS_FROM_PX else ():
        cv2.circle(picture, middle, round(metres * per_m), _RING, 1, cv2.LINE_AA, _SHIFT)
    radius = max(round(0.04 * per_m), 10)
    for end in ends[scan[:, RETURN] > 0].tolist():
        cv2.circle(picture, end, radius, _THING, -1, cv2.LINE_AA, _SHIFT)
    cv2.fillPoly(picture, [pixels(_CAR_M)], _CAR, cv2.LINE_AA, _SHIFT)
    return picture
