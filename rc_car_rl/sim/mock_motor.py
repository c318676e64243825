"""The mock's ESC and motor, as its profile describes them."""

from enum import Enum, auto

from rc_car_rl.core.config.profile import Profile


class _Esc(Enum):
    FORWARD = auto()
    BRAKING = auto()
    MAY_REVERSE = auto()


class MockMotor:
    """It ignores less than ``least_mps``, and may need a second pulse to reverse."""

    def __init__(self, profile: Profile) -> None:
        self._profile, self._esc = profile, _Esc.FORWARD
        self._needs_pulses = profile.reverse == "second_pulse" and not profile.pwm

    def speed_mps(self, asked_mps: float) -> float:
        """Take what the ESC is asked for now, and return the speed that it drives at."""
        if asked_mps > 0:
            self._esc = _Esc.FORWARD
        elif asked_mps < 0 and self._esc is _Esc.FORWARD:
            self._esc = _Esc.BRAKING
        elif not asked_mps and self._esc is _Esc.BRAKING:
            self._esc = _Esc.MAY_REVERSE
        is_braking = self._needs_pulses and self._esc is _Esc.BRAKING
        if is_braking or abs(asked_mps) < self._profile.least_mps:
            return 0.0
        return min(max(asked_mps, -self._profile.max_speed_mps), self._profile.max_speed_mps)
