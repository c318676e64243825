"""Exploration on top of another driver."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config import Config
from rc_car_rl.core.episode import Observation
from rc_car_rl.core.fields import scheduled
from rc_car_rl.env.spaces import action_space
from rc_car_rl.policy.driver import Driver, RandomDriver, Stochastic


class Explorer:
    """Random at first and while there is no policy; then epsilon-greedy, with Gaussian noise.

    Another thread may set ``policy`` at any time. It takes over at the next action.
    The one that ``sampler.policy`` names drives as it is.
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
        if policy and self._config.policy:
            self.version = policy.version
            return policy.act(history, rng)
        if policy is None or step < self._config.random_steps:
            policy = self._random
        self.version = policy.version
        if policy is self._random or rng.random() < scheduled(self._config.epsilon, step):
            return self._random.act(history, rng)
        low, high = self._space.low, self._space.high
        spread = scheduled(self._config.gaussian, step) * (high - low) / 2
        action = rng.normal(policy.act(history, rng), spread)
        return np.asarray(np.clip(action, low, high), np.float32)


class Varied:
    """Draws from a driver's own distribution, or adds uniform noise, or both; within ``space``."""

    def __init__(self, driver: Driver, space: Any, noise: float, *, draws: bool) -> None:
        self._driver, self._space, self._noise, self._draws = driver, space, noise, draws
        self.version = driver.version

    @property
    def info(self) -> dict[str, Any]:
        return getattr(self._driver, "info", {})

    def act(self, history: list[Observation], rng: np.random.Generator) -> NDArray[np.float32]:
        driver, space = self._driver, self._space
        if self._draws and isinstance(driver, Stochastic):
            action = driver.distribution(history, rng).sample(rng)
        else:
            action = driver.act(history, rng)
        noise = rng.uniform(-self._noise, self._noise, space.shape)
        return np.asarray(np.clip(action + noise, space.low, space.high), space.dtype)
