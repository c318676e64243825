"""Measuring the camera and the steering from the drives in a pool."""

import logging
import math
from itertools import product

import numpy as np

from rc_car_rl.core.calibration import Calibration
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.observation import COLLISION, HEADING, STEER
from rc_car_rl.core.odometry import Steering, moves_of
from rc_car_rl.core.view import Lens, Values, View
from rc_car_rl.replay.pool import Pool
from rc_car_rl.training.learner import Learner
from rc_car_rl.training.view_fit import LONGEST_DELAY_S, Pairs, best_view, fit_view

log = logging.getLogger(__name__)

_GROWTH = 3  # of the pool, after which it is measured again
_SAMPLED_STEPS, _PAIRS, _FEWEST_PAIRS = 2000, 150, 60
_LEAST_MOVE_M = 0.04
_LEAST_STEERING_RAD = 0.05  # with less variety than this, drives say nothing of the steering


class Calibrator:
    """It keeps a learner's calibration in step with the pool and with what the owner has said."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._checked: Pool | None = None

    def keep_up(self, learner: Learner, pool: Pool) -> None:
        if pool is self._checked or not (old := learner.model.calibration):
            return
        self._checked = pool
        known = known_fields(self._config, _newest_lens(pool))
        told = old._replace(view=old.view._replace(**known))
        is_changed = not np.allclose(told.view, old.view, atol=1e-4)
        if is_changed or pool.steps >= _GROWTH * old.steps:
            learner.calibrate(self._measure(pool, told, known) or told._replace(steps=0))

    def _measure(self, pool: Pool, old: Calibration, known: dict[str, float]) -> Calibration | None:
        """Return None where the pool has too few steps in which the car moved."""
        config = self._config
        rng = np.random.default_rng((config.seed, pool.steps))
        steps = np.linspace(0, pool.steps - 1, min(pool.steps, _SAMPLED_STEPS)).astype(int)
        longest_s = known.get("delay_s", LONGEST_DELAY_S)
        states = pool.states_up_to(steps, 3 + math.ceil(longest_s / config.step_s), later=1)
        metres = moves_of(states, old.steering, config.step_s).metres[:, -1]
        is_clean = (metres > _LEAST_MOVE_M) & (states[:, -1, COLLISION] == 0)
        is_clean &= steps > pool.starts[pool.episodes_of(steps)]
        if is_clean.sum() < _FEWEST_PAIRS:
            return None
        steps, states = steps[is_clean], states[is_clean]
        steering = fit_steering(states[:, -2:], old.steering, config.step_s)
        chosen = np.linspace(0, len(steps) - 1, min(len(steps), _PAIRS)).astype(int)
        frames = pool.inputs(steps[chosen], 2, later=1)["image"]
        moves = moves_of(states[chosen], steering, config.step_s)
        pairs = Pairs(frames, moves, steering, config.step_s)
        view = fit_view(pairs, self._guesses(old, known), known, rng)
        view = best_view(pairs, [view, old.view], rng)
        log.info("measured the car on %d steps: %s", pool.steps, in_words(view, steering))
        return Calibration(view, steering, pool.steps)

    def _guesses(self, old: Calibration, known: dict[str, float]) -> list[View]:
        """Return a usual camera, each way round that this one may be."""
        camera = self._config.camera
        usual = View.of_width(self._config.model.view_deg, 0.6, aspect=1.65, tilt_rad=0.12)
        usual = usual._replace(delay_s=0.07)
        if old.steps > _SAMPLED_STEPS // 4:
            return [usual._replace(right_sign=old.view.right_sign, down_sign=old.view.down_sign)]
        ways = product(*(_either(told) for told in (camera.upside_down, camera.mirrored)))
        return [usual._replace(**_signs(*way)) for way in ways if way != (True, True)]


def known_fields(config: Config, lens: Lens | None) -> dict[str, float]:
    """Return the view's fields that need no measuring. ``lens`` is what the camera said."""
    camera = config.camera
    tilt_rad = None if camera.tilt_deg is None else math.radians(camera.tilt_deg)
    given = {"tilt_rad": tilt_rad, "height_m": camera.height_m, "delay_s": camera.delay_s}
    known = {name: value for name, value in given.items() if value is not None}
    if camera.upside_down is not None or camera.mirrored is not None:
        known |= _signs(bool(camera.upside_down), bool(camera.mirrored))
    return known | (lens._asdict() if lens else {})


def fit_steering(states: Values, guess: Steering, step_s: float) -> Steering:
    """Fit [n, (before, after), STATE_KEYS]. Without a heading sensor, the guess stays."""
    steers = np.tan(states[..., STEER].astype(float))
    if not np.diff(states[..., HEADING]).any() or steers.std() < _LEAST_STEERING_RAD:
        return guess
    moves = moves_of(states, guess, step_s)
    turns_rad = moves.turns_rad[:, 0]
    terms = moves.metres * np.column_stack((steers, np.ones(len(steers))))
    weights = np.ones(len(turns_rad))
    for _ in range(4):  # Scrapes and skids are left out, more surely each time.
        fitted = np.linalg.lstsq(terms * weights[:, None], turns_rad * weights, rcond=None)[0]
        errors_rad = abs(terms @ fitted - turns_rad)
        scatter_rad = 1.5 * float(np.median(errors_rad)) + 1e-4
        weights = 1 / np.hypot(1, errors_rad / (3 * scatter_rad))
    early, late, bias = fitted.tolist()
    if abs(turn_per_m := early + late) < 0.1:
        return guess
    delay_s = step_s * min(max(early / turn_per_m, 0.0), 1.0)
    return Steering(turn_per_m, delay_s, min(max(bias / turn_per_m, -0.2), 0.2), scatter_rad)


def in_words(view: View, steering: Steering) -> str:
    words = (
        f"the camera is {2 * math.degrees(view.half_view_rad):.0f}° wide, "
        f"{math.degrees(view.tilt_rad):.0f}° down, {view.height_m:.2f} m up and "
        f"{view.delay_s:.2f} s late"
    )
    if view.down_sign < 0:
        words += ", and upside down"
    if view.right_sign != view.down_sign:
        words += ", and mirrored"
    return f"{words}; the steering's trim is {steering.trim_rad:+.3f} rad"


def _newest_lens(pool: Pool) -> Lens | None:
    return next((e.summary.lens for e in reversed(pool.entries) if e.summary.lens), None)


def _either(told: bool | None) -> tuple[bool, ...]:
    return (False, True) if told is None else (told,)


def _signs(upside_down: bool, mirrored: bool) -> dict[str, float]:
    """An upside-down camera is turned half round, which swaps left and right too."""
    return {
        "right_sign": -1.0 if upside_down != mirrored else 1.0,
        "down_sign": -1.0 if upside_down else 1.0,
    }
