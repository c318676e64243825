"""How the picture moves: the one witness to left and forward that no driver's sign can upset."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rc_car_rl.car.frames import decode_frame
from rc_car_rl.core.config import ObservationConfig
from rc_car_rl.core.progress import OnProgress
from rc_car_rl.importing.bag import FrameTrack
from rc_car_rl.importing.suggest.record import Placed
from rc_car_rl.importing.suggest.series import Mask, Series, smooth

Picture = NDArray[np.uint8]

_SIZE = ObservationConfig(width=64, height=36)
_MAX_FPS, _MAX_GAP_S = 30, 0.3
_ROWS, _COLUMNS = _SIZE.height, _SIZE.width
_MIDDLE = np.s_[_ROWS // 6 : _ROWS * 3 // 5, _COLUMNS * 3 // 8 : _COLUMNS * 5 // 8]
_BELOW = np.s_[_ROWS * 2 // 3 :, _COLUMNS // 4 : _COLUMNS * 3 // 4]
_ABOVE = np.s_[: _ROWS // 3, _COLUMNS // 4 : _COLUMNS * 3 // 4]


@dataclass(frozen=True)
class Flow:
    """In picture widths a second. They hold only where ``seen``.

    ``pan`` is to the right, as in a left turn. ``loom`` is outward, as when driving forward.
    """

    pan: Series
    loom: Series
    seen: Mask


def measure_flow(track: FrameTrack, at: Placed, grid_s: Series, on_progress: OnProgress) -> Flow:
    """Raises ValueError where no frame is a picture."""
    thinned = np.unique(np.round(at.times_s * _MAX_FPS), return_index=True)[1]
    time_of = dict(zip(at.indexes[thinned].tolist(), at.times_s[thinned].tolist(), strict=True))
    # Frames are read in the bag's order, since a jump back may mean expanding a chunk again.
    pictures = dict(_pictures(track, sorted(time_of), on_progress))
    indexes = [index for index in time_of if index in pictures]
    times_s = np.array([time_of[index] for index in indexes])
    gaps_s = np.diff(times_s)
    if not (gaps_s <= _MAX_GAP_S).any():
        return no_flow(grid_s)
    method = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    method.setFinestScale(0)
    method.setVariationalRefinementIterations(0)
    shifts = [_shift(method, pictures[one], pictures[two]) for one, two in pairwise(indexes)]
    pair = np.clip(np.searchsorted(times_s, grid_s) - 1, 0, len(gaps_s) - 1)
    # Frames that arrive in a bunch were not taken in one.
    rates = np.array(shifts) / np.maximum(gaps_s, np.median(gaps_s) / 2)[:, None] / _COLUMNS
    # A flip or a hand before the lens would outweigh all the driving.
    most = 1.5 * np.percentile(abs(rates), 95, axis=0)
    seen = (grid_s >= times_s[0]) & (grid_s <= times_s[-1]) & (gaps_s[pair] <= _MAX_GAP_S)
    pan, loom = (smooth(rate[pair] * seen) for rate in np.clip(rates, -most, most).T)
    return Flow(pan, loom, seen)


def no_flow(grid_s: Series) -> Flow:
    return Flow(np.zeros(len(grid_s)), np.zeros(len(grid_s)), np.zeros(len(grid_s), bool))


def _pictures(
    track: FrameTrack, indexes: list[int], on_progress: OnProgress
) -> Iterator[tuple[int, Picture]]:
    failures = 0
    for done, (index, frame) in enumerate(zip(indexes, track.frames(indexes), strict=True)):
        on_progress(done, len(indexes))
        try:
            if isinstance(frame, ValueError):
                raise frame
            yield index, np.array(decode_frame(frame, _SIZE)[..., 0])
        except ValueError:
            if (failures := failures + 1) == len(indexes):
                raise


def _shift(method: Any, before: Picture, after: Picture) -> tuple[float, float]:
    """Sideways in the middle, where driving forward moves nothing; and the floor from the sky."""
    flow = method.calc(before, after, None)
    across, down = flow[..., 0], flow[..., 1]
    return float(np.median(across[_MIDDLE])), float(
        np.median(down[_BELOW]) - np.median(down[_ABOVE])
    )
