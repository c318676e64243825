"""After a collision the car may only back up, and only so far. So may a planner at any time."""

from rc_car_rl.car import reasons
from rc_car_rl.core.config.sections import GateConfig

_BACKED_AWAY_M = 0.05


class ReverseLimit:
    """A direction is any number whose sign says forward or back."""

    def __init__(self, config: GateConfig) -> None:
        self._config = config
        self._direction = 0.0
        self._was_hit = self.hit_behind = False
        self.clear()

    def clear(self) -> None:
        """Forget the crash, since the car has driven on or a person says that it is free."""
        self._owed_m = self._reversed_m = self._reversed_s = 0.0
        self._bounded = self._last_moved_back = False

    def update(self, hit: bool, speed_mps: float, elapsed_s: float) -> None:
        if self._direction < 0:
            # Before the car has moved, a flag that rises is still the crash in front.
            self.hit_behind |= hit and not self._was_hit and self._owed_m <= 0
            self._owed_m -= abs(speed_mps) * elapsed_s
            self._reversed_m += abs(speed_mps) * elapsed_s
            self._reversed_s += elapsed_s
        if hit and not self._last_moved_back:
            self._crash()
        self._was_hit = hit

    def refusal(self, direction: float) -> str:
        """Return why the car may not go this way, or nothing where it may."""
        if direction >= 0:
            self.hit_behind = False
            if direction > 0 and self._was_hit:
                self._crash()
            return reasons.COLLISION if self._owed_m > 0 else ""
        config = self._config
        if self.hit_behind:
            return reasons.OBSTACLE_BEHIND
        spent = self._reversed_s >= config.max_reverse_s or self._reversed_m >= config.max_reverse_m
        return reasons.REVERSE_LIMIT if self._bounded and spent else ""

    def drove(self, direction: float) -> None:
        self._direction = direction
        if direction > 0:
            self.clear()
        elif direction < 0:
            self._last_moved_back = True

    def bound(self) -> None:
        """Limit reversing from now until the car next drives forward."""
        if not self._bounded:
            self._reversed_m = self._reversed_s = 0.0
        self._bounded = True

    def _crash(self) -> None:
        self.bound()
        self._owed_m = _BACKED_AWAY_M
