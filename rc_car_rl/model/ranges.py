"""The default encoder: how far the floor is clear in each direction, as a lidar would say.

The frame is redrawn so that each column is one bearing, and each row shows the floor at one range.
One small network then looks for the foot of the nearest thing, the same way in every column.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rc_car_rl.core.calibration import Calibration
from rc_car_rl.core.config.learning import ModelConfig
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.observation import SPEED, STEER
from rc_car_rl.core.view import FURTHEST_M, NEAREST_M, RANGE_BINS, working_size
from rc_car_rl.inference.motion import PACE, USUAL_STEP_M
from rc_car_rl.inference.ranges import (
    FEATURE_ROWS,
    FIRST_CONSTANTS,
    FIRST_LOGIT,
    MARKED,
    NEIGHBOUR_COLUMNS,
    ROWS_A_FEATURE,
    SECTORS,
    SOFT_LOGIT,
    bumper_of,
    guessed_calibration,
    strip_of,
)
from rc_car_rl.model.inputs import InputTensors, sides_of
from rc_car_rl.model.motion import Track


class RangeScene(NamedTuple):
    summary: Tensor  # [n, hidden]
    ranges: Tensor  # [n, columns, RANGE_BINS + 1]: the log of each range's chance
    blocked: Tensor  # [n, 1, RANGE_BINS, columns]: the log-odds of something this near or nearer
    columns: Tensor  # [n, columns, hidden]
    states: Tensor


def clear_and_ranges(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Return the logs of the chances that the floor is clear past each bin, and of each range."""
    clear = nn.functional.logsigmoid(-logits).cumsum(-1)
    return clear, torch.cat((clear + logits, clear[..., -1:]), -1)


class RangeEncoder(nn.Module):
    measured: Tensor
    strips: Tensor
    _bumper_m: Tensor

    def __init__(self, model: ModelConfig, observation: ObservationConfig) -> None:
        super().__init__()
        channels, hidden = model.hidden // 4, model.hidden
        self._size = working_size(observation.height, observation.width)
        self.convolutions = nn.Sequential(
            nn.Conv2d(model.frames * observation.shape[2], channels, (4, 3), (2, 1), (1, 0)),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels, channels, 3, stride=(2, 1), padding=(1, 0)),
        )
        self.column = nn.Sequential(
            nn.Linear(channels * FEATURE_ROWS, hidden), nn.LayerNorm(hidden), nn.ReLU(inplace=True)
        )
        self.neighbours = nn.Sequential(nn.Linear(3 * hidden, hidden), nn.ReLU(inplace=True))
        self.by_column = nn.Linear(hidden, RANGE_BINS)
        self.by_row = nn.Linear(channels, ROWS_A_FEATURE)
        if model.encoder == "pretrained":  # It begins by adding nothing to the floor finder.
            for parameter in (*self.by_column.parameters(), *self.by_row.parameters()):
                nn.init.zeros_(parameter)
        self.summary = nn.Linear(SECTORS * hidden, hidden)
        self.constants = nn.Parameter(torch.tensor(FIRST_CONSTANTS))

        self.register_buffer("measured", torch.tensor(guessed_calibration(model).numbers()))
        self.register_buffer("strips", torch.empty(0), persistent=False)
        self.register_buffer("_bumper_m", torch.empty(0), persistent=False)
        self._follow_measured()

    def calibrate(self, calibration: Calibration) -> None:
        self.measured.copy_(torch.tensor(calibration.numbers()))
        self._follow_measured()

    def look(self, inputs: InputTensors) -> Tensor:
        """Return the frames' features, as [n, columns, features]."""
        images = inputs["image"]
        pixels = images.permute(0, 1, 4, 2, 3).flatten(1, 2).float()
        if pixels.shape[2:] != self._size:
            pixels = nn.functional.adaptive_avg_pool2d(pixels, self._size)
        strips = self.strips[(sides_of(inputs) < 0).long()]
        rows = nn.functional.grid_sample(pixels, strips, padding_mode="border", align_corners=False)
        # On a log scale a surface keeps its colour in any light. Colours differ less than shades.
        logs = torch.unflatten(
            4 * (torch.log(rows.clamp(min=0) + 12) - 4.8), 1, (images.shape[1], -1)
        )
        logs = (3 * logs - 2 * logs.mean(2, keepdim=True)).flatten(1, 2)
        features: Tensor = self.convolutions(logs.contiguous(memory_format=torch.channels_last))
        return features.permute(0, 3, 2, 1).flatten(2).relu()

    def scene(self, features: Tensor, inputs: InputTensors) -> RangeScene:
        own, apart = self.column(features), NEIGHBOUR_COLUMNS
        padded = torch.cat((*[own[:, :1]] * apart, own, *[own[:, -1:]] * apart), 1)
        beside = padded[:, : -2 * apart], padded[:, 2 * apart :]
        columns = self.neighbours(torch.cat((own, *beside), 2))
        rows = self.by_row(torch.unflatten(features, 2, (FEATURE_ROWS, -1))).flatten(2)
        # Each is the log-odds that a thing stands in its bin, if the floor is clear up to there.
        logits = self.by_column(columns) + rows[..., :RANGE_BINS] + inputs.get(MARKED, FIRST_LOGIT)
        clear, ranges = clear_and_ranges(logits)
        # A soft limit leaves a gradient for a crash or a safe pass that the model was sure against.
        blocked = torch.log(1e-6 - torch.expm1(clear)) - clear
        blocked = blocked * torch.rsqrt(1 + blocked.abs() / SOFT_LOGIT)
        sectors = nn.functional.adaptive_avg_pool1d(columns.transpose(1, 2), SECTORS).flatten(1)
        summary = self.summary(sectors)
        blocked = blocked.transpose(1, 2)[:, None]
        return RangeScene(summary, ranges, blocked, columns, inputs["state"])

    def crash_logits(self, scene: RangeScene, actions: Tensor, track: Track) -> Tensor:
        """Read the ranges along the front bumper, which is where a car that drives forward hits."""
        gain, bias, unseen = self.constants * PACE
        across, range_m = self.sight_lines(scene, *track.places(self._bumper_m))
        spans = torch.log(range_m.clamp(min=1e-3) / NEAREST_M) / math.log(FURTHEST_M / NEAREST_M)
        places = torch.stack((across, 2 * spans - 1 - 1 / RANGE_BINS), -1).flatten(1, 2)
        read = nn.functional.grid_sample(
            scene.blocked, places, padding_mode="border", align_corners=False
        ).view(across.shape)
        # The bumper's first places are beside the camera, and the outer columns speak for them.
        is_seen = (across.abs() <= 1) | (range_m < 2 * NEAREST_M)
        logits = torch.where(is_seen, gain * read + bias, unseen).logsumexp(-1)
        return logits + torch.log(track.step_m.clamp(min=0) / USUAL_STEP_M / 5 + 1e-3)

    def sight_lines(self, scene: RangeScene, x_m: Tensor, y_m: Tensor) -> tuple[Tensor, Tensor]:
        """Return where places on the floor are across the columns, and their ranges.

        They are [n, ...], from where the car was observed. The frame is older than that.
        """
        view, steering, _ = self.calibration
        states = scene.states.view(len(x_m), *[1] * (x_m.ndim - 1), -1)
        since_m = states[..., SPEED] * view.delay_s
        turn_rad = since_m * steering.turn_per_m * states[..., STEER].tan()
        ahead_m = x_m - turn_rad * y_m + since_m - view.ahead_m
        left_m = y_m + turn_rad * x_m
        return -torch.atan2(left_m, ahead_m) / view.used_rad, torch.hypot(ahead_m, left_m)

    def _follow_measured(self) -> None:
        self.calibration = Calibration.of(self.measured.tolist())
        strip = strip_of(self.calibration.view, self._size[1])
        # A mirrored frame needs a mirrored strip, unless the camera is true and central.
        self.strips = self.measured.new_tensor(np.stack((strip, strip[:, ::-1] * (-1, 1))))
        self._bumper_m = self.measured.new_tensor(bumper_of(self.calibration))

    def _load_from_state_dict(self, *arguments: Any, **options: Any) -> None:
        super()._load_from_state_dict(*arguments, **options)
        self._follow_measured()
