"""The pretrained network that marks the free floor in a frame from any camera.

It is a small U-Net. It works in the frame's own pixels, so measuring the camera changes nothing.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rc_car_rl.core.view import MARKS_SIZE
from rc_car_rl.inference.floor_finder import CELL, COARSEST_ROWS, CONTEXT, DARK, SIZE, WIDTHS


class Found(NamedTuple):
    marks: Tensor  # [n, *MARKS_SIZE]: the log-odds that each cell is not free floor
    horizons: Tensor  # [n], as ``View.horizon``
    spreads: Tensor  # [n]: how far off each horizon may be


def _square(inputs: int, outputs: int, side: int = 3, step: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, side, step, 1), nn.ReLU(inplace=True)]


class FloorFinder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        half, quarter, eighth = WIDTHS
        self.down = nn.ModuleList(
            (
                nn.Sequential(*_square(3, half, 4, 2), *_square(half, half)),
                nn.Sequential(*_square(half, quarter, step=2), *_square(quarter, quarter)),
                nn.Sequential(*_square(quarter, eighth, step=2), *_square(eighth, eighth)),
            )
        )
        self.context = nn.Linear(COARSEST_ROWS * eighth, CONTEXT)
        self.by_row = nn.Linear(CONTEXT, COARSEST_ROWS * eighth)
        self.horizon = nn.Linear(CONTEXT, 2)
        self.narrow = nn.ModuleList((nn.Linear(eighth, quarter), nn.Linear(quarter, half)))
        self.up = nn.ModuleList(nn.Sequential(*_square(width, width)) for width in (quarter, half))
        self.marks = nn.Linear(half, CELL[0] * CELL[1])

    def forward(self, frames: Tensor) -> Found:
        """Look at upright frames [n, height, width, 1 or 3]."""
        pixels = frames.permute(0, 3, 1, 2).float()
        if pixels.shape[2:] != SIZE:
            pixels = nn.functional.adaptive_avg_pool2d(pixels, SIZE)
        # Less their mean, the logs are the same in any exposure and under any tint of light.
        logs = torch.log(pixels.clamp(min=0) + DARK)
        logs = (logs - logs.mean((2, 3), keepdim=True)).expand(-1, 3, -1, -1)
        logs = 3 * logs - 2 * logs.mean(1, keepdim=True)
        scales = [logs.contiguous(memory_format=torch.channels_last)]
        for stage in self.down:
            scales.append(stage(scales[-1]))
        features = scales.pop().permute(0, 2, 3, 1)
        context = self.context(features.mean(2).flatten(1)).relu()
        features = (features + self.by_row(context).unflatten(1, (COARSEST_ROWS, 1, -1))).relu()
        for narrow, stage in zip(self.narrow, self.up, strict=True):
            finer = scales.pop()
            doubled = nn.functional.interpolate(
                narrow(features).permute(0, 3, 1, 2), scale_factor=2
            )
            features = stage(finer + doubled[:, :, : finer.shape[2]]).permute(0, 2, 3, 1)
        cells = self.marks(features).unflatten(3, CELL).transpose(2, 3)
        horizons, log_spreads = self.horizon(context).float().unbind(1)
        return Found(cells.reshape(-1, *MARKS_SIZE).float(), horizons / 4, log_spreads.exp() / 4)
