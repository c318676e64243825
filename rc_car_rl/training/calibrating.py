"""Measuring the camera and the steering from the drives in a pool."""

import logging
import math

import numpy as np
import torch

from rc_car_rl.car.lens_file import file_lens
from rc_car_rl.core.calibration import Calibration, in_words, trim_in_words
from rc_car_rl.core.config.sections import NO_CALIBRATION, Config
from rc_car_rl.core.observation import COLLISION, HEADING, STEER
from rc_car_rl.core.odometry import LEAST_MOVE_M, Steering, moves_of
from rc_car_rl.core.view import Lens, Values, View
from rc_car_rl.model.devices import on_device
from rc_car_rl.model.floor_finder import FloorFinder
from rc_car_rl.policy.given_view import known_fields, signs_of, usual_views, ways_round, with_known
from rc_car_rl.replay.pool import Pool
from rc_car_rl.replay.range_labels import steps_apart
from rc_car_rl.training.learner import Learner
from rc_car_rl.training.view_fit import (
    LONGEST_DELAY_S,
    Pairs,
    best_view,
    fit_view,
    fits_of,
)

log = logging.getLogger(__name__)

_GROWTH = 3  # of the pool, after which it is measured again
_SAMPLED_STEPS, _PAIRS, _FEWEST_PAIRS = 2000, 150, 60
# This is in the log of a patch's fit. In simulation, a true lens lost by up to half as much.
_CLEARLY_BETTER = 0.05
_NARROWEST_RAD, _WIDEST_RAD = math.radians(20), math.radians(200)
_HORIZONS_AGREE = 0.12  # of the frame's height
_LEAST_STEERING_RAD = 0.05  # with less variety than this, drives say nothing of the steering


class Calibrator:
    """It keeps a learner's calibration in step with the pool and with what the owner has said."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._file_lens = file_lens(config)
        self._checked: Pool | None = None
        self._refuted: Lens | None = None  # a camera's own, which its frames have contradicted

    def keep_up(self, learner: Learner, pool: Pool) -> None:
        if pool is self._checked:
            return
        self._checked = pool
        if not (old := learner.model.calibration):
            self._measure_steering(learner, pool)
            return
        lens = self._lens_for(pool)
        told = self._told(old.view, None if lens == self._refuted else lens)
        if not np.allclose(told, old.view, atol=1e-4):
            old = old._replace(steps=0)  # A wrong lens may have turned even the signs.
        if pool.steps >= _GROWTH * old.steps:
            finder = marked.finder if (marked := learner.model.marked) else None
            measured = self._measure(pool, old, lens, finder)
            learner.calibrate(measured or old._replace(view=told, steps=0))

    def _measure_steering(self, learner: Learner, pool: Pool) -> None:
        """Measure all that there is to measure of a car with no camera."""
        encoders = [each for model in learner.models.values() for each in model.scan_encoders]
        if not encoders or pool.steps < _GROWTH * encoders[0].measured_steps:
            return
        if clean := _clean_steps(pool, encoders[0].steering, self._config):
            steering = clean[-1]
            log.info("measured the car on %d steps: %s", pool.steps, trim_in_words(steering))
            for encoder in encoders:
                encoder.calibrate(steering, pool.steps)

    def _lens_for(self, pool: Pool) -> Lens | None:
        if self._config.camera.calibration == NO_CALIBRATION:
            return None
        recorded = (entry.summary.lens for entry in reversed(pool.entries))
        return self._file_lens or next(filter(None, recorded), None)

    def _told(self, view: View, lens: Lens | None) -> View:
        """Return the view, changed where the owner or the lens says otherwise."""
        if signs_of(view) not in (ways := ways_round(self._config.camera)):
            view = view._replace(**ways[0])
        return with_known(view, known_fields(self._config, lens))

    def _measure(
        self, pool: Pool, old: Calibration, lens: Lens | None, finder: FloorFinder | None
    ) -> Calibration | None:
        """Return None where the pool has too few steps in which the car moved."""
        if not (pairs := _pairs_in(pool, old.steering, self._config)):
            return None
        told, steering = self._told(old.view, lens), pairs.steering
        # With no heading sensor the turns are guesses, and a floor finder does better without them.
        view = (
            self._by_motion(pairs, old, lens, pool.steps)
            if steering.is_measured or not finder
            else None
        )
        if view and not _is_believable(view, pairs, finder):
            log.warning("not believing the drives, by which %s", in_words(view, steering))
            view, steering = None, Steering(*steering[:3])
        if not view and finder and "tilt_rad" not in known_fields(self._config, lens):
            told = told.with_horizon(_seen_horizon(finder, pairs, told))
        view = view or told
        log.info("measured the car on %d steps: %s", pool.steps, in_words(view, steering))
        return Calibration(view, steering, pool.steps)

    def _by_motion(self, pairs: Pairs, old: Calibration, lens: Lens | None, steps: int) -> View:
        rng = np.random.default_rng((self._config.seed, steps))
        view = self._fit(pairs, old, lens, rng)
        if lens:
            measured = self._fit(pairs, old, None, rng)
            told_fit, measured_fit = fits_of(pairs, [view, measured], rng)
            is_wrong = measured_fit - told_fit > _CLEARLY_BETTER
            self._refuted = lens if is_wrong and not self._file_lens else None
            if is_wrong:
                self._warn_of_wrong_lens(view, measured)
            view = measured if self._refuted else view
        return view

    def _fit(
        self, pairs: Pairs, old: Calibration, lens: Lens | None, rng: np.random.Generator
    ) -> View:
        view = fit_view(pairs, self._guesses(old), known_fields(self._config, lens), rng)
        return best_view(pairs, [view, self._told(old.view, lens)], rng)

    def _warn_of_wrong_lens(self, told: View, measured: View) -> None:
        log.warning(
            "%s says that the camera is %.0f° wide, but its frames fit another lens, of %.0f°, "
            "clearly better; %s. Calibrate the camera in the mode in which it drives",
            "camera.calibration" if self._file_lens else "the calibration in the bags",
            *(2 * math.degrees(view.half_view_rad) for view in (told, measured)),
            "keeping to the file" if self._file_lens else "going by the frames",
        )

    def _guesses(self, old: Calibration) -> list[View]:
        """Return a usual camera, each way round that this one may be."""
        guesses = usual_views(self._config)
        settled = [view for view in guesses if signs_of(view) == signs_of(old.view)]
        return settled if settled and old.steps > _SAMPLED_STEPS // 4 else guesses


def _is_believable(view: View, pairs: Pairs, finder: FloorFinder | None) -> bool:
    """A fit goes astray where the odometry is wrong, or the floor mirrors the room."""
    is_a_camera = _NARROWEST_RAD < 2 * view.half_view_rad < _WIDEST_RAD and abs(view.horizon) < 1
    if not (is_a_camera and finder):
        return is_a_camera
    return abs(view.horizon - _seen_horizon(finder, pairs, view)) < _HORIZONS_AGREE


@torch.no_grad()
def _seen_horizon(finder: FloorFinder, pairs: Pairs, view: View) -> float:
    upright = pairs.frames[:, 0, :: int(view.down_sign)].copy()
    return float(finder(on_device(upright, finder.marks.weight.device)).horizons.median())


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


def _clean_steps(
    pool: Pool, steering: Steering, config: Config
) -> tuple[Values, Values, Steering] | None:
    """Return steps on the move from all over the pool, their states, and the steering anew."""
    steps = np.linspace(0, pool.steps - 1, min(pool.steps, _SAMPLED_STEPS)).astype(int)
    longest_s = LONGEST_DELAY_S if config.camera.delay_s is None else config.camera.delay_s
    apart = steps_apart(config.step_s)
    states = pool.states_up_to(steps, apart + 2 + math.ceil(longest_s / config.step_s), later=apart)
    metres = moves_of(states, steering, config.step_s).metres[:, -apart:].sum(1)
    is_clean = (metres > LEAST_MOVE_M) & (states[:, -1, COLLISION] == 0)
    is_clean &= pool.has_step(steps, -1) & pool.has_step(steps, apart)
    if is_clean.sum() < _FEWEST_PAIRS:
        return None
    steps, states = steps[is_clean], states[is_clean]
    return steps, states, fit_steering(states[:, -2:], steering, config.step_s)


def _pairs_in(pool: Pool, steering: Steering, config: Config) -> Pairs | None:
    """Return pairs of frames from all over the pool, with the steering fitted anew."""
    if not (clean := _clean_steps(pool, steering, config)):
        return None
    (steps, states, steering), apart = clean, steps_apart(config.step_s)
    chosen = np.linspace(0, len(steps) - 1, min(len(steps), _PAIRS)).astype(int)
    frames = np.stack([pool.frames_at(steps[chosen], later) for later in (0, apart)], 1)
    moves = moves_of(states[chosen], steering, config.step_s)
    return Pairs(frames, moves, apart, steering, config.step_s)
