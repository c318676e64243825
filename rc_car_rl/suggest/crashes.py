"""The crashes in a drive, and the detectors' thresholds that tell them from the rest."""

import math
from dataclasses import dataclass

import numpy as np

from rc_car_rl.car.detect import DRIVING_MPS, STANDING_MPS
from rc_car_rl.core.config.profile import GRAVITY_MPS2
from rc_car_rl.core.config.sections import DetectConfig
from rc_car_rl.importing.drive import Mask, Values, true_runs
from rc_car_rl.suggest.accelerometer import Acceleration
from rc_car_rl.suggest.flow import Flow
from rc_car_rl.suggest.motion import SensedMotion
from rc_car_rl.suggest.series import TICK_S, delayed, marked_on_grid, near, ticks
from rc_car_rl.suggest.suggestions import Suggestions, rounded

_SUDDEN_S, _SAME_CRASH_S = 0.15, 0.5
_STILL_SHARE = 0.2
_SPIKE, _CLEAR_GAP, _MOST_MARGIN = 2.0, 1.2, 2.0  # times the acceleration in ordinary driving
_CRASH_ONCE = "Record a few slow crashes into something soft, among ordinary driving."


@dataclass(frozen=True)
class Incidents:
    """The ticks at which a crash starts, the car lies on its back, or it stands though driven."""

    hit: Mask
    flipped: Mask
    stalled: Mask


def picture_is_still(flow: Flow) -> Mask:
    """Return where the car stands, by the picture, since wheels may spin against a wall."""
    parts = [
        abs(part) <= _STILL_SHARE * np.percentile(abs(part), 80)
        for part in (flow.outward, flow.pan)
    ]
    return flow.seen & parts[0] & parts[1] & bool(flow.outward.any())


def find_incidents(
    commanded_mps: Values,
    speed: SensedMotion,
    acceleration: Acceleration | None,
    still: Mask,
    grid_s: Values,
) -> Incidents:
    """Find crashes, flips and stalls. A crash is a stop that ``commanded_mps`` didn't ask for."""
    before = delayed(speed.values, _SUDDEN_S)
    driven = (commanded_mps * np.sign(before) >= DRIVING_MPS) & (abs(before) >= DRIVING_MPS / 2)
    kept = speed.values * np.sign(before)
    hit = driven & speed.known & (kept < 0.25 * np.minimum(abs(before), abs(commanded_mps)))
    hit &= ~near(abs(commanded_mps) < DRIVING_MPS, _SUDDEN_S) | delayed(driven, _SUDDEN_S / 2)
    hit &= speed.signal is not None
    stands = still | (abs(speed.values) < STANDING_MPS)
    flipped = np.zeros(len(grid_s), bool)
    if acceleration:
        level = np.hypot(*acceleration.level.T)
        spikes = marked_on_grid(
            acceleration.times_s[level > _SPIKE * np.percentile(level, 95)], grid_s
        )
        soon_stands = delayed(near(stands, 0.2), -0.2)
        hit |= spikes & soon_stands & delayed(driven, 0.04)
        flipped = np.interp(grid_s, acceleration.times_s, acceleration.up) < GRAVITY_MPS2 / 4
        flipped = near(~near(~flipped, 0.25), 0.25)
    starts = np.zeros(len(grid_s), bool)
    for start, end in true_runs(near(hit, _SAME_CRASH_S / 2)):
        starts[start + hit[start:end].argmax()] = True
    return Incidents(starts, flipped, stands & speed.known & (commanded_mps >= DRIVING_MPS))


def add_jolt(
    acceleration: Acceleration,
    incidents: Incidents,
    grid_s: Values,
    current: DetectConfig,
    found: Suggestions,
) -> None:
    key = "detect.jolt_mps2"
    level = np.hypot(*acceleration.level.T)
    rough = near(incidents.hit | incidents.flipped, _SAME_CRASH_S)
    ordinary = float(level[np.interp(acceleration.times_s, grid_s, rough) == 0].max(initial=0))
    jolts = [
        float(level[abs(acceleration.times_s - time_s) <= _SAME_CRASH_S].max(initial=0))
        for time_s in grid_s[incidents.hit]
    ]
    why = f"ordinary driving reaches {ordinary:.3g} m/s2"
    clear = [jolt for jolt in jolts if jolt > _CLEAR_GAP * ordinary]
    if not clear or not ordinary:
        why += ", and no crash was any harder" if jolts else ", and no crash was seen"
        above = _CLEAR_GAP * ordinary
        if ordinary >= _MOST_MARGIN * current.jolt_mps2:
            why = f"a jolt of {ordinary:.3g} m/s2 may be a crash that went unnoticed"
            above = 0
        found.add(key, rounded(max(current.jolt_mps2, above)), why, _CRASH_ONCE)
        return
    why += f", and the softest of {len(clear)} crashes {min(clear):.3g}"
    if soft := len(jolts) - len(clear):
        why += f"; {soft} more were too soft for any threshold"
    # Stay near the lower end, since the next crash may be softer than these.
    found.add(key, rounded(min(math.sqrt(ordinary * min(clear)), _MOST_MARGIN * ordinary)), why)


def add_flip(
    acceleration: Acceleration,
    incidents: Incidents,
    grid_s: Values,
    current: DetectConfig,
    found: Suggestions,
) -> None:
    key = "detect.flip_mps2"
    up = np.interp(grid_s, acceleration.times_s, acceleration.up)
    if not incidents.flipped.any():
        found.unknown[key] = (
            f"The car never tipped over, so it stays at {current.flip_mps2:g}. With the motor off, "
            "lay the car on its side for two seconds of the recording."
        )
        return
    upright, tipped = float(np.median(up)), float(np.median(up[incidents.flipped]))
    why = f"upward acceleration is {upright:.3g} m/s2 upright, and {tipped:.3g} tipped over"
    # A car on its side reads 0, whatever this one read on its back.
    found.add(key, rounded((upright + 2 * max(tipped, 0)) / 3, 2), why)


def add_stuck(
    speed: SensedMotion,
    commanded_mps: Values,
    incidents: Incidents,
    current: DetectConfig,
    found: Suggestions,
) -> None:
    key = "detect.stuck_s"
    waiting = (abs(speed.values) < STANDING_MPS) & (commanded_mps >= DRIVING_MPS)
    after_hit = near(incidents.hit | incidents.flipped, _SAME_CRASH_S)
    starts_s = [
        (end - start) * TICK_S
        for start, end in true_runs(waiting & speed.known)
        if not after_hit[start] and speed.values[end:][: ticks(0.5)].max(initial=0) > DRIVING_MPS
    ]
    if not starts_s:
        found.unknown[key] = (
            f"No slow start from rest was seen, so it stays at {current.stuck_s:g}. "
            "Stop and start a few times."
        )
        return
    why = f"the slowest of {len(starts_s)} starts from rest took {max(starts_s):.2f} s"
    found.add(key, rounded(min(max(current.stuck_s, 2 * max(starts_s)), 5), 2), why)
