"""Exploration on top of another driver."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config.fields import scheduled
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Intent, Observation
from rc_car_rl.env.spaces import action_space
from rc_car_rl.policy.driver import Driver, RandomDriver, Stochastic, intent_of


class Explorer:
    """Random at first and while there is no policy; then epsilon-greedy, with Gaussian noise.

    Another thread may set ``policy`` at any time. It takes over at the next action.
    The one that ``sampler.policy`` names drives as it is. It may also set ``why_stand``, which
    ends the rollout, and says why no other may start.
    """

    def __init__(self, config: Config) -> None:
        self.policy: Driver | None = None
        self.why_stand = ""
        self.steps_before = 0
        self.version, self.intent = 0, Intent()
        self._config = config.sampler
        self._random = RandomDriver(config.action)
        self._space = action_space(config.action)

    def act(self, history: list[Observation], rng: np.random.Generator) -> NDArray[np.float32]:
        step, policy = self.steps_before + len(history) - 1, self.policy
        is_pinned = bool(self._config.policy)
        if policy is None or (step < self._config.random_steps and not is_pinned):
            policy = self._random
        explores = not (is_pinned or policy is self._random)
        is_random = explores and rng.random() < scheduled(self._config.epsilon, step)
        # Even where chance drives, so that the bag says what the policy would have done.
        planned = policy.act(history, rng)
        self.version, self.intent = policy.version, intent_of(policy, planned)
        if not explores:
            return planned
        if is_random:
            self.intent = self.intent._replace(is_random=True)
            return self._random.act(history, rng)
        low, high = self._space.low, self._space.high
        spread = scheduled(self._config.gaussian, step) * (high - low) / 2
        action = rng.normal(planned, spread)
        return np.asarray(np.clip(action, low, high), np.float32)


class Varied:
    """Draws from a driver's own distribution, or adds uniform noise, or both; within ``space``."""

    def __init__(self, driver: Driver, space: Any, noise: float, *, draws: bool) -> None:
        self._driver, self._space, self._noise, self._draws = driver, space, noise, draws
        self.version, self.intent = driver.version, Intent()

    @property
    def info(self) -> dict[str, Any]:
        return getattr(self._driver, "info", {})

    def act(self, history: list[Observation], rng: np.random.Generator) -> NDArray[np.float32]:
        driver, space = self._driver, self._space
        if self._draws and isinstance(driver, Stochastic):
            mixture = driver.distribution(history, rng)
            action, planned = mixture.sample(rng), mixture.means[mixture.log_weights.argmax()]
        else:
            action = planned = driver.act(history, rng)
        self.intent = intent_of(driver, np.array(planned))
        noise = rng.uniform(-self._noise, self._noise, space.shape)
        return np.asarray(np.clip(action + noise, space.low, space.high), space.dtype)
