"""The grid encoder: a map of hazard on the floor round the car, read along each track.

One small network looks at every column of the frame, and says how hazardous each depth is in that
direction. So a crash on the left also teaches about the right, and about every other sequence of
actions that would have reached the same place. Crashes are its only labels.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rc_car_rl.core.config.learning import ModelConfig
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.inference.grid import (
    BEARINGS,
    DEPTHS,
    FURTHEST,
    GRID_COLUMNS,
    GRID_ROWS,
    NEAREST,
    OFFSET_M,
    RINGS,
    SECTORS,
    WIDEST_RAD,
)
from rc_car_rl.inference.motion import PACE, USUAL_STEP_M
from rc_car_rl.model.inputs import InputTensors, frames_as_channels, scale_pixels
from rc_car_rl.model.motion import Track


class GridScene(NamedTuple):
    summary: Tensor  # [n, hidden]
    hazards: Tensor  # [n, 1, rings, bearings]: the log-odds of a crash in a step that ends there
    columns: Tensor  # [n, columns, hidden]


class GridEncoder(nn.Module):
    rings_m: Tensor
    bearings_rad: Tensor
    lefts: Tensor
    places: Tensor

    def __init__(self, model: ModelConfig, observation: ObservationConfig) -> None:
        super().__init__()
        channels, hidden = model.hidden // 4, model.hidden
        self._first_half_view = math.tan(math.radians(model.view_deg / 2))
        self.convolutions = nn.Sequential(
            nn.Conv2d(model.frames * observation.shape[2], channels, 4, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels, channels, 3, stride=(2, 1), padding=1),
            nn.ReLU(inplace=True),
        )
        self.column = nn.Sequential(
            nn.Linear(channels * GRID_ROWS, hidden), nn.LayerNorm(hidden), nn.ReLU(inplace=True)
        )
        self.neighbours = nn.Sequential(nn.Linear(3 * hidden, hidden), nn.ReLU(inplace=True))
        self.depths = nn.Linear(hidden, DEPTHS)
        self.depths.weight.data *= 0.1
        self.summary = nn.Linear(SECTORS * hidden, hidden)
        self.unseen = nn.Sequential(nn.Linear(2, 16), nn.ReLU(inplace=True), nn.Linear(16, 1))
        # These are the tangent of half the view, a column's reach sideways, and its growth a metre.
        guesses = self._first_half_view, 0.08, 0.02
        self.constants = nn.Parameter(torch.tensor(guesses).log() / PACE)

        rings_m = torch.linspace(NEAREST, FURTHEST, RINGS).exp() - OFFSET_M
        bearings_rad = torch.linspace(-WIDEST_RAD, WIDEST_RAD, BEARINGS)
        for name, values in {
            "rings_m": rings_m,
            "bearings_rad": bearings_rad,
            "lefts": 1 - (2 * torch.arange(GRID_COLUMNS) + 1) / GRID_COLUMNS,
            "places": torch.cartesian_prod(rings_m / 2, 2 * bearings_rad.abs()),
        }.items():
            self.register_buffer(name, values, persistent=False)

    def look(self, inputs: InputTensors) -> Tensor:
        """Return the frames' features, as [n, columns, features]."""
        pixels = scale_pixels(frames_as_channels(inputs["image"]))
        features: Tensor = self.convolutions(pixels.contiguous(memory_format=torch.channels_last))
        if features.shape[2:] != (GRID_ROWS, GRID_COLUMNS):
            features = nn.functional.adaptive_avg_pool2d(features, (GRID_ROWS, GRID_COLUMNS))
        return features.permute(0, 3, 2, 1).flatten(2)

    def scene(self, features: Tensor, inputs: InputTensors) -> GridScene:
        own = self.column(features)
        padded = torch.cat((own[:, :1], own, own[:, -1:]), 1)
        columns = self.neighbours(torch.cat((padded[:, :-2], own, padded[:, 2:]), 2))
        sectors = columns.unflatten(1, (SECTORS, -1)).mean(2).flatten(1)
        return GridScene(
            self.summary(sectors), self._on_the_floor(3 * self.depths(columns) - 4), columns
        )

    def crash_logits(self, scene: GridScene, actions: Tensor, track: Track) -> Tensor:
        across = torch.atan2(track.y_m, track.x_m) / WIDEST_RAD
        out = 2 * share_of_range(torch.hypot(track.x_m, track.y_m)) - 1
        hazards = nn.functional.grid_sample(
            scene.hazards, torch.stack((across, out), -1), padding_mode="border", align_corners=True
        )
        return hazards[:, 0] + torch.log(track.step_m.abs() / USUAL_STEP_M + 1e-3)

    def sight_lines(self, scene: GridScene, x_m: Tensor, y_m: Tensor) -> tuple[Tensor, Tensor]:
        """Return where places on the floor are across the columns, and how deep they are.

        Stored policies learned their cues under the first guess at the view, so it stays.
        """
        x_m = x_m.clamp(min=1e-3)
        return -y_m / x_m / self._first_half_view, x_m

    def _on_the_floor(self, logits: Tensor) -> Tensor:
        """Map [n, columns, depths] to the floor. A place sums the columns that pass near it."""
        half_view, reach_m, spread = (self.constants * PACE).exp()
        columns_rad = torch.atan(self.lefts * half_view)
        rings_m = self.rings_m
        # A row of the frame is at one depth, which is further from the car in the outer columns.
        depths = share_of_range(columns_rad.cos()[:, None] * rings_m) * (DEPTHS - 1)
        apart = depths[:, None] - torch.arange(DEPTHS, device=depths.device)[:, None]
        by_ring = logits.transpose(0, 1) @ (1 - apart.abs()).clamp(min=0)  # [columns, n, rings]
        chords = 2 * torch.sin((self.bearings_rad - columns_rad[:, None]) / 2)
        sharpness = (rings_m / (reach_m + spread * rings_m)) ** 2 / 2
        nearness = torch.exp(-(sharpness[:, None, None] * chords**2).clamp(max=25))
        seen = by_ring.clamp(-20, 15).exp().permute(2, 1, 0) @ nearness  # [rings, n, bearings]
        unseen = (2 * self.unseen(self.places) - 6).clamp(-15, 15).exp().view(RINGS, BEARINGS)
        return torch.log(seen.transpose(0, 1) + unseen)[:, None]


def share_of_range(distance_m: Tensor) -> Tensor:
    return ((torch.log(distance_m + OFFSET_M) - NEAREST) / (FURTHEST - NEAREST)).clamp(0, 1)
