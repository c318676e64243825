"""The encoder that assumes nothing of the camera or the car, and so needs many more crashes."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rc_car_rl.core.config.learning import ModelConfig
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.observation import SPEED, STEER
from rc_car_rl.inference.dense import FEATURE_GRID
from rc_car_rl.model.inputs import InputTensors, frames_as_channels, scale_actions, scale_pixels
from rc_car_rl.model.motion import Track


class DenseScene(NamedTuple):
    summary: Tensor  # [n, hidden]


class DenseEncoder(nn.Module):
    """Encodes the frame and the actions apart. Their weighted product is the hazard."""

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
        self.summary = nn.Sequential(
            nn.Linear(channels * math.prod(FEATURE_GRID) + 2, width),
            # Without it, some runs settle early on a model that ignores the frame.
            nn.LayerNorm(width),
            nn.ReLU(inplace=True),
            nn.Linear(width, model.hidden),
        )
        self.sequence = nn.LSTM(2, model.hidden, batch_first=True)
        self.path = nn.Sequential(nn.Linear(model.hidden, model.hidden), nn.LayerNorm(model.hidden))
        self.hazard = nn.Linear(model.hidden, 1)
        nn.init.constant_(self.hazard.bias, -3.0)

    def look(self, inputs: InputTensors) -> Tensor:
        """Return the frames' features, as [n, 1, features]."""
        pixels = scale_pixels(frames_as_channels(inputs["image"]))
        features: Tensor = self.convolutions(pixels)
        if features.shape[2:] != FEATURE_GRID:
            features = nn.functional.adaptive_avg_pool2d(features, FEATURE_GRID)
        return features.flatten(1)[:, None]

    def scene(self, features: Tensor, inputs: InputTensors) -> DenseScene:
        now = torch.stack((inputs["state"][:, STEER], inputs["state"][:, SPEED]), 1)
        return DenseScene(self.summary(torch.cat((features[:, 0], scale_actions(now)), 1)))

    def crash_logits(self, scene: DenseScene, actions: Tensor, track: Track) -> Tensor:
        paths = self.path(self.sequence(scale_actions(actions).flatten(0, 1))[0])
        weights = (scene.summary * self.hazard.weight)[..., None]
        logits: Tensor = paths.reshape(len(actions), -1, paths.shape[-1]) @ weights
        return logits.view(actions.shape[:3]) + self.hazard.bias
