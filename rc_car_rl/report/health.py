"""How the machinery ran: step timing, latency, and why the car stopped."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from rc_car_rl.bags.trace import Values
from rc_car_rl.report.history import Driven, History
from rc_car_rl.report.own_stops import stops_in

_BINS = 40
_LEAST_RANGE_MS = 10.0
_ENDINGS = {"collision": "crash", "timeout": "time was up"}


@dataclass(frozen=True)
class Durations:
    steps: int
    median_ms: float
    p99_ms: float
    max_ms: float
    edges_ms: Values
    counts: Values


@dataclass(frozen=True)
class Stop:
    """How often the car stopped for one reason."""

    kind: str  # an ending, or unknown, or rescue, or gate or driver for a stop within a rollout
    reason: str
    count: int

    @property
    def words(self) -> str:
        return ": ".join(filter(None, (_ENDINGS.get(self.kind, self.kind), self.reason)))


def timing_of(history: History) -> dict[str, Durations]:
    """Return the timing of the steps that the car drove by itself, or nothing without any."""
    traces = [d.trace for d in history.watched if not d.entry.summary.human]
    if not traces:
        return {}
    return {
        "step": _durations(np.concatenate([np.diff(trace.times_s) for trace in traces])),
        "latency": _durations(np.concatenate([trace.latencies_s for trace in traces])),
    }


def stops_of(history: History) -> list[Stop]:
    """Return why the car stopped, the most frequent reason first."""
    counts: Counter[tuple[str, str]] = Counter()
    for driven in history.watched:
        counts[_ending(driven)] += 1
        counts["rescue", "the car was wedged, or saw no way out"] += driven.rescues
        counts["driver", "it stopped by itself"] += len(stops_in(driven))
        counts.update(("gate", reason) for reason in _gate_stops(driven))
    return [Stop(*key, count) for key, count in counts.most_common() if count]


def _ending(driven: Driven) -> tuple[str, str]:
    entry = driven.entry
    if not (entry.labelled or driven.crashed):
        return "unknown", "no collision signal"
    if driven.ends_as_recorded:
        return entry.end, entry.summary.reason
    return entry.end, "as marked" if entry.is_marked else "as corrected"


def _gate_stops(driven: Driven) -> list[str]:
    """Return the gate's stops, each once however long it lasted. A person's drive has none."""
    stops = {} if driven.entry.summary.human else driven.trace.stops
    return [r for step, said in stops.items() for r in said if r not in stops.get(step - 1, ())]


def _durations(seconds: Values) -> Durations:
    ms = np.round(seconds * 1000, 3)
    spare = max(_LEAST_RANGE_MS - np.ptp(ms), 0) / 2
    low = max(ms.min() - spare, min(ms.min(), 0))
    counts, edges = np.histogram(ms, _BINS, (low, max(ms.max(), low + _LEAST_RANGE_MS)))
    median, p99, most = np.percentile(ms, (50, 99, 100)).tolist()
    return Durations(len(ms), median, p99, most, edges, counts)
