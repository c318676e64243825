"""The camera's view, tilt, height and delay, by the fit that the trainer uses."""

import math

import numpy as np

from rc_car_rl.car.frames import size_of
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.observation import HEADING, MOTOR, SPEED, STATE_KEYS, STEER
from rc_car_rl.core.odometry import LEAST_MOVE_M, Steering, moves_of
from rc_car_rl.core.view import Values, View
from rc_car_rl.importing.drive import picture_of
from rc_car_rl.policy.given_view import usual_views
from rc_car_rl.setup.drive import Told
from rc_car_rl.setup.progress import Progress
from rc_car_rl.suggest.gridded_bag import GriddedBag
from rc_car_rl.suggest.motion import SensedMotion
from rc_car_rl.suggest.series import TICK_S, is_about
from rc_car_rl.training.view_fit import LONGEST_DELAY_S, Pairs, fit_view

_STEP_S, _APART = 0.05, 6
_PAIRS, _FEWEST_PAIRS = 150, 60
_SAME_VIEW, _SAME_TILT_RAD, _SAME_DELAY_S = 1.12, 0.05, 0.03
TRAINER_MEASURES = "The trainer measures it as the car drives."


def find_camera(
    bag: GriddedBag,
    told: Told,
    speed: SensedMotion,
    turn: SensedMotion,
    floor: int,
    progress: Progress,
) -> None:
    """Fit twice, with other samples. ``floor`` is where the picture's flow has the floor."""
    config = progress.config()
    if not (pairs := _pairs(bag, told, speed, turn, config)):
        progress.found.unknown["camera"] = (
            f"Too few frames showed the car moving. {TRAINER_MEASURES}"
        )
        return
    track, (indexes, _) = next(iter(bag.cameras.items()))
    width, height = size_of(next(track.frames(indexes[:1].tolist())))
    guesses = usual_views(config)
    known = {"aspect": width / height}
    one = fit_view(pairs, guesses, known, np.random.default_rng(0))
    guesses = [guess for guess in guesses if guess.right_sign == one.right_sign]
    add_view(one, fit_view(pairs, guesses, known, np.random.default_rng(1)), floor, progress)


def add_view(one: View, two: View, floor: int, progress: Progress) -> None:
    """Take what two fits agree on. So short a drive doesn't tell the height."""
    views_deg = [2 * math.degrees(view.half_view_rad) for view in (one, two)]
    agree = one.down_sign == two.down_sign and is_about(views_deg[0], views_deg[1], _SAME_VIEW)
    # Where left and right are swapped, both fits may take the floor for a ceiling.
    agree = agree and (one.right_sign > 0 or one.down_sign == floor)
    why = "by how the picture moved with the car"
    progress.add("camera.exact", False, "the trainer corrects these")
    view_deg = min(max(round(sum(views_deg) / 2), 20), 160)
    progress.add("camera.view_deg", view_deg, why, "" if agree else TRAINER_MEASURES)
    is_upside_down = one.down_sign < 0
    agreed = {
        "tilt_deg": abs(one.tilt_rad - two.tilt_rad) < _SAME_TILT_RAD,
        "delay_s": abs(one.delay_s - two.delay_s) < _SAME_DELAY_S,
    }
    for key, value in {
        "tilt_deg": min(max(round(math.degrees(one.tilt_rad + two.tilt_rad) / 2), -45), 60),
        "delay_s": round((one.delay_s + two.delay_s) / 2, 2),
        "upside_down": is_upside_down,
        "mirrored": is_upside_down != (one.right_sign < 0),
    }.items():
        if agree and agreed.get(key, True):
            progress.add(f"camera.{key}", value, why if key in agreed else "")
        else:
            progress.found.unknown[f"camera.{key}"] = f"The fits are in doubt. {TRAINER_MEASURES}"


def _pairs(
    bag: GriddedBag, told: Told, speed: SensedMotion, turn: SensedMotion, config: Config
) -> Pairs | None:
    if not bag.cameras:
        return None
    track, (indexes, times_s) = next(iter(bag.cameras.items()))
    states = np.zeros((len(bag.grid_s), len(STATE_KEYS)))
    states[:, HEADING] = np.cumsum(turn.values) * TICK_S
    states[:, SPEED], states[:, STEER], states[:, MOTOR] = speed.values, told.steer_rad, told.way
    agos_s = np.arange(_APART + 2 + round(LONGEST_DELAY_S / _STEP_S))[::-1] * _STEP_S
    earlier = np.searchsorted(times_s, times_s - (_APART + 0.5) * _STEP_S)
    is_apart = abs(times_s - times_s[earlier] - _APART * _STEP_S) < _STEP_S / 4
    before: Values = states[
        np.searchsorted(bag.grid_s, times_s[:, None] - agos_s).clip(max=len(states) - 1)
    ]
    steering = Steering(1 / config.wheelbase_m, 0.0)
    metres = moves_of(before, steering, _STEP_S).metres[:, -_APART:].sum(1)
    if len(usable := np.flatnonzero(is_apart & (metres > 2 * LEAST_MOVE_M))) < _FEWEST_PAIRS:
        return None
    later = usable[np.linspace(0, len(usable) - 1, min(len(usable), _PAIRS)).astype(int)]
    wanted = np.unique((earlier[later], later))
    frames = zip(wanted.tolist(), track.frames(indexes[wanted].tolist()), strict=True)
    pictures = {at: picture_of(frame, config.observation) for at, frame in frames}
    both = np.array([(pictures[earlier[at]], pictures[at]) for at in later])
    return Pairs(both, moves_of(before[later], steering, _STEP_S), _APART, steering, _STEP_S)
