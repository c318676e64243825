"""Many simulated cars at once, on Gymnasium's vector environments."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate
from numpy.typing import NDArray

from rc_car_rl.core.episode import Intent
from rc_car_rl.core.errors import ConfigError, RcCarError
from rc_car_rl.core.observation import images_in
from rc_car_rl.core.progress import OnProgress, no_progress
from rc_car_rl.driving.open_policy import driver_of_many, opened
from rc_car_rl.driving.rollout import Env, Waiting, step_loop
from rc_car_rl.env.car_env import CarEnv, Info
from rc_car_rl.policy.driver import DriverDecision
from rc_car_rl.toolkit.any_env import checked_seed, factory_of, rng_for

MAX_OBSERVATION_BYTES = 4 << 30
# Gymnasium warns of a worker's traceback before it raises the error, which says all of a simulator.
_NEEDLESS_WARNINGS = r"(?s).*ERROR: (Received the following|Raising the last|.*SimulatorError: )"


@dataclass(frozen=True, eq=False, repr=False)
class Cars:
    """What several cars drove. A reset takes one step of ``time``, which is not ``driven``."""

    observations: Any  # [car, time + 1, ...], or a dict or a tuple of such
    states: NDArray[Any] | None  # [car, time + 1, ...]
    actions: Any  # [car, time, ...]
    rewards: NDArray[np.float64]  # [car, time]; 0 where not driven
    driven: NDArray[np.bool_]  # [car, time]
    ends: NDArray[np.str_]  # [car, time]; empty but for an episode's last step
    scores: list[list[float]]  # by car, the reward of each episode; the last may be cut short
    intents: list[list[Intent]]  # by car, what its driver meant by each step that was driven

    @property
    def images(self) -> Any:
        return images_in(self.observations)


def rollout_many(
    env: str | Callable[..., Env],
    policy: Any,
    *,
    seeds: Sequence[int],
    steps: int,
    env_kwargs: Mapping[str, Any] | None = None,
    time_limit: int | None = None,
    auto_reset: bool = True,
    isolated: bool = False,
    explore: bool = False,
    noise: float = 0.0,
    on_progress: OnProgress = no_progress,
) -> Cars:
    """Drive a car for each seed for ``steps``, or without ``auto_reset`` for one episode."""
    if isinstance(env, gymnasium.Env):
        raise ConfigError("many cars need an environment's id or a factory, not one environment")
    if min(len(seeds), steps, 1 if time_limit is None else time_limit) < 1:
        raise ConfigError("there must be at least one car, and one step")
    policy = opened(policy)
    if isolated and policy == "expert":
        raise ConfigError("expert looks into the simulator, so its cars can't be isolated")
    make = partial(_EndAndState, factory_of(env, env_kwargs or {}, policy), time_limit)
    with _vector(make, len(seeds), isolated=isolated) as (envs, own):
        driver = driver_of_many(policy, own, explore=explore, noise=noise)
        rngs = list(map(rng_for, seeds))
        drive = _VectorDrive(envs, seeds, steps, on_progress, auto_reset=auto_reset)
        step_loop(driver, rngs, drive.waiting(), drive.advance)
    return drive.result()


class _VectorDrive:
    """It resets a vector environment, steps it for the step loop, and keeps what it gives."""

    def __init__(
        self,
        envs: Any,
        seeds: Sequence[int],
        steps: int,
        on_progress: OnProgress,
        *,
        auto_reset: bool,
    ) -> None:
        self._envs, self._steps = envs, steps
        self._on_progress, self._auto_reset = on_progress, auto_reset
        seen, info = envs.reset(seed=list(map(checked_seed, seeds)))
        if (size := _bytes_in(seen) * steps) > MAX_OBSERVATION_BYTES:
            gib, limit = size / 2**30, MAX_OBSERVATION_BYTES >> 30
            raise ConfigError(f"{gib:.1f} GiB of observations is over the limit of {limit}")
        self._observations, self._states = [seen], [info.get("state")]
        self._acted: list[Any] = []  # (actions, rewards, driven, ends) at each step
        self._is_driving = np.ones(len(seeds), bool)
        self._chosen = [envs.single_action_space.sample()] * len(seeds)
        self._scores = [[0.0] for _ in seeds]
        self._intents: list[list[Intent]] = [[] for _ in seeds]

    def waiting(self) -> Waiting:
        if len(self._acted) >= self._steps or not (self._auto_reset or self._is_driving.any()):
            return None
        each = iterate(self._envs.observation_space, self._observations[-1])
        return {car: seen for car, seen in enumerate(each) if self._is_driving[car]}

    def advance(self, decisions: list[DriverDecision]) -> Waiting:
        """Step every car. One that is not driving repeats its last action, and isn't scored."""
        space, is_driving = self._envs.single_action_space, self._is_driving
        speeds_mps: list[float | None] = [None] * len(is_driving)
        for decision in decisions:
            speeds_mps[decision.state.car] = decision.intent.speed_mps
            self._chosen[decision.state.car] = decision.action
            self._intents[decision.state.car].append(decision.intent)
        if any(speed_mps is not None for speed_mps in speeds_mps):
            self._envs.set_attr("next_speed_mps", speeds_mps)
        empty = cast(Any, create_empty_array(space, len(is_driving)))
        actions = concatenate(space, self._chosen, empty)
        seen, rewards, _, _, info = self._envs.step(actions)
        ends = np.where(is_driving, info["end"], "").astype(str)
        self._observations.append(seen)
        self._states.append(info.get("state"))
        self._acted.append((actions, np.where(is_driving, rewards, 0.0), is_driving, ends))
        for car, scores in enumerate(self._scores):
            if is_driving[car]:
                scores[-1] += float(rewards[car])
            elif self._auto_reset and len(self._acted) < self._steps:
                scores.append(0.0)
        self._is_driving = (ends == "") & (is_driving | self._auto_reset)
        self._on_progress(len(self._acted), self._steps)
        return self.waiting()

    def result(self) -> Cars:
        has_states = all(state is not None for state in self._states)
        states = _by_car(self._states) if has_states else None
        actions, rewards, driven, ends = _by_car(self._acted)
        observations = _by_car(self._observations)
        return Cars(
            observations, states, actions, rewards, driven, ends, self._scores, self._intents
        )


class _EndAndState(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Its info is the ending and the state alone: a vector environment is slow to merge more."""

    def __init__(self, make: Callable[[], Env], time_limit: int | None) -> None:
        env = make()
        if isinstance(inner := env.unwrapped, CarEnv) and inner.state is None:
            env.close()
            raise ConfigError("many cars at once are simulated; a car on ROS runs its own sampler")
        super().__init__(gymnasium.wrappers.TimeLimit(env, time_limit) if time_limit else env)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        return self.env.reset(seed=seed, options=options)[0], self._info("")

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Info]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        end = "terminated" if terminated else "timeout" if truncated else ""
        return observation, reward, terminated, truncated, self._info(end and info.get("end", end))

    def _info(self, end: str) -> Info:
        state = getattr(self.unwrapped, "state", None)
        is_numbers = isinstance(state, np.ndarray | tuple)
        return {"end": end, **({"state": np.array(state, float)} if is_numbers else {})}


@contextmanager
def _vector(
    make: Callable[[], Env], count: int, *, isolated: bool
) -> Iterator[tuple[Any, list[Env]]]:
    """Yield a vector environment, and for each car its own environment or a local one like it."""
    with ExitStack() as stack:
        own = [stack.enter_context(closing(make())) for _ in range(1 if isolated else count)]
        if not isolated:
            yield SyncVectorEnv([partial(own.__getitem__, car) for car in range(count)]), own
            return
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", _NEEDLESS_WARNINGS)
        envs = None
        try:
            envs = AsyncVectorEnv([make] * count, context="spawn")
            yield envs, own * count
            envs.close()
        except (EOFError, ConnectionError):
            raise RcCarError("a car's worker process died; try fewer cars") from None
        finally:
            # Its own close() would first wait for an answer that a dead worker never gives.
            for process in envs.processes if envs else ():
                process.kill()
                process.join()
            for pipe in envs.parent_pipes if envs else ():
                with suppress(AttributeError):  # it is None after its worker raised an error
                    pipe.close()
            if envs:
                envs.closed = True


def _by_car(times: Sequence[Any]) -> Any:
    """Turn [time][car, ...] into [car, time, ...]."""
    if isinstance(first := times[0], dict):
        return {key: _by_car([values[key] for values in times]) for key in first}
    if isinstance(first, tuple):
        return tuple(map(_by_car, zip(*times, strict=True)))
    return np.stack(times, axis=1)


def _bytes_in(values: Any) -> int:
    if isinstance(values, dict | tuple):
        return sum(map(_bytes_in, values.values() if isinstance(values, dict) else values))
    return int(np.asarray(values).nbytes)
