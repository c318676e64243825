"""Where a sequence of actions takes the car."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rc_car_rl.core.config.learning import ModelConfig
from rc_car_rl.core.observation import SPEED, STEER
from rc_car_rl.core.view import Values
from rc_car_rl.inference.layers import running_sums
from rc_car_rl.inference.weights import Weights

DELAY_UNIT_S = 0.25
USUAL_STEP_M = 0.3
# Adam moves every weight at about one pace, and these have further to go than a network's.
PACE = 3.0

_MOTOR_LAG_S = 0.15
_LEAST_DELAY_S = 0.01  # At a delay of 0, its gradient is 0 too.
_USUAL_WHEELBASE_M = 0.33  # for format 1, which names none


class Track(NamedTuple):
    """The car after each action, as [n, candidates, horizon], from where it was observed."""

    x_m: Values
    y_m: Values
    heading_rad: Values
    speed_mps: Values
    step_m: Values

    def places(self, offsets_m: Values) -> tuple[Values, Values]:
        """Return the x and y of [places, (ahead, left)] from each pose, as [places, n, poses]."""
        ahead_m, left_m = np.asarray(offsets_m, np.float32).T[..., None, None]
        x_m, y_m, heading_rad = (values.reshape(len(values), -1) for values in self[:3])
        cos, sin = np.cos(heading_rad), np.sin(heading_rad)
        return x_m + cos * ahead_m - sin * left_m, y_m + sin * ahead_m + cos * left_m


def first_guesses(model: ModelConfig) -> tuple[float, ...]:
    """Each has its own scale: curvature, delay, speed over the command, and the log of a rate."""
    turn = 1 / (model.wheelbase_m or _USUAL_WHEELBASE_M) / 3
    return turn, max(model.delay_s, _LEAST_DELAY_S) / DELAY_UNIT_S, 1, -math.log(_MOTOR_LAG_S)


def in_units(constants: list[float]) -> dict[str, float]:
    """Name the four constants.

    ``turn_per_m`` is 1 / wheelbase, and negative if the heading opposes the steering.
    """
    turn, delay, gain, rate = constants
    return {
        "turn_per_m": 3 * turn,
        "delay_s": abs(delay) * DELAY_UNIT_S,
        "speed_gain": gain,
        "motor_lag_s": float(np.exp(-rate)),
    }


class Motion:
    def __init__(self, weights: Weights, model: ModelConfig, step_s: float) -> None:
        untrained = np.array(first_guesses(model), np.float32) / PACE
        self._constants = (weights.take("constants", 4, untrained=untrained) * PACE).tolist()
        self._step_s = step_s

    def learned(self) -> dict[str, float]:
        return in_units(self._constants)

    def __call__(self, states: Values, actions: Values, trim_rad: float) -> Track:
        """Drive [n, candidates, horizon, (steer_rad, speed_mps)] from [n, STATE_KEYS]."""
        turn, delay, gain, log_rate = self._constants
        holds, fades, lag = _responses(delay, log_rate, self._step_s, actions.shape[2])
        steer_now, speed_now = states[:, STEER, None, None], states[:, SPEED, None, None]
        steer_rad = steer_now + (actions[..., 0] - steer_now) @ holds
        wanted_mps = gain * actions[..., 1]
        speed_mps = speed_now + (wanted_mps - speed_now) @ fades
        before_mps = np.empty_like(speed_mps)
        before_mps[..., :1], before_mps[..., 1:] = speed_now, speed_mps[..., :-1]
        step_m = (wanted_mps + (before_mps - wanted_mps) * lag) * self._step_s
        turn_rad = 3 * turn * step_m * np.tan(steer_rad + trim_rad)
        heading_rad = running_sums(turn_rad)
        midway_rad = heading_rad - turn_rad / 2
        x_m, y_m = (running_sums(step_m * along(midway_rad)) for along in (np.cos, np.sin))
        return Track(x_m, y_m, heading_rad, speed_mps, step_m)


@lru_cache(maxsize=16)
def _responses(
    delay: float, log_rate: float, step_s: float, horizon: int
) -> tuple[Values, Values, float]:
    """Return each action's share in each step's steering and speed, and the motor's lag."""
    ago = np.arange(horizon) - np.arange(horizon)[:, None]
    late_steps = math.sqrt(delay**2 + 1e-6) * DELAY_UNIT_S / step_s
    holds = np.maximum(1 - abs(ago - late_steps), 0)
    rate = np.exp(log_rate) * step_s
    closes = -np.expm1(-rate)
    fades = closes * np.exp(-rate * np.maximum(ago, 0)) * (ago >= 0)
    return holds.astype(np.float32), fades.astype(np.float32), float(closes / rate)
