"""Random shooting: of many action sequences, take the first action of the best."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config import Config

_SEGMENTS = 3


class Planner:
    """``sequences`` is [candidates, horizon, (steer_rad, speed_mps)], the same at every step."""

    def __init__(self, config: Config, horizon: int) -> None:
        self.sequences = _draw_sequences(config, horizon)
        self._size = 1 if config.action.fixed_speed else 2
        self._speed_cost = config.planner.speed_cost
        # Without a price on steering, the safest plan is to circle for ever.
        steering = self.sequences[..., 0] / config.action.max_steer_rad
        self._steer_costs = config.planner.steer_cost * steering**2

    def choose(self, risks: NDArray[Any], goal_mps: float) -> NDArray[np.float32]:
        """``risks`` is [candidates, horizon]: the chance of having crashed by each step."""
        speed_costs = self._speed_cost * (self.sequences[..., 1] - goal_mps) ** 2
        best = (risks + self._steer_costs + speed_costs).sum(axis=1).argmin()
        return np.array(self.sequences[best, 0, : self._size])


def _draw_sequences(config: Config, horizon: int) -> NDArray[np.float32]:
    """Each holds a few actions for random spans; steps drawn one by one all end up alike."""
    rng, count, limits = np.random.default_rng(0), config.planner.candidates, config.action
    low, high = (
        (-limits.max_steer_rad, limits.min_speed_mps),
        (limits.max_steer_rad, limits.max_speed_mps),
    )
    actions = rng.uniform(low, high, (count, _SEGMENTS, 2))
    switches = rng.integers(1, horizon + 1, (count, 1, _SEGMENTS - 1))
    switches[: count // 16] = horizon  # some hold one action throughout
    segment = (np.arange(horizon)[:, None] >= switches).sum(axis=2)
    sequences = np.asarray(actions[np.arange(count)[:, None], segment], np.float32)
    # Half mirror the other half, so that the luck of the draw favours neither side.
    half = count // 2
    sequences[-half:] = sequences[:half] * (-1, 1)
    return sequences
