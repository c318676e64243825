"""Finding what makes the car cruise, rung by rung, in moves that a dead sensor can't make long."""

from collections.abc import Iterator

from rc_car_rl.core.car import Command
from rc_car_rl.setup.blocks import MOTORS
from rc_car_rl.setup.moves import MOVING_MPS, Mover

FURTHEST_M = 1.1
_RUNG_S, _MOST_STILL_RUNGS, _MOST_MOVING_RUNGS = 0.9, 4, 4
_MOTOR_RUNG, _SPEED_RUNG_MPS, _FIRST_MPS = 0.015, 0.07, 0.18
_MOST_FOR_LOAD = 0.2  # The floor takes up to this much more motor than blocks do.
_SMALL_GAIN_MPS, _SPREAD_MPS = 0.07, 0.15


class Creep:
    """It goes one way: ``sign`` is 1 or -1. ``on_blocks`` is the level that turned the wheels."""

    def __init__(self, mover: Mover, sign: int, on_blocks: float) -> None:
        self._mover, self._sign, gate = mover, sign, mover.config.gate
        if mover.takes_motor:
            self._rung, self._top = _MOTOR_RUNG, min(gate.max_motor, on_blocks + _MOST_FOR_LOAD)
            self._stood = max((n for n in MOTORS if n < on_blocks), default=_MOTOR_RUNG)
        else:
            self._rung, self._top = _SPEED_RUNG_MPS, gate.max_speed_mps
            self._stood = _FIRST_MPS - _SPEED_RUNG_MPS
        self.level = 0.0  # at which the car cruises, once that is found

    @property
    def is_spent(self) -> bool:
        """Return whether the car has stood still at the most that it may be given."""
        return self._stood >= self._top

    def plan(self, cruise_mps: float) -> Iterator[Command]:
        """Go on from the most that has not moved the car."""
        mover, self.level = self._mover, 0.0
        for _ in range(_MOST_STILL_RUNGS):
            level = min(self._stood + self._rung, self._top)
            yield from mover.hold(self._sign * level, _RUNG_S)
            if mover.speed_mps > MOVING_MPS:
                yield from self._speed_up(level, cruise_mps)
                return
            self._stood = level

    def _speed_up(self, level: float, cruise_mps: float) -> Iterator[Command]:
        """Go on past the cruise while that is slow, since the motor's line takes two speeds."""
        mover, rung, first_mps = self._mover, self._rung, self._mover.speed_mps
        self.level, is_cruising = level, first_mps >= cruise_mps
        for _ in range(_MOST_MOVING_RUNGS - 1):
            before_mps = mover.speed_mps
            has_line = not mover.takes_motor or before_mps > first_mps + _SPREAD_MPS
            if (is_cruising and has_line) or before_mps > 1.4 * cruise_mps or level >= self._top:
                return
            level = min(level + rung, self._top)
            for request in mover.hold(self._sign * level, _RUNG_S):
                if mover.metres > FURTHEST_M:
                    return
                yield request
            if not is_cruising:
                self.level, is_cruising = level, mover.speed_mps >= cruise_mps
            rung *= 2 if mover.speed_mps - before_mps < _SMALL_GAIN_MPS else 1
