"""The drive command: its topic, which way is forward, its unit and its neutral value."""

from dataclasses import dataclass

import numpy as np

from rc_car_rl.car.detect import DRIVING_MPS, STANDING_MPS
from rc_car_rl.core.config.profile import UNITS, YAW_RATES
from rc_car_rl.suggest.commands import LAGS_S, Scaling, by_type, leader, name_command
from rc_car_rl.suggest.findings import Suggestions, rounded
from rc_car_rl.suggest.motion import DRIVE_MORE, SensedMotion, doubt_of
from rc_car_rl.suggest.series import Mask, Series, delayed, is_about, match, peak
from rc_car_rl.suggest.signals import Signal

_KEY = "commands.drive"
_PULSE_US, _PULSE_RANGE_US = 1500, 500


@dataclass(frozen=True)
class Driving:
    """``mps`` is the speed for a raw 1, less the offset."""

    reading: Scaling
    mps: float = 1.0

    def told_mps(self, signal: Signal) -> Series:
        return (signal.held - self.reading.offset) * self.mps * signal.fresh


def find_driving(
    signals: list[Signal],
    speed: SensedMotion,
    usable: Mask,
    steer: Scaling | None,
    found: Suggestions,
) -> Driving | None:
    if steer and steer.signal.kind == "steer":
        twins = [signal for signal in signals if signal.topic == steer.signal.topic]
        candidates = [signal for signal in twins if signal.kind == "drive"] or signals
    else:
        candidates = signals
    where = usable & speed.known
    fits = {s: match(s.held, speed.values, where & s.fresh, LAGS_S) for s in signals}
    signal = leader({signal: fits[signal] for signal in candidates}, where)
    if not signal or not (reading := _reading(signal, fits[signal].lag_s, speed, where)):
        doubt = f"No topic was seen to set the speed. Record the commands too. {DRIVE_MORE}"
        if typed := [signal for signal in candidates if signal.kind == "drive"]:
            return Driving(by_type(_KEY, typed, "m/s", found, doubt))
        found.unknown[_KEY] = doubt
        return None
    offset, mps = reading
    name_command(_KEY, signal, fits, found)
    needs_speed = bool(steer and steer.unit in YAW_RATES)
    driving = Driving(_tell_unit(signal, offset, mps, needs_speed, speed.size_doubt, found), mps)
    doubt = speed.sign_doubt or doubt_of(fits[signal], where & signal.fresh)
    if driving.reading.sign != fits[signal].sign:
        doubt = f"The car speeds up as it goes the other way. {DRIVE_MORE}"
    why = f"the car goes forward while it is {'above' if mps > 0 else 'below'} {offset:g}"
    found.tell(f"{_KEY}.sign", driving.reading.sign, why, doubt)
    return driving


def _reading(
    signal: Signal, lag_s: float, speed: SensedMotion, where: Mask
) -> tuple[float, float] | None:
    """Its neutral value, and the speed for 1 more than that."""
    raw, where = delayed(signal.held, lag_s), where & delayed(signal.fresh, lag_s)
    standing = raw[where & (abs(speed.values) < STANDING_MPS)]
    offset = 0.0
    if abs(raw).min() > 1:  # it never comes near 0, as with a pulse's width
        values, counts = np.unique(standing, return_counts=True)
        usual = values[counts.argmax()] if len(values) else match(raw, speed.values, where).offset
        offset = rounded(usual, 4)
    rolling = where & (speed.values > DRIVING_MPS) & (raw != offset)
    if not rolling.any():
        return None
    return offset, float(np.median(speed.values[rolling] / (raw[rolling] - offset)))


def _tell_unit(
    signal: Signal, offset: float, mps: float, needs_speed: bool, doubt: str, found: Suggestions
) -> Scaling:
    sign, most = -1 if mps < 0 else 1, peak(signal.raw - offset)
    why = f"it reaches {most:.3g}, and the car goes {abs(mps):.3g} m/s for 1"
    unit = next((unit for unit in ("m/s", "km/h") if is_about(mps, UNITS[unit])), None)
    # A speed taken for a share is slow, but a share taken for a speed is full throttle.
    may_be_share = most <= 1.001 and not needs_speed
    if offset:
        is_pulse = abs(offset - _PULSE_US) < 100 and not needs_speed
        scale = 1 / _PULSE_RANGE_US if is_pulse else rounded(abs(mps))
        reading = Scaling(signal, "share" if is_pulse else "m/s", sign, scale, offset)
        doubt = "The gate stops the car by sending the offset, so see that the wheels stand at it."
    elif unit and not (may_be_share and signal.kind == "number"):
        reading = Scaling(signal, unit, sign)
    elif may_be_share:
        reading = Scaling(signal, "share", sign)
        why += f", so gate.motor_per_mps is about {1 / abs(mps):.2g}"
        doubt = "It may be in m/s. Drive at over 1 m/s." if unit else doubt
    else:
        reading = Scaling(signal, "m/s", sign, rounded(abs(mps)))
        doubt = doubt or "It is in no usual unit. See that the speed keeps in step with it."
    reading.tell(_KEY, found, why, doubt)
    return reading
