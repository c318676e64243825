"""All that a car's pictures and its commands tell together. It sees only pixels and times."""

import math

from rc_car_rl.car.detect import DRIVING_MPS
from rc_car_rl.car.sight.crashes import PictureCrashes
from rc_car_rl.car.sight.handling import PictureHandling
from rc_car_rl.car.sight.odometry import Glance, PictureOdometry
from rc_car_rl.car.sight.picture import Grey, Picture
from rc_car_rl.core.config.sections import Config

SHORTEST_GAP_S = 0.03  # A frame that follows another sooner is left out.
_LONGEST_GAP_S = 0.6
_JUDGED_MPS = 0.15
_BLANK_S = 0.34
# A picture fades if it has lost this share of its brightness a second, for so long, and is so dim.
_FADE_RATE, _FADE_S, _DIM_LEVEL = 0.2, 0.14, 64
# Many an ESC pauses before it reverses, so the picture gets this long to show that it has.
_REVERSES_IN_S, _BACKING_MPS = 0.5, 0.12


class Sight:
    """Give it each command with ``drive`` and each frame with ``see``, on one clock."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.odometry = PictureOdometry(config)
        self.crashes = PictureCrashes(config.detect.stuck_s)
        self.handling = PictureHandling(config.detect)
        self._picture: Picture | None = None
        self.seen_s = -math.inf  # when the newest frame was
        self._driven_s = math.inf  # since when the car has been told to move, with no frame
        self._way = 0.0
        self._awaits_reverse_s = 0.0  # for so long yet
        self._is_blacked_out = self._is_blank = False
        self._fading_s = 0.0
        self._is_shaded = False  # by something dark that the car has driven up to

    @property
    def is_driving(self) -> bool:
        return self.odometry.commanded.told_mps >= DRIVING_MPS

    @property
    def is_stuck(self) -> bool:
        """Say whether the picture stands, or a bare or dark thing has filled it, on a drive."""
        crashes = self.crashes
        is_walled = crashes.has_moved and self._has_lost_sight and not self._is_blacked_out
        return (
            self.is_driving and self._way > 0 and (crashes.is_stuck or is_walled or self._is_shaded)
        )

    @property
    def is_jolted(self) -> bool:
        return self.is_driving and self._way > 0 and self.crashes.has_swerved

    def is_blind(self, now_s: float) -> bool:
        """Say whether the picture is too dark, bare or old to tell a crash by."""
        is_old = now_s - self._driven_s > self._config.car.stale_s
        is_dark = bool(self._picture and self._picture.is_dark) and not self._is_shaded
        return is_old or self._is_blank or is_dark

    def reading(self, now_s: float) -> tuple[float, float]:
        """Return the speed and the heading."""
        self.odometry.commanded.advance(now_s)
        is_pausing = self._awaits_reverse_s > 0 and self.odometry.commanded.speed_mps < 0
        is_held = self._is_held or is_pausing or self.is_blind(now_s)
        return self.odometry.reading(now_s, is_held=is_held)

    def drive(self, steer_rad: float, speed_mps: float, now_s: float) -> None:
        was_driving = self.is_driving
        self.odometry.commanded.tell(steer_rad, speed_mps, now_s)
        if self.is_driving and not was_driving:
            self.crashes.restart()
            self._is_shaded = False  # If backing away brought no light, the dark is a fault.
        if speed_mps > 0:
            self._awaits_reverse_s = _REVERSES_IN_S
        if abs(speed_mps) >= DRIVING_MPS:
            self._driven_s = min(self._driven_s, now_s)

    def see(self, grey: Grey, time_s: float) -> Glance | None:
        """Take a frame, and return what it showed beside the one before, if that was recent."""
        if time_s - self.seen_s < SHORTEST_GAP_S:
            return None
        odometry, before, after = self.odometry, self._picture, Picture(grey)
        odometry.commanded.advance(time_s)
        start_s, self.seen_s, self._picture = self.seen_s, time_s, after
        self._driven_s = time_s if abs(odometry.commanded.told_mps) >= DRIVING_MPS else math.inf
        if not before or before.size != after.size or time_s - start_s > _LONGEST_GAP_S:
            self.crashes.restart()
            self.handling.lose_track()
            self._is_shaded &= after.is_dark
            return None
        glance = odometry.glance(before, after, start_s, time_s)
        is_judged = abs(glance.expected_m) >= _JUDGED_MPS * glance.duration_s
        way = math.copysign(is_judged, glance.expected_m)
        if way != self._way:
            self.crashes.restart()
        self._way = way
        self._await_reverse(glance)
        if is_judged:
            self.crashes.take(glance, odometry.turns.doubt_rad(glance.terms))
        has_faded = self._note_fading(glance, before, after)
        self._note_blankness(glance, before, after, has_faded=has_faded)
        odometry.move(glance, time_s, is_held=self._is_held, is_free=self.crashes.is_free)
        self.handling.take(glance, before, after, odometry.view)
        return glance

    @property
    def _is_held(self) -> bool:
        crashes = self.crashes
        is_walled = self._way > 0 and (self._has_lost_sight or self._is_shaded)
        return bool(crashes.still_s) or crashes.is_sliding or is_walled or self.handling.is_flipped

    @property
    def _has_lost_sight(self) -> bool:
        """A picture that is only blurred gets longer than one that is bare."""
        unseen_s = self.crashes.unseen_s
        is_bare = unseen_s >= _BLANK_S and self._picture is not None and self._picture.is_faint
        return is_bare or unseen_s >= self._config.detect.stuck_s

    def _await_reverse(self, glance: Glance) -> None:
        if self._awaits_reverse_s <= 0 or self.odometry.commanded.told_mps >= 0:
            return
        self._awaits_reverse_s -= glance.duration_s
        if self._way < 0:
            shown_m = glance.shift.advance_m if glance.shift and glance.is_plain else 0.0
            if (glance.floor_m or shown_m) < -_BACKING_MPS * glance.duration_s:
                self._awaits_reverse_s = 0.0
            self.crashes.restart()  # The pause is not being stuck.

    def _note_fading(self, glance: Glance, before: Picture, after: Picture) -> bool:
        """Return whether the picture was fading already, as it isn't when a light goes out."""
        has_faded = self._fading_s >= _FADE_S and before.brightness < _DIM_LEVEL
        if after.is_dark and not before.is_dark:
            goes_forward = self.is_driving and self._way > 0 and self.crashes.has_moved
            self._is_shaded = has_faded and goes_forward
        self._is_shaded &= after.is_dark
        fades = after.brightness < before.brightness * (1 - _FADE_RATE * glance.duration_s)
        change_s = glance.duration_s if fades else -glance.duration_s
        self._fading_s = min(max(self._fading_s + change_s, 0.0), 2 * _FADE_S)
        return has_faded

    def _note_blankness(
        self, glance: Glance, before: Picture, after: Picture, *, has_faded: bool
    ) -> None:
        if glance.is_plain:
            self._is_blacked_out = self._is_blank = False
            return
        # A wall fills the picture little by little, so what does it at once is something else.
        self._is_blacked_out |= after.is_blank and not (before.is_faint or has_faded)
        if self.is_driving and self._has_lost_sight and not self.is_stuck:
            self._is_blank = True
