"""Scoring a policy on the simulator."""

import math
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.core.progress import OnProgress, no_progress
from rc_car_rl.core.workers import spread
from rc_car_rl.driving.cores import one_thread
from rc_car_rl.driving.measures import Evaluation, ScoredDrive
from rc_car_rl.driving.open_policy import PolicyFile, completed, driver_of, opened
from rc_car_rl.driving.rollout import run_episode
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.sim.backends import open_simulator
from rc_car_rl.sim.gated_car import GatedCar
from rc_car_rl.sim.maps import load_world
from rc_car_rl.sim.mock_frames import MockFrames
from rc_car_rl.sim.outline import outline_of
from rc_car_rl.sim.simulator import Simulator
from rc_car_rl.toolkit.any_env import rng_for
from rc_car_rl.toolkit.imagination import Imagination
from rc_car_rl.toolkit.many import rollout_many
from rc_car_rl.toolkit.training_frames import mock_frames_of

EPISODES = 30
SCORED_S = 100.0


def scored_steps(config: Config) -> int:
    """Return how many steps a scored rollout lasts, unless it crashes."""
    return round(SCORED_S / config.step_s)


def scoring_env(
    config: Config, frames: MockFrames | None, simulator: Simulator | None = None
) -> SimEnv:
    config = config.model_copy(update={"max_rollout_steps": scored_steps(config)})
    env = SimEnv(config, simulator=simulator, frames=frames)
    env.stands_for_ever = True  # so that the time counts against its speed
    if isinstance(env.car, GatedCar):
        env.car.is_scored = True
    return env


class Scorer:
    """It drives a policy in a world. A drive depends on its seed, and not on those before it."""

    def __init__(
        self, policy: Any, config: Config, model: PolicyFile | None, frames: MockFrames | None
    ) -> None:
        self._policy, self._config, self._frames = policy, config, frames
        self._env = scoring_env(config, frames)
        self._simulators = [self._env.simulator]  # kept, since one may be slow to open
        self._driver = driver_of(policy, self._env)
        self._imagination = Imagination(model, self._env) if model else None

    def __call__(self, seeds: list[int]) -> list[ScoredDrive]:
        with one_thread():
            return [self._alone(*seeds)] if len(seeds) == 1 else self._together(seeds)

    def _alone(self, seed: int) -> ScoredDrive:
        real = run_episode(self._env, self._driver, rng_for(seed), max_steps=math.inf, seed=seed)
        drive = self._drive(seed, real.end, real.states, real.rewards, real.actions, real.intents)
        return replace(drive, imagined=self._imagination.of(real)) if self._imagination else drive

    def _together(self, seeds: list[int]) -> list[ScoredDrive]:
        while len(self._simulators) < len(seeds):
            self._simulators.append(self._another_simulator())
        unused = iter(self._simulators)
        cars = rollout_many(
            lambda: scoring_env(self._config, self._frames, next(unused)),
            self._policy,
            seeds=seeds,
            steps=scored_steps(self._config),
            auto_reset=False,
        )
        assert cars.states is not None
        return [
            self._drive(
                seed,
                str(cars.ends[car, steps - 1]),
                cars.states[car, : steps + 1],
                cars.rewards[car, :steps],
                cars.actions[car, :steps],
                cars.intents[car],
            )
            for car, (seed, steps) in enumerate(zip(seeds, cars.driven.sum(axis=1), strict=True))
        ]

    def _another_simulator(self) -> Simulator:
        from rc_car_rl.sim.raycast import Raycaster  # A car has no Numba.

        if isinstance(first := self._simulators[0], Raycaster):
            return Raycaster(first.world, self._config)  # a large map is held once
        return open_simulator(self._config)

    def _drive(
        self, seed: int, end: str, states: Any, rewards: Any, actions: Any, intents: Any
    ) -> ScoredDrive:
        states = np.array(states)
        return ScoredDrive(
            seed,
            end,
            states[:, :3],
            np.array(rewards),
            actions=np.array(actions),
            intents=intents,
            wheels_mps=states[1:, 3],
            outline_m=outline_of(self._env.simulator),
        )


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
    trained = policy if isinstance(policy, PolicyFile) else model
    config, frames = completed(trained, config), mock_frames_of(trained)
    seeds = np.random.SeedSequence(config.seed).generate_state(episodes).tolist()
    jobs = [seeds[first : first + cars] for first in range(0, episodes, cars)]
    drives: list[ScoredDrive] = []
    scorer = partial(Scorer, policy, config, model, frames)
    with closing(spread(scorer, jobs, workers, ray)) as results:
        for some in results:
            drives += some
            on_progress(len(drives), episodes)
    found = replace(Evaluation.of(drives, config), frames=frames)
    if config.sim.lane and (world := load_world(config)).lane:
        places = np.concatenate([drive.path[1:] for drive in drives])
        return replace(found, in_lane=float(world.lane.holds(world.to_cells(places)).mean()))
    return found
