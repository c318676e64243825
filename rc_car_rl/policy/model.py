"""The collision model: recent frames and a sequence of actions in, the chance of a crash out."""

import math

import torch
from torch import Tensor, nn

from rc_car_rl.core.config import ModelConfig, ObservationConfig
from rc_car_rl.core.episode import SPEED, STEER

_FEATURE_GRID = (5, 8)
_STEER_SCALE_RAD = 0.25


class CollisionModel(nn.Module):
    """The scene and the actions are encoded apart and meet last.

    So a planner can encode its candidates once, and a step costs little more than one frame.
    """

    def __init__(self, model: ModelConfig, observation: ObservationConfig) -> None:
        super().__init__()
        channels, width = model.hidden // 2, 2 * model.hidden
        self.convolutions = nn.Sequential(
            # Patches that don't overlap train twice as fast on a CPU as a strided 5x5 does.
            nn.Conv2d(model.frames * observation.shape[2], channels, 4, stride=4),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels, channels, 3, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels, channels, 3, padding=1),
            nn.ReLU(inplace=True),
        )
        self.scene = nn.Sequential(
            nn.Linear(channels * math.prod(_FEATURE_GRID) + 2, width),
            # Without it, some runs settle early on a model that ignores the frame.
            nn.LayerNorm(width),
            nn.ReLU(inplace=True),
            nn.Linear(width, model.hidden),
        )
        self.sequence = nn.LSTM(2, model.hidden, batch_first=True)
        self.path = nn.Sequential(nn.Linear(model.hidden, model.hidden), nn.LayerNorm(model.hidden))
        self.hazard = nn.Linear(model.hidden, 1)
        nn.init.constant_(self.hazard.bias, -3.0)

    def encode_scene(self, images: Tensor, states: Tensor) -> Tensor:
        """uint8 [n, frames, height, width, channels] and [n, STATE_KEYS] to [n, hidden]."""
        pixels = images.permute(0, 2, 3, 1, 4).flatten(3).permute(0, 3, 1, 2).float()
        features = self.convolutions((pixels - 128) / 32)
        if features.shape[2:] != _FEATURE_GRID:
            features = nn.functional.adaptive_avg_pool2d(features, _FEATURE_GRID)
        motion = _scaled(states[:, STEER], states[:, SPEED])
        scene: Tensor = self.scene(torch.cat((features.flatten(1), motion), dim=1))
        return scene

    def encode_paths(self, actions: Tensor) -> Tensor:
        """[n, horizon, (steer_rad, speed_mps)] to [n, horizon, hidden]."""
        paths: Tensor = self.path(self.sequence(_scaled(actions[..., 0], actions[..., 1]))[0])
        return paths

    def log_survival(self, scene: Tensor, paths: Tensor) -> Tensor:
        """[n, horizon]: log P(no crash yet) after each action. One scene may serve all paths.

        It sums a hazard for each step, so the chance of having crashed never falls.
        """
        logits = (paths @ (scene * self.hazard.weight)[..., None])[..., 0] + self.hazard.bias
        return nn.functional.logsigmoid(-logits).cumsum(dim=1)

    def forward(self, images: Tensor, states: Tensor, actions: Tensor) -> Tensor:
        return self.log_survival(self.encode_scene(images, states), self.encode_paths(actions))


def _scaled(steer_rad: Tensor, speed_mps: Tensor) -> Tensor:
    return torch.stack((steer_rad / _STEER_SCALE_RAD, speed_mps - 1), dim=-1)
