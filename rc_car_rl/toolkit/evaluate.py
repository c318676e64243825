"""Scoring a policy on the simulator."""

from contextlib import closing
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.core.progress import OnProgress, no_progress
from rc_car_rl.core.workers import spread
from rc_car_rl.driving.measures import Evaluation, ScoredDrive
from rc_car_rl.driving.open_policy import PolicyFile, completed, driver_of, one_thread, opened
from rc_car_rl.driving.rollout import run_episode
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.sim.maps import load_world
from rc_car_rl.sim.simulator import HasMap, require
from rc_car_rl.toolkit.any_env import rng_for
from rc_car_rl.toolkit.imagination import Imagination
from rc_car_rl.toolkit.many import rollout_many

EPISODES = 30
MAX_STEPS = 400


def scoring_env(config: Config) -> SimEnv:
    return SimEnv(config.model_copy(update={"max_rollout_steps": MAX_STEPS}))


class Scorer:
    """It drives a policy in a world. A drive depends on its seed, and not on those before it."""

    def __init__(self, policy: Any, config: Config, model: PolicyFile | None) -> None:
        self._policy = policy
        self._env = scoring_env(config)
        self._driver = driver_of(policy, self._env)
        self._imagination = Imagination(model, self._env) if model else None

    def __call__(self, seeds: list[int]) -> list[ScoredDrive]:
        with one_thread():
            return [self._alone(*seeds)] if len(seeds) == 1 else self._together(seeds)

    def _alone(self, seed: int) -> ScoredDrive:
        real = run_episode(self._env, self._driver, rng_for(seed), max_steps=MAX_STEPS, seed=seed)
        drive = ScoredDrive(
            seed,
            real.end,
            np.array(real.states)[:, :3],
            np.array(real.rewards),
            actions=np.array(real.actions),
            intents=real.intents,
        )
        return replace(drive, imagined=self._imagination.of(real)) if self._imagination else drive

    def _together(self, seeds: list[int]) -> list[ScoredDrive]:
        world = require(self._env.simulator, HasMap, "eval").floor_map()
        cars = rollout_many(
            lambda: deepcopy(self._env, {id(world): world}),  # a large map is held once
            self._policy,
            seeds=seeds,
            steps=MAX_STEPS,
            auto_reset=False,
        )
        assert cars.states is not None
        return [
            ScoredDrive(
                seed,
                str(cars.ends[car, steps - 1]),
                cars.states[car, : steps + 1, :3],
                cars.rewards[car, :steps],
                actions=cars.actions[car, :steps],
                intents=cars.intents[car],
            )
            for car, (seed, steps) in enumerate(zip(seeds, cars.driven.sum(axis=1), strict=True))
        ]


def evaluate(
    policy: Any,
    config: Config | None = None,
    *,
    episodes: int = EPISODES,
    cars: int = 1,
    workers: int = 1,
    ray: str | None = None,
    imagine: str | Path | None = None,
    on_progress: OnProgress = no_progress,
) -> Evaluation:
    """Score a policy. The world and the starts follow from ``config``, so share one to compare."""
    if min(episodes, cars) < 1:
        raise ConfigError("there must be at least one episode and one car")
    if imagine and cars > 1:
        raise ConfigError("imagining takes one car at a time; use workers instead")
    policy = opened(policy)
    model = opened(Path(imagine)) if imagine else None
    config = completed(policy if isinstance(policy, PolicyFile) else model, config)
    seeds = np.random.SeedSequence(config.seed).generate_state(episodes).tolist()
    jobs = [seeds[first : first + cars] for first in range(0, episodes, cars)]
    drives: list[ScoredDrive] = []
    with closing(spread(partial(Scorer, policy, config, model), jobs, workers, ray)) as results:
        for some in results:
            drives += some
            on_progress(len(drives), episodes)
    found = Evaluation.of(drives, config.step_s)
    if config.sim.lane and (world := load_world(config)).lane:
        places = np.concatenate([drive.path[1:] for drive in drives])
        return replace(found, in_lane=float(world.lane.holds(world.to_cells(places)).mean()))
    return found
