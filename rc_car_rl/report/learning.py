"""How the driving got better: metres per crash over time, and what became of each policy."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from rc_car_rl.driving.measures import interval
from rc_car_rl.report.history import Driven, History
from rc_car_rl.run.decisions import Decision

_SPANS = 12


@dataclass(frozen=True)
class Rate:
    """With no crash, ``metres_per_crash`` is all the metres, and ``high`` is infinite."""

    metres: float
    crashes: int
    metres_per_crash: float
    low: float  # of the 95% interval
    high: float
    minutes: float

    @classmethod
    def of(cls, rollouts: Iterable[Driven]) -> "Rate | None":
        """Of those where a crash would have been recorded. None where they went nowhere."""
        labelled = [driven for driven in rollouts if driven.entry.labelled]
        metres = sum(driven.entry.metres for driven in labelled)
        crashes = sum(driven.crashed for driven in labelled)
        if not metres:
            return None
        minutes = sum(driven.minutes for driven in labelled)
        return cls(metres, crashes, metres / max(crashes, 1), *interval(metres, crashes), minutes)


@dataclass(frozen=True)
class Span:
    from_min: float
    to_min: float
    rate: Rate


@dataclass(frozen=True)
class Event:
    """A policy is placed where it or a later one first drove, and a rollback where it stopped."""

    minute: float
    verdict: str
    policies: list[int]
    reason: str


def spans_of(history: History) -> list[Span]:
    """Of the car's own driving. Each ends at a crash, but for the last, which may have none."""
    alone = [driven for driven in history.training if not driven.entry.summary.human]
    groups: list[list[Driven]] = [[]]
    for driven in alone:
        groups[-1].append(driven)
        minutes = driven.start_min + driven.minutes - groups[-1][0].start_min
        if driven.crashed and minutes >= history.minutes / _SPANS:
            groups.append([])
    # What is left over says too little by itself.
    if len(groups) > 1 and sum(d.minutes for d in groups[-1]) < history.minutes / _SPANS:
        last = groups.pop()
        groups[-1] += last
    return [
        Span(group[0].start_min, group[-1].start_min + group[-1].minutes, rate)
        for group in groups
        if (rate := Rate.of(group))
    ]


def random_rate(history: History) -> Rate | None:
    """Of the rollouts that chance drove from start to end."""
    return Rate.of(driven for driven in history.training if history.random_steps(driven).all())


def stints_of(history: History) -> list[tuple[float, int]]:
    """The minute of each change of the policy at the wheel, and its version."""
    minutes, versions = history.versions
    changes = np.flatnonzero(np.diff(versions, prepend=-1))
    return list(zip(minutes[changes].tolist(), versions[changes].tolist(), strict=True))


def events_of(history: History, decisions: list[Decision]) -> list[Event]:
    minutes, versions = history.versions
    ends = np.append(minutes, history.minutes)
    last_steps = dict(zip(versions.tolist(), range(len(versions)), strict=True))
    events = []
    told = (decision for decision in decisions if decision.verdict != "taken")
    for (verdict, reason), group in groupby(told, lambda said: (said.verdict, said.reason)):
        policies = [decision.policy for decision in group if decision.policy is not None]
        if verdict == "withdrawn" or not policies:  # one that can't be read has no version
            step = max((last_steps[v] + 1 for v in policies if v in last_steps), default=-1)
            events.append(Event(float(ends[step]), verdict, policies, reason))
        else:
            events += [Event(history.first_minute_of(v), verdict, [v], reason) for v in policies]
    return events
