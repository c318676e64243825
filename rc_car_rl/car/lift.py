"""Detects from the accelerometer that a person has picked the car up."""

import math

from rc_car_rl.core.car import SECOND_NS
from rc_car_rl.core.config.profile import GRAVITY_MPS2
from rc_car_rl.core.config.sections import DetectConfig

_SMOOTH_S, _TILTED_S = 0.1, 0.3
_RESTING_S, _FORGET_S, _RISING_S = 3.0, 0.5, 0.1
# A moving car also rises where a ramp begins.
_RISE_STANDING_MPS, _RISE_MOVING_MPS, _LEVEL_MPS2 = 0.3, 0.5, 1.5
# An arm lifts no harder, and a knock counts for no more.
_HARDEST_MPS2 = 5.0
_LONGEST_GAP_S = 0.25


class LiftDetector:
    """A lifted car tilts more than on any ramp, or it rises with no slope under it."""

    def __init__(self, config: DetectConfig) -> None:
        self._config = config
        self._time_ns = 0
        self._level, self._up = 0.0, GRAVITY_MPS2
        self._resting: tuple[float, float] | None = None
        self._tilted_s = self._rising_s = self._rise_mps = 0.0
        self.is_seen_lifted = False  # by the picture, on a car with nothing to feel it by

    @property
    def is_lifted(self) -> bool:
        return self.is_felt or self.is_seen_lifted

    @property
    def is_felt(self) -> bool:
        config = self._config
        # A car that has rolled over has crashed, so the flip's detector gets to speak first.
        needed_s = _TILTED_S + (config.flip_s if self._up < config.flip_mps2 else 0.0)
        is_felt = self._tilted_s >= needed_s or self._rising_s >= _RISING_S
        return config.lift_deg < 90 and is_felt

    def feel(self, level_mps2: float, up_mps2: float, time_ns: int, *, is_standing: bool) -> None:
        elapsed_s = min((time_ns - self._time_ns) / SECOND_NS, _LONGEST_GAP_S)
        self._time_ns = time_ns
        self._level = _follow(self._level, level_mps2, elapsed_s, _SMOOTH_S)
        self._up = _follow(self._up, up_mps2, elapsed_s, _SMOOTH_S)
        self._tilted_s = self._tilted_s + elapsed_s if self._is_tilted() else 0.0

        upward_mps2 = self._upward_mps2(math.hypot(level_mps2, up_mps2), up_mps2, elapsed_s)
        self._rise_mps = _follow(self._rise_mps, upward_mps2 * _FORGET_S, elapsed_s, _FORGET_S)
        if is_standing:
            is_rising = self._rise_mps > _RISE_STANDING_MPS
        else:
            is_rising = self._rise_mps > _RISE_MOVING_MPS and self._level < _LEVEL_MPS2
        self._rising_s = self._rising_s + elapsed_s if is_rising else 0.0

    def _is_tilted(self) -> bool:
        """A hard turn adds a level part but leaves the upward one, and a jump takes both away."""
        lift_rad = math.radians(self._config.lift_deg)
        has_lost_up = abs(self._up) < GRAVITY_MPS2 * math.cos(lift_rad)
        return has_lost_up and self._level > 0.8 * GRAVITY_MPS2 * math.sin(lift_rad)

    def _upward_mps2(self, size: float, up: float, elapsed_s: float) -> float:
        """A slope changes only the upward part, and a knock only the size. A lift adds to both."""
        # What it felt on its back would make the next knock pass for a lift.
        if abs(size - GRAVITY_MPS2) < _HARDEST_MPS2 and up > self._config.flip_mps2:
            was_size, was_up = self._resting or (size, up)
            self._resting = (
                _follow(was_size, size, elapsed_s, _RESTING_S),
                _follow(was_up, up, elapsed_s, _RESTING_S),
            )
        resting_size, resting_up = self._resting or (size, up)
        return max(-_HARDEST_MPS2, min(size - resting_size, up - resting_up, _HARDEST_MPS2))


def _follow(value: float, target: float, elapsed_s: float, lag_s: float) -> float:
    return target + (value - target) * math.exp(-elapsed_s / lag_s)
