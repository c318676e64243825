"""Other people's policies, and other environments' random actions, as drivers."""

from copy import deepcopy
from typing import Any

import numpy as np
from numpy.random import Generator

from rc_car_rl.policy.driver import Driver, DriverDecision, DriverState, PerCarDriver


def function_driver(policy: Any) -> Driver:
    """Drive by ``policy(observation)``, which gives an action, or an action and a dict.

    Its ``reset()``, if it has one, is called before each rollout's first action.
    """

    def decide(state: DriverState, observation: Any, rng: Generator) -> DriverDecision:
        if state.step == 0 and hasattr(policy, "reset"):
            policy.reset()
        said = policy(observation)
        has_info = isinstance(said, tuple) and len(said) == 2 and isinstance(said[1], dict)
        action, info = said if has_info else (said, {})
        return DriverDecision(state.after(observation), action, info=info)

    return PerCarDriver(decide)


def predict_driver(model: Any, *, explores: bool) -> Driver:
    """Drive by a model with the ``predict`` of Stable-Baselines3, recurrent or not."""

    def decide(state: DriverState, observation: Any, rng: Generator) -> DriverDecision:
        action, hidden = model.predict(
            observation,
            state=state.hidden,
            episode_start=np.array([state.step == 0]),
            deterministic=not explores,
        )
        return DriverDecision(state.after(observation, hidden=hidden), action)

    return PerCarDriver(decide)


def space_driver(space: Any) -> Driver:
    """Drive one car by samples of an action space, which is seeded afresh for each rollout."""
    space = deepcopy(space)  # it holds the generator

    def decide(state: DriverState, observation: Any, rng: Generator) -> DriverDecision:
        if state.step == 0:
            space.seed(int(rng.integers(2**63)))
        return DriverDecision(state.after(observation), space.sample())

    return PerCarDriver(decide)
