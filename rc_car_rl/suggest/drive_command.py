"""The drive command: its topic, which way is forward, its unit and its neutral value."""

from dataclasses import dataclass

import numpy as np

from rc_car_rl.car.detect import DRIVING_MPS, STANDING_MPS
from rc_car_rl.core.config.profile import UNITS, YAW_RATES
from rc_car_rl.importing.drive import Mask, Values
from rc_car_rl.suggest.commands import LAGS_S, Scaling, add_command, by_type, choose_command
from rc_car_rl.suggest.motion import DRIVE_MORE, SensedMotion, doubt_of
from rc_car_rl.suggest.series import delayed, is_about, match, peak
from rc_car_rl.suggest.signals import Signal
from rc_car_rl.suggest.suggestions import Suggestions, rounded

_DRIVE = "commands.drive"
_PULSE_US, _PULSE_RANGE_US = 1500, 500


@dataclass(frozen=True)
class DriveCommand:
    """The drive command's scaling. ``mps`` is the speed for a raw value of 1 over the offset."""

    scaling: Scaling
    mps: float = 1.0

    def commanded_mps(self, signal: Signal) -> Values:
        return (signal.held - self.scaling.offset) * self.mps * signal.fresh


def find_driving(
    signals: list[Signal],
    speed: SensedMotion,
    usable: Mask,
    steer: Scaling | None,
    found: Suggestions,
) -> DriveCommand | None:
    if steer and steer.signal.kind == "steer":
        twins = [signal for signal in signals if signal.topic == steer.signal.topic]
        candidates = [signal for signal in twins if signal.kind == "drive"] or signals
    else:
        candidates = signals
    where = usable & speed.known
    fits = {s: match(s.held, speed.values, where & s.fresh, LAGS_S) for s in signals}
    signal = choose_command({signal: fits[signal] for signal in candidates}, where)
    if not signal or not (fitted := _offset_and_gain(signal, fits[signal].lag_s, speed, where)):
        doubt = f"No topic was seen to set the speed. Record the commands too. {DRIVE_MORE}"
        if typed := [signal for signal in candidates if signal.kind == "drive"]:
            return DriveCommand(by_type(_DRIVE, typed, "m/s", found, doubt))
        found.unknown[_DRIVE] = doubt
        return None
    offset, mps = fitted
    add_command(_DRIVE, signal, fits, found)
    needs_speed = bool(steer and steer.unit in YAW_RATES)
    driving = DriveCommand(
        _add_unit(signal, offset, mps, needs_speed, speed.size_doubt, found), mps
    )
    doubt = speed.sign_doubt or doubt_of(fits[signal], where & signal.fresh)
    if driving.scaling.sign != fits[signal].sign:
        doubt = f"The car speeds up as it goes the other way. {DRIVE_MORE}"
    why = f"the car goes forward while it is {'above' if mps > 0 else 'below'} {offset:g}"
    found.add(f"{_DRIVE}.sign", driving.scaling.sign, why, doubt)
    return driving


def _offset_and_gain(
    signal: Signal, lag_s: float, speed: SensedMotion, where: Mask
) -> tuple[float, float] | None:
    """Return the command's neutral value, and the speed for 1 more than that."""
    raw, where = delayed(signal.held, lag_s), where & delayed(signal.fresh, lag_s)
    standing = raw[where & (abs(speed.values) < STANDING_MPS)]
    offset = 0.0
    if abs(raw).min() > 1:  # It never comes near 0, as with a pulse's width.
        values, counts = np.unique(standing, return_counts=True)
        usual = values[counts.argmax()] if len(values) else match(raw, speed.values, where).offset
        offset = rounded(usual, 4)
    rolling = where & (speed.values > DRIVING_MPS) & (raw != offset)
    if not rolling.any():
        return None
    return offset, float(np.median(speed.values[rolling] / (raw[rolling] - offset)))


def _add_unit(
    signal: Signal, offset: float, mps: float, needs_speed: bool, doubt: str, found: Suggestions
) -> Scaling:
    sign = -1 if mps < 0 else 1
    most = peak(signal.raw - offset)
    why = f"it reaches {most:.3g}, and the car goes {abs(mps):.3g} m/s for 1"
    unit = next((unit for unit in ("m/s", "km/h") if is_about(mps, UNITS[unit])), None)
    # A speed taken for a share is slow, but a share taken for a speed is full throttle.
    may_be_share = most <= 1.001 and not needs_speed
    if offset:
        is_pulse = abs(offset - _PULSE_US) < 100 and not needs_speed
        scale = 1 / _PULSE_RANGE_US if is_pulse else rounded(abs(mps))
        scaling = Scaling(signal, "share" if is_pulse else "m/s", sign, scale, offset)
        doubt = "The gate stops the car by sending the offset, so see that the wheels stand at it."
    elif unit and not (may_be_share and signal.kind == "number"):
        scaling = Scaling(signal, unit, sign)
    elif may_be_share:
        scaling = Scaling(signal, "share", sign)
        why += f", so gate.motor_per_mps is about {1 / abs(mps):.2g}"
        doubt = "It may be in m/s. Drive at over 1 m/s." if unit else doubt
    else:
        scaling = Scaling(signal, "m/s", sign, rounded(abs(mps)))
        doubt = doubt or "It is in no usual unit. See that the speed keeps in step with it."
    scaling.add_unit(_DRIVE, found, why, doubt)
    return scaling
