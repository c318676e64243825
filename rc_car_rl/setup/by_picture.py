"""The camera and the motion of a car that has no odometry, from its pictures alone."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from rc_car_rl.car.sight.camera_watch import grey_of
from rc_car_rl.car.sight.measuring import MeasuredCamera, measure_camera, motion_in
from rc_car_rl.car.sight.picture import Grey
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.importing.drive import Values
from rc_car_rl.setup.camera import TRAINER_MEASURES
from rc_car_rl.setup.drive import LAGS_S, Told
from rc_car_rl.setup.progress import Progress
from rc_car_rl.setup.steering import curvatures_in
from rc_car_rl.suggest.gridded_bag import GriddedBag
from rc_car_rl.suggest.motion import SURE_R, SensedMotion
from rc_car_rl.suggest.series import delayed, marked_on_grid, match, near
from rc_car_rl.suggest.suggestions import rounded

_BY_SCALE = (
    "One camera can't tell metres, so this follows from the usual turning circle at the car's "
    "scale. The car may be up to twice as fast as it believes, or half."
)
_ROUGH = "With no odometry the width may be a fifth off, and the tilt 5°. Driving corrects them."
_SEEN_WITHIN_S, _MOST_SCALE = 0.15, 3.0


def camera_in(bag: GriddedBag, told: Told, config: Config) -> MeasuredCamera:
    frames, times_s = _frames(bag)
    steers_rad, levels = (np.interp(times_s, bag.grid_s, v) for v in (told.steer_rad, told.level))
    return measure_camera(frames, times_s, steers_rad, levels, config.car.profile.wheelbase_m)


def motion_by_picture(
    bag: GriddedBag, told: Told, config: Config, progress: Progress
) -> tuple[SensedMotion, SensedMotion | None]:
    """Add the camera's keys, and return the speed and the turn. Left is as the car was told."""
    camera = camera_in(bag, told, config)
    frames, times_s = _frames(bag)
    middles_s = times_s - np.diff(times_s, prepend=times_s[0]) / 2
    speed, turn = (
        _on_grid(rate, middles_s, bag) for rate in motion_in(frames, times_s, camera.view)
    )
    speed = SensedMotion(abs(speed.values) * told.way, speed.known, size_doubt=_BY_SCALE)
    expected = speed.values * np.tan(told.steer_rad)
    fit = match(expected, turn.values, speed.known & turn.known, (-0.2, LAGS_S[1]))
    turn = SensedMotion(fit.sign * turn.values, turn.known)
    scale = _scale(told, speed, turn, fit.lag_s, config) if fit.r >= SURE_R else 1.0
    _add_camera(camera._replace(height_m=rounded(camera.height_m * scale, 2)), progress)
    if fit.r < SURE_R or "upside_down" in camera.doubts:
        progress.found.unknown["camera.mirrored"] = TRAINER_MEASURES
    else:
        progress.add("camera.mirrored", fit.sign < 0, "by which way it pans in a turn")
    return replace(speed, values=speed.values * scale), turn if fit.r >= SURE_R else None


def _scale(
    told: Told, speed: SensedMotion, turn: SensedMotion, delay_s: float, config: Config
) -> float:
    """Return the metres in each of the picture's, if the car turns as usual for its scale."""
    # The picture's speed need not be in proportion, so the last move's, which cruised, come first.
    cruises = told.level == told.level[told.level > 0][-1]
    for known in (speed.known & delayed(cruises, delay_s), speed.known):
        points = curvatures_in(told, replace(speed, known=known), turn, max(delay_s, 0.0))
        steers_rad, curvatures = points.T
        if len(points) and steers_rad.min() < 0 < steers_rad.max():
            usual = np.tan(steers_rad) / config.car.profile.wheelbase_m
            return float(np.clip(np.polyfit(usual, curvatures, 1)[0], 1 / _MOST_SCALE, _MOST_SCALE))
    return 1.0


def _add_camera(camera: MeasuredCamera, progress: Progress) -> None:
    progress.add("camera.exact", False, "the gate and the trainer correct these")
    for key in ("view_deg", "tilt_deg", "height_m", "upside_down"):
        # The tilt is an angle, so it is as far off as the width.
        doubt = camera.doubts.get(key) or (key == "tilt_deg" and camera.doubts.get("view_deg"))
        doubt = f"{doubt.capitalize()}. {TRAINER_MEASURES}" if doubt else ""
        if doubt and key != "view_deg":  # The gate does better by its own guess.
            progress.found.unknown[f"camera.{key}"] = doubt
        else:
            doubt = doubt or {"height_m": _BY_SCALE, "upside_down": ""}.get(key, _ROUGH)
            progress.add(f"camera.{key}", getattr(camera, key), "by how the picture moved", doubt)
    progress.found.unknown["camera.delay_s"] = "It can't be told from the commands' own delay."


def _on_grid(rates: Values, times_s: Values, bag: GriddedBag) -> SensedMotion:
    if not (seen := np.isfinite(rates)).any():
        raise RcCarError(
            "the picture showed no motion. Give the car more light and a floor with some pattern, "
            "and run setup again"
        )
    known = near(marked_on_grid(times_s[seen], bag.grid_s), _SEEN_WITHIN_S)
    return SensedMotion(np.interp(bag.grid_s, times_s[seen], rates[seen]), known)


@lru_cache(1)
def _frames(bag: GriddedBag) -> tuple[list[Grey], Values]:
    if not bag.cameras:
        raise RcCarError("the camera sent no picture that can be read; run `rc-car-rl doctor`")
    track, (indexes, times_s) = next(iter(bag.cameras.items()))
    return [grey_of(frame) for frame in track.frames(indexes.tolist())], times_s
