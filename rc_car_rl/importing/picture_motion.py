"""How a camera's pictures move, which decides where the other signals disagree."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.car import to_ns
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.importing.drive import Frames, Mask, Times, Values, picture_of

GreyPicture = NDArray[np.uint8]
# This takes the starts and ends of spans of time, and returns the left turn in each, or NaN.
Turning = Callable[[Times, Times], Values]

FLOW_SIZE = ObservationConfig(width=64, height=36)
SURE_PAN_R = 0.6

_FLOW_ROWS, _FLOW_COLUMNS = FLOW_SIZE.height, FLOW_SIZE.width
_MIDDLE = np.s_[
    _FLOW_ROWS // 6 : _FLOW_ROWS * 3 // 5, _FLOW_COLUMNS * 3 // 8 : _FLOW_COLUMNS * 5 // 8
]
_BELOW = np.s_[_FLOW_ROWS * 2 // 3 :, _FLOW_COLUMNS // 4 : _FLOW_COLUMNS * 3 // 4]
_ABOVE = np.s_[: _FLOW_ROWS // 3, _FLOW_COLUMNS // 4 : _FLOW_COLUMNS * 3 // 4]
_PAN_NS, _PAN_GAP_NS = to_ns(0.06), to_ns(0.3)
_MOST_PANS, _LEAST_PANS = 300, 30
# Two pictures' detail correlates above the first in a standing car, and below the second in noise.
_STILL_R, _SAME_SCENE_R = 0.93, 0.3
_SHAKE_PIXELS = 2
_LEAST_DETAIL = 0.6  # in grey levels from one pixel to the next


def flow_picture(frame: Any) -> GreyPicture:
    """Return a frame in grey at FLOW_SIZE, or raise ValueError where it is no picture."""
    return np.array(picture_of(frame, FLOW_SIZE)[..., 0])


def shifts(pictures: Iterable[GreyPicture]) -> Values:
    """Return [pairs, (pan, below, above)] in pixels, for grey pictures of FLOW_SIZE.

    The pan is taken in the middle, where driving forward moves nothing, and is to the right, as in
    a left turn. The other two are outward, at the bottom and at the top.
    """
    method: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    method.setFinestScale(0)
    method.setVariationalRefinementIterations(0)
    found = []
    for before, after in pairwise(pictures):
        across, down = method.calc(before, after, None).transpose(2, 0, 1)
        found.append([np.median(part) for part in (across[_MIDDLE], down[_BELOW], -down[_ABOVE])])
    return np.array(found, float).reshape(-1, 3)


class Pans:
    """How the picture pans in the stretch of the ``usable`` frames that has the most turns."""

    def __init__(self, frames: Frames, turning: Turning, usable: Mask | None = None) -> None:
        indexes = np.unique(frames.times_ns // _PAN_NS, return_index=True)[1]
        indexes = indexes if usable is None else indexes[usable[indexes]]

        def turn_changes(stretch: Times) -> float:
            times_ns = frames.times_ns[stretch]
            return float(abs(np.diff(np.nan_to_num(turning(times_ns[:-1], times_ns[1:])))).sum())

        stretch = max(np.array_split(indexes, len(indexes) // _MOST_PANS + 1), key=turn_changes)
        pictures = _pictures(frames, stretch)
        self._indexes = np.array(list(pictures), np.int64)
        self._pixels = shifts(pictures.values())[:, 0]

    def follow(self, turning: Turning, times_ns: Times) -> float:
        """Return their correlation with the turning, if the frames were taken at ``times_ns``."""
        starts_ns, ends_ns = times_ns[self._indexes[:-1]], times_ns[self._indexes[1:]]
        turned = turning(starts_ns, ends_ns)
        known = np.isfinite(turned) & (ends_ns - starts_ns <= _PAN_GAP_NS)
        if known.sum() < _LEAST_PANS:
            return 0.0
        # A crash, or a hand before the lens, would outweigh all the driving.
        both = [
            np.clip(v, *np.percentile(v, (5, 95))) for v in (turned[known], self._pixels[known])
        ]
        return _correlation(*both)


def keeps_moving(frames: Frames, start_ns: int, end_ns: int) -> bool:
    """Return whether the scene is seen to change in both halves of a span of time.

    Noise, a change of light, a shaking camera and a blank wall don't count.
    """
    looks = np.searchsorted(frames.times_ns, (start_ns, (start_ns + end_ns) // 2, end_ns))
    if len(set(looks.tolist())) < len(looks) or looks[-1] == len(frames.times_ns):
        return False
    first, middle, last = looks.tolist()
    wanted = np.unique((first, first + 1, middle, middle + 1, last))
    details = {index: _detail(picture) for index, picture in _pictures(frames, wanted).items()}
    sizes = (np.diff(detail, axis=axis).std() for detail in details.values() for axis in (0, 1))
    if len(details) < len(wanted) or min(sizes) < _LEAST_DETAIL:
        return False

    def alike(*pairs: tuple[int, int]) -> float:
        return max(_likeness(details[one], details[two]) for one, two in pairs)

    is_a_scene = alike((first, first + 1), (middle, middle + 1)) > _SAME_SCENE_R
    return is_a_scene and alike((first, middle), (middle, last)) < _STILL_R


def _detail(picture: GreyPicture) -> NDArray[Any]:
    fine, coarse = (cv2.GaussianBlur(picture.astype("f4"), (0, 0), size) for size in (0.8, 2.5))
    return cv2.subtract(fine, coarse)


def _likeness(one: NDArray[Any], two: NDArray[Any]) -> float:
    """Return their best correlation at any offset that shaking explains, to a third of a pixel."""
    one, two = (cv2.resize(d, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC) for d in (one, two))
    inner = slice(3 * _SHAKE_PIXELS, -3 * _SHAKE_PIXELS)
    return float(cv2.matchTemplate(one, two[inner, inner], cv2.TM_CCOEFF_NORMED).max())


def _correlation(one: NDArray[Any], two: NDArray[Any]) -> float:
    if min(np.ptp(one), np.ptp(two)) < 1e-6:
        return 0.0
    return float(np.asarray(np.corrcoef(one, two))[0, 1])


def _pictures(frames: Frames, indexes: Times) -> dict[int, GreyPicture]:
    """Return the pictures by their indexes, without the frames that are no pictures."""
    pictures = {}
    messages = frames.read(frames.numbers[indexes].tolist())
    for index, frame in zip(indexes.tolist(), messages, strict=True):
        with suppress(ValueError):
            pictures[index] = flow_picture(frame)
    return pictures
