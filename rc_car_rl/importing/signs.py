"""Whether a recording's signals agree on which way is forward, and on which way is left."""

from dataclasses import replace

import numpy as np

from rc_car_rl.car.detect import DRIVING_MPS, STANDING_MPS
from rc_car_rl.core.car import SECOND_NS, to_ns
from rc_car_rl.core.errors import BagError
from rc_car_rl.importing.advice import DRIVES, STEERS, Advice
from rc_car_rl.importing.drive import Frames, Series, Times, Values
from rc_car_rl.importing.picture_motion import SURE_PAN_R, Pans, Turning

TRUST_SIGNS = "--trust-signs"

_SPEED, _HEADING = "sensors.speed", "sensors.heading"
_LONGEST_HOLD_NS = to_ns(1)
_BEFORE_HIT_NS = to_ns(0.3)
_SERVO_NS = to_ns(0.15)
_SPAN_NS = to_ns(0.1)
_LAGS_NS = [to_ns(lag_s) for lag_s in (0, 0.15, 0.3, 0.45, 0.6)]
_STEERED_RAD = 0.08  # Less steering may be a servo's trim.
_LEAST_STEERED_S = 2
_LEAST_GAIN = 0.25
_CLEAR_MARGIN = 0.15


def backward_share(commanded: Series, measured: Series | None = None) -> float:
    """Return how much of the commanded distance is in reverse. Holding the brake is none."""
    held_ns = np.minimum(
        np.diff(commanded.times_ns), min(commanded.max_age_ns, 60 * _LONGEST_HOLD_NS)
    )
    moves = abs(commanded.values[:-1]) >= DRIVING_MPS
    if measured:
        moves &= ~(
            abs(measured.at(commanded.times_ns[:-1] + held_ns.astype(int) // 2)) < STANDING_MPS
        )
    distances = (commanded.values[:-1] * held_ns)[moves]
    return float(-distances[distances < 0].sum() / (abs(distances).sum() or 1))


def is_opposed(commanded: Series, measured: Series, way: int = 1) -> bool:
    """Return whether the car mostly measures the other way while it is told to go ``way``."""
    speeds = way * measured.values[way * commanded.at(measured.times_ns) >= DRIVING_MPS]
    against, along = (speeds <= -STANDING_MPS).sum(), (speeds >= STANDING_MPS).sum()
    return bool(against > max(along, len(speeds) / 5))


def check_forward(
    commanded: Series, measured: Series | None, hits_ns: Times, speed_name: str, advice: Advice
) -> None:
    """Raise BagError where the drive or the speed seems to have forward negative."""
    # A car that crashes often also backs up often.
    crashes_forward = np.sign(np.nan_to_num(commanded.at(hits_ns[:, 0] - _BEFORE_HIT_NS))).sum() > 0
    if (share := backward_share(commanded, measured)) > 0.5 and not crashes_forward:
        speed_is_right = not measured or is_opposed(commanded, measured, -1)
        keys = DRIVES if speed_is_right else (*DRIVES, _SPEED)
        raise BagError(
            f"by its commands, {share:.0%} of its driving is backwards. If forward is negative on "
            f"this car, turn the drive's sign with {advice.turned(keys)}. If it did back up that "
            f"much, add {TRUST_SIGNS}"
        )
    if measured and is_opposed(commanded, measured):
        raise BagError(
            f"{speed_name} says that the car goes backwards while it is told to go forwards; "
            f"turn the sign of {_SPEED} with {advice.turned([_SPEED])}"
        )


def by_heading(heading: Series) -> Turning:
    angles = np.unwrap(heading.values)

    def turned(starts_ns: Times, ends_ns: Times) -> Values:
        first_ns = heading.times_ns[0]
        before, after = (
            np.interp(times_ns - first_ns, heading.times_ns - first_ns, angles)
            for times_ns in (starts_ns, ends_ns)
        )
        return np.where(
            np.isnan(heading.at(starts_ns) + heading.at(ends_ns)), np.nan, after - before
        )

    return turned


def by_steering(
    steer: Series, speed: Series, wheelbase_m: float, lag_ns: int = _SERVO_NS
) -> Turning:
    def turned(starts_ns: Times, ends_ns: Times) -> Values:
        middles_ns = starts_ns + (ends_ns - starts_ns) // 2
        metres = speed.at(middles_ns) * (ends_ns - starts_ns) / SECOND_NS
        return metres * np.tan(steer.at(middles_ns - lag_ns)) / wheelbase_m

    return turned


def checked_heading(
    heading: Series, steer: Series, speed: Series, frames: Frames, name: str, advice: Advice
) -> tuple[Series, str]:
    """Return a heading that turns as the car steers, and a note.

    Raises BagError where the steering may be mirrored.
    """
    wheelbase_m = advice.current.wheelbase_m
    if not _turns_against(heading, steer, speed, wheelbase_m):
        return heading, ""
    steering = by_steering(steer, speed, wheelbase_m)
    seen = Pans(frames, steering).follow(steering, frames.times_ns)
    if seen >= SURE_PAN_R:
        note = f"turned the sign of {name}, which turns against the steering and the picture"
        return replace(heading, values=-heading.values), note
    against = f"{name} says that the car turns right while it steers left"
    if seen <= -SURE_PAN_R:
        against += ", and so does the picture"
    elif advice.current.commands.steer.sign < 0:  # Somebody has set that on purpose.
        return heading, f"{against}; took the profile's word for the steering's sign"
    raise BagError(
        f"{against}. If left is negative in its steering, turn that with {advice.turned(STEERS)}. "
        f"If left is negative in its heading, turn that with {advice.turned([_HEADING])}"
    )


def _turns_against(heading: Series, steer: Series, speed: Series, wheelbase_m: float) -> bool:
    ticks_ns = heading.times_ns[np.diff(heading.times_ns // _SPAN_NS, prepend=-1) > 0]
    starts_ns, ends_ns = ticks_ns[:-1], ticks_ns[1:]
    if not len(starts_ns):
        return False
    turned = by_heading(heading)(starts_ns, ends_ns)
    fits = [0.0]
    usable = (abs(speed.at(starts_ns)) >= DRIVING_MPS) & (ends_ns - starts_ns <= _LONGEST_HOLD_NS)
    for lag_ns in _LAGS_NS:
        steered = by_steering(steer, speed, wheelbase_m, lag_ns)(starts_ns, ends_ns)
        counts = usable & np.isfinite(steered + turned)
        counts &= abs(steer.at(starts_ns - lag_ns)) >= _STEERED_RAD
        one, two = steered[counts], turned[counts]
        is_enough = (ends_ns - starts_ns)[counts].sum() >= to_ns(_LEAST_STEERED_S)
        if is_enough and abs(one @ two) > _LEAST_GAIN * (one @ one):
            fits.append(one @ two / np.linalg.norm(one) / np.linalg.norm(two))
    # In an even slalom, the other sign fits as well half a swing later.
    return -min(fits) >= max(SURE_PAN_R, max(fits) + _CLEAR_MARGIN)
