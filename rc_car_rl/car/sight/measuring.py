"""Measuring a camera, and then the car's motion, in a recorded drive with no odometry.

Nothing here trusts the sign or the size of a motor value, or the sign of the steering.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rc_car_rl.car.sight.floor import CLEAR, FloorMove, floor_move
from rc_car_rl.car.sight.odometry import USUAL_TILT_RAD, view_of_width
from rc_car_rl.car.sight.picture import Grey, Picture, Tracks, follow
from rc_car_rl.car.sight.shift import Shift, shift_of
from rc_car_rl.core.config.sections import CameraConfig
from rc_car_rl.core.view import Values, View

_SLOW_MPS, _CREEP_MPS = 0.5, 0.12
_APART_S, _STEADY_S, _LONGEST_GAP_S = 0.2, 0.5, 0.3
_MOST_PAIRS, _FEWEST_PAIRS, _FEWEST_TRACKS = 110, 12, 10
_TURNING_RAD = 0.1
_WIDTHS_DEG = np.array((40, 50, 60, 72, 85, 100, 115, 130, 145, 160))
_BENDS = 0.0, 0.5, 1.0
_RESAMPLES, _NEARER = 100, 1.7
# A result is doubted where parts of the drive disagree on it by more than these.
_WIDTH_SHARE, _TILT_DEG, _HEIGHT_SHARE = 0.08, 2.0, 0.1


class MeasuredCamera(NamedTuple):
    """The fields but ``view`` and ``doubts`` are values for the config's ``camera`` section."""

    view: View  # for ``motion_in``
    view_deg: float
    tilt_deg: float
    height_m: float
    upside_down: bool
    doubts: dict[str, str]  # by field: why it is only a guess


class _Pair(NamedTuple):
    first: int  # of its frames
    tracks: Tracks
    metres: float  # a guess, with the right sign
    curvature: float  # as commanded


def measure_camera(
    frames: Sequence[Grey],
    times_s: ArrayLike,
    steers_rad: ArrayLike,
    motors: ArrayLike,
    wheelbase_m: float,
) -> MeasuredCamera:
    """Return the camera that took these frames of slow moves, straight and at lock to both sides.

    The lens's width shows in how a turn moves the corners of the picture, and the tilt in where
    the car heads. The height follows from the turning circle, so it is as right as that is.
    """
    curvatures = np.tan(np.asarray(steers_rad, float)) / wheelbase_m
    times_s = np.asarray(times_s, float)
    height, width = frames[0].shape[:2] if len(frames) else (1, 1)
    view = view_of_width(
        CameraConfig().view_deg, aspect=width / height, ahead_m=0.85 * wheelbase_m
    )._replace(tilt_rad=USUAL_TILT_RAD)
    pairs, size = _pairs_in(frames, times_s, curvatures, np.asarray(motors, float), view)
    if len(pairs) < _FEWEST_PAIRS:
        why = "the picture showed too little of the car moving"
        return _result(view, dict.fromkeys(MeasuredCamera._fields[1:-1], why))
    doubts: dict[str, str] = {}
    turning = [pair for pair in pairs if abs(pair.curvature) * wheelbase_m > _TURNING_RAD]
    straight = [pair for pair in pairs if abs(pair.curvature) * wheelbase_m <= _TURNING_RAD]
    view, width_doubt = _with_best_lens(_levelled(view, pairs, size), turning, size)
    if width_doubt > _WIDTH_SHARE:
        doubts["view_deg"] = "the turns fit a wider or a narrower lens nearly as well"
    # Straight moves and turns go wrong in different ways, so each checks the other.
    tilts_rad = [_levelled(view, some, size).tilt_rad for some in (straight, turning) if some]
    view = _levelled(view, pairs, size)
    if len(tilts_rad) < 2 or np.ptp(tilts_rad) > math.radians(_TILT_DEG):
        doubts["tilt_deg"] = "the straight moves and the turns disagree on where the horizon is"
    over = view._replace(tilt_rad=-view.tilt_rad, right_sign=-1.0, down_sign=-1.0)
    upright, turned = (_floors(frames, times_s, pairs, way) for way in (view, over))
    # The floor is much nearer than the ceiling, so more of it goes by.
    below_m, above_m = (floors[:, 2].sum() for floors in (upright, turned))
    view, floors = (over, turned) if above_m > _NEARER * below_m else (view, upright)
    if len(floors) < _FEWEST_PAIRS or max(below_m, above_m) < _NEARER * min(below_m, above_m):
        doubts["upside_down"] = "the floor's pattern did not show"
    scale, scale_doubt = _scale_by_turning(floors)
    if scale_doubt > _HEIGHT_SHARE:
        doubts["height_m"] = "the floor's pattern did not show clearly in turns to both sides"
    elif doubts:
        doubts["height_m"] = f"it depends on {' and '.join(doubts)}"
    return _result(view._replace(height_m=min(max(scale * view.height_m, 0.02), 1.5)), doubts)


def motion_in(frames: Sequence[Grey], times_s: ArrayLike, view: View) -> tuple[Values, Values]:
    """Return the speed and the yaw rate since the frame before, each NaN where it didn't show.

    Forward is positive, and so is left unless the picture is mirrored.
    """
    found = np.full((len(frames), 2), np.nan)
    gaps_s = np.diff(np.asarray(times_s, float)).tolist()
    speed_mps = curvature = 0.0
    for index, (pair, gap_s) in enumerate(zip(pairwise(map(Picture, frames)), gaps_s, strict=True)):
        if not 0 < gap_s <= _LONGEST_GAP_S:
            continue
        shift, floor = _move(*pair, view, max(abs(speed_mps), _SLOW_MPS) * gap_s, curvature)
        if shift:
            speed_mps = floor.metres / gap_s if floor else speed_mps
            is_rolling = abs(speed_mps) >= _CREEP_MPS
            curvature = np.clip(shift.yaw_rad / gap_s / speed_mps, -2, 2) if is_rolling else 0.0
            found[index + 1] = speed_mps if floor else np.nan, shift.yaw_rad / gap_s
            if abs(shift.advance_m) < _CREEP_MPS * gap_s and not (
                floor and abs(speed_mps) > _CREEP_MPS
            ):
                found[index + 1, 0] = 0.0
    return found[:, 0], found[:, 1]


def _move(
    before: Picture, after: Picture, view: View, usual_m: float, curvature: float
) -> tuple[Shift | None, FloorMove | None]:
    if not (shift := shift_of(follow(before, after, 0.0), view, after.size, usual_m, curvature)):
        return None, None
    turn = shift.yaw_rad, shift.pitch_rad, shift.roll_rad
    floor = floor_move(before, after, view, turn, math.copysign(usual_m, shift.advance_m))
    return shift, floor if floor and floor.clearness > CLEAR else None


def _pairs_in(
    frames: Sequence[Grey], times_s: Values, curvatures: Values, motors: Values, view: View
) -> tuple[list[_Pair], tuple[int, int]]:
    """Return pairs of frames from the steady parts of moves, and the size of their pictures."""
    changes = np.flatnonzero((np.diff(np.sign(motors)) != 0) | (abs(np.diff(curvatures)) > 0.05))
    starts = np.append(0, changes + 1)
    spans: list[tuple[int, int]] = []
    for start, end in pairwise([*starts.tolist(), len(motors)]):
        if end > start and motors[start]:
            marks_s = np.arange(times_s[start] + _STEADY_S, times_s[end - 1], _APART_S)
            spans += pairwise(np.unique(np.searchsorted(times_s, marks_s - 1e-3)).tolist())
    pairs, size = [], (0, 0)
    for first, last in spans[:: len(spans) // _MOST_PAIRS + 1]:
        before, after = Picture(frames[first]), Picture(frames[last])
        step, size = follow(before, Picture(frames[first + 1]), 0.0), before.size
        if len(step.before) < _FEWEST_TRACKS:
            continue
        pan_px = float(np.median((step.after - step.before)[:, 0])) * (last - first)
        tracks, metres = follow(before, after, pan_px), _SLOW_MPS * (times_s[last] - times_s[first])
        shift = shift_of(tracks, view, size, metres, 0.0)
        if shift and len(tracks.before) >= _FEWEST_TRACKS and abs(shift.closing) > 0.02 * metres:
            pairs.append(
                _Pair(first, tracks, math.copysign(metres, shift.closing), curvatures[first])
            )
    return pairs, size


def _shift(pair: _Pair, view: View, size: tuple[int, int]) -> Shift:
    pan = view.right_sign * float(np.median((pair.tracks.after - pair.tracks.before)[:, 0]))
    curvature = math.copysign(pair.curvature, pan * pair.metres)
    shift = shift_of(pair.tracks, view, size, pair.metres, curvature)
    assert shift
    return shift


def _levelled(view: View, pairs: list[_Pair], size: tuple[int, int]) -> View:
    """Return the view at the tilt at which the car doesn't seem to pitch."""
    for _ in range(6):
        shifts = [_shift(pair, view, size) for pair in pairs]
        errors_rad = np.array([s.pitch_rad / (s.closing or 1.0) for s in shifts])
        step_rad = float(np.clip(np.median(errors_rad), -0.25, 0.25))
        view = view._replace(tilt_rad=min(max(view.tilt_rad - step_rad, -0.75), 1.0))
    return view


def _with_best_lens(view: View, turning: list[_Pair], size: tuple[int, int]) -> tuple[View, float]:
    """Return the view with the lens that fits the turns best, and the share that it may be off."""
    if len(turning) < _FEWEST_PAIRS:
        return view, math.inf
    horizon = view.places(np.array((1.0, 0.0, 0.0)))

    def lens(view_deg: float, bend: float) -> View:
        level = View.of_width(view_deg, bend, aspect=view.aspect, ahead_m=view.ahead_m)
        return level._replace(tilt_rad=math.asin(level.directions(horizon)[2]))

    lenses = [lens(width_deg, bend) for bend in _BENDS for width_deg in _WIDTHS_DEG.tolist()]
    misfits = np.array([[_shift(pair, way, size).misfit for way in lenses] for pair in turning])

    def best(chosen: Values) -> tuple[float, float]:
        table = misfits[chosen].mean(0).reshape(len(_BENDS), -1)
        row, column = divmod(int(table.argmin()), len(_WIDTHS_DEG))
        if column in (0, len(_WIDTHS_DEG) - 1):
            return float(_WIDTHS_DEG[column]), _BENDS[row]
        near = slice(column - 1, column + 2)
        curve, slope, _ = np.polyfit(_WIDTHS_DEG[near], table[row, near], 2)
        return float(-slope / (2 * curve)), _BENDS[row]

    view_deg, bend = best(np.arange(len(turning)))
    if not _WIDTHS_DEG[0] < view_deg < _WIDTHS_DEG[-1]:
        return view, math.inf
    # Pairs that follow each other show the same things, so they are drawn in runs.
    runs = np.array_split(np.arange(len(turning)), 8)
    draws = np.random.default_rng(0).integers(len(runs), size=(_RESAMPLES, len(runs)))
    others = [best(np.concatenate([runs[run] for run in draw]))[0] for draw in draws]
    return lens(view_deg, bend), float(np.sqrt(np.mean((np.array(others) / view_deg - 1) ** 2)))


def _floors(frames: Sequence[Grey], times_s: Values, pairs: list[_Pair], view: View) -> Values:
    """Return [n, (commanded curvature, seen curvature, metres)], where the floor moved."""
    found = []
    for first, _, metres, curvature in pairs:
        before, after = Picture(frames[first]), Picture(frames[first + 1])
        usual_m = _SLOW_MPS * (times_s[first + 1] - times_s[first])
        pan = _move(before, after, view, usual_m, 0.0)[0]
        way = math.copysign(curvature, pan.yaw_rad * metres) if pan else 0.0
        shift, floor = _move(before, after, view, usual_m, way)
        if shift and floor and floor.metres / math.copysign(usual_m, metres) > 0.25:
            found.append((curvature, shift.yaw_rad / floor.metres, abs(floor.metres)))
    return np.array(found).reshape(-1, 3)


def _scale_by_turning(floors: Values) -> tuple[float, float]:
    """Return what the floor's metres must be multiplied by, and the share that it may be off.

    A turn to each side is needed, so that the trim drops out.
    """
    most = abs(floors[:, 0]).max(initial=1e-9)
    sides = [floors[side * floors[:, 0] > most / 2] for side in (1, -1)]
    if min(map(len, sides)) < _FEWEST_PAIRS // 2:
        return 1.0, math.inf
    commanded, seen, _ = abs(np.median(sides[0], 0) - np.median(sides[1], 0))
    doubt = math.hypot(*(_doubt_of_median(side[:, 1]) for side in sides)) / max(seen, 1e-9)
    return (float(seen / commanded), doubt) if doubt < 1 else (1.0, doubt)


def _doubt_of_median(values: Values) -> float:
    return 2 * float(np.median(abs(values - np.median(values)))) / math.sqrt(len(values) / 2)


def _result(view: View, doubts: dict[str, str]) -> MeasuredCamera:
    view_deg, tilt_deg = 2 * math.degrees(view.half_view_rad), math.degrees(view.tilt_rad)
    height_m = round(view.height_m, 3)
    return MeasuredCamera(
        view, round(view_deg, 1), round(tilt_deg, 1), height_m, view.down_sign < 0, doubts
    )
