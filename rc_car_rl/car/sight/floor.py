"""How far the floor has moved under the camera between two frames."""

from typing import NamedTuple

import cv2
import numpy as np

from rc_car_rl.car.sight.picture import Picture
from rc_car_rl.car.sight.shift import rotation
from rc_car_rl.core.view import Values, View

CLEAR = 3.5  # A match that is less clear than this may be chance.
# These shares of the expected move are tried.
_SHARES = np.array((-0.2, 0, 0.2, 0.4, 0.55, 0.7, 0.85, 1, 1.15, 1.3, 1.5, 1.75, 2, 2.4, 2.9), "f4")
_SPACING_PX = 3
_FURTHEST_HEIGHTS, _WIDEST_RAD = 6.0, 0.7
_MOST_PLACES, _FEWEST_PLACES = 450, 60


class FloorMove(NamedTuple):
    metres: float
    clearness: float  # how far its match stands above the others, in standard deviations of chance


def floor_move(
    before: Picture,
    after: Picture,
    view: View,
    turn_rad: tuple[float, float, float],
    expected_m: float,
    nose: Values | None = None,
) -> FloorMove | None:
    """Try moves of up to three times the expected one. Return None where none matches best.

    ``turn_rad`` is the yaw, the pitch and the roll. The whole of the near floor is compared at
    once, so a pattern that is fainter than the noise still shows. ``nose`` marks pixels that
    show the car itself.
    """
    turn, way = rotation(*turn_rad), 1.0
    if expected_m < 0:  # The floor that is near in one frame must be in view in the other.
        before, after, turn, way = after, before, turn.T, -1.0
    size = np.array(after.size, np.float32)
    x, y = (np.arange(2, length - 2, _SPACING_PX) for length in after.size)
    pixels = np.dstack(np.meshgrid(x, y)).reshape(-1, 2)
    rays = view.directions((pixels.astype(np.float32) + 0.5) / size - 0.5).astype(np.float32)
    ahead, left, up = rays.T
    is_floor = (-up * _FURTHEST_HEIGHTS > ahead) & (abs(left) < ahead * np.tan(_WIDEST_RAD))
    if nose is not None:
        is_floor &= ~nose[pixels[:, 1], pixels[:, 0]]
    chosen = np.flatnonzero(is_floor)
    if len(chosen) < _FEWEST_PLACES:
        return None
    chosen = chosen[:: len(chosen) // _MOST_PLACES + 1]
    rays, yaw_rad = rays[chosen] @ turn.T.astype(np.float32), way * turn_rad[0]
    points_m = rays * (view.height_m / np.maximum(-rays[:, 2:], 0.02))
    moves_m = _SHARES * abs(expected_m)
    offsets_m = np.column_stack((moves_m, yaw_rad * (view.ahead_m + moves_m / 2), 0 * moves_m))
    places = (view.places(points_m + offsets_m[:, None].astype(np.float32)) + 0.5) * size - 0.5
    theirs = cv2.remap(before.contrast, places.astype(np.float32), None, cv2.INTER_LINEAR)
    ours = after.contrast[pixels[chosen, 1], pixels[chosen, 0]]
    matches = _evened(theirs, ours) @ _evened(ours, ours)
    best = int(matches.argmax())
    if best in (0, len(matches) - 1):
        return None
    near = slice(best - 1, best + 2)
    bend, slope, _ = np.polyfit(_SHARES[near], matches[near], 2)
    share = float(-slope / (2 * bend)) if bend < 0 else float(_SHARES[best])
    chance = (max(1 - float(matches[best]) ** 2, 0.02) / len(chosen)) ** 0.5
    clearness = float(matches[best] - np.sort(matches)[len(matches) // 4]) / chance
    return FloorMove(share * expected_m, clearness)


def _evened(contrasts: Values, usual: Values) -> Values:
    """Return rows of length 1, in which the edge of a thing counts little more than the floor."""
    most = 1.5 * float(np.median(abs(usual))) + 1e-4
    evened = np.clip(contrasts, -most, most)
    evened -= evened.mean(-1, keepdims=True)
    return np.asarray(evened / (np.linalg.norm(evened, axis=-1, keepdims=True) + 1e-9))
