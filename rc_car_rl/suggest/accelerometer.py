"""Which topic is the accelerometer, by the gravity in it, and what it says of the speed's unit."""

from dataclasses import dataclass

import numpy as np

from rc_car_rl.core.config.profile import GRAVITY_MPS2
from rc_car_rl.importing.drive import Values
from rc_car_rl.suggest.gridded_bag import GriddedBag
from rc_car_rl.suggest.motion import SensedMotion
from rc_car_rl.suggest.series import is_about, match, near, smooth
from rc_car_rl.suggest.signals import Signal
from rc_car_rl.suggest.speed import SpeedScale
from rc_car_rl.suggest.suggestions import Suggestions, listed, rounded

_ACCELERATION = "sensors.acceleration"
_GRAVITY = {"m/s2": GRAVITY_MPS2, "g": 1.0}
_STEADY_SHARE, _LEVEL_SHARE = 0.25, 0.9  # of gravity
_LEAST_RAW_COUNTS = 50
_HARDEST_TURN_MPS2 = 10.0
# A car that leans in a turn adds gravity to the push, so a loose fit says little of the size.
_SURE_SCALE_R = 0.85


@dataclass(frozen=True)
class Acceleration:
    """The car's acceleration in m/s² at each of ``times_s``. ``level`` is [n, 2]."""

    times_s: Values
    level: Values
    up: Values


def find_accelerometer(bag: GriddedBag, found: Suggestions) -> Acceleration | None:
    vectors = bag.signals("vector")
    holding = [signal for signal in vectors if _holds_gravity(signal)]
    if not holding:
        typed = [str(signal) for signal in vectors if "Vector3" not in signal.topic.type]
        found.unknown[_ACCELERATION] = (
            f"{listed(typed)} holds no gravity. Record the IMU's raw acceleration."
            if typed
            else "No topic holds gravity. If the car has an IMU, record it too."
        )
        return None
    # Some IMUs also publish gravity alone, or a filtered copy, in which no crash shows.
    signal = max(holding, key=lambda s: float(np.ptp(s.raw, axis=0).sum()) / _size(s))
    usual, size = np.median(signal.raw, axis=0), _size(signal)
    axis = int(abs(usual).argmax())
    unit = _unit(size)
    found.add_topic(_ACCELERATION, signal.topic, signal.field, "it is a vector that holds gravity")
    found.add(f"{_ACCELERATION}.unit", unit or "g", f"its median size is {size:.3g}")
    if not unit:
        found.add(f"{_ACCELERATION}.scale", rounded(1 / size), f"gravity reads {size:.4g}")
    tilted = "The IMU is tilted, so gravity leaks into its jolts. Mount it level."
    found.add(
        f"{_ACCELERATION}.up",
        ("-" if usual[axis] < 0 else "") + "xyz"[axis],
        "its medians are x {:.3g}, y {:.3g} and z {:.3g}".format(*usual),
        tilted if abs(usual[axis]) < _LEVEL_SHARE * size else "",
    )
    mps2 = signal.raw * GRAVITY_MPS2 / (_GRAVITY[unit] if unit else size)
    return Acceleration(
        signal.times_s, np.delete(mps2, axis, 1), mps2[:, axis] * np.sign(usual[axis])
    )


def scale_from_turns(
    acceleration: Acceleration, speed: SensedMotion, turn: SensedMotion, grid_s: Values
) -> SpeedScale | None:
    """Return the speed's scale by the sideways push in turns, which is speed times turn rate."""
    if turn.size_doubt:
        return None
    level = np.array(
        [np.interp(grid_s, acceleration.times_s, part) for part in acceleration.level.T]
    )
    calm = ~near(np.hypot(*level) > _HARDEST_TURN_MPS2, 0.3) & speed.known & turn.known
    push = smooth(speed.values * turn.values)
    fit = max(match(push, smooth(part), calm, (-0.2, 0.2)) for part in level)
    if fit.r < _SURE_SCALE_R:
        return None
    return SpeedScale(abs(fit.gain), f"the sideways push in turns (r = {fit.r:.2f})")


def _size(signal: Signal) -> float:
    return float(np.linalg.norm(np.median(signal.raw, axis=0)))


def _unit(size: float) -> str | None:
    return next((unit for unit, gravity in _GRAVITY.items() if is_about(size, gravity, 1.2)), None)


def _holds_gravity(signal: Signal) -> bool:
    size, usual = _size(signal), np.median(signal.raw, axis=0)
    if "Vector3" not in signal.topic.type:
        return bool(_unit(size)) or size > _LEAST_RAW_COUNTS
    # A bare vector may be three angles, of which the heading is the largest and is not steady.
    upward = signal.raw[:, abs(usual).argmax()]
    is_steady = np.percentile(abs(upward - np.median(upward)), 75) < _STEADY_SHARE * size
    return bool(_unit(size) and is_steady and np.count_nonzero(np.ptp(signal.raw, axis=0)) > 1)
