"""How far away the nearest thing is in each direction, from frames taken a known move apart.

Each column is taken to show floor up to some range, and something upright from there on. A range
is likely if that predicts the other frames, and if the colour changes where the floor would end.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numba import float32, njit, uint64

from rc_car_rl.core.view import FURTHEST_M, RANGE_BINS, RANGES_M, Values, View
from rc_car_rl.replay.colours import log_colours

_HIGHEST_DROP, _LOWEST_DROP = -0.45, 0.9
_SHADING_PX = 2.0  # slower changes than this are the light's, and not the surface's
# A pixel is half wrong when it is this far off, beyond the frame's usual grain.
_MISMATCH, _GRAINS = 0.035, 1.5
_OUT_OF_VIEW = 0.7  # what a pixel costs where it can't be seen, from its best match to its mean
_PIXELS_A_NAT = 1.3
_NEIGHBOURS_SHARE, _MOST_FROM_A_NEIGHBOUR = 0.7, 4.0
# An edge is half sure at this contrast, beyond the floor's own pattern.
_CONTRAST, _PATTERNS = 0.055, 9.0
_EDGE_NATS = 7.0
_UNSEEN_EDGE = 0.5  # for a foot that would be below the frame or at the horizon
_FLOOR_M = 1.2  # nearer than this, most of what a frame shows is floor
_SKY_M = 30.0


class Parallax:
    """It works on a strip of each frame, [columns, rows], whose rows fall evenly."""

    def __init__(self, view: View, height: int, width: int) -> None:
        self._height_m = view.height_m
        self._bearings_rad = view.bearings_rad(width)
        pitch = self._bearings_rad[0] - self._bearings_rad[1]
        drops = np.arange(round(_HIGHEST_DROP / pitch), _LOWEST_DROP / pitch) * pitch
        places = view.strip(width, drops).swapaxes(0, 1)
        is_inside = np.asarray((abs(places) <= 0.5).all(-1))
        shown = np.flatnonzero(is_inside.mean(0) > 0.3)
        rows = slice(shown[0], shown[-1] + 1) if len(shown) > 3 else slice(None)
        self._drops, self._is_inside = drops[rows], is_inside[:, rows]
        self._pixels = np.ascontiguousarray((places[:, rows] + 0.5) * (width, height) - 0.5, "f4")
        self._tops = self._is_inside.argmax(1)
        self._bottoms = self._tops + self._is_inside.sum(1)
        self._is_floor = self._drops >= min(view.height_m / _FLOOR_M, self._drops[-4])

        feet = view.height_m / np.append(RANGES_M, 2 * FURTHEST_M)
        spread = 1 + feet / pitch * math.log(RANGES_M[1] / RANGES_M[0]) / 2
        self._near_feet = np.clip(spread - abs(self._drops[:, None] - feet) / pitch, 0, 1)
        shown_share = self._is_inside[:, :-1] @ self._near_feet[:-1]
        self._least_edges = _UNSEEN_EDGE * (1 - shown_share / (self._near_feet.sum(0) + 1e-9))
        self._least_edges[:, -1] = _UNSEEN_EDGE

    def likelihoods(self, frame: Values, others: Sequence[tuple[Values, Values]]) -> Values:
        """Return [columns, RANGE_BINS + 1], where each column's best range has 1.

        Each of ``others`` is a frame, and its camera's (ahead, left, turn) from this one's.
        """
        colours, detail = self._strip(frame)
        grain = _middle(np.einsum("crk,crk->cr", detail, detail))
        scale = _GRAINS * grain + _MISMATCH**2
        costs = np.zeros((len(colours), RANGE_BINS + 1), np.float32)
        strip = self._tops, self._bottoms, self._drops, self._bearings_rad, self._height_m
        for other, offset in others:
            _add_mismatches(detail, self._strip(other)[1], *strip, RANGES_M, offset, scale, costs)
        costs -= costs.min(1, keepdims=True)
        shared = _NEIGHBOURS_SHARE * np.minimum(costs, _MOST_FROM_A_NEIGHBOUR)
        costs[1:-1] += shared[2:] + shared[:-2]
        logs = _EDGE_NATS * self._edges(colours) - costs / _PIXELS_A_NAT
        return np.asarray(np.exp(logs - logs.max(1, keepdims=True)))

    def _strip(self, frame: Values) -> tuple[Values, Values]:
        """Return the strip's colours, and what is left of them without the shading."""
        colours = cv2.remap(
            log_colours(frame), self._pixels, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
        )
        return colours, colours - cv2.GaussianBlur(colours, (0, 0), _SHADING_PX)

    def _edges(self, colours: Values) -> Values:
        """Return how surely the colour changes at each range's foot, from 0 to 1."""
        change = colours[:, 2:] - colours[:, :-2]
        squares = np.zeros(colours.shape[:2], np.float32)
        squares[:, 1:-1] = np.einsum("crk,crk->cr", change, change)
        pattern = _middle(squares[:, self._is_floor])
        strengths = (squares / (_PATTERNS * pattern + _CONTRAST**2)) ** 2
        edges = self._is_inside * strengths / (1 + strengths)
        beside = np.maximum(squares[:, 2:], squares[:, :-2]) + 1e-9
        edges[:, 1:-1] *= np.minimum(squares[:, 1:-1] / beside, 1) ** 2  # only an edge's middle
        return np.asarray(np.clip(edges @ self._near_feet, self._least_edges, 1))


def _middle(values: Values) -> float:
    """Return nearly the median, in a fifth of NumPy's time."""
    return float(np.partition(values, values.size // 2, axis=None)[values.size // 2])


@njit(cache=True, fastmath=True, error_model="numpy")
def _add_mismatches(
    own: Values,
    other: Values,
    tops: Values,
    bottoms: Values,
    drops: Values,
    bearings_rad: Values,
    height_m: float,
    ranges_m: Values,
    offset: Values,
    scale: float,
    costs: Values,
) -> None:
    """Add how many pixels of each column are wrong in the other strip, for each range."""
    columns, rows, _ = own.shape
    bins, pitch = len(ranges_m), drops[1] - drops[0]
    level, half_wrong = float32(-drops[0] / pitch), float32(scale)
    feet = (height_m / ranges_m / pitch + level).astype(np.int64) + 1
    ours, theirs = own.ravel(), other.ravel()
    wrong = np.empty((bins + 1, rows), np.float32)  # upright at each range, and then as floor
    least, total, count = np.empty((3, rows), np.float32)
    for column in range(columns):
        cos, sin = math.cos(bearings_rad[column]), math.sin(bearings_rad[column])
        wrong[:], least[:], total[:], count[:] = -1, 1, 0, 0
        for guess in range(bins + bottoms[column] - tops[column]):
            if guess < bins:
                range_m, first = ranges_m[guess], tops[column]
                end = min(feet[guess], bottoms[column])
            else:
                first = tops[column] + guess - bins
                range_m, end = height_m / max(drops[first], height_m / _SKY_M), first + 1
            x, y = range_m * cos - offset[0], range_m * sin - offset[1]
            across = (bearings_rad[0] + offset[2] - math.atan2(y, x)) / pitch
            if not 0 <= across < columns - 1:
                continue
            left = int(across)
            rightward, growth = float32(across - left), float32(range_m / math.sqrt(x * x + y * y))
            top, bottom = max(tops[left], tops[left + 1]), min(bottoms[left], bottoms[left + 1]) - 1
            for row in range(first, end):
                down = (float32(row) - level) * growth + level
                if not top <= down < bottom:
                    continue
                downward, squares = down - float32(int(down)), float32(0)
                for channel in range(3):
                    at = (left * rows + int(down)) * 3 + channel
                    upper, lower = theirs[uint64(at)], theirs[uint64(at + 3)]
                    upper += rightward * (theirs[uint64(at + 3 * rows)] - upper)
                    lower += rightward * (theirs[uint64(at + 3 * rows + 3)] - lower)
                    gap = ours[uint64((column * rows + row) * 3 + channel)] - upper
                    squares += (gap - downward * (lower - upper)) ** 2
                wrong[min(guess, bins), row] = share = squares / (squares + half_wrong)
                least[row] = min(least[row], share)
                total[row] += share
                count[row] += 1
        for row in range(rows):
            unseen = least[row] + _OUT_OF_VIEW * (total[row] / max(count[row], 1) - least[row])
            for guess in range(bins + 1):
                share = wrong[guess if guess < bins and row < feet[guess] else bins, row]
                costs[column, guess] += share if share >= 0 else unseen
