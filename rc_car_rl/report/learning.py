"""How the driving got better: metres per crash over time, and what became of each policy."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from rc_car_rl.driving.measures import interval
from rc_car_rl.report.history import Driven, History
from rc_car_rl.run.decisions import Decision
from rc_car_rl.run.learning_curve import curve_spans


@dataclass(frozen=True)
class CrashRate:
    """Metres per crash. With no crash, it is all the metres, and ``high`` is infinite."""

    metres: float
    crashes: int
    metres_per_crash: float
    low: float  # of the 95% interval
    high: float
    minutes: float

    @classmethod
    def of(cls, rollouts: Iterable[Driven]) -> "CrashRate | None":
        """Return the rate of the rollouts that could record a crash, or None if none moved."""
        labelled = [driven for driven in rollouts if driven.entry.labelled]
        metres = sum(driven.entry.metres for driven in labelled)
        crashes = sum(driven.crashed for driven in labelled)
        if not metres:
            return None
        minutes = sum(driven.minutes for driven in labelled)
        return cls(metres, crashes, metres / max(crashes, 1), *interval(metres, crashes), minutes)


@dataclass(frozen=True)
class CurveSpan:
    from_min: float
    to_min: float
    rate: CrashRate


@dataclass(frozen=True)
class PolicyEvent:
    """A verdict, placed where its policy or a later one first drove, or where it was withdrawn."""

    minute: float
    verdict: str
    policies: list[int]
    reason: str


def spans_of(history: History) -> list[CurveSpan]:
    """Return the learning curve of what the car drove by itself."""
    alone = [driven for driven in history.training if not driven.entry.summary.human]
    groups = (alone[span] for span in curve_spans([driven.entry for driven in alone]))
    return [
        CurveSpan(group[0].start_min, group[-1].start_min + group[-1].minutes, rate)
        for group in groups
        if (rate := CrashRate.of(group))
    ]


def random_rate(history: History) -> CrashRate | None:
    """Return the rate of the rollouts that chance drove from start to end."""
    return CrashRate.of(driven for driven in history.training if history.random_steps(driven).all())


def stints_of(history: History) -> list[tuple[float, int]]:
    """Return the minute of each change of the policy at the wheel, and its version."""
    minutes, versions = history.versions
    changes = np.flatnonzero(np.diff(versions, prepend=-1))
    return list(zip(minutes[changes].tolist(), versions[changes].tolist(), strict=True))


def events_of(history: History, decisions: list[Decision]) -> list[PolicyEvent]:
    minutes, versions = history.versions
    ends = np.append(minutes, history.minutes)
    last_steps = dict(zip(versions.tolist(), range(len(versions)), strict=True))
    events = []
    told = (decision for decision in decisions if decision.verdict != "taken")
    for (verdict, reason), group in groupby(told, lambda said: (said.verdict, said.reason)):
        policies = [decision.policy for decision in group if decision.policy is not None]
        if verdict == "withdrawn" or not policies:  # one that can't be read has no version
            step = max((last_steps[v] + 1 for v in policies if v in last_steps), default=-1)
            events.append(PolicyEvent(float(ends[step]), verdict, policies, reason))
        else:
            events += [
                PolicyEvent(history.first_minute_of(v), verdict, [v], reason) for v in policies
            ]
    return events
