"""The rules for when a battery counts as low."""

import math
from statistics import median

from rc_car_rl.core.car import to_ns
from rc_car_rl.core.config.sections import Config

# A socket with no pack in it reads about nothing.
UNPLUGGED_V = 1.0

# These are volts of one lithium cell. A full one may read over 4.2, and a high-voltage one 4.35.
_RUINED_V, _LOW_V, _NEARLY_FULL_V, _FULL_V, _HIGHEST_V = 3.2, 3.4, 4.15, 4.27, 4.4
_USUAL_CELLS = 1, 2, 3, 4, 5, 6, 8, 10, 12
# A pack that went low under load rests below so many times its low voltage.
_RESTED, _RESTED_IF_WORN = 1.13, _NEARLY_FULL_V / _LOW_V
_LASTING_NS, _RELAPSE_NS = to_ns(1.0), to_ns(120.0)


def gates_battery(config: Config) -> "Battery":
    """Return the battery that the gate guards.

    A car with a low-battery flag judges its own pack, unless the config names a voltage too.
    """
    has_flag = config.car.profile.sensors.battery_low
    return Battery(config.gate.min_battery_v or (-math.inf if has_flag else None))


class Battery:
    """A battery socket, and whichever pack is in it.

    With no ``low_v`` that is a lithium pack, whose cells are counted from its first second. Later
    readings can raise the count but never lower it, since a flat pack looks like a smaller one.
    ``key`` is where the owner sets ``low_v``.
    """

    def __init__(self, low_v: float | None, key: str = "gate.min_battery_v") -> None:
        self._given_v, self._key = low_v, key
        self._unplugged, self._bigger = _Condition(), _Condition()
        self._change_pack()
        self.is_low = False
        self.question = ""  # what the owner must settle, while the pack's size is ambiguous

    @property
    def low_v(self) -> float:
        return _LOW_V * self._sizes[0] if self._given_v is None else self._given_v

    def measure(self, volts: float, time_ns: int) -> None:
        if not math.isfinite(volts):
            return
        if self._unplugged.lasts(volts <= UNPLUGGED_V, time_ns):
            self._change_pack()
            # An owner who names a voltage expects a pack.
            self.is_low, self.question = volts < self.low_v, ""
        elif volts > UNPLUGGED_V:
            if self._given_v is None:
                self._count_cells(volts, time_ns)
            is_flat = self._charge.is_flat(volts, self.low_v, time_ns)
            self.question = self._question(volts, is_flat)
            self.is_low = is_flat or bool(self.question)

    def _change_pack(self) -> None:
        self._charge = _Charge()
        self._settled = _Condition()
        self._sizes = [0]
        self._first_v: list[float] = []

    def _count_cells(self, volts: float, time_ns: int) -> None:
        if self._bigger.lasts(0 < self._sizes[0] * _HIGHEST_V < volts, time_ns):
            self._change_pack()
        if not self._settled.lasts(True, time_ns):
            self._first_v.append(volts)
            self._sizes = _sizes_of(median(self._first_v))

    def _question(self, volts: float, is_flat: bool) -> str:
        if self._given_v is not None:
            return ""
        first_v, cells = median(self._first_v), self._sizes[0]
        if len(self._sizes) > 1:
            sizes = " or ".join(map(str, self._sizes))
            lows = ", or ".join(f"{_LOW_V * size:.1f} for {size}" for size in self._sizes)
            return f"a pack of {first_v:.1f} V may have {sizes} cells; set {self._key} to {lows}"
        if not is_flat or volts >= _RUINED_V * cells:
            return ""
        if first_v >= self.low_v:
            return (
                f"the pack had {cells} cells, and is now flat or a smaller one; "
                f"for a smaller one, launch again or set {self._key}"
            )
        return (
            f"a pack of {volts:.1f} V is a very flat one of {cells} lithium cells, or of another "
            f"kind, such as NiMH; for another kind, set {self._key}"
        )


def _sizes_of(resting_v: float) -> list[int]:
    """Return the fewest cells that hold this voltage, and each usual count fit to drive."""
    fewest = math.ceil(resting_v / _FULL_V)
    fit = (cells for cells in _USUAL_CELLS if _LOW_V <= resting_v / cells <= _HIGHEST_V)
    return sorted({fewest, *fit})


class _Charge:
    """A pack sags under load and recovers at rest, so it stays flat until it has been charged."""

    def __init__(self) -> None:
        self._sagging = _Condition()
        self._charged_v: float | None = None  # while it is flat
        self._cleared_ns = -math.inf

    def is_flat(self, volts: float, low_v: float, time_ns: int) -> bool:
        has_sagged = self._sagging.lasts(volts < low_v, time_ns)
        if self._charged_v is None and has_sagged:
            rested = _RESTED_IF_WORN if time_ns - self._cleared_ns < _RELAPSE_NS else _RESTED
            # However high the owner has set the low voltage, a full pack must pass.
            self._charged_v = min(low_v * rested, _NEARLY_FULL_V * math.ceil(low_v / 4))
        elif self._charged_v is not None and volts >= self._charged_v:
            self._charged_v, self._cleared_ns = None, time_ns
        return self._charged_v is not None


class _Condition:
    """Something that counts only once it has held for a second, without a break."""

    def __init__(self) -> None:
        self._since_ns = math.inf

    def lasts(self, holds: bool, time_ns: int) -> bool:
        self._since_ns = min(self._since_ns, time_ns) if holds else math.inf
        return time_ns - self._since_ns >= _LASTING_NS
