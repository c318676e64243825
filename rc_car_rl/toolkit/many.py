"""Many simulated cars at once, on Gymnasium's vector environments."""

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
from rc_car_rl.core.progress import OnProgress, no_progress
from rc_car_rl.driving.open_policy import opened
from rc_car_rl.driving.rollout import Env
from rc_car_rl.env.car_env import CarEnv, Info
from rc_car_rl.toolkit.any_env import checked_seed, factory_of, rng_for
from rc_car_rl.toolkit.crew import Crew

MAX_BYTES = 4 << 30


@dataclass(frozen=True, eq=False, repr=False)
class Cars:
    """A reset takes one step of ``time``, which is not ``driven``."""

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
        return self.observations["image"]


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
    """A car for each seed, for ``steps``. Without ``auto_reset``, until each has had an episode."""
    if isinstance(env, gymnasium.Env):
        raise ConfigError("many cars need an environment's id or a factory, not one environment")
    if min(len(seeds), steps, 1 if time_limit is None else time_limit) < 1:
        raise ConfigError("there must be at least one car, and one step")
    policy = opened(policy)
    if isolated and policy == "expert":
        raise ConfigError("expert looks into the simulator, so its cars can't be isolated")
    make = partial(_Plain, factory_of(env, env_kwargs or {}, policy), time_limit)
    with _vector(make, len(seeds), isolated=isolated) as (envs, own):
        crew = Crew(policy, own, list(map(rng_for, seeds)), explore=explore, noise=noise)
        seen, info = envs.reset(seed=list(map(checked_seed, seeds)))
        if (size := _bytes_in(seen) * steps) > MAX_BYTES:
            raise ConfigError(
                f"{size / 2**30:.1f} GiB of observations is over the limit of {MAX_BYTES >> 30}"
            )
        observations, states, acted = [seen], [info.get("state")], list[Any]()
        space, is_driving = envs.single_action_space, np.ones(len(seeds), bool)
        histories = [[first] for first in iterate(envs.observation_space, seen)]
        scores, chosen = [[0.0] for _ in seeds], [space.sample()] * len(seeds)
        intents: list[list[Intent]] = [[] for _ in seeds]
        while len(acted) < steps and (auto_reset or is_driving.any()):
            for car, action in crew.act(histories, np.flatnonzero(is_driving).tolist()).items():
                chosen[car] = action
                intents[car].append(crew.intent(car))
            actions = concatenate(space, chosen, cast(Any, create_empty_array(space, len(seeds))))
            seen, rewards, _, _, info = envs.step(actions)
            ends = np.where(is_driving, info["end"], "").astype(str)
            observations.append(seen)
            states.append(info.get("state"))
            acted.append((actions, rewards * is_driving, is_driving, ends))
            for car, observation in enumerate(iterate(envs.observation_space, seen)):
                if is_driving[car]:
                    histories[car].append(observation)
                    scores[car][-1] += float(rewards[car])
                elif auto_reset and len(acted) < steps:
                    histories[car] = [observation]
                    scores[car].append(0.0)
            is_driving = (ends == "") & (is_driving | auto_reset)
            on_progress(len(acted), steps)
    has_states = all(state is not None for state in states)
    actions, rewards, driven, ends = _by_car(acted)
    known = _by_car(states) if has_states else None
    return Cars(_by_car(observations), known, actions, rewards, driven, ends, scores, intents)


class _Plain(gymnasium.Wrapper[Any, Any, Any, Any]):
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
    """And for each car, an environment in this process: its own, or one like it."""
    with ExitStack() as stack:
        own = [stack.enter_context(closing(make())) for _ in range(1 if isolated else count)]
        if not isolated:
            yield SyncVectorEnv([partial(own.__getitem__, car) for car in range(count)]), own
            return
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
    """From [time][car, ...] to [car, time, ...]."""
    if isinstance(first := times[0], dict):
        return {key: _by_car([values[key] for values in times]) for key in first}
    if isinstance(first, tuple):
        return tuple(map(_by_car, zip(*times, strict=True)))
    return np.stack(times, axis=1)


def _bytes_in(values: Any) -> int:
    if isinstance(values, dict | tuple):
        return sum(map(_bytes_in, values.values() if isinstance(values, dict) else values))
    return int(np.asarray(values).nbytes)
