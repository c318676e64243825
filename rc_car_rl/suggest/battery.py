"""Which topic is the battery's voltage."""

import re

import numpy as np

from rc_car_rl.suggest.signals import Signal
from rc_car_rl.suggest.suggestions import Suggestions, listed

_BATTERY = re.compile("batt|volt", re.IGNORECASE)
_LOWEST_PACK_V, _HIGHEST_PACK_V = 3.0, 30.0  # from one cell to six
_MOST_SAG = 0.25


def find_battery(signals: list[Signal], found: Suggestions) -> None:
    key = "sensors.battery"
    steady = [signal for signal in signals if _may_be_volts(signal)]
    known = [s for s in steady if s.kind == "volts" or _BATTERY.search(str(s))]
    if known:
        why = f"by its type or its name, and it stays near {np.median(known[0].raw):.3g} V"
        found.add_topic(key, known[0].topic, known[0].field, why)
    elif steady:
        names = listed([str(signal) for signal in steady])
        found.unknown[key] = f"{names} may be volts. Compare with a meter, and add the right one."


def _may_be_volts(signal: Signal) -> bool:
    usual = float(np.median(signal.raw))
    is_steady = signal.raw.ndim == 1 and np.ptp(signal.raw) < _MOST_SAG * usual
    return bool(
        is_steady and _LOWEST_PACK_V < usual < _HIGHEST_PACK_V and "Int" not in signal.topic.type
    )
