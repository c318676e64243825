"""A card for each of a driver's own stops: what it saw, what it did, and what came of it."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from rc_car_rl.bags.trace import Values
from rc_car_rl.car import reasons
from rc_car_rl.core.episode import Episode, Pace
from rc_car_rl.core.errors import BagError
from rc_car_rl.core.odometry import signed_speeds
from rc_car_rl.replay.cache import EpisodeCache
from rc_car_rl.report.crashes import DriveKind, kind_of_drive, webp_of
from rc_car_rl.report.history import Driven, History
from rc_car_rl.report.own_stops import TITLES, Outcome, OwnStop, stops_in

MOST_CARDS = 60

_BEFORE_S, _AFTER_S = 2.0, 1.0
_FRAMES = 6
_MOST_LEGS_TOLD = 6
_LEGS = {
    Pace.STOPPING: "braked for {seconds:g} s",
    Pace.BACKING: "backed {metres:.1f} m",
    Pace.TURNING: "turned for {seconds:g} s",
    Pace.CHECKING: "crawled {metres:.1f} m at what it doubted",
    Pace.STUCK: "stood for {seconds:g} s with no way out",
}


@dataclass(frozen=True)
class StopCard:
    """Its arrays have a value for each decision in ``times_s``. The stop begins at 0."""

    number: int
    episode: str
    bag: str
    kind: DriveKind
    step: int  # of its episode, at which it began
    minute: float | None  # of the run's own driving
    policy: int
    outcome: Outcome
    seconds: float
    words: list[str]  # why it stopped, what it did, and what came of it
    position_m: Values
    step_s: float
    times_s: Values
    room_m: Values  # infinite where the whole plan was clear
    asked_mps: Values
    speed_mps: Values  # by the wheels, at the end of the step
    frames: list[tuple[float, bytes]] = field(repr=False)  # by time, as WebP


@dataclass(frozen=True)
class OwnStops:
    total: int
    outcomes: dict[Outcome, int]
    cards: list[StopCard]  # of the newest, oldest first


def own_stops_of(history: History, cache: EpisodeCache) -> OwnStops:
    found = [(driven, stop) for driven in history.watched for stop in stops_in(driven)]
    cards = []
    for number, (driven, stop) in list(enumerate(found, 1))[-MOST_CARDS:]:
        with suppress(BagError):  # the run may be in use
            cards.append(_card(number, driven, stop, cache.episode(driven.entry)))
    counts = Counter(stop.outcome for _, stop in found)
    return OwnStops(len(found), {outcome: counts[outcome] for outcome in TITLES}, cards)


def _card(number: int, driven: Driven, stop: OwnStop, episode: Episode) -> StopCard:
    entry, trace, step_s = driven.entry, driven.trace, driven.entry.summary.step_s
    first, after = stop.steps.start, stop.steps.stop
    shown = np.arange(
        max(first - round(_BEFORE_S / step_s), 0),
        min(after + round(_AFTER_S / step_s), len(episode)),
    )
    speeds_mps = signed_speeds(episode.states)
    lead_in = max(first - round(1 / step_s), 0)
    pictured = {lead_in, *np.linspace(first, shown[-1] + 1, _FRAMES - 1).round().astype(int)}
    return StopCard(
        number=number,
        episode=entry.name,
        bag=str(entry.bag),
        kind=kind_of_drive(driven),
        step=first,
        minute=driven.start_min + first * step_s / 60 if driven.is_training else None,
        policy=int(trace.versions[first]),
        outcome=stop.outcome,
        seconds=len(stop.steps) * step_s,
        words=[
            _why(trace.rooms_m[first], speeds_mps[first]),
            _what_it_did(driven, stop.steps, speeds_mps),
            _what_came_of_it(driven, stop),
            *_gate_stops(driven, stop.steps),
        ],
        position_m=trace.poses[first, :2],
        step_s=step_s,
        times_s=(shown - first) * step_s,
        room_m=trace.rooms_m[shown],
        asked_mps=episode.asked[shown, 1],
        speed_mps=speeds_mps[shown + 1],
        frames=[((n - first) * step_s, webp_of(episode.picture(n))) for n in sorted(pictured)],
    )


def _why(room_m: float, speed_mps: float) -> str:
    room = f"only {room_m:.2f} m of room" if np.isfinite(room_m) and room_m else "no room"
    return f"At {abs(speed_mps):.1f} m/s, it saw {room} on its best plan."


def _what_it_did(driven: Driven, steps: range, speeds_mps: Values) -> str:
    step_s, legs = driven.entry.summary.step_s, []
    for pace, group in groupby(steps, lambda step: Pace(int(driven.trace.paces[step]))):
        ends = np.array(list(group)) + 1
        metres = np.abs(speeds_mps[ends]).sum() * step_s
        legs.append(_LEGS[pace].format(seconds=len(ends) * step_s, metres=metres))
    if len(legs) > _MOST_LEGS_TOLD:
        untold = len(legs) - _MOST_LEGS_TOLD + 1
        legs[_MOST_LEGS_TOLD - 1 :] = [f"made {untold} more moves"]
    *earlier, last = legs
    return f"It {', '.join(earlier)} and {last}." if earlier else f"It {last}."


def _what_came_of_it(driven: Driven, stop: OwnStop) -> str:
    trace, step_s = driven.trace, driven.entry.summary.step_s
    if stop.outcome == "crashed":
        was_checking = trace.paces[-1] == Pace.CHECKING
        return "Something was there, and it touched that." if was_checking else "Then it crashed."
    if stop.outcome == "stuck":
        return "It found no way out, so the rollout ended and it called for a person."
    if stop.outcome == "cut_short":
        return "The rollout ended before it was under way again."
    room_m = trace.rooms_m[stop.steps.stop]
    room = f"{room_m:.1f} m of room" if np.isfinite(room_m) else "its whole plan clear"
    left_s = (driven.steps - stop.steps.stop) * step_s
    crash = f", and crashed {left_s:g} s later" if driven.crashed and left_s <= _BEFORE_S else ""
    return f"Then it drove on with {room}{crash}."


def _gate_stops(driven: Driven, steps: range) -> list[str]:
    said = dict.fromkeys(reason for step in steps for reason in driven.trace.stops.get(step, ()))
    return [f"Meanwhile the gate also stopped it ({reasons.joined(list(said))})."] if said else []
