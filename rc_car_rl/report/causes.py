"""Why a car crashed, by rules over the record of its last seconds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np

from rc_car_rl.bags.trace import Values
from rc_car_rl.car import reasons
from rc_car_rl.car.reasons import ReasonKind, kind_of
from rc_car_rl.core.episode import Pace

Cause = Literal[
    "override",
    "late",
    "checking",
    "backing",
    "stopping",
    "exploration",
    "unseen",
    "no_way_out",
    "gamble",
    "no_model",
]

TITLES: dict[Cause, str] = {
    "override": "Override",
    "late": "Stale frame or late command",
    "checking": "Checking an obstacle",
    "backing": "While backing out",
    "stopping": "While stopping",
    "exploration": "Exploration noise",
    "unseen": "Didn't see it coming",
    "no_way_out": "Saw it, no way out",
    "gamble": "Saw it, took the risk",
    "no_model": "No prediction on record",
}
# From this risk on, the model expects a crash.
ALARM = 0.5
# A shorter warning comes too late to steer by.
_WARNING_S = 0.75
# What happened this long before the alarm, or before a crash without one, may have led to it.
_BLAMED_S = 1.0
# A driver that brakes has had its chance to make up for any straying before this.
_BLAMED_WITH_A_BRAKE_S = 0.5
_LEAST_LATE_S = 0.1
_OVERRIDDEN_RAD, _OVERRIDDEN_MPS = 0.02, 0.1
_STRAYED_LOCKS, _STRAYED_MPS = 0.4, 0.25
_STALE_AT_THE_GATE = ReasonKind.STALE_COMMAND, ReasonKind.STALE_SENSOR
_STALE_AT_THE_SAMPLER = ReasonKind.SILENT_TOPICS, ReasonKind.FROZEN_PICTURE


@dataclass(frozen=True)
class Approach:
    """The last n decisions before a crash. NaN stands for what the record lacks."""

    step_s: float
    lock_rad: float
    is_whole: bool  # the rollout started with the first of them
    driver: Literal["car", "person", "recording"]
    asked: Values  # [n, (steer_rad, speed_mps)]
    allowed: Values  # [n, 2]: that, within the action's limits unless the driver went slower
    applied: Values  # [n, 2]
    planned: Values  # [n, 2], before exploration
    random: Values  # [n]: whether the action was drawn at random
    risks: Values  # [n]
    least_risks: Values  # [n]
    latencies_s: Values  # [n]
    frame_lags_s: Values  # [n]
    frozen: Values  # [n]: whether the frame was the one before it again, though the car moved
    stops: list[list[str]]  # the gate's, in each step
    paces: Values  # [n]
    rooms_m: Values  # [n]
    cut_by: tuple[str, str] | None = None  # the ending and its reason, if they cut the step short

    @property
    def times_s(self) -> Values:
        """Return the time of each decision, with the crash at 0."""
        return (np.arange(-len(self.asked), 0) - (1 if self.cut_by else 0)) * self.step_s


@dataclass(frozen=True)
class Finding:
    cause: Cause
    words: str
    at_s: float | None = None  # of the decision that it is about


def explain(approach: Approach) -> list[Finding]:
    """Return the cause first, and then whatever else the record shows."""
    if approach.driver == "recording":
        return [Finding("no_model", "It is from another tool's recording, which holds no plans.")]
    if approach.driver == "person":
        return [Finding("override", "A person had taken over, and was driving.")]
    manoeuvre, had_room = _manoeuvre(approach), _had_room(approach)
    # A risk is of a whole plan, and a driver with room to brake in expects no crash from it.
    alarm = len(approach.risks) if manoeuvre or had_room else _alarm(approach.risks)
    first = max(alarm - max(round(_BLAMED_S / approach.step_s), 1), 0)
    disturbances = [
        *_newest(approach, "override", _override_in),
        *_newest(approach, "late", _delay_in),
    ]
    blamed = [found for last, found in disturbances if last >= first]
    earlier = [found for last, found in disturbances if last < first]
    blamed = blamed or _cut_short(approach)
    if manoeuvre:
        return [*blamed, manoeuvre, *earlier]
    if had_room:
        last = max(alarm - max(round(_BLAMED_WITH_A_BRAKE_S / approach.step_s), 1), 0)
        blamed += islice(_strays(approach, range(last, alarm)), 1)
        return [*blamed, _misjudged(approach), *earlier]
    # Once the model expects a crash, straying from its plan loses nothing.
    blamed += islice(_strays(approach, range(first, alarm)), 1)
    belief = _belief(approach, alarm)
    if blamed and belief.cause == "no_model":
        return [*blamed, *earlier]
    return [*blamed, belief, *earlier]


def _manoeuvre(approach: Approach) -> Finding | None:
    """Return what the driver was doing, where that was not following its plan."""
    paces = approach.paces
    if (pace := paces[-1]) < Pace.STOPPING:
        return None
    start = int(np.flatnonzero(np.append(True, paces != pace))[-1])
    if pace == Pace.CHECKING:
        words = "it began to crawl at something that it doubted, to see whether that was there"
        return _at(approach, start, "checking", words)
    if pace == Pace.BACKING:
        return _at(approach, start, "backing", "it began to back over floor that it took for free")
    if pace == Pace.TURNING:
        what = "turn forwards at a crawl" if approach.asked[-1, 1] else "stop its backup"
        return _at(approach, start, "backing", f"it began to {what}, on its way out of a stop")
    if pace == Pace.STUCK:
        return _at(approach, start, "stopping", "it saw no way out, and asked to stand still")
    room_m = approach.rooms_m[start]
    room = f", with {room_m:.2f} m of room on its plan" if np.isfinite(room_m) else ""
    return _at(approach, start, "stopping", f"it asked to stop{room}")


def _had_room(approach: Approach) -> bool:
    """Return whether the driver took all of its last step to be clear."""
    return bool(approach.rooms_m[-1] > abs(approach.allowed[-1, 1]) * approach.step_s)


def _misjudged(approach: Approach) -> Finding:
    room_m, speed_mps = approach.rooms_m[-1], approach.allowed[-1, 1]
    seen = f"{room_m:.1f} m of room" if np.isfinite(room_m) else "nothing in the way"
    return Finding(
        "unseen",
        f"At its last decision it saw {seen} on its plan, put the risk at "
        f"{approach.risks[-1]:.0%}, and asked for {speed_mps:.1f} m/s.",
    )


def _alarm(risks: Values) -> int:
    """Return the step from which the model expected a crash to the end, or else the step count.

    An alarm lasts through a dip, since a camera that is up against a wall sees little.
    """
    calm = np.flatnonzero(~(risks >= ALARM / 2))
    since = int(calm[-1]) + 1 if len(calm) else 0
    return since + int(np.append(risks[since:] >= ALARM, True).argmax())


def _newest(
    approach: Approach, cause: Cause, trouble_in: Callable[[Approach, int], str]
) -> Iterator[tuple[int, Finding]]:
    """Yield the last step of the newest unbroken stretch of trouble, and how that began."""
    troubles = [trouble_in(approach, step) for step in range(len(approach.risks))]
    if troubled := [step for step, words in enumerate(troubles) if words]:
        start = max(step for step in troubled if step - 1 not in troubled)
        steps = troubled[-1] + 1 - start
        lasting = f". That went on for {steps * approach.step_s:g} s" if steps > 1 else ""
        yield troubled[-1], _at(approach, start, cause, troubles[start] + lasting)


def _override_in(approach: Approach, step: int) -> str:
    steer_rad, speed_mps = approach.applied[step]
    wanted = np.stack((approach.asked[step], approach.allowed[step]))
    if stops := approach.stops[step]:
        others = [stop for stop in stops if kind_of(stop) not in _STALE_AT_THE_GATE]
        return f"the gate didn't pass the command ({reasons.joined(others)})" if others else ""
    if np.abs(wanted[:, 0] - steer_rad).min() > _OVERRIDDEN_RAD:
        return f"it asked to steer {_way(wanted[0, 0])}, and was steered {_way(steer_rad)}"
    # The gate may hold a car back, in either direction, and that crashes nothing.
    least_mps, most_mps = min(wanted[:, 1].min(), 0), max(wanted[:, 1].max(), 0)
    if speed_mps > most_mps + _OVERRIDDEN_MPS or speed_mps < least_mps - _OVERRIDDEN_MPS:
        return f"it asked for {wanted[0, 1]:.1f} m/s, and was driven at {speed_mps:.1f}"
    return ""


def _delay_in(approach: Approach, step: int) -> str:
    late_s = max(approach.step_s / 2, _LEAST_LATE_S)
    if approach.frozen[step]:
        return "it decided on the same picture again, though the car had moved"
    if (latency_s := approach.latencies_s[step]) > late_s:
        return f"the command went out {latency_s * 1000:.0f} ms after its frame came"
    if (lag_s := approach.frame_lags_s[step]) > late_s:
        return f"it decided on a frame that came {lag_s * 1000:.0f} ms later than others do"
    stale = [stop for stop in approach.stops[step] if kind_of(stop) in _STALE_AT_THE_GATE]
    return f"the gate stopped the car ({reasons.joined(stale)})" if stale else ""


def _cut_short(approach: Approach) -> list[Finding]:
    end, reason = approach.cut_by or ("", "")
    if end == "takeover":
        return [Finding("override", "A person took over in the step that it crashed in.")]
    if any(kind_of(part) in _STALE_AT_THE_SAMPLER for part in reasons.split(reason)):
        return [Finding("late", "Its sensors had gone stale in the step that it crashed in.")]
    return []


def _strays(approach: Approach, steps: range) -> Iterator[Finding]:
    """Yield the steps where exploration left the plan, the widest first."""
    if steps and (approach.random & np.isnan(approach.planned[:, 0]))[steps].all():
        yield Finding("exploration", "It was steering at random, with no policy at the wheel.")
    gaps = np.nan_to_num(approach.allowed - approach.planned)
    turns, hurries = np.abs(gaps[:, 0]) / _STRAYED_LOCKS / approach.lock_rad, gaps[:, 1]
    widths = np.maximum(turns, hurries / _STRAYED_MPS)
    for step in sorted((step for step in steps if widths[step] >= 1), key=lambda s: -widths[s]):
        planned, driven = approach.planned[step], approach.allowed[step]
        what = "a random action" if approach.random[step] else "noise"
        words = (
            f"the policy chose to steer {_way(planned[0])}, and {what} made it {_way(driven[0])}"
            if turns[step] >= 1
            else f"the policy chose {planned[1]:.1f} m/s, and {what} made it {driven[1]:.1f}"
        )
        yield _at(approach, step, "exploration", words)


def _belief(approach: Approach, alarm: int) -> Finding:
    """Return what the model expected, which is the cause where nothing disturbed the car."""
    risks, times_s = approach.risks, approach.times_s
    if np.isnan(risks[-1]):
        return Finding(
            "no_model", "Its driver left no prediction, and nothing disturbed it just before."
        )
    if alarm == len(risks):
        words = f"At its last decision the model put the risk of its plan at {risks[-1]:.0%}."
        return Finding("unseen", words)
    warned_s = -float(times_s[alarm])
    from_the_start = approach.is_whole and not alarm
    if warned_s < _WARNING_S - 1e-9 and not from_the_start:
        words = f"The model expected a crash only {warned_s:g} s before it came."
        return Finding("unseen", words, -warned_s)
    since = "from its first step" if from_the_start else f"for the last {warned_s:g} s"
    least = approach.least_risks[alarm:]
    # The planner ranks by when a crash would come too, so the gap must be plain.
    spare = (risks[alarm:] - least) * ((least < ALARM) & (risks[alarm:] >= ALARM))
    if spare.max() >= ALARM / 2:
        words = (
            f"The model expected a crash {since}. It had rated a plan at "
            f"{least[spare.argmax()]:.0%} risk, but the planner's costs preferred one at "
            f"{risks[alarm + spare.argmax()]:.0%}."
        )
        return Finding("gamble", words, float(times_s[alarm + spare.argmax()]))
    words = (
        f"The model expected a crash {since}. Its safest plan then had a risk of {least[0]:.0%}."
    )
    return Finding("no_way_out", words, -warned_s)


def _at(approach: Approach, step: int, cause: Cause, words: str) -> Finding:
    at_s = float(approach.times_s[step])
    return Finding(cause, f"{-at_s:g} s before the crash, {words}.", at_s)


def _way(steer_rad: float) -> str:
    degrees = round(float(np.degrees(steer_rad)))
    return f"{abs(degrees)}° {'left' if degrees > 0 else 'right'}" if degrees else "straight on"
