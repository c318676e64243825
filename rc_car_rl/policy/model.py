"""The collision model: recent frames and a sequence of actions in, the chance of a crash out."""

import torch
from torch import Tensor, nn

from rc_car_rl.core.config import ModelConfig, ObservationConfig
from rc_car_rl.core.episode import SPEED, STEER

_FEATURE_ROWS, _FEATURE_COLUMNS = 5, 8
_STEER_SCALE_RAD = 0.25


class CollisionModel(nn.Module):
    def __init__(self, model: ModelConfig, observation: ObservationConfig) -> None:
        super().__init__()
        self.convolutions = nn.Sequential(
            # Patches that don't overlap train twice as fast on a CPU as a strided 5x5 does.
            nn.Conv2d(model.frames * observation.shape[2], 32, 4, stride=4),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 32, 3, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 32, 3, padding=1),
            nn.ReLU(inplace=True),
        )
        self.scene = nn.Sequential(
            nn.Linear(32 * _FEATURE_ROWS * _FEATURE_COLUMNS + 2, 128),
            nn.LayerNorm(128),
            nn.ReLU(),
            nn.Linear(128, model.hidden),
            # Without it the tanh can saturate early, and the model then never looks at a frame.
            nn.LayerNorm(model.hidden),
            nn.Tanh(),
        )
        self.future = nn.GRU(2, model.hidden)
        self.hazard = nn.Linear(model.hidden, 1)
        nn.init.constant_(self.hazard.bias, -3.0)

    def encode(self, images: Tensor, states: Tensor) -> Tensor:
        """uint8 [n, frames, height, width, channels] and [n, STATE_KEYS] to [n, hidden]."""
        pixels = images.permute(0, 2, 3, 1, 4).flatten(3).permute(0, 3, 1, 2).float()
        features = self.convolutions((pixels - 128) / 32)
        if features.shape[2:] != (_FEATURE_ROWS, _FEATURE_COLUMNS):
            features = nn.functional.adaptive_avg_pool2d(
                features, (_FEATURE_ROWS, _FEATURE_COLUMNS)
            )
        motion = _scaled(states[:, STEER], states[:, SPEED])
        scene: Tensor = self.scene(torch.cat((features.flatten(1), motion), dim=1))
        return scene

    def log_survival(self, scene: Tensor, actions: Tensor) -> Tensor:
        """[n, horizon]: log P(no crash yet) after each of [n, horizon, 2] actions.

        It sums a hazard for each step, so the chance of having crashed never falls.
        """
        inputs = _scaled(actions[..., 0].T, actions[..., 1].T)
        hidden, _ = self.future(inputs, scene[None].contiguous())
        return nn.functional.logsigmoid(-self.hazard(hidden)[..., 0]).cumsum(0).T

    def forward(self, images: Tensor, states: Tensor, actions: Tensor) -> Tensor:
        return self.log_survival(self.encode(images, states), actions)


def _scaled(steer_rad: Tensor, speed_mps: Tensor) -> Tensor:
    return torch.stack((steer_rad / _STEER_SCALE_RAD, speed_mps - 1), dim=-1)
