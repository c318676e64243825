"""The environment's observation and action spaces."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from rc_car_rl.car.decode import MAX_SPEED_MPS
from rc_car_rl.core.config.sections import ActionConfig, Config


def action_space(action: ActionConfig) -> Any:
    """[steer_rad, speed_mps], or [steer_rad] where the speed is fixed."""
    return _box(
        [-action.max_steer_rad, action.min_speed_mps][: action.size],
        [action.max_steer_rad, action.max_speed_mps][: action.size],
    )


def observation_space(config: Config) -> Any:
    return spaces.Dict(
        image=spaces.Box(0, 255, config.observation.shape, np.uint8),
        collision=_box([0], [1]),
        heading=_box([-math.pi], [math.pi]),
        speed=_box([-MAX_SPEED_MPS], [MAX_SPEED_MPS]),
        steer=_box([-config.car.max_steer_rad], [config.car.max_steer_rad]),
        motor=_box([-1], [1]),
        goal=_box([0, -math.pi], [MAX_SPEED_MPS, math.pi]),
    )


def _box(low: list[float], high: list[float]) -> spaces.Box:
    return spaces.Box(np.array(low, np.float32), np.array(high, np.float32))
