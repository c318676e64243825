"""What a person would have been worth, had they taken over whenever a score was high."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rc_car_rl.bags.trace import Values
from rc_car_rl.report.accuracy import thinned

# A person drives this long after an alarm, and averts a crash if they have the wheel this early.
HOLD_S, LEAD_S = 2.0, 0.5
# The page gives the count of crashes averted at this autonomy, so thinning spares its point.
QUOTED_AUTONOMY = 0.9


@dataclass(frozen=True)
class TakeoverCurve:
    """What an alarm at each threshold and above would keep and avert.

    A threshold that is left out averts no more crashes, and keeps no more autonomy.
    """

    crashes: int
    thresholds: Values  # falling from infinity, which is never
    autonomy: Values  # the share of steps that the car still drives
    averted: Values  # the share of crashes

    def averted_at(self, autonomy: float) -> float:
        return float(self.averted[self.autonomy >= autonomy].max())


def takeover(rollouts: Iterable[tuple[Values, bool]], step_s: float) -> TakeoverCurve | None:
    """Return the curve, or None without a crash.

    Each rollout gives its score at each step, and whether it crashed.
    """
    hold, lead = (max(round(seconds / step_s), 1) for seconds in (HOLD_S, LEAD_S))
    alarms, before_crashes = [], []
    for scores, crashed in rollouts:
        held = sliding_window_view(np.append(np.full(hold - 1, -np.inf), scores), hold).max(axis=1)
        alarms.append(held)
        if crashed:  # a rollout starts at rest, so its first step is early enough
            before_crashes.append(held[max(len(held) - lead, 0)])
    if not before_crashes:
        return None
    steps, crashes = np.sort(np.concatenate(alarms)), np.sort(before_crashes)
    thresholds = np.append(np.inf, np.unique(crashes)[::-1])
    autonomy = np.searchsorted(steps, thresholds) / len(steps)
    averted = (len(crashes) - np.searchsorted(crashes, thresholds)) / len(crashes)
    kept = np.union1d(thinned(averted - autonomy), np.flatnonzero(autonomy >= QUOTED_AUTONOMY)[-1:])
    return TakeoverCurve(len(crashes), thresholds[kept], autonomy[kept], averted[kept])
