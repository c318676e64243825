"""From whatever a user calls a policy to a driver."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import ConfigError, PolicyError
from rc_car_rl.core.files import expanded
from rc_car_rl.core.view import Lens
from rc_car_rl.driving.best import policy_named
from rc_car_rl.driving.foreign import function_driver, predict_driver, space_driver
from rc_car_rl.driving.foreign_env import CastingDriver, check_spaces
from rc_car_rl.env.car_env import CarEnv
from rc_car_rl.env.spaces import observation_space
from rc_car_rl.inference.file import open_predictor
from rc_car_rl.policy.array_file import read_bytes
from rc_car_rl.policy.driver import Driver, PerCarDriver, random_driver
from rc_car_rl.policy.expert import expert_driver
from rc_car_rl.policy.explore import NoisyDriver
from rc_car_rl.policy.file_info import PolicyInfo, StudentInfo, read_policy
from rc_car_rl.policy.planning_driver import PlanningDriver
from rc_car_rl.policy.predictor import Predictor, StudentPredictor
from rc_car_rl.policy.student_driver import StudentDriver
from rc_car_rl.policy.trained import Timer, TrainedDriver
from rc_car_rl.sim.sim_car import SimCar

BUILT_IN = ("random", "expert")


@dataclass(frozen=True)
class PolicyFile:
    """A file's bytes, read once so that every worker drives the same, whatever is trained since."""

    path: Path
    data: bytes

    def info(self) -> PolicyInfo | StudentInfo:
        with self.named():
            return read_policy(self.data)[0]

    def predictor(
        self, config: Config | None = None, lens: Lens | None = None
    ) -> Predictor | StudentPredictor:
        """Open the network. One that fits any car is made for this one."""
        with self.named():
            return open_predictor(self.data, config, lens)

    @contextmanager
    def named(self) -> Iterator[None]:
        """Put the file's path into any PolicyError."""
        try:
            yield
        except PolicyError as error:
            raise PolicyError(f"can't use the policy {self.path}: {error}") from None


def opened(policy: Any) -> Any:
    """Read a file or a run into a PolicyFile, and return any other policy as it is."""
    if not isinstance(policy, str | Path) or policy in BUILT_IN:
        return policy
    path = policy_named(expanded(policy))
    with PolicyFile(path, b"").named():
        return PolicyFile(path, read_bytes(path))


def completed(policy: Any, config: Config | None) -> Config:
    """Return a config for the simulator, with an opened policy's settings where it gives none."""
    config = config or Config()
    return policy.info().completed(config) if isinstance(policy, PolicyFile) else config


def trained_driver(
    predictor: Predictor | StudentPredictor, config: Config, timer: Timer | None = None
) -> TrainedDriver:
    if isinstance(predictor, Predictor):
        return PlanningDriver(predictor, config, timer)
    return StudentDriver(predictor, config, timer)


def checked_driver(
    policy: PolicyFile, config: Config, timer: Timer | None = None, lens: Lens | None = None
) -> TrainedDriver:
    """Raise PolicyError unless the policy can do all of the config's task, and in time if timed."""
    predictor = policy.predictor(config, lens)
    with policy.named():
        driver = trained_driver(predictor, config, timer)
        if problem := driver.missing_cues(config.planner.cues):
            raise PolicyError(f"{problem}, which planner.cues has")
        if timer:
            driver.warm_up()
    return driver


def driver_of(
    policy: Any, env: gymnasium.Env[Any, Any], *, explore: bool = False, noise: float = 0.0
) -> Driver:
    """Return a driver for one car. In real time, a policy file is warmed up and keeps to time."""
    driver = _plain_driver(opened(policy), env, explore=explore)
    if not 0 <= noise < math.inf:
        raise ConfigError(f"the noise must be a number of 0 or more, not {noise}")
    if noise and not isinstance(env.action_space, gymnasium.spaces.Box):
        raise ConfigError(f"noise needs actions that are numbers, not {env.action_space}")
    if explore or noise:
        return NoisyDriver(driver, env.action_space, noise, draws=explore)
    return driver


def driver_of_many(
    policy: Any, envs: Sequence[gymnasium.Env[Any, Any]], *, explore: bool, noise: float
) -> Driver:
    """Return one driver for several like cars. ``policy`` is opened."""
    if isinstance(policy, PolicyFile):
        return driver_of(policy, envs[0], explore=explore, noise=noise)
    # A user's policy that has a reset() keeps a memory in itself, so each car gets a copy.
    copies = [deepcopy(policy) if hasattr(policy, "reset") else policy for _ in envs]
    own = [
        driver_of(c, env, explore=explore, noise=noise) for c, env in zip(copies, envs, strict=True)
    ]
    return PerCarDriver(lambda state, seen, rng: own[state.car].decide(state, seen, rng))


def _plain_driver(policy: Any, env: gymnasium.Env[Any, Any], *, explore: bool) -> Driver:
    if isinstance(policy, str | PolicyFile):
        return _our_driver(policy, env)
    if isinstance(policy, Driver):
        return policy
    if hasattr(policy, "predict"):
        return predict_driver(policy, explores=explore)
    if not callable(policy):
        raise PolicyError(
            "a policy is a file, a run, 'start', 'random', 'expert', a function of the "
            f"observation, or a model with predict(); not {policy!r}"
        )
    if explore:
        raise PolicyError("a function has no distribution to explore by; give it noise")
    return function_driver(policy)


def _our_driver(policy: str | PolicyFile, env: gymnasium.Env[Any, Any]) -> Driver:
    inner = env.unwrapped
    spaces = env.action_space, env.observation_space
    if isinstance(inner, CarEnv) and spaces == (inner.action_space, inner.observation_space):
        if isinstance(policy, PolicyFile):
            return _file_driver(policy, inner.config, inner)
        if policy == "random":
            return random_driver(inner.config.action)
        if not isinstance(inner.car, SimCar):
            raise PolicyError("expert needs the simulator, whose true dynamics it plans on")
        return expert_driver(inner.car.simulator, inner.config)
    if policy == "random":
        return space_driver(env.action_space)
    if isinstance(policy, str):
        raise PolicyError("expert needs the simulator, with the car's own observations and actions")
    config = completed(policy, None)
    if isinstance(inner, CarEnv):  # A wrapper may change the pictures, but not the car's limits.
        config = inner.config.model_copy(update={"observation": config.observation})
    else:  # It takes nothing but actions, and so can't be stopped.
        planner = config.planner.model_copy(update={"brake": False})
        config = config.model_copy(update={"planner": planner})
    with policy.named():
        check_spaces(env, config)
    return CastingDriver(_file_driver(policy, config, inner), observation_space(config))


def _file_driver(policy: PolicyFile, config: Config, inner: gymnasium.Env[Any, Any]) -> Driver:
    in_real_time = isinstance(inner, CarEnv) and not isinstance(inner.car, SimCar)
    lens = inner.car.lens if isinstance(inner, CarEnv) else None
    return checked_driver(policy, config, time.perf_counter if in_real_time else None, lens)
