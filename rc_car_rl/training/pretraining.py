"""Training on random worlds, where the simulator says what each of many sequences would do."""

import threading
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.core.files import write_whole
from rc_car_rl.core.observation import SPEED, STATE_KEYS, STEER
from rc_car_rl.core.progress import OnProgress
from rc_car_rl.core.view import RANGE_BINS, View, bin_of, working_size
from rc_car_rl.model.file import pack_policy, policy_of
from rc_car_rl.policy.file_info import PolicyInfo
from rc_car_rl.policy.sequences import bounds, drawn
from rc_car_rl.replay.examples import Examples
from rc_car_rl.sim.body import MPS_PER_MOTOR, Body
from rc_car_rl.sim.camera import Look
from rc_car_rl.sim.hallway import hallway
from rc_car_rl.sim.raycast import Chassis, Raycaster
from rc_car_rl.sim.simulator import Futures
from rc_car_rl.sim.variety import random_chassis, random_look, random_world
from rc_car_rl.sim.world import CAR_RADIUS_M, World
from rc_car_rl.training.checkpoint import load_checkpoint, save_checkpoint
from rc_car_rl.training.learner import Learner
from rc_car_rl.training.pretraining_recipe import check_recipe, write_recipe
from rc_car_rl.training.scoring import CrashScore, error_sums

_SEQUENCES_PER_EXAMPLE = 16
# A batch is from this many worlds, and the oldest makes way for a new one every few updates.
_WORLDS, _UPDATES_A_WORLD = 48, 10
_SCORED_BATCHES, _CHECKPOINT_EVERY_UPDATES = 16, 500


class _Setting(NamedTuple):
    world: World
    look: Look
    chassis: Chassis
    places_m: NDArray[Any]  # [n, (x, y)] where the car fits


class SimulatedBatches:
    """Makes each batch from its number, so that a resumed run gets what an unbroken one would."""

    def __init__(self, config: Config, *, holdout: bool = False) -> None:
        self._config, self._seed = config, (config.seed, int(holdout))
        self._setting = lru_cache(2 * _WORLDS)(self._new_setting)
        self._simulator = Raycaster(hallway(0), config)  # each example moves it to another world
        self._body = Body(config, self._simulator)

    def batch(self, number: int) -> Examples:
        config, rng = self._config, np.random.default_rng((*self._seed, 1, number))
        size, model = config.trainer.batch_size, config.model
        sequences = drawn(config.action, size * _SEQUENCES_PER_EXAMPLE, model.horizon, rng)
        actions = rng.permutation(sequences).reshape(size, _SEQUENCES_PER_EXAMPLE, model.horizon, 2)
        worlds = number // _UPDATES_A_WORLD + rng.integers(_WORLDS, size=size)
        seen = [
            self._example(self._setting(w), a, rng) for w, a in zip(worlds, actions, strict=True)
        ]
        images, states, each_future, ranges_m = zip(*seen, strict=True)
        futures = Futures(*map(np.array, zip(*each_future, strict=True)))
        crashed = futures.crashed.astype(np.float32)
        labels = {
            name: np.where(crashed, np.nan, values).astype(np.float32)
            for name, values in (("speed", futures.speed_mps), ("heading", futures.heading_rad))
        }
        weights = np.ones((size, model.members), np.float32)
        inputs = {"image": np.array(images), "state": np.array(states)}
        bins = np.clip(bin_of(np.array(ranges_m)), 0, RANGE_BINS).astype(int)
        ranges = np.eye(RANGE_BINS + 1, dtype=np.float32)[bins]
        return Examples(inputs, actions, labels | {"collision": crashed}, weights, ranges=ranges)

    def _new_setting(self, number: int) -> _Setting:
        rng = np.random.default_rng((*self._seed, 2, number))
        world = random_world(rng)
        roomy = np.argwhere((world.clearance - 1.5) * world.resolution_m > CAR_RADIUS_M)
        places_m = (roomy[:, ::-1] + 0.5) * world.resolution_m
        look, chassis = random_look(self._config, rng), random_chassis(self._config, rng)
        return _Setting(world, look, chassis, places_m)

    def _example(
        self, setting: _Setting, sequences: NDArray[Any], rng: np.random.Generator
    ) -> tuple[Any, Any, Any, Any]:
        config, body, simulator = self._config, self._body, self._simulator
        simulator.world, simulator.look, simulator.chassis, places_m = setting
        low, high = bounds(config.action)
        steer_rad, speed_mps = rng.uniform(low, high)
        if rng.random() <= 0.1:  # every rollout starts at rest
            speed_mps = 0.0
        place = places_m[rng.integers(len(places_m))]
        simulator.put(np.array((*place, rng.uniform(-np.pi, np.pi), speed_mps, steer_rad)))
        body.steer, body.motor = steer_rad / config.car.max_steer_rad, speed_mps / MPS_PER_MOTOR
        frames = [body.view(config.observation.shape)]
        while len(frames) < config.model.frames:
            body.advance(config.step_s)
            frames.append(body.view(config.observation.shape))
        state = np.zeros(len(STATE_KEYS), np.float32)
        state[[SPEED, STEER]] = body.speed_mps, steer_rad
        columns = working_size(*config.observation.shape[:2])[1]
        ranges_m = simulator.distances_m(View.of_width(setting.look.view_deg).bearings_rad(columns))
        return frames, state, simulator.foresee(sequences, config.step_s), ranges_m


def pretrain(
    out: Path, config: Config, updates: int, stop: threading.Event, on_progress: OnProgress
) -> PolicyInfo | None:
    """Write a pretrained policy to ``out``, and return its info, or None if it was stopped.

    Until it has finished, a checkpoint lies beside ``out``.
    """
    config.observation.require_camera("pretraining")
    learner = Learner(config)
    if guess := learner.model.calibration:  # The ray caster's camera is above its rear axle.
        learner.calibrate(guess._replace(view=guess.view._replace(ahead_m=0.0)))
    batches = SimulatedBatches(config)
    checkpoint, recipe = out.with_suffix(".checkpoint"), out.with_suffix(".checkpoint.json")
    if checkpoint.exists():
        check_recipe(recipe, checkpoint, config)
        load_checkpoint(learner, checkpoint)
        if learner.updates > updates:
            raise ConfigError(
                f"{checkpoint} has had {learner.updates} updates already; give --updates "
                f"{learner.updates} or more, or choose another --out"
            )
    else:
        write_recipe(recipe, config)
        save_checkpoint(learner, checkpoint)  # so that a read-only folder fails now, not at the end
    while learner.updates < updates and not stop.is_set():
        learner.update(batches.batch(learner.updates))
        on_progress(learner.updates, updates)
        if learner.updates % _CHECKPOINT_EVERY_UPDATES == 0:
            learner.outcomes()  # It raises before weights that diverged are saved.
            save_checkpoint(learner, checkpoint)
    learner.outcomes()
    if stop.is_set():
        save_checkpoint(learner, checkpoint)
        return None
    unseen = map(SimulatedBatches(config, holdout=True).batch, range(_SCORED_BATCHES))
    sums = np.hstack(
        [error_sums(learner.averaged, b.inputs, b.actions, b.labels["collision"]) for b in unseen]
    )
    holdout = CrashScore.of(sums, np.zeros(sums.shape[1])).figures
    facts = {"version": 1, "updates": learner.updates, "steps": 0, "holdout": holdout}
    policy = policy_of(learner.averaged, config, **facts)
    write_whole(out, pack_policy(policy))
    checkpoint.unlink()
    recipe.unlink(missing_ok=True)
    return policy.info
