"""Where a sequence of actions takes the car: a bicycle whose four constants are learned."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rc_car_rl.core.config.learning import ModelConfig
from rc_car_rl.core.observation import SPEED, STEER
from rc_car_rl.inference.motion import DELAY_UNIT_S, PACE, first_guesses, in_units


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
        self.constants = nn.Parameter(torch.tensor(first_guesses(model)) / PACE)

    def learned(self) -> dict[str, float]:
        return in_units((self.constants * PACE).tolist())

    def forward(self, states: Tensor, actions: Tensor, trims_rad: Tensor) -> Track:
        """Drive [n, candidates, horizon, (steer_rad, speed_mps)] from [n, STATE_KEYS]."""
        turn, delay, gain, log_rate = self.constants * PACE
        steps = torch.arange(actions.shape[2], device=actions.device)
        ago = steps - steps[:, None]  # [action, step]
        steer_now, speed_now = states[:, STEER, None, None], states[:, SPEED, None, None]

        # Until a command takes hold, the wheels keep the angle that they had in the picture.
        late_steps = (delay**2 + 1e-6).sqrt() * (DELAY_UNIT_S / self._step_s)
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
