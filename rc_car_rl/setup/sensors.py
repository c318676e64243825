"""The sensors' units, signs and mountings, from a standing car and from its moves."""

import math
from dataclasses import replace

import numpy as np

from rc_car_rl.car import topics
from rc_car_rl.car.detect import DRIVING_MPS
from rc_car_rl.core.config.sections import Config
from rc_car_rl.setup.drive import LAGS_S, Told, lidar_speed_scale, signal_of
from rc_car_rl.setup.progress import PROFILE, Progress
from rc_car_rl.suggest.accelerometer import find_accelerometer
from rc_car_rl.suggest.battery import find_battery
from rc_car_rl.suggest.gridded_bag import GriddedBag
from rc_car_rl.suggest.lidar import find_lidar
from rc_car_rl.suggest.motion import SURE_R, SensedMotion
from rc_car_rl.suggest.profile import add_stale_times
from rc_car_rl.suggest.series import is_about, match, smooth
from rc_car_rl.suggest.suggestions import Suggestions, rounded

_CLOSE, _NEARLY_SQUARE_RAD = 1.15, 0.35
_DRIFT_A_M = 0.04  # in radians


def read_at_rest(bag: GriddedBag, progress: Progress) -> None:
    """Find what the gate needs before it will arm: which way is up, and how slow each sensor is."""
    config, suggested = progress.config(), Suggestions()
    namespace, sensors = config.car.namespace, config.car.profile.sensors
    if (imu := sensors.acceleration) and find_accelerometer(bag, suggested):
        if suggested.values["sensors.acceleration.topic"] == topics.full_name(namespace, imu.topic):
            for key in ("unit", "scale", "up"):
                progress.take(suggested, f"sensors.acceleration.{key}")
    elif imu and "sensors.acceleration" in suggested.unknown and bag.signals("vector"):
        progress.add(f"{PROFILE}sensors.acceleration", None, "it holds no gravity")
    if not (sensors.battery or sensors.battery_low):
        find_battery(bag.signals("volts", "number"), suggested)
        progress.take(suggested, "sensors.battery")
    heard = {topic.name for topic in bag.topics}
    slow = Suggestions()
    for role, stream in progress.profile.sensors:
        name = stream and topics.full_name(namespace, stream.topic)
        if name in heard and not (stream.stale_s or getattr(stream, "only_on_change", False)):
            slow.values[f"sensors.{role}.topic"] = name
    add_stale_times(bag, config.car.stale_s, slow)
    for key in slow.evidence:
        progress.take(slow, key)


def settle_speed(
    bag: GriddedBag, speed: SensedMotion, told: Told, config: Config, progress: Progress
) -> SensedMotion:
    """Give the speed sensor its sign, and its scale where a lidar shows that. Return the speed."""
    channel, signal = config.car.profile.sensors.speed, speed.signal
    assert channel and signal
    ahead = (speed.values > DRIVING_MPS / 2) & (told.level > 0)
    sign = 1 if (signal.interpolated[ahead] - channel.offset).sum() >= 0 else -1
    way = "positive" if sign > 0 else "negative"
    progress.add(f"{PROFILE}sensors.speed.sign", sign, f"it is {way} while the car goes forward")
    scale = lidar_speed_scale(bag, speed, told)
    if not scale or is_about(scale, 1, _CLOSE):
        return speed
    why = f"by the lidar, the car goes {scale:.2f} m for each that this reads"
    progress.add(f"{PROFILE}sensors.speed.scale", rounded(channel.scale * scale), why)
    return replace(speed, values=speed.values * scale)


def settle_heading(
    bag: GriddedBag, speed: SensedMotion, turn: SensedMotion, config: Config, progress: Progress
) -> None:
    """Keep a heading that follows the true turn, or take another, or do without."""
    channel = config.car.profile.sensors.heading
    own = signal_of(bag, channel, config)
    others = [signal for signal in bag.signals("yaw") if "Odometry" not in signal.topic.type]
    for signal in dict.fromkeys([*filter(None, [own]), *others]):
        size = abs(channel.factor) if channel and signal is own else 1.0
        rad_s, turned = smooth(signal.angle_rate(size)), smooth(turn.values)
        rolls = turn.known & signal.fresh & (abs(speed.values) > DRIVING_MPS)
        fit = match(turned, rad_s, rolls, (-0.3, 0.3))
        if fit.r < SURE_R or not is_about(fit.gain, 1, _CLOSE):
            continue
        # One that is worked out from the steering misses the trim.
        if abs(np.median((fit.sign * rad_s - turned)[rolls] / speed.values[rolls])) < _DRIFT_A_M:
            if signal is not own:
                found = Suggestions()
                found.add_topic(
                    "sensors.heading", signal.topic, signal.field, "it turns with the car"
                )
                found.values["sensors.heading.unit"] = None
                progress.take(found, "sensors.heading")
            why = f"it {'rises' if fit.sign > 0 else 'falls'} in a turn to the left"
            progress.add(f"{PROFILE}sensors.heading.sign", fit.sign, why)
            return
    if channel:
        progress.add(f"{PROFILE}sensors.heading", None, "it does not follow the car's turns")


def settle_reports(bag: GriddedBag, told: Told, config: Config, progress: Progress) -> None:
    """Give their signs to the car's reports of its own steering and motor."""
    sensors = config.car.profile.sensors
    for role, channel, values in (
        ("steer", sensors.steer, told.steer_rad),
        ("motor", sensors.motor, told.level),
    ):
        if signal := signal_of(bag, channel, config):
            fit = match(values, signal.held, signal.fresh, LAGS_S)
            if fit.r >= SURE_R:
                progress.add(f"{PROFILE}sensors.{role}.sign", fit.sign, "it repeats the command")


def settle_lidar(
    bag: GriddedBag, speed: SensedMotion, turn: SensedMotion, progress: Progress
) -> None:
    suggested = Suggestions()
    if progress.profile.sensors.scan and (find_lidar(bag, speed, turn, suggested) or bag.scans):
        for key in ("sensors.scan.yaw_rad", "sensors.scan.upside_down"):
            if key in suggested.unknown:  # The profile's own is better than this guess.
                progress.found.unknown[PROFILE + key] = suggested.unknown[key]
            else:
                progress.take(suggested, key)
        if scan := progress.profile.sensors.scan:
            # A lidar that is far from the rear axle swings out in turns, which looks like a yaw.
            square_rad = round(scan.yaw_rad / (math.pi / 2)) * math.pi / 2
            if 0.01 < abs(scan.yaw_rad - square_rad) < _NEARLY_SQUARE_RAD:
                why = f"the room comes towards it from {scan.yaw_rad:.2f} rad"
                doubt = "It is taken to be mounted square. Correct this if it isn't."
                progress.add(f"{PROFILE}sensors.scan.yaw_rad", round(square_rad, 3), why, doubt)
