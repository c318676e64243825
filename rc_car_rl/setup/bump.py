"""A slow crash into something soft, which tries the detectors and sets their thresholds."""

from collections.abc import Iterator
from itertools import repeat
from pathlib import Path

import numpy as np

from rc_car_rl.car import reasons
from rc_car_rl.car.scan import beams
from rc_car_rl.core.car import Command
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.setup.bench import NO, YES, Bench, Owner
from rc_car_rl.setup.drive import rounded_to
from rc_car_rl.setup.moves import Mover, ticks
from rc_car_rl.setup.progress import PROFILE, Progress
from rc_car_rl.setup.recording import Recording
from rc_car_rl.suggest.accelerometer import find_accelerometer
from rc_car_rl.suggest.gridded_bag import GriddedBag
from rc_car_rl.suggest.profile import gridded
from rc_car_rl.suggest.suggestions import Suggestions, rounded

JOLT = f"{PROFILE}detect.jolt_mps2"
FRONT = f"{PROFILE}sensors.scan.front_m"
_LONGEST_S, _REST_S, _BACK_S, _TRIES = 5.0, 0.7, 2.0, 3
_ORDINARY_PERCENT = 99.8  # The rest may be a touch.
# These are multiples of the hardest acceleration in setup's moves, which are slow.
_ABOVE_ORDINARY = 2.0
_LEAST_JOLT_MPS2 = 7.0  # The gate itself speeds a car up at 5.
_AHEAD_RAD = 0.15
_UNTRIED = "No crash was tried. Stay with the car until you have seen it notice one."
_UNNOTICED = (
    "The car did not notice its crash, so it would push against walls and learn that they are "
    "safe. Give it more light, or a bumper, an IMU or a lidar, and run setup again"
)


def bump(
    bench: Bench, progress: Progress, owner: Owner, types: dict[str, str], files: tuple[Path, Path]
) -> None:
    """``files`` are the bag of the moves on the floor, and the one to write."""
    floor, own = files
    ordinary_mps2 = _jolt(floor, progress.config(), _ORDINARY_PERCENT)
    if ordinary_mps2:
        least_mps2 = max(_ABOVE_ORDINARY * ordinary_mps2, progress.profile.detect.jolt_mps2)
        why = f"ordinary driving reaches {ordinary_mps2:.2g} m/s2"
        progress.add(JOLT, rounded(least_mps2, 2), why, _UNTRIED)
    question = "Try a slow crash? Stand a heavy box, or a wall with a towel on it, 1 m ahead."
    if owner.ask("bump", question, (YES, NO)) == NO:
        progress.found.unknown["detect"] = _UNTRIED
        return
    config = progress.config()
    mover, noticed = Mover(bench, owner, config), False

    def plan() -> Iterator[Command]:
        nonlocal noticed
        noticed = False
        for _ in range(ticks(_LONGEST_S)):
            if reasons.COLLISION in mover.reasons:
                noticed = True
                yield from mover.hold(0, _REST_S)
                back = Command(0.0, None, config.reset.backup_motor)
                yield from repeat(back, ticks(_BACK_S if config.reset.backup_s else 0))
                return
            yield Command(0.0, config.planner.crawl_mps)

    for _ in range(_TRIES):
        recording = Recording(config, types)
        words = "The car will crawl ahead until it notices the crash, and back off. Go?"
        mover.move(words, plan, expected=[reasons.COLLISION], recording=recording)
        if owner.ask("hit", "Did it run into the box?", (YES, NO)) == YES:
            break
        if noticed and config.car.profile.sensors.scan and config.detect.contact_m:
            # The profile has the nose further from the lidar than it is.
            config = progress.config({"detect.contact_m": 0})
            mover = Mover(bench, owner, config)
        elif noticed:
            raise RcCarError(
                "the car took a free drive for a crash. See that it stands on a level floor in "
                "good light, with its sensors fixed firmly, and run setup again"
            )
        owner.tell("Stand it 1 m from the box, and facing it.")
    else:
        progress.found.unknown["detect"] = _UNTRIED
        return
    if not noticed:
        raise RcCarError(_UNNOTICED)
    owner.tell("It noticed the crash.")
    recording.write(own)
    if ordinary_mps2:
        _add_jolt(ordinary_mps2, _jolt(own, config, 100), progress)
    with gridded(own, config, Suggestions()) as bag:
        _add_outline(bag, config, progress)


def _jolt(file: Path, config: Config, percent: float) -> float:
    if not config.car.profile.sensors.acceleration:
        return 0.0
    with gridded(file, config, Suggestions()) as bag:
        acceleration = find_accelerometer(bag, Suggestions())
    return float(np.percentile(np.hypot(*acceleration.level.T), percent)) if acceleration else 0.0


def _add_jolt(ordinary_mps2: float, crash_mps2: float, progress: Progress) -> None:
    lowest_mps2 = max(_ABOVE_ORDINARY * ordinary_mps2, _LEAST_JOLT_MPS2)
    jolt_mps2 = max(lowest_mps2, min(progress.profile.detect.jolt_mps2, 0.7 * crash_mps2))
    why = f"ordinary driving reaches {ordinary_mps2:.2g} m/s2, and a slow crash {crash_mps2:.2g}"
    progress.add(JOLT, rounded(jolt_mps2, 2), why)


def _add_outline(bag: GriddedBag, config: Config, progress: Progress) -> None:
    """The nearest that the box got to the lidar is where the car's nose is."""
    lidar, car = config.car.profile.sensors.scan, config.car
    if not (lidar and bag.scans):
        return
    track, at = next(iter(bag.scans.items()))
    nearest_m = np.inf
    for _, scan in track.messages(*at):
        cos = beams(lidar, scan.angle_min, scan.angle_increment, len(scan.ranges))[0]
        ahead = scan.ranges[(cos > np.cos(_AHEAD_RAD)) & (scan.ranges >= scan.range_min)]
        if len(ahead):
            nearest_m = min(nearest_m, float(np.median(ahead)))
    if not 0.02 <= nearest_m < car.length_m - 0.02:
        progress.found.unknown[FRONT] = (
            "The lidar did not see the box reach the car. It is the way from the lidar to the nose."
        )
        return
    front_m = rounded_to(nearest_m, 0.01)
    progress.add(FRONT, front_m, "the box came this near")
    why = "by the car's size"
    progress.add(f"{PROFILE}sensors.scan.rear_m", rounded_to(car.length_m - front_m, 0.01), why)
    progress.add(f"{PROFILE}sensors.scan.side_m", rounded_to(car.width_m / 2, 0.01), why)
