"""Which topic measures the car's speed, which way is forward in it, and in what unit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rc_car_rl.car.detect import DRIVING_MPS
from rc_car_rl.core.config.profile import UNITS
from rc_car_rl.importing.drive import Values
from rc_car_rl.importing.odometry import along, frame_of
from rc_car_rl.suggest.flow import Flow
from rc_car_rl.suggest.gridded_bag import GriddedBag
from rc_car_rl.suggest.motion import (
    COMMAND_LEAD_S,
    DRIVE_MORE,
    NEARLY_BEST_R,
    NEEDS_PICTURES,
    PICTURE_LAGS_S,
    RELATED_R,
    SensedMotion,
    doubt_of,
    repeat_fit,
)
from rc_car_rl.suggest.series import TICK_S, Match, is_about, match, peak, smooth
from rc_car_rl.suggest.signals import Kind, Signal
from rc_car_rl.suggest.suggestions import Suggestions, rounded

_SPEED = "sensors.speed"
_FASTEST_MPS, _USUAL_MPS = 8.0, 1.0
# No camera is this late, so a number that is further ahead of the picture is a command.
_CAMERA_LATE_S = 0.1
_MOSTLY = 0.15  # A drive that goes out and back the same way is neither forward nor backward.
_TIME_IT = "Time the car over a measured distance."
_DIRECTION_UNSEEN = (
    f"The picture did not show which way the car went. {DRIVE_MORE} {NEEDS_PICTURES}"
)


class SpeedScale(NamedTuple):
    """The m/s in one unit of the speed topic, according to a sensor that knows metres."""

    mps: float
    source: str


def find_speed(bag: GriddedBag, flow: Flow, found: Suggestions) -> SensedMotion:
    """Suggest the speed's topic and sign. It stays in its own unit until ``scale_speed``."""
    others = {s: one for s in bag.signals("speed") if (one := _in_car_frame(s, bag))}
    fits = {
        signal: match(
            smooth(signal.interpolated), flow.outward, flow.seen & signal.fresh, PICTURE_LAGS_S
        )
        for signal in bag.signals("speed", "number", "drive")
        if signal not in others
    }
    odometry = sorted((s for s in fits if s.kind == "speed"), key=lambda signal: -fits[signal].r)
    related = {signal: fit for signal, fit in fits.items() if fit.r >= RELATED_R}
    signal = next((s for s in odometry if s in related), None) or _last_to_change(related)
    if others and not (signal or odometry):
        signal = next(iter(others.values()))
        doubt = (
            "Its twist says that the car goes sideways, so it is not in the car's frame. `ingest` "
            "makes up for that, but the gate would take such a car to be stuck. Mend the odometry, "
            "or name an encoder, before a policy drives."
        )
        found.add_topic(_SPEED, signal.topic, signal.field, "it is odometry", doubt)
        found.add(f"{_SPEED}.sign", 1, "ROS has forward positive", doubt)
        return SensedMotion(signal.interpolated, signal.fresh, signal)
    if signal:
        fit = fits[signal]
        why = f"it rises and falls with the picture's outward flow (r = {fit.r:.2f})"
        found.add_topic(_SPEED, signal.topic, signal.field, why)
        doubt = doubt_of(fit, flow.seen) or _doubt_of_direction(signal, fit, flow)
        way = "positive" if fit.sign > 0 else "negative"
        found.add(f"{_SPEED}.sign", fit.sign, f"it is {way} while the picture flows outward", doubt)
        return SensedMotion(fit.sign * signal.interpolated, signal.fresh, signal, doubt)
    if odometry:
        signal = odometry[0]
        sign = -1 if signal.interpolated.mean() < -DRIVING_MPS else 1
        found.add_topic(_SPEED, signal.topic, signal.field, "it is odometry")
        found.add(f"{_SPEED}.sign", sign, "a car goes mostly forward", _DIRECTION_UNSEEN)
        return SensedMotion(sign * signal.interpolated, signal.fresh, signal, _DIRECTION_UNSEEN)
    found.unknown[_SPEED] = (
        "No topic measures a speed that changes as the picture does. Record the odometry or the "
        f"encoder, or set this to null if the car has none. {DRIVE_MORE} {NEEDS_PICTURES}"
    )
    usual = float(np.percentile(abs(flow.outward), 75)) or 1.0
    rough = "No topic measures the speed. Record the odometry or the encoder too."
    backwards = _DIRECTION_UNSEEN if flow.outward.mean() <= 0 else ""
    return SensedMotion(flow.outward / usual * _USUAL_MPS, flow.seen, None, backwards, rough)


def scale_speed(speed: SensedMotion, scale: SpeedScale | None, found: Suggestions) -> SensedMotion:
    if not speed.signal:
        return speed
    top = peak(speed.values)
    doubt = ""
    if scale and top * scale.mps < 2 * _FASTEST_MPS:
        mps = scale.mps
        why = f"by {scale.source}, 1 is {scale.mps:.3g} m/s"
    else:
        sizes = (1.0, UNITS["km/h"]) if top else (1.0,)
        mps = next((size for size in sizes if top * size < _FASTEST_MPS), _USUAL_MPS / (top or 1))
        why = f"it reaches {top:.3g}" + (", and ROS uses m/s" if mps == 1 else "")
        doubt = (
            f"No accelerometer or lidar gave the speed's unit, as one would in turns. {_TIME_IT}"
        )
    unit = next((unit for unit in ("m/s", "km/h") if is_about(mps, UNITS[unit])), None)
    if not unit:
        doubt = doubt or f"One unit of the speed seems to be {mps:.3g} m/s. {_TIME_IT}"
        if speed.signal.kind == "speed" and top < _FASTEST_MPS:  # The type is better evidence.
            unit, why = "m/s", "ROS has odometry in m/s"
    found.add(f"{_SPEED}.unit", unit or "m/s", why, doubt)
    if not unit:
        found.add(f"{_SPEED}.scale", rounded(mps), "it is in no usual unit", doubt)
    size = UNITS[unit] if unit else rounded(mps)
    return replace(speed, values=speed.values * size, size_doubt=doubt)


def _in_car_frame(speed: Signal, bag: GriddedBag) -> Signal | None:
    """Return the speed of a twist that is in another frame than the car's, or else None."""

    def beside(kind: Kind) -> Values:
        for signal in bag.signals(kind):
            if signal.topic == speed.topic and len(signal.raw) == len(speed.raw):
                return signal.raw
        return np.full(len(speed.raw), np.nan)

    parts = speed.raw, beside("slip"), beside("yaw")
    if (frame := frame_of(*parts)) == "car":
        return None
    return replace(speed, raw=along(*parts) if frame == "world" else np.hypot(*parts[:2]))


def _last_to_change(related: dict[Signal, Match]) -> Signal | None:
    """Return the wheels' speed, which changes after the commands and after what repeats them."""
    originals = [s for s in related if not any(_repeats(o, s) for o in related if o is not s)]
    candidates = [s for s in originals if "ackermann" not in s.topic.type]
    if not candidates:
        return None
    best = max(candidates, key=lambda signal: related[signal].r)
    # A crash flag goes with the speed too, loosely, and changes later still.
    candidates = [s for s in candidates if related[s].r >= related[best].r - NEARLY_BEST_R]
    leads_s = {
        s: match(s.interpolated, best.interpolated, s.fresh, (-0.5, 1.0)).lag_s for s in related
    }
    latest_s = min(leads_s[signal] for signal in candidates)
    last = [signal for signal in candidates if leads_s[signal] < latest_s + COMMAND_LEAD_S]
    # Of a left wheel, a right wheel and their mean, the mean is most like the others.
    signal = max(
        last, key=lambda s: sum(match(s.interpolated, o.interpolated, s.fresh).r for o in last)
    )
    is_led = any(leads_s[other] >= latest_s + COMMAND_LEAD_S for other in originals)
    is_command = signal.kind == "drive" or related[signal].lag_s > _CAMERA_LATE_S
    return signal if is_led or not is_command else None


def _repeats(first: Signal, second: Signal) -> bool:
    """Return whether ``second`` repeats ``first``. Two wheels published in one go do not."""
    fit = repeat_fit(first, second)
    return bool(fit and fit.lag_s > TICK_S / 10)


def _doubt_of_direction(signal: Signal, fit: Match, flow: Flow) -> str:
    forward = fit.sign * signal.interpolated
    if forward.mean() < -_MOSTLY * abs(forward).mean():
        return (
            "By the picture, the car went mostly backwards. If it did not, the camera looks "
            "behind, and the drive's and the steering's signs are wrong too. Drive mostly forward."
        )
    backing = flow.outward < -0.3 * peak(flow.outward)
    if backing.sum() * TICK_S > 1 and np.median(forward[backing]) > 0:
        return "It keeps its sign while the car reverses, which a speed must not. Mend its driver."
    return ""
