"""How the picture moves: the one witness to left and forward that no driver's sign can upset."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rc_car_rl.car.frames import decode_frame
from rc_car_rl.core.progress import OnProgress
from rc_car_rl.importing.bag import FrameTrack
from rc_car_rl.importing.picture_motion import FLOW_SIZE, Picture, shifts
from rc_car_rl.suggest.record import Placed
from rc_car_rl.suggest.series import Mask, Series, smooth

_MAX_FPS, _MAX_GAP_S = 30, 0.3
_MOST, _LEAST_PAIRS = 0.8, 50


@dataclass(frozen=True)
class Flow:
    """In picture widths a second. They hold only where ``seen``.

    ``pan`` is to the right, as in a left turn. ``loom`` is outward, as when driving forward.
    """

    pan: Series
    loom: Series
    seen: Mask
    floor: int = 0  # 1 where it is clearly at the bottom of the picture, and -1 at the top
    pan_doubt: str = ""  # why the pan may have the wrong sign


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
    across, below, above = shifts(pictures[index] for index in indexes).T
    pixels = np.stack((across, below + above), axis=1)
    pair = np.clip(np.searchsorted(times_s, grid_s) - 1, 0, len(gaps_s) - 1)
    # Frames that arrive in a bunch were not taken in one.
    rates = pixels / np.maximum(gaps_s, np.median(gaps_s) / 2)[:, None] / FLOW_SIZE.width
    # A flip or a hand before the lens would outweigh all the driving.
    most = 1.5 * np.percentile(abs(rates), 95, axis=0)
    seen = (grid_s >= times_s[0]) & (grid_s <= times_s[-1]) & (gaps_s[pair] <= _MAX_GAP_S)
    pan, loom = (smooth(rate[pair] * seen) for rate in np.clip(rates, -most, most).T)
    return Flow(pan, loom, seen, _floor((below > above)[below + above > 0]))


def _floor(is_faster_below: Mask) -> int:
    """The floor is what is nearest, so it flows the fastest."""
    if len(is_faster_below) < _LEAST_PAIRS:
        return 0
    return int(is_faster_below.mean() > _MOST) - int(is_faster_below.mean() < 1 - _MOST)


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
            yield index, np.array(decode_frame(frame, FLOW_SIZE)[..., 0])
        except ValueError:
            if (failures := failures + 1) == len(indexes):
                raise
