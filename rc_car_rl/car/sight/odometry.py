"""A car's speed and heading from its picture, with its commands for what one camera can't tell."""

import math
from typing import NamedTuple

from rc_car_rl.car.lens_file import file_lens
from rc_car_rl.car.sight.expected import Commanded, TurnModel
from rc_car_rl.car.sight.floor import CLEAR, floor_move
from rc_car_rl.car.sight.nose import Nose
from rc_car_rl.car.sight.picture import WIDTH, Picture, follow
from rc_car_rl.car.sight.shift import Shift, shift_of
from rc_car_rl.core.config.sections import CameraConfig, Config
from rc_car_rl.core.view import Values, View

USUAL_TILT_RAD, USUAL_HEIGHT_M = 0.15, 0.15
_USUAL_DELAY_S = 0.07
_ROLLING_MPS, _PUSHED_MPS = 0.1, 0.4
# The floor is believed while its readings are in this range, of the commanded speed, and are
# mostly this close to the one before. The reflections in a polished floor are neither.
_LEAST_SHARE, _MOST_SHARE, _STEADY = 0.3, 2.8, 1.3
_BELIEF_S, _FOLLOWS_S, _FORGETS_S = 1.0, 0.3, 4.0
_SCALE_M = 20.0  # over which a height that was not given is measured
_TILT_FIRST_M, _TILT_M = 0.3, 15.0
_TILTS_RAD = -0.4, 0.9
_LEAST_GAIN, _TIGHTEST_RAD_M = 0.3, 2.0
_VAGUE_RAD_S = 0.5  # of doubt in a yaw
_RIGID, _NEARLY_ALL = 0.25, 0.85
# The commands are so far off for each metre, and so is a picture that has lost all its patches.
_COMMANDS_RAD_M, _LOST_RAD_M = 0.1, 0.3


class Glance(NamedTuple):
    """What two frames in a row showed, and what the commands said of the same time."""

    duration_s: float
    expected_m: float
    shift: Shift | None
    is_plain: bool  # the patches told the camera's turn, as one edge or specks of noise can't
    followed: float  # the share of the patches that were found again
    level: float  # and of those that neither rose nor fell
    floor_m: float | None  # where the floor showed clearly
    believes_floor: bool
    expected_yaw_rad: float  # as the picture would show it
    terms: Values  # that it was mixed from


def view_of_width(view_deg: float, **others: float) -> View:
    """Return the usual lens of that width: a narrow one is flat, and a wide one a fisheye."""
    return View.of_width(view_deg, min(max((125 - view_deg) / 35, 0.0), 1.0), **others)


def first_view(config: Config, aspect: float) -> View:
    """Return the camera as the config has it, and as is usual where that says nothing."""
    camera, lens = config.camera, file_lens(config)
    view = view_of_width(
        camera.view_deg,
        aspect=aspect,
        tilt_rad=USUAL_TILT_RAD if camera.tilt_deg is None else math.radians(camera.tilt_deg),
        height_m=camera.height_m or USUAL_HEIGHT_M,
        ahead_m=0.85 * config.wheelbase_m,
        right_sign=-1.0 if bool(camera.upside_down) != bool(camera.mirrored) else 1.0,
        down_sign=-1.0 if camera.upside_down else 1.0,
    )
    if not lens:
        return view
    centre = view.right_sign * lens.centre_right, view.down_sign * lens.centre_down
    return view._replace(**lens._replace(centre_right=centre[0], centre_down=centre[1])._asdict())


class PictureOdometry:
    """Whatever the config leaves out of the camera is measured against the commands.

    So with no height the speed is right only as far as the commands are, on average, and with no
    width the same goes for the heading. Changes in either come from the picture.
    """

    def __init__(self, config: Config) -> None:
        self._config, camera = config, config.camera
        self.commanded, self.turns = Commanded(config), TurnModel()
        self._delay_s = _USUAL_DELAY_S if camera.delay_s is None else camera.delay_s
        self._obeys_after_s = config.car.profile.command_delay_s
        is_given = camera.exact and camera.view_deg != CameraConfig().view_deg
        self._knows_width = bool(file_lens(config)) or is_given
        self.view = first_view(config, 1.0)
        self._nose = Nose((0, 0))
        self._heading_rad = self._pushed_mps = 0.0
        self._share = self._last_share = 1.0  # the speed, over the commanded one
        self._belief, self._scale_m, self._tilt_m = 0.5, 0.2, _TILT_FIRST_M
        self._time_s = math.inf  # of the newest frame

    def glance(self, before: Picture, after: Picture, start_s: float, end_s: float) -> Glance:
        """Compare two frames that arrived at those times."""
        if self._time_s == math.inf:
            self.view = first_view(self._config, after.aspect)
        view, late_s = self.view, self._delay_s + self._obeys_after_s
        expected_m = self.commanded.metres(start_s - late_s, end_s - late_s)
        terms = self._turn_terms(start_s, end_s)
        yaw_rad, duration_s = self.turns.turn_rad(terms), end_s - start_s
        tracks = follow(before, after, view.right_sign * yaw_rad * view.focal * WIDTH)
        if self._nose.size != after.size:
            self._nose = Nose(after.size)
        if abs(expected_m) >= _ROLLING_MPS * duration_s:
            self._nose.learn(tracks, duration_s)
        tracks, nose = self._nose.left_out_of(tracks, before), self._nose.covers
        curvature = min(max(yaw_rad / (terms[-1] or 1.0), -_TIGHTEST_RAD_M), _TIGHTEST_RAD_M)
        shift = shift_of(tracks, view, after.size, expected_m, curvature)
        tried_m = expected_m
        if abs(expected_m) < _ROLLING_MPS * duration_s:  # It may coast, or be pushed.
            advance_m = shift.advance_m if shift else 0.0
            rolls = abs(advance_m) > _ROLLING_MPS * duration_s
            tried_m = math.copysign(_PUSHED_MPS * duration_s, advance_m) if rolls else 0.0
        turn, is_plain = (yaw_rad, 0.0, 0.0), False
        if shift and shift.yaw_doubt_rad < _VAGUE_RAD_S * duration_s:
            turn, is_plain = (shift.yaw_rad, shift.pitch_rad, shift.roll_rad), True
        floor = floor_move(before, after, view, turn, tried_m, nose) if tried_m else None
        floor_m = floor.metres if floor and floor.clearness > CLEAR else None
        believes = self._belief > 0.5
        return Glance(
            duration_s,
            expected_m,
            shift,
            is_plain,
            tracks.share,
            tracks.level_share,
            floor_m,
            believes,
            yaw_rad,
            terms,
        )

    def move(self, glance: Glance, time_s: float, *, is_held: bool, is_free: bool) -> None:
        """Add a glance up. Only a car that ``is_free`` of anything in its way is learned from."""
        self._time_s, shift = time_s, glance.shift
        is_driven = abs(glance.expected_m) >= _ROLLING_MPS * glance.duration_s
        self._pushed_mps = 0.0 if is_driven else _pushed_mps(glance)
        if not (glance.expected_m or self._pushed_mps):
            return  # A car that doesn't roll doesn't turn, whatever passes before it.
        teaches = is_driven and is_free and not is_held
        yaw_rad = 0.0 if is_held else glance.expected_yaw_rad
        if shift:
            metres = abs(glance.expected_m)
            doubt_rad = shift.yaw_doubt_rad + _LOST_RAD_M * metres * (1 - glance.followed)
            own_rad = _COMMANDS_RAD_M * metres + self.turns.doubt_rad(glance.terms)
            trust = own_rad**2 / (own_rad**2 + doubt_rad**2) if is_driven else 1.0
            yaw_rad += trust * (shift.yaw_rad - yaw_rad)
            if teaches and shift.advance_m * glance.expected_m > 0:
                self.turns.learn(glance.terms, shift.yaw_rad, doubt_rad + _COMMANDS_RAD_M * metres)
                self._learn_tilt(shift, metres)
        if teaches:
            self._learn_speed(glance)
        self._heading_rad += yaw_rad / self._yaw_scale

    def reading(self, now_s: float, *, is_held: bool) -> tuple[float, float]:
        """Return the speed and the heading now, which the newest frame is too old to show."""
        if is_held or self._time_s == math.inf:
            return 0.0, math.remainder(self._heading_rad, math.tau)
        until_s = now_s - self._obeys_after_s
        told_mps = self.commanded.metres(until_s - 0.02, until_s) / 0.02
        since_rad = self.turns.turn_rad(self._turn_terms(self._time_s, now_s + self._delay_s))
        heading_rad = math.remainder(self._heading_rad + since_rad / self._yaw_scale, math.tau)
        return self._pushed_mps or self._share * told_mps, heading_rad

    @property
    def _yaw_scale(self) -> float:
        gain = self.turns.gain
        is_turned = gain < 0 and None in (
            self._config.camera.mirrored,
            self._config.camera.upside_down,
        )
        size = 1.0 if self._knows_width else max(abs(gain), _LEAST_GAIN)
        return -size if is_turned else size

    def _turn_terms(self, start_s: float, end_s: float) -> Values:
        late_s = self._obeys_after_s + max(self._delay_s - _USUAL_DELAY_S, 0.0)
        return self.commanded.turn_terms(start_s - late_s, end_s - late_s)

    def _learn_speed(self, glance: Glance) -> None:
        duration_s, metres = glance.duration_s, abs(glance.expected_m)
        share = (glance.floor_m or 0.0) / glance.expected_m
        is_steady = self._last_share / _STEADY < share < self._last_share * _STEADY
        is_sound = is_steady and _LEAST_SHARE < share < _MOST_SHARE
        self._last_share = share or self._last_share
        if share:
            self._belief = toward(self._belief, is_sound, duration_s / _BELIEF_S)
        if not (is_sound and glance.believes_floor):
            self._share = toward(self._share, 1.0, duration_s / _FORGETS_S)
            return
        if self._config.camera.height_m is None or not self._config.camera.exact:
            self._scale_m = min(self._scale_m + metres, _SCALE_M)
            change = share ** -(metres / self._scale_m)
            height_m = min(max(self.view.height_m * change, 0.03), 0.6)
            share *= height_m / self.view.height_m
            self._last_share, self.view = share, self.view._replace(height_m=height_m)
        self._share = toward(self._share, share, duration_s / _FOLLOWS_S)

    def _learn_tilt(self, shift: Shift, metres: float) -> None:
        """A car can't pitch one way for ever, so one that seems to is misjudging its horizon."""
        camera = self._config.camera
        if (camera.tilt_deg is not None and camera.exact) or abs(shift.advance_m) > 2 * metres:
            return
        self._tilt_m = min(self._tilt_m + abs(shift.advance_m), _TILT_M)
        most_rad = abs(shift.advance_m)
        pitch_rad = min(max(shift.pitch_rad, -most_rad), most_rad)
        step_rad = math.copysign(2.0, shift.advance_m) * pitch_rad / self._tilt_m
        tilt_rad = min(max(self.view.tilt_rad - step_rad, _TILTS_RAD[0]), _TILTS_RAD[1])
        self.view = self.view._replace(tilt_rad=tilt_rad)


def _pushed_mps(glance: Glance) -> float:
    """Return the speed of a car that isn't driven, if the whole scene moves as it would then."""
    shift, metres = glance.shift, glance.floor_m or 0.0
    if not shift or abs(metres) < _PUSHED_MPS / 2 * glance.duration_s:
        return 0.0
    is_rigid = shift.misfit < _RIGID and glance.followed > _NEARLY_ALL
    can_steer_so = abs(shift.yaw_rad) < _TIGHTEST_RAD_M * abs(metres)
    return metres / glance.duration_s if is_rigid and can_steer_so else 0.0


def toward(value: float, target: float, lags: float) -> float:
    """Return the value after it has followed the target for so many times its lag."""
    return target + (value - target) * math.exp(-lags)
