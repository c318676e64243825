"""Which of the topics that go with the car's motion is the one that it obeys."""

import re
from dataclasses import dataclass, replace

from rc_car_rl.importing.drive import Mask
from rc_car_rl.suggest.motion import (
    COMMAND_LEAD_S,
    DRIVE_MORE,
    NEARLY_BEST_R,
    RELATED_R,
    SURE_R,
    repeat_fit,
)
from rc_car_rl.suggest.series import LONGEST_LAG_S, Match
from rc_car_rl.suggest.signals import Signal
from rc_car_rl.suggest.suggestions import Suggestions, listed

LAGS_S = (-0.3, LONGEST_LAG_S + 0.3)

_GAMEPAD = re.compile("teleop|joy|manual|keyboard", re.IGNORECASE)


@dataclass(frozen=True)
class Scaling:
    """How a profile reads a number: as ``(raw - offset) * scale * sign`` of ``unit``."""

    signal: Signal
    unit: str
    sign: int = 1
    scale: float = 1.0
    offset: float = 0.0

    def for_signal(self, signal: Signal) -> "Scaling":
        return replace(self, signal=signal)

    def add_unit(self, key: str, found: Suggestions, why: str, doubt: str = "") -> None:
        """Suggest the unit for ``key``, with the scale and the offset where it needs them."""
        found.add(f"{key}.unit", self.unit, why, doubt)
        if self.scale != 1:
            found.add(f"{key}.scale", self.scale, "it is in no usual unit", doubt)
        if self.offset:
            found.add(f"{key}.offset", self.offset, "its neutral value", doubt)


def choose_command(fits: dict[Signal, Match], usable: Mask) -> Signal | None:
    """Return the earliest signal that leads the motion. A command's type outranks a number."""
    ahead = {
        s: fit for s, fit in fits.items() if fit.r >= RELATED_R and fit.lag_s >= COMMAND_LEAD_S
    }
    if not ahead:
        return None
    fresh_ticks = {signal: int((signal.fresh & usable).sum()) for signal in ahead}
    steady = [signal for signal in ahead if fresh_ticks[signal] >= max(fresh_ticks.values()) / 2]
    best_r = max(ahead[signal].r for signal in steady)
    good = [signal for signal in steady if ahead[signal].r >= best_r - NEARLY_BEST_R]
    originals = [s for s in good if not any(repeat_fit(o, s) for o in good if o is not s)]
    return max(originals or good, key=lambda s: (s.kind != "number", ahead[s].lag_s))


def add_command(key: str, signal: Signal, fits: dict[Signal, Match], found: Suggestions) -> None:
    others = [other for other in fits if other.topic != signal.topic]
    repeaters = [str(other) for other in others if repeat_fit(signal, other)]
    fit, doubt = fits[signal], ""
    why = f"the motion follows it by {fit.lag_s:.2f} s (r = {fit.r:.2f})"
    if repeaters:
        why += f", and {listed(repeaters, 3)} only repeats it"
    if signal.kind == "number" and not repeaters:
        doubt = (
            "No other topic repeats it, so it may be the car's report of a command that the bag "
            "lacks. See that the car's driver subscribes to it: ros2 topic info -v TOPIC."
        )
    if fit.r < SURE_R:
        doubt = f"The fit is weak (r = {fit.r:.2f}). {DRIVE_MORE}"
    if _GAMEPAD.search(signal.topic.name):
        doubt = (
            "By its name it is a person's input, which must stay free to overrule the gate. Move "
            "it under teleop, and name the mux's input for autonomous driving here."
        )
    found.add_topic(key, signal.topic, signal.field, why, doubt)


def by_type(key: str, typed: list[Signal], unit: str, found: Suggestions, doubt: str) -> Scaling:
    """Suggest the busiest of ``typed`` as ROS defines it, for when the motion says nothing."""
    signal = max(typed, key=lambda signal: len(signal.raw))
    found.add_topic(key, signal.topic, signal.field, "its type is a command's", doubt)
    found.add(f"{key}.unit", unit, "as its type defines it", doubt)
    found.add(f"{key}.sign", 1, "ROS has forward and left positive", doubt)
    return Scaling(signal, unit)
