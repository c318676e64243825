"""The crashes in a drive, and the detectors' thresholds that tell them from the rest."""

import math
from dataclasses import dataclass

import numpy as np

from rc_car_rl.car.detect import DRIVING_MPS, STANDING_MPS
from rc_car_rl.core.config.profile import GRAVITY_MPS2
from rc_car_rl.core.config.sections import DetectConfig
from rc_car_rl.suggest.accelerometer import Felt
from rc_car_rl.suggest.findings import Suggestions, rounded
from rc_car_rl.suggest.flow import Flow
from rc_car_rl.suggest.motion import SensedMotion
from rc_car_rl.suggest.series import TICK_S, Mask, Series, delayed, near, spells, ticks

_SUDDEN_S, _SAME_CRASH_S = 0.15, 0.5
_STILL_SHARE, _SPIKE, _CLEAR_GAP, _MOST_MARGIN = 0.2, 2.0, 1.2, 2.0
_CRASH_ONCE = "Record a few slow crashes into something soft, among ordinary driving."


@dataclass(frozen=True)
class Mishaps:
    """On the grid: where a crash starts, the car lies on its back, or it stands though driven."""

    hit: Mask
    flipped: Mask
    stalled: Mask


def picture_is_still(flow: Flow) -> Mask:
    """Wheels may spin against a wall, so odometry can't say this."""
    parts = [
        abs(part) <= _STILL_SHARE * np.percentile(abs(part), 80) for part in (flow.loom, flow.pan)
    ]
    return flow.seen & parts[0] & parts[1] & bool(flow.loom.any())


def find_mishaps(
    told_mps: Series, speed: SensedMotion, felt: Felt | None, still: Mask, grid_s: Series
) -> Mishaps:
    """A crash is a stop that nobody asked for. ``told_mps`` is as it reached the car."""
    before = delayed(speed.values, _SUDDEN_S)
    driven = (told_mps * np.sign(before) >= DRIVING_MPS) & (abs(before) >= DRIVING_MPS / 2)
    kept = speed.values * np.sign(before)
    hit = driven & speed.known & (kept < 0.25 * np.minimum(abs(before), abs(told_mps)))
    hit &= ~near(abs(told_mps) < DRIVING_MPS, _SUDDEN_S) | delayed(driven, _SUDDEN_S / 2)
    hit &= speed.signal is not None
    stands = still | (abs(speed.values) < STANDING_MPS)
    flipped = np.zeros(len(grid_s), bool)
    if felt:
        level = np.hypot(*felt.level.T)
        spikes = _on_grid(felt.times_s[level > _SPIKE * np.percentile(level, 95)], grid_s)
        soon_stands = delayed(near(stands, 0.2), -0.2)
        hit |= spikes & soon_stands & delayed(driven, 0.04)
        flipped = np.interp(grid_s, felt.times_s, felt.up) < GRAVITY_MPS2 / 4
        flipped = near(~near(~flipped, 0.25), 0.25)
    starts = np.zeros(len(grid_s), bool)
    for start, end in spells(near(hit, _SAME_CRASH_S / 2)):
        starts[start + hit[start:end].argmax()] = True
    return Mishaps(starts, flipped, stands & speed.known & (told_mps >= DRIVING_MPS))


def tell_jolt(
    felt: Felt, mishaps: Mishaps, grid_s: Series, now: DetectConfig, found: Suggestions
) -> None:
    key, level = "detect.jolt_mps2", np.hypot(*felt.level.T)
    rough = near(mishaps.hit | mishaps.flipped, _SAME_CRASH_S)
    ordinary = float(level[np.interp(felt.times_s, grid_s, rough) == 0].max(initial=0))
    jolts = [
        float(level[abs(felt.times_s - time_s) <= _SAME_CRASH_S].max(initial=0))
        for time_s in grid_s[mishaps.hit]
    ]
    why = f"ordinary driving reaches {ordinary:.3g} m/s2"
    clear = [jolt for jolt in jolts if jolt > _CLEAR_GAP * ordinary]
    if not clear or not ordinary:
        why += ", and no crash was any harder" if jolts else ", and no crash was seen"
        above = _CLEAR_GAP * ordinary
        if ordinary >= _MOST_MARGIN * now.jolt_mps2:
            why, above = f"a jolt of {ordinary:.3g} m/s2 may be a crash that went unnoticed", 0
        found.tell(key, rounded(max(now.jolt_mps2, above)), why, _CRASH_ONCE)
        return
    why += f", and the softest of {len(clear)} crashes {min(clear):.3g}"
    if soft := len(jolts) - len(clear):
        why += f"; {soft} more were too soft for any threshold"
    # Near the lower end, since the next crash may be softer than these.
    found.tell(key, rounded(min(math.sqrt(ordinary * min(clear)), _MOST_MARGIN * ordinary)), why)


def tell_flip(
    felt: Felt, mishaps: Mishaps, grid_s: Series, now: DetectConfig, found: Suggestions
) -> None:
    key, up = "detect.flip_mps2", np.interp(grid_s, felt.times_s, felt.up)
    if not mishaps.flipped.any():
        found.unknown[key] = (
            f"The car never tipped over, so it stays at {now.flip_mps2:g}. With the motor off, "
            "lay the car on its side for two seconds of the recording."
        )
        return
    upright, tipped = float(np.median(up)), float(np.median(up[mishaps.flipped]))
    why = f"upward acceleration is {upright:.3g} m/s2 upright, and {tipped:.3g} tipped over"
    # A car on its side reads 0, whatever this one read on its back.
    found.tell(key, rounded((upright + 2 * max(tipped, 0)) / 3, 2), why)


def tell_stuck(
    speed: SensedMotion, told_mps: Series, mishaps: Mishaps, now: DetectConfig, found: Suggestions
) -> None:
    key, waiting = "detect.stuck_s", (abs(speed.values) < STANDING_MPS) & (told_mps >= DRIVING_MPS)
    after_hit = near(mishaps.hit | mishaps.flipped, _SAME_CRASH_S)
    starts_s = [
        (end - start) * TICK_S
        for start, end in spells(waiting & speed.known)
        if not after_hit[start] and speed.values[end:][: ticks(0.5)].max(initial=0) > DRIVING_MPS
    ]
    if not starts_s:
        found.unknown[key] = (
            f"No slow start from rest was seen, so it stays at {now.stuck_s:g}. "
            "Stop and start a few times."
        )
        return
    why = f"the slowest of {len(starts_s)} starts from rest took {max(starts_s):.2f} s"
    found.tell(key, rounded(min(max(now.stuck_s, 2 * max(starts_s)), 5), 2), why)


def _on_grid(times_s: Series, grid_s: Series) -> Mask:
    marks = np.zeros(len(grid_s), bool)
    marks[np.minimum(np.searchsorted(grid_s, times_s), len(grid_s) - 1)] = True
    return marks
