"""A fixed policy drives until a run holds so many steps."""

import logging
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.car import Car
from rc_car_rl.core.config.load import changes
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.config.yaml_file import validate
from rc_car_rl.core.episode import Intent
from rc_car_rl.core.errors import ConfigError, Interruption, RcCarError
from rc_car_rl.core.progress import OnProgress, no_progress
from rc_car_rl.core.workers import check_workers, spread
from rc_car_rl.driving.cores import one_thread
from rc_car_rl.driving.open_policy import completed, driver_of, opened
from rc_car_rl.driving.rollout import MAX_FAULTS_IN_A_ROW, Rollout, keep_driving, run_episode
from rc_car_rl.driving.sampler import Sampler, sampler_in
from rc_car_rl.env.car_env import CarEnv
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.policy.driver import (
    Driver,
    DriverDecision,
    DriverState,
    PerCarDriver,
    replay_driver,
)
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.toolkit.any_env import rng_for

log = logging.getLogger(__name__)

_LOG_LINES = 10
_NOT_REPEATED = "the simulator did not repeat a worker's drive"


@dataclass
class Collection:
    """The steps that a run now holds, and the lengths and crashes of the rollouts just added."""

    steps: int
    lengths: list[int] = field(default_factory=list, repr=False)
    crashes: int = 0

    @property
    def mean(self) -> float:
        return float(np.mean(self.lengths or [0]))

    @property
    def std(self) -> float:
        return float(np.std(self.lengths or [0]))

    def __str__(self) -> str:
        return (
            f"{len(self.lengths)} rollouts of {self.mean:.1f} ± {self.std:.1f} steps, of which "
            f"{self.crashes} crashed; the run holds {self.steps} steps"
        )


def collect(
    policy: Any,
    run: str | Path,
    steps: int,
    config: Config | None = None,
    *,
    car: Car | None = None,
    explore: bool = False,
    noise: float = 0.0,
    workers: int = 1,
    ray: str | None = None,
    stop: threading.Event | None = None,
    on_progress: OnProgress = no_progress,
) -> Collection:
    """Drive ``car``, or else the simulator. ``config`` defaults to the car's, or the run's."""
    check_workers(workers, ray)
    if car and (workers > 1 or ray):
        raise ConfigError("workers and Ray are for the simulator, not for a car")
    folder = RunDir(run)
    policy = opened(policy)
    stop = stop or threading.Event()
    config = config or (car.config if car else folder.load_config(None, []))
    if car:  # A policy never loosens a car's limits.
        folder.refuse_simulators_drives()
    else:
        config = _fitted(folder.in_own_colours(completed(policy, config)), folder)
    env = CarEnv(car, config) if car else SimEnv(config)
    driver = driver_of(policy, env, explore=explore, noise=noise)
    with sampler_in(folder, env, config, trains=True, policy=policy) as sampler:
        done = Collection(sampler.steps)
        if car:
            rollouts = _on_the_car(sampler, driver, steps, stop)
        else:
            start = partial(_Worker, policy, config, steps, explore=explore, noise=noise)
            in_workers = partial(spread, start, workers=workers, ray=ray)
            seeds, is_spread = partial(_seeds, config, folder), workers > 1 or ray
            rollouts = _on_the_simulator(
                sampler, driver, steps, seeds, in_workers if is_spread else None
            )
        with closing(rollouts):
            for driven in rollouts:
                is_due = sampler.steps * _LOG_LINES // steps > done.steps * _LOG_LINES // steps
                done.lengths.append(len(driven))
                done.steps = sampler.steps
                done.crashes += driven.end == "collision"
                on_progress(done.steps, steps)
                if (car or is_due) and done.steps < steps:
                    log.info("so far, %s", done)
                if stop.is_set():
                    break
    return done


def _fitted(config: Config, run: RunDir) -> Config:
    """Raise the gate's limits to fit a policy's own step and speed, so that the run will open.

    The simulator has no gate. A limit that the user gave, or that a run has already, stays.
    """
    values = config.model_dump()
    if not run.has_config:
        longer_s = config.step_s - Config().step_s
        for section, key in (("gate", "timeout_s"), ("car", "stale_s")):
            is_given = key in getattr(config, section).model_fields_set
            if values[section][key] <= config.step_s and not is_given:
                values[section][key] = round(values[section][key] + longer_s, 6)
        if "max_speed_mps" not in config.gate.model_fields_set:
            top_mps = max(config.gate.max_speed_mps, config.action.max_speed_mps)
            values["gate"]["max_speed_mps"] = top_mps
    source = f"for step_s {config.step_s:g} at up to {config.action.max_speed_mps:g} m/s"
    fitted = validate(Config, values, source)
    if raised := changes(config, fitted):
        log.warning(
            "to fit the policy, raising %s. Check that before a car takes %s as its config",
            *(raised, run.config_file),
        )
    return fitted


class _Actions(NamedTuple):
    """All that it takes to drive a simulated rollout again, and to see that it went the same."""

    seed: int
    actions: NDArray[Any]
    version: int
    intents: list[Intent]
    states: NDArray[Any]


class _Worker:
    """It drives the rollout of a given seed, and sends back no observation."""

    def __init__(self, policy: Any, config: Config, max_steps: int, **variety: Any) -> None:
        self._env = SimEnv(config)
        self._max_steps = max_steps
        self._driver = driver_of(policy, self._env, **variety)

    def __call__(self, seed: int) -> _Actions:
        env, driver = self._env, self._driver
        with one_thread():
            driven = run_episode(env, driver, rng_for(seed), max_steps=self._max_steps, seed=seed)
        version = driven.policy_infos[-1]["version"] if len(driven) else 0
        actions, states = np.array(driven.actions), np.array(driven.states)
        return _Actions(seed, actions, version, driven.intents, states)


def _seeds(config: Config, run: RunDir) -> Iterator[int]:
    """Yield a seed for each next rollout, which follows from how many the run has."""
    for number in count(len(bags_in(run.bags, run.quarantine))):
        yield int(np.random.SeedSequence((config.seed, 2, number)).generate_state(1)[0])


def _replayed(
    sampler: Sampler, chosen: Generator[_Actions, None, None], steps: int
) -> Generator[Rollout, None, None]:
    """Record the workers' actions, which is quicker than a policy, while the simulator repeats."""
    with closing(chosen):
        while (left := steps - sampler.steps) > 0:
            seed, actions, version, intents, states = next(chosen)
            driver, check = replay_driver(actions, version, intents), partial(_check_same, states)
            most = min(len(actions), left)
            driven = sampler.record("train", driver, most, on_step=check, seed=seed)
            if len(driven):
                yield driven
            if not np.array_equal(driven.states, states[: len(driven) + 1]):
                log.warning("%s, so collecting goes on in one process", _NOT_REPEATED)
                return


def _check_same(states: NDArray[Any], so_far: Rollout) -> None:
    """End a rollout that has left the worker's, whose next actions were meant for elsewhere."""
    if not np.array_equal(so_far.states[-1], states[len(so_far)]):
        raise Interruption("shutdown", _NOT_REPEATED)


def _on_the_simulator(
    sampler: Sampler,
    driver: Driver,
    steps: int,
    seeds: Callable[[], Iterator[int]],
    in_workers: Callable[[Iterator[int]], Generator[_Actions, None, None]] | None,
) -> Generator[Rollout, None, None]:
    """Record what workers drove, if there are any, and drive whatever is left here."""
    if in_workers:
        yield from _replayed(sampler, in_workers(seeds()), steps)
        sampler.recorder.wait()  # The seeds go by the bags on the disk.
    for seed in seeds():
        if (left := steps - sampler.steps) <= 0:
            return
        # The sampler's own generator would not give the rollout that a worker drives.
        seeded = PerCarDriver(partial(_decide_by, driver, rng_for(seed)))
        with one_thread():
            driven = sampler.record("train", seeded, left, seed=seed)
        yield driven


def _decide_by(
    driver: Driver, rng: np.random.Generator, state: DriverState, observation: Any, _: object
) -> DriverDecision:
    return driver.decide(state, observation, rng)


def _on_the_car(
    sampler: Sampler, driver: Driver, steps: int, stop: threading.Event
) -> Generator[Rollout, None, None]:
    def is_fault(driven: Rollout) -> bool:
        return bool(driven.reason) and not (len(driven) and driven.end == "takeover")

    for driven, faults in keep_driving(
        lambda: sampler.record("train", driver, steps - sampler.steps),
        lambda: sampler.steps >= steps or stop.is_set(),
        is_fault,
    ):
        if len(driven):
            yield driven
        if faults == MAX_FAULTS_IN_A_ROW:
            raise RcCarError(f"giving up after {faults} faults in a row; the last: {driven.reason}")
        if faults and not stop.is_set():
            log.warning("%s; trying again", driven.reason)
