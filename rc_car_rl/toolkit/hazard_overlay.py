"""Drawing what a policy makes of a picture over that picture."""

import cv2
import numpy as np

from rc_car_rl.core.view import Values, View, bin_of
from rc_car_rl.toolkit.mp4 import DARK, RED, WHITE, text_panel
from rc_car_rl.toolkit.picture_risk import AHEAD_M, Hazards

VIDEO_SIZE = 640, 516
_SIDE, _CAPTION_HEIGHT, _LEAST_WIDTH = 640, 36, 360
_GREEN = 90, 200, 60  # BGR
_TINT = 0.45
_COARSER = 4  # than the picture, for working the tint out


def overlay(rgb: Values, hazards: Hazards, car_width_m: float) -> Values:
    """Return a BGR picture with a caption. Red is what is in the way, and green is free floor."""
    scale = _SIDE / max(rgb.shape[:2])
    size = (
        max(round(rgb.shape[1] * scale), 2 * _COARSER),
        max(round(rgb.shape[0] * scale), 2 * _COARSER),
    )
    picture = cv2.resize(rgb[..., ::-1], size, interpolation=cv2.INTER_LINEAR)
    if hazards.blocked is not None:
        picture = _tinted(picture, hazards.blocked, hazards.view)
    for ahead_m, left_m, risk in () if hazards.fan is None else hazards.fan.tolist():
        ((x, y),) = _pixels_of(np.array([(ahead_m, left_m)]), hazards.view, size).tolist()
        colour = np.add(_GREEN, risk * np.subtract(RED, _GREEN)).tolist()
        cv2.circle(picture, (x, y), 4, colour, cv2.FILLED, cv2.LINE_AA)
    lane_m = [(ahead_m, car_width_m / 2) for ahead_m in np.linspace(0.1, AHEAD_M, 20)]
    lane_m += [(AHEAD_M, 0.0)] + [(ahead_m, -left_m) for ahead_m, left_m in reversed(lane_m)]
    outline = _pixels_of(np.array(lane_m), hazards.view, size)
    cv2.polylines(picture, [outline], False, WHITE, 1, cv2.LINE_AA)
    width = max(size[0], _LEAST_WIDTH)
    caption = f"risk within {AHEAD_M:g} m ahead: {hazards.risk:.0%}"
    panel = text_panel(caption, width, _CAPTION_HEIGHT, 24)
    return np.vstack((_centred(picture, (width, size[1])), panel))


def in_video_size(picture: Values) -> Values:
    scale = min(np.divide(VIDEO_SIZE, picture.shape[1::-1]))
    return _centred(cv2.resize(picture, None, None, scale, scale, cv2.INTER_AREA), VIDEO_SIZE)


def _centred(picture: Values, size: tuple[int, int]) -> Values:
    whole = np.full((*size[::-1], 3), DARK, np.uint8)
    height, width, _ = picture.shape
    top, left = (size[1] - height) // 2, (size[0] - width) // 2
    whole[top : top + height, left : left + width] = picture
    return whole


def _tinted(picture: Values, blocked: Values, view: View) -> Values:
    """A pixel has the chance that the floor ends before its ray meets it."""
    height, width, _ = picture.shape
    across, down = ((np.arange(n) + 0.5) / n - 0.5 for n in (width // _COARSER, height // _COARSER))
    ahead, left, up = np.moveaxis(view.directions(np.dstack(np.meshgrid(across, down))), -1, 0)
    bins = bin_of(view.height_m * np.hypot(ahead, left) / np.maximum(-up, 1e-3)) - 1
    sideways = np.arctan2(left, ahead) / view.used_rad
    columns = ((1 - sideways) * len(blocked) / 2 - 0.5).astype(np.float32)
    chances = cv2.remap(
        blocked.astype(np.float32), bins, columns, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    )
    red, green = chances, (1 - chances) * (bins < blocked.shape[1]) / 2
    shares = cv2.resize(_TINT * np.dstack((red, green)), (width, height))
    tinted = picture * (1 - shares.sum(2, keepdims=True)) + shares @ np.array(
        (RED, _GREEN), np.float32
    )
    return np.asarray(tinted, np.uint8)


def _pixels_of(places_m: Values, view: View, size: tuple[int, int]) -> Values:
    """Return the (x, y) of places on the floor, which are (ahead, left) of the camera."""
    directions = np.column_stack((places_m, np.full(len(places_m), -view.height_m)))
    return np.asarray(np.rint((view.places(directions).clip(-5, 5) + 0.5) * size), np.int32)
