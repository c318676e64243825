"""How the picture moves, which shows left and forward whatever signs the car's drivers use."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rc_car_rl.core.progress import OnProgress
from rc_car_rl.importing.bag import FrameTrack
from rc_car_rl.importing.drive import Mask, Values
from rc_car_rl.importing.picture_motion import FLOW_SIZE, GreyPicture, flow_picture, shifts
from rc_car_rl.suggest.gridded_bag import Placed
from rc_car_rl.suggest.series import smooth

_MAX_FPS = 30
_MAX_FRAME_GAP_S = 0.3
_CLEAR_SHARE = 0.8
_LEAST_PAIRS = 50


@dataclass(frozen=True)
class Flow:
    """The picture's motion in picture widths a second, which holds only where ``seen``.

    ``pan`` is to the right, as in a left turn. ``outward`` is as when driving forward.
    """

    pan: Values
    outward: Values
    seen: Mask
    floor: int = 0  # 1 where it is clearly at the bottom of the picture, and -1 at the top
    pan_doubt: str = ""  # why the pan may have the wrong sign


def measure_flow(track: FrameTrack, at: Placed, grid_s: Values, on_progress: OnProgress) -> Flow:
    """Return a camera's flow on the grid, or raise ValueError where no frame is a picture."""
    at = at.thinned(_MAX_FPS)
    time_of = dict(zip(at.indexes.tolist(), at.times_s.tolist(), strict=True))
    # Frames are read in the bag's order, since a jump back may mean expanding a chunk again.
    pictures = dict(_pictures(track, sorted(time_of), on_progress))
    indexes = [index for index in time_of if index in pictures]
    times_s = np.array([time_of[index] for index in indexes])
    gaps_s = np.diff(times_s)
    if not (gaps_s <= _MAX_FRAME_GAP_S).any():
        return no_flow(grid_s)
    across, below, above = shifts(pictures[index] for index in indexes).T
    pixels = np.stack((across, below + above), axis=1)
    pair = np.clip(np.searchsorted(times_s, grid_s) - 1, 0, len(gaps_s) - 1)
    # Frames that arrive in a bunch were not taken in one.
    rates = pixels / np.maximum(gaps_s, np.median(gaps_s) / 2)[:, None] / FLOW_SIZE.width
    # A flip or a hand before the lens would outweigh all the driving.
    most = 1.5 * np.percentile(abs(rates), 95, axis=0)
    seen = (grid_s >= times_s[0]) & (grid_s <= times_s[-1]) & (gaps_s[pair] <= _MAX_FRAME_GAP_S)
    pan, outward = (smooth(rate[pair] * seen) for rate in np.clip(rates, -most, most).T)
    return Flow(pan, outward, seen, _floor((below > above)[below + above > 0]))


def _floor(is_faster_below: Mask) -> int:
    """Return the value for ``Flow.floor``. The floor is nearest, so it flows the fastest."""
    if len(is_faster_below) < _LEAST_PAIRS:
        return 0
    return int(is_faster_below.mean() > _CLEAR_SHARE) - int(
        is_faster_below.mean() < 1 - _CLEAR_SHARE
    )


def no_flow(grid_s: Values) -> Flow:
    return Flow(np.zeros(len(grid_s)), np.zeros(len(grid_s)), np.zeros(len(grid_s), bool))


def _pictures(
    track: FrameTrack, indexes: list[int], on_progress: OnProgress
) -> Iterator[tuple[int, GreyPicture]]:
    failures = 0
    for done, (index, frame) in enumerate(zip(indexes, track.frames(indexes), strict=True)):
        on_progress(done, len(indexes))
        try:
            yield index, flow_picture(frame)
        except ValueError:
            if (failures := failures + 1) == len(indexes):
                raise
