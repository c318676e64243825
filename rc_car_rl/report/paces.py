"""How the car's pace and its own stops changed as it learned."""

from dataclasses import dataclass

import numpy as np

from rc_car_rl.core.episode import Pace
from rc_car_rl.report.history import History
from rc_car_rl.report.own_stops import TITLES, Outcome, stops_in

_SPANS = 10


@dataclass(frozen=True)
class PaceSpan:
    from_min: float
    to_min: float
    shares: dict[str, float]  # of its steps, by each pace's name
    stops: dict[Outcome, int]  # that began in it


def pace_spans_of(history: History) -> list[PaceSpan]:
    """Cut the training drives into equal spans, and leave out any that only a person drove."""
    own = [driven for driven in history.training if not driven.entry.summary.human]
    if not own:
        return []
    minutes, _ = history.versions
    edges = np.linspace(0, history.minutes, _SPANS + 1)
    places = np.digitize(minutes, edges[1:-1])
    paces = np.concatenate([driven.trace.paces for driven in own])
    stops = [dict.fromkeys(TITLES, 0) for _ in range(_SPANS)]
    before = 0
    for driven in own:
        for stop in stops_in(driven):
            stops[places[before + stop.steps.start]][stop.outcome] += 1
        before += driven.steps
    return [
        PaceSpan(
            float(edges[n]),
            float(edges[n + 1]),
            {pace.name.lower(): float(np.mean(paces[places == n] == pace)) for pace in Pace},
            stops[n],
        )
        for n in np.unique(places)
    ]
