"""The stops that a driver chose, and what came of each."""

from typing import Literal, NamedTuple

import numpy as np

from rc_car_rl.core.episode import Pace
from rc_car_rl.env.car_env import NO_WAY_OUT
from rc_car_rl.report.history import Driven

Outcome = Literal["drove_on", "backed_out", "checked", "crashed", "stuck", "cut_short"]

TITLES: dict[Outcome, str] = {
    "drove_on": "Stopped short",
    "backed_out": "Backed out",
    "checked": "Checked an obstacle",
    "crashed": "Ended in a crash",
    "stuck": "Found no way out",
    "cut_short": "Cut short",
}


class OwnStop(NamedTuple):
    """The steps from a driver's wish to stop until it follows its plan again."""

    steps: range
    outcome: Outcome


def stops_in(driven: Driven) -> list[OwnStop]:
    is_off_plan = driven.trace.paces >= Pace.STOPPING
    edges = np.flatnonzero(np.diff(is_off_plan, prepend=False, append=False)).reshape(-1, 2)
    spans = [range(first, after) for first, after in edges.tolist()]
    return [OwnStop(steps, _outcome(driven, steps)) for steps in spans]


def _outcome(driven: Driven, steps: range) -> Outcome:
    if steps.stop == driven.steps:
        if driven.crashed or driven.crashed_unobserved:
            return "crashed"
        is_stuck = driven.entry.is_last and driven.entry.summary.reason == NO_WAY_OUT
        return "stuck" if is_stuck else "cut_short"
    paces = driven.trace.paces[steps]
    if paces[-1] == Pace.CHECKING:
        return "checked"
    if Pace.BACKING in paces:
        return "backed_out"
    return "checked" if Pace.CHECKING in paces else "drove_on"
