"""The battery, and sensors that are too slow for the usual check of staleness."""

import re

import numpy as np

from rc_car_rl.suggest.findings import Suggestions, listed, rounded
from rc_car_rl.suggest.record import Record
from rc_car_rl.suggest.signals import Signal

_BATTERY = re.compile("batt|volt", re.IGNORECASE)
_LOWEST_V, _HIGHEST_V, _SAG = 3.0, 30.0, 0.25  # from one cell to six
_MISSED, _LONGEST_STALE_S = 3, 60.0


def find_battery(signals: list[Signal], found: Suggestions) -> None:
    key = "sensors.battery"
    steady = [signal for signal in signals if _may_be_volts(signal)]
    known = [s for s in steady if s.kind == "volts" or _BATTERY.search(str(s))]
    if known:
        why = f"by its type or its name, and it stays near {np.median(known[0].raw):.3g} V"
        found.name(key, known[0].topic, known[0].field, why)
    elif steady:
        names = listed([str(signal) for signal in steady])
        found.unknown[key] = f"{names} may be volts. Compare with a meter, and add the right one."


def tell_slow_sensors(record: Record, stale_s: float, found: Suggestions) -> None:
    signals = record.signals("number", "speed", "drive", "yaw", "vector", "volts")
    times_s = {signal.topic.name: signal.times_s for signal in signals}
    times_s |= {
        t.topic.name: at.times_s for t, at in (*record.cameras.items(), *record.scans.items())
    }
    for key, name in found.topics.items():
        part = key.removesuffix(".topic")
        is_watched = part.startswith("sensors") and f"{part}.only_on_change" not in found.values
        if is_watched and len(times_s[name]) > 1:
            period_s = float(np.median(np.diff(times_s[name])))
            if period_s > 0.6 * stale_s:
                longest_s = rounded(min(_MISSED * period_s, _LONGEST_STALE_S), 2)
                found.tell(f"{part}.stale_s", longest_s, f"it speaks every {period_s:.2g} s")


def _may_be_volts(signal: Signal) -> bool:
    usual = float(np.median(signal.raw))
    is_steady = signal.raw.ndim == 1 and np.ptp(signal.raw) < _SAG * usual
    return bool(is_steady and _LOWEST_V < usual < _HIGHEST_V and "Int" not in signal.topic.type)
