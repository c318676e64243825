"""Random shooting: try many action sequences, and take the first action of the best."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config import Config

# From [n, horizon, (steer_rad, speed_mps)] to [n, horizon] chances of having crashed.
Risk = Callable[[NDArray[np.float32]], NDArray[Any]]

_SEGMENTS = 3


class Planner:
    def __init__(self, config: Config, horizon: int) -> None:
        self._config, self._horizon = config.planner, horizon
        action = config.action
        self._low = np.array((-action.max_steer_rad, action.min_speed_mps))
        self._high = np.array((action.max_steer_rad, action.max_speed_mps))
        self._size = 1 if action.fixed_speed else 2

    def plan(self, risk: Risk, goal_mps: float, rng: np.random.Generator) -> NDArray[np.float32]:
        sequences = self._candidates(rng)
        # Without a price on steering, the safest plan is to circle for ever.
        steering = (sequences[..., 0] / self._high[0]) ** 2
        speed_error = (sequences[..., 1] - goal_mps) ** 2
        costs = risk(sequences)
        costs = costs + self._config.steer_cost * steering + self._config.speed_cost * speed_error
        return np.array(sequences[costs.mean(axis=1).argmin(), 0, : self._size])

    def _candidates(self, rng: np.random.Generator) -> NDArray[np.float32]:
        """Each holds a few actions for random spans; steps drawn one by one all end up alike."""
        count = self._config.candidates
        actions = rng.uniform(self._low, self._high, (count, _SEGMENTS, 2))
        switches = rng.integers(1, self._horizon + 1, (count, 1, _SEGMENTS - 1))
        segment = (np.arange(self._horizon)[:, None] >= switches).sum(axis=2)
        return np.asarray(actions[np.arange(count)[:, None], segment], np.float32)
