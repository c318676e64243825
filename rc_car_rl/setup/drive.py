"""A bag of `setup`'s moves: what the car was told, and how it truly moved."""

import math
from dataclasses import dataclass

import numpy as np

from rc_car_rl.car import topics
from rc_car_rl.car.detect import DRIVING_MPS
from rc_car_rl.core.config.profile import UNITS, YAW_RATES, Channel
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.importing.drive import Mask, Values
from rc_car_rl.setup.scan_matching import lidar_motion
from rc_car_rl.suggest.gridded_bag import GriddedBag
from rc_car_rl.suggest.motion import SURE_R, SensedMotion
from rc_car_rl.suggest.series import TICK_S, Match, is_about, match, smooth
from rc_car_rl.suggest.signals import Signal

LAGS_S = (0.0, 0.8)
# A servo or a motor has done what it was told within this time.
_SETTLED_S = 0.55
_WORKED_OUT = (
    "Only the odometry tells how the car turned, and many cars work that out from the steering. "
    "The trainer measures the rest as the car drives."
)


@dataclass(frozen=True)
class Told:
    """``level`` is a motor value, or m/s if the car takes that. Both are on the bag's grid."""

    level: Values
    steer_rad: Values

    @property
    def way(self) -> Values:
        """Return 1 or -1 for the way that the car was last driven, which it may still roll."""
        driven = np.flatnonzero(self.level)
        last = driven[
            np.maximum(np.searchsorted(driven, np.arange(len(self.level)), "right") - 1, 0)
        ]
        return np.sign(self.level[last])


def settled(told: Values, delay_s: float = 0.0) -> Mask:
    """Return where a command has stayed the same for long enough to have taken hold."""
    ticks = np.arange(len(told))
    changed = np.maximum.accumulate(ticks * (abs(np.diff(told, prepend=np.nan)) > 1e-4))
    return np.asarray((ticks - changed) * TICK_S >= _SETTLED_S + delay_s)


def signal_of(bag: GriddedBag, channel: Channel | None, config: Config) -> Signal | None:
    name = channel and topics.full_name(config.car.namespace, channel.topic)
    kinds = bag.signals("number", "drive", "steer", "speed", "yaw", "turn")
    return next(
        (s for s in kinds if channel and (s.topic.name, s.field) == (name, channel.field)), None
    )


def told_in(bag: GriddedBag, config: Config) -> Told:
    profile, both = config.car.profile, []
    for channel in (profile.commands.drive, profile.commands.steer):
        if not (signal := signal_of(bag, channel, config)):
            raise RcCarError(f"no command was heard on {channel.topic}; run setup again")
        both.append((signal.held - channel.offset) * channel.factor)
    level, steer = both
    if not level.any():
        raise RcCarError("the gate passed no command on; run setup again")
    if profile.commands.steer.unit in YAW_RATES:
        steer = np.arctan(steer * profile.wheelbase_m / np.where(level, level, np.inf))
    elif profile.commands.steer.unit == "share":
        steer = steer * config.car.max_steer_rad
    return Told(level, steer)


def odometry_speed(bag: GriddedBag, told: Told, config: Config) -> SensedMotion | None:
    """Return the speed by the car's own sensor, with the sign of what it was told."""
    channel = config.car.profile.sensors.speed
    if not (channel and (signal := signal_of(bag, channel, config))):
        return None
    size_mps = abs((signal.interpolated - channel.offset) * channel.factor)
    return SensedMotion(size_mps * told.way, signal.fresh, signal)


def lidar_speed_scale(bag: GriddedBag, speed: SensedMotion, told: Told) -> float | None:
    """Return the true speed for each m/s of ``speed``, by how the room moves past a lidar."""
    motion, known = lidar_motion(bag)
    where = known & speed.known & settled(told.level) & (abs(speed.values) > DRIVING_MPS)
    where &= abs(told.steer_rad) < 0.6 * abs(told.steer_rad).max()  # or the lidar swings out
    ratios = np.hypot(*motion[where, :2].T) / abs(speed.values[where])
    # Along a bare corridor, a lidar can't tell how far it went.
    if where.sum() * TICK_S < 2 or np.subtract(*np.percentile(ratios, (75, 25))) > 0.2:
        return None
    return float(np.median(ratios)) if is_about(float(np.median(ratios)), 1, 5) else None


def sensed_turn(
    bag: GriddedBag, speed: SensedMotion, told: Told, config: Config
) -> SensedMotion | None:
    """Return the turn by a gyro, a lidar or a heading, in that order. Left is as it was told."""
    expected = speed.values * np.tan(told.steer_rad) / config.car.profile.wheelbase_m

    def fit_of(rad_s: Values, known: Mask) -> Match:
        return match(expected, smooth(rad_s), known & speed.known, LAGS_S)

    def of_signals(signals: list[Signal]) -> list[SensedMotion]:
        found = []
        for signal in signals:
            for size in (1.0, UNITS["deg"]):
                is_rate = signal.kind == "turn"
                rad_s = signal.interpolated * size if is_rate else signal.angle_rate(size)
                doubt = _WORKED_OUT if signal.topic.type.endswith("Odometry") else ""
                found.append(SensedMotion(rad_s, signal.fresh, signal, size_doubt=doubt))
        return found

    rates = bag.signals("turn")
    gyros = [signal for signal in rates if not signal.field.startswith("twist")]
    lidar, is_scanned = lidar_motion(bag)
    heading = signal_of(bag, config.car.profile.sensors.heading, config)
    for sources in (
        of_signals(gyros),
        [SensedMotion(lidar[:, 2], is_scanned)],
        of_signals([*filter(None, [heading]), *bag.signals("yaw"), *rates]),
    ):
        fits = [(fit_of(source.values, source.known), source) for source in sources]
        if good := [pair for pair in fits if pair[0].r >= SURE_R and is_about(pair[0].gain, 1, 3)]:
            fit, best = max(good, key=lambda pair: (not pair[1].size_doubt, round(pair[0].r, 2)))
            return SensedMotion(
                fit.sign * best.values, best.known, best.signal, "", best.size_doubt
            )
    return None


def rounded_to(value: float, step: float) -> float:
    return round(round(value / step) * step, max(0, -math.floor(math.log10(step)))) + 0.0
