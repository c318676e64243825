"""When a battery counts as low."""

import math

from rc_car_rl.core.car import to_ns

_SAG_S = 1.0
_RECOVERED = 1.05


class Battery:
    """A pack sags under load and recovers at rest, and the car must not stutter on that."""

    def __init__(self, low_v: float) -> None:
        self._low_v = low_v
        self._sagging_ns = math.inf
        self.is_low = False
        self.question = ""  # what the owner must settle, while the pack's size is ambiguous

    def measure(self, volts: float, time_ns: int) -> None:
        self._sagging_ns = min(self._sagging_ns, time_ns) if volts < self._low_v else math.inf
        sagged = time_ns - self._sagging_ns >= to_ns(_SAG_S)
        self.is_low = sagged or (self.is_low and volts < self._low_v * _RECOVERED)
