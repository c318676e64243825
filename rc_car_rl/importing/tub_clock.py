"""Which of a tub's clocks tells when it was driven.

Donkeycar writes ``_timestamp_ms`` as it stores a record, and so does its converter from version 1.
In a converted tub, only a clock that the old records brought along is true.
"""

from typing import NamedTuple

import numpy as np

from rc_car_rl.core.car import SECOND_NS, to_ns
from rc_car_rl.importing.advice import INGEST_ANEW
from rc_car_rl.importing.drive import Times
from rc_car_rl.importing.timeline import MAX_RATE_HZ

WRITTEN = "_timestamp_ms"
CLOCKS = (WRITTEN, "milliseconds", "timestamp")

_ALIKE_NS = to_ns(0.25)
_LONGEST_INTERVAL_NS = to_ns(5)
# A clock that counts whole seconds may be this far off over a tub, and still agree.
_COARSE_NS = to_ns(2)
_FASTEST_CAR_HZ = 65


class TubClock(NamedTuple):
    """A time for each record, or 0, and a ``remark`` on what is unusual in those times."""

    times_ns: Times
    remark: str = ""


def choose_clock(clocks_ns: Times, *, is_converted: bool) -> TubClock:
    """Choose among ``clocks_ns``, which is [records, CLOCKS] with 0 where a record lacks one."""
    written_ns = clocks_ns[:, 0]
    older = {key: clocks_ns[:, CLOCKS.index(key)] for key in CLOCKS[1:]}
    for key, times_ns in older.items():
        if not SECOND_NS / MAX_RATE_HZ <= _usual_ns(times_ns) <= _LONGEST_INTERVAL_NS:
            continue
        if not written_ns.any():
            return TubClock(times_ns)
        if is_converted or _drift_ns(times_ns, written_ns) > _ALIKE_NS:
            # Records that were driven into the tub after its conversion have only its own clock.
            times_ns = np.where(times_ns > 0, times_ns, written_ns)
            return TubClock(times_ns, f"took its times from {key}, as {WRITTEN} is a conversion's")
        return TubClock(written_ns)
    if not written_ns.any():
        return TubClock(next(filter(np.any, older.values()), written_ns))
    coarse = (t for t in older.values() if _usual_ns(t) == 0 and len(np.unique(t[t > 0])) > 2)
    if is_converted or any(_drift_ns(times_ns, written_ns) > _COARSE_NS for times_ns in coarse):
        remark = f"its {WRITTEN} is of its conversion from version 1, not of its drive"
        return TubClock(np.zeros_like(written_ns), remark)
    if 0 < (usual_ns := _usual_ns(written_ns)) < SECOND_NS / _FASTEST_CAR_HZ:
        return TubClock(
            written_ns,
            f"its {WRITTEN} says {SECOND_NS / usual_ns:.0f} Hz, which may be the pace of a "
            f"conversion; if the car ran slower, {INGEST_ANEW} with --rate HZ",
        )
    return TubClock(written_ns)


def _usual_ns(times_ns: Times) -> float:
    """Return the median time between records, or -1 where most have no time."""
    known = times_ns[times_ns > 0]
    return float(np.median(np.diff(known))) if len(known) > max(1, len(times_ns) // 4) else -1


def _drift_ns(first_ns: Times, second_ns: Times) -> float:
    """Return how much the difference between two clocks changes."""
    apart_ns = (first_ns - second_ns)[(first_ns > 0) & (second_ns > 0)]
    return float(np.ptp(apart_ns)) if len(apart_ns) else np.inf
