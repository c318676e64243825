"""How the car turned, and which topic is its heading."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rc_car_rl.core.config.profile import UNITS
from rc_car_rl.importing.drive import Values
from rc_car_rl.suggest.flow import Flow
from rc_car_rl.suggest.gridded_bag import GriddedBag
from rc_car_rl.suggest.motion import (
    DRIVE_MORE,
    NEEDS_PICTURES,
    PICTURE_LAGS_S,
    RELATED_R,
    SensedMotion,
    doubt_of,
)
from rc_car_rl.suggest.series import Match, match, smooth
from rc_car_rl.suggest.signals import Signal
from rc_car_rl.suggest.suggestions import Suggestions

# These are in picture widths to the radian, for lenses from a fisheye to one of 25°.
_FISHEYE_GAIN, _USUAL_GAIN, _NARROW_GAIN = 0.1, 0.6, 2.3
_TURNING_RAD_S = 0.05
_TURN_UNSEEN = f"The picture did not show which way the car turned. {DRIVE_MORE} {NEEDS_PICTURES}"


class _Rate(NamedTuple):
    signal: Signal
    unit: str
    rad_s: Values
    fit: Match


def find_turning(bag: GriddedBag, flow: Flow, found: Suggestions) -> SensedMotion:
    rates = list(_rates(bag, flow))
    seen = [
        r for r in rates if r.fit.r >= RELATED_R and _FISHEYE_GAIN < abs(r.fit.gain) < _NARROW_GAIN
    ]
    seen.sort(key=lambda rate: -round(rate.fit.r, 2))
    if heading := next((rate for rate in seen if rate.signal.kind != "turn"), None):
        _add_heading(heading, flow, found)
    elif typed := bag.signals("yaw"):
        signal = max(typed, key=lambda signal: float(np.ptp(signal.raw)))
        if np.ptp(signal.raw) or signal.topic.type.endswith("Odometry"):
            found.add_topic("sensors.heading", signal.topic, signal.field, "it is an orientation")
            found.add("sensors.heading.sign", 1, "ROS has left positive", _TURN_UNSEEN)
    if "sensors.heading.topic" not in found.values:
        found.unknown["sensors.heading"] = (
            f"No angle turns with the picture. Record the heading, if there is one. {DRIVE_MORE}"
        )
    if seen:
        signal, _, rad_s, fit = seen[0]
        return SensedMotion(fit.sign * rad_s, signal.fresh, signal, _doubt(fit, flow))
    by_type = [r for r in rates if r.signal.kind == "yaw" and r.rad_s.std() > _TURNING_RAD_S]
    if by_type:
        return SensedMotion(
            by_type[0].rad_s, by_type[0].signal.fresh, by_type[0].signal, _TURN_UNSEEN
        )
    rough = "Only the picture tells how fast the car turned. Record a gyro or a heading too."
    return SensedMotion(flow.pan / _USUAL_GAIN, flow.seen, None, flow.pan_doubt, rough)


def _rates(bag: GriddedBag, flow: Flow) -> Iterator[_Rate]:
    """Yield each topic read as an angle or a gyro, in each unit that it could have."""
    for signal in bag.signals("yaw", "turn", "number"):
        for unit in ("rad",) if signal.kind == "yaw" else ("rad", "deg"):
            if signal.kind == "turn":
                rad_s = signal.interpolated * UNITS[unit]
            else:
                rad_s = signal.angle_rate(UNITS[unit])
            fit = match(smooth(rad_s), flow.pan, flow.seen & signal.fresh, PICTURE_LAGS_S)
            yield _Rate(signal, unit, rad_s, fit)


def _add_heading(heading: _Rate, flow: Flow, found: Suggestions) -> None:
    signal, unit, _, fit = heading
    key = "sensors.heading"
    found.add_topic(key, signal.topic, signal.field, f"it turns with the picture (r = {fit.r:.2f})")
    if signal.kind == "number":
        view_deg = math.degrees(2 * math.atan(0.5 / abs(fit.gain)))
        found.add(f"{key}.unit", unit, f"in {unit}, the camera is about {view_deg:.0f}° wide")
    way = "rises" if fit.sign > 0 else "falls"
    why = f"it {way} while the picture pans as in a left turn"
    found.add(f"{key}.sign", fit.sign, why, _doubt(fit, flow))


def _doubt(fit: Match, flow: Flow) -> str:
    return flow.pan_doubt or doubt_of(fit, flow.seen)
