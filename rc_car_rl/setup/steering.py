"""What the steering does on the floor: its trim, its lock, the wheelbase and the delay."""

import math

import numpy as np

from rc_car_rl.car.detect import DRIVING_MPS
from rc_car_rl.core.config.profile import YAW_RATES
from rc_car_rl.core.config.sections import Config
from rc_car_rl.importing.drive import Values
from rc_car_rl.setup.drive import Told, rounded_to, settled
from rc_car_rl.setup.progress import PROFILE, Progress
from rc_car_rl.suggest.motion import SURE_R, SensedMotion
from rc_car_rl.suggest.series import TICK_S, delayed, match_eased, smooth
from rc_car_rl.suggest.suggestions import rounded

_KEYS = ("trim_rad", "max_steer_rad", "wheelbase_m")
_LEAST_S, _REFITS = 0.2, 6
_CLOSE, _LEAST_REACH = 0.08, 0.55
_MOST_TRIM_RAD, _SCATTER_RAD = 0.3, 0.035
_UNSEEN = "The car was not seen to turn both ways. The trainer measures it as the car drives."
_BY_SCALE = "Only the turning circle was measured, and that is what counts."
_UNEVEN = "The car did not turn evenly with its steering. See that the linkage is tight."


def find_delay(told: Told, speed: SensedMotion, turn: SensedMotion, progress: Progress) -> float:
    rolling = turn.known & speed.known & (abs(speed.values) > DRIVING_MPS) & (told.level != 0)
    fit = match_eased(np.tan(told.steer_rad), smooth(turn.values, 0.1), rolling, speed.values)
    if fit.r < SURE_R:
        progress.found.unknown[f"{PROFILE}command_delay_s"] = _UNSEEN
        return progress.profile.command_delay_s
    why = "the car starts to turn that long after the steering changes"
    doubt = "" if turn.signal else "It includes the delay of the camera or the lidar."
    progress.add(f"{PROFILE}command_delay_s", round(fit.lag_s, 2), why, turn.size_doubt or doubt)
    return fit.lag_s


def find_steering(
    told: Told,
    speed: SensedMotion,
    turn: SensedMotion,
    delay_s: float,
    config: Config,
    progress: Progress,
) -> None:
    """``config`` is the one that the car drove by."""
    steers_rad, curvatures = curvatures_in(told, speed, turn, delay_s).T
    if len(steers_rad) < 3 or not steers_rad.min() < 0 < steers_rad.max():
        progress.found.unknown |= {PROFILE + key: _UNSEEN for key in _KEYS}
        return
    profile, lock_rad = config.car.profile, config.car.max_steer_rad
    steer, wheelbase_m = profile.commands.steer, profile.wheelbase_m
    takes_angle = steer.unit in ("rad", "deg")
    for _ in range(_REFITS if takes_angle else 1):
        angles_rad = np.arctan(curvatures * wheelbase_m)
        gain, trim_rad, scatter_rad = _line(steers_rad, angles_rad, lock_rad)
        if takes_angle and gain > 0.1:
            wheelbase_m /= gain
    reached_rad = float(abs(angles_rad - trim_rad).max())
    if not speed.signal and gain > 0.1:  # The picture's metres were made to fit the usual lock.
        gain, trim_rad, reached_rad = 1.0, trim_rad / gain, lock_rad
    if reached_rad < 0.05 or abs(trim_rad) > _MOST_TRIM_RAD:
        progress.found.unknown |= {PROFILE + key: _UNEVEN for key in _KEYS}
        return
    is_uneven = scatter_rad > _SCATTER_RAD or reached_rad < _LEAST_REACH * gain * lock_rad
    doubt = turn.size_doubt or speed.size_doubt or (_UNEVEN if is_uneven else "")
    circle = f"it turns on a radius of {wheelbase_m / math.tan(reached_rad):.2f} m at full lock"
    why = f"told to go straight, it steers {'left' if trim_rad > 0 else 'right'}"
    progress.add(f"{PROFILE}trim_rad", rounded_to(trim_rad, 0.001), why, doubt)
    if takes_angle:
        why = "from the steering angle, the speed and the rate of turn"
        progress.add(f"{PROFILE}wheelbase_m", rounded(wheelbase_m), why, doubt)
        # More than the car was told to steer has not been tried.
        reached_rad = lock_rad if reached_rad > (1 - _CLOSE) * lock_rad else reached_rad
    else:
        progress.add(f"{PROFILE}wheelbase_m", wheelbase_m, "by the car's scale", _BY_SCALE)
    # A rate is to be the one that was asked for, and a share of 1 the end of the servo's travel.
    excess = gain if steer.unit in YAW_RATES else gain * lock_rad / reached_rad
    if not takes_angle and abs(excess - 1) > 2 * _CLOSE:
        why = f"it steers {excess:.2f} times as far as it is told"
        progress.add(f"{PROFILE}commands.steer.scale", rounded(steer.scale * excess), why, doubt)
    progress.add(f"{PROFILE}max_steer_rad", rounded_to(min(reached_rad, 1), 0.005), circle, doubt)


def _line(steers_rad: Values, angles_rad: Values, lock_rad: float) -> tuple[float, float, float]:
    """Return the gain, the trim and the worst miss. A lock past the servo's end is left out."""
    fitted = abs(steers_rad) < 0.8 * lock_rad
    fitted |= fitted.sum() < 3
    for _ in range(2):
        gain, trim_rad = np.polyfit(steers_rad[fitted], angles_rad[fitted], 1).tolist()
        misses_rad = gain * steers_rad + trim_rad - angles_rad
        worst_rad = float(abs(misses_rad[fitted]).max())
        fitted |= misses_rad * np.sign(steers_rad) < _SCATTER_RAD / 2
    return gain, trim_rad, worst_rad


def curvatures_in(told: Told, speed: SensedMotion, turn: SensedMotion, delay_s: float) -> Values:
    """Return [n, (steer_rad, 1/m)] for each steering that was held while the car rolled."""
    steers_rad = delayed(told.steer_rad, delay_s).round(2)
    where = delayed(settled(told.steer_rad) & settled(told.level) & (told.level != 0), delay_s)
    where &= speed.known & turn.known & (abs(speed.values) > DRIVING_MPS)
    points = []
    for steer_rad in np.unique(steers_rad[where]):
        if (held := where & (steers_rad == steer_rad)).sum() * TICK_S >= _LEAST_S:
            curvature = np.median(smooth(turn.values)[held] / speed.values[held])
            points.append((np.median(delayed(told.steer_rad, delay_s)[held]), curvature))
    return np.array(points).reshape(-1, 2)
