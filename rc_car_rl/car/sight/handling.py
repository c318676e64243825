"""Telling from the picture that a car has rolled over, or that someone has picked it up."""

import math

import cv2
import numpy as np

from rc_car_rl.car.sight.nose import ABOVE_THE_NOSE
from rc_car_rl.car.sight.odometry import Glance
from rc_car_rl.car.sight.picture import Picture, correlation
from rc_car_rl.core.config.profile import GRAVITY_MPS2
from rc_car_rl.core.config.sections import DetectConfig
from rc_car_rl.core.view import Values, View

_FORGET_S, _SETTLED_S, _TILTED_S, _PUT_DOWN_S = 1.0, 0.4, 0.15, 1.0
_STANDING_SHARE = 0.1  # of detect.lift_deg: only a hand tilts a car that stands
_CALM_RAD_S = 0.03
_ROLL_IN_A_TURN = 0.5  # is what a wrong guess at the camera's tilt makes of a turn
_FOLLOWED, _LEVEL = 0.6, 0.4
_TUMBLE_S, _TUMBLE_RAD_S = 1.5, 2.0
# The band above the horizon is looked for, either way up, in a wider one.
_COLUMNS, _DROPS = 48, np.arange(-0.5, 0.22, 0.035)
_BAND = np.s_[6:15, 8:-8]
_ALIKE, _CLEARLY = 0.6, 0.15


class PictureHandling:
    """A flip shows as a roll that stays, or as the last good picture turned half round."""

    def __init__(self, config: DetectConfig) -> None:
        self._config = config
        self._flip_rad = math.acos(min(max(config.flip_mps2 / GRAVITY_MPS2, -1.0), 1.0))
        self.restart()

    def restart(self) -> None:
        """Take the car to be standing on its wheels."""
        self._tilt_rad, self._standing_tilt_rad = np.zeros(2), np.zeros(2)  # pitch and roll
        self._net_rad = np.zeros(2)  # the same, with nothing forgotten in the middle of a roll
        self._rates_rad_s = np.zeros(2)
        self._upright: Picture | None = None  # from just before the picture was last lost
        self._lying: Picture | None = None
        self._lost_s = math.inf  # so long ago
        self._stood_s = self._tilted_s = self._calm_s = self._over_s = 0.0
        self._has_rolled = self._is_being_righted = self.is_lifted = False

    @property
    def is_flipped(self) -> bool:
        return self._lying is not None

    def lose_track(self) -> None:
        """After a gap in the frames the car may be anywhere, so the last view says nothing."""
        self._upright, self._lost_s, self._rates_rad_s = None, math.inf, np.zeros(2)

    def take(self, glance: Glance, before: Picture, after: Picture, view: View) -> None:
        duration_s = glance.duration_s
        is_followed = bool(glance.shift) and glance.followed >= _FOLLOWED
        self._lost_s += duration_s
        if not (is_followed or before.is_blank) and self._lost_s > _TUMBLE_S:
            self._upright, self._lost_s = before, 0.0
        self._follow_tilt(glance, is_followed=is_followed)
        if self._lying:
            if not after.is_blank and _likeness(after, self._lying) < _ALIKE / 2:
                self.restart()
                self._is_being_righted = True
            return
        is_calm = abs(self._rates_rad_s).max() < 10 * _CALM_RAD_S
        if self._is_being_righted:  # The roll back is no new flip, however often it pauses.
            if is_calm and is_followed and glance.expected_m:
                self.restart()
            return
        if is_calm and not self._has_rolled:
            self._net_rad *= math.exp(-duration_s / _FORGET_S)
        self._net_rad += self._rates_rad_s * duration_s
        is_level = np.cos(self._net_rad).min() > math.cos(self._flip_rad / 2)
        has_tilted = abs(self._tilt_rad).max() > self._flip_rad
        self._has_rolled = bool((self._has_rolled or has_tilted) and not is_level)
        is_recent = self._over_s or self._lost_s < _TUMBLE_S
        is_over = self._has_rolled or (is_recent and self._is_upside_down(after, view))
        self._over_s = self._over_s + duration_s if is_over else 0.0
        if self._over_s >= self._config.flip_s / 2 and is_over and is_calm:
            self._lying, self.is_lifted = after, False

    def _follow_tilt(self, glance: Glance, *, is_followed: bool) -> None:
        duration_s, shift = glance.duration_s, glance.shift
        if glance.level > _LEVEL:  # What moves is someone who passes by.
            self._rates_rad_s = np.zeros(2)
        elif shift and (is_followed or abs(shift.roll_rad) > _TUMBLE_RAD_S * duration_s):
            roll_rad = max(abs(shift.roll_rad) - _ROLL_IN_A_TURN * abs(shift.yaw_rad), 0.0)
            seen_rad = shift.pitch_rad, math.copysign(roll_rad, shift.roll_rad)
            self._rates_rad_s = np.array(seen_rad) / duration_s
        else:  # A car that rolls too fast to be followed goes on rolling.
            is_tumbling = abs(self._rates_rad_s[1]) > _TUMBLE_RAD_S
            self._rates_rad_s = self._rates_rad_s * (0.0, 0.85 if is_tumbling else 0.0)
        kept, turns_rad = math.exp(-duration_s / _FORGET_S), self._rates_rad_s * duration_s
        self._tilt_rad = kept * self._tilt_rad + turns_rad
        self._stood_s = 0.0 if glance.expected_m else self._stood_s + duration_s
        self._standing_tilt_rad = kept * self._standing_tilt_rad + turns_rad
        if self._stood_s < _SETTLED_S:
            self._standing_tilt_rad[:] = 0.0
        lift_rad = math.radians(self._config.lift_deg)
        tilt_rad = max(
            abs(self._tilt_rad).max(), abs(self._standing_tilt_rad).max() / _STANDING_SHARE
        )
        is_tilted = self._config.lift_deg < 90 and tilt_rad > lift_rad
        self._tilted_s = self._tilted_s + duration_s if is_tilted else 0.0
        is_calm = abs(self._rates_rad_s).max() < _CALM_RAD_S and not is_tilted
        self._calm_s = self._calm_s + duration_s if is_calm else max(self._calm_s - duration_s, 0.0)
        if self._tilted_s >= _TILTED_S and not (self._has_rolled or self._over_s):
            self.is_lifted, self._calm_s = True, 0.0
        elif self._calm_s >= _PUT_DOWN_S:
            self.is_lifted = False

    def _is_upside_down(self, picture: Picture, view: View) -> bool:
        if not self._upright or picture.is_blank:
            return False
        band = _panorama(self._upright, view)[_BAND]
        over = view._replace(
            tilt_rad=-view.tilt_rad, right_sign=-view.right_sign, down_sign=-view.down_sign
        )
        as_it_was, turned = (
            float(cv2.matchTemplate(_panorama(picture, way), band, cv2.TM_CCOEFF_NORMED).max())
            for way in (view, over)
        )
        return turned > max(_ALIKE, as_it_was + _CLEARLY)


def _likeness(one: Picture, other: Picture) -> float:
    """The car's own nose looks the same either way up."""
    rows = round(ABOVE_THE_NOSE * min(len(one.detail), len(other.detail)))
    return correlation(one.detail[:rows], other.detail[:rows])


def _panorama(picture: Picture, view: View) -> Values:
    places = (view.strip(_COLUMNS, _DROPS) + 0.5) * picture.size - 0.5
    blurred = cv2.blur(picture.detail, (3, 3))
    pixels = cv2.remap(
        blurred, places.astype("f4"), None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    )
    # Any horizon would match any other.
    return np.asarray(pixels - pixels.mean(1, keepdims=True), np.float32)
