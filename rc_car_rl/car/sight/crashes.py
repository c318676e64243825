"""Telling a crash from what the picture does while the car is told to drive."""

import math
from collections import deque
from collections.abc import Sequence
from statistics import median

import numpy as np

from rc_car_rl.car.sight.odometry import Glance, toward
from rc_car_rl.car.sight.shift import USUAL_RANGE_M

_STILL_S, _EARLIER_S, _SWERVE_S = 0.25, 1.0, 0.15
_KEPT_GLANCES = 64
# A pace is how fast things come nearer, where 1 is the commanded speed among things at the usual
# range. A still picture's is under the first of these, or under the second and a sudden fall.
_STILL_PACE, _CREEPING_PACE, _SUDDEN = 0.025, 0.3, 0.25
_WAVERING = 0.35  # of the glances show no advance at all
# A stop is plain where things were near. The far side of a hall needs a longer look. Both
# times are for each second of ``stuck_s``.
_NEAR_PACE, _LONGER_LOOK_S = 0.6, 0.55
_FLOOR_PACE, _SLIDING_PACE, _FULL_SPEED = 0.3, 0.6, 0.25
_SHAKE_RAD, _STEERED_RAD_S = 0.1, 0.2
_FOLLOWED = 0.6
_FEWEST_DITHERS, _ADVANCING = 10, 0.45  # glances, and the share of them
# A swerve is a turn that the steering did not ask for, by so many of its usual scatter.
_SCATTERS, _LEAST_SWERVE_RAD = 5.0, 0.06
_FIRST_SCATTER_RAD_M, _SCATTER_S = 0.25, 8.0
_MOST_SCATTER_RAD_M = 0.2  # A car that drifts, or whose frames come unevenly, swerves all the time.
_OF_THE_SWING, _OVERSTEER = 0.15, 0.3
_LOOMING = 2.0  # a second: a wall that comes nearer so fast slides past as if the car had turned


class PictureCrashes:
    """It takes each glance of a drive in one direction. ``restart`` begins the next drive."""

    def __init__(self, stuck_s: float) -> None:
        self._stuck_s = stuck_s
        self._scatter_rad_m, self._scatter_s = _FIRST_SCATTER_RAD_M, 0.5
        self.restart()

    def restart(self) -> None:
        self._glances: deque[Glance] = deque(maxlen=_KEPT_GLANCES)
        self._moved_s = self.still_s = self.unseen_s = self._earlier_pace = 0.0
        self._alarmed_s = math.inf  # so long ago
        self.is_still = self.has_swerved = self.is_sliding = self._gets_nowhere = False

    @property
    def has_moved(self) -> bool:
        return self._moved_s >= _STILL_S

    @property
    def is_free(self) -> bool:
        """Say whether the car has lately gone as it was told, so that it may be learned from."""
        return self._alarmed_s > _EARLIER_S

    @property
    def is_stuck(self) -> bool:
        """A car that has not yet moved may only be slow to start."""
        needed_s = self._stuck_s
        if self.has_moved:
            needed_s *= _STILL_S if self._earlier_pace > _NEAR_PACE else _LONGER_LOOK_S
        has_stood = self.is_still and self.still_s >= needed_s - 0.01
        return self.is_sliding or has_stood or self._gets_nowhere

    def take(self, glance: Glance, turn_doubt_rad: float) -> None:
        """``turn_doubt_rad`` is how far off the glance's expected yaw may be."""
        self._glances.append(glance)
        recent = self._last(_STILL_S)
        if not self.still_s:
            self._earlier_pace = _pace(self._last(_STILL_S + _EARLIER_S)[len(recent) :]) or 0.0
        self.is_still = self._stands(recent)
        if self.is_still:
            self.still_s = max(self.still_s + glance.duration_s, _seconds(recent))
        else:  # One jerk of a car that is held doesn't start the count again.
            self.still_s = max(min(self.still_s, self._stuck_s) - 2 * glance.duration_s, 0.0)
        floor_moves = (_floor_pace(glance) or 0.0) > _FLOOR_PACE
        change_s = -2 * glance.duration_s if floor_moves or glance.is_plain else glance.duration_s
        self.unseen_s = max(min(self.unseen_s, self._stuck_s) + change_s, 0.0)
        if not self.still_s and (floor_moves or (_pace([glance]) or 0.0) > 4 * _STILL_PACE):
            self._moved_s += glance.duration_s
        self.is_sliding = self._slides()
        self._gets_nowhere = self.has_moved and self._dithers(self._last(self._stuck_s))
        self.has_swerved = self._swerves(turn_doubt_rad)
        is_alarmed = self.is_stuck or self.has_swerved
        self._alarmed_s = 0.0 if is_alarmed else self._alarmed_s + glance.duration_s

    @property
    def _is_steady(self) -> bool:
        return self._scatter_rad_m < _MOST_SCATTER_RAD_M

    def _last(self, duration_s: float) -> list[Glance]:
        """Return the glances that cover so long, the newest first."""
        found = []
        for glance in reversed(self._glances):
            found.append(glance)
            if (duration_s := duration_s - glance.duration_s) < 0.01:
                break
        return found

    def _stands(self, recent: Sequence[Glance]) -> bool:
        """A shaking picture stands too, since it goes back as often as forward."""
        pace = _pace(recent)
        if pace is None or _seconds(recent) < _STILL_S - 0.01 or _turns(recent):
            return False
        if len(recent) == 1 and len(self._last(2 * recent[0].duration_s)) > 3:
            return False  # One leap over lost frames shows little, and more frames are coming.
        if median(glance.followed for glance in recent) < _FOLLOWED:
            return False
        floors = [floor for floor in map(_floor_pace, recent) if floor is not None]
        if floors and median(floors) > _FLOOR_PACE:
            return False
        # The far side of a hall comes nearer slowly, but steadily.
        wavers = sum((_pace([glance]) or 0.0) <= 0 for glance in recent) >= _WAVERING * len(recent)
        sudden = _SUDDEN * self._earlier_pace * (2.0 if wavers else min(self._earlier_pace, 1.0))
        floor_stands = 2 * len(floors) > len(recent) and recent[0].believes_floor
        return abs(pace) < max(_STILL_PACE, sudden if floor_stands else min(sudden, _CREEPING_PACE))

    def _dithers(self, recent: Sequence[Glance]) -> bool:
        """A faint wall shows too much to be bare and too little to stand, but never an advance."""
        if len(recent) < _FEWEST_DITHERS or _seconds(recent) < self._stuck_s - 0.01:
            return False
        if median(g.followed for g in recent) >= _FOLLOWED or not any(g.shift for g in recent):
            return False
        advances = sum(
            max(_pace([g]) or 0.0, (_floor_pace(g) or 0.0) - _SLIDING_PACE) > 0 for g in recent
        )
        return advances < _ADVANCING * len(recent) and not _turns(recent)

    def _slides(self) -> bool:
        """The floor has lost most of its speed at once, though a wall may still stream by."""
        look_s = _STILL_S if self._is_steady else _LONGER_LOOK_S
        recent = self._last(look_s)
        earlier = self._last(look_s + _EARLIER_S)[len(recent) :]
        paces = [pace for pace in map(_floor_pace, recent) if pace is not None]
        is_slow = sum(pace < _SLIDING_PACE for pace in paces) >= 0.6 * len(recent)
        if self.is_sliding or not (is_slow and earlier):
            return self.is_sliding and is_slow
        if not self._is_steady and (_pace(recent) is None or _turns(recent)):
            return False  # The floor's match depends on the turn, which is in doubt on such a car.
        fast = [g for g in earlier if abs((_floor_pace(g) or 0.0) - 1) < _FULL_SPEED]
        was_fast = sum(glance.believes_floor for glance in fast) >= 0.6 * len(earlier)
        # Where carpet gives way to a polished floor, only the floor seems to stop.
        return was_fast and not _pace_above(recent) > 0.6 * _pace_above(earlier)

    def _swerves(self, turn_doubt_rad: float) -> bool:
        """A wall turns a car that scrapes along it, or keeps it from turning."""
        recent = self._last(_SWERVE_S)
        shifts = [g.shift for g in recent if g.shift and g.is_plain]
        if not self.has_moved or len(shifts) < len(recent):
            return False
        if median(shift.closing for shift in shifts) > _LOOMING * recent[0].duration_s:
            return False
        # A lost frame makes one glance's turn wrong, and no wall does that.
        swerves_rad = [s.yaw_rad - g.expected_yaw_rad for s, g in zip(shifts, recent, strict=True)]
        swerve_rad = abs(median(swerves_rad)) * len(recent)
        metres = abs(sum(glance.expected_m for glance in recent))
        doubt_rad = sum(shift.yaw_doubt_rad for shift in shifts) + len(recent) * turn_doubt_rad
        # While the steering swings, a little more or less delay makes a great difference.
        swing_rad = float(np.std(np.sum([glance.terms[:-1] for glance in recent], 0)))
        usual_rad = math.hypot(
            self._scatter_rad_m * metres, doubt_rad / 2, _OF_THE_SWING * swing_rad
        )
        duration_s = recent[0].duration_s if self.is_free else 0.0
        self._scatter_s = min(self._scatter_s + duration_s, _SCATTER_S)
        scatter_rad_m = min(swerve_rad / metres, 4 * self._scatter_rad_m) + 1e-3
        self._scatter_rad_m = toward(
            self._scatter_rad_m, scatter_rad_m, duration_s / self._scatter_s
        )
        allowed_rad = max(_SCATTERS * usual_rad, _LEAST_SWERVE_RAD)
        return self._is_steady and swerve_rad > max(
            allowed_rad, self._leeway_rad(recent, swerves_rad)
        )

    def _leeway_rad(self, recent: Sequence[Glance], swerves_rad: list[float]) -> float:
        """A car turns by its true speed, which lags a change, and tyres may bite in a bend."""
        asked_rad = sum(glance.expected_yaw_rad for glance in recent)
        speeds_mps = [abs(g.expected_m) / g.duration_s for g in self._last(_LONGER_LOOK_S)]
        share = 1 - min(speeds_mps) / max(speeds_mps)
        if asked_rad * sum(swerves_rad) > 0:
            share += _OVERSTEER
        return _LEAST_SWERVE_RAD + share * abs(asked_rad)


def _seconds(glances: Sequence[Glance]) -> float:
    return sum(glance.duration_s for glance in glances)


def _pace(glances: Sequence[Glance]) -> float | None:
    paces = [USUAL_RANGE_M * g.shift.closing / g.expected_m for g in glances if g.shift]
    return median(paces) if 2 * len(paces) > len(glances) else None


def _pace_above(glances: Sequence[Glance]) -> float:
    paces = [g.shift.closing_above / g.expected_m for g in glances if g.shift]
    return median([pace for pace in paces if not math.isnan(pace)] or [math.nan])


def _floor_pace(glance: Glance) -> float | None:
    return None if glance.floor_m is None else glance.floor_m / glance.expected_m


def _turns(glances: Sequence[Glance]) -> bool:
    """Say whether the picture pans further than it would shake, or as the steering asks."""
    seen, asked = np.array([(g.shift.yaw_rad, g.expected_yaw_rad) for g in glances if g.shift]).T
    is_steered = abs(asked).sum() > _STEERED_RAD_S * _seconds(glances)
    obeys = is_steered and ((seen - asked) ** 2).sum() < 0.3 * (asked**2).sum()
    return bool(obeys or np.ptp(np.append(0.0, seen.cumsum())) > _SHAKE_RAD)
