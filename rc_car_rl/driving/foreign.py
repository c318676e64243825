"""Other people's policies, and other environments' random actions, as drivers."""

from copy import deepcopy
from typing import Any

import numpy as np


class FunctionDriver:
    """``policy(observation)`` gives an action, or one and a dict. It may have a ``reset()``."""

    version = 0

    def __init__(self, policy: Any) -> None:
        self._policy = policy
        self.info: dict[str, Any] = {}

    def act(self, history: list[Any], rng: np.random.Generator) -> Any:
        if len(history) == 1 and hasattr(self._policy, "reset"):
            self._policy.reset()
        said = self._policy(history[-1])
        has_info = isinstance(said, tuple) and len(said) == 2 and isinstance(said[1], dict)
        action, self.info = said if has_info else (said, {})
        return action


class PredictDriver:
    """A model with the ``predict`` of Stable-Baselines3, recurrent or not."""

    version = 0

    def __init__(self, model: Any, *, explores: bool) -> None:
        self._model, self._explores, self._state = model, explores, None

    def act(self, history: list[Any], rng: np.random.Generator) -> Any:
        is_first = len(history) == 1
        action, self._state = self._model.predict(
            history[-1],
            state=None if is_first else self._state,
            episode_start=np.array([is_first]),
            deterministic=not self._explores,
        )
        return action


class SpaceDriver:
    version = 0

    def __init__(self, space: Any) -> None:
        self._space = deepcopy(space)  # it holds the generator

    def act(self, history: list[Any], rng: np.random.Generator) -> Any:
        if len(history) == 1:
            self._space.seed(int(rng.integers(2**63)))
        return self._space.sample()
