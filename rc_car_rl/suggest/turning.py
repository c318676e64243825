"""How the car turned, and which topic is its heading."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rc_car_rl.core.config.profile import UNITS
from rc_car_rl.suggest.findings import Suggestions
from rc_car_rl.suggest.flow import Flow
from rc_car_rl.suggest.motion import (
    DRIVE_MORE,
    NEEDS_PICTURES,
    PICTURE_LAGS_S,
    RELATED_R,
    SensedMotion,
    doubt_of,
)
from rc_car_rl.suggest.record import Record
from rc_car_rl.suggest.series import TICK_S, Match, Series, match, smooth
from rc_car_rl.suggest.signals import Signal

# Picture widths to the radian, for lenses from a fisheye to one of 25°.
_WIDEST, _USUAL, _NARROWEST = 0.1, 0.6, 2.3
_TURNING_RAD_S = 0.05
_UNSEEN = f"The picture did not show which way the car turned. {DRIVE_MORE} {NEEDS_PICTURES}"


class _Rate(NamedTuple):
    signal: Signal
    unit: str
    rad_s: Series
    fit: Match


def find_turning(record: Record, flow: Flow, found: Suggestions) -> SensedMotion:
    rates = list(_rates(record, flow))
    seen = [r for r in rates if r.fit.r >= RELATED_R and _WIDEST < abs(r.fit.gain) < _NARROWEST]
    seen.sort(key=lambda rate: -round(rate.fit.r, 2))
    if heading := next((rate for rate in seen if rate.signal.kind != "turn"), None):
        _tell_heading(heading, flow, found)
    elif typed := record.signals("yaw"):
        signal = max(typed, key=lambda signal: float(np.ptp(signal.raw)))
        if np.ptp(signal.raw) or signal.topic.type.endswith("Odometry"):
            found.name("sensors.heading", signal.topic, signal.field, "it is an orientation")
            found.tell("sensors.heading.sign", 1, "ROS has left positive", _UNSEEN)
    if "sensors.heading.topic" not in found.values:
        found.unknown["sensors.heading"] = (
            f"No angle turns with the picture. Record the heading, if there is one. {DRIVE_MORE}"
        )
    if seen:
        signal, _, rad_s, fit = seen[0]
        return SensedMotion(fit.sign * rad_s, signal.fresh, signal, _doubt(fit, flow))
    by_type = [r for r in rates if r.signal.kind == "yaw" and r.rad_s.std() > _TURNING_RAD_S]
    if by_type:
        return SensedMotion(by_type[0].rad_s, by_type[0].signal.fresh, by_type[0].signal, _UNSEEN)
    rough = "Only the picture tells how fast the car turned. Record a gyro or a heading too."
    return SensedMotion(flow.pan / _USUAL, flow.seen, None, flow.pan_doubt, rough)


def _rates(record: Record, flow: Flow) -> Iterator[_Rate]:
    """Each topic read as an angle or a gyro, in each unit that it could have."""
    for signal in record.signals("yaw", "turn", "number"):
        for unit in ("rad",) if signal.kind == "yaw" else ("rad", "deg"):
            if signal.kind == "turn":
                rad_s = signal.line * UNITS[unit]
            else:
                angles = np.unwrap(signal.raw * UNITS[unit], period=math.tau)
                rad_s = np.gradient(np.interp(record.grid_s, signal.times_s, angles), TICK_S)
            fit = match(smooth(rad_s), flow.pan, flow.seen & signal.fresh, PICTURE_LAGS_S)
            yield _Rate(signal, unit, rad_s, fit)


def _tell_heading(heading: _Rate, flow: Flow, found: Suggestions) -> None:
    signal, unit, _, fit = heading
    key = "sensors.heading"
    found.name(key, signal.topic, signal.field, f"it turns with the picture (r = {fit.r:.2f})")
    if signal.kind == "number":
        view_deg = math.degrees(2 * math.atan(0.5 / abs(fit.gain)))
        found.tell(f"{key}.unit", unit, f"in {unit}, the camera is about {view_deg:.0f}° wide")
    way = "rises" if fit.sign > 0 else "falls"
    why = f"it {way} while the picture pans as in a left turn"
    found.tell(f"{key}.sign", fit.sign, why, _doubt(fit, flow))


def _doubt(fit: Match, flow: Flow) -> str:
    return flow.pan_doubt or doubt_of(fit, flow.seen)
