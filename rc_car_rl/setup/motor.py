"""What the motor does on the floor: the least speed, the dead bands and the motor per m/s."""

import numpy as np

from rc_car_rl.car.board import MOVING_MOTOR
from rc_car_rl.core.config.profile import Channel, Profile
from rc_car_rl.importing.drive import Values, true_runs
from rc_car_rl.setup.drive import Told, rounded_to, settled
from rc_car_rl.setup.moves import MOVING_MPS
from rc_car_rl.setup.progress import PROFILE, Progress
from rc_car_rl.suggest.motion import SensedMotion
from rc_car_rl.suggest.series import delayed
from rc_car_rl.suggest.suggestions import rounded

_LEAST_SPREAD_MPS = 0.08
_CLOSE = 0.12  # A speed that is within this share of its command needs no scale.
_MOST_DEAD, _CRAWL_MPS = 0.6, 0.5
_ONE_SPEED = (
    "The car was seen at about one speed, so this holds only near it. Raise car.speed_mps a "
    "little at a time."
)


def find_motor(told: Told, speed: SensedMotion, delay_s: float, progress: Progress) -> None:
    profile = progress.profile
    forward, back = (_steady_speeds(told, speed, delay_s, way) for way in (1, -1))
    if not len(moving := forward[forward[:, 1] > MOVING_MPS]):
        progress.found.unknown[f"{PROFILE}least_mps"] = "The car was not seen at a steady speed."
        return
    least_mps = float(moving[moving[:, 0].argmin(), 1])
    stood = forward[forward[:, 0] < moving[:, 0].min(), 0]
    least_mps = min(rounded_to(least_mps, 0.01), profile.max_speed_mps, 1.5)
    progress.add(f"{PROFILE}least_mps", least_mps, "the slowest that it went", speed.size_doubt)
    if profile.commands.drive.unit == "share":
        _add_gain(moving, stood, back, speed.size_doubt, progress)
        found = progress.profile
        if (
            found.sensors.stuck
            and found.dead_motor + found.motor_per_mps * _CRAWL_MPS <= MOVING_MOTOR
        ):
            why = f"it needs a motor value of {MOVING_MOTOR:g}, so the gate tells this instead"
            progress.add(f"{PROFILE}sensors.stuck", None, why)
    elif speed.signal or not speed.size_doubt:
        _add_scale(moving, profile, speed.size_doubt, progress)


def _steady_speeds(told: Told, speed: SensedMotion, delay_s: float, way: int) -> Values:
    """Return [n, (level, speed)], without signs, for each level that was held that way."""
    level = way * told.level
    steady = delayed(settled(level) & (level > 0), delay_s) & speed.known
    level, runs = delayed(level, delay_s), true_runs(steady)
    points = np.array([(level[a], abs(np.median(speed.values[a:b]))) for a, b in runs]).reshape(
        -1, 2
    )
    levels = np.unique(points[:, 0].round(4))
    speeds = [np.median(points[points[:, 0].round(4) == each, 1]) for each in levels]
    return np.column_stack((levels, speeds))


def _add_gain(moving: Values, stood: Values, back: Values, doubt: str, progress: Progress) -> None:
    """Fit a line, which is made to pass through the fastest speed, since the car drives faster."""
    top_level, top_mps = moving[moving[:, 0].argmax()].tolist()
    if np.ptp(moving[:, 1]) >= _LEAST_SPREAD_MPS:
        per_mps = 1 / max(np.polyfit(moving[:, 0], moving[:, 1], 1)[0], 1e-3)
    else:
        # Too low a gain makes the car slow, which is the safer mistake.
        per_mps, doubt = (top_level - stood.max(initial=0)) / top_mps, doubt or _ONE_SPEED
    per_mps = min(max(per_mps, 0.01), top_level / top_mps, 2)
    why = f"a motor value of {top_level:.3g} gave {top_mps:.2f} m/s"
    progress.add(f"{PROFILE}motor_per_mps", rounded(per_mps), why, doubt)
    for key, points in (
        ("dead_motor", moving),
        ("dead_reverse_motor", back[back[:, 1] > MOVING_MPS]),
    ):
        if len(points):
            level, speed_mps = points[points[:, 0].argmax()].tolist()
            dead = rounded_to(min(max(level - per_mps * speed_mps, 0), _MOST_DEAD), 0.001)
            why = (
                f"the speed rises from this motor value, and is {speed_mps:.2f} m/s at {level:.3g}"
            )
            progress.add(PROFILE + key, dead, why, doubt)


def _add_scale(moving: Values, profile: Profile, doubt: str, progress: Progress) -> None:
    level, speed_mps = moving[moving[:, 0].argmax()].tolist()
    if abs((gain := speed_mps / level) - 1) > _CLOSE:
        why = f"told to go {level:.2f} m/s, the car went {speed_mps:.2f}"
        for key, channel in profile.streams().items():
            if key in ("commands.drive", "teleop.drive") and isinstance(channel, Channel):
                progress.add(f"{PROFILE}{key}.scale", rounded(channel.scale * gain), why, doubt)
