"""The rollout function for other people's code: any environment, and any policy."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, repeat
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.errors import ConfigError, Interruption
from rc_car_rl.driving.open_policy import PolicyFile, completed, driver_of, opened
from rc_car_rl.driving.rollout import Env, OnStep, Rollout, Stepper, run_episode
from rc_car_rl.toolkit.view import Window, picture_of

log = logging.getLogger(__name__)

SIMULATOR = "RcCarSim-v0"

Render = str | Callable[[NDArray[np.uint8]], object] | None


def rollout(
    env: Env | str | Callable[..., Env],
    policy: Any,
    *,
    env_kwargs: Mapping[str, Any] | None = None,
    max_steps: int | None = None,
    seeds: Sequence[int] | None = None,
    states: Sequence[Any] | None = None,
    explore: bool = False,
    noise: float = 0.0,
    carry_on: bool = False,
    step: Stepper = lambda env, action: env.step(action),
    on_step: OnStep = lambda so_far: None,
    render: Render = None,
) -> list[Rollout]:
    """Drive one rollout for each of ``seeds`` and ``states``, or else a single one.

    With ``carry_on``, each is followed by as many more as it takes to drive ``max_steps``.
    """
    if seeds is not None and states is not None and len(seeds) != len(states):
        raise ConfigError(f"there are {len(seeds)} seeds for {len(states)} states")
    if carry_on and max_steps is None:
        raise ConfigError("carrying on needs a cap on the steps, or it would never end")
    count = len(seeds) if seeds is not None else 1 if states is None else len(states)
    starts = [chain(() if given is None else given, repeat(None)) for given in (seeds, states)]
    policy = opened(policy)
    rollouts = []
    with ExitStack() as stack:
        if not isinstance(env, gymnasium.Env):
            drawn = {"render_mode": "rgb_array"} if render and isinstance(env, str) else {}
            env = stack.enter_context(factory_of(env, {**drawn, **(env_kwargs or {})}, policy)())
        elif env_kwargs:
            raise ConfigError("env_kwargs go with an id or a factory, not with an environment")
        driver = driver_of(policy, env, explore=explore, noise=noise)
        watch = stack.enter_context(watching(env, render, on_step))
        drive = partial(run_episode, env, driver, step=step, on_step=watch)
        try:
            for _, seed, state in zip(range(count), *starts, strict=False):
                seed = checked_seed(seed)
                rng = rng_for(seed)
                left = math.inf if max_steps is None else max_steps
                while True:
                    rollouts.append(driven := drive(rng, max_steps=left, seed=seed, state=state))
                    # It is for the caller to say that the car may go on after these.
                    if driven.end in ("fault", "takeover", "shutdown"):
                        return rollouts
                    seed = state = None
                    left -= len(driven)
                    if not (carry_on and left > 0):
                        break
        except Interruption as interruption:  # A reset was interrupted.
            if not rollouts:
                raise
            log.warning("stopping after %d rollouts: %s", len(rollouts), interruption)
    return rollouts


def checked_seed(seed: Any) -> int | None:
    if seed is not None and not (isinstance(seed, int | np.integer) and seed >= 0):
        raise ConfigError(f"a seed is a whole number of 0 or more, not {seed!r}")
    return None if seed is None else int(seed)


def rng_for(seed: int | None) -> np.random.Generator:
    """Return a driver's generator, which differs from the environment's for the same seed."""
    return np.random.default_rng(None if seed is None else (checked_seed(seed) or 0, 1))


def factory_of(
    env: str | Callable[..., Env], kwargs: Mapping[str, Any], policy: Any
) -> Callable[[], Env]:
    """Return a maker of environments. The simulator takes an opened policy's missing settings."""
    if not isinstance(env, str):
        return lambda: env(**kwargs)
    if env == SIMULATOR and isinstance(policy, PolicyFile):
        kwargs = {**kwargs, "config": completed(policy, kwargs.get("config"))}
    # A worker process knows only the ids that its own imports register.
    known = gymnasium.registry.get(env, env)

    def make() -> Env:
        try:
            return gymnasium.make(known, **kwargs)
        except (gymnasium.error.Error, TypeError, ImportError) as error:
            raise ConfigError(f"can't make {env}: {error}") from error

    return make


@contextmanager
def watching(env: Env, render: Render, on_step: OnStep) -> Iterator[OnStep]:
    """Yield a callback that renders the newest observation, and then calls ``on_step``."""
    if not (callable(render) or render in (None, "frames", "window")):
        raise ConfigError(f"render is 'frames', 'window' or a function, not {render!r}")
    with ExitStack() as stack:
        show = stack.enter_context(Window(env)).show if render == "window" else render

        def watch(so_far: Rollout) -> None:
            if show:
                picture = picture_of(env, so_far.observations[-1])
                (show if callable(show) else so_far.frames.append)(picture)
            on_step(so_far)

        yield watch
