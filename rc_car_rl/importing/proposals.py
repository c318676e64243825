"""Looking for crashes in the pictures of episodes that have no collision signal."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rc_car_rl.bags.reader import naming
from rc_car_rl.bags.steps import open_own_bag
from rc_car_rl.car import topics
from rc_car_rl.car.messages import numbers_in, unpack
from rc_car_rl.car.sight.camera_watch import JOLT, STUCK, grey_of
from rc_car_rl.car.sight.sight import Sight
from rc_car_rl.core.car import SECOND_NS
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import BagError
from rc_car_rl.core.progress import OnProgress, no_progress
from rc_car_rl.importing.drive import AlignedDrive, ReadOptions
from rc_car_rl.importing.from_tub import drive_in_tub
from rc_car_rl.importing.tub import read_tub
from rc_car_rl.run.entry import Entry

_BETWEEN_EPISODES_S = 5.0
_CUT, _BRISK_S = 0.35, 0.1  # So few patches outlast a cut between two quick frames.
_CLEAR_S = 1.0  # Alarms that are closer than this are one crash.
_EASED_OFF, _EASING_S = 0.8, 1.0
_LONGEST_SLOWING_S, _SAME_STEER_RAD = 3.0, 0.1


class Proposal(NamedTuple):
    bag: str  # the name of its first episode
    step: int  # in the bag
    frames: tuple[int, int]  # in the recording: from the crash until the car went on
    detector: str


class _Shot(NamedTuple):
    step: int  # the first that ends at this frame or after it
    number: int
    time_s: float
    steer_rad: float
    speed_mps: float  # as commanded, up to this frame
    frame: Any


class _Look(NamedTuple):
    shot: _Shot
    stir_rad_s: float  # how fast the picture moved
    detector: str  # that was raised, if any
    has_moved: bool


def propose_crashes(
    entries: Sequence[Entry], config: Config, on_progress: OnProgress = no_progress
) -> list[Proposal]:
    """Run the gate's detectors over the episodes, in their order. Nothing is marked."""
    tubs = cache(lambda path: _tub_at(Path(path), config))
    found: list[Proposal] = []
    done = 0
    for path, some in groupby(entries, lambda e: e.summary.source and e.summary.source.path):
        sight = Sight(config)  # It gets to know each recording's camera.
        for entry in some:
            with naming(entry.bag):
                shots = _shots_in_bag(entry)
            if path and (tub := tubs(path)):
                shots = _shots_in_tub(tub, shots, entry.summary.step_s) or shots
            found += _crashes_in(entry, list(_looks(sight, shots)))
            on_progress(done := done + 1, len(entries))
    return found


def _tub_at(path: Path, config: Config) -> AlignedDrive | None:
    """A bag has one frame a step, so the tub that it came from shows far more."""
    with suppress(BagError, OSError):
        if path.is_dir() and (tub := read_tub(path)).records:
            # Only its frames and their order are used, so any rate and sign will do.
            return drive_in_tub(tub, ReadOptions(config, rate_hz=20.0, trusts_signs=True))
    return None


def _shots_in_bag(entry: Entry) -> list[_Shot]:
    shots = []
    for step, stored in enumerate(open_own_bag(entry.bag).steps()):
        if entry.piece.first <= step <= entry.piece.first + entry.steps:
            answer = next(m for m in reversed(stored.messages) if m.topic == topics.GATE_APPLIED)
            applied = numbers_in(unpack(answer.topic, answer.body))
            number = step if stored.source_frame is None else round(stored.source_frame)
            command = applied["steer_rad"], applied["speed_mps"]
            try:
                frame = stored.frame()
            except ValueError:
                raise BagError(
                    "it has no camera frames, and --propose looks only at those"
                ) from None
            shots.append(_Shot(step, number, stored.time_ns / SECOND_NS, *command, frame))
    return shots


def _shots_in_tub(tub: AlignedDrive, in_bag: list[_Shot], step_s: float) -> list[_Shot]:
    """Return every frame of those steps, or none where the tub has changed since it was read."""
    frames, numbers = tub.frames, [shot.number for shot in in_bag]
    between = frames.numbers[(numbers[0] <= frames.numbers) & (frames.numbers <= numbers[-1])]
    ends = in_bag[0], in_bag[-1]
    if any(
        s.number not in between or frames.content(s.number) != bytes(s.frame.data) for s in ends
    ):
        return []
    times_s = in_bag[0].time_s + step_s * np.interp(between, numbers, range(len(numbers)))
    return [
        in_bag[bisect_left(numbers, number)]._replace(number=number, time_s=time_s, frame=frame)
        for number, time_s, frame in zip(
            between.tolist(), times_s.tolist(), frames.read(between.tolist()), strict=True
        )
    ]


def _looks(sight: Sight, shots: list[_Shot]) -> Iterator[_Look]:
    start_s = max(sight.seen_s, 0.0) + _BETWEEN_EPISODES_S - shots[0].time_s
    last_s = start_s + shots[0].time_s
    followed = 0.0
    for shot in shots:
        sight.drive(shot.steer_rad, shot.speed_mps, last_s)
        last_s = start_s + shot.time_s
        with suppress(ValueError):
            if glance := sight.see(grey_of(shot.frame), last_s):
                # Donkeycar records only under throttle, and a tub with no times hides the pauses.
                if glance.followed < _CUT * followed and glance.duration_s < _BRISK_S:
                    sight.crashes.restart()
                shift, followed = glance.shift, glance.followed
                stir_rad = abs(shift.yaw_rad) + abs(shift.closing) if shift else 0.0
                detector = STUCK if sight.is_stuck else JOLT if sight.is_jolted else ""
                yield _Look(shot, stir_rad / glance.duration_s, detector, sight.crashes.has_moved)
    sight.drive(0.0, 0.0, last_s)


def _crashes_in(entry: Entry, looks: list[_Look]) -> Iterator[Proposal]:
    times_s = [look.shot.time_s for look in looks]
    raised = np.flatnonzero([bool(look.detector) for look in looks])
    for alarms in np.split(
        raised, np.flatnonzero(np.diff(np.take(times_s, raised)) > _CLEAR_S) + 1
    ):
        if not (len(alarms) and _is_likely(looks, alarms.tolist())):
            continue
        at = int(alarms[0])
        first, last = _onset(looks[: at + 1]), looks[alarms[-1]].shot
        if not (entry.crashed and last.step == entry.piece.first + entry.steps):
            step, frames = max(first.step, entry.piece.first + 1), (first.number, last.number)
            yield Proposal(entry.summary.copy_name, step, frames, looks[at].detector)


def _is_likely(looks: list[_Look], alarms: list[int]) -> bool:
    """A throttle is no speed: a little may not move the car, and much may take long to."""
    at, last = alarms[0], looks[alarms[-1]].shot
    alarm = looks[at].shot

    def speeds_mps(start_s: float, end_s: float) -> list[float]:
        shots = (look.shot for look in looks)
        return [shot.speed_mps for shot in shots if start_s <= shot.time_s - alarm.time_s <= end_s]

    if all(looks[each].detector == JOLT for each in alarms):
        # A person's driving is full of swerves, but stops after a knock.
        has_ended = looks[-1].shot.time_s - alarm.time_s < _EASING_S
        return has_ended or min(speeds_mps(0.0, _EASING_S)) <= 0
    earlier_mps = speeds_mps(-_EASING_S, 0.0)
    if looks[at].has_moved and min(earlier_mps) > alarm.speed_mps / 3:
        return bool(alarm.speed_mps >= _EASED_OFF * np.median(earlier_mps))
    usual_mps = np.median([look.shot.speed_mps for look in looks if look.has_moved] or [np.inf])
    held_s = last.time_s - alarm.time_s
    return bool(held_s >= _EASING_S and np.median(speeds_mps(0.0, held_s)) >= usual_mps)


def _onset(looks: list[_Look]) -> _Shot:
    """Return where the picture began to slow, since a car may push a thing along for a while."""
    alarm = looks[-1].shot
    first = len(looks) - 1
    while first and (age_s := alarm.time_s - looks[first - 1].shot.time_s) < _LONGEST_SLOWING_S:
        is_same = abs(looks[first - 1].shot.steer_rad - alarm.steer_rad) < _SAME_STEER_RAD
        if age_s > _EASING_S and not is_same:
            break
        first -= 1
    stirs = np.array([look.stir_rad_s for look in looks[first:]])
    moving = np.flatnonzero(stirs >= 0.6 * np.percentile(stirs, 85))
    return looks[first + int(moving[-1])].shot
