"""Exploration on top of another driver."""

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config import Config
from rc_car_rl.core.episode import Observation
from rc_car_rl.core.fields import scheduled
from rc_car_rl.env.spaces import action_space
from rc_car_rl.policy.driver import Driver, RandomDriver


class Explorer:
    """Random at first and while there is no policy; then epsilon-greedy, with Gaussian noise.

    Another thread may set ``policy`` at any time. It takes over at the next action.
    """

    def __init__(self, config: Config) -> None:
        self.policy: Driver | None = None
        self.steps_before = 0
        self.version = 0
        self._config = config.sampler
        self._random = RandomDriver(config.action)
        self._space = action_space(config.action)

    def act(self, history: list[Observation], rng: np.random.Generator) -> NDArray[np.float32]:
        step, policy = self.steps_before + len(history) - 1, self.policy
        if policy is None or step < self._config.random_steps:
            policy = self._random
        self.version = policy.version
        if policy is self._random or rng.random() < scheduled(self._config.epsilon, step):
            return self._random.act(history, rng)
        low, high = self._space.low, self._space.high
        spread = scheduled(self._config.gaussian, step) * (high - low) / 2
        action = rng.normal(policy.act(history, rng), spread)
        return np.asarray(np.clip(action, low, high), np.float32)
