"""What the car does when no way ahead is clear: stop, and turn round in several moves."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Pace
from rc_car_rl.core.view import Values
from rc_car_rl.policy.braking import room_needed_m, speed_for
from rc_car_rl.policy.ground import Care, Ground
from rc_car_rl.policy.hazard_map import BLOCKED, MOVED

_STILL_MPS, _NUDGE_MPS = 0.15, 0.3
_CLEAR_M = 2.2  # with so much room on its best plan, the car drives on
_DEAD_END_M = 1.1  # with less room on its best plan, the car is about to be stopped
_AWAY_M = 3.0  # after so far, another stop is another matter
_LEAST_BACKUP_M, _LONGEST_BACKUP_M = 0.15, 1.5
_STALLED_S, _IDLE_M = 1.0, 0.04
_MOST_LEGS = 24
_USED_SHARE = 0.7  # of the room in a turn, where things come into view late
_TRY_AGAIN_S = 3.0
# These are shares of full lock towards the turn, in the order that they are tried.
_BACKING_LOCKS = np.linspace(-1, 1, 9)
_TURNING_LOCKS = np.array((1, 0.5))
_SURE_FROM, _MOVED_FROM = 0.7, 0.2
_PAST_THE_ROOM_M, _THING_M = 0.15, 0.3
_CHECK_M, _CHECKS_A_PLACE, _PLACE_M = 0.8, 2, 1.0


@dataclass(frozen=True)
class Manoeuvre:
    """One leg of a way out. It lingers for a few metres, so that a new stop turns the same way."""

    pace: Pace
    side: int  # 1 for a turn to the left
    legs: int = 0  # before this one
    metres: float = 0.0  # of this leg, and so on
    seconds: float = 0.0
    idle_legs: int = 0  # in a row, in which the car did not move
    is_tight: bool = False  # once that has happened both ways

    def then(self, pace: Pace) -> "Manoeuvre":
        idle_legs = self.idle_legs
        if self.pace in (Pace.BACKING, Pace.TURNING):
            idle_legs = idle_legs + 1 if self.metres < _IDLE_M else 0
        legs, is_tight = self.legs + (pace is Pace.BACKING), self.is_tight or idle_legs >= 2
        return Manoeuvre(pace, self.side, legs, idle_legs=idle_legs, is_tight=is_tight)


class Move(NamedTuple):
    """What to do in this step. With no speed, the car follows its plan."""

    manoeuvre: Manoeuvre | None
    steer_rad: float = 0.0
    speed_mps: float | None = None


@dataclass(frozen=True)
class WayOut:
    """The facts of one step, and the rule for each pace."""

    config: Config
    ground: Ground
    room_m: float  # on the best plan
    planned_rad: float
    speed_mps: float
    crawl_mps: float
    top_mps: float
    may_check: bool
    is_mapped: bool  # or else only the plan knows what lies ahead

    def move(self, manoeuvre: Manoeuvre | None) -> Move:
        if manoeuvre:
            metres = manoeuvre.metres + abs(self.ground.hazards.moved_m)
            seconds = manoeuvre.seconds + self.config.step_s
            return self._carry_on(replace(manoeuvre, metres=metres, seconds=seconds))
        if self.room_m >= max(_DEAD_END_M, self._needed_m):
            return Move(None)
        return self._cruise(Manoeuvre(Pace.CRUISING, self.ground.roomier_side()))

    @property
    def straight_ahead_m(self) -> Values:
        """Return the place of what a check would meet, since a check drives straight."""
        room_m = min(float(self.ground.rooms_m(np.zeros(1), 1)[0]), self.room_m)
        return self.ground.nose_m(room_m + _PAST_THE_ROOM_M)

    @property
    def _has_company(self) -> bool:
        """Say whether something near the car has moved there, and so may be a person."""
        return self.ground.strongest_near(self.ground.nose_m(0.0), MOVED, _PLACE_M) > _MOVED_FROM

    @property
    def _needed_m(self) -> float:
        return room_needed_m(self.crawl_mps, self.config)

    @property
    def _can_go_on(self) -> bool:
        return self.room_m >= self._needed_m

    def _carry_on(self, now: Manoeuvre) -> Move:
        rules = {
            Pace.CRUISING: self._cruise,
            Pace.STOPPING: self._stop,
            Pace.BACKING: self._back,
            Pace.TURNING: self._turn,
            Pace.CHECKING: self._check,
            Pace.STUCK: self._stand,
        }
        return rules[now.pace](now)

    def _cruise(self, now: Manoeuvre) -> Move:
        if not self._can_go_on:
            return self._stop(now.then(Pace.STOPPING))
        if self.room_m < _DEAD_END_M and not (now.is_tight or self._should_check()):
            # The longest path leads deepest into a dead end, so begin to turn while there is room.
            move = self._arc(now.then(Pace.TURNING), _TURNING_LOCKS, 1)
            if move:
                return move
        return Move(now if now.metres < _AWAY_M else None)

    def _stop(self, now: Manoeuvre) -> Move:
        if self.room_m >= _CLEAR_M:
            return Move(now.then(Pace.CRUISING))
        if self.speed_mps > _STILL_MPS or not now.seconds:
            return Move(now, self.planned_rad, 0.0)
        is_boxed_in = now.idle_legs >= 4 or now.legs >= _MOST_LEGS
        if self._should_check(is_boxed_in=is_boxed_in):
            return self._check(now.then(Pace.CHECKING))
        if is_boxed_in and self._can_go_on and now.legs < _MOST_LEGS:
            return Move(replace(now.then(Pace.CRUISING), idle_legs=0))
        return self._carry_on(now.then(Pace.STUCK if is_boxed_in else Pace.BACKING))

    def _back(self, now: Manoeuvre) -> Move:
        is_enough = now.metres >= (
            _LEAST_BACKUP_M if self.room_m >= _CLEAR_M else _LONGEST_BACKUP_M
        )
        is_stalled = now.seconds >= _STALLED_S and abs(self.speed_mps) < _STILL_MPS
        is_over = is_enough or is_stalled or not self.config.reset.backup_s
        move = None if is_over else self._arc(now, _BACKING_LOCKS, -1)
        return move or self._turn(now.then(Pace.TURNING))

    def _turn(self, now: Manoeuvre) -> Move:
        if self.speed_mps < -_STILL_MPS:
            return Move(now, self.planned_rad, 0.0)
        if self.room_m >= _CLEAR_M:
            return Move(replace(now.then(Pace.CRUISING), idle_legs=0))
        move = self._arc(now, _TURNING_LOCKS, 1) if now.metres <= _AWAY_M else None
        return move or self._stop(now.then(Pace.STOPPING))

    def _check(self, now: Manoeuvre) -> Move:
        is_late = now.seconds > _STALLED_S + _CHECK_M / self.crawl_mps
        if now.metres >= _CHECK_M or self._has_company or is_late or not self.may_check:
            return self._cruise(replace(now.then(Pace.CRUISING), idle_legs=0))
        return Move(now, 0.0, self.crawl_mps)

    def _stand(self, now: Manoeuvre) -> Move:
        if now.seconds >= _TRY_AGAIN_S:
            return self._cruise(Manoeuvre(Pace.CRUISING, -now.side, is_tight=True))
        return Move(now, 0.0, 0.0)

    def _should_check(self, *, is_boxed_in: bool = False) -> bool:
        if not self.may_check:
            return False
        hazards, place_m = self.ground.hazards, self.straight_ahead_m
        blocked = self.ground.strongest_near(place_m, BLOCKED, _THING_M)
        crashes, checks = (
            np.sum(np.linalg.norm(places - place_m, axis=1) < _PLACE_M)
            for places in (hazards.crashes, hazards.checks)
        )
        is_doubtful = is_boxed_in or blocked < _SURE_FROM
        is_allowed = not self._has_company and checks < _CHECKS_A_PLACE
        return bool(is_doubtful and is_allowed and not crashes)

    def _arc(self, now: Manoeuvre, locks: Values, way: int) -> Move | None:
        """Return a move at the first of those locks that has room, if any has.

        A car that has been unable to move gives up some margin, and inches along a step at a time.
        """
        config = self.config
        steers_rad = now.side * locks * config.action.max_steer_rad
        is_inching = now.is_tight and abs(self.speed_mps) < _STILL_MPS
        needed_m = min(self.crawl_mps * config.step_s if is_inching else self._needed_m, 1.0)
        for care in (Care.WARY, Care.USUAL, Care.SQUEEZING) if now.is_tight else (Care.WARY,):
            rooms_m = Ground(self.ground.hazards, config, care).rooms_m(steers_rad, way)
            if way > 0 and not self.is_mapped:
                rooms_m = np.minimum(rooms_m, self.room_m)
            if (has_room := rooms_m >= needed_m).any():
                first = has_room.argmax()
                brisk_mps = min(speed_for(_USED_SHARE * rooms_m[first], config), self.top_mps)
                speed_mps = max(brisk_mps, self.crawl_mps) if way > 0 else -self.crawl_mps
                return Move(now, float(steers_rad[first]), speed_mps)
        # A lidar's map is exact enough for a still shorter step, as slow as the car can go.
        nudge_mps = max(_NUDGE_MPS, config.car.profile.least_mps)
        has_room = rooms_m >= nudge_mps * config.step_s
        if is_inching and config.observation.has_scan and has_room.any():
            return Move(now, float(steers_rad[has_room.argmax()]), way * nudge_mps)
        return None
