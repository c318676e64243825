"""Where a sequence of actions takes the car: a bicycle whose four constants are learned."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rc_car_rl.core.config.learning import ModelConfig
from rc_car_rl.core.observation import SPEED, STEER

_MOTOR_LAG_S = 0.15
_DELAY_UNIT_S = 0.25
_LEAST_DELAY_S = 0.01  # At a delay of 0, its gradient is 0 too.
_USUAL_WHEELBASE_M = 0.33  # for format 1, which names none
# Adam moves every weight at about one pace, and these have further to go than a network's.
PACE = 3.0


class Track(NamedTuple):
    """The car after each action, as [n, candidates, horizon], from where it was observed."""

    x_m: Tensor
    y_m: Tensor
    heading_rad: Tensor
    speed_mps: Tensor
    step_m: Tensor

    def places(self, offsets_m: Tensor) -> tuple[Tensor, Tensor]:
        """Return the x and y of [places, (ahead, left)] from each pose, on one more axis."""
        ahead_m, left_m = offsets_m.T
        heading_rad = self.heading_rad.detach()[..., None]
        cos, sin = heading_rad.cos(), heading_rad.sin()
        return (
            self.x_m[..., None] + cos * ahead_m - sin * left_m,
            self.y_m[..., None] + sin * ahead_m + cos * left_m,
        )


class Motion(nn.Module):
    """Learns from the speed and heading cues alone. Without them it keeps the config's guesses."""

    def __init__(self, model: ModelConfig, step_s: float) -> None:
        super().__init__()
        self._step_s = step_s
        # Each has its own scale: curvature, delay, speed over the command, and the log of a rate.
        turn = 1 / (model.wheelbase_m or _USUAL_WHEELBASE_M) / 3
        delay = max(model.delay_s, _LEAST_DELAY_S) / _DELAY_UNIT_S
        guesses = turn, delay, 1, -math.log(_MOTOR_LAG_S)
        self.constants = nn.Parameter(torch.tensor(guesses) / PACE)

    def learned(self) -> dict[str, float]:
        """Return the four constants.

        ``turn_per_m`` is 1 / wheelbase, and negative if the heading opposes the steering.
        """
        turn, delay, gain, rate = (self.constants * PACE).tolist()
        return {
            "turn_per_m": 3 * turn,
            "delay_s": abs(delay) * _DELAY_UNIT_S,
            "speed_gain": gain,
            "motor_lag_s": math.exp(-rate),
        }

    def forward(self, states: Tensor, actions: Tensor, trims_rad: Tensor) -> Track:
        """Drive [n, candidates, horizon, (steer_rad, speed_mps)] from [n, STATE_KEYS]."""
        turn, delay, gain, log_rate = self.constants * PACE
        steps = torch.arange(actions.shape[2], device=actions.device)
        ago = steps - steps[:, None]  # [action, step]
        steer_now, speed_now = states[:, STEER, None, None], states[:, SPEED, None, None]

        # Until a command takes hold, the wheels keep the angle that they had in the picture.
        late_steps = (delay**2 + 1e-6).sqrt() * (_DELAY_UNIT_S / self._step_s)
        holds = (1 - (ago - late_steps).abs()).clamp(min=0)
        steer_rad = steer_now + (actions[..., 0] - steer_now) @ holds

        rate = log_rate.exp() * self._step_s
        closes = -torch.expm1(-rate)  # the share of the gap to the command, in one step
        fades = closes * torch.exp(-rate * ago.clamp(min=0)) * (ago >= 0)
        wanted_mps = gain * actions[..., 1]
        speed_mps = speed_now + (wanted_mps - speed_now) @ fades
        before_mps = torch.cat((speed_now.expand_as(speed_mps[..., :1]), speed_mps[..., :-1]), 2)
        step_m = (wanted_mps + (before_mps - wanted_mps) * closes / rate) * self._step_s

        turn_rad = 3 * turn * step_m.detach() * (steer_rad + trims_rad[:, None, None]).tan()
        heading_rad = turn_rad.cumsum(2)
        step_m, midway_rad = step_m.detach(), (heading_rad - turn_rad / 2).detach()
        x_m, y_m = (step_m * midway_rad.cos()).cumsum(2), (step_m * midway_rad.sin()).cumsum(2)
        return Track(x_m, y_m, heading_rad, speed_mps, step_m)
