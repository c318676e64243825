"""From whatever a user calls a policy to a driver. Torch is imported only for a policy file."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import ConfigError, PolicyError
from rc_car_rl.driving.foreign import FunctionDriver, PredictDriver, SpaceDriver
from rc_car_rl.env.car_env import CarEnv
from rc_car_rl.policy.driver import Driver, ExpertDriver, RandomDriver, Stochastic
from rc_car_rl.policy.explore import Varied
from rc_car_rl.run.policies import policy_path
from rc_car_rl.sim.sim_car import SimCar

if TYPE_CHECKING:
    from rc_car_rl.model.file import Policy, StudentPolicy
    from rc_car_rl.model.trained import TrainedDriver

BUILT_IN = ("random", "expert")


@dataclass(frozen=True)
class PolicyFile:
    """Read once, so that every worker drives the same, wherever it runs and whatever is trained."""

    path: Path
    data: bytes

    def unpack(self) -> "Policy | StudentPolicy":
        from rc_car_rl.model.file import unpack_policy

        with self.named():
            return unpack_policy(self.data)

    @contextmanager
    def named(self) -> Iterator[None]:
        try:
            yield
        except PolicyError as error:
            raise PolicyError(f"can't use the policy {self.path}: {error}") from None


def opened(policy: Any) -> Any:
    """A file or a run becomes a PolicyFile, and anything else stays as it is."""
    if not isinstance(policy, str | Path) or policy in BUILT_IN:
        return policy
    from rc_car_rl.policy.array_file import read_bytes

    path = policy_path(Path(policy).expanduser())
    with PolicyFile(path, b"").named():
        return PolicyFile(path, read_bytes(path))


def completed(policy: Any, config: Config | None) -> Config:
    """For the simulator: an opened policy's own settings, wherever ``config`` gives none."""
    config = config or Config()
    return policy.unpack().info.completed(config) if isinstance(policy, PolicyFile) else config


def driver_for(
    policy: "Policy | StudentPolicy", config: Config, timer: Callable[[], float] | None = None
) -> "TrainedDriver":
    from rc_car_rl.model.file import Policy
    from rc_car_rl.model.model_driver import ModelDriver
    from rc_car_rl.model.student_driver import StudentDriver

    if isinstance(policy, Policy):
        return ModelDriver(policy, config, timer)
    return StudentDriver(policy, config, timer)


def driver_of(
    policy: Any, env: gymnasium.Env[Any, Any], *, explore: bool = False, noise: float = 0.0
) -> Driver:
    """On a car that runs in real time, a policy file is warmed up and keeps to its budget."""
    driver = _plain(opened(policy), env, explore=explore)
    return varied(driver, env.action_space, explore=explore, noise=noise)


def varied(driver: Driver, space: gymnasium.Space[Any], *, explore: bool, noise: float) -> Driver:
    if not 0 <= noise < math.inf:
        raise ConfigError(f"the noise must be a number of 0 or more, not {noise}")
    if noise and not isinstance(space, gymnasium.spaces.Box):
        raise ConfigError(f"noise needs actions that are numbers, not {space}")
    draws = explore and isinstance(driver, Stochastic)
    return Varied(driver, space, noise, draws=draws) if draws or noise else driver


@contextmanager
def one_thread() -> Iterator[None]:
    """So that sums come out the same in every process, and workers don't fight for cores."""
    if not (torch := sys.modules.get("torch")):
        yield
        return
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _plain(policy: Any, env: gymnasium.Env[Any, Any], *, explore: bool) -> Driver:
    if isinstance(policy, str | PolicyFile):
        return _ours(policy, env)
    if isinstance(policy, Driver):
        return policy
    if hasattr(policy, "predict"):
        return PredictDriver(policy, explores=explore)
    if not callable(policy):
        raise PolicyError(
            "a policy is a file, a run, 'random', 'expert', a function of the observation, or a "
            f"model with predict(); not {policy!r}"
        )
    if explore:
        raise PolicyError("a function has no distribution to explore by; give it noise")
    return FunctionDriver(policy)


def _ours(policy: str | PolicyFile, env: gymnasium.Env[Any, Any]) -> Driver:
    car_env = env.unwrapped
    is_changed = (env.action_space, env.observation_space) != (
        car_env.action_space,
        car_env.observation_space,
    )
    if not isinstance(car_env, CarEnv) or is_changed:
        if policy == "random":
            return SpaceDriver(env.action_space)
        raise PolicyError("this policy needs the car's own observations and actions")
    config, car = car_env.config, car_env.car
    if policy == "random":
        return RandomDriver(config.action)
    if isinstance(policy, str):
        if not isinstance(car, SimCar):
            raise PolicyError("expert needs the simulator, whose true dynamics it plans on")
        return ExpertDriver(car.body, config)
    unpacked, in_real_time = policy.unpack(), not isinstance(car, SimCar)
    with policy.named():
        driver = driver_for(unpacked, config, time.perf_counter if in_real_time else None)
        if problem := driver.unlearned(config.planner.cues):
            raise PolicyError(f"{problem}, which planner.cues has")
        if in_real_time:
            driver.warm_up()
    return driver
