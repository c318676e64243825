"""The steering command: its topic, which way is left, its unit, and the car's geometry."""

import math
from dataclasses import dataclass

import numpy as np

from rc_car_rl.car.detect import DRIVING_MPS
from rc_car_rl.core.config.profile import UNITS, YAW_RATES, Profile
from rc_car_rl.importing.drive import Mask
from rc_car_rl.suggest.commands import LAGS_S, Scaling, add_command, by_type, choose_command
from rc_car_rl.suggest.motion import DRIVE_MORE, SURE_R, SensedMotion, doubt_of, repeat_fit
from rc_car_rl.suggest.series import Match, is_about, match, match_eased, near, peak
from rc_car_rl.suggest.signals import Signal
from rc_car_rl.suggest.suggestions import Suggestions, rounded

_STEER = "commands.steer"
_SHORTEST_M, _LONGEST_M = 0.1, 0.6  # wheelbases, from 1:24 to 1:5
_WIDEST_LOCK_RAD, _NARROWEST_LOCK_RAD = 0.75, 0.05
_BETTER_MODEL_R = 0.03


@dataclass(frozen=True)
class SteerCommand:
    """The steering's scaling, the ``rad`` for a raw 1, and the input of a ``person``, if any."""

    scaling: Scaling
    rad: float = 0.0
    person: Signal | None = None


def find_steering(
    signals: list[Signal],
    speed: SensedMotion,
    turn: SensedMotion,
    usable: Mask,
    assumed: Profile,
    found: Suggestions,
) -> SteerCommand | None:
    """Suggest the steering's keys. ``assumed`` gives the wheelbase where the drive can't."""
    where = usable & speed.known & turn.known & (abs(speed.values) > DRIVING_MPS)

    def fit_of(signal: Signal, where: Mask) -> Match:
        models = (speed.values, None)
        return max(match(signal.held, turn.values, where & signal.fresh, LAGS_S, m) for m in models)

    fits = {signal: fit_of(signal, where) for signal in signals}
    if not (signal := choose_command(fits, where)):
        return _unseen(signals, assumed, found)
    add_command(_STEER, signal, fits, found)
    overruling = (
        other
        for other in signals
        if (other.kind, other.field) == ("steer", signal.field) and other is not signal
        if fits[other].r > max(SURE_R, fit_of(signal, where & other.fresh).r + 0.2)
        if (other.fresh & signal.fresh).any() and not repeat_fit(signal, other)
    )
    if person := min(overruling, key=lambda other: int(other.fresh.sum()), default=None):
        where &= ~near(person.fresh, 0.3)
    where &= signal.fresh
    angle, rate = (match_eased(signal.held, turn.values, where, m) for m in (speed.values, None))
    is_twist = "Twist" in signal.topic.type
    doubt = speed.size_doubt or turn.size_doubt
    is_rate = rate.r > angle.r + _BETTER_MODEL_R and "ackermann" not in signal.topic.type
    if is_twist and abs(rate.r - angle.r) <= _BETTER_MODEL_R:
        is_rate = any(is_about(rate.gain, UNITS[unit]) for unit in YAW_RATES)
        doubt = "At one speed, a yaw rate looks like an angle. Also turn while reversing."
    fit = rate if is_rate else angle
    if not fit.r:
        return _unseen(signals, assumed, found)
    if is_rate:
        scaling, rad = _as_rate(signal, fit, speed, where, assumed, found, doubt), 0.0
    else:
        scaling, rad = _as_angle(signal, fit, assumed, found, doubt)
    doubt = turn.sign_doubt or speed.sign_doubt or doubt_of(fit_of(signal, where), where)
    why = f"going forward, the car turns {'left' if fit.sign > 0 else 'right'} as it rises"
    found.add(f"{_STEER}.sign", fit.sign, why, doubt)
    return SteerCommand(scaling, rad, person)


def _unseen(signals: list[Signal], assumed: Profile, found: Suggestions) -> SteerCommand | None:
    doubt = f"No topic was seen to turn the car. Record the commands too. {DRIVE_MORE}"
    _assume_wheelbase(assumed, found)
    found.add("max_steer_rad", assumed.max_steer_rad, "from the config's profile", doubt)
    if typed := [signal for signal in signals if signal.kind == "steer"]:
        typed = [signal for signal in typed if "ackermann" in signal.topic.type] or typed
        unit = "rad" if "ackermann" in typed[0].topic.type else "rad/s"
        return SteerCommand(by_type(_STEER, typed, unit, found, doubt))
    found.unknown[_STEER] = doubt
    return None


def _as_rate(
    signal: Signal,
    fit: Match,
    speed: SensedMotion,
    where: Mask,
    assumed: Profile,
    found: Suggestions,
    doubt: str,
) -> Scaling:
    unit = next((unit for unit in YAW_RATES if is_about(fit.gain, UNITS[unit], 2)), None)
    scaling = Scaling(signal, unit or "rad/s", fit.sign, 1.0 if unit else rounded(abs(fit.gain)))
    why = f"1 turns the car at {abs(fit.gain):.3g} rad/s, whatever its speed"
    scaling.add_unit(_STEER, found, why, doubt)
    _assume_wheelbase(assumed, found)
    steady = where & (abs(speed.values) >= np.median(abs(speed.values[where])))
    curvature = peak(fit.gain * signal.held[steady] / speed.values[steady])
    _add_lock(math.atan(curvature * assumed.wheelbase_m), found, "It follows from wheelbase_m.")
    return scaling


def _as_angle(
    signal: Signal, fit: Match, assumed: Profile, found: Suggestions, doubt: str
) -> tuple[Scaling, float]:
    """Suggest the steering as an angle. The fit's gain is the curvature, in 1/m, for a raw 1."""
    # A smaller offset is a servo's trim, which the policy learns.
    offset = rounded(fit.offset) if abs(fit.offset) > np.ptp(signal.raw) / 4 else 0.0
    most, gain = float(abs(signal.raw - offset).max()), abs(fit.gain)
    why = f"it reaches {most:.3g}, which turns the car on a radius of {1 / (gain * most):.2g} m"
    for unit in () if offset else ("rad", "deg"):
        lock_rad = most * UNITS[unit]
        # The fit is a line through a tangent, so it holds at about three quarters of the lock.
        wheelbase_m = math.tan(min(0.75 * lock_rad, 1)) / (0.75 * most * gain)
        if lock_rad < _WIDEST_LOCK_RAD and _SHORTEST_M < wheelbase_m < _LONGEST_M:
            if unit == "rad" and "ackermann" not in signal.topic.type:
                doubt = doubt or "It may be a share of full lock. Steer to full lock, both ways."
            (scaling := Scaling(signal, unit, fit.sign)).add_unit(_STEER, found, why, doubt)
            why = "from the steering angle, the speed and the rate of turn"
            found.add("wheelbase_m", rounded(wheelbase_m, 2), why, doubt)
            _add_lock(lock_rad, found, doubt)
            return scaling, fit.sign * UNITS[unit]
    full = 1.0 if most <= 1.001 and not offset else most
    if full != 1 or offset:
        doubt = "Full lock is taken to be the most that the drive used. Steer to it, both ways."
    scaling = Scaling(signal, "share", fit.sign, rounded(1 / full), offset)
    scaling.add_unit(_STEER, found, why, doubt)
    _assume_wheelbase(assumed, found)
    lock_rad = math.atan(gain * full * assumed.wheelbase_m)
    lock_rad = _add_lock(lock_rad, found, "It follows from wheelbase_m.")
    return scaling, fit.sign * lock_rad / full


def _assume_wheelbase(assumed: Profile, found: Suggestions) -> None:
    doubt = "Measure between the axles, and add --set car.profile.wheelbase_m=METRES."
    found.add("wheelbase_m", assumed.wheelbase_m, "from the config's profile", doubt)


def _add_lock(lock_rad: float, found: Suggestions, doubt: str) -> float:
    lock_rad = round(min(max(lock_rad, _NARROWEST_LOCK_RAD), _WIDEST_LOCK_RAD), 2)
    found.add("max_steer_rad", lock_rad, "the steering's reach in this drive", doubt)
    return lock_rad
