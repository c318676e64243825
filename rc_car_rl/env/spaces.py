"""The environment's observation and action spaces."""

from typing import Any

import numpy as np
from gymnasium import spaces

from rc_car_rl.core.config.sections import ActionConfig, Config
from rc_car_rl.core.observation import input_specs, observation_of


def action_space(action: ActionConfig) -> Any:
    """Return the space of [steer_rad, speed_mps], or of [steer_rad] where the speed is fixed."""
    low = np.array((-action.max_steer_rad, action.min_speed_mps), np.float32)
    high = np.array((action.max_steer_rad, action.max_speed_mps), np.float32)
    return spaces.Box(low[: action.size], high[: action.size])


def observation_space(config: Config) -> Any:
    specs = input_specs(config.observation, config.car.max_steer_rad).items()
    lows = observation_of({name: np.full(s.shape, s.low, s.dtype) for name, s in specs})
    highs = observation_of({name: np.full(s.shape, s.high, s.dtype) for name, s in specs})
    boxes = {key: spaces.Box(low, highs[key], dtype=low.dtype.type) for key, low in lows.items()}
    # A flattened observation follows this order, and users' trained agents rely on it.
    order = sorted(boxes, key=lambda key: key != "image")
    return spaces.Dict([(key, boxes[key]) for key in order])
