"""A drive at the control rate. Nothing at a tick comes from a message after that tick."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from rc_car_rl.car.detect import STANDING_MPS
from rc_car_rl.core.car import to_ns
from rc_car_rl.importing.drive import AlignedDrive, Mask, Series, Times, Values

# A recording this near to the control rate was made once a step, so each frame is one.
_SAME_RATE = 0.1
# Such a recorder writes all of a step's topics in one go, and the frame may come first.
_BURST_NS = to_ns(0.02)
_MISSED_STEP = 1.5


@dataclass(frozen=True)
class AlignedSteps:
    """T steps between T + 1 ticks, with no gap in their frames."""

    ticks_ns: Times  # [T + 1]
    frames: Times  # [T + 1]: indexes into the drive's
    motion: Values  # [T + 1, (heading_rad, measured_mps, steer_rad, told_mps)]
    human: Mask  # [T + 1]
    actions: Values  # [T, (steer_rad, speed_mps)]
    known: Mask  # [T]: the action and both states are known
    reverses: Mask  # [T]
    hit: Mask  # [T]
    watched: Mask  # [T]: a crash would have shown
    clear_ns: Values  # [T]: from the end of the last hit to the step's start
    is_last: bool


def align(drive: AlignedDrive, step_s: float) -> Iterator[AlignedSteps]:
    frames = drive.frames
    step_ns = to_ns(step_s)
    apart_ns = np.diff(frames.times_ns)
    by_frame = len(apart_ns) > 0 and abs(np.median(apart_ns) / step_ns - 1) < _SAME_RATE
    breaks = apart_ns > (_MISSED_STEP * step_ns if by_frame else frames.max_age_ns)
    if frames.follows_break is not None:
        breaks |= frames.follows_break[1:]
    wait_ns = min(_BURST_NS, step_ns // 4) if by_frame and drive.steer_rad.is_report else 0
    needed = [s for s in (drive.steer_rad, drive.speed_mps, drive.measured_mps) if s]
    begun_ns = max(series.times_ns[0] if len(series.times_ns) else 0 for series in needed)
    is_reverse = drive.speed_mps.values < -STANDING_MPS
    reversing = replace(drive.speed_mps, values=is_reverse.astype(float))
    ended_ns = np.append(-np.inf, np.maximum.accumulate(drive.hits_ns[:, 1]))
    edges = [0, *(np.flatnonzero(breaks) + 1).tolist(), len(frames.times_ns)]
    for start, end in pairwise(edges):
        times_ns = frames.times_ns[start:end] + wait_ns
        if len(ticks_ns := times_ns[times_ns >= begun_ns]) == 0:
            continue
        if not by_frame:
            ticks_ns = np.arange(ticks_ns[0], ticks_ns[-1] + 1, step_ns)
        # An extra step holds a crash that came after the last frame. Otherwise it is not known.
        ticks_ns = np.append(ticks_ns, ticks_ns[-1] + step_ns)
        starts_ns, ends_ns = ticks_ns[:-1], ticks_ns[1:]
        hit_ns = _first_hits_ns(drive.hits_ns, starts_ns)
        clear_ns = starts_ns - ended_ns[np.searchsorted(drive.hits_ns[:, 0], starts_ns, "right")]
        hit = hit_ns <= ends_ns
        # What was done after a crash did not lead to it.
        until_ns = np.where(hit & (not wait_ns), np.maximum(hit_ns - 1, starts_ns + 1), ends_ns)
        actions = np.stack([s.mean(starts_ns, until_ns) for s in needed[:2]], axis=1)
        motion = _motion(drive, ticks_ns)
        sensed = np.ones(len(ticks_ns), bool)
        for series in filter(None, (drive.measured_mps, drive.obeys)):
            sensed &= ~np.isnan(series.at(ticks_ns))
        known = ~np.isnan(actions).any(axis=1) & sensed[:-1] & sensed[1:]
        known[-1] = False
        watched = np.zeros(len(ends_ns), bool)
        for series in drive.crash_signals:
            watched |= ~np.isnan(series.at(ends_ns))
        yield AlignedSteps(
            ticks_ns,
            start + np.searchsorted(times_ns, ticks_ns, "right") - 1,
            motion,
            drive.human.at(ticks_ns) > 0 if drive.human else np.zeros(len(ticks_ns), bool),
            actions,
            known,
            reversing.mean(starts_ns, until_ns) > 0,
            hit,
            watched,
            clear_ns,
            end == len(frames.times_ns),
        )


def _first_hits_ns(hits_ns: Times, ticks_ns: Times) -> Times:
    """Return the start of the first hit after each tick, or a time that never comes."""
    following = np.searchsorted(hits_ns[:, 0], ticks_ns, "right")
    never = np.iinfo(np.int64).max
    return np.where(following < len(hits_ns), np.append(hits_ns[:, 0], 0)[following], never)


def _motion(drive: AlignedDrive, ticks_ns: Times) -> Values:
    def before(series: Series) -> Values:
        """Read the series at each tick, without a command sent then, which answers its frame."""
        return series.at(ticks_ns - (not series.is_report))

    commanded = before(drive.speed_mps)
    heading = drive.heading_rad.at(ticks_ns) if drive.heading_rad else np.zeros(len(ticks_ns))
    measured = drive.measured_mps.at(ticks_ns) if drive.measured_mps else commanded
    return np.nan_to_num(np.stack((heading, measured, before(drive.steer_rad), commanded), axis=1))
