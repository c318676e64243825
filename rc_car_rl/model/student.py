"""The student: frames and the car's state in, a Gaussian over the next action out."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rc_car_rl.core.config.learning import StudentConfig
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.config.sections import ActionConfig
from rc_car_rl.core.observation import HEADING, SPEED, STEER
from rc_car_rl.inference.dense import FEATURE_GRID
from rc_car_rl.inference.student import LEAST_STD
from rc_car_rl.model.inputs import InputTensors, frames_as_channels, scale_pixels
from rc_car_rl.policy.sequences import bounds

_DROPOUT = 0.2


class Guess(NamedTuple):
    mean: Tensor  # [n, steps, action], in rad and m/s
    std: Tensor
    memory: Tensor | None


class Student(nn.Module):
    middle: Tensor
    half_range: Tensor

    def __init__(
        self, student: StudentConfig, observation: ObservationConfig, action: ActionConfig
    ) -> None:
        super().__init__()
        self.config = student
        self._lock_rad = action.max_steer_rad
        channels, hidden = student.hidden // 4, student.hidden
        self.convolutions = nn.Sequential(
            nn.Conv2d(student.frames * observation.shape[2], channels, 4, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels, 2 * channels, 3, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(2 * channels, 2 * channels, 3, stride=2, padding=1),
            nn.ReLU(inplace=True),
        )
        self.summary = nn.Sequential(
            nn.Dropout(_DROPOUT),
            nn.Linear(2 * channels * FEATURE_GRID[0] * FEATURE_GRID[1], 2 * hidden),
            nn.LayerNorm(2 * hidden),
            nn.ReLU(inplace=True),
        )
        self.mixed = nn.Sequential(nn.Linear(2 * hidden + 5, hidden), nn.ReLU(inplace=True))
        self.memory = nn.GRU(hidden, hidden, batch_first=True) if student.recurrent else None
        self.head = nn.Linear(hidden, 2 * action.size)
        self.head.weight.data *= 0.1
        low, high = torch.from_numpy(bounds(action)[:, : action.size])
        self.register_buffer("middle", (low + high) / 2, persistent=False)
        self.register_buffer("half_range", (high - low) / 2, persistent=False)

    def forward(self, inputs: InputTensors, memory: Tensor | None = None) -> Guess:
        """Guess an action for each step of ``inputs``, which are [n, steps, ...]."""
        images = inputs["image"]
        pixels = scale_pixels(images.flatten(0, 1))
        # Older frames go in as their change from the newest, which is how the car is moving.
        pixels = torch.cat((pixels[:, :-1] - pixels[:, -1:], pixels[:, -1:]), 1)
        features = self.convolutions(frames_as_channels(pixels))
        if features.shape[2:] != FEATURE_GRID:
            features = nn.functional.adaptive_avg_pool2d(features, FEATURE_GRID)
        seen = self.summary(features.flatten(1)).unflatten(0, images.shape[:2])
        mixed = self.mixed(torch.cat((seen, self._facts(inputs["state"], inputs["goal"])), -1))
        if self.memory:
            recalled, memory = self.memory(mixed, memory)
            mixed = mixed + recalled
        mean, spread = self.head(mixed).chunk(2, -1)
        std = nn.functional.softplus(spread) + LEAST_STD
        return Guess(self.middle + self.half_range * mean, self.half_range * std, memory)

    def _facts(self, states: Tensor, goals: Tensor) -> Tensor:
        turn_rad = goals[..., 1] - states[..., HEADING]
        motion = states[..., SPEED] - 1, states[..., STEER] / self._lock_rad, goals[..., 0] - 1
        facts = torch.stack((*motion, turn_rad.sin(), turn_rad.cos()), -1)
        if not self.config.sees_state:
            facts[..., :3] = 0
        if not self.config.sees_heading:
            facts[..., 3:] = 0
        return facts
