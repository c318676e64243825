"""A card for each crash: its last seconds, gathered from the bag, and their explanation."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import cv2
import numpy as np

from rc_car_rl.bags.trace import Values
from rc_car_rl.car.detect import DRIVING_MPS
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Episode, Pace
from rc_car_rl.core.observation import SPEED
from rc_car_rl.core.odometry import signed_speeds
from rc_car_rl.policy.sequences import bounds
from rc_car_rl.replay.cache import EpisodeCache
from rc_car_rl.replay.pool import Pool
from rc_car_rl.report.causes import Approach, Cause, Finding, explain
from rc_car_rl.report.history import Driven, History
from rc_car_rl.run.entry import Entry, Side

if TYPE_CHECKING:
    from rc_car_rl.toolkit.predictions import CrashForecaster

SHOWN_S = 4.0
_FRAMES_AT_S = 3.0, 2.0, 1.0, 0.5, 0.25, 0.0
_WIDEST_FRAME = 96

# A drive is called simulated or real only where it is unlike the rest of its run.
DriveKind = Literal["training", "evaluation", "clip", "imported", "recording", "simulated", "real"]


@dataclass(frozen=True)
class Crash:
    """One crash's card. Its arrays have a value for each decision in ``times_s``, up to 0."""

    number: int
    label: str  # on its card and on the map
    episode: str
    bag: str
    source: str  # the recording that it was cut from and its last frame there, if any
    source_frames: tuple[int, int] | None  # the first and the last of its episode
    kind: DriveKind
    imported: bool  # this run didn't drive it
    simulated: bool
    marked: bool  # the user says that it crashed here, and the bag doesn't
    not_trained_on: str  # why, where that is not for its kind
    side: Side | None  # of its pool, if it is in one
    minute: float | None  # of the run's own driving
    policy: int
    metres: float
    seconds: float
    speed_mps: float  # as its wheels read at its last decision
    observed: bool  # False where a fault or a takeover cut its step short
    cause: Cause
    findings: list[Finding]
    position_m: Values
    step_s: float
    lock_rad: float
    times_s: Values
    risk: Values
    risk_in_hindsight: Values
    planned_steer_rad: Values
    applied_steer_rad: Values
    # These two are for the page alone.
    frames: list[tuple[float, bytes]] = field(repr=False)  # by time, as WebP
    source_name: str = field(repr=False)


@dataclass(frozen=True)
class CardMaker:
    """Makes the cards of a run's crashes."""

    history: History
    config: Config
    cache: EpisodeCache
    predictor: "CrashForecaster | None"

    def crash(self, number: int, driven: Driven, prefix: str) -> Crash:
        entry, trace = driven.entry, driven.trace
        episode, step_s = self.cache.episode(entry), entry.summary.step_s
        steps = range(max(len(episode) - round(SHOWN_S / step_s), 0), len(episode))
        approach = self._approach(driven, episode, steps)
        hindsight = np.full(len(steps), np.nan)
        if self.predictor and driven.crashed and step_s == self.config.step_s:
            hindsight = self.predictor.by_the_end(Pool(self.cache, [entry]), len(steps))
        findings = explain(approach)
        minute = driven.start_min + (driven.minutes if driven.is_training else 0)
        source, frames = entry.summary.source, entry.piece.frames
        is_on_the_curve = driven.is_own and not (driven.is_unlike or prefix)
        return Crash(
            number=number,
            label=f"{prefix}{number}",
            episode=entry.name,
            bag=str(entry.bag),
            source=f"{source.path}, frame {frames[1]}" if source and frames else "",
            source_frames=frames,
            source_name=Path(source.path).name if source else "",
            kind=kind_of_drive(driven),
            imported=not driven.is_own,
            simulated=entry.summary.simulated,
            marked=driven.crashed and not driven.ends_as_recorded,
            not_trained_on=_why_not_trained_on(entry),
            side=entry.side if _is_pooled(entry) else None,
            minute=minute if is_on_the_curve else None,
            policy=int(trace.versions[-1]),
            metres=entry.metres,
            seconds=entry.steps * step_s,
            speed_mps=float(signed_speeds(episode.states[-2])),
            observed=driven.crashed,
            cause=findings[0].cause,
            findings=findings,
            position_m=trace.poses[-1, :2],
            step_s=step_s,
            lock_rad=approach.lock_rad,
            times_s=approach.times_s,
            risk=approach.risks,
            risk_in_hindsight=hindsight,
            planned_steer_rad=approach.planned[:, 0],
            applied_steer_rad=approach.applied[:, 0],
            frames=_frames(episode, step_s, float(approach.times_s[-1]) + step_s),
        )

    def _approach(self, driven: Driven, episode: Episode, steps: range) -> Approach:
        summary, trace = driven.entry.summary, driven.trace
        limits = trace.origin.action if trace.origin else self.config.action
        asked, applied = episode.asked[steps], episode.applied[steps]
        if trace.taken_after_the_crash:
            applied[-1] = asked[-1]
        # The episode may be converted to a corrected profile, and the trace is as recorded.
        gain, shift = driven.entry.conversion.steer
        planned = trace.planned[steps] * (gain, 1) + (shift, 0)
        moved = np.abs(episode.states[:, SPEED]) >= DRIVING_MPS
        frozen = [False] * len(steps)
        if (seen := episode.inputs.get("image")) is not None:
            frozen = [i > 0 and moved[i] and np.array_equal(seen[i], seen[i - 1]) for i in steps]
        allowed, paces = np.clip(asked, *bounds(limits)), trace.paces[steps]
        # A driver with a reason may go below the action's least speed.
        is_slower = (paces != Pace.CRUISING) & (asked[:, 1] < allowed[:, 1])
        allowed[is_slower, 1] = asked[is_slower, 1]
        return Approach(
            step_s=summary.step_s,
            lock_rad=summary.max_steer_rad * abs(gain),
            is_whole=not steps.start,
            driver="recording" if driven.is_recording else "person" if summary.human else "car",
            asked=asked,
            allowed=allowed,
            applied=applied,
            planned=np.clip(planned, *bounds(limits)),
            random=((trace.random == 1) | self.history.random_steps(driven))[steps],
            risks=trace.risks[steps],
            least_risks=trace.least_risks[steps],
            latencies_s=trace.latencies_s[steps],
            frame_lags_s=trace.frame_lags_s[steps],
            frozen=np.array(frozen),
            stops=[trace.stops.get(step, []) for step in steps],
            paces=paces,
            rooms_m=trace.rooms_m[steps],
            cut_by=None if driven.crashed else (summary.end, summary.reason),
        )


def kind_of_drive(driven: Driven) -> DriveKind:
    if driven.is_recording:
        return "recording"
    if driven.is_unlike:
        return "simulated" if driven.entry.summary.simulated else "real"
    if not driven.is_own:
        return "imported"
    if driven.is_clip:
        return "clip"
    return "training" if driven.is_training else "evaluation"


def _is_pooled(entry: Entry) -> bool:
    return entry.status == "pooled" and entry.labelled and entry.summary.kind == "train"


def _why_not_trained_on(entry: Entry) -> str:
    if entry.status == "odd":
        return f"it was {entry.why}"
    return "" if entry.labelled else "its episode has no collision signal, and is not vouched for"


def _frames(episode: Episode, step_s: float, last_s: float) -> list[tuple[float, bytes]]:
    """Return the card's frames by time. A short rollout shows frames from all along it."""
    backs = sorted({round(seconds / step_s) for seconds in _FRAMES_AT_S})
    if backs[-1] > len(episode) or len(backs) < len(_FRAMES_AT_S):
        furthest = min(max(backs[-1], len(_FRAMES_AT_S) - 1), len(episode))
        backs = sorted(set(np.linspace(0, furthest, len(_FRAMES_AT_S)).round().astype(int)))
    return [(last_s - back * step_s, webp_of(episode.picture(-1 - back))) for back in backs[::-1]]


def webp_of(image: Any) -> bytes:
    if (scale := _WIDEST_FRAME / max(image.shape[:2])) < 1:
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    if image.shape[2:] == (3,):
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".webp", image, (cv2.IMWRITE_WEBP_QUALITY, 80))[1].tobytes()
